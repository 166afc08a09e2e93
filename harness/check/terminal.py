"""The answer of `check` for people: each kind with its cure, and its places."""

from collections.abc import Iterator
from typing import Any

from harness.check.findings import NOTES, PROBLEMS
from harness.words import printable, some

MOST_PROBLEMS, MOST_NOTES = 100, 5


def render(document: dict[str, Any]) -> Iterator[str]:
    counts = document["counts"]
    for title, cures, most in (("Problem", PROBLEMS, MOST_PROBLEMS), ("Note", NOTES, MOST_NOTES)):
        for kind in (kind for kind in cures if kind in counts):
            rows = [row for row in document[f"{title.lower()}s"] if row["kind"] == kind][:most]
            yield f"{title}: {kind} ({counts[kind]:,})"
            yield from (f"  {_one_line(row)}" for row in rows)
            if counts[kind] > len(rows):
                yield f"  and {counts[kind] - len(rows):,} more; --json lists them"
            yield from (f"  Cure: {cures[kind]}", "")
    problems, notes = (sum(counts.get(kind, 0) for kind in kinds) for kinds in (PROBLEMS, NOTES))
    where = f" in {_number(document['shards'], 'shard')}" if document["shards"] else ""
    how = "" if document["decoded"] else " Nothing was decoded."
    how += f" Decoded in {some(document['cells'])}." if document.get("cells") else ""
    found = f"{_number(problems, 'problem')}, {_number(notes, 'note')}"
    yield f"{_number(document['samples'], 'sample')}{where}: {found}.{how}"


def _one_line(row: dict[str, Any]) -> str:
    place = ", key ".join(filter(None, (row["shard"], row["key"])))
    return printable(f"{place}: {row['message']}".removeprefix(": ")).replace("\n", "\\n")


def _number(count: int, noun: str) -> str:
    return f"{count or 'no':{',' * bool(count)}} {noun}{'s' * (count != 1)}"
