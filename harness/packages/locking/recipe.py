"""Collect the locked files that one cell is built from."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.matrix.axes import AXES, FROM_PYPI, NONE
from harness.matrix.cells import Cell
from harness.matrix.floating import is_floating
from harness.matrix.sources import location
from harness.packages.files import PYPI, File
from harness.packages.locking.lock import Lock, minor_version
from harness.packages.locking.parts import parts_of

Files = tuple[File, ...]


@dataclass(frozen=True)
class Compilation:
    """A build of Pillow from source. Cells share it whatever their torch is."""

    source: File
    toolchain: Files
    jpeg: File
    headers: File
    simd: str

    @property
    def files(self) -> Files:
        return (self.source, self.jpeg, self.headers, *self.toolchain)

    @property
    def title(self) -> str:
        flags = "" if self.simd == NONE else f" for {self.simd}"
        return f"{self.source.name} {self.source.version}{flags} with {jpeg_label(self.jpeg)}"


@dataclass(frozen=True)
class Recipe:
    base: Files
    stack: Files
    pillow: File | Compilation
    packages: Files
    # The user's image that takes the place of `base` under the stack.
    base_image: str = ""
    # The axes that asked for one of `packages`.
    pypi_axes: tuple[str, ...] = ()

    @classmethod
    def of(cls, cell: Cell, requirements: Sequence[str], lock: Lock) -> "Recipe":
        files = {role: lock.parts[part] for role, part in parts_of(cell, requirements).items()}
        pillow: File | Compilation = files["pillow"][0]
        if "toolchain" in files:
            jpeg, headers = files["jpeg"][0], files["jpeg_headers"][0]
            pillow = Compilation(files["pillow"][0], files["toolchain"], jpeg, headers, cell.simd)
        packages, axes = files.get("packages", ()), tuple(cell.requirements)
        return cls(files["base"], files["stack"], pillow, packages, cell.base_image, axes)

    @property
    def pillow_file(self) -> File:
        return self.pillow if isinstance(self.pillow, File) else self.pillow.source

    @property
    def versions(self) -> dict[str, str]:
        """Return the version of each package. Extra packages replace those of the stack."""
        return {f.name: f.version for f in (*self.stack, *self.packages, self.pillow_file)}

    @property
    def releases(self) -> dict[str, str]:
        """Return the versions that a user chooses, under the names that `bisect` takes."""
        found = {self.pillow_file.name: self.pillow_file.version}
        if self.pillow_file.source != PYPI:
            _, in_git, commit = self.pillow_file.source.rpartition("@")
            found["source"] = (commit if in_git else self.pillow_file.sha256)[:12]
        if isinstance(self.pillow, Compilation):
            name, version = jpeg_label(self.pillow.jpeg).split()
            found[name] = version
            if self.pillow.headers != self.pillow.jpeg:
                found["jpeg_headers"] = jpeg_label(self.pillow.headers)
        names = {"pytorch": "torch", "torchvision": "torchvision", "python": "python"}
        names |= {name: name for name in ("numpy", *(file.name for file in self.packages))}
        versions = self.versions
        return found | {name: versions[key] for key, name in names.items() if key in versions}

    def pinned(self, cell: Cell) -> Cell:
        """Return the cell with each floating version replaced by the locked release."""
        versions = self.versions
        values = {name: versions[AXES[name].pypi] for name in self.pypi_axes}
        values["python"] = self.python
        if "pytorch" in versions:
            values["torch"] = versions["pytorch"] + FROM_PYPI * cell.torch.endswith(FROM_PYPI)
        values = {name: value for name, value in values.items() if is_floating(cell.axes[name])}
        if not location(cell.pillow):
            values["pillow"] = f"{self.pillow_file.name}=={self.pillow_file.version}"
        jpegs = {name: label.replace(" ", "==") for name, label in self._jpegs.items()}
        return cell.with_values(values | jpegs)

    @property
    def _jpegs(self) -> dict[str, str]:
        if isinstance(self.pillow, File):
            return {}
        library, headers = map(jpeg_label, (self.pillow.jpeg, self.pillow.headers))
        return {"jpeg": library, "jpeg_headers": headers}

    @property
    def python(self) -> str:
        return minor_version(self.versions["python"])

    @property
    def expected(self) -> dict[str, str | None]:
        """Return what the proof must find. A wheel may have any libjpeg and SIMD of its own."""
        expected = {
            "python": self.versions["python"],
            "distribution": self.pillow_file.name,
            "pillow": self.pillow_file.version,
            "torch": self.versions.get("pytorch"),
            **{name: self.versions[AXES[name].pypi] for name in self.pypi_axes},
            **self._jpegs,
        }
        if isinstance(self.pillow, File):
            return {**expected, "jpeg_bundled": "yes"}
        return expected if self.pillow.simd == NONE else {**expected, "simd": self.pillow.simd}


@dataclass(frozen=True)
class UserImageRecipe:
    """A user's image. Nothing is locked, and its proof may find anything."""

    image: str

    @property
    def versions(self) -> dict[str, str]:
        return {}

    releases = versions

    def pinned(self, cell: Cell) -> Cell:
        return cell


AnyRecipe = Recipe | UserImageRecipe


def jpeg_label(file: File) -> str:
    return f"{'ijg' if file.name == 'jpeg' else file.name} {file.version}"
