"""The order in which `tune` works. All of it happens in one experiment.

It audits the loader, tries each kind of change briefly, and then times those that seemed to gain
in lockstep. A training command starts once as it is, once with the patch, and once in each other
cell. The cheap changes come first, and the search ends as soon as the loader keeps up.
"""

from collections.abc import Callable, Sequence

from harness.analysis.document import phrases
from harness.analysis.run import RunAnalysis
from harness.commands.alternatives import Alternatives
from harness.commands.tune.auditing import VariantAudits
from harness.commands.tune.comparing import ChangeComparison, VariantTimes
from harness.commands.tune.patch.pixels import PixelVerdict, judge_pixels
from harness.commands.tune.search import CLEAR_GAIN, ChangeSearch
from harness.commands.tune.trials import LoaderTrials
from harness.commands.tune.variants import PatchKind, Variant, VariantChange
from harness.experiment.builder import BuildResult
from harness.words import significant


class Tuner:
    def __init__(self, trials: LoaderTrials, build_others: Callable[[], Alternatives]) -> None:
        self.trials, self._build_others = trials, build_others
        self.audits = VariantAudits(trials)
        self.comparison = ChangeComparison(trials, self.audits, [])
        # The other cells, by their id.
        self.others: dict[str, BuildResult] = {}
        # The judgement of the patch that may be advised.
        self.pixels: PixelVerdict | None = None
        # The changes that the budget had no rounds for, each with the gain of its brief try.
        self.untimed: list[tuple[VariantChange, float]] = []
        self.notes: list[str] = []
        # Whether each start of the user's code gives other batches.
        self._starts_differ = False

    def run(self) -> None:
        trials, given = self.trials, self.trials.given
        self.audits.of(given)
        if not trials.rate(given):
            return
        if trials.keeps_up(trials.rate(given)):
            trials.round([given])
            if trials.keeps_up(VariantTimes(trials).per_second(given) or 0):
                return
            trials.try_once(given)
        self.comparison = ChangeComparison(trials, self.audits, self._search())
        self.comparison.run()
        if not trials.run.rounds:
            trials.round([given])

    def _search(self) -> list[VariantChange]:
        search = ChangeSearch(self.trials, self.audits)
        search.try_workers()
        if not search.is_done:
            self._add_cells()
            self._try_patch(search)
        if not search.is_done:
            self._try_cells(search)
        if self.trials.facts["may_pin_malloc"]:
            search.offer({"malloc": True})
        search.try_threads()
        search.try_prefetch()
        changes, self.untimed = search.finish()
        return changes

    def _add_cells(self) -> None:
        with self.trials.budget.paused():
            found = self._build_others()
        self.trials.add_cells(found.built, found.lock)
        self.others = {built.cell.id: built for built in found.built}
        self.notes += found.notes

    def _in_others(self, variant: Variant) -> list[Variant]:
        return [variant.changed({"cell": cell}) for cell in self.others]

    def _try_patch(self, search: ChangeSearch) -> None:
        """Take fast_images if its pixels are within the tolerance, or else its exact variant."""
        trials, plain = self.trials, search.current
        if reason := trials.why_no_patch():
            self.notes.append(reason)
            return
        trials.inspect([plain])
        if plain in trials.reasons:
            return
        kinds: Sequence[PatchKind] = ("fast", "exact")
        refusals: list[str] = []
        reference = None
        for kind in kinds:
            patched = plain.changed({"patch": kind})
            # The other cells will most likely need the patch too, so they start meanwhile.
            trials.inspect([patched, *self._in_others(patched)] if kind == "fast" else [patched])
            reference = reference or trials.reference_of(patched, plain)
            self._starts_differ = reference != trials.pair(plain)
            verdict = judge_pixels(RunAnalysis(trials.run), trials.pair(patched), reference)
            if verdict.ok:
                self.pixels = verdict._replace(notes=[*refusals, *verdict.notes])
                search.take({"patch": kind})
                return
            trials.reasons.setdefault(patched, "its pixels differ" if verdict.is_used else "unused")
            refusals += verdict.notes
            if not verdict.is_used:
                break
        self.notes += dict.fromkeys(refusals)

    def _try_cells(self, search: ChangeSearch) -> None:
        """Offer each other cell whose output is known to be within the tolerance."""
        trials, own = self.trials, search.current
        if not (variants := self._in_others(own)):
            return
        trials.inspect([own, *variants])
        if own in trials.reasons:
            return
        analysis = RunAnalysis(trials.run)
        allowed: list[VariantChange] = []
        refused = {}
        for variant in filter(trials.rate, variants):
            output = analysis.output_fields(trials.pair(variant), trials.pair(own))
            if output["output_changed"] is False:
                allowed.append({"cell": variant.cell})
            else:
                refused[variant] = phrases.brief_difference(output)
        search.offer(*allowed)
        if fastest := max(refused, key=trials.rate, default=None):
            gain = trials.rate(fastest) / trials.rate(search.current)
            if gain > CLEAR_GAIN:
                claim = f"{fastest.cell} seems {significant(gain)} times as fast"
                why = f"Pixels: {refused[fastest]}."
                if self._starts_differ:
                    why = "Each start gives other batches. To compare its pixels, fix your seed."
                self.notes.append(f"{claim}, but is not advised. {why}")
