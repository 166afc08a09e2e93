"""What a judge has at hand: the loader's records, further trials, and the evidence so far."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Callable, Literal

from ...protocol.audit import AuditGap, Evidence, FindingCause, FindingKind
from ...protocol.failures import Failure
from ..records import AuditTrial, Epoch, RankRecord, Traits

Between = Literal["workers", "ranks", "epochs", ""]


@dataclass
class Inquiry:
    run: Callable[[AuditTrial], list[RankRecord]]
    # The trial of the loader as it is, and what each rank delivered in it.
    trial: AuditTrial
    records: list[RankRecord]
    seconds: float | None
    # A training command has started its ranks, and cannot be run as one process.
    has_fixed_ranks: bool = False
    evidence: list[Evidence] = field(default_factory=list)
    unchecked: list[AuditGap] = field(default_factory=list)

    @property
    def traits(self) -> Traits:
        return self.records[0].traits

    @property
    def ranks(self) -> int:
        return self.trial.ranks

    def epoch(self, number: int) -> list[Epoch]:
        """Return that epoch of each rank."""
        return [record.epochs[number] for record in self.records]

    def share(self, share: float) -> float | None:
        return None if self.seconds is None else self.seconds * share

    def attempt(self, **changes: Any) -> list[RankRecord] | None:
        """Run a short trial that differs in these fields. Return None if the loader fails in it."""
        trial = replace(self.trial, seconds=0.0, hunts=False, has_group=self.ranks > 1)
        trial = replace(trial, **changes)
        try:
            records = self.run(trial)
        except Failure:
            return None
        for record in records:
            if len(record.epochs) < trial.epochs or any(each.errors for each in record.epochs):
                return None
        return records

    def alone(self, **changes: Any) -> list[RankRecord] | None:
        """Run it with no workers, or with one if its code works only in a worker."""
        records = self.attempt(workers=0, **changes)
        if self.traits.workers and not (records and any(s.fields for s in _first(records).samples)):
            return self.attempt(workers=1, **changes) or records
        return records

    def single(self, **changes: Any) -> RankRecord | None:
        """Run it in one process. Where the ranks are fixed, the first of them stands in."""
        records = self.alone(ranks=self.ranks if self.has_fixed_ranks else 1, **changes)
        return records[0] if records else None

    def add(
        self,
        kind: FindingKind,
        between: Between,
        cause: FindingCause | None = None,
        detail: str = "",
        **figures: float,
    ) -> Evidence | None:
        """Add a finding and return it, unless there is one of this kind between the same."""
        if any((each["kind"], each["between"]) == (kind, between) for each in self.evidence):
            return None
        found = Evidence(kind=kind, between=between, figures=figures)
        if cause:
            found["cause"] = cause
        if detail:
            found["detail"] = detail
        if cause == "shared-file":
            found["object_class"] = self.traits.file_class
        self.evidence.append(found)
        return found

    def has(self, *kinds: FindingKind) -> bool:
        return any(each["kind"] in kinds for each in self.evidence)


def _first(records: list[RankRecord]) -> Epoch:
    return records[0].epochs[0]
