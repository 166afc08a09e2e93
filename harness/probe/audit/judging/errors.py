"""Report each different error once, with what replays it."""

from __future__ import annotations

import re

from ...protocol.audit import Evidence
from ...protocol.failures import Failure
from ..records import Raised, RankRecord

MOST_ERRORS = 3
# Paths, quoted names and numbers tell the sample, and not the fault.
_PARTICULARS = re.compile(r"'[^']*'|\S*/\S*|0x[0-9a-f]+|\d+")


def find_errors(records: list[RankRecord]) -> list[Evidence]:
    read = sum(sum(epoch.sizes) for record in records for epoch in record.epochs)
    found = []
    for rank, record in enumerate(records):
        for number, epoch in enumerate(record.epochs):
            for raised in epoch.all_errors:
                evidence = _evidence(raised, read)
                replay = evidence.get("replay")
                if replay and rank:
                    replay["rank"] = rank
                if replay and number and record.traits.has_set_epoch and "steps" not in replay:
                    replay["epoch"] = number
                found.append(evidence)
    # A rank that waits for one that has raised is not at fault itself.
    for record in records:
        if record.error and not (found and record.error.cause == "hung"):
            found.append(_evidence(record.error, read))
    return without_repeats(found, adds_up=True)


def from_failure(failure: Failure) -> Evidence:
    return _evidence(Raised(failure.reason), 0)


def _evidence(raised: Raised, read: int) -> Evidence:
    figures = {"raised": 1.0, "read": float(max(1, read))}
    found = Evidence(kind="error", between="", figures=figures, detail=raised.detail)
    if raised.cause:
        found["cause"] = raised.cause
    if raised.replay:
        found["replay"] = raised.replay.copy()
        figures["sample"] = raised.replay["sample"]
    return found


def without_repeats(errors: list[Evidence], adds_up: bool = False) -> list[Evidence]:
    first: dict[str, Evidence] = {}
    for error in errors:
        # torch has several messages for one crash.
        fault = error.get("cause") or _PARTICULARS.sub("", error["detail"])
        kept = first.setdefault(fault, error)
        if adds_up and kept is not error:
            kept["figures"]["raised"] += 1
    return list(first.values())[:MOST_ERRORS]
