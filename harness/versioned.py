"""Read the JSON files that carry a format number: locks, plans, summaries and searches."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from harness.errors import DamagedFileError, NewerFormatError

T = TypeVar("T")


def read_versioned(path: Path, newest: int, parse: Callable[[Any], T], if_damaged: str) -> T:
    """Return what `parse` makes of the file. `if_damaged` is the next step for the user.

    The caller handles OSError, because a missing file means something else to each of them.
    """
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > newest:
            raise NewerFormatError(
                f"{path} is from a newer imgmatrix (format {stored['format']}).",
                "Upgrade imgmatrix.",
            )
        return parse(stored)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        detail = str(error).partition("\n")[0]
        cause = f"{path} is damaged: {type(error).__name__}: {detail}."
        raise DamagedFileError(cause, if_damaged) from None
