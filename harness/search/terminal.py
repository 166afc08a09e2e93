"""Render the result of `bisect` or `explain` as text that can be pasted into a bug report."""

import difflib
from collections.abc import Iterator, Mapping

from rich.text import Text

from harness import words
from harness.analysis.changes import Side, growth_change
from harness.report import phrases
from harness.report.terminal import WIDTH, paragraph
from harness.results.kinds import SearchOutcome as Outcome
from harness.results.kinds import Status
from harness.search.results import BisectResult, Change, ExplainResult, Kind, Moved, Result, Tried
from harness.search.signatures import first_line

MOST_LINES = 16


def findings(result: BisectResult) -> list[str]:
    """Describe what `bisect` found, in one sentence for each change."""
    package, on = result["package"], result["on"]
    tried = {row["version"]: row for row in result["tried"]}
    ends = f"{package} {result['good']} and {result['bad']}"
    if result["outcome"] == Outcome.NO_CHANGE:
        return [f"No change in {_noun(on)} was found between {ends}."]
    headlines = [_headline(package, on, change, tried) for change in result["changes"]]
    return headlines or [f"Inconclusive: no release between {ends} can be named."]


def render_bisect(result: BisectResult) -> Iterator[Text]:
    package, tried = result["package"], {row["version"]: row for row in result["tried"]}
    yield from paragraph("\n".join(findings(result)), style="bold")
    yield from paragraph(
        f"{result['case']} on Python {result['python']}, with the {result['engine']} engine: "
        f"{words.count(result['environments'], 'environment')} for "
        f"{words.count(result['releases'], 'release')}."
    )
    yield from _body(result, tried, f"{package} ")


def render_explain(result: ExplainResult) -> Iterator[Text]:
    axes, noun = result["axes"], _noun(result["on"])
    headline = {
        Outcome.FOUND: f"The difference in {noun} comes from: {', '.join(axes)}.",
        Outcome.RANGE: f"The difference in {noun} comes from one or more of: {', '.join(axes)}.",
        Outcome.NO_CHANGE: "The two cells do not differ.",
        Outcome.INCONCLUSIVE: "Inconclusive: no axis can be named.",
    }[result["outcome"]]
    cleared = f" Cleared: {', '.join(result['cleared'])}." if result["cleared"] else ""
    yield from paragraph(headline + cleared, style="bold")
    yield from paragraph(
        f"{result['case']}, with the {result['engine']} engine: "
        f"{words.count(result['environments'], 'environment')}."
    )
    yield from _body(result, {row["id"]: row for row in result["tried"]}, "")


def _noun(on: Kind) -> str:
    return "the peak memory" if on == Kind.MEMORY else f"the {on}"


def _headline(package: str, on: Kind, change: Change, tried: Mapping[str, Tried]) -> str:
    before, after = tried[change["before"]], tried[change["after"]]
    what = f"changed {_noun(on)}"
    if on == Kind.ERROR and before["status"] != after["status"]:
        what = "broke it" if before["status"] == Status.OK else "fixed it"
    elif "ratio" in change:
        times = words.significant(max(change["ratio"], 1 / change["ratio"]))
        what = f"made it {times} times as {'slow' if change['ratio'] > 1 else 'fast'}"
    elif on == Kind.MEMORY and growth_change(_growth(before), _growth(after)):
        sizes = (f"{side['growth_bytes']:,}" for side in (before, after))
        what = "took the growth of memory from {} to {} bytes for each call".format(*sizes)
    elif on == Kind.MEMORY:
        sizes = (words.memory(side["peak_bytes"]) for side in (before, after))
        what = "took the peak memory from {} to {}".format(*sizes)
    if change["untested"]:
        return (
            f"A release of {package} after {change['before']}, up to {change['after']}, {what}. "
            f"Those between could not be tested: {', '.join(change['untested'])}."
        )
    return f"{package} {change['after']} {what}. The release before it is {change['before']}."


def _growth(row: Tried) -> Side:
    return Side(growth_bytes=row.get("growth_bytes"))


def _body(result: Result, tried: Mapping[str, Tried], prefix: str) -> Iterator[Text]:
    for note in result["notes"]:
        yield from paragraph(note)
    for change in result["changes"]:
        yield Text()
        yield from paragraph(f"{prefix}{change['before']} -> {change['after']}", style="bold")
        yield from _sides(result["on"], change, tried)
        yield from _moved(change["moved"])
    yield Text()
    yield Text("Tried", "bold")
    width = max(map(len, tried))
    for name, row in tried.items():
        line = f"  {name:<{width}}  {_result(row)}"
        yield _verbatim(line if len(line) <= WIDTH else f"  {name}")
        if len(line) > WIDTH:
            yield from paragraph(_result(row), "      ")
    yield Text()
    yield Text("To repeat it", "bold")
    yield _verbatim(f"  {result['command']}")


def _verbatim(line: str) -> Text:
    """Do not wrap the line, so that a command or a traceback can be copied."""
    return Text(words.printable(line))


def _result(row: Tried) -> str:
    if row["status"] != Status.OK:
        verb = "fails" if row["status"] == Status.FAILED else "not tested"
        return f"{verb}: {first_line(row['reason'])}"
    if "output_id" in row:
        return f"output {row['output_id']}"
    if "seconds" in row:
        return words.duration(row["seconds"])
    if growth := row.get("growth_bytes"):
        return f"{words.memory(row['peak_bytes'])}, and {growth:,} bytes more for each call"
    return words.memory(row["peak_bytes"]) if "peak_bytes" in row else "passes"


def _sides(on: Kind, change: Change, tried: Mapping[str, Tried]) -> Iterator[Text]:
    sides = {"before": tried[change["before"]], "after": tried[change["after"]]}
    for side, row in sides.items():
        yield from paragraph(f"{side}: {_result(row)}", "  ")
        for line in (row["details"] or "").splitlines()[-MOST_LINES:]:
            yield _verbatim(f"      {line}")
        if row["loaded"]:
            yield from paragraph(f"loaded {phrases.loaded(row['loaded'])}", "    ")
    if "ratio" in change:
        ratio = phrases.interval(change["ratio"], change["ratio_low"], change["ratio_high"])
        yield from paragraph(
            f"ratio {ratio} at 95%: {change['verdict']}, by {change['clock']} time "
            f"over {words.count(change['rounds'], 'round')} in lockstep",
            "  ",
        )
    if on == Kind.OUTPUT:
        yield from _outputs(change, *(row["output"] or "" for row in sides.values()))


def _outputs(change: Change, before: str, after: str) -> Iterator[Text]:
    if change["max_abs_diff"]:
        yield from paragraph(
            f"{words.percent(change['differing_share'] or 0)} of the values differ, by at most "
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


def _moved(moved: list[Moved]) -> Iterator[Text]:
    if not moved:
        yield Text("  Nothing else changed in the environment.")
        return
    yield Text("  What else changed in the environment:")
    items = [
        f"{row['name']} {row['before'] or 'none'} -> {row['after'] or 'none'}" for row in moved
    ]
    yield from paragraph(("\n" if len(items) <= MOST_LINES else "; ").join(items), "    ")
