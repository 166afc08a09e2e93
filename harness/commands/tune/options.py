"""The options of `tune`, under the names of its flags."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.commands.loader_cells import LoaderOptions


@dataclass(frozen=True)
class TuneOptions(LoaderOptions):
    # The seconds of a training step. A command may measure it instead.
    step_time: float | None = None
    no_build: bool = False
    image_outputs: Sequence[str] = ()
