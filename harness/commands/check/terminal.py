"""Format the report of `check` for the terminal."""

from collections.abc import Iterator

from harness.commands.check.findings import NOTES, PROBLEMS, CheckReport, FindingRow
from harness.data.unread import describe
from harness.words import printable, some


def render(report: CheckReport) -> Iterator[str]:
    counts = report["counts"]
    groups = ("Problem", PROBLEMS, report["problems"], 100), ("Note", NOTES, report["notes"], 5)
    for title, fixes, rows, most in groups:
        for kind in filter(counts.get, fixes):
            yield f"{title}: {kind} ({counts[kind]:,})"
            yield from _kind([row for row in rows if row["kind"] == kind], counts[kind], most)
            yield ""
    yield printable(_summary(report))


def _kind(rows: list[FindingRow], count: int, most: int) -> Iterator[str]:
    """List the first findings of one kind, each group above its fix."""
    groups = {cure: [r for r in rows if r["cure"] == cure] for cure in {r["cure"] for r in rows}}
    hidden = count - sum(len(own[:most]) for own in groups.values())
    for number, (cure, own) in enumerate(sorted(groups.items()), 1):
        for row in own[:most]:
            place = ", key ".join(filter(None, (row["shard"], row["key"])))
            line = f"{place}: {row['message']}" if place else row["message"]
            yield "  " + printable(line).replace("\n", "\\n")
        if hidden and number == len(groups):
            yield f"  and {hidden:,} more; --json lists them"
        yield printable(f"  Fix: {cure}")


def _summary(report: CheckReport) -> str:
    counts = report["counts"]
    problems, notes = (sum(counts.get(kind, 0) for kind in kinds) for kinds in (PROBLEMS, NOTES))
    totals = [_number(problems, "problem"), _number(notes, "note")]
    if "mostly-unread" in counts or "no-images" in counts:
        totals = ["most of the data was not checked", *totals[not problems :]]
    where = f" in {_number(report['shards'], 'shard')}" if report["shards"] else ""
    how = f" Not read: {describe(report['unread'])}." if report["unread"] else ""
    how += "" if report["decoded"] else " Nothing was decoded."
    how += f" Decoded in {some(report['cells'])}." if report.get("cells") else ""
    return f"{_number(report['samples'], 'sample')}{where}: {', '.join(totals)}.{how}"


def _number(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}" if count else f"no {noun}s"
