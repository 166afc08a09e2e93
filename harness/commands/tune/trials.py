"""Measure and audit the variants of one loader, and keep track of the time that is left."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from statistics import fmean

from harness.commands.tune.node import TrainingNode
from harness.commands.tune.options import TuneOptions
from harness.commands.tune.patch.cases import patched_case
from harness.commands.tune.patch.pixels import reference_for
from harness.commands.tune.variants import Variant
from harness.errors import InputError
from harness.experiment.builder import BuildResult
from harness.experiment.steering import Steering
from harness.matrix.model import Matrix
from harness.measure.options import AuditOptions
from harness.packages.lock.file import Lock
from harness.probe.protocol.loaders import BriefTry, LoaderFacts, Setting
from harness.progress import Progress
from harness.results.events import AuditEvent
from harness.results.run import ResultKey
from harness.suites import Case, loader_case
from harness.suites.image_outputs import with_image_outputs
from harness.suites.loaders import AS_WRITTEN
from harness.suites.training.command import TrainingCommand

# With Python's own start and the report, the answer then comes within 90 s.
DEFAULT_BUDGET = 80.0
# A block reads for this share of the budget, and for at least these seconds.
SPAN_SHARE, LEAST_SPAN = 1 / 160, 0.5
# Eight images of 224x224.
KEPT_VALUES = 1_300_000
# A first batch that comes this soon is cheap enough to be read once more, as a warm-up.
QUICK_START = 0.2
# A loader keeps up if a step waits for no more than this share of its time.
KEEPS_UP = 0.05


def setting_case(options: TuneOptions, matrix: Matrix, setting: Setting = AS_WRITTEN) -> Case:
    case = matrix.placed(loader_case(options.loader, matrix.data, setting))
    (case,) = with_image_outputs([case], options.image_outputs)
    span = max(LEAST_SPAN, SPAN_SHARE * (options.budget or DEFAULT_BUDGET))
    own = {"span": span, "kept_values": KEPT_VALUES, "searched": True}
    own["is_built"] = any(not cell.taken_as_is for cell in matrix.cells)
    return replace(case, params={**case.params, **own, "profile": setting == AS_WRITTEN})


class Budget:
    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds or DEFAULT_BUDGET
        self._start = time.monotonic()

    @property
    def left(self) -> float:
        return self.seconds - (time.monotonic() - self._start)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave out the time of a build."""
        before = time.monotonic()
        yield
        self._start += time.monotonic() - before


