"""What counts as a change in a search, and how long its measurements may take."""

from dataclasses import dataclass

from harness.matrix.model import Matrix


@dataclass(frozen=True)
class Limits:
    threshold: float = Matrix.threshold
    # In 0-255 levels. By default, a search counts any change in a pixel.
    tolerance: float = 0
    # Seconds for one comparison of times. None means as long as `run` would take.
    budget: float | None = None
    timeout: float = 60
