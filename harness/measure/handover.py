"""Run short blocks without the host in between: each worker wakes the next through a named pipe.

A request through Docker takes 1 to 2 ms, which is as long as a block's work.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from harness.engines.target import Mount
from harness.measure.pool import WorkerPool
from harness.measure.worker import Worker
from harness.probe.protocol.messages import Reply
from harness.probe.protocol.worker import OPEN_PIPES, TAKE_TURNS, Pipes, Schedule
from harness.results.run import ResultKey

# After this long the workers stop waiting for each other, since one of them may have died.
WAIT_SECONDS = 3.0


class HandoverPipes(contextlib.ExitStack):
    def __init__(self, cells: Sequence[str], scratch: Path) -> None:
        super().__init__()
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=scratch)))
        folder.chmod(0o755)  # An image whose user cannot read a mount would run as another user.
        self.mount = Mount("pipes", folder, has_pipes=True)
        self._numbers = {cell: number for number, cell in enumerate(cells)}
        self._pipes: dict[str, int] = {}
        self._connected: set[str] = set()
        # Some file systems have no named pipes. The host then asks for each block itself.
        with contextlib.suppress(OSError):
            for cell, number in self._numbers.items():
                os.mkfifo(folder / str(number), 0o600)
                self._pipes[cell] = os.open(folder / str(number), os.O_RDWR | os.O_NONBLOCK)
                self.callback(os.close, self._pipes[cell])

    def connect(self, worker: Worker) -> None:
        cell, folder = worker.runtime.id, worker.runtime.target.inside(self.mount)
        if cell in self._numbers and len(self._pipes) == len(self._numbers):
            os.write(self._pipes[cell], b".")
            paths = [f"{folder}/{number}" for number in self._numbers.values()]
            if worker.send(OPEN_PIPES, Pipes(paths=paths, own=self._numbers[cell]), 0)():
                self._connected.add(cell)

    def reaches(self, pairs: Sequence[ResultKey]) -> bool:
        return all(cell in self._connected for cell, _ in pairs)

    def run(
        self, pool: WorkerPool, pairs: Sequence[ResultKey], cpus: list[int], timeout: float
    ) -> Iterator[Reply | None]:
        """Run a block of each pair, in this order. Yield the replies, as far as the workers got."""
        steps: dict[str, list[tuple[str, int | None]]] = {}
        following = [*(self._numbers[cell] for cell, _ in pairs[1:]), None]
        for (cell, case), number in zip(pairs, following, strict=True):
            steps.setdefault(cell, []).append((case, number))
        waits = {}
        for cell, own in steps.items():
            with contextlib.suppress(BlockingIOError):
                os.read(self._pipes[cell], 1024)  # A byte that came after its worker had stopped.
            schedule = Schedule(steps=own, cpus=cpus, timeout=timeout, seconds=WAIT_SECONDS)
            waits[cell] = pool.workers[cell].send(TAKE_TURNS, schedule, WAIT_SECONDS + timeout)
        os.write(self._pipes[pairs[0][0]], b".")
        replies = {
            cell: iter(pool.ask(cell, partial(_result, wait)) or ()) for cell, wait in waits.items()
        }
        for cell, _ in pairs:
            try:
                yield next(replies[cell]) if cell in pool.workers else None
            except StopIteration:
                return


def _result(wait: Callable[[], list[Reply | None]], _: Worker) -> list[Reply | None]:
    return wait()
