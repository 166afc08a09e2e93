"""One step of a pipeline, such as decode or resize."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple


class Stage(NamedTuple):
    name: str
    apply: Callable[[Any], Any]
    # (scale, offset) turn its values into 0-255 levels. With None, they are not kept.
    levels: tuple[float, float] | None = (1.0, 0.0)
