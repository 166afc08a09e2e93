"""The parts of an answer that `bisect` and `explain` share, as JSON."""

import re
import zipfile
from typing import Any

from harness.analysis.document.build import loaded
from harness.packages.files import File
from harness.packages.indexes.releases import JPEGS
from harness.packages.locking.recipe import Recipe
from harness.report import phrases
from harness.search.judges import Judge
from harness.search.trials import Setup, TrialRunner

Row = dict[str, Any]

FORMAT = 1
FOUND, RANGE, NO_CHANGE, INCONCLUSIVE = "found", "range", "no-change", "inconclusive"

_LOADED = {
    "jpeg": "Pillow's libjpeg",
    "torchvision_jpeg": "torchvision's libjpeg",
    "simd": "SIMD",
    "openmp": "OpenMP",
    "blas": "BLAS",
}
# As auditwheel names them: Pillow.libs/libtiff-0a86184d.so.6.0.2
_BUNDLED = re.compile(r"\.libs/(lib[^/]+?)-[0-9a-f]{8}([^/]*?)\.so\.?([\d.]*)$")


def trial(judge: Judge, setup: Setup) -> Row:
    proof = judge.trials.proofs.get(setup.name)
    return judge.result(setup) | {"loaded": loaded(proof) if proof else None}


def comparison(judge: Judge, before: Setup, after: Setup, subject: str = "") -> Row:
    """`subject` is the package that was meant to move, which is no news."""
    one, other = (_contents(judge.trials, setup) for setup in (before, after))
    subject = _LOADED["jpeg"] if subject in JPEGS else subject
    moved = [
        {"name": name, "before": one.get(name), "after": other.get(name)}
        for name in {**one, **other}
        if one.get(name) != other.get(name) and name != subject
    ]
    return {
        "before": before.name,
        "after": after.name,
        **judge.evidence(before, after),
        "moved": moved,
    }


def _contents(trials: TrialRunner, setup: Setup) -> dict[str, str | None]:
    """What was loaded, then what the lock holds, then the libraries inside the wheels."""
    proof, recipe = trials.proofs[setup.name], trials.built[setup.name].recipe
    versions = {"torch" if n == "pytorch" else n: v for n, v in recipe.versions.items()}
    found: dict[str, str | None] = {n: versions.get(n) for n in ("torch", "torchvision", "numpy")}
    found |= {title: proof.get(key) for key, title in _LOADED.items()} | versions
    if not isinstance(recipe, Recipe):
        return found
    for wheel in (recipe.pillow, *recipe.packages):
        if isinstance(wheel, File):
            platform = wheel.filename.removesuffix(".whl").rpartition("-")[2]
            if platform != "any":
                found[f"{wheel.name}'s wheel"] = platform.partition(".")[0].removesuffix("_x86_64")
            with zipfile.ZipFile(trials.builder.downloads.get(wheel)) as archive:
                for library in filter(None, map(_BUNDLED.search, archive.namelist())):
                    # The proof has the libjpeg's real version, where its file has only its ABI's.
                    if library[1] != "libjpeg" or wheel is not recipe.pillow:
                        version = library[3] or library[2].strip(".-") or "present"
                        found[f"{wheel.name}'s {library[1]}.so"] = version
    return found


def ratio_sentence(judge: Judge, first: Setup, second: Setup) -> str:
    row = judge.evidence(first, second)
    if not row:
        return f"{first.name} and {second.name} could not be timed side by side."
    ratio = phrases.ratio(row)
    return f"{second.name} takes {ratio} times as long as {first.name}: {row['verdict']}."
