"""Read what a script prints, and keep only the hash, the head and the tail of it."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import os
import queue
import sys
import threading
from typing import IO, Iterator

from ..outputs.stages import TEXT_CHARACTERS
from ..outputs.values import portable

_END_OF_CALL = b"\0imgmatrix\0\n"


class Printed:
    def __init__(self) -> None:
        self.sha256 = hashlib.sha256()
        self.head = self.tail = ""

    def add(self, line: bytes) -> None:
        text = portable(line.decode(errors="backslashreplace"))
        self.sha256.update(text.encode())
        self.head += text[: TEXT_CHARACTERS - len(self.head)]
        self.tail = (self.tail + text)[-2 * TEXT_CHARACTERS :]


def _lines(pipe: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: pipe.readline(1 << 20), b"")


class PipeReader(threading.Thread):
    """Reads the pipe of another process to its end."""

    def __init__(self, pipe: IO[bytes]) -> None:
        super().__init__(daemon=True)
        self._pipe = pipe
        self.printed = Printed()
        self.start()

    def run(self) -> None:
        for line in _lines(self._pipe):
            self.printed.add(line)


class OwnOutput(threading.Thread):
    """Reads this process's standard output, call by call, and passes it on."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        # The pipe stays open, because the processes that a call starts may outlive it.
        self._source, self._sink = os.pipe()
        self._original = os.dup(1)
        self._printed = Printed()
        self._ended: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._flush_c = ctypes.CDLL(None).fflush
        self.start()

    @contextlib.contextmanager
    def capture(self) -> Iterator[Printed]:
        self._flush()
        self._printed = Printed()
        os.dup2(self._sink, 1)
        try:
            yield self._printed
        finally:
            self._flush()
            os.dup2(self._original, 1)
            os.write(self._sink, _END_OF_CALL)
            self._ended.get()

    def run(self) -> None:
        with open(self._source, "rb") as pipe:
            for line in _lines(pipe):
                ended = line.endswith(_END_OF_CALL)
                text = line[: -len(_END_OF_CALL)] if ended else line
                with contextlib.suppress(OSError):
                    self._printed.add(text)
                    os.write(self._original, text)
                if ended:
                    self._ended.put(None)

    def _flush(self) -> None:
        with contextlib.suppress(Exception):  # The script may have closed or replaced it.
            sys.stdout.flush()
        self._flush_c(None)
