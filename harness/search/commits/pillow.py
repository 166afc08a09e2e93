"""Compile Pillow or Pillow-SIMD at a commit, as from any checkout. ccache saves most of it."""

from dataclasses import dataclass, replace

from harness.packages.git import checkouts
from harness.packages.lock.cell_files import CellFiles
from harness.packages.lock.parts import parts_of
from harness.search.commits.sources import Sources
from harness.search.trials import Setup


@dataclass(frozen=True)
class _Unreleased(CellFiles):
    @property
    def expected(self) -> dict[str, str | None]:
        """Ask for no name and no SIMD: Pillow-SIMD's history holds plain Pillow's commits too."""
        return {k: v for k, v in super().expected.items() if k not in ("distribution", "simd")}


class PillowSources(Sources):
    paths = ("setup.py", "setup.cfg", "pyproject.toml", "_custom_build", "src")

    def _make(self, commit: str, key: str, name: str) -> Setup:
        trials = self._trials
        source = checkouts.pack_pillow_at(
            self._package, self._repository, commit, checkouts.FOLDER, name, trials.builder.cache
        )
        cell = self._template.cell.with_values({"pillow": f"{self._package} @ {name}"})
        trials.lock.parts[parts_of(cell, ())["pillow"]] = (source,)
        return replace(self._template, name=name, cell=cell, amend=lambda r: _Unreleased(**vars(r)))