class LoaderTrials:
    def __init__(
        self,
        steering: Steering,
        options: TuneOptions,
        matrix: Matrix,
        budget: Budget,
        progress: Progress,
    ) -> None:
        """The loader as it is written must have been inspected in the baseline."""
        self._steering, self.options, self._matrix = steering, options, matrix
        self._progress = progress
        self.run, self.budget = steering.run, budget
        self.given = Variant(self.run.plan.baseline)
        first = self.given.cell, setting_case(options, matrix).id
        self.facts: LoaderFacts = self.run.cases[first]["loader"]

        origin = self.facts.get("origin")
        self._started_ranks = origin["ranks"] if origin else 1
        self.node = TrainingNode.here(options.ranks or self._started_ranks)
        self.step = options.step_time
        if origin and origin["steps"]:
            self.step = origin["steps"]["step_seconds"]

        self._patched: dict[Variant, Case] = {}
        self.tries: dict[Variant, list[BriefTry]] = {}
        # Why a variant cannot be used.
        self.reasons: dict[Variant, str] = {}
        # The time that the last brief try took.
        self.try_seconds = 0.0

    def case(self, variant: Variant) -> Case:
        case = setting_case(self.options, self._matrix, variant.setting)
        own = {
            "step": self.step or 0,
            "cores": self.node.cores_of_rank if self.node.ranks > 1 else None,
            "warms_up": self._needs_warm_up(variant),
            "profile": False,
        }
        case = replace(case, params={**case.params, **own})
        if variant.patch is None:
            return case
        # The user's file is read only once for each, since they may edit it meanwhile.
        key = variant._replace(cell=self.given.cell)
        if key not in self._patched:
            patched = patched_case(case, self.facts, variant.patch)
            if isinstance(patched, str):
                raise InputError(patched, "Leave your files as they are while tune runs.")
            self._patched[key] = patched
        return self._patched[key]

    def why_no_patch(self) -> str | None:
        patched = patched_case(self.case(self.given), self.facts, "fast")
        return patched if isinstance(patched, str) else None

    def reference_of(self, patched: Variant, plain: Variant) -> ResultKey:
        """Return the output to judge a patched variant against."""
        pair = self.pair(patched)
        return reference_for(self._steering, pair, self.case(plain), self.facts)

    def add_cells(self, built: Sequence[BuildResult], lock: Lock) -> None:
        self._steering.add_cells(built, lock)

    def pair(self, variant: Variant) -> ResultKey:
        return variant.cell, self.case(variant).id

    def workers(self, variant: Variant) -> int:
        return self.facts["workers"] if variant.workers is None else variant.workers

    def is_persistent(self, variant: Variant) -> bool:
        wanted = variant.persistent or self.facts["workers_setup"]["persistent"]
        return wanted and self.workers(variant) > 0

    def _needs_warm_up(self, variant: Variant) -> bool:
        """What training pays only once must not be timed. Other workers start anew in a block."""
        method = self.facts["workers_setup"]["start_method"]
        if self.is_persistent(variant) or (self.workers(variant) and method == "forkserver"):
            return True
        if self.workers(variant) and method == "spawn":
            return False
        return self.given in self.tries and self.last(self.given)["start_seconds"] < QUICK_START

    def rate(self, variant: Variant) -> float:
        """Try the variant, unless that was done. Return its rate, or 0 if it cannot be used."""
        if variant not in self.tries and variant not in self.reasons:
            self.try_once(variant)
        return 0 if variant in self.reasons else self.mean_rate(variant) or 0

    def mean_rate(self, variant: Variant) -> float | None:
        rates = [each["per_second"] for each in self.tries.get(variant, [])]
        return fmean(rates) if rates else None

    def try_once(self, variant: Variant) -> None:
        start = time.monotonic()
        with self._progress.task(f"Trying {self._title(variant)}"):
            found = self._steering.try_briefly(variant.cell, self.case(variant))
        if isinstance(found, str):
            self.reasons[variant] = found
            return
        self.try_seconds = time.monotonic() - start
        self.tries.setdefault(variant, []).append(found)
        # Only more workers or a longer queue need more room than the user has shown to have.
        if self.workers(variant) > self.facts["workers"] or variant.prefetch:
            reason = self.node.why_no_room(found["memory_bytes"], found["shm_bytes"])
            if reason:
                self.reasons[variant] = reason

    def last(self, variant: Variant) -> BriefTry:
        return self.tries[variant][-1]

    def stall(self, per_second: float) -> float | None:
        """Return the share of a step that waits for data, at this rate beside the step."""
        if self.step is None:
            return None
        return max(0.0, 1 - self.step * per_second / self.last(self.given)["batch_samples"])

    def keeps_up(self, per_second: float) -> bool:
        stall = self.stall(per_second)
        return stall is not None and stall <= KEEPS_UP

    def inspect(self, variants: Sequence[Variant]) -> None:
        """Take the outputs of variants that differ only in their cell. They start at once."""
        case = self.case(variants[0])
        self._steering.add_case(case)
        if new := [each.cell for each in variants if (each.cell, case.id) not in self.run.cases]:
            with self._progress.task(f"Reading the batches of {self._title(variants[0])}"):
                self._steering.inspect(new, case)
        self._note_failures(variants)

    def round(self, variants: Sequence[Variant]) -> float:
        """Time them in lockstep. Return the seconds that it took."""
        for variant in variants:
            self.inspect([variant])
        working = [self.pair(each) for each in variants if self.run.works(*self.pair(each))]
        seconds = self._steering.round(working)
        self._note_failures(variants)
        return seconds

    def _note_failures(self, variants: Sequence[Variant]) -> None:
        for variant in variants:
            if not self.run.works(*self.pair(variant)):
                self.reasons[variant] = str(self.run.case_status(*self.pair(variant)).reason)

    def audit(self, variant: Variant, seconds: float) -> AuditEvent:
        # A command runs with the ranks that it starts. It may not work with others.
        is_command = isinstance(self.options.loader, TrainingCommand)
        how = AuditOptions(self._started_ranks if is_command else self.node.ranks, seconds)
        with self._progress.task(f"Auditing {self._title(variant)}"):
            return self._steering.audit(variant.cell, self.case(variant), how)

    def _title(self, variant: Variant) -> str:
        name = self.case(variant).id.rpartition("/")[2]
        return name if variant.cell == self.given.cell else f"{name} in {variant.cell}"
