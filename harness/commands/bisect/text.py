"""Render the result of `bisect` or `explain` as text that can be pasted into a bug report."""

import difflib
from collections.abc import Iterator, Mapping

from rich.text import Text

from harness import words
from harness.analysis.document import phrases
from harness.analysis.gate.changes import Side, growth_change
from harness.analysis.outputs.fields import NO_IMAGE
from harness.commands.searches.notes import first_line
from harness.commands.searches.results import (
    BisectResult,
    CommitResult,
    ExplainResult,
    SearchResult,
)
from harness.environment.difference import Move
from harness.report import flame
from harness.report.terminal import WIDTH, paragraph
from harness.results.kinds import SearchOutcome as Outcome
from harness.results.kinds import Status
from harness.search.results import Change, SearchKind, Tried

MOST_LINES = 16


def findings(result: BisectResult) -> list[str]:
    """Describe what `bisect` found, in one sentence for each change."""
    package, on = result["package"], result["on"]
    tried = {row["version"]: row for row in result["tried"]}
    ends = f"{package} {result['good']} and {result['bad']}"
    if result["outcome"] == Outcome.NO_CHANGE:
        return [f"No change in {_noun(on)} was found between {ends}."]
    releases = result["changes"] if result["releases"] else []
    headlines = [_headline(package, on, change, tried) for change in releases]
    headlines += [_commit_headline(package, on, search) for search in result.get("commits", ())]
    return headlines or [f"Inconclusive: no release between {ends} can be named."]


def why_findings(result: SearchResult) -> Iterator[str]:
    """Describe what --why found, in one sentence for each change."""
    for change in result["changes"]:
        if change.get("first_changed_stage"):
            yield f"The first stage that differs is {_stage(change)}."
        elif moved := change.get("why"):
            rows = (f"{flame.title(row)} by {flame.change(row)}" for row in moved[:3])
            yield f"The time of one call moved most in {', and '.join(rows)}."
        elif moved is not None:
            yield "No function moved beyond noise."


def _stage(change: Change) -> str:
    part = f", in {change['first_changed_part']}" if "first_changed_part" in change else ""
    return f"{change['first_changed_stage']}{part}"


def render_bisect(result: BisectResult) -> Iterator[Text]:
    package, tried = result["package"], {row["version"]: row for row in result["tried"]}
    yield from paragraph(words.printable("\n".join(findings(result))), style="bold")
    how = f"{result['case']} on Python {result['python']}, with the {result['engine']} engine"
    if result["releases"]:
        yield from paragraph(
            f"{how}: {words.count(result['environments'], 'environment')} for "
            f"{words.count(result['releases'], 'release')}."
        )
        yield from _body(result, tried, f"{package} ")
    else:
        yield from paragraph("\n".join((f"{how}.", *result["notes"])))
    for search in result.get("commits", ()):
        yield from _commits(result["on"], search)
    yield from _ending(result)


def explain_findings(result: ExplainResult) -> list[str]:
    axes, noun = result["axes"], _noun(result["on"])
    headline = {
        Outcome.FOUND: f"The difference in {noun} comes from: {', '.join(axes)}.",
        Outcome.RANGE: f"The difference in {noun} comes from one or more of: {', '.join(axes)}.",
        Outcome.NO_CHANGE: "The two cells do not differ.",
        Outcome.INCONCLUSIVE: "Inconclusive: no axis can be named.",
    }[result["outcome"]]
    cleared = f" Cleared: {', '.join(result['cleared'])}." if result["cleared"] else ""
    return [headline + cleared]


def render_explain(result: ExplainResult) -> Iterator[Text]:
    yield from paragraph("\n".join(explain_findings(result)), style="bold")
    yield from paragraph(
        f"{result['case']}, with the {result['engine']} engine: "
        f"{words.count(result['environments'], 'environment')}."
    )
    yield from _body(result, {row["id"]: row for row in result["tried"]}, "")
    yield from _ending(result)


def _noun(on: SearchKind) -> str:
    return "the peak memory" if on == SearchKind.MEMORY else f"the {on}"


def _effect(on: SearchKind, change: Change, tried: Mapping[str, Tried]) -> str:
    before, after = tried[change["before"]], tried[change["after"]]
    what = f"changed {_noun(on)}"
    if on == SearchKind.ERROR and before["status"] != after["status"]:
        what = "broke it" if before["status"] == Status.OK else "fixed it"
    elif _is_random(before) != _is_random(after):
        what = f"made the output {'stop being ' * _is_random(after)}repeatable"
    elif "ratio" in change:
        times = words.significant(max(change["ratio"], 1 / change["ratio"]))
        what = f"made it {times} times as {'slow' if change['ratio'] > 1 else 'fast'}"
    elif on == SearchKind.MEMORY and growth_change(_growth(before), _growth(after)):
        sizes = (f"{side['growth_bytes']:,}" for side in (before, after))
        what = "took the growth of memory from {} to {} bytes for each call".format(*sizes)
    elif on == SearchKind.MEMORY:
        sizes = (words.memory(side["peak_bytes"]) for side in (before, after))
        what = "took the peak memory from {} to {}".format(*sizes)
    return what


