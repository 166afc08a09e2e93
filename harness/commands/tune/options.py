"""The options of `tune`, under the names of its flags."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.measure.options import MeasureOptions
from harness.suites.sources import LoaderSource


@dataclass(frozen=True)
class TuneOptions:
    loader: LoaderSource
    engine: str | None = None
    data: tuple[str, ...] = ()
    requirements: Path | None = None
    python: str | None = None
    # The ranks on one node. With None, there are as many as the command starts.
    ranks: int | None = None
    # The seconds of a training step. A command may measure it instead.
    step_time: float | None = None
    no_build: bool = False
    cells: Sequence[str] = ()
    budget: float | None = None
    timeout: float = MeasureOptions.timeout
    folder: Path | None = None
    image_outputs: Sequence[str] = ()
