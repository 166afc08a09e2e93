"""The host's side of one cell's worker."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.engines.process import describe_exit
from harness.engines.target import Launch, Mount, Target, Variables
from harness.errors import Error
from harness.shipped import PACKAGE

Reply = dict[str, Any]

START_SECONDS = 300
# The worker enforces each time limit itself. This much later, it is the worker that has hung.
GRACE_SECONDS = 30
_PROBE = Mount("harness", PACKAGE)


class WorkerError(Error):
    """The worker itself has ended or hung, so its cell can do no more."""


@dataclass(frozen=True)
class Runtime:
    """A cell as proof and measurement see it."""

    id: str
    target: Target
    variables: Variables = field(default_factory=dict)
    # What the proof must find. Whatever is left out may be anything.
    expected: Mapping[str, str | None] = field(default_factory=dict)

    @property
    def lacks_torch(self) -> bool:
        return self.expected.get("torch", "") is None


class Worker:
    def __init__(
        self,
        runtime: Runtime,
        preload: Sequence[str] = (),
        mounts: Sequence[Mount] = (),
        memory_bytes: int | None = None,
    ) -> None:
        self.runtime = runtime
        start = f"{runtime.target.inside(_PROBE)}/probe/start.py"
        launch = Launch(
            [start, "worker", *preload], [_PROBE, *mounts], runtime.variables, memory_bytes
        )
        self._process = runtime.target.start(launch)

    def await_ready(self) -> None:
        """Whatever Python printed before the probe began is passed over."""
        while not self._line(START_SECONDS).endswith(b"{}"):
            pass

    def fork(self, child: str, call: Reply, timeout: float, fresh: bool = False) -> Reply:
        """Start a process and put the first call to it."""
        request = {"op": "fork", "child": child, "fresh": fresh, "call": call}
        return self._ask(request, timeout)

    def call(self, child: str, call: Reply, timeout: float) -> Reply:
        return self._ask({"op": "call", "child": child, "call": call}, timeout)

    def end_children(self) -> None:
        self._ask({"op": "close"}, 0)

    def prove(self) -> Reply:
        proof = self.fork("proof", {"do": "prove"}, START_SECONDS)
        self.end_children()
        if "failed" in proof:
            raise WorkerError(f"loading its libraries {proof['failed']}", proof["details"][-1000:])
        return proof

    def close(self) -> None:
        self._process.close()

    def _ask(self, request: Reply, timeout: float) -> Reply:
        try:
            self._process.write(json.dumps({**request, "timeout": timeout}).encode() + b"\n")
        except OSError:
            raise self._ended(self._process.wait(10)) from None
        reply: Reply = json.loads(self._line(timeout + GRACE_SECONDS))
        return reply

    def _line(self, timeout: float) -> bytes:
        try:
            line = self._process.read_line(timeout)
        except TimeoutError:
            raise self._ended(None) from None
        if line is None:
            raise self._ended(self._process.wait(10))
        return line

    def _ended(self, status: int | None) -> WorkerError:
        last_words = "\n".join(self._process.error_tail.splitlines()[-8:])
        return WorkerError(f"its worker {describe_exit(status)}", last_words)
