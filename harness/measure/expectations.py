"""Whether what a cell loaded is what it asked for."""

from collections.abc import Mapping
from typing import Any

from harness.packages.files import version_key
from harness.results.run import FAILED, MISMATCH, OK

_NAMES = {
    "python": "Python",
    "distribution": "the distribution",
    "pillow": "Pillow",
    "jpeg": "the libjpeg",
    "jpeg_headers": "the headers of",
    "simd": "SIMD",
    "torch": "torch",
}


def judge(expected: Mapping[str, str | None], proof: Mapping[str, Any]) -> tuple[str, str | None]:
    """A cell's status and reason. One that cannot decode is still `ok`: its cases will fail."""
    if proof["errors"]:
        return FAILED, "; ".join(
            f"{name} does not load: {e}" for name, e in proof["errors"].items()
        )
    differences = [
        f"asked for {name} {expected[key] or 'none'} and loaded {proof.get(key) or 'none'}"
        for key, name in _NAMES.items()
        if key in expected and not _agrees(key, expected[key], proof.get(key))
    ]
    if expected.get("jpeg_bundled") and not _from_wheel(proof):
        differences.append(f"asked for the wheel's own libjpeg and loaded {proof.get('jpeg')}")
    if not differences:
        return OK, None
    source = f" (from {proof.get('jpeg_file')})" if "libjpeg" in differences[-1] else ""
    return MISMATCH, "; ".join(differences) + source


def _from_wheel(proof: Mapping[str, Any]) -> bool:
    site = str(proof["pillow_file"]).rpartition("/PIL/")[0]
    inside = str(proof.get("jpeg_file")).removeprefix(site).lower()
    return inside.startswith(("/pil/", "/pillow.libs/"))


def _agrees(key: str, expected: str | None, loaded: str | None) -> bool:
    if key == "jpeg_headers" and loaded is None:
        return True  # Pillow before 5.4 does not tell.
    if expected is None or loaded is None:
        return expected == loaded
    if key.startswith("jpeg"):
        # Headers may tell no version or no letter, and conda-forge calls IJG's 10 "10e".
        return loaded in (expected, expected.rstrip("abcdefghij"), expected.partition(" ")[0])
    if key == "torch":
        # Builds call themselves 2.1.2.post104, or 1.10.0a0+git36449ea.
        return version_key(expected)[0].release == version_key(loaded)[0].release
    return version_key(expected) == version_key(loaded)
