"""Check that a cell loaded what it asked for."""

from collections.abc import Mapping

from harness.environment.versions import version_key
from harness.matrix.axes import AXES, PINNED, axis_named
from harness.probe.protocol.proof import Proof
from harness.results.kinds import Status

_NO_AXES = ("distribution", "jpeg_bundled")


def judge(expected: Mapping[str, str | None], proof: Proof) -> tuple[Status, str | None]:
    """Return a cell's status and reason. A cell that cannot decode is `ok`, but its cases fail."""
    errors = dict(proof["errors"])
    if expected.get("pillow", "") is None:  # An existing environment may decode without it.
        errors.pop("pillow", None)
    if errors:
        reasons = (f"{name} does not load: {text}" for name, text in errors.items())
        return Status.FAILED, "; ".join(reasons)
    if differences := _differences(expected, proof):
        return Status.MISMATCH, "; ".join(differences.values())
    return Status.OK, None


def _differences(expected: Mapping[str, str | None], proof: Proof) -> dict[str, str]:
    """Return a sentence for each key of `expected` that the proof contradicts."""
    packages = _packages(expected)
    loaded = _loaded(proof, packages)
    titles = {"distribution": "the distribution"}
    titles |= {name: axis.title or name for name, axis in AXES.items()}
    titles |= packages

    found = {}
    for key, title in titles.items():
        if key in expected and not _agrees(key, expected[key], loaded.get(key)):
            asked, got = expected[key] or "none", loaded.get(key, "none")
            found[key] = f"asked for {title} {asked} and loaded {got}"
    for key, name in packages.items():
        foreign = proof.get("foreign", {}).get(name)
        if foreign and key not in found:
            found[key] = f"asked for {name} {expected[key] or 'none'} and found {foreign}"
    if expected.get("jpeg_bundled") and not _has_jpeg_of_wheel(proof):
        found["jpeg"] = f"asked for the wheel's own libjpeg and loaded {proof.get('jpeg')}"
    if "jpeg" in found:
        found["jpeg"] += f" (from {proof.get('jpeg_file')})"
    return found


def _loaded(proof: Proof, packages: Mapping[str, str]) -> dict[str, str]:
    """Return what the proof found, under the keys of `expected`."""
    loaded = {key: text for key, text in proof.items() if isinstance(text, str)}
    for key, name in packages.items():
        # The proof imports NumPy, and reads the metadata of the others.
        version = proof.get("installed", {}).get(name)
        if name == "numpy":
            version = proof.get("numpy") or version
        if version:
            loaded[key] = version
        else:
            loaded.pop(key, None)
    return loaded


def varied_packages(expected: Mapping[str, str | None]) -> list[str]:
    """List the packages that axes choose. The proof also finds where their modules load from."""
    return sorted(name for key, name in _packages(expected).items() if not key.startswith(PINNED))


def _packages(expected: Mapping[str, str | None]) -> dict[str, str]:
    """Return the name of the PyPI package for each key that has one."""
    names = {key: axis_named(key.removeprefix(PINNED)).pypi for key in expected}
    return {key: name for key, name in names.items() if name and key not in _NO_AXES}


def _has_jpeg_of_wheel(proof: Proof) -> bool:
    site = proof["pillow_file"].rpartition("/PIL/")[0]
    inside = proof.get("jpeg_file", "").removeprefix(site).lower()
    return inside.startswith(("/pil/", "/pillow.libs/"))


def _agrees(key: str, expected: str | None, loaded: str | None) -> bool:
    if expected is None or loaded is None:
        # Pillow before 5.4 does not tell its headers.
        return expected == loaded or key == "jpeg_headers"
    if key in ("jpeg", "jpeg_headers"):
        # Headers may have no version or no letter, and conda-forge calls IJG's 10 "10e".
        return loaded in (expected, expected.rstrip("abcdefghij"), expected.partition(" ")[0])
    if key == "torch":
        # Builds call themselves 2.1.2.post104, or 1.10.0a0+git36449ea.
        return version_key(expected)[0].release == version_key(loaded)[0].release
    return version_key(expected) == version_key(loaded)
