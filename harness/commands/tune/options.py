"""The options of `tune`, under the names of its flags."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.measure.options import MeasureOptions
from harness.suites.references import Reference


@dataclass(frozen=True)
class TuneOptions:
    loader: Reference
    engine: str | None = None
    data: tuple[str, ...] = ()
    requirements: Path | None = None
    python: str | None = None
    # The ranks on one node. With None, there are as many as the command starts.
    ranks: int | None = None
    # The seconds of a training step, or the number of real steps over which to measure that.
    step_time: float | None = None
    steps: int | None = None
    cells: Sequence[str] = ()
    budget: float | None = None
    timeout: float = MeasureOptions.timeout
    folder: Path | None = None
    image_outputs: Sequence[str] = ()
