"""What the engines share: the order in which a cell is built, and what may be reused."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from harness.engines.build import layers
from harness.engines.build.pillow import compilation_key, compile_pillow
from harness.engines.target import Target
from harness.errors import Error
from harness.packages.cache import digest
from harness.packages.download import Downloads
from harness.packages.files import File
from harness.packages.locking.recipe import Compilation, Recipe
from harness.progress import Progress


@dataclass(frozen=True)
class Layer:
    """`stack`, `toolchain` or `cell`, named by a hash of all that it is built from."""

    kind: str
    key: str
    title: str
    files: Sequence[File]
    # A cell stands on its stack, and the other two on the files of the base.
    parent: "Layer | None"
    base: Sequence[File]
    # write(folder, prefix, parent's prefix) fills a folder for use at a prefix.
    write: Callable[[Path, Path, Path], None]
    # The user's image that a stack stands on, in place of a base.
    base_image: str = ""


class Engine(ABC):
    name: ClassVar[str]

    def __init__(self, downloads: Downloads, progress: Progress) -> None:
        self.downloads = downloads
        self.cache = downloads.cache
        self.progress = progress
        self._failures: dict[str, Error] = {}

    @abstractmethod
    def _find(self, layer: Layer) -> Target | None:
        """The layer, if it is built."""

    @abstractmethod
    def _create(self, layer: Layer) -> None:
        """Build a layer whose parent is built."""

    def _base(self, recipe: Recipe) -> Sequence[File]:
        """The glibc and shell under stacks and toolchains, unless the machine's own serve."""
        return ()

    def _salt(self, kind: str) -> str:
        """What else a layer of this kind depends on."""
        return ""

    def image_id(self, name: str) -> str | None:
        """Of an image of the user's, if the engine has it."""
        return None

    def storage(self) -> Path | None:
        """Where layers take up disk, if that is outside the cache and can be seen from here."""
        return None

    def own_images(self) -> list[str]:
        """What the engine keeps outside the cache, in an order in which it can be removed."""
        return []

    def remove_image(self, name: str) -> str | None:
        """Why one of `own_images` could not be removed, if so."""
        return None

    def find(self, recipe: Recipe) -> Target | None:
        return self._find(self.cell_layer(recipe))

    def build(self, recipe: Recipe) -> Target:
        if found := self.find(recipe):
            return found
        if isinstance(recipe.pillow, Compilation):
            self.compiled(recipe)
        return self._ensure(self.cell_layer(recipe))

    def build_stacks(self, recipes: Sequence[Recipe]) -> None:
        """Ahead of their cells, each of which gets any error again when its turn comes."""
        for recipe in recipes:
            stack = self.cell_layer(recipe).parent
            with contextlib.suppress(Error, OSError):
                if stack and not self._find(stack):
                    self._ensure(stack)

    def missing_files(self, recipe: Recipe) -> list[File]:
        """What building the recipe would read."""
        files = self._unbuilt_files(self.cell_layer(recipe))
        pillow = recipe.pillow
        if isinstance(pillow, Compilation) and not self.find(recipe):  # noqa: SIM102
            if not self.cache.has("pillow", compilation_key(pillow)):
                files += [pillow.source, pillow.jpeg, pillow.headers]
                files += self._unbuilt_files(self._toolchain(recipe, pillow))
        return files

    def layers_of(self, recipe: Recipe) -> list[Layer]:
        """Every layer that the recipe uses, the toolchain included."""
        cell = self.cell_layer(recipe)
        found = [cell, cell.parent]
        if isinstance(recipe.pillow, Compilation):
            found.append(self._toolchain(recipe, recipe.pillow))
        return [layer for layer in found if layer]

    def compiled(self, recipe: Recipe) -> Path:
        compilation = recipe.pillow
        assert isinstance(compilation, Compilation)
        key = compilation_key(compilation)

        def make(result: Path) -> None:
            toolchain = self._ensure(self._toolchain(recipe, compilation))
            work = partial(compile_pillow, compilation, toolchain, self.downloads, result)
            self._attempt(key, f"Compiling {compilation.title}", work)

        return self.cache.entry("pillow", key, make)

    def cell_layer(self, recipe: Recipe) -> Layer:
        versions, pillow = recipe.versions, recipe.pillow
        torch = f", torch {versions['pytorch']}" if "pytorch" in versions else ""
        stack = self._layer(
            "stack",
            f"the stack of Python {recipe.python}{torch}",
            recipe.stack,
            () if recipe.base_image else self._base(recipe),
            lambda folder, at, _: layers.write_stack(recipe.stack, self.downloads, folder, at),
            f"{self.image_id(recipe.base_image)} {self._salt('based')}"
            if recipe.base_image
            else "",
        )
        stack = replace(stack, base_image=recipe.base_image)
        wheels = (*recipe.packages, pillow) if isinstance(pillow, File) else recipe.packages

        def write(folder: Path, prefix: Path, stack_prefix: Path) -> None:
            paths, libs = [self.downloads.get(wheel) for wheel in wheels], None
            if isinstance(pillow, Compilation):
                paths += self.compiled(recipe).glob("dist/*.whl")
                libs = self.compiled(recipe) / "libs"
            layers.write_cell(folder, prefix, stack_prefix, recipe.python, paths, libs)

        if isinstance(pillow, File):
            title, extra = f"{pillow.name} {pillow.version}", ""
        else:
            title, extra = pillow.title, compilation_key(pillow)
        return self._layer("cell", f"the cell of {title}{torch}", wheels, stack, write, extra)

    def _toolchain(self, recipe: Recipe, compilation: Compilation) -> Layer:
        files = compilation.toolchain
        return self._layer(
            "toolchain",
            f"the toolchain for Python {recipe.python}",
            files,
            self._base(recipe),
            lambda folder, at, _: layers.write_toolchain(files, self.downloads, folder, at),
        )

    def _layer(
        self,
        kind: str,
        title: str,
        files: Sequence[File],
        under: Layer | Sequence[File],
        write: Callable[[Path, Path, Path], None],
        extra: str = "",
    ) -> Layer:
        parent, base = (under, ()) if isinstance(under, Layer) else (None, under)
        hashes = sorted(file.sha256 for file in (*files, *base))
        key = digest(layers.LAYOUT, self._salt(kind), hashes, parent and parent.key, extra)
        return Layer(kind, key, title, files, parent, base, write)

    def _unbuilt_files(self, layer: Layer | None) -> list[File]:
        if layer is None or self._find(layer):
            return []
        return [*layer.files, *layer.base, *self._unbuilt_files(layer.parent)]

    def _ensure(self, layer: Layer) -> Target:
        with self.cache.lock(f"build-{layer.key}"):
            if not self._find(layer):
                if layer.parent:
                    self._ensure(layer.parent)
                self._attempt(layer.key, f"Building {layer.title}", partial(self._create, layer))
        target = self._find(layer)
        if target is None:
            raise Error(f"{layer.title} vanished after it was built.", "Run the command again.")
        return target

    def _attempt(self, key: str, title: str, work: Callable[[], None]) -> None:
        """What failed for one cell is not tried again for each cell that shares it."""
        if key not in self._failures:
            try:
                with self.progress.task(title):
                    return work()
            except Error as error:
                self._failures[key] = error
        raise self._failures[key]
