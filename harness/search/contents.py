"""List what else differs between two setups: libraries, dependencies and wheels."""

import re
import zipfile
from dataclasses import dataclass, field

from harness.analysis.document.build import loaded
from harness.environment.difference import Move, moves
from harness.environment.names import JPEGS
from harness.packages.files import File, is_wheel
from harness.packages.lock.cell_files import CellFiles
from harness.platforms import cell_platform
from harness.search.trials import Setup, TrialRunner

_LOADED = {
    "jpeg": "Pillow's libjpeg",
    "torchvision_jpeg": "torchvision's libjpeg",
    "simd": "SIMD",
    "openmp": "OpenMP",
    "blas": "BLAS",
}
# As auditwheel names them: Pillow.libs/libtiff-0a86184d.so.6.0.2
_BUNDLED = re.compile(r"\.libs/(lib[^/]+?)-[0-9a-f]{8}([^/]*?)\.so\.?([\d.]*)$")


@dataclass
class Contents:
    """The versions of what a setup has loaded, what is locked, and what its wheels bundle."""

    versions: dict[str, str | None]
    # For each key that tells about a wheel: the package of that wheel.
    wheel_of: dict[str, str] = field(default_factory=dict)

    def add_from_wheel(self, package: str, part: str, version: str) -> None:
        name = f"{package}'s {part}"
        self.versions[name] = version
        self.wheel_of[name] = package


def moved(trials: TrialRunner, before: Setup, after: Setup, package: str) -> list[Move]:
    """List the differences, except in the `package` that the search changed on purpose."""
    one, other = _contents(trials, before), _contents(trials, after)
    searched = _LOADED["jpeg"] if package in JPEGS else package
    # A package that came or went is listed without all that its wheel holds.
    came_or_went = one.versions.keys() ^ other.versions.keys()
    wheel_of = one.wheel_of | other.wheel_of
    return [
        move
        for move in moves(one.versions, other.versions)
        if move["name"] != searched and wheel_of.get(move["name"]) not in came_or_went
    ]


def _contents(trials: TrialRunner, setup: Setup) -> Contents:
    proof = loaded(trials.proofs[setup.name])
    cell_files = trials.built[setup.name].files
    locked = {"torch" if n == "pytorch" else n: v for n, v in cell_files.versions.items()}
    versions: dict[str, str | None] = {n: locked.get(n) for n in ("torch", "torchvision", "numpy")}
    versions |= {title: proof[key] for key, title in _LOADED.items()}
    versions |= locked
    found = Contents(versions)
    if not isinstance(cell_files, CellFiles):
        return found
    for wheel in (cell_files.pillow, *cell_files.packages):
        if isinstance(wheel, File) and is_wheel(wheel):
            platform = wheel.filename.removesuffix(".whl").rpartition("-")[2]
            if platform != "any":
                tag = platform.partition(".")[0].removesuffix(f"_{cell_platform().machine}")
                found.add_from_wheel(wheel.name, "wheel", tag)
            with zipfile.ZipFile(trials.builder.downloads.get(wheel)) as archive:
                for library in filter(None, map(_BUNDLED.search, archive.namelist())):
                    # The proof has the real version of Pillow's libjpeg; the file has the ABI's.
                    if library[1] != "libjpeg" or wheel is not cell_files.pillow:
                        version = library[3] or library[2].strip(".-") or "present"
                        found.add_from_wheel(wheel.name, f"{library[1]}.so", version)
    return found
