"""Decide which variants are as right as the loader that the user wrote."""

from harness.analysis.audit.added import added_evidence
from harness.commands.tune.trials import LoaderTrials
from harness.commands.tune.variants import Variant
from harness.probe.protocol.audit import Audited, AuditGap, Evidence
from harness.results.events import AuditEvent

# An audit reads for this share of the budget, and for at least these seconds.
SHARE, LEAST_SECONDS = 1 / 20, 4.0
# The same for one more audit of a stream, whose end would tell more about its workers.
LONG_SHARE, LEAST_LONG_SECONDS = 1 / 4, 20.0


class VariantAudits:
    def __init__(self, trials: LoaderTrials) -> None:
        self._trials = trials
        self._events: dict[Variant, AuditEvent] = {}
        # The variants that would add a finding, with what they add and their whole audit.
        self.faulty: dict[Variant, tuple[list[Evidence], Audited]] = {}
        # The variants whose stream does not show that the workers split it.
        self.unsettled: list[Variant] = []
        # With these numbers of workers, an epoch holds what it holds now. One worker reads it all.
        given = trials.facts["workers"]
        self._settled_workers = {given, 0, 1} if given <= 1 else {given}
        self._had_long_audit = False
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
        is_new = self._trials.workers(variant) not in self._settled_workers
        if is_new and self._lacks(variant, "samples") and not self._had_long_audit:
            self._had_long_audit = True
            seconds = max(LEAST_LONG_SECONDS, LONG_SHARE * self._trials.budget.seconds)
            if not self.finds_fault(variant):
                self._events[variant] = self._trials.audit(variant, seconds)
        if self.finds_fault(variant):
            return False
        if is_new and self._lacks(variant, "split"):
            self.unsettled.append(variant)
            self._trials.reasons[variant] = "the audit could not tell whether they repeat samples"
            return False
        self._settled_workers.add(self._trials.workers(variant))
        return True

    def finds_fault(self, variant: Variant) -> bool:
        """Tell whether its audit fails, or finds something new. A doubt does not count."""
        event, reasons = self.of(variant), self._trials.reasons
        if "found" not in event:
            reasons[variant] = f"its audit failed: {event['failure']['reason']}"
            return True
        before, after = self.of(self._trials.given).get("found"), event["found"]
        if added := added_evidence(before, after) if before else after["evidence"]:
            self.faulty[variant] = added, after
            kinds = dict.fromkeys(evidence["kind"] for evidence in added)
            reasons[variant] = f"it would add a finding: {', '.join(kinds)}"
        return bool(added)

    def _lacks(self, variant: Variant, what: AuditGap) -> bool:
        found = self.of(variant).get("found")
        return found is not None and what in found["unchecked"]
