"""Say what `tune` found: each setting's figures, the best one, and the changes that lead to it."""

import itertools
from collections.abc import Iterator

from harness import words
from harness.analysis.advice.choice import choices
from harness.analysis.document import phrases
from harness.analysis.document.commands import changed_axes, commands
from harness.analysis.timing.contrasts import Contrast
from harness.analysis.timing.fields import contrast_fields
from harness.commands.finish import Report
from harness.commands.tune import settings
from harness.commands.tune.search import MOST_WORKERS, SettingSearch, SettingTrial
from harness.commands.tune.types import ChangeRow, SettingRow, Tuning
from harness.matrix.cells import PINNED_MALLOC
from harness.probe.protocol.loaders import DATASET_BATCH, LoaderFacts, Setting
from harness.results.kinds import Status, Verdict
from harness.results.run import ResultKey
from harness.suites import loader_case
from harness.suites.loaders import AS_WRITTEN
from harness.suites.references import Reference


def describe(report: Report, loader: Reference, search: SettingSearch, note: str | None) -> Tuning:
    advisor = _Advisor(report, loader, search)
    given, best = advisor.given, advisor.best()
    notes = list(advisor.notes(best))
    if note:
        notes.append(note)
    return {
        "loader": f"{loader.path.name}:{loader.name}",
        "batch_size": search.given["batch_size"],
        "given": advisor.row(given),
        "best": advisor.row(best),
        "gain": contrast_fields(advisor.contrast(best, given)),
        "steps": search.profile["steps"],
        "waiting": search.profile["waiting"],
        "tried": list(map(advisor.row, advisor.tried())),
        "changes": list(advisor.changes(best)),
        "undecided": advisor.undecided(best),
        "notes": notes,
    }


