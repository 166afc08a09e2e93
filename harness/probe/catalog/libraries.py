"""Import a library under test, or skip the case in a cell that lacks it."""

from __future__ import annotations

import importlib
import importlib.util
import os
from typing import Any

from ..protocol.failures import Skip

# It names the modules that only the probe may import.
ABSENT_VARIABLE = "IMGMATRIX_ABSENT"
# The module of each package that every cell has.
SUPPLIED = {"pillow": "PIL", "numpy": "numpy"}


def absent_modules() -> list[str]:
    return os.environ.get(ABSENT_VARIABLE, "").split()


def require(name: str) -> Any:
    """Import a module. If it is missing the case is skipped, and if it is broken the case fails."""
    top = name.partition(".")[0]
    if top in absent_modules() or importlib.util.find_spec(top) is None:
        raise Skip(f"this cell has no {top}")
    return importlib.import_module(name)
