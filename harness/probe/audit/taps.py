"""Tap every DataLoader of this process: a task goes out with each index, and notes come back.

The notes travel with their batch, so they count only if the batch arrives.
"""

from __future__ import annotations

import functools
import sys
import threading
import time
import weakref
from dataclasses import dataclass, field, replace
from typing import Any, Callable

from ..loaders.hooks import is_stream
from . import entropy
from .feed import Feed
from .fingerprints import tensors_of
from .generators import Generators
from .readers import IndexedReader, StreamReader
from .records import AuditTrial, Fields, Lane, Task

# Where workers inherit an open file, each pauses after a seek, for so many batches and seeks.
PAUSING_BATCHES, MOST_PAUSES, PAUSE_SECONDS = 16, 400, 0.002
# These batches of the first worker wait for a training step's time, and must stay as they were.
HELD_BATCHES, STEP_SECONDS = range(2, 10), 0.03


@dataclass
class _Order:
    indices: Any
    task: Task


@dataclass
class _Noted:
    batch: Any
    worker: int
    lane: Lane
    # Its tensors as the worker made them, if it is one of HELD_BATCHES.
    sent: Fields = ()

    def pin_memory(self) -> _Noted:
        return self


@dataclass
class Delivered:
    """What the iterator of one DataLoader has delivered in this epoch."""

    loader: Any
    feed: Feed | None
    lanes: dict[int, Lane] = field(default_factory=dict)
    sizes: list[int] = field(default_factory=list)


class _Taps:
    def __init__(self) -> None:
        self.task = Task(AuditTrial(), rank=0, epoch=0)
        self.delivered: dict[int, Delivered] = {}
        self.starts = self.fetches = self.pauses = 0
        self.is_installed = self.is_worker = False
        # A DataLoader inside a dataset is part of that dataset.
        self.fetching: set[int] = set()

    @property
    def is_nested(self) -> bool:
        return self.is_worker or threading.get_ident() in self.fetching


TAPS = _Taps()


@dataclass
class WorkerStart:
    """Runs first in a worker. One that was spawned has no taps until then."""

    own: Callable[[int], object] | None
    seed: int
    trial: AuditTrial

    def __call__(self, worker: int) -> None:
        is_first = not TAPS.is_worker
        if is_first:
            TAPS.is_worker = True
            install(sys.modules["torch.utils.data.dataloader"])
            entropy.start(entropy.derive(self.seed, worker))
            entropy.set_salted(self.trial.salted)
        if self.own:
            self.own(worker)
        if is_first and self.trial.same_start:
            dataset = sys.modules["torch.utils.data"].get_worker_info().dataset
            Generators({"dataset": dataset}).seed(0)


def install(module: Any) -> None:
    """Add the taps to torch.utils.data.dataloader."""
    if TAPS.is_installed:
        return
    TAPS.is_installed = True
    fetchers, iterators = module._utils.fetch, module._BaseDataLoaderIter
    _wrap(fetchers._MapDatasetFetcher, "fetch", _fetch)
    _wrap(fetchers._IterableDatasetFetcher, "fetch", _fetch)
    _wrap(iterators, "__init__", _start)
    _wrap(iterators, "_next_index", _next_index)


def _wrap(kind: Any, name: str, tap: Callable[..., Any]) -> None:
    original = getattr(kind, name)

    @functools.wraps(original)
    def tapped(*arguments: Any) -> Any:
        return tap(original, *arguments)

    vars(tapped)["is_tapped"] = True
    setattr(kind, name, tapped)


def _start(original: Any, iterator: Any, loader: Any) -> None:
    original(iterator, loader)
    if TAPS.is_nested:
        return
    iterator._audited = weakref.ref(loader) if loader.persistent_workers else lambda: loader
    if not hasattr(type(iterator)._next_data, "is_tapped"):
        _wrap(type(iterator), "_next_data", _next_data)
    TAPS.starts += 1
    seed = entropy.derive("worker", TAPS.task.rank, TAPS.starts)
    own = loader.worker_init_fn
    own = own.own if isinstance(own, WorkerStart) else own
    vars(loader)["worker_init_fn"] = WorkerStart(own, seed, TAPS.task.trial)


