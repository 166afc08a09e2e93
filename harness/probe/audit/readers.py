"""Read samples where the loader reads them, in a worker or in the rank, and take notes."""

from __future__ import annotations

import contextlib
import operator
import random
import sys
import time
from typing import Any, Iterator

from ..outputs.arrays import is_a
from ..protocol.audit import Replay
from ..protocol.failures import REASON_CHARACTERS, one_line
from . import entropy, fingerprints
from .fingerprints import fields_of
from .generators import Generators
from .objects import length_of
from .records import Fields, Lane, Raised, Reread, Sample, Task

# Slow samples get fewer probes.
PROBE_SECONDS, FEWEST_PROBES = 1.0, 3
# So many samples are read again in several ways, to learn which of their fields can be trusted.
EXAMINED = 16
# A generator's states are noted for this many samples or batches of an epoch.
WATCHED = 48
PIN = 1
# A cursor is followed through half of the dataset, within these numbers of reads.
FEWEST_CURSOR_READS, MOST_CURSOR_READS = 24, 4400


def index_of(key: Any) -> Any:
    """Return the index in what a sampler yields, which may be a tensor or (index, size)."""
    with contextlib.suppress(TypeError):
        return operator.index(key)
    if isinstance(key, (list, tuple)) and key:
        return index_of(key[0]) if len(key) == 2 else tuple(map(index_of, key))
    return key if isinstance(key, str) else repr(key)


class _TensorKey(int):
    """Stands for an index that came as a tensor, which would travel as an open file."""


def _kept(key: Any) -> Any:
    return _TensorKey(key) if is_a(key, "torch", "Tensor") and key.dim() == 0 else key


def _raised(error: Exception, key: Any, seed: int) -> Raised:
    index = index_of(key)
    replay = Replay(seed=seed, sample=index if isinstance(index, int) else -1)
    if isinstance(key, (list, tuple, str)):
        replay["key"] = _plain(key)
    return Raised(one_line(error)[:REASON_CHARACTERS], replay)


def _plain(key: Any) -> Any:
    return list(map(_plain, key)) if isinstance(key, (list, tuple)) else index_of(key)


