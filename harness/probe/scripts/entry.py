"""Find a script's `run`, which may be any callable."""

from __future__ import annotations

import inspect
from typing import Any, Callable, Mapping

from ..formats.script_source import TOOLS
from ..protocol.failures import Failure


def find_run(names: Mapping[str, Any]) -> Callable[[], Any] | None:
    """Return the `run` of an imported script, or None. Fail if it cannot be called."""
    run = names.get("run")
    if "run" not in names or str(getattr(run, "__module__", "")).partition(".")[0] in TOOLS:
        return None
    if not callable(run):
        raise Failure(
            f"`run` cannot be called: its type is {type(run).__name__}. "
            "Make it a function with no arguments, or rename it."
        )
    try:
        # A decorator may supply the arguments of the function that it wraps.
        inspect.signature(run, follow_wrapped=False).bind()
    except ValueError:
        pass  # Some built-in functions have no signature.
    except TypeError as error:
        raise Failure(
            f"run() cannot be called with no arguments: {error}. "
            "Give the arguments defaults, or rename it."
        ) from None
    return run  # type: ignore[no-any-return]
