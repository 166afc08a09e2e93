"""Read the epochs of a trial in one rank, as a training loop with no model would."""

from __future__ import annotations

import contextlib
import gc
import math
import signal
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Callable

from ..loaders.hooks import WATCH, is_stream
from ..loaders.source import BatchSource
from ..protocol.audit import Replay
from ..protocol.failures import from_exception
from . import entropy, traits
from .generators import Generators
from .objects import length_of
from .readers import StreamReader
from .records import AuditTrial, Epoch, Lane, Raised, RankRecord, Task
from .taps import TAPS, Delivered

# A random loader is read for further epochs until it has drawn for this many samples. An error
# that hits one sample in 700 is then missed once in 5,000 audits.
ENOUGH_DRAWS = 6000
MOST_EPOCHS = 200
# With no budget, no further epoch begins after this long.
HUNTING_SECONDS = 60.0
# Each worker of a stream is read for this many samples, however small the budget is.
FEWEST_SAMPLES = 32
# With no budget, a stream that shows no sign of an end is given up after this long.
ENDLESS_SECONDS = 40.0
# A wrapper that only prefetches is at most this many batches behind its DataLoader.
PREFETCHED = 4


class EpochReader:
    def __init__(self, source: BatchSource, task: Task, beat: Callable[[], None]) -> None:
        """`beat` is called for each batch, to show that the loader has not hung."""
        self._source, self._task, self._beat = source, task, beat
        self._trial: AuditTrial = task.trial
        self._loader = source.made()
        self.record = RankRecord(traits=traits.traits_of(self._loader))
        self.record.traits.has_epochs = not isinstance(self._loader, Iterator)
        self.record.traits.is_bare_dataset = source.kind == "dataset"
        self._task = replace(task, has_open_file=bool(self.record.traits.open_file))
        self._seconds = self._trial.seconds
        self._spent = 0.0
        self._items: Any = None
        self._next_look, self._finds_new = 0, False

    def read(self) -> Iterator[RankRecord]:
        """Yield the record after each epoch."""
        if self._trial.salted:
            Generators({"loader": self._loader}).seed(entropy.derive("salted"))
            entropy.set_salted(True)
        for number in range(MOST_EPOCHS):
            if number >= self._trial.epochs and not self._wants_more():
                break
            # As after a `break` in a training loop, torch ends the workers that are not kept.
            self._items = None
            WATCH.forget()
            if number and self.record.epochs[-1].errors:
                gc.collect()  # The traceback holds the iterator.
            if number and not self.record.traits.has_epochs:
                self._source.drop_iterator()
                self._loader = self._source.made()
            TAPS.task = self._task = replace(self._task, epoch=self._trial.first_epoch + number)
            TAPS.delivered.clear()
            traits.set_epoch(self._loader, self._task.epoch)
            self.record.epochs.append(self._read_epoch())
            yield self.record
            if self.record.needs_values:
                break

    def _wants_more(self) -> bool:
        epochs = self.record.epochs
        has_time = self._spent < (HUNTING_SECONDS if self._seconds is None else self._seconds)
        raised = any(epoch.all_errors for epoch in epochs)
        read = self._trial.ranks * sum(sum(epoch.sizes) for epoch in epochs)
        is_short = epochs[-1].ended and epochs[-1].sizes and read < ENOUGH_DRAWS
        return bool(self._hunts() and has_time and is_short and not raised)

    def _hunts(self) -> bool:
        """Tell whether reading the same samples again may find an error."""
        first = self.record.epochs[0]
        lanes = [*first.lanes.values(), *first.hidden_lanes.values()]
        return self._trial.hunts and any(lane.states for lane in lanes)

    def replay(self) -> list[Raised]:
        """Return the errors of the trial's replays, which the first batch carries."""
        TAPS.task = replace(self._task, epoch=self._trial.first_epoch)
        traits.set_epoch(self._loader, TAPS.task.epoch)
        with contextlib.suppress(Exception):  # A wrapper may fail on that batch, which is empty.
            self._items = iter(self._loader)
            next(self._items)
        lanes = [lane for each in TAPS.delivered.values() for lane in each.lanes.values()]
        return lanes[0].errors if lanes else []

    def _read_epoch(self) -> Epoch:
        epoch, outer = Epoch(), Lane()
        begun = time.perf_counter()
        # The time to start workers is not part of the budget, up to the first two epochs.
        start = begun if self._task.epoch >= 2 else None
        try:
            items = self._items = iter(self._loader)
            reader = StreamReader(items, {"loader": self._loader}, are_samples=False)
            count = 0
            while True:
                before = len(outer.samples)
                if self._is_plain_dataloader() or self._is_indexed():
                    next(items)
                    size = sum(each.sizes[-1] for each in TAPS.delivered.values())
                else:
                    reader.read(self._task, outer)
                    size = len(outer.samples) - before
                epoch.sizes.append(size)
                count += size
                self._beat()
                start = start or time.perf_counter()
                if self._has_enough(len(epoch.sizes), count, time.perf_counter() - start, outer):
                    break
        except StopIteration:
            epoch.ended = True
        except Exception as error:
            epoch.errors += self._raised(error, epoch)
        self._spent += time.perf_counter() - (start or begun)
        self._collect(epoch, outer)
        return epoch

    def _is_plain_dataloader(self) -> bool:
        kind = type(self._loader)
        return kind.__module__.startswith(("torch.", "torchdata.")) and hasattr(
            kind, "_get_iterator"
        )

    def _only(self) -> Delivered | None:
        return next(iter(TAPS.delivered.values())) if len(TAPS.delivered) == 1 else None

    def _is_indexed(self) -> bool:
        return any(each.feed for each in TAPS.delivered.values())

    def _has_enough(self, steps: int, count: int, seconds: float, outer: Lane) -> bool:
        trial, only = self._trial, self._only()
        workers = max([1, *(each.loader.num_workers for each in TAPS.delivered.values())])
        if trial.steps:
            return steps >= trial.steps[self._task.epoch]
        if self._is_indexed():
            if not only or not only.feed:
                return True
            if steps >= only.feed.steps:
                return steps > only.feed.steps
            has_probes = sum(bool(lane.probed) for lane in only.lanes.values()) >= workers
            if not has_probes and steps < 8 * workers:
                return False
            if self._task.epoch > 0 and not self._wants_more():
                return True
            return self._seconds is not None and self._spent + seconds >= self._seconds
        if count < trial.fewest_samples and self._task.epoch == 0:
            return False
        if trial.most_samples is not None and count > trial.most_samples:
            return True
        if count < FEWEST_SAMPLES * workers or steps < workers:
            return False
        if self._seconds is None:
            if seconds < ENDLESS_SECONDS or steps % 16 or self._nears_an_end(steps, outer):
                return False
            self._seconds = 0.0
        # The first epoch may take most of the time, since its length says the most.
        share = 0.8 if self._task.epoch == 0 and trial.epochs > 1 else 1.0
        return self._spent + seconds >= share * self._seconds

    def _nears_an_end(self, steps: int, outer: Lane) -> bool:
        """Tell whether the stream is within its len(), or still decodes files that are new."""
        if length := self.record.traits.length:
            return steps <= length * max(1, self.record.traits.written_workers, WATCH.workers)
        only = self._only()
        lane = next(iter(only.lanes.values())) if only else outer
        if len(lane.samples) >= self._next_look:
            self._next_look = math.ceil(1.1 * len(lane.samples))
            sources = [sample.source for sample in lane.samples]
            self._finds_new = len(set(sources)) > len(sources) // 2
        return self._finds_new and not self.record.traits.resamples

    def _raised(self, error: Exception, epoch: Epoch) -> list[Raised]:
        failure = from_exception(error)
        if self._trial.ranks > 1 and "gloo" in str(error).lower():
            return []  # The budget ended another rank's epoch first, and it left a collective.
        if "exited unexpectedly" in str(error) or "is killed by signal" in str(error):
            # Otherwise torch raises again for the next worker that dies, wherever we are then.
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return [Raised(failure.reason, cause="crashed")]
        # An epoch that ended was asked for one step more.
        steps = [len(each.sizes) + each.ended for each in self.record.epochs]
        steps.append(len(epoch.sizes) + 1)
        return [Raised(failure.reason, Replay(seed=0, sample=sum(epoch.sizes), steps=steps))]

    def _collect(self, epoch: Epoch, outer: Lane) -> None:
        """Take the DataLoader's own notes, unless a wrapper has changed what it delivers."""
        only, found = self._only(), self.record.traits
        if not TAPS.delivered:  # It may have failed before its first batch.
            found.workers = max(found.workers, WATCH.workers)
        for each in TAPS.delivered.values():
            found.workers = max(found.workers, each.loader.num_workers)
            found.is_persistent |= each.loader.persistent_workers
        behind = len(only.sizes) - len(epoch.sizes) if only else -1
        is_passed_on = behind == 0 if epoch.ended else 0 <= behind <= PREFETCHED
        if only and only.feed:
            promised = found.length
            is_passed_on = is_passed_on or promised == only.feed.steps
            is_passed_on &= promised in (None, only.feed.steps) or self._is_plain_dataloader()
            is_passed_on &= not epoch.ended or len(epoch.sizes) == only.feed.steps
        elif only:
            is_passed_on &= any(only.sizes)
        if only and is_passed_on:
            epoch.lanes, loader = only.lanes, only.loader
            epoch.sizes = only.sizes[: len(epoch.sizes)]
            found.may_drop_last = loader.drop_last or loader.batch_sampler is None
            if only.feed and not is_stream(loader):
                only.feed.report(epoch)
                found.dataset_length = length_of(loader.dataset)
            return
        self.record.needs_values = self._is_indexed()
        epoch.lanes = {0: outer}
        epoch.hidden_lanes = only.lanes if only else {}