class IndexedReader:
    """Reads each sample with a seed of its own, so that it can be read again in any process.

    The worker's own draws are used only for the probes and for collating.
    """

    def __init__(self, fetcher: Any, worker: int) -> None:
        self._fetcher, self._worker = fetcher, worker
        self._roots = {"dataset": fetcher.dataset, "collate_fn": fetcher.collate_fn}
        self._generators = Generators(self._roots)
        self._epoch, self._batches = -1, 0
        # Whether `__getitems__` makes the batch itself, so that it cannot be read in parts.
        self._is_whole = False
        fingerprints.watch_decoders()

    def fetch(self, keys: Any, task: Task, lane: Lane) -> Any:
        units = list(keys) if self._fetcher.auto_collation else [keys]
        if task.trial.replays:
            self._replay(task, lane)
            return None
        if task.epoch != self._epoch:
            self._epoch, self._batches = task.epoch, 0
            self._begin_epoch(task, lane)
        self._batches += 1
        with self._generators.restored():
            samples = [] if self._is_whole else self._read_all(units, task, lane)
        if self._is_whole:
            samples = self._fetcher.dataset.__getitems__(keys)
            lane.samples += [Sample((), key=_kept(key)) for key in units]
        batch = self._fetcher.collate_fn(samples if self._fetcher.auto_collation else samples[0])
        if self._batches <= WATCHED:
            self._generators.note(lane)
        is_first = self._batches == 1 and task.trial.has_probes
        if is_first and self._fetcher.auto_collation and not self._is_whole:
            self._find_collating_generators(units[:2], lane)
        return batch

    def _read(self, key: Any) -> Any:
        dataset = self._fetcher.dataset
        if type(key) is _TensorKey:
            key = sys.modules["torch"].tensor(int(key))
        if not self._fetcher.auto_collation or not getattr(dataset, "__getitems__", None):
            return dataset[key]
        samples = dataset.__getitems__([key])
        if isinstance(samples, list) and len(samples) == 1:
            return samples[0]
        self._is_whole = True
        return samples

    def _fields(self, key: Any, seed: int | None = None) -> Fields:
        """Return a sample's fields, or none if it raises."""
        if seed is not None:
            self._generators.seed(seed)
        try:
            return fields_of(self._read(key))
        except Exception:
            return ()

    def _read_all(self, keys: list[Any], task: Task, lane: Lane) -> list[Any]:
        """Put another sample in the place of one that raises, so that the epoch goes on."""
        samples, failure = [], None
        for key in keys:
            own_seed = entropy.derive(task.rank, task.epoch, index_of(key))
            seed = PIN if task.trial.pinned else own_seed
            self._generators.seed(seed)
            fingerprints.decoded.clear()
            try:
                samples.append(self._read(key))
            except Exception as error:
                failure = error
                lane.errors.append(_raised(error, key, seed))
                lane.samples.append(Sample((), 0, _kept(key), seed))
            else:
                (source,) = fingerprints.take_sources(1)
                lane.samples.append(Sample(fields_of(samples[-1]), source, _kept(key), seed))
        if failure and not samples:
            samples.append(self._stand_in(task, failure))
        return samples + samples[:1] * (len(keys) - len(samples))

    def _stand_in(self, task: Task, failure: Exception) -> Any:
        for key in task.probes:
            with contextlib.suppress(Exception):
                return self._read(key)
        raise failure

    def _begin_epoch(self, task: Task, lane: Lane) -> None:
        if task.trial.seeks_cursor:
            self._follow_cursor(task, lane)
            return
        if not task.trial.has_probes:
            return
        self._probe(task, lane)
        if self._worker != 0:
            return
        with self._generators.restored():
            if task.epoch == 0:
                probes = task.probes[: len(lane.probed) // 2]
                lane.pinned = [self._fields(key, PIN) for key in probes]
                # Backwards, since a short cursor may be at its start again.
                again = [self._fields(key, PIN) for key in reversed(probes[:2])]
                lane.has_state = again[::-1] != lane.pinned[:2]
                lane.augmenters = {p for p in lane.states if self._augments(p, probes, lane.pinned)}
            if task.epoch == 0 and task.trial.rereads:
                self._reread(task, lane)

    def _probe(self, task: Task, lane: Lane) -> None:
        deadline = time.thread_time() + PROBE_SECONDS
        latest = time.perf_counter() + 3 * PROBE_SECONDS
        for number, key in enumerate(task.probes):
            is_late = time.thread_time() > deadline or time.perf_counter() > latest
            if number >= FEWEST_PROBES and is_late:
                break
            for _ in range(2):
                self._read_probe(key, lane)
                self._generators.note(lane)

    def _read_probe(self, key: Any, lane: Lane, seed: int | None = None) -> None:
        fingerprints.decoded.clear()
        lane.probed.append(self._fields(key, seed))
        lane.probed_sources += fingerprints.take_sources(1)
        if len(lane.probed) == 1:  # A dataset may make its generator on the first read.
            self._generators = Generators(self._roots)

    def _follow_cursor(self, task: Task, lane: Lane) -> None:
        """Read other indices than any other worker, in turn with its own draws and a fixed seed."""
        chooser = random.Random(entropy.derive(task.rank, task.epoch, self._worker))
        reads = min(MOST_CURSOR_READS, (length_of(self._fetcher.dataset) or 0) // 2)
        latest = time.perf_counter() + 3 * PROBE_SECONDS
        while len(lane.probed) < FEWEST_CURSOR_READS or (
            len(lane.probed) < reads and not lane.probed_sources[0] and time.perf_counter() < latest
        ):
            self._read_probe(chooser.choice(task.probes), lane)
            with self._generators.restored():
                self._read_probe(chooser.choice(task.probes), lane, PIN)

    def _replay(self, task: Task, lane: Lane) -> None:
        for replay in task.trial.replays:
            if replay.get("rank", 0) != task.rank:
                continue
            key = replay.get("key", replay["sample"])
            if isinstance(key, int) and not 0 <= key < len(self._fetcher.dataset):
                continue
            self._generators.seed(replay["seed"])
            try:
                self._read(key)
            except Exception as error:
                lane.errors.append(Raised(one_line(error)[:REASON_CHARACTERS], replay))

    def _augments(self, path: str, keys: tuple[Any, ...], pinned: list[Fields]) -> bool:
        """Tell whether another seed for this generator alone changes a sample."""
        for number, (key, expected) in enumerate(zip(keys, pinned)):
            self._generators.seed(PIN)
            self._generators.handles[path].seed(PIN + 1 + number)
            if self._fields(key) != expected:
                return self._fields(key, PIN) == expected
        return False

    def _find_collating_generators(self, keys: list[Any], lane: Lane) -> None:
        """Add the generators with which `collate_fn` augments, as for MixUp."""
        if self._worker != 0 or self._epoch != 0:
            return

        def collated(path: str, seed: int) -> Fields:
            self._generators.seed(PIN)
            samples = [self._read(key) for key in keys]
            self._generators.handles[path].seed(seed)
            return fields_of(self._fetcher.collate_fn(samples))

        with self._generators.restored(), contextlib.suppress(Exception):
            for path in lane.states.keys() - lane.augmenters:
                first, again, *others = (collated(path, seed) for seed in (0, 0, 1, 2, 3))
                if first == again and set(others) != {first}:
                    lane.augmenters.add(path)

    def _reread(self, task: Task, lane: Lane) -> None:
        start, seconds, examined = time.perf_counter(), task.trial.reread_seconds, 0
        for number, sample in enumerate(task.trial.rereads[task.rank]):
            key, seed = sample.key, sample.seed
            read = Reread(sample, self._fields(key, seed))
            differs = read.alone != sample.fields
            if number < EXAMINED or (differs and examined < 3 * EXAMINED):
                examined += 1
                again, reseeded = self._fields(key, seed), self._fields(key, seed ^ 1)
                entropy.set_salted(True)
                read = Reread(sample, read.alone, again, reseeded, self._fields(key, seed))
                entropy.set_salted(False)
            lane.reread.append(read)
            if seconds is not None and number >= EXAMINED and time.perf_counter() - start > seconds:
                break


class StreamReader:
    """Passes on the items of a stream, and notes each sample in them."""

    def __init__(self, items: Iterator[Any], roots: dict[str, Any], are_samples: bool) -> None:
        self._items, self._roots, self._are_samples = items, roots, are_samples
        self._generators: Generators | None = None
        self._count = 0
        self._sources_each: float | None = None
        fingerprints.watch_decoders()

    def read(self, task: Task, lane: Lane) -> Any:
        # The first item is never pinned: with it a stream shuffles its shards or its files.
        if self._generators and task.trial.pinned:
            self._generators.seed(PIN)
            if task.trial.free in self._generators.handles:
                self._generators.handles[str(task.trial.free)].seed(PIN + self._count)
        fingerprints.decoded.clear()
        item = next(self._items)
        samples = [item] if self._are_samples else fingerprints.split(item)
        sources = self._sources(len(samples))
        lane.samples += map(Sample, map(fields_of, samples), sources)
        lane.is_batched |= len(samples) > 1
        self._count += 1
        if self._generators is None:
            self._generators = Generators({**self._roots, "iterator": self._items})
            lane.resampler = self._generators.resampler
        elif self._count <= WATCHED:
            self._generators.note(lane)
        return item

    def _sources(self, samples: int) -> list[int]:
        # A stream that decodes ahead, as into a shuffle buffer, does more for its first sample.
        each = len(fingerprints.decoded) / samples
        if self._sources_each is None:
            self._sources_each = each
        if each != self._sources_each:
            return [0] * samples
        return fingerprints.take_sources(samples)