class _Advisor:
    def __init__(self, report: Report, loader: Reference, search: SettingSearch) -> None:
        self._analysis = report.analysis
        self._run = report.analysis.run
        self._search = search
        self._cases = {each: loader_case(loader, None, each).id for each in search.trials}
        self._settings = {case: setting for setting, case in self._cases.items()}
        self._cell = self._run.plan.baseline
        self.given = self._cell, self._cases[AS_WRITTEN]
        self._repeatable = self._run.stages(self.given)[0].get("repeatable", False)
        self._large_gain = 1 / (1 + 2 * self._analysis.threshold)
        self._choice = next(c for c in choices(self._analysis) if c.reference == self.given)

    def contrast(self, pair: ResultKey, other: ResultKey) -> Contrast | None:
        timed = pair in self._analysis.timed and other in self._analysis.timed
        return self._analysis.contrasts.against([pair], other).get(pair) if timed else None

    def best(self) -> ResultKey:
        """Return the run's choice of cell. In the user's own cell, settings compete by cost."""
        chosen = self._choice.total.after if self._choice.total else self.given
        if chosen[0] != self._cell:
            return chosen
        # With few rounds any two gains tie by their verdicts, so their times decide.
        times = {
            self._settings[pair[1]]: self._choice.ranking[pair].estimate.ratio
            for pair in self._candidates(chosen)
        }
        return self._cell, self._cases[self._search.winner(times, self._analysis.threshold)]

    def _candidates(self, chosen: ResultKey) -> list[ResultKey]:
        """Return the settings that may be advised in the user's own cell."""
        gains = {pair: gain for pair, gain in self._choice.ranking.items() if pair[0] == self._cell}
        if chosen != self.given:
            return [
                pair
                for pair, gain in gains.items()
                if pair == chosen or gain.verdict.word == Verdict.FASTER
            ]
        # On a busy machine, even a large gain may get no verdict.
        large = [
            pair
            for pair, gain in gains.items()
            if (gain.estimate.interval[1] or 1) < self._large_gain
        ]
        if large:
            return large
        # Nothing is faster, but a cheaper setting may be as fast.
        return [
            pair
            for pair in gains
            if pair == self.given
            or (pair in self._choice.ties and self._cost(pair) < self._cost(self.given))
        ]

    def _cost(self, pair: ResultKey) -> tuple[int, ...]:
        return self._search.cost(self._settings[pair[1]])

    def tried(self) -> list[ResultKey]:
        lead = self._cases[self._search.lead()]
        own = sorted(((self._cell, case) for case in self._settings), key=self._cost)
        return own + [(cell.id, lead) for cell in self._run.plan.cells if cell.id != self._cell]

    def row(self, pair: ResultKey) -> SettingRow:
        setting = self._settings[pair[1]]
        brief = pair[0] == self._cell and pair not in self._run.cases
        trial = self._search.trials[setting] if brief else self._final_trial(pair)
        given = self._search.given if brief else self._run.cases[self.given]["loader"]
        facts = trial.facts
        effect = settings.SettingEffect(None, None)
        if facts and pair[0] == self._cell:
            effect = settings.effect(facts, given, self._repeatable or pair == self.given)
        return {
            "cell": pair[0],
            "case": pair[1],
            "workers": self._search.workers_of(setting),
            "threads": setting.threads,
            "prefetch": facts["prefetch"] if facts else setting.prefetch,
            "per_second": trial.per_second or None,
            "reason": trial.reason,
            "brief": brief,
            "memory_bytes": facts["memory_bytes"] if facts else None,
            "shm_bytes": facts["shm_bytes"] if facts else None,
            "order_changed": effect.order,
            "draws_changed": effect.draws,
        }

    def _final_trial(self, pair: ResultKey) -> SettingTrial:
        status, reason = self._run.case_status(*pair)
        if status != Status.OK or not (contrast := self.contrast(pair, self.given)):
            return SettingTrial(reason=reason or "it was not timed")
        # Use the ratio, because its own time includes the machine's drift between rounds.
        seconds = self._analysis.timed[self.given].seconds * contrast.estimate.ratio
        return SettingTrial(1 / seconds, self._run.cases[pair]["loader"])

    def changes(self, best: ResultKey) -> Iterator[ChangeRow]:
        """Split the move into workers, threads, prefetching and cell, where each was measured."""
        goal = self._settings[best[1]]
        stops = (AS_WRITTEN, Setting(goal.workers), goal._replace(prefetch=None), goal)
        pairs = ((self._cell, self._cases[stop]) for stop in stops if stop in self._cases)
        path = [pair for pair in dict.fromkeys(pairs) if pair in self._analysis.timed]
        for before, after in itertools.pairwise(path):
            yield self._setting_change(before, after)
        if best[0] != self._cell:
            yield self._cell_change(path[-1], best)

    def _setting_change(self, before: ResultKey, after: ResultKey) -> ChangeRow:
        old, new = self._facts(before), self._facts(after)
        threads = self._settings[after[1]].threads
        if threads == self._settings[before[1]].threads:
            threads = None
        effect = settings.effect(new, old, self._repeatable)
        return {
            "kind": "setting",
            "text": settings.change_text(old, new, threads),
            "lines": settings.code(old, new, threads),
            "notes": list(settings.change_notes(old, new, effect)),
            **contrast_fields(self.contrast(after, before)),
        }

    def _cell_change(self, before: ResultKey, after: ResultKey) -> ChangeRow:
        cells = {cell.id: cell for cell in self._run.plan.cells}
        old, new = cells[before[0]], cells[after[0]]
        output = self._analysis.output_fields(after, before)
        return {
            "kind": "cell",
            "text": f"Use {phrases.values(changed_axes(old, new)) or new.id}",
            "lines": commands(old, new),
            "notes": [f"Pixels: {phrases.brief_difference(output)}."],
            **contrast_fields(self.contrast(after, before)),
        }

    def _facts(self, pair: ResultKey) -> LoaderFacts:
        return self._run.cases[pair]["loader"]

    def notes(self, best: ResultKey) -> Iterator[str]:
        given = self._search.given
        if given["repeats_samples"]:
            yield (
                f"Each of your {given['workers']} workers yields every sample, and the rate counts "
                "them all. Split the stream with torch.utils.data.get_worker_info()."
            )
        elif any(t.facts and t.facts["repeats_samples"] for t in self._search.trials.values()):
            yield "To use more workers, split the stream with torch.utils.data.get_worker_info()."
        if given["style"] is None:
            yield "It has no DataLoader, so there are no workers to tune. Return one, or a dataset."
        elif given["kind"] == "dataset":
            yield f"It returns a dataset, which ran in a DataLoader, {DATASET_BATCH} to a batch."
        if self._facts(best)["workers"] >= MOST_WORKERS:
            yield f"No more than {MOST_WORKERS} workers were tried."
        for pair, claim in self._faster_than(best):
            if difference := self._other_pixels(pair):
                yield f"{claim}, but is not advised. Pixels: {difference}."
                break
        variables = next(cell.variables for cell in self._run.plan.cells if cell.id == self._cell)
        if all(map(variables.get, PINNED_MALLOC)):
            pinned = " ".join(f"{name}={variables[name]}" for name in PINNED_MALLOC)
            yield f"The rates are with {pinned}. Set these where you train."

    def _faster_than(self, best: ResultKey) -> Iterator[tuple[ResultKey, str]]:
        """Yield what seems to be much faster than the advice, each with a sentence's beginning."""
        for pair in self._choice.ranking:
            gain = self.contrast(pair, best)
            if gain and gain.estimate.ratio < self._large_gain:
                name = pair[0] if pair[0] != self._cell else settings.name(self.row(pair))
                speed_up = words.significant(1 / gain.estimate.ratio)
                yield pair, f"{name} seems {speed_up} times as fast"

    def undecided(self, best: ResultKey) -> str | None:
        for pair, claim in self._faster_than(best):
            if not self._other_pixels(pair):
                return f"{claim}. A larger --budget can decide that."
        return None

    def _other_pixels(self, pair: ResultKey) -> str | None:
        """Say how another cell's output differs, unless it is known to be within the tolerance."""
        own = self._cell, pair[1]
        if pair == own or not self._run.works(*own):
            return None
        output = self._analysis.output_fields(pair, own)
        return None if output["output_changed"] is False else phrases.brief_difference(output)
