"""Find the changes that seem to help. Each is tried briefly, on top of those before it."""

import math
from collections.abc import Sequence

from harness.analysis.advice.winner import pick_winner, within
from harness.analysis.timing.verdicts import FIRST_LOOK
from harness.commands.tune.auditing import VariantAudits
from harness.commands.tune.trials import LoaderTrials
from harness.commands.tune.variants import Variant, VariantChange
from harness.probe.protocol.loaders import USUAL_PREFETCH

MOST_WORKERS = 64
# Brief tries are noisy, so a gain below this counts as none. From the second, it is clear.
LEAST_GAIN, CLEAR_GAIN = 1.05, 1.2
# A setting with this share of the best rate may be the best in truth.
NEAR = 0.85
# A loader that waits for more of its time needs more workers than there are cores.
MOSTLY_WAITS = 0.5
LONGER_PREFETCH = 4
# Tries that seldom find anything end when only this share of the budget is left.
KEPT_FOR_ROUNDS = 0.55


class ChangeSearch:
    def __init__(self, trials: LoaderTrials, audits: VariantAudits) -> None:
        self._trials, self._audits = trials, audits
        self._waiting = trials.facts["profile"]["waiting"]
        self._cores = math.ceil(trials.node.cores_of_rank)
        # The loader with all the changes so far, and each of those with its gain.
        self.current = trials.given
        self._taken: list[tuple[VariantChange, float]] = []

    @property
    def is_done(self) -> bool:
        return self._trials.keeps_up(self._trials.rate(self.current))

    def finish(self) -> tuple[list[VariantChange], list[tuple[VariantChange, float]]]:
        """Return the changes for the rounds, and those that find no room there, with their gains.

        The doubtful ones come last, where to drop one costs no new rounds.
        """
        trials = self._trials

        def is_doubtful(change: VariantChange, gain: float) -> bool:
            # The patch nearly always gains, and other settings mean nothing without workers.
            gives_workers = "workers" in change and trials.facts["workers"] == 0
            return gain < CLEAR_GAIN and not gives_workers and "patch" not in change

        taken = sorted(self._taken, key=lambda it: is_doubtful(*it))
        # Each variant is inspected once, and then timed in each round.
        room = (trials.budget.left - self._audits.seconds) / ((1 + FIRST_LOOK) * trials.try_seconds)
        count = max(1, int(room) - 1, sum(not is_doubtful(*each) for each in taken))
        return [change for change, _ in taken[:count]], taken[count:]

    def offer(self, *changes: VariantChange) -> None:
        """Take the first of these that is as fast as the best, if it seems to gain."""
        if not self.is_done and (lead := self._lead(changes)):
            self.take(lead)

    def take(self, change: VariantChange) -> None:
        """Leave it to the rounds to decide on this change, unless it fails."""
        if gain := self._gain(change):
            self._taken.append((change, gain))
            self.current = self.current.changed(change)

    def try_workers(self) -> None:
        if self._trials.facts["style"] is None:
            return
        # Workers that start slowly would hide what their number does.
        self._try_persistent()
        if not self.is_done:
            self._take_clean_workers(self._count_workers())
        self._try_persistent()

    def try_threads(self) -> None:
        workers = self._trials.workers(self.current)
        is_busy = self._waiting < MOSTLY_WAITS
        if self._has_time or (is_busy and (self._trials.facts["uses_opencv"] or workers == 0)):
            self.offer({"threads": 1})
        if self._trials.facts["style"] is None or not is_busy:
            return
        # A library's own threads may be why more workers gained nothing.
        others: list[VariantChange] = []
        if workers < self._cores and not self._audits.faulty and not self._audits.unsettled:
            others.append({"workers": self._cores, "threads": 1})
        if 0 < workers <= self._cores // 2:
            others.append({"threads": self._cores // workers})
        for change in others:
            if self._has_time:
                self.offer(change)

    def try_prefetch(self) -> None:
        is_short = (self._trials.facts["prefetch"] or USUAL_PREFETCH) < LONGER_PREFETCH
        if is_short and self._trials.workers(self.current) and self._has_time:
            self.offer({"prefetch": LONGER_PREFETCH})

    @property
    def _has_time(self) -> bool:
        return self._trials.budget.left > KEPT_FOR_ROUNDS * self._trials.budget.seconds

    def _gain(self, change: VariantChange) -> float:
        before = self._trials.rate(self.current)
        return self._trials.rate(self.current.changed(change)) / before if before else 0

    def _lead(self, changes: Sequence[VariantChange]) -> VariantChange | None:
        gains = [self._gain(change) for change in changes]
        # One reading cannot tell a small gain from none, or from another one.
        best = max(gains, default=0)
        close = [c for c, gain in zip(changes, gains, strict=True) if gain > NEAR * max(1, best)]
        if close and (best < CLEAR_GAIN or len(close) > 1):
            for variant in (self.current, *map(self.current.changed, close)):
                if self._has_time and len(self._trials.tries[variant]) < 2:
                    self._trials.try_once(variant)
            gains = [self._gain(change) for change in changes]
        times = {place: 1 / gain for place, gain in enumerate(gains) if gain >= LEAST_GAIN}
        winner = pick_winner(times, lambda place: (place,), within(times, LEAST_GAIN - 1))
        return None if winner is None else changes[winner]

    def _try_persistent(self) -> None:
        trials, current = self._trials, self.current
        if self.is_done or not trials.workers(current) or trials.is_persistent(current):
            return
        found = trials.last(current)
        is_short = found["start_seconds"] > (LEAST_GAIN - 1) * (found["epoch_seconds"] or math.inf)
        if self._starts_slowly(current) or (is_short and self._has_time):
            change: VariantChange = {"persistent": True}
            # The rounds' audit would find a fault too, but only after they were spent on it.
            if self._lead([change]) and (not self._has_time or self._is_clean(change)):
                self.take(change)

    def _starts_slowly(self, variant: Variant) -> bool:
        """Tell whether it is clear that its workers spend a part of each epoch on starting."""
        found = self._trials.last(variant)
        wave = self._trials.workers(variant) * found["batch_samples"] / found["per_second"]
        epoch = found["epoch_seconds"] or math.inf
        loading = min(wave, epoch - found["start_seconds"])
        return found["start_seconds"] - loading > (LEAST_GAIN - 1) * epoch

    def _is_clean(self, change: VariantChange) -> bool:
        return self._audits.is_clean(self.current.changed(change))

    def _with(self, workers: int) -> Variant:
        if workers == self._trials.workers(self.current):
            return self.current
        return self.current.changed({"workers": workers})

    def _count_workers(self) -> list[int]:
        """Try numbers of workers around the best one. Return them all."""
        rates = {self._trials.workers(self.current): self._trials.rate(self.current)}

        def attempt(count: int) -> float:
            rates[count] = self._trials.rate(self._with(count))
            return rates[count]

        # With this many, the cores are busy while the other workers wait.
        enough = self._trials.node.cores_of_rank / max(1 - self._waiting, 0.01)
        count = self._first_count(enough)
        best, misses = attempt(count), 0
        while rates[count] >= NEAR * best > 0 and self._may_double(count, enough):
            count *= 2
            misses = 0 if attempt(count) > LEAST_GAIN * best else misses + 1
            best = max(best, rates[count])
            # While more workers are expected to help, one try without a gain may be noise.
            if misses > (1 if count < enough else 0):
                break
        # Halve them until the loader works, and is clearly slower.
        while count > 1 and (count > self._cores or self._has_time or not best):
            count //= 2
            best = max(best, attempt(count))
            best_above = max(rates[each] for each in rates if each >= count)
            if 0 < rates[count] < NEAR * best_above:
                break
        lead = max(rates, key=rates.__getitem__)
        for between in (lead * 3 // 4, lead * 3 // 2):
            if 1 < between < max(rates) and self._has_time:
                attempt(between)
        # Without workers, loading no longer runs beside the step. Only a step can show that.
        may_have_none = not self._trials.facts["workers_setup"]["are_needed"]
        if self._trials.step and may_have_none and self._has_time:
            attempt(0)
        return sorted(rates)

    def _first_count(self, enough: float) -> int:
        count = self._cores
        while 4 * count <= min(enough, MOST_WORKERS / 2, self._epoch_batches / 2):
            count *= 2
        if step := self._trials.step:
            sample = sum(each["seconds"] for each in self._trials.facts["profile"]["steps"])
            batch = sample * self._trials.last(self._trials.given)["batch_samples"]
            count = min(count, max(1, math.ceil(CLEAR_GAIN * batch / step)))
        return count

    @property
    def _epoch_batches(self) -> float:
        found = self._trials.last(self._trials.given)
        return (found["epoch_seconds"] or math.inf) * found["per_second"] / found["batch_samples"]

    def _may_double(self, count: int, enough: float) -> bool:
        trials, variant = self._trials, self._with(count)
        is_expected = CLEAR_GAIN * count < enough
        if 2 * count > self._epoch_batches or not (is_expected or self._has_time):
            return False
        if trials.keeps_up(trials.rate(variant)) or 2 * count > max(MOST_WORKERS, 2 * self._cores):
            return False
        found = trials.last(variant)
        # The main process, with the model, is there only once.
        alone = trials.last(trials.given)["memory_bytes"] if count > trials.facts["workers"] else 0
        memory = max(found["memory_bytes"], 2 * found["memory_bytes"] - alone)
        return not trials.node.why_no_room(memory, 2 * found["shm_bytes"])

    @property
    def _needs_no_early_audit(self) -> bool:
        """An indexed loader that is right with several workers is seldom wrong with others.

        When time is short, the audit after the rounds is enough for it.
        """
        trials = self._trials
        found = self._audits.of(trials.given).get("found")
        has_several = trials.facts["style"] == "indexed" and trials.facts["workers"] > 1
        return has_several and found is not None and not found["evidence"] and not self._has_time

    def _take_clean_workers(self, counts: list[int]) -> None:
        """Take the best number of workers that adds no finding."""
        now = self._trials.workers(self.current)
        one_more = max(1, now) + 1
        while lead := self._lead([self._workers_change(n) for n in counts if n != now]):
            count = lead["workers"]
            # A fault between workers mostly shows with one more already, in a cheaper audit.
            if count > 2 * one_more and self._audits.finds_fault(self._with(one_more)):
                count = one_more
            elif self._needs_no_early_audit or self._is_clean(lead):
                self.take(lead)
                return
            if count < now:
                counts.remove(count)
                continue
            if self._audits.unsettled:
                count = one_more if count > 1 else 1
            counts = self._below(count, counts)

    def _below(self, count: int, counts: list[int]) -> list[int]:
        """Rule out this many workers and more. Return the numbers that are left to choose from."""
        for more in counts:
            if more > count:
                self._trials.reasons.setdefault(self._with(more), "no audit has passed so many")
        fewer = [count // 2] if count // 2 > self._trials.workers(self.current) else []
        return sorted({*(each for each in counts if each < count), *fewer})

    def _workers_change(self, count: int) -> VariantChange:
        """A loader's first workers may gain only if they need not start anew in each epoch."""
        variant = self._with(count)
        are_first = self._trials.workers(self.current) == 0 and count == self._cores
        is_slow = are_first and 0 < self._gain({"workers": count}) < LEAST_GAIN
        if is_slow and self._starts_slowly(variant):
            return {"workers": count, "persistent": True}
        return {"workers": count}
