"""The user's files, from the paths that the probe has given."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.commands.tune.patch.files import SourceFile
from harness.commands.tune.patch.install import Install, plan_install
from harness.probe.protocol.patching import ArgumentSource, SourceFacts
from harness.suites.references import Reference
from harness.suites.sources import LoaderSource


@dataclass
class UserSource:
    loader: LoaderSource
    found: SourceFacts
    # Where `tune` runs.
    folder: Path = field(default_factory=lambda: Path.cwd().resolve())

    def install(self, exact: bool) -> Install:
        entry = self._path(self.found["entry"])
        # Training may import the file of FILE:NAME as part of a package.
        is_nested = entry.parent != self.folder or (entry.parent / "__init__.py").exists()
        may_be_imported = isinstance(self.loader, Reference) and is_nested
        return plan_install(entry, self.found, exact, may_be_imported)

    def editable(self, source: ArgumentSource) -> SourceFile | None:
        """Return the file that has the argument, if a patch may change it there."""
        if source["kind"] not in ("written", "missing") or not self._path(source["file"]).is_file():
            return None
        file = SourceFile(self._path(source["file"]))
        first, _, last, _ = source["span"]
        if file.sha256 != source["sha256"] or file.shows_secret(first - 1, last + 1):
            return None
        return file

    def place(self, source: ArgumentSource) -> str:
        path = self._path(source["file"])
        shown = path.relative_to(self.folder) if path.is_relative_to(self.folder) else path
        return f"{shown}:{source['span'][0]}"

    def _path(self, name: str) -> Path:
        return self.loader.path.resolve().parent / name
