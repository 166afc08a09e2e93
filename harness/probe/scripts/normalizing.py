"""Find the means and stds with which a script may have normalized its images."""

from __future__ import annotations

import contextlib
import sys
from types import FrameType
from typing import Any, Iterator, Mapping

from ..protocol.outputs import Normalization

MOST_KEPT = 8


class Normalizations:
    def __init__(self) -> None:
        self.found: list[Normalization] = []

    @contextlib.contextmanager
    def watch(self) -> Iterator[None]:
        """Note the arguments of torchvision's `normalize`, in v1 and v2. This slows Python down."""
        if "torchvision" not in sys.modules or sys.getprofile():
            yield
            return
        sys.setprofile(self._on_event)
        try:
            yield
        finally:
            sys.setprofile(None)

    def search(self, names: Mapping[str, Any]) -> None:
        """Note pairs of variables such as IMAGE_MEAN and IMAGE_STD."""
        lower = {name.lower(): value for name, value in names.items()}
        for name in lower:
            if "std" in name:
                self._add(lower.get(name.replace("std", "mean")), lower[name])

    def _on_event(self, frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_code.co_name.startswith("normalize"):
            self._add(frame.f_locals.get("mean"), frame.f_locals.get("std"))

    def _add(self, mean: Any, std: Any) -> None:
        with contextlib.suppress(Exception):  # They may be anything.
            found = Normalization(mean=_floats(mean), std=_floats(std))
            usable = all(0 < each < 1000 for each in found["std"])
            if usable and found not in self.found and len(self.found) < MOST_KEPT:
                self.found.append(found)


def _floats(value: Any) -> list[float]:
    values = value.reshape(-1) if hasattr(value, "reshape") else value
    values = values if hasattr(values, "__len__") else [values]
    if not 0 < len(values) <= 4 or not all(abs(each) < 1000 for each in values):
        raise ValueError("not one number for each channel")
    return [round(float(each), 7) for each in values]
