"""The recipes: each way to turn an image file into a normalized tensor.

A recipe is one file in recipe_files/, which the probe executes and the advice prints. So each file
stands alone, and repeats what it needs. It defines `load(path)`, and draws from torch's generator
as torchvision's transforms do, so that one seed gives all recipes the same crop and flip.

Each decoder lists its own backends, in decoders.py. The host imports this file too.
"""

from __future__ import annotations

from pathlib import Path
from typing import Iterable, NamedTuple

from .backends import EVAL, TRAIN, Backend
from .decoders import DECODERS
from .libraries import DecoderPackage

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
REFERENCE = "pil"
FOLDER = Path(__file__).with_name("recipe_files")


class LoaderRecipe(NamedTuple):
    task: str
    backend: Backend
    # What it imports, besides torch, torchvision, NumPy, Pillow and fast_images.
    needs: tuple[DecoderPackage, ...]

    @property
    def description(self) -> str:
        return self.backend.description

    @property
    def path(self) -> Path:
        return FOLDER / self.task / f"{self.backend.name.replace('-', '_')}.py"

    @property
    def code(self) -> str:
        return self.path.read_text(encoding="utf-8").rstrip()

    @property
    def uses_fast_images(self) -> bool:
        return "import fast_images" in self.code.splitlines()

    @property
    def modules(self) -> tuple[str, ...]:
        return tuple(package.module for package in self.needs)

    def packages(self, installed: Iterable[str] = ()) -> list[str]:
        """List what to install from PyPI.

        A module that comes with another of the `installed` packages needs nothing.
        """
        present = set(installed)
        return [each.names[0] for each in self.needs if present.isdisjoint(each.names[1:])]


def _recipes(task: str) -> dict[str, LoaderRecipe]:
    """List the reference first.

    Of recipes that tie, the earlier is advised. So those that need no further package come first,
    and then the short ones before the tuned ones.
    """
    recipes = [
        LoaderRecipe(task, backend, (decoder.package,) if decoder.package else ())
        for decoder in DECODERS.values()
        for backend in decoder.backends
        if task in backend.tasks
    ]
    recipes.sort(key=lambda recipe: (bool(recipe.needs), recipe.backend.is_tuned))
    return {recipe.backend.name: recipe for recipe in recipes}


# By task, and then by backend.
RECIPES = {task: _recipes(task) for task in (TRAIN, EVAL)}
