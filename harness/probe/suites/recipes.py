"""Run the file of a recipe, alone or in a DataLoader. It is the file that the advice prints."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from functools import partial
from typing import Any, Callable, Tuple, TypedDict

from ..catalog.libraries import require
from ..catalog.recipes import MEAN, RECIPES, REFERENCE, STD, LoaderRecipe
from ..catalog.stages import Stage
from ..catalog.unusual_files import Load, behaviours
from ..outputs.stages import Outputs
from ..protocol.cases import Inspected
from ..protocol.failures import Skip, one_line
from ..timing.batches import Batches, helpers
from ..timing.pipeline import Pipeline
from ..timing.usage import Peak
from ..timing.workload import Workload, layout

# A file, and the seed of its crop and flip.
LabelledPath = Tuple[str, int]
Seeded = Callable[[LabelledPath], Any]
# The scale and offset that turn each channel of the result into 0-255 levels.
_LEVELS: Any = [255 * std for std in STD], [255 * mean for mean in MEAN]


class RecipeParams(TypedDict):
    task: str
    backend: str
    # How often each file is loaded in one pass.
    repeats: int
    workers: int


def make(params: RecipeParams, folder: str) -> Workload:
    require("torch").set_num_threads(1)
    # The corpus has its large image raw as well.
    names = [name for name in sorted(os.listdir(folder)) if name != "large.ppm"]
    paths = [os.path.join(folder, name) for name in names] * params["repeats"]
    items = list(zip(paths, itertools.count()))
    load = seeded(RECIPES[params["task"]][params["backend"]])
    check: Callable[[], Inspected] = Inspected
    if params["backend"] != REFERENCE:
        check = partial(check_files, load, items, RECIPES[params["task"]][REFERENCE])
    if params["workers"]:
        return InLoader(load, items, check, params["workers"])
    return Alone(load, items, check)


def seeded(recipe: LoaderRecipe) -> Seeded:
    """Run the recipe's file. Return a function that seeds torch and calls its `load`."""
    for package in recipe.needs:
        package.require()
    found = require("torchvision").__version__
    if tuple(map(int, found.split(".")[:2])) < recipe.backend.torchvision:
        raise Skip("this recipe needs torchvision {}.{}".format(*recipe.backend.torchvision))
    if recipe.uses_fast_images:
        if int(require("PIL").__version__.partition(".")[0]) < 9:
            raise Skip("this recipe needs Pillow 9")
        from ... import fast_images

        sys.modules["fast_images"] = fast_images
    names: dict[str, Any] = {}
    try:
        exec(compile(recipe.code, "<recipe>", "exec"), names)
    except ImportError as error:
        raise Skip(f"this cell's release is too old for the recipe: {one_line(error)}") from error
    load, seed = names["load"], require("torch").default_generator.manual_seed

    def call(item: LabelledPath) -> Any:
        seed(item[1])
        return load(item[0])

    return call


def check_files(load: Seeded, items: list[LabelledPath], reference: LoaderRecipe) -> Inspected:
    """Try the recipe on unusual files. Skip the case if it cannot read those among the items."""
    for item in items:
        with require("PIL.Image").open(item[0]) as image:
            kind = f"{image.format} ({image.mode})"
        if kind != "JPEG (RGB)":
            try:
                load(item)
            except Exception as error:
                raise Skip(f"this recipe cannot read the {kind} images in the data") from error
    # A Pillow that cannot write the files leaves this unchecked, and the recipe is not advised.
    with contextlib.suppress(OSError):
        with_pil = _with_pils_own_open(_in_levels(seeded(reference)))
        return {"unusual_files": behaviours(_in_levels(load), with_pil)}
    return {}


def _with_pils_own_open(load: Load) -> Load:
    """Keep fast_images, which the other recipe may have installed, out of the reference."""
    images = require("PIL.Image")

    def call(path: str) -> Any:
        installed = images.open
        images.open = getattr(installed, "replaces", installed)
        try:
            return load(path)
        finally:
            images.open = installed

    return call


class Alone(Pipeline):
    def __init__(
        self, load: Seeded, items: list[LabelledPath], check: Callable[[], Inspected]
    ) -> None:
        super().__init__(items, [Stage("recipe", load, _LEVELS)])
        self._check_files = check

    def inspect(self, outputs: Outputs) -> Inspected:
        return {**self._check_files(), **super().inspect(outputs)}


def _in_levels(load: Seeded) -> Load:
    return lambda path: load((path, 0)).numpy().transpose(1, 2, 0) * _LEVELS[0]


class Tensors:
    """A dataset that goes round the items."""

    def __init__(self, get: Callable[[int], Any], length: int) -> None:
        self._get, self._length = get, length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Any:
        return self._get(index)


class InLoader(Batches):
    """Each batch is one pass over the items, so all batches are the same work."""

    def __init__(
        self, load: Seeded, items: list[LabelledPath], check: Callable[[], Inspected], workers: int
    ) -> None:
        super().__init__(len(items), workers, cycle=1)
        self._load, self._items, self._check_files = load, items, check

    def loader(self, length: int, before_item: Callable[[], None] = lambda: None) -> Any:
        def get(index: int) -> Any:
            before_item()
            return self._load(self._items[index % len(self._items)])

        return require("torch.utils.data").DataLoader(
            Tensors(get, length),
            batch_size=self._batch_size,
            num_workers=self._workers,
            multiprocessing_context="fork",
        )

    def inspect(self, outputs: Outputs) -> Inspected:
        found, peak = self._check_files(), Peak()
        self.run_pass()
        found["peak_bytes"] = peak.read(helpers())
        (batch,) = self.loader(self._batch_size)
        for image in batch:
            outputs.add_pixels("recipe", image, _LEVELS, layout(batch))
        return found
