"""Tell whether the CUDA libraries that torch loaded are real, or the stand-ins of a small stack."""

from __future__ import annotations

import os

from ..formats.elf import mapped_files
from ..protocol.proof import STAND_IN

ABSENT = "absent"
_LARGEST_STAND_IN = 1 << 20


def cuda_libraries() -> str | None:
    """Return "absent" or "installed", or None if the loaded torch is not a CUDA build."""
    beside_torch = {path for _, _, path in mapped_files() if "/torch/lib/" in path}
    if any(map(_is_stand_in, beside_torch)):
        return ABSENT
    return "installed" if any("libtorch_cuda" in path for path in beside_torch) else None


def _is_stand_in(path: str) -> bool:
    if os.path.getsize(path) > _LARGEST_STAND_IN:
        return False
    with open(path, "rb") as stream:
        return STAND_IN.encode() in stream.read()
