"""Choose which settings to try briefly, and which of those to compare with care."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from harness.probe.protocol.loaders import LoaderFacts, Setting
from harness.suites.loaders import AS_WRITTEN

MOST_WORKERS = 64
# Brief tries are noisy. A smaller gain counts as none, and a setting this near the best may be it.
GAIN, NEAR = 1.05, 0.85
MOST_FINALISTS = 4
# A loader that waits for more of its time needs more workers than there are cores.
MOSTLY_WAITS = 0.5
USABLE_MEMORY = 0.6
LONGER_PREFETCH = 4


@dataclass(frozen=True)
class SettingTrial:
    """One brief measurement. A setting that cannot be used has a reason, and a rate of 0."""

    per_second: float = 0
    facts: LoaderFacts | None = None
    reason: str | None = None

    @property
    def all_bytes(self) -> int:
        return (self.facts["memory_bytes"] or 0) + self.facts["shm_bytes"] if self.facts else 0


class SettingSearch:
    """Climbs in the number of workers. Then it tries threads and prefetching at the top."""

    def __init__(
        self,
        given: SettingTrial,
        attempt: Callable[[Setting], SettingTrial],
        cores: int,
        memory_bytes: int,
    ) -> None:
        assert given.facts
        self._attempt, self._cores, self._memory = attempt, cores, memory_bytes
        self.given = given.facts
        self.profile = given.facts["profile"]
        self._waiting = self.profile["waiting"]
        self.trials = {AS_WRITTEN: given}

    def run(self) -> None:
        if self.given["style"] is None:
            self._rate(Setting(workers=0, threads=1))
            return
        self._workers()
        self._threads()
        self._prefetch()

    def workers_of(self, setting: Setting) -> int:
        return self.given["workers"] if setting.workers is None else setting.workers

    def cost(self, setting: Setting) -> tuple[int, ...]:
        """Order settings from the cheapest: by workers, by queue, and then by changes to make."""
        prefetch = setting.prefetch or self.given["prefetch"] or 2
        return self.workers_of(setting), prefetch, setting.threads or 0

    def lead(self) -> Setting:
        """Return the cheapest setting that seems as fast as any."""
        return min(self._within(1 / GAIN), key=self.cost)

    def cheapest_tie(self, times: Mapping[Setting, float], threshold: float) -> Setting:
        """Return the cheapest setting whose measured time is within the threshold of the best."""
        limit = min(times.values()) * (1 + threshold)
        return min((setting for setting, time in times.items() if time <= limit), key=self.cost)

    def finalists(self) -> list[Setting]:
        """List the settings that may be the answer, and those between, from the cheapest."""
        top, lead = self._top(), self.lead()
        near = [each for each in self._within(NEAR) if each in (top, lead) or self._pays(each)]
        cheaper = sorted((s for s in near if self.cost(s) < self.cost(lead)), key=self.cost)
        # A change's own gain is measured against the same setting without it.
        between = (self._plain(lead._replace(prefetch=None)), self._plain(Setting(lead.workers)))
        # One worker for each core is so often right that one unlucky try must not rule it out.
        usual = [self._plain(Setting(self._cores))] * (self._waiting < MOSTLY_WAITS)
        first = (lead, *usual, top, *between, *cheaper[::-1])
        wanted = dict.fromkeys((*first, *self._fastest_first(near)))
        usable = [
            s for s in wanted if s != AS_WRITTEN and self.trials.get(s, SettingTrial()).per_second
        ]
        return sorted(usable[:MOST_FINALISTS], key=self.cost)

    def _pays(self, setting: Setting) -> bool:
        """Tell whether its threads or its prefetching seem to gain anything."""
        plain = self._plain(Setting(setting.workers))
        if plain == setting or self.cost(setting) < self.cost(plain):
            return True
        return (
            self.trials[setting].per_second
            > GAIN * self.trials.get(plain, SettingTrial()).per_second
        )

    def _workers(self) -> None:
        # With this many, the cores are busy while the other workers wait.
        enough = self._cores / max(1 - self._waiting, 0.01)
        count = self._cores
        while 4 * count <= min(enough, MOST_WORKERS / 2):
            count *= 2
        best, misses = self._rate(Setting(count)), 0
        while self._rate(Setting(count)) and self._fits_twice(count):
            count *= 2
            rate = self._rate(Setting(count))
            misses = 0 if rate > GAIN * best else misses + 1
            best = max(best, rate)
            if misses > (count < enough):
                break
        while count > 1 and not 0 < self._rate(Setting(count)) < NEAR * self._best_above(count):
            count //= 2
        if count <= 1:
            self._rate(Setting(1))
        if count <= 1 or self._waiting < MOSTLY_WAITS:
            self._rate(Setting(0))  # Sending a batch may cost more than making it.
        lead = self.workers_of(self.lead())
        for between in (lead * 3 // 4, lead * 3 // 2):
            if 1 < between < max(map(self.workers_of, self.trials)):
                self._rate(Setting(between))

    def _best_above(self, count: int) -> float:
        """Return the best rate with at least this many workers."""
        return max(t.per_second for s, t in self.trials.items() if self.workers_of(s) >= count)

    def _fits_twice(self, count: int) -> bool:
        needed = 2 * self.trials[self._plain(Setting(count))].all_bytes
        is_allowed = 2 * count <= max(MOST_WORKERS, 2 * self._cores)
        return is_allowed and needed < USABLE_MEMORY * self._memory

    def _threads(self) -> None:
        lead = self.workers_of(self.lead())
        self._rate(Setting(lead, 1))
        if self._waiting >= MOSTLY_WAITS:
            return
        # A library's own threads may be why more workers gained nothing.
        if lead < self._cores and self._rate(Setting(self._cores)):
            self._rate(Setting(self._cores, 1))
        if fewer := min(lead, self._cores // 2):
            self._rate(Setting(fewer, self._cores // fewer))

    def _prefetch(self) -> None:
        lead, usual = self.lead(), self.given["prefetch"] or 2
        workers = self.workers_of(lead)
        room = 2 * self.trials[lead].all_bytes < USABLE_MEMORY * self._memory
        if workers and (room or usual > 2):
            self._rate(Setting(workers, lead.threads, 2 if usual > 2 else LONGER_PREFETCH))

    def _rate(self, setting: Setting) -> float:
        if (setting := self._plain(setting)) not in self.trials:
            self.trials[setting] = self._attempt(setting)
        return self.trials[setting].per_second

    def _plain(self, setting: Setting) -> Setting:
        return AS_WRITTEN if setting == Setting(self.given["workers"]) else setting

    def _fastest_first(self, settings: Iterable[Setting]) -> list[Setting]:
        return sorted(settings, key=lambda setting: -self.trials[setting].per_second)

    def _top(self) -> Setting:
        return self._fastest_first(self.trials)[0]

    def _within(self, share: float) -> list[Setting]:
        least = share * self.trials[self._top()].per_second
        return [setting for setting, trial in self.trials.items() if trial.per_second >= least]
