"""Let the main process and the first worker read their own memory, between two batches.

Then no batch is half made, and each reading has an exact count of samples, whatever the load.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import json
import math
import multiprocessing.process
import numbers
import os
import threading
import time
from typing import Any, Callable, Iterator, NamedTuple

from ...loaders import batches
from ...timing import usage
from . import holders
from .stand_ins import replace_failing_batches

PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
# Shared pages are counted in regions of this size. The objects of a dataset lie close together.
REGION_BYTES = 4 * 2**20
# The count of batches grows by this share from one reading to the next.
SPACING = 1 / 16
# The containers are looked at if the memory has grown by this much while the batches doubled.
SUSPECT_BYTES = 2**19
FIRST_LOOK = 4
MOST_WAITS, WAIT_SECONDS = 100, 0.002
# The last byte of a page's entry in /proc/self/pagemap: present, not of a file, not exclusive.
_SHARED = b"\x80"


class MemoryReading(NamedTuple):
    samples: int
    # What no other process shares.
    private_bytes: int
    # What is in use, shared or not, without files and free heap. Only a leak raises it.
    held_bytes: int
    # The pages that a worker still shares with the main process, by region.
    shared_pages: dict[str, int]
    # Whether the indices came in no order.
    is_shuffled: bool
    # The container that grew most when they were last looked at.
    holder: holders.Holder | None


class MemoryReader:
    """Appends this process's readings to a file. It keeps none, so that it does not grow."""

    def __init__(self, folder: str, is_worker: bool) -> None:
        name = f"worker-{time.monotonic_ns():020}" if is_worker else "main"
        self._path = os.path.join(folder, name)
        self._is_worker = is_worker
        self._batches = self._samples = self._next_reading = 0
        self._next_look = FIRST_LOOK
        # The least memory that was held since the last look was due, and before that.
        self._lowest = self._lowest_before = math.inf
        self._holder: holders.Holder | None = None
        self._last_index, self._is_shuffled = -1, False

    def note_indices(self, indices: Any) -> None:
        """Note whether they ever go back. A sampler may yield tuples that begin with the index."""
        for each in indices if isinstance(indices, list) else [indices]:
            index = each[0] if isinstance(each, tuple) and each else each
            if isinstance(index, numbers.Integral):
                self._is_shuffled |= 0 < int(index) < self._last_index
                self._last_index = int(index)

    def count(self, samples: int) -> None:
        """Count a batch, and take a reading if one is due."""
        self._batches += 1
        self._samples += samples
        if self._batches < self._next_reading:
            return
        self._next_reading = self._batches + int(SPACING * self._batches)
        if self._is_worker:
            _let_threads_finish()
        private = usage.private_bytes([os.getpid()])
        gc.collect()
        _trim_heap()
        held = usage.anonymous_bytes()
        self._lowest = min(self._lowest, held)
        if self._batches >= self._next_look:
            if self._lowest - self._lowest_before >= SUSPECT_BYTES:
                self._holder = holders.look(f"{self._path}.sizes", self._batches)
            self._next_look = 2 * self._batches
            self._lowest_before, self._lowest = self._lowest, math.inf
        shared = _shared_pages() if self._is_worker else {}
        reading = self._samples, private, held, shared, self._is_shuffled, self._holder
        # A persistent worker may outlive the folder.
        with contextlib.suppress(OSError), open(f"{self._path}.jsonl", "a") as stream:
            stream.write(json.dumps(reading) + "\n")


def stored(folder: str) -> tuple[list[MemoryReading], list[MemoryReading]]:
    """Return the readings of the main process, and those of the worker that has the most."""
    names = sorted(name for name in os.listdir(folder) if name.endswith(".jsonl"))
    found = {name: _read(os.path.join(folder, name)) for name in names}
    return found.pop("main.jsonl", []), max(found.values(), key=len, default=[])


def _read(path: str) -> list[MemoryReading]:
    with open(path) as stream:
        rows = [MemoryReading(*json.loads(line)) for line in stream if line.endswith("\n")]
    return [row._replace(holder=row.holder and holders.Holder(*row.holder)) for row in rows]


def _let_threads_finish() -> None:
    """Wait for the thread that moves the last batch into shared memory."""
    own = str(threading.get_native_id())
    for _ in range(MOST_WAITS):
        time.sleep(WAIT_SECONDS)
        if not any(map(_is_running, set(os.listdir("/proc/self/task")) - {own})):
            return


def _is_running(thread: str) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/stat") as stream:
        return stream.read().rpartition(") ")[2][0] != "S"
    return False


def _trim_heap() -> None:
    with contextlib.suppress(AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)


def _shared_pages() -> dict[str, int]:
    found: dict[str, int] = {}
    with contextlib.suppress(OSError), open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
        for start, end in _writable_ranges():
            for region in range(start // REGION_BYTES, (end - 1) // REGION_BYTES + 1):
                first = max(start, region * REGION_BYTES) // PAGE_BYTES
                last = min(end, (region + 1) * REGION_BYTES) // PAGE_BYTES
                entries = os.pread(pagemap.fileno(), 8 * (last - first), 8 * first)
                if pages := entries[7::8].count(_SHARED):
                    found[str(region)] = found.get(str(region), 0) + pages
    return found


def _writable_ranges() -> Iterator[tuple[int, int]]:
    """Yield the private mappings that belong to no file."""
    with open("/proc/self/maps") as stream:
        rows = [line.split() for line in stream]
    for addresses, permissions, _, _, inode, *_ in rows:
        if permissions == "rw-p" and inode == "0":
            start, end = addresses.split("-")
            yield int(start, 16), int(end, 16)


@contextlib.contextmanager
def watching_workers(folder: str, skips_errors: bool = False) -> Iterator[None]:
    """Make the first worker of each DataLoader take readings, however it is started."""
    processes: Any = multiprocessing.process.BaseProcess
    start = processes.start

    def watched_start(process: Any) -> None:
        if getattr(process._target, "__name__", "") == "_worker_loop":
            # A full collection would copy the pages of every imported library, at any time.
            gc.freeze()
            _trim_heap()
            process._target = _WatchedLoop(process._target, folder, skips_errors)
        start(process)

    processes.start = watched_start
    try:
        yield
    finally:
        processes.start = start


class _WatchedLoop(NamedTuple):
    """It is a class, because a spawned worker gets it pickled."""

    loop: Callable[..., None]
    folder: str
    skips_errors: bool

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        from torch.utils.data._utils import fetch

        if self.skips_errors:
            replace_failing_batches()
        reader = MemoryReader(self.folder, is_worker=True)
        for fetcher in (fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher):
            _watch_fetches(fetcher, reader)
        self.loop(*arguments, **keywords)


def _watch_fetches(fetcher_class: Any, reader: MemoryReader) -> None:
    from torch.utils.data import get_worker_info

    fetch, last_size = fetcher_class.fetch, 0

    def watched_fetch(fetcher: Any, indices: Any) -> Any:
        nonlocal last_size
        # The dataset may have a DataLoader of its own inside.
        info: Any = get_worker_info()
        if info.id != 0 or fetcher.dataset is not info.dataset:
            return fetch(fetcher, indices)
        if last_size:
            reader.count(last_size)
        batch = fetch(fetcher, indices)
        if fetcher.auto_collation and hasattr(indices, "__len__"):
            last_size = len(indices)
        else:
            last_size = 1 if batches.is_one_sample(batch) else batches.count(batch) or 1
        reader.note_indices(indices)
        return batch

    fetcher_class.fetch = watched_fetch
