"""Put the result of `bisect` or `explain` into blocks, which can be pasted into a bug report."""

import difflib
from collections.abc import Iterator, Mapping, Sequence

from harness import words
from harness.analysis.audit.findings import LoaderFinding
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
from harness.environment.difference import Move, describe_move
from harness.report import flame
from harness.report.audit import finding_items
from harness.report.layout.blocks import (
    Block,
    Code,
    Column,
    Items,
    Paragraph,
    Section,
    SectionKind,
    Table,
    answer,
    text_row,
)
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


def bisect_blocks(result: BisectResult) -> list[Block]:
    how = f"{result['case']} on Python {result['python']}, with the {result['engine']} engine"
    if result["releases"]:
        environments = words.count(result["environments"], "environment")
        how += f": {environments} for {words.count(result['releases'], 'release')}"
    blocks: list[Block] = [_opening(findings(result), f"{how}.", result)]
    if result["releases"]:
        tried = {row["version"]: row for row in result["tried"]}
        blocks += _changes(result, tried, f"{result['package']} ")
    for search in result.get("commits", ()):
        blocks += _commits(result["on"], search)
    return [*blocks, *_ending(result)]


def explain_findings(result: ExplainResult) -> list[str]:
    axes, noun = result["axes"], _noun(result["on"])
    headline = {
        Outcome.FOUND: f"The difference in {noun} comes from: {', '.join(axes)}.",
        Outcome.RANGE: f"The difference in {noun} comes from one or more of: {', '.join(axes)}.",
        Outcome.NO_CHANGE: "The two cells do not differ.",
        Outcome.INCONCLUSIVE: "Inconclusive: no axis can be named.",
    }[result["outcome"]]
    cleared = f" Not the cause: {', '.join(result['cleared'])}." if result["cleared"] else ""
    return [headline + cleared]


def explain_blocks(result: ExplainResult) -> list[Block]:
    environments = words.count(result["environments"], "environment")
    how = f"{result['case']}, with the {result['engine']} engine: {environments}."
    tried = {row["id"]: row for row in result["tried"]}
    opening = _opening(explain_findings(result), how, result)
    return [opening, *_changes(result, tried, ""), *_ending(result)]


def _noun(on: SearchKind) -> str:
    return "the peak memory" if on == SearchKind.MEMORY else f"the {on}"


def _effect(on: SearchKind, change: Change, tried: Mapping[str, Tried]) -> str:
    before, after = tried[change["before"]], tried[change["after"]]
    what = f"changed {_noun(on)}"
    if on == SearchKind.ERROR and before["status"] != after["status"]:
        what = "broke it" if before["status"] == Status.OK else "fixed it"
    elif added := change.get("added_findings"):
        what = f"gave the loader {_kinds(added)}"
    elif removed := change.get("removed_findings"):
        what = f"freed the loader of {_kinds(removed)}"
    elif _is_random(before) != _is_random(after):
        state = "stop being repeatable" if _is_random(after) else "repeatable"
        what = f"made the output {state}"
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
        moves = (describe_move(c["package"], c["before"], c["after"]) for c in causes)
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


def _kinds(found: Sequence[LoaderFinding]) -> str:
    return " and ".join(dict.fromkeys(finding["kind"] for finding in found))


def _is_random(row: Tried) -> bool:
    return row.get("repeatable") is False


def _growth(row: Tried) -> Side:
    return Side(growth_bytes=row.get("growth_bytes"))


def page_opening(headlines: Sequence[str], command: str) -> Section:
    return answer(headlines[0], *map(Paragraph, headlines[1:]), Code([command]))


def _opening(headlines: list[str], how: str, result: SearchResult) -> Section:
    return answer("\n".join(headlines), Paragraph(how), *map(Paragraph, result["notes"]))


def _changes(result: SearchResult, tried: Mapping[str, Tried], prefix: str) -> Iterator[Section]:
    for change in result["changes"]:
        title = f"{prefix}{change['before']} -> {change['after']}"
        yield Section(title, [*_sides(result["on"], change, tried), _moved(change["moved"])])
    yield Section("Tried", [_tried(tried)])


def _tried(tried: Mapping[str, Tried]) -> Table:
    rows = [text_row(name, _result(row)) for name, row in tried.items()]
    return Table([Column(""), Column("")], rows)


