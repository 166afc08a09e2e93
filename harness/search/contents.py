"""List what else differs between two setups: libraries, dependencies and wheels."""

import re
import zipfile

from harness.analysis.document.build import loaded
from harness.environment.difference import Move
from harness.environment.names import JPEGS
from harness.packages.archives import is_wheel
from harness.packages.files import File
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


def moved(trials: TrialRunner, before: Setup, after: Setup, package: str) -> list[Move]:
    """List the differences, except in the `package` that the search changed on purpose."""
    one, other = _contents(trials, before), _contents(trials, after)
    known = _LOADED["jpeg"] if package in JPEGS else package
    # A package that came or went is listed without all that its wheel holds.
    inside = tuple(f"{name}'s " for name in one.keys() ^ other.keys())
    return [
        {"name": name, "before": one.get(name), "after": other.get(name)}
        for name in one | other
        if one.get(name) != other.get(name) and name != known and not name.startswith(inside)
    ]


def _contents(trials: TrialRunner, setup: Setup) -> dict[str, str | None]:
    """List the versions of what was loaded, what is locked and what the wheels bundle."""
    proof, recipe = loaded(trials.proofs[setup.name]), trials.built[setup.name].recipe
    versions = {"torch" if n == "pytorch" else n: v for n, v in recipe.versions.items()}
    found: dict[str, str | None] = {n: versions.get(n) for n in ("torch", "torchvision", "numpy")}
    found |= {title: proof[key] for key, title in _LOADED.items()} | versions
    if not isinstance(recipe, CellFiles):
        return found
    for wheel in (recipe.pillow, *recipe.packages):
        if isinstance(wheel, File) and is_wheel(wheel):
            platform = wheel.filename.removesuffix(".whl").rpartition("-")[2]
            if platform != "any":
                tag = platform.partition(".")[0]
                found[f"{wheel.name}'s wheel"] = tag.removesuffix(f"_{cell_platform().machine}")
            with zipfile.ZipFile(trials.builder.downloads.get(wheel)) as archive:
                for library in filter(None, map(_BUNDLED.search, archive.namelist())):
                    # The proof has the real version of Pillow's libjpeg; the file has the ABI's.
                    if library[1] != "libjpeg" or wheel is not recipe.pillow:
                        version = library[3] or library[2].strip(".-") or "present"
                        found[f"{wheel.name}'s {library[1]}.so"] = version
    return found
