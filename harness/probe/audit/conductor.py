"""Answer a request for an audit: run the loader as it is, and then the trials that judge it."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Callable

from ..loaders.source import BatchSource
from ..protocol.audit import Audited, AuditGap, AuditRequest, Evidence, Replay
from ..protocol.failures import Failure
from .judging import counting, cursors, errors
from .judging.indexed import judge_indexed
from .judging.inquiry import Inquiry
from .judging.streams import judge_stream
from .memory import find_growth
from .ranks import BEAT, Send
from .records import AuditTrial, RankRecord
from .subject import Subject
from .traits import set_epoch

# The shares of the budget. A stream's comes on top of that of its reference.
READING_SHARE, MEMORY_SHARE = 0.6, 0.25


def audit(request: AuditRequest) -> Audited:
    subject = Subject(request["case"])
    ranks = subject.held.origin["ranks"] if subject.held else request["ranks"]
    found = _audit(subject, ranks, request["seconds"], request["replays"])
    if subject.held:
        found["origin"] = subject.held.origin
    return found


def _audit(subject: Subject, ranks: int, seconds: float | None, replays: list[Replay]) -> Audited:
    replayed = _replay(subject, ranks, replays)
    if seconds == 0:
        return _audited(replayed, [], ranks, [])
    trial = AuditTrial(ranks, seconds=_share(seconds, READING_SHARE), hunts=True)
    records = subject.run(trial)
    if cursors.may_have_run_out(records):
        # The probes may have used it up, which is no fault of the loader.
        sparing = replace(trial, has_probes=False)
        again = subject.run(sparing)
        if all(record.is_indexed for record in again) and not cursors.ends_early(again):
            trial, records = sparing, again
    if any(record.needs_values for record in records):
        trial = replace(trial, by_index=False)
        records = subject.run(trial)
    raised = errors.find_errors(records)
    has_batches = any(epoch.sizes for record in records for epoch in record.epochs)
    if not raised and not has_batches:
        raise Failure("The loader gives no batches. Check the path of its data, and drop_last.")
    inquiry = Inquiry(subject.run, trial, records, seconds, has_fixed_ranks=bool(subject.held))
    if has_batches and all(len(record.epochs) >= 2 for record in records):
        judge = judge_indexed if any(record.is_indexed for record in records) else judge_stream
        judge(inquiry)
        counting.judge_arrivals(inquiry)
    else:
        inquiry.unchecked += ["samples", "split"]
    if not trial.has_probes:
        inquiry.unchecked.append("draws")
    if not all(record.traits.has_epochs for record in records):
        inquiry.unchecked.append("epochs")
    # A stream ends with its error. Only a sample that has an index can be passed over.
    can_read_on = all("replay" in each and "steps" not in each["replay"] for each in raised)
    if not can_read_on or not _check_memory(subject, inquiry, bool(raised)):
        inquiry.unchecked.append("memory")
    found = errors.without_repeats(replayed + raised) + inquiry.evidence
    return _audited(found, records, ranks, inquiry.unchecked)


def _share(seconds: float | None, share: float) -> float | None:
    return None if seconds is None else seconds * share


def _replay(subject: Subject, ranks: int, replays: list[Replay]) -> list[Evidence]:
    """Return the errors that happen again."""
    found = []
    by_index = [replay for replay in replays if "steps" not in replay]
    for epoch in sorted({replay.get("epoch", 0) for replay in by_index}):
        its_own = tuple(replay for replay in by_index if replay.get("epoch", 0) == epoch)
        records = subject.run(AuditTrial(ranks, first_epoch=epoch, replays=its_own))
        found += errors.find_errors(records)
    for replay in replays:
        if steps := replay.get("steps"):
            records = subject.run(AuditTrial(ranks, epochs=len(steps), steps=tuple(steps)))
            found += errors.find_errors(records)
    return errors.without_repeats(found)


def _check_memory(subject: Subject, inquiry: Inquiry, has_errors: bool) -> bool:
    """Run the loader with no taps, whose notes would look like a leak. Tell if that settled it."""
    samples = _epoch_samples(inquiry.records[:1])
    seconds = _share(inquiry.seconds, MEMORY_SHARE)
    work = functools.partial(_watch_memory, samples, seconds, has_errors)
    try:
        check = subject.start(AuditTrial(inquiry.trial.ranks), work)[0].result
    except Failure as failure:
        if not has_errors:
            inquiry.evidence.append(errors.from_failure(failure))
        return False
    inquiry.evidence += check.evidence if check else []
    return bool(check and check.is_decided)


def _watch_memory(
    samples: int | None,
    seconds: float | None,
    skips_errors: bool,
    open_source: Callable[[], BatchSource],
    rank: int,
    send: Send,
) -> None:
    source = open_source()
    set_epoch(source.made(), 0)
    send(BEAT)
    if rank == 0:
        send(find_growth(source, samples, seconds, skips_errors))


def _epoch_samples(records: list[RankRecord]) -> int | None:
    """Return the samples of the first epoch in these ranks, if it has an end."""
    total = 0
    for record in records:
        first = record.epochs[0] if record.epochs else None
        if not first or first.is_endless or not (first.ended or first.indices):
            return None
        total += len(first.indices) if first.indices else sum(first.sizes)
    return total if records else None


def _audited(
    evidence: list[Evidence], records: list[RankRecord], ranks: int, unchecked: list[AuditGap]
) -> Audited:
    firsts = [record.epochs[0] for record in records if record.epochs]
    return {
        "evidence": evidence,
        "workers": max((record.traits.workers for record in records), default=0),
        "ranks": ranks,
        "samples": sum(sum(epoch.sizes) for epoch in firsts),
        "epoch_samples": _epoch_samples(records),
        "complete": len(firsts) == ranks and all(epoch.ended for epoch in firsts),
        "epochs": min((len(record.epochs) for record in records), default=0),
        "unchecked": unchecked,
    }
