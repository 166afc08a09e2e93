"""Turns locked cells into things that run: download, build. One that fails spares the others."""

import contextlib
import errno
import os
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.data.corpus import Corpus
from harness.data.decoder import Decoder
from harness.data.pillow import host_pillow
from harness.data.sample import Sample, take_sample
from harness.engines import host
from harness.engines.choose import choose_engine
from harness.errors import BuildError, Error
from harness.matrix.cases import Case
from harness.matrix.cells import Cell
from harness.matrix.data import Data
from harness.measure.worker import Runtime
from harness.packages.cache import Cache, digest
from harness.packages.download import Downloads
from harness.packages.locking.lock import Lock
from harness.packages.locking.parts import CORPUS
from harness.packages.locking.recipe import AnyRecipe, Compilation, Recipe
from harness.progress import Progress
from harness.results.run import FAILED, OK, SKIPPED, PlannedCell
from harness.runner import user_images
from harness.runner.torchdata import recipe_of

# For each byte of a download: what stays, as the file and in an image; and what the layer that is
# being built takes besides, unpacked and as an archive.
KEPT_BYTES, PASSING_BYTES = 6.5, 5.5
LEAST_DISK = 300 << 20


@dataclass(frozen=True)
class BuildResult:
    cell: Cell
    recipe: AnyRecipe
    runtime: Runtime | None = None
    status: str = OK
    reason: str | None = None

    @property
    def planned(self) -> PlannedCell:
        return planned_cell(self.cell, self.recipe)


def planned_cell(cell: Cell, recipe: AnyRecipe) -> PlannedCell:
    pinned = recipe.pinned(cell).id
    return PlannedCell(
        cell.id, cell.axes, cell.environment, recipe.versions, recipe.releases, pinned
    )


class CellBuilder:
    def __init__(self, engine: str | None, progress: Progress) -> None:
        """It checks the machine and the engine, so make it before anything is downloaded."""
        self.progress = progress
        self.cache = Cache.default(progress.say)
        host.memory_limit()
        self.downloads = Downloads(self.cache, progress)
        self.engine = choose_engine(engine, self.downloads, progress)
        self._require_disk(0, 0)
        self._samples: dict[Data, Sample] = {}
        self._scratch: list[tempfile.TemporaryDirectory[str]] = []

    def sample(self, data: Data) -> Sample:
        """Its copies of the user's images go when this process ends."""
        if data not in self._samples:
            self._scratch.append(tempfile.TemporaryDirectory(dir=self.cache.folder("scratch")))
            pillow, folder = host_pillow(self.downloads), Path(self._scratch[-1].name)
            with self.progress.task("Sampling the data"), Decoder.on_host(pillow) as decoder:
                self._samples[data] = take_sample(data, decoder, folder)
        return self._samples[data]

    def fingerprint(self, case: Case) -> str:
        if case.data is None:
            return case.fingerprint
        return digest(case.fingerprint, self.sample(case.data).record["digest"])

    def folders(self, cases: Sequence[Case], lock: Lock) -> dict[str, Path]:
        """By case, the folder that it reads."""
        corpus = Corpus(lock.parts[CORPUS.key], self.downloads, self.progress)

        def folder(case: Case) -> Path:
            if case.images is None:
                return Path(case.params["path"]).resolve().parent
            if case.data:
                return self.sample(case.data).folder / case.images
            return corpus.folders([case.images])[case.images]

        return {case.id: folder(case) for case in cases}

    def build(
        self, cells: Sequence[Cell], requirements: Sequence[str], lock: Lock
    ) -> list[BuildResult]:
        return self.build_recipes({cell: recipe_of(cell, requirements, lock) for cell in cells})

    def build_recipes(self, recipes: Mapping[Cell, AnyRecipe]) -> list[BuildResult]:
        user_images.require(recipes, self.engine)
        runnable = [
            recipe
            for cell, recipe in recipes.items()
            if isinstance(recipe, Recipe) and not host.why_cpu_cannot_run(cell.simd)
        ]
        missing = [set(self.engine.missing_files(recipe)) for recipe in runnable]
        files = {file for own in missing for file in own}
        largest = max((sum(file.size for file in own) for own in missing), default=0)
        self._require_disk(sum(file.size for file in files), largest)
        # Each cell that needs a file which could not be had gets the same error again below.
        with contextlib.suppress(Error):
            self.downloads.fetch(files)
        compiled = [r for r in runnable if isinstance(r.pillow, Compilation)]
        if files and compiled:
            # A stack's build mostly waits for the disk, so Pillows are compiled meanwhile.
            threading.Thread(target=self.engine.build_stacks, args=[runnable], daemon=True).start()
            for recipe in (recipe for recipe in compiled if not self.engine.find(recipe)):
                with contextlib.suppress(BuildError):
                    self.engine.compiled(recipe)
        return [self._build(cell, recipe) for cell, recipe in recipes.items()]

    def _build(self, cell: Cell, recipe: AnyRecipe) -> BuildResult:
        if reason := host.why_cpu_cannot_run(cell.simd) or user_images.why_not(cell, self.engine):
            return BuildResult(cell, recipe, status=SKIPPED, reason=reason)
        try:
            if isinstance(recipe, Recipe):
                target, expected = self.engine.build(recipe), recipe.expected
            else:
                target, expected = user_images.start(cell, self.engine), {}
        except BuildError as error:
            if os.strerror(errno.ENOSPC).lower() in str(error).lower():
                raise Error(
                    f"The disk is full: {error}", "Free some space; `imgmatrix prune` frees ours."
                ) from None
            self.progress.say(f"{cell.id} failed to build: {error}")
            return BuildResult(cell, recipe, status=FAILED, reason=str(error))
        return BuildResult(cell, recipe, Runtime(cell.id, target, cell.environment, expected))

    def _require_disk(self, all_downloads: int, largest_cells: int) -> None:
        needed = int(LEAST_DISK + KEPT_BYTES * all_downloads + PASSING_BYTES * largest_cells)
        host.require_disk(needed, self.cache.folder("scratch"), [self.engine.storage()])
