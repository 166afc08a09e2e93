"""The answer of `bisect` or `explain` as text, to be pasted into a bug report."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

from rich.text import Text

from harness import words
from harness.report import phrases
from harness.report.terminal import WIDTH, paragraph
from harness.results.run import FAILED, OK
from harness.search.evidence import FOUND, INCONCLUSIVE, NO_CHANGE, RANGE
from harness.search.options import ERROR, MEMORY, OUTPUT, TIME

Row = dict[str, Any]
Rows = Mapping[str, Row]

MOST_LINES = 16
_NOUNS = {ERROR: "the error", OUTPUT: "the output", TIME: "the time", MEMORY: "the peak memory"}


def findings(document: Row) -> list[str]:
    """What a search of releases found, in a sentence for each change."""
    package, on = document["package"], document["on"]
    tried = {row["version"]: row for row in document["tried"]}
    ends = f"{package} {document['good']} and {document['bad']}"
    headlines = [_headline(package, on, change, tried) for change in document["changes"]]
    otherwise = {
        NO_CHANGE: f"No change in {_NOUNS[on]} was found between {ends}.",
        INCONCLUSIVE: f"Inconclusive: no release between {ends} can be named.",
    }
    return headlines or [otherwise[document["outcome"]]]


def render_bisect(document: Row) -> Iterator[Text]:
    package, tried = document["package"], {row["version"]: row for row in document["tried"]}
    yield from paragraph("\n".join(findings(document)), style="bold")
    yield from paragraph(
        f"{document['case']} on Python {document['python']}, with the {document['engine']} engine: "
        f"{words.count(document['environments'], 'environment')} for "
        f"{words.count(document['releases'], 'release')}."
    )
    yield from _body(document, tried, f"{package} ")


def render_explain(document: Row) -> Iterator[Text]:
    axes, noun = document["axes"], _NOUNS[document["on"]]
    headline = {
        FOUND: f"The difference in {noun} comes from: {', '.join(axes)}.",
        RANGE: f"The difference in {noun} comes from one or more of: {', '.join(axes)}.",
        NO_CHANGE: "The two cells do not differ.",
        INCONCLUSIVE: "Inconclusive: no axis can be named.",
    }[document["outcome"]]
    cleared = f" Cleared: {', '.join(document['cleared'])}." if document["cleared"] else ""
    yield from paragraph(headline + cleared, style="bold")
    yield from paragraph(
        f"{document['case']}, with the {document['engine']} engine: "
        f"{words.count(document['environments'], 'environment')}."
    )
    yield from _body(document, {row["id"]: row for row in document["tried"]}, "")


def _headline(package: str, on: str, change: Row, tried: Rows) -> str:
    before, after = tried[change["before"]], tried[change["after"]]
    what = "changed the output"
    if on == ERROR:
        passes = (before["status"] == OK, after["status"] == OK)
        what = {(True, False): "broke it", (False, True): "mended it"}.get(
            passes, "changed the error"
        )
    elif on == TIME and "ratio" not in change:
        what = "changed the time"
    elif on == TIME:
        times = words.significant(max(change["ratio"], 1 / change["ratio"]))
        what = f"made it {times} times as {'slow' if change['ratio'] > 1 else 'fast'}"
    elif on == MEMORY:
        sizes = (words.memory(side["peak_bytes"]) for side in (before, after))
        what = "took the peak memory from {} to {}".format(*sizes)
    if change["untested"]:
        return (
            f"A release of {package} after {change['before']}, up to {change['after']}, {what}. "
            f"Those between could not be judged: {', '.join(change['untested'])}."
        )
    return f"{package} {change['after']} {what}. The release before it is {change['before']}."


def _body(document: Row, tried: Rows, prefix: str) -> Iterator[Text]:
    for note in document["notes"]:
        yield from paragraph(note)
    for change in document["changes"]:
        yield Text()
        yield from paragraph(f"{prefix}{change['before']} -> {change['after']}", style="bold")
        yield from _sides(document["on"], change, tried)
        yield from _moved(change["moved"])
    yield Text()
    yield Text("Tried", "bold")
    width = max(map(len, tried))
    for name, row in tried.items():
        line = f"  {name:<{width}}  {_result(row)}"
        yield from [_verbatim(line)] if len(line) <= WIDTH else _two_lines(name, _result(row))
    yield Text()
    yield Text("To repeat it", "bold")
    yield _verbatim(f"  {document['command']}")


def _two_lines(name: str, result: str) -> Iterator[Text]:
    yield _verbatim(f"  {name}")
    yield from paragraph(result, "      ")


def _verbatim(line: str) -> Text:
    """Not wrapped: a command or a traceback must survive being copied."""
    return Text(words.printable(line))


def _result(row: Row) -> str:
    if row["status"] != OK:
        verb = "fails" if row["status"] == FAILED else "not tested"
        reason = row["reason"].partition("\n")[0].removesuffix(" Its last lines:")
        return f"{verb}: {reason}"
    if "output_id" in row:
        return f"output {row['output_id']}"
    if "seconds" in row:
        return words.duration(row["seconds"])
    return words.memory(row["peak_bytes"]) if "peak_bytes" in row else "passes"


def _sides(on: str, change: Row, tried: Rows) -> Iterator[Text]:
    sides = {side: tried[change[side]] for side in ("before", "after")}
    for side, row in sides.items():
        yield from paragraph(f"{side}: {_result(row)}", "  ")
        for line in (row["details"] or "").splitlines()[-MOST_LINES:]:
            yield _verbatim(f"      {line}")
        if row["loaded"]:
            yield from paragraph(f"loaded {phrases.loaded(row)}", "    ")
    if on == TIME:
        yield from paragraph(
            f"ratio {phrases.ratio(change)} at 95%: {change['verdict']}, by {change['clock']} time "
            f"over {words.count(change['rounds'], 'round')} in lockstep",
            "  ",
        )
    if on == OUTPUT:
        yield from _outputs(change, *(row["output"] or "" for row in sides.values()))


def _outputs(change: Row, before: str, after: str) -> Iterator[Text]:
    if change["max_abs_diff"]:
        yield from paragraph(
            f"{words.percent(change['differing_share'])} of the values differ, by at most "
            f"{words.levels(change['max_abs_diff'])} of 255 levels and by "
            f"{words.levels(change['mean_abs_diff'])} on average",
            "  ",
        )
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm=""))
    changed = [line for line in lines[2:] if not line.startswith("@@")]
    if change["output_note"]:
        yield from paragraph(change["output_note"] + ":" * bool(changed), "  ")
    for line in changed[:MOST_LINES]:
        yield _verbatim(f"    {line[0]} {line[1:]}")


def _moved(moved: list[Row]) -> Iterator[Text]:
    if not moved:
        yield Text("  Nothing else changed underneath.")
        return
    yield Text("  What else changed underneath:")
    items = [
        f"{row['name']} {row['before'] or 'none'} -> {row['after'] or 'none'}" for row in moved
    ]
    yield from paragraph(("\n" if len(items) <= MOST_LINES else "; ").join(items), "    ")
