"""Decide which variants are as right as the loader that the user wrote."""

from harness.analysis.audit.added import added_evidence
from harness.commands.tune.trials import LoaderTrials
from harness.commands.tune.variants import Variant
from harness.probe.protocol.audit import Audited, Evidence
from harness.results.events import AuditEvent

# An audit reads for this share of the budget, and for at least these seconds.
SHARE, LEAST_SECONDS = 1 / 20, 4.0
# The same for a stream whose workers can be judged only at its end.
LONG_SHARE, LEAST_LONG_SECONDS = 1 / 2, 20.0


class VariantAudits:
    def __init__(self, trials: LoaderTrials) -> None:
        self._trials = trials
        self._events: dict[Variant, AuditEvent] = {}
        # The variants that would add a finding, with what they add and their whole audit.
        self.faulty: dict[Variant, tuple[list[Evidence], Audited]] = {}
        # The variants whose stream was too long to tell.
        self.unsettled: list[Variant] = []
        # With these numbers of workers, an epoch holds what it holds now. One worker reads it all.
        given = trials.facts["workers"]
        self._settled_workers = {given, 0, 1} if given <= 1 else {given}
        self._is_too_long = False
        # What the last short audit took.
        self.seconds = 0.0

    def has(self, variant: Variant) -> bool:
        return variant in self._events

    def of(self, variant: Variant) -> AuditEvent:
        if variant not in self._events:
            budget, left = self._trials.budget, self._trials.budget.left
            seconds = max(LEAST_SECONDS, SHARE * budget.seconds)
            self._events[variant] = self._trials.audit(variant, seconds)
            self.seconds = left - budget.left
        return self._events[variant]

    def is_clean(self, variant: Variant) -> bool:
        """Tell whether its audit could be made, and found nothing that the loader did not have.

        If not, the trials get the reason.
        """
        if variant == self._trials.given:
            return True
        reason = self._why_not(variant)
        if variant in self.unsettled and not self._is_too_long:
            self.unsettled.remove(variant)
            seconds = max(LEAST_LONG_SECONDS, LONG_SHARE * self._trials.budget.seconds)
            self._events[variant] = self._trials.audit(variant, seconds)
            reason = self._why_not(variant)
            self._is_too_long = variant in self.unsettled
        if reason:
            self._trials.reasons[variant] = reason
        return reason is None

    def finds_fault(self, variant: Variant) -> bool:
        """Tell whether a short audit finds something new. A doubt does not count."""
        if reason := self._why_not(variant):
            if variant in self.unsettled:
                self.unsettled.remove(variant)
                return False
            self._trials.reasons[variant] = reason
        return variant in self.faulty

    def _why_not(self, variant: Variant) -> str | None:
        event = self.of(variant)
        if "found" not in event:
            return f"its audit failed: {event['failure']['reason']}"
        before, after = self.of(self._trials.given).get("found"), event["found"]
        if added := added_evidence(before, after) if before else after["evidence"]:
            self.faulty[variant] = added, after
            kinds = dict.fromkeys(evidence["kind"] for evidence in added)
            return f"it would add a finding: {', '.join(kinds)}"
        workers = self._trials.workers(variant)
        if "samples" in after["unchecked"] and workers not in self._settled_workers:
            self.unsettled.append(variant)
            return "the audit could not read enough to tell whether each sample comes once"
        self._settled_workers.add(workers)
        return None