def _next_index(original: Any, iterator: Any) -> Any:
    loader = iterator._audited() if hasattr(iterator, "_audited") else None
    if loader is None:
        return original(iterator)
    task = TAPS.task
    if task.trial.by_index and not is_stream(loader):
        if not isinstance(iterator._sampler_iter, Feed):
            iterator._sampler_iter = Feed(iterator._sampler_iter, loader)
        task = replace(task, probes=iterator._sampler_iter.probes)
    return _Order(original(iterator), task)


def _next_data(original: Any, iterator: Any) -> Any:
    noted = original(iterator)
    if not isinstance(noted, _Noted):
        return noted
    feed = iterator._sampler_iter if isinstance(iterator._sampler_iter, Feed) else None
    loader = iterator._audited()
    if noted.sent:
        time.sleep(STEP_SECONDS)
        arrived = tensors_of(noted.batch)
        if len(arrived) == len(noted.sent):
            noted.lane.arrivals.append((len(noted.lane.samples), arrived != noted.sent))
    delivered = TAPS.delivered.setdefault(id(loader), Delivered(loader, feed))
    delivered.lanes.setdefault(noted.worker, Lane()).extend(noted.lane)
    samples = noted.lane.samples
    # With batch_size=None, a sampler may give the dataset a whole batch of indices at once.
    is_sliced = loader.batch_sampler is None and samples and isinstance(samples[0].key, list)
    delivered.sizes.append(len(samples[0].key if is_sliced else samples))
    return noted.batch


def _fetch(original: Any, fetcher: Any, order: Any) -> Any:
    if not isinstance(order, _Order):
        return original(fetcher, order)
    info = sys.modules["torch.utils.data"].get_worker_info()
    worker, lane = info.id if info else 0, Lane()
    TAPS.fetching.add(threading.get_ident())
    TAPS.fetches += 1
    profiler = sys.getprofile()
    may_race = info and info.num_workers > 1 and order.task.has_open_file
    if may_race and order.task.epoch == 0 and TAPS.fetches <= PAUSING_BATCHES:
        sys.setprofile(_pause_after_seek)
    try:
        if hasattr(fetcher, "dataset_iter"):
            batch = _fetch_from_stream(original, fetcher, order, lane)
        elif order.task.trial.by_index:
            if not hasattr(fetcher, "_reader"):
                fetcher._reader = IndexedReader(fetcher, worker)
            batch = fetcher._reader.fetch(order.indices, order.task, lane)
        else:
            batch = original(fetcher, order.indices)
    finally:
        sys.setprofile(profiler)
        TAPS.fetching.discard(threading.get_ident())
    is_held = info and worker == 0 and TAPS.fetches in HELD_BATCHES
    if is_held and order.task.trial.hunts and order.task.epoch == 0:
        return _Noted(batch, worker, lane, tensors_of(batch))
    return _Noted(batch, worker, lane)


def _pause_after_seek(_frame: Any, event: str, function: Any) -> None:
    """Let another worker run between a seek and its read, as the system does now and then.

    So a rare race for the position in a file shows at once. Sound code is only a little slower.
    """
    is_seek = event == "c_return" and getattr(function, "__name__", "") in ("seek", "lseek")
    if is_seek and TAPS.pauses < MOST_PAUSES:
        TAPS.pauses += 1
        time.sleep(PAUSE_SECONDS)


def _fetch_from_stream(original: Any, fetcher: Any, order: _Order, lane: Lane) -> Any:
    items = fetcher.dataset_iter
    if not hasattr(fetcher, "_reader"):
        roots = {"dataset": fetcher.dataset}
        fetcher._reader = StreamReader(items, roots, are_samples=fetcher.auto_collation)
    size = len(order.indices) if fetcher.auto_collation else 1
    fetcher.dataset_iter = map(fetcher._reader.read, [order.task] * size, [lane] * size)
    try:
        return original(fetcher, order.indices)
    finally:
        fetcher.dataset_iter = items
