"""The host's side of a process that decodes images. One that kills it costs that image alone."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from harness.engines.local.process import LocalProcess
from harness.engines.process import Process, describe_exit
from harness.engines.target import Launch, Mount, Target, Variables
from harness.errors import Error
from harness.shipped import PACKAGE

Answer = dict[str, Any]

TIMEOUT_SECONDS = 120


class _EndedError(Error):
    """The process died or hung."""


class Decoder:
    def __init__(self, start: Callable[[], Process]) -> None:
        self._start = start
        self._process: Process | None = None
        self._closed = False
        self.names: list[str] = []

    @classmethod
    def on_host(cls, pillow: Path) -> Self:
        """Isolated, so that whatever Pillow the user has cannot stand in for the pinned one."""
        start = [sys.executable, "-I", "-S", str(PACKAGE / "probe/start.py")]
        return cls(lambda: LocalProcess([*start, "decoding", str(pillow)], {}))

    @classmethod
    def in_cell(cls, target: Target, variables: Variables, memory_bytes: int) -> Self:
        probe = Mount("harness", PACKAGE)
        arguments = [f"{target.inside(probe)}/probe/start.py", "decoding"]
        return cls(lambda: target.start(Launch(arguments, [probe], variables, memory_bytes)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._closed = True
        self._stop()

    def ready(self) -> None:
        """Start the process, and learn the `names` of the decoders that it has."""
        if self._closed:
            raise Error("The decoder was closed.")
        if self._process is None:
            self._process = self._start()
            try:
                self.names = self._exchange({"do": "decoders"}, ())
            except _EndedError as error:
                raise Error(f"Decoding could not start: {error}") from None

    def ask(self, request: Answer, images: Sequence[bytes]) -> list[Answer]:
        self.ready()
        try:
            return self._exchange(request, images)
        except _EndedError as error:
            if len(images) == 1:
                return [{"error": error.cause}]
        return [answer for image in images for answer in self.ask(request, [image])]

    def _exchange(self, request: Answer, images: Sequence[bytes]) -> list[Any]:
        process = self._process
        assert process
        head = json.dumps({**request, "sizes": list(map(len, images))}).encode() + b"\n"
        try:
            process.write(b"".join((head, *images)))
            # Whatever Python printed before the probe began is passed over.
            while (line := process.read_line(TIMEOUT_SECONDS)) is not None:
                if line.startswith(b"=["):
                    return list(json.loads(line[1:]))
            status = process.wait(10)
        except TimeoutError:
            status = None
        except OSError:
            status = process.wait(10)
        self._stop()
        raise _EndedError(f"the decoder {describe_exit(status)}", process.error_tail[-500:])

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.close()
