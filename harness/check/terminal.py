"""Format the report of `check` for the terminal."""

from collections.abc import Iterator

from harness.check.findings import NOTES, PROBLEMS, CheckReport
from harness.words import printable, some


def render(report: CheckReport) -> Iterator[str]:
    counts, totals = report["counts"], []
    groups = ("problem", PROBLEMS, report["problems"], 100), ("note", NOTES, report["notes"], 5)
    for noun, fixes, rows, most in groups:
        totals.append(_number(sum(counts.get(kind, 0) for kind in fixes), noun))
        for kind in filter(counts.get, fixes):
            yield f"{noun.title()}: {kind} ({counts[kind]:,})"
            for row in [row for row in rows if row["kind"] == kind][:most]:
                place = ", key ".join(filter(None, (row["shard"], row["key"])))
                line = f"{place}: {row['message']}" if place else row["message"]
                yield "  " + printable(line).replace("\n", "\\n")
            if counts[kind] > most:
                yield f"  and {counts[kind] - most:,} more; --json lists them"
            yield from (f"  Fix: {fixes[kind]}", "")
    where = f" in {_number(report['shards'], 'shard')}" if report["shards"] else ""
    how = "" if report["decoded"] else " Nothing was decoded."
    how += f" Decoded in {some(report['cells'])}." if report.get("cells") else ""
    yield f"{_number(report['samples'], 'sample')}{where}: {', '.join(totals)}.{how}"


def _number(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}" if count else f"no {noun}s"
