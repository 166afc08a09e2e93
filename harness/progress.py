"""Report the progress of long work. The command line decides how it looks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[float], None]


class Progress:
    """Show nothing. Subclasses show lines or bars."""

    def say(self, message: str) -> None:
        """Show a message that stays on the screen."""

    @contextmanager
    def task(self, title: str, total: float | None = None) -> Iterator[Advance]:
        """Show a task while it lasts. Yield a function to call with each amount that is done."""
        yield lambda amount: None
