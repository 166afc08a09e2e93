"""Choose which settings to try briefly, and which of those to compare with care."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from harness.analysis.advice.winner import pick_winner, within
from harness.probe.protocol.loaders import LoaderFacts, Setting
from harness.suites.loaders import AS_WRITTEN

MOST_WORKERS = 64
# Brief tries are noisy, so a gain below this share counts as none.
LEAST_GAIN = 0.05
# A setting with this share of the best rate may be the best in truth.
NEAR = 0.85
MOST_FINALISTS = 4
# A loader that waits for more of its time needs more workers than there are cores.
MOSTLY_WAITS = 0.5
USABLE_MEMORY = 0.6
DEFAULT_PREFETCH = 2
LONGER_PREFETCH = 4


@dataclass(frozen=True)
class SettingTrial:
    """One brief measurement. A setting that cannot be used has a reason, and a rate of 0."""

    per_second: float = 0
    facts: LoaderFacts | None = None
    reason: str | None = None

    @property
    def all_bytes(self) -> int:
        return total_bytes(self.facts) if self.facts else 0


def total_bytes(facts: LoaderFacts) -> int:
    """Return a loader's own memory and its shared memory together."""
    return (facts["memory_bytes"] or 0) + facts["shm_bytes"]


class SettingSearch:
    """Finds the best number of workers, and then tries threads and prefetching with it."""

    def __init__(
        self,
        given: SettingTrial,
        attempt: Callable[[Setting], SettingTrial],
        cores: int,
        memory_bytes: int,
    ) -> None:
        assert given.facts
        self._attempt = attempt
        self._cores = cores
        self._memory = memory_bytes
        self.given = given.facts
        self.profile = given.facts["profile"]
        self._waiting = self.profile["waiting"]
        self.trials = {AS_WRITTEN: given}

    def run(self) -> None:
        if self.given["style"] is None:
            self._rate(Setting(workers=0, threads=1))
            return
        self._try_workers()
        self._try_threads()
        self._try_prefetch()

    def workers_of(self, setting: Setting) -> int:
        return self.given["workers"] if setting.workers is None else setting.workers

    def cost(self, setting: Setting) -> tuple[int, ...]:
        """Order settings from the cheapest: by workers, by queue, and then by changes to make."""
        prefetch = setting.prefetch or self.given["prefetch"] or DEFAULT_PREFETCH
        return self.workers_of(setting), prefetch, setting.threads or 0

    def winner(self, times: Mapping[Setting, float], margin: float) -> Setting:
        """Return the cheapest of these settings that is as fast as the best."""
        found = pick_winner(times, self.cost, within(times, margin))
        return AS_WRITTEN if found is None else found

    def lead(self) -> Setting:
        """Return the winner of the brief tries so far."""
        times = {setting: 1 / rate for setting, rate in self._rates().items()}
        return self.winner(times, LEAST_GAIN)

    def finalists(self) -> list[Setting]:
        """List the settings that may be the answer, and those between, from the cheapest."""
        rates, lead = self._rates(), self.lead()
        fastest_first = sorted(rates, key=lambda setting: -rates[setting])
        fastest = fastest_first[0]
        near = [setting for setting in rates if rates[setting] >= NEAR * rates[fastest]]
        near = [setting for setting in near if setting in (fastest, lead) or self._pays(setting)]
        cheaper = [setting for setting in near if self.cost(setting) < self.cost(lead)]

        wanted = [lead]
        if self._waiting < MOSTLY_WAITS:
            # One worker for each core is so often right that one unlucky try must not rule it out.
            wanted.append(self._plain(Setting(self._cores)))
        wanted.append(fastest)
        # A change's own gain is measured against the same setting without it.
        wanted.append(self._plain(lead._replace(prefetch=None)))
        wanted.append(self._plain(Setting(lead.workers)))
        wanted += sorted(cheaper, key=self.cost)[::-1]
        wanted += [setting for setting in fastest_first if setting in near]
        usable = [each for each in dict.fromkeys(wanted) if each != AS_WRITTEN and each in rates]
        return sorted(usable[:MOST_FINALISTS], key=self.cost)

    def _rates(self) -> dict[Setting, float]:
        """Return the rate of each setting that was tried and can be used."""
        return {each: trial.per_second for each, trial in self.trials.items() if trial.per_second}

    def _pays(self, setting: Setting) -> bool:
        """Tell whether its threads or its prefetching seem to gain anything."""
        plain = self._plain(Setting(setting.workers))
        if plain == setting or self.cost(setting) < self.cost(plain):
            return True
        rates = self._rates()
        return rates[setting] > (1 + LEAST_GAIN) * rates.get(plain, 0)

    def _try_workers(self) -> None:
        count = self._halve_workers(self._double_workers())
        if count <= 1:
            self._rate(Setting(1))
        if count <= 1 or self._waiting < MOSTLY_WAITS:
            self._rate(Setting(0))  # Sending a batch may cost more than making it.
        lead = self.workers_of(self.lead())
        for between in (lead * 3 // 4, lead * 3 // 2):
            if 1 < between < max(map(self.workers_of, self.trials)):
                self._rate(Setting(between))

    def _double_workers(self) -> int:
        """Double the workers until that gains nothing. Return the last number that was tried."""
        # With this many, the cores are busy while the other workers wait.
        enough = self._cores / max(1 - self._waiting, 0.01)
        count = self._cores
        while 4 * count <= min(enough, MOST_WORKERS / 2):
            count *= 2
        best = self._rate(Setting(count))
        misses = 0
        while self._rate(Setting(count)) and self._fits_twice(count):
            count *= 2
            rate = self._rate(Setting(count))
            misses = 0 if rate > (1 + LEAST_GAIN) * best else misses + 1
            best = max(best, rate)
            # While more workers are expected to help, one try without a gain may be noise.
            allowed_misses = 1 if count < enough else 0
            if misses > allowed_misses:
                break
        return count

    def _halve_workers(self, count: int) -> int:
        """Halve the workers until the loader works and is clearly slower. Return that number."""
        while count > 1:
            rate = self._rate(Setting(count))
            if rate and rate < NEAR * self._best_above(count):
                break
            count //= 2
        return count

    def _best_above(self, count: int) -> float:
        """Return the best rate with at least this many workers."""
        return max(t.per_second for s, t in self.trials.items() if self.workers_of(s) >= count)

    def _fits_twice(self, count: int) -> bool:
        needed = 2 * self.trials[self._plain(Setting(count))].all_bytes
        is_allowed = 2 * count <= max(MOST_WORKERS, 2 * self._cores)
        return is_allowed and needed < USABLE_MEMORY * self._memory

    def _try_threads(self) -> None:
        lead = self.workers_of(self.lead())
        self._rate(Setting(lead, 1))
        if self._waiting >= MOSTLY_WAITS:
            return
        # A library's own threads may be why more workers gained nothing.
        if lead < self._cores and self._rate(Setting(self._cores)):
            self._rate(Setting(self._cores, 1))
        if fewer := min(lead, self._cores // 2):
            self._rate(Setting(fewer, self._cores // fewer))

    def _try_prefetch(self) -> None:
        lead = self.lead()
        workers = self.workers_of(lead)
        if workers == 0:
            return
        if (self.given["prefetch"] or DEFAULT_PREFETCH) > DEFAULT_PREFETCH:
            self._rate(Setting(workers, lead.threads, DEFAULT_PREFETCH))
        elif 2 * self.trials[lead].all_bytes < USABLE_MEMORY * self._memory:
            self._rate(Setting(workers, lead.threads, LONGER_PREFETCH))

    def _rate(self, setting: Setting) -> float:
        """Try the setting, unless that was done. Return its rate, or 0 if it cannot be used."""
        setting = self._plain(setting)
        if setting not in self.trials:
            self.trials[setting] = self._attempt(setting)
        return self.trials[setting].per_second

    def _plain(self, setting: Setting) -> Setting:
        """Return AS_WRITTEN for a setting that only repeats the user's number of workers."""
        return AS_WRITTEN if setting == Setting(self.given["workers"]) else setting
