"""Read shards in several processes, when no decoder is using the cores."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager

from harness.commands.check.shard import ShardSummary, read_shard
from harness.errors import Error


@contextmanager
def read_in_processes(shards: Sequence[str], count: int) -> Iterator[Iterator[ShardSummary]]:
    """Yield the summaries in order."""
    # A fork could copy a lock that one of our threads holds.
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start_worker) as pool:
        try:
            yield pool.map(read_shard, shards)
        except BrokenProcessPool:
            raise Error(
                "A process that read the shards was killed.",
                "If memory ran out, check fewer shards at once with --shard I/N.",
            ) from None
        except BaseException:
            # Otherwise Ctrl-C would wait for the shards that are being read.
            for worker in multiprocessing.active_children():
                worker.kill()
            raise


def _start_worker() -> None:
    """Leave Ctrl-C to the parent, and end when the parent does."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    # Unlike an ignored signal, a handler is not inherited by the command of a pipe.
    signal.signal(signal.SIGINT, lambda *details: None)
    threading.Thread(target=follow_parent, daemon=True).start()
