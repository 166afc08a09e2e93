"""Apply a setting to every DataLoader of this process, and watch what each one yields.

The hooks are on torch's classes, so they also reach a DataLoader inside another object, as in
timm's PrefetchLoader or in a generator.
"""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import multiprocessing
import os
import sys
import weakref
from typing import Any, Callable, NamedTuple

from ..protocol.loaders import PINNED_MALLOC, USUAL_PREFETCH, Setting, WorkersSetup
from . import batches
from .threads import set_threads

# The number by which mallopt knows what each variable sets.
_MALLOC_OPTIONS = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_THRESHOLD_": -3}


class Watch:
    def __init__(self) -> None:
        self.setting = Setting()
        self.keeps_indices = False
        self.forget()

    def forget(self) -> None:
        # Each iterator that was started, with its DataLoader.
        self.started: dict[Any, Any] = {}
        self.samples = 0
        # The indices of each batch that was yielded, and the last of those batches.
        self.indices: list[Any] = []
        self.last: Any = None

    def release(self) -> None:
        """Let go of the iterators that the user has dropped, as after a look at one batch."""
        weak = weakref.WeakKeyDictionary(self.started)
        self.started.clear()
        self.started.update(weak)

    @property
    def loaders(self) -> list[Any]:
        return list(self.started.values())

    @property
    def busiest(self) -> Any:
        """Return the DataLoader with the most workers, or None."""
        return max(self.loaders, key=lambda loader: loader.num_workers, default=None)

    @property
    def workers(self) -> int:
        return max((loader.num_workers for loader in self.loaders), default=0)

    def stop(self, keep_persistent: bool = False) -> None:
        """End all work in flight, so that none of it goes on, or is found done, after a pause."""
        for iterator, loader in self.started.items():
            if loader.persistent_workers and keep_persistent:
                iterator._sampler_iter = iter(())
                collections.deque(iterator, maxlen=0)
            elif loader.num_workers:
                _end_workers(iterator)
                loader._iterator = None
        self.forget()


WATCH = Watch()


def may_pin_malloc() -> bool:
    is_chosen = any(name in os.environ for name in PINNED_MALLOC)
    return not is_chosen and "glibc.malloc" not in os.environ.get("GLIBC_TUNABLES", "")


def pin_malloc() -> None:
    """Do what the variables of PINNED_MALLOC do at a start, here and in every worker."""
    os.environ.update(PINNED_MALLOC)
    with contextlib.suppress(AttributeError):  # Only glibc has mallopt.
        for name, option in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, int(PINNED_MALLOC[name]))


def _end_workers(iterator: Any) -> None:
    """End them at once. torch itself would wait for the batches that they have begun."""
    if iterator._worker_pids_set:  # Otherwise it takes their end for a crash.
        sys.modules["torch"]._C._remove_worker_pids(id(iterator))
        iterator._worker_pids_set = False
    for worker in iterator._workers:
        worker.kill()
    iterator._shutdown_workers()


class _WorkerStart(NamedTuple):
    own: Callable[[int], object] | None
    threads: int

    def __call__(self, worker: int) -> None:
        if self.own:
            self.own(worker)
        set_threads(self.threads)


def is_stream(loader: Any) -> bool:
    return isinstance(loader.dataset, sys.modules["torch.utils.data"].IterableDataset)


def workers_setup(loader: Any) -> WorkersSetup:
    """`loader` is None if there is no DataLoader."""
    context = getattr(loader, "multiprocessing_context", None)
    # Asking for the default would fix it. The first of all methods is the default.
    method = multiprocessing.get_start_method(allow_none=True)
    method = method or multiprocessing.get_all_start_methods()[0]
    return {
        "persistent": bool(getattr(loader, "persistent_workers", False)),
        "start_method": context.get_start_method() if context else method,
        "are_needed": bool(context or getattr(loader, "timeout", 0)),
    }


def _apply(loader: Any) -> None:
    # DataLoader refuses some assignments once it is made.
    fields, setting = vars(loader), WATCH.setting
    if setting.workers is not None:
        fields["num_workers"] = setting.workers
    if setting.persistent is not None:
        fields["persistent_workers"] = setting.persistent
    if not loader.num_workers:
        fields.update(persistent_workers=False, timeout=0)
        return
    fields["prefetch_factor"] = setting.prefetch or loader.prefetch_factor or USUAL_PREFETCH
    if setting.threads:
        own = loader.worker_init_fn
        own = own.own if isinstance(own, _WorkerStart) else own
        fields["worker_init_fn"] = _WorkerStart(own, setting.threads)


def _count(loader: Any, indices: Any, batch: Any) -> int:
    if loader.batch_sampler is None:
        if batches.is_one_sample(batch):
            return 1
        return batches.count(batch) or 1
    # The last batches of a stream have fewer samples than it was asked for.
    if is_stream(loader) and not batches.is_stacked(batch, len(indices)):
        return min(len(indices), batches.count(batch) or len(indices))
    if hasattr(indices, "__len__"):
        return len(indices)
    return batches.count(batch) or 1


def _hook_start(kind: Any, module: Any) -> None:
    """Hook the `__iter__` of DataLoader, or of a subclass that has its own."""
    start = vars(kind).get("__iter__")
    if start is None:
        return

    @functools.wraps(start)
    def hooked_start(loader: Any) -> Any:
        # A subclass may only stand in for a DataLoader that it holds.
        if module._utils.worker.get_worker_info() or "_iterator" not in vars(loader):
            return start(loader)
        _apply(loader)
        if loader._iterator is not None:
            _asked(loader._iterator).clear()
        iterator = start(loader)
        if isinstance(iterator, module._BaseDataLoaderIter):
            WATCH.started[iterator] = loader
        return iterator

    kind.__iter__ = hooked_start


def install(module: Any) -> None:
    """Add the hooks to torch.utils.data.dataloader."""
    loaders, iterators = module.DataLoader, module._BaseDataLoaderIter
    next_index, next_batch = iterators._next_index, iterators.__next__

    def hooked_subclass(kind: Any, /, **options: Any) -> None:
        # StatefulDataLoader, for one, never calls torch's `__iter__`.
        super(loaders, kind).__init_subclass__(**options)
        _hook_start(kind, module)

    def hooked_index(iterator: Any) -> Any:
        indices = next_index(iterator)
        _asked(iterator).append(indices)
        return indices

    def hooked_batch(iterator: Any) -> Any:
        batch = next_batch(iterator)
        if iterator in WATCH.started and _asked(iterator):
            indices = _asked(iterator).popleft()
            WATCH.samples += _count(WATCH.started[iterator], indices, batch)
            WATCH.last = batch
            if WATCH.keeps_indices:
                WATCH.indices.append(indices)
        return batch

    for kind in (loaders, *loaders.__subclasses__()):
        _hook_start(kind, module)
    loaders.__init_subclass__ = classmethod(hooked_subclass)
    iterators._next_index, iterators.__next__ = hooked_index, hooked_batch


def _asked(iterator: Any) -> collections.deque[Any]:
    """Return the indices of the batches that were asked for, and have not been yielded yet."""
    queue: collections.deque[Any] = vars(iterator).setdefault("_asked_for", collections.deque())
    return queue