def _commits(on: SearchKind, search: CommitResult) -> Iterator[Section]:
    tried = {row["version"]: row for row in search["tried"]}
    title = f"Commits {search['good']}..{search['bad']}"
    if search["repo"]:
        title += f" of {search['repo']}"
    blocks: list[Block] = []
    if search["count"] is not None:
        builds = words.count(search["builds"], "build")
        blocks.append(Paragraph(f"{builds} for {words.count(search['count'], 'commit')}."))
    blocks += map(Paragraph, search["notes"])
    blocks.append(_tried(tried))
    if search["wheels"]:
        blocks.append(_moved(search["wheels"], "What differs in the wheels:"))
    yield Section(title, blocks)

    if change := search["change"]:
        commits = [change["commit"]] if change["commit"] else search["suspects"]
        blocks = [Code([f"{c['sha']} {c['subject']}" for c in commits[:MOST_LINES]])]
        if left_out := commits[MOST_LINES:]:
            blocks.append(Paragraph(f"and {len(left_out)} more, which the JSON lists"))
        title = "The commit" if change["commit"] else "The commit is one of"
        yield Section(title, [*blocks, *_sides(on, change, tried), _moved(change["moved"])])


def _why(change: Change) -> Iterator[Section]:
    sides = " -> ".join(change["compared"])
    if change.get("first_changed_stage"):
        images = [f"{side}: {path}" for side, path in change.get("images", {}).items()]
        lines = [Paragraph(line, one_line=True) for line in (_stage(change), *images)]
        yield Section(f"The first stage that differs, {sides}", lines)
    if (moved := change.get("why")) is not None:
        yield Section(f"Where the time of one call went, {sides}", [flame.moved_functions(moved)])


def _ending(result: SearchResult) -> Iterator[Block]:
    for change in result["changes"]:
        if "compared" in change:
            yield from _why(change)
    if "report" in result:
        yield Paragraph(f"Report: {result['report']}", one_line=True)
    yield Section("To repeat it", [Code([result["command"]])])


def _result(row: Tried) -> str:
    if row["status"] != Status.OK:
        verb = "fails" if row["status"] == Status.FAILED else "not tested"
        return f"{verb}: {first_line(row['reason'])}"
    if "findings" in row:
        return _kinds(row["findings"]) or "no finding"
    if "output_id" in row:
        return "output not repeatable" if _is_random(row) else f"output {row['output_id']}"
    if "seconds" in row:
        return words.duration(row["seconds"])
    if growth := row.get("growth_bytes"):
        return f"{words.memory(row['peak_bytes'])}, and {growth:,} bytes more for each call"
    return words.memory(row["peak_bytes"]) if "peak_bytes" in row else "passes"


def _sides(on: SearchKind, change: Change, tried: Mapping[str, Tried]) -> Iterator[Block]:
    before, after = tried[change["before"]], tried[change["after"]]
    for side, row in (("before", before), ("after", after)):
        evidence: list[Block] = [Code((row["details"] or "").splitlines()[-MOST_LINES:])]
        if row["loaded"]:
            evidence.append(Paragraph(f"loaded {phrases.loaded(row['loaded'])}"))
        yield Section(f"{side}: {_result(row)}", evidence, SectionKind.SUMMARY)
    if "ratio" in change:
        ratio = phrases.interval(change["ratio"], change["ratio_low"], change["ratio_high"])
        yield Paragraph(
            f"ratio {ratio} at 95%: {change['verdict']}, by {change['clock']} time "
            f"over {words.count(change['rounds'], 'round')} in lockstep"
        )
    if "added_findings" in change:
        yield Items(finding_items(change["added_findings"] + change["removed_findings"]))
    elif on == SearchKind.OUTPUT:
        yield from _outputs(change, before["output"] or "", after["output"] or "")


def _outputs(change: Change, before: str, after: str) -> Iterator[Block]:
    if change["max_abs_diff"] and change["output_scale"] != NO_IMAGE:
        yield Paragraph(
            f"{words.percent(change['differing_share'] or 0)} of the values differ, by at most "
            f"{words.levels(change['max_abs_diff'])} of 255 levels and by "
            f"{words.levels(change['mean_abs_diff'])} on average"
        )
    diff = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm=""))
    changed = [f"{line[0]} {line[1:]}" for line in diff[2:] if not line.startswith("@@")]
    if note := change["output_note"]:
        yield Paragraph(f"{note}:" if changed else note)
    yield Code(changed[:MOST_LINES])


def _moved(moved: list[Move], title: str = "What else changed in the environment:") -> Block:
    if not moved:
        return Paragraph("Nothing else changed in the environment.")
    moves = [describe_move(row["name"], row["before"], row["after"]) for row in moved]
    separator = "\n" if len(moves) <= MOST_LINES else "; "
    return Section(title, [Paragraph(separator.join(moves))], SectionKind.SUMMARY)
