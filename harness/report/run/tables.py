"""Make the tables of a run's report. A function returns None if its table would be empty."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from harness import words
from harness.analysis.document import phrases
from harness.analysis.document.groups import group_by
from harness.analysis.document.summary import upgrade_rows
from harness.analysis.document.types import (
    CellRow,
    Document,
    EffectRow,
    Recommendation,
    ResultRow,
)
from harness.analysis.outputs.fields import OutputFields
from harness.report.layout.blocks import (
    BarPlot,
    Block,
    Column,
    ColumnKind,
    Paragraph,
    Section,
    SectionKind,
    Table,
    TableRow,
    Tone,
    Value,
)
from harness.report.run import advice, selection, values
from harness.report.run.values import COMPARED_COLUMNS, EMPTY, compared, comparison_row, note
from harness.results.kinds import Advice, Status, Verdict
from harness.suites import parse_case_id

LEGEND = (
    "A ratio is the time divided by the baseline's, with its 95% interval: below 1 is faster. "
    "'within ±8%' is an inconclusive comparison, with the bound that its interval gives. "
    "'same-code' means that both sides ran identical code, so only one was timed. "
    "'pixels' is the largest difference, in 0-255 levels, and * marks a changed output. "
    "'MiB' is the peak memory that the case adds. 'faults' are page faults per image or call."
)

# Gives the text of the column `difference`. Each format has its own room for it.
Describe = Callable[[OutputFields], str]

_CASE, _CELL, _TIME = Column("case"), Column("cell"), Column("time", ColumnKind.NUMBER)
_DIFFERENCE = Column("difference", ColumnKind.NOTE)
_RESULT_COLUMNS = (
    _CASE,
    Column("cell", ColumnKind.GROUP),
    _TIME,
    *COMPARED_COLUMNS,
    Column("MiB", ColumnKind.NUMBER),
    Column("faults", ColumnKind.NUMBER),
    Column("rate", ColumnKind.NOTE),
    Column("notes", ColumnKind.NOTE),
    _DIFFERENCE,
)
_LIBRARIES = (
    *("python", "distribution", "pillow", "simd", "jpeg", "jpeg_headers"),
    *("torch", "torchvision", "torchvision_jpeg", "numpy", "openmp", "blas", "cuda_libraries"),
    *("jpeg_file", "decode_error"),
)


def _explained(text: str) -> Paragraph:
    return Paragraph(text, Tone.QUIET)


def upgrades(document: Document, describe: Describe, worst_first: bool = False) -> Section | None:
    if not (results := upgrade_rows(document)):
        return None
    results = sorted(results, key=_priority) if worst_first else _cell_by_cell(results)
    rows = [_result(row, row["against"], describe) for row in results]
    title = "Each upgraded cell, against its previous versions"
    return Section(title, [Table(_RESULT_COLUMNS, rows)], anchor="moved")


def results_of_working_cells(document: Document, describe: Describe) -> Section | None:
    working = {cell["id"] for cell in document["cells"] if cell["status"] == Status.OK}
    rows = [
        _result(row, document["baseline"], describe)
        for row in _cell_by_cell(document["results"])
        if row["status"] == Status.OK or row["cell"] in working
    ]
    return replace(_results(rows), kind=SectionKind.FOLDED) if rows else None


def all_results(document: Document) -> Section:
    baseline = document["baseline"]
    return _results([_result(row, baseline, phrases.difference) for row in document["results"]])


def _results(rows: list[TableRow]) -> Section:
    blocks: list[Block] = [_explained(LEGEND), Table(_RESULT_COLUMNS, rows)]
    return Section("Each case in each cell", blocks, anchor="results")


def _cell_by_cell(rows: list[ResultRow]) -> list[ResultRow]:
    return [row for own in selection.by_cell(rows).values() for row in own]


def _result(row: ResultRow, baseline: str, describe: Describe) -> TableRow:
    names = Value(row["case"]), Value(row["cell"])
    notes = note(phrases.notes(row, baseline))
    if row["status"] != Status.OK:
        status = values.status(row["status"])
        figures = [EMPTY, EMPTY, status, EMPTY, EMPTY, EMPTY, EMPTY, notes, EMPTY]
        return comparison_row(row, [*names, *figures], _priority(row))
    figures = [
        values.time(row["seconds"]),
        *compared(row),
        Value(words.mebibytes(row["peak_bytes"]), row["peak_bytes"]),
        Value(words.amount(row["page_faults"]), row["page_faults"]),
        note(phrases.rate(row), row["per_second"]),
    ]
    return comparison_row(row, [*names, *figures, notes, note(describe(row))], _priority(row))


def _priority(row: ResultRow) -> float:
    """Rank a result by its kind, and within a kind the largest change of time first."""
    kinds = [
        row["status"] == Status.FAILED,
        row["verdict"] == Verdict.SLOWER,
        bool(row["output_changed"]),
        row["verdict"] == Verdict.FASTER,
        row["verdict"] == Verdict.INCONCLUSIVE,
    ]
    kind = kinds.index(True) if any(kinds) else len(kinds)
    ratio = row["ratio"] or 1
    return kind + min(ratio, 1 / ratio)


def ranking(document: Document) -> Section | None:
    best = document["recommendation"]
    if len(best["ranking"]) < 2:
        return None
    rows = []
    for row in best["ranking"]:
        is_best = (row["cell"], row["case"]) == (best["cell"], best["case"])
        badge = "recommended" if is_best and best["outcome"] != Advice.UNDECIDED else ""
        names = Value(row["cell"], badge=badge), Value(row["case"])
        stage = Value(row["output_note"] or row["first_changed_stage"] or "")
        figures = values.time(row["seconds"]), *compared(row)
        rows.append(comparison_row(row, [*names, *figures, stage]))
    explanation = _explained(
        f"Time and pixels against {best['against']} with {best['against_case']}. "
        "Plots go from 1/4 to 4 on a log scale, with a line at 1."
    )
    table = Table((_CELL, _CASE, _TIME, *COMPARED_COLUMNS, Column("first differs in")), rows)
    return Section(f"Ranking for {best['family']}", [explanation, table], anchor="ranking")


def other_changes(document: Document) -> Section | None:
    """List the other cases that have a better choice. Name the rest in one sentence."""
    others = document["other_recommendations"]
    kept = [best["case"] or "" for best in others if best["outcome"] == Advice.KEEP]
    changed = [best for best in others if best["outcome"] != Advice.KEEP]
    ending = [Paragraph(f"Keep the baseline for {', '.join(kept)}.")] if kept else []
    return _other_choices(document, changed, ending)


def other_choices(document: Document) -> Section | None:
    return _other_choices(document, document["other_recommendations"], [])


def _other_choices(
    document: Document, choices: Sequence[Recommendation], ending: Sequence[Block]
) -> Section | None:
    if not document["other_recommendations"]:
        return None
    rows = []
    for best in choices:
        names = Value(best["against_case"] or ""), Value(advice.brief(document, best))
        rows.append(comparison_row(best, [*names, *compared(best), note(phrases.origin(best))]))
    columns = Column("instead of"), Column("best", ColumnKind.NOTE)
    table = Table((*columns, *COMPARED_COLUMNS, _DIFFERENCE), rows)
    return Section("The best choice for the other cases", [table, *ending], anchor="others")


def main_effects(document: Document, most: int | None = None) -> Section | None:
    effects = list(selection.main_effects(document).items())
    if not effects:
        return None
    shown = dict(effects[:most])
    blocks: list[Block] = [_effects_table(shown)]
    if left_out := len(effects) - len(shown):
        blocks.append(Paragraph(f"{left_out} more are in the HTML and JSON reports."))
    return _effects(blocks)


def all_effects(document: Document) -> Section:
    if not document["effects"]:
        return _effects([_explained("No two timed cells differ in only one axis.")])
    explanation = _explained("Averaged over the pairs of cells that differ only in that axis.")
    return _effects([explanation, _effects_table(selection.effects(document))])


def _effects(blocks: Sequence[Block]) -> Section:
    return Section("The effect of each axis, with the others unchanged", blocks, anchor="effects")


def _effects_table(effects: Mapping[str, list[EffectRow]]) -> Table:
    rows = []
    for title, own in effects.items():
        for row in own:
            names = Value(title), Value(row["case"])
            pairs = Value(str(row["pairs"]), row["pairs"])
            origin = note(phrases.origin(row))
            rows.append(comparison_row(row, [*names, pairs, *compared(row), origin]))
    columns = Column("change", ColumnKind.GROUP), _CASE, Column("pairs", ColumnKind.NUMBER)
    return Table((*columns, *COMPARED_COLUMNS, _DIFFERENCE), rows)


def pipelines_of_one_cell(document: Document) -> Section | None:
    """Compare the pipelines in the baseline, or else in the first cell that has any."""
    by_cell = group_by(document["pipelines"], lambda row: row["cell"])
    if not by_cell:
        return None
    cell = document["baseline"] if document["baseline"] in by_cell else next(iter(by_cell))
    results, rows = selection.by_pair(document), []
    for family, own in group_by(by_cell[cell], lambda row: row["family"]).items():
        for row in own:
            stages = note(selection.stage_times(results[cell, row["case"]]))
            differs = row["max_abs_diff"] or row["output_note"]
            difference = note(phrases.difference(row)) if differs else EMPTY
            names = Value(family), Value(row["case"])
            rows.append(comparison_row(row, [*names, *compared(row), stages, difference]))
    notes = Column("stages", ColumnKind.NOTE), _DIFFERENCE
    table = Table((Column("family", ColumnKind.GROUP), _CASE, *COMPARED_COLUMNS, *notes), rows)
    where = advice.cell_name(document, cell)
    explanation = _explained(f"In {where}, against the first pipeline of each family.")
    return Section("Pipelines against each other", [explanation, table], SectionKind.FOLDED)


def all_pipelines(document: Document) -> Section | None:
    if not document["pipelines"]:
        return None
    results, rows = selection.by_pair(document), []
    for row in document["pipelines"]:
        if row["case"] == row["against_case"]:
            continue
        known = (stage for stage in row["stages"] if stage["max_abs_diff"] is not None)
        levels = ", ".join(f"{s['name']} {words.levels(s['max_abs_diff'])}" for s in known)
        by_stage = Value(f"{levels} {row['output_note'] or ''}")
        layout = Value(results[row["cell"], row["case"]]["layout"] or "")
        names = row["cell"], row["case"], parse_case_id(row["against_case"]).variant
        rows.append(comparison_row(row, [*map(Value, names), *compared(row), by_stage, layout]))
    ending = Column("pixels by stage"), Column("layout")
    table = Table((_CELL, _CASE, Column("against"), *COMPARED_COLUMNS, *ending), rows)
    explanation = _explained("In each cell, against the first pipeline of each family.")
    return Section("Pipelines against each other", [explanation, table], anchor="pipelines")


def stages(document: Document, families: Mapping[str, Sequence[str]]) -> Section | None:
    """Draw the stages of each result as a bar. `families` has the cases of each family."""
    staged = [row for row in document["results"] if row["seconds"] and len(row["stages"]) > 1]
    if not staged:
        return None
    family_of = {case: name for name, cases in families.items() for case in cases}
    groups = group_by(staged, lambda row: family_of[row["case"]])
    longest = {name: max(row["seconds"] or 0 for row in own) for name, own in groups.items()}
    rows = []
    for row in staged:
        scale = longest[family_of[row["case"]]]
        parts = [(s["name"], s["seconds"] / scale) for s in row["stages"] if s["seconds"]]
        bar = Value(selection.stage_times(row), plot=BarPlot(parts))
        names = Value(row["case"]), Value(row["cell"])
        rows.append(comparison_row(row, [*names, values.time(row["seconds"]), bar]))
    explanation = _explained(
        "The bars of one family share a scale. "
        "A stage's tensor is contiguous unless its layout is named."
    )
    table = Table((_CASE, _CELL, _TIME, Column("stages")), rows)
    return Section("Where the time goes", [explanation, table], anchor="stages")


def cells(document: Document) -> Section:
    rows = []
    for cell in document["cells"]:
        name = Value(cell["id"], badge="baseline" if cell["id"] == document["baseline"] else "")
        loaded = note(phrases.loaded(cell["loaded"]))
        rows.append(TableRow([name, values.status(cell["status"]), loaded]))
    table = Table((_CELL, Column("status"), Column("loaded", ColumnKind.NOTE)), rows)
    return Section("What each cell loaded", [table], SectionKind.FOLDED)


def built_cells(built: Sequence[CellRow]) -> Table:
    """Give the answer of `build`."""
    rows = []
    for cell in built:
        notes = Value(phrases.loaded(cell["loaded"])), Value(cell["reason"] or "")
        rows.append(TableRow([Value(cell["id"]), values.status(cell["status"]), *notes]))
    notes_column = Column("", ColumnKind.NOTE)
    return Table((Column(""), Column(""), notes_column, notes_column), rows)


def libraries(document: Document) -> Section:
    rows = []
    for cell in document["cells"]:
        loaded = [Value(str(cell["loaded"][key] or "-")) for key in _LIBRARIES]
        variables = Value(" ".join(f"{name}={value}" for name, value in cell["variables"].items()))
        rows.append(
            TableRow([Value(cell["id"]), values.status(cell["status"]), *loaded, variables])
        )
    table = Table([Column(title) for title in ("cell", "status", *_LIBRARIES, "variables")], rows)
    explanation = _explained(
        "Read inside the cell, from the dynamic linker and the libraries' own files."
    )
    return Section("What each cell loaded", [explanation, table], anchor="proof")
