"""The workers of one group of cells. A cell whose worker fails drops out, and the rest go on."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

from harness.engines import host
from harness.engines.probe import ProbeEndedError
from harness.engines.target import Mount
from harness.errors import BuildError
from harness.measure.worker import Runtime, Worker

T = TypeVar("T")


class WorkerPool:
    def __init__(self, failed: Callable[[str, str], None]) -> None:
        """`failed` is called with the cell and the reason."""
        self._failed = failed
        self._started: list[Worker] = []
        self._pool = ThreadPoolExecutor(len(host.cpus()))
        self._closing = threading.Event()
        self._starting = threading.Lock()
        self.workers: dict[str, Worker] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._closing.set()
        self._pool.shutdown(wait=False, cancel_futures=True)
        with self._starting:
            closers = [threading.Thread(target=worker.close) for worker in self._started]
        for closer in closers:
            closer.start()
        for closer in closers:
            closer.join()
        self._pool.shutdown()

    def start(
        self,
        runtimes: Sequence[Runtime],
        preload: Sequence[str],
        mounts: Sequence[Mount],
        then: Callable[[Worker], None],
    ) -> None:
        """Start a worker in each cell, as many at once as there are cores, and call `then`."""
        memory = host.memory_limit()

        def start_one(runtime: Runtime) -> None:
            try:
                worker = Worker(runtime, preload, mounts, memory)
            except BuildError as error:
                self._failed(runtime.id, str(error))
                return
            with self._starting:
                if self._closing.is_set():
                    worker.close()
                    return
                self._started.append(worker)
            self.workers[runtime.id] = worker
            self.ask(runtime.id, Worker.end_children)
            self.ask(runtime.id, then)

        list(self._pool.map(start_one, runtimes))

    def ask(self, cell: str, action: Callable[[Worker], T]) -> T | None:
        """Call `action` with the cell's worker. Return None if the cell has dropped out."""
        try:
            return action(self.workers[cell]) if cell in self.workers else None
        except ProbeEndedError as error:
            self.dismiss(cell)
            if not self._closing.is_set():
                self._failed(cell, str(error))
            return None

    def ask_each(self, cells: Iterable[str], action: Callable[[Worker], object]) -> None:
        """Call `action` in all these cells in parallel. Use it only for work that is not timed."""
        list(self._pool.map(lambda cell: self.ask(cell, action), list(cells)))

    def dismiss(self, cell: str) -> None:
        self.workers.pop(cell).close()