def _headline(package: str, on: SearchKind, change: Change, tried: Mapping[str, Tried]) -> str:
    what = _effect(on, change, tried)
    if causes := change.get("cause"):
        moves = (
            f"{c['package']} {c['before'] or 'none'} -> {c['after'] or 'none'}" for c in causes
        )
        return (
            f"{' with '.join(moves)} {what}. "
            f"It came with {package} {change['after']}, which is not the cause."
        )
    if change["untested"]:
        return (
            f"A release of {package} after {change['before']}, up to {change['after']}, {what}. "
            f"Those between could not be tested: {', '.join(change['untested'])}."
        )
    return f"{package} {change['after']} {what}. The release before it is {change['before']}."


def _commit_headline(package: str, on: SearchKind, search: CommitResult) -> str:
    change, ends = search["change"], f"{search['good']} and {search['bad']}"
    if search["wheels"] is not None:
        return "No commit is the cause. The cause is in how the wheel was built."
    if change is None:
        why = "" if search["builds"] else f" {search['notes'][0]}"
        return f"No commit of {package} between {ends} can be named.{why}"
    what = _effect(on, change, {row["version"]: row for row in search["tried"]})
    if commit := change["commit"]:
        return f"Commit {change['after']} of {package} {what}: {commit['subject']}"
    return (
        f"One of {len(search['suspects'])} commits of {package}, after {change['before']} and "
        f"up to {change['after']}, {what}. Those between could not be tested."
    )


def _is_random(row: Tried) -> bool:
    return row.get("repeatable") is False


def _growth(row: Tried) -> Side:
    return Side(growth_bytes=row.get("growth_bytes"))


def _body(result: SearchResult, tried: Mapping[str, Tried], prefix: str) -> Iterator[Text]:
    for note in result["notes"]:
        yield from paragraph(note)
    for change in result["changes"]:
        yield Text()
        yield from paragraph(f"{prefix}{change['before']} -> {change['after']}", style="bold")
        yield from _sides(result["on"], change, tried)
        yield from _moved(change["moved"])
    yield Text()
    yield Text("Tried", "bold")
    yield from _tried(tried)


def _tried(tried: Mapping[str, Tried]) -> Iterator[Text]:
    width = max(map(len, tried), default=0)
    for name, row in tried.items():
        line = f"  {name:<{width}}  {_result(row)}"
        yield _verbatim(line if len(line) <= WIDTH else f"  {name}")
        if len(line) > WIDTH:
            yield from paragraph(_result(row), "      ")


def _commits(on: SearchKind, search: CommitResult) -> Iterator[Text]:
    tried, count = {row["version"]: row for row in search["tried"]}, search["count"]
    yield Text()
    title = f"Commits {search['good']}..{search['bad']}"
    yield Text(words.printable(title + (f" of {search['repo']}" if search["repo"] else "")), "bold")
    if count is not None:
        builds = words.count(search["builds"], "build")
        yield Text(f"  {builds} for {words.count(count, 'commit')}.")
    for note in search["notes"]:
        yield from paragraph(words.printable(note), "  ")
    yield from _tried(tried)
    if search["wheels"]:
        yield from _moved(search["wheels"], "What differs in the wheels:")
    if change := search["change"]:
        yield Text()
        yield Text("The commit" if change["commit"] else "The commit is one of", "bold")
        commits = [change["commit"]] if change["commit"] else search["suspects"]
        yield from (_verbatim(f"  {c['sha']} {c['subject']}") for c in commits[:MOST_LINES])
        if len(commits) > MOST_LINES:
            yield Text(f"  and {len(commits) - MOST_LINES} more, which the JSON lists")
        yield from _sides(on, change, tried)
        yield from _moved(change["moved"])


def _why(change: Change) -> Iterator[Text]:
    sides = " -> ".join(change["compared"])
    if change.get("first_changed_stage"):
        yield Text()
        yield from paragraph(f"The first stage that differs, {sides}", style="bold")
        yield _verbatim(f"  {_stage(change)}")
        yield from (
            _verbatim(f"  {side}: {path}") for side, path in change.get("images", {}).items()
        )
    if (moved := change.get("why")) is not None:
        yield Text()
        yield from paragraph(f"Where the time of one call went, {sides}", style="bold")
        yield from map(_verbatim, flame.why_lines(moved))


def _ending(result: SearchResult) -> Iterator[Text]:
    for change in result["changes"]:
        yield from _why(change) if "compared" in change else ()
    if "report" in result:
        yield _verbatim(f"  Report: {result['report']}")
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
        return "output not repeatable" if _is_random(row) else f"output {row['output_id']}"
    if "seconds" in row:
        return words.duration(row["seconds"])
    if growth := row.get("growth_bytes"):
        return f"{words.memory(row['peak_bytes'])}, and {growth:,} bytes more for each call"
    return words.memory(row["peak_bytes"]) if "peak_bytes" in row else "passes"


def _sides(on: SearchKind, change: Change, tried: Mapping[str, Tried]) -> Iterator[Text]:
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
    if on == SearchKind.OUTPUT:
        yield from _outputs(change, *(row["output"] or "" for row in sides.values()))


def _outputs(change: Change, before: str, after: str) -> Iterator[Text]:
    if change["max_abs_diff"] and change["output_scale"] != NO_IMAGE:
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


def _moved(
    moved: list[Move], title: str = "What else changed in the environment:"
) -> Iterator[Text]:
    if not moved:
        yield Text("  Nothing else changed in the environment.")
        return
    yield Text(f"  {title}")
    items = [
        f"{row['name']} {row['before'] or 'none'} -> {row['after'] or 'none'}" for row in moved
    ]
    yield from paragraph(("\n" if len(items) <= MOST_LINES else "; ").join(items), "    ")
