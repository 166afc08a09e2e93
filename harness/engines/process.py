"""Talk to a running program, in a container or not, and learn how it ended."""

import queue
import signal
from abc import abstractmethod
from contextlib import AbstractContextManager

TAIL_BYTES = 8192


class Process(AbstractContextManager["Process"]):
    """A program that ends when its standard input closes, so that it cannot outlive the host."""

    def __init__(self) -> None:
        self._lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._unfinished = bytearray()
        self._errors = b""

    @abstractmethod
    def write(self, data: bytes) -> None:
        """Write to standard input. Raise OSError if the program has ended."""

    @abstractmethod
    def wait(self, timeout: float) -> int | None:
        """Return the exit status (128 + N after signal N), or None after the timeout."""

    @abstractmethod
    def close(self) -> None:
        """Stop the program and clean up. It is safe to call this again, from any thread."""

    def read_line(self, timeout: float | None = None) -> bytes | None:
        """Return the next line of output, or None at its end. May raise TimeoutError."""
        try:
            line = self._lines.get(timeout=timeout)
        except queue.Empty:
            raise TimeoutError from None
        if line is None:
            self._lines.put(None)
        return line

    @property
    def error_tail(self) -> str:
        return self._errors.decode(errors="replace").strip()

    def __exit__(self, *details: object) -> None:
        self.close()

    def _got_output(self, data: bytes) -> None:
        *whole, rest = data.split(b"\n")
        for piece in whole:
            self._lines.put(bytes(self._unfinished + piece))
            self._unfinished.clear()
        self._unfinished += rest

    def _got_errors(self, data: bytes) -> None:
        self._errors = (self._errors + data)[-TAIL_BYTES:]

    def _got_end(self) -> None:
        if self._unfinished:
            self._got_output(b"\n")
        self._lines.put(None)


def describe_exit(status: int | None) -> str:
    if status is None:
        return "stopped answering"
    if status - 128 in list(signal.Signals):
        return f"was killed by {signal.Signals(status - 128).name}"
    return f"exited with status {status}"
