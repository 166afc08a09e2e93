"""Build one recommendation for each family of cases."""

from collections.abc import Sequence

from harness.analysis.choice import Candidates, choose
from harness.analysis.contrasts import Contrast
from harness.analysis.document.fields import contrast_fields
from harness.analysis.document.types import RankedRow, Recommendation
from harness.analysis.outputs import output_fields
from harness.analysis.run import RunAnalysis
from harness.results.kinds import Advice, Status
from harness.results.run import Pair
from harness.suites import parse_case_id

_NOTHING: Recommendation = {
    "outcome": Advice.NONE,
    "family": None,
    "against": None,
    "against_case": None,
    "cell": None,
    "case": None,
    "seconds": None,
    **contrast_fields(None),
    **output_fields({}, 0),
    "ties": [],
    "faster_with_other_pixels": None,
    "ranking": [],
}


def recommendations(analysis: RunAnalysis) -> tuple[Recommendation, list[Recommendation]]:
    """Return the one that opens the report, and the others. Only the first keeps its ranking."""
    run = analysis.run
    failing = {cell for (cell, _), event in run.cases.items() if event["status"] == Status.FAILED}
    proved = (cell.id for cell in run.plan.cells if run.cell_status(cell.id).status == Status.OK)
    cells = [cell for cell in proved if cell not in failing]
    found = {
        reference: _recommend(analysis, family, reference, cells)
        for family, cases in analysis.families.items()
        if (reference := _reference(analysis, cases))
    }
    if not found:
        return _NOTHING.copy(), []
    lead = found.pop(max(found, key=lambda pair: _priority(analysis, pair, found[pair])))
    for other in found.values():
        del other["ranking"]
    return lead, list(found.values())


def _reference(analysis: RunAnalysis, cases: Sequence[str]) -> Pair | None:
    """Return the baseline's first timed pipeline, or else that of the cell which replaces it."""
    timed = [p for case in cases if (p := (analysis.run.against(case), case)) in analysis.timed]
    return min(timed, key=lambda pair: pair[0] != analysis.run.plan.baseline, default=None)


def _priority(analysis: RunAnalysis, reference: Pair, row: Recommendation) -> tuple[float, ...]:
    """Prefer a whole pipeline, then the user's own script, then the largest gain."""
    cell, case = reference
    stages = {stage["name"] for stage in analysis.run.stages(reference)}
    whole = row["family"] != case and {"decode", "resize"} <= stages
    usable = row["outcome"] != Advice.NONE, cell == analysis.run.plan.baseline
    gain = 0 if whole else 1 - (row["ratio"] or 1)
    return *usable, whole, parse_case_id(case).is_user_code, gain


def _recommend(
    analysis: RunAnalysis, family: str, reference: Pair, cells: Sequence[str]
) -> Recommendation:
    pairs = [(cell, case) for case in analysis.families[family] for cell in cells]
    outputs = {p: analysis.output_fields(p, reference) for p in pairs if p in analysis.timed}
    same, other = (
        {pair for pair, output in outputs.items() if output["output_changed"] is changed}
        for changed in (False, True)
    )
    among = Candidates(analysis.run.plan.baseline, reference, list(outputs), same, other)
    choice = choose(among, analysis.contrasts)

    def entry(pair: Pair, contrast: Contrast) -> RankedRow:
        cell, case = pair
        seconds, ratio = analysis.timed[pair].seconds, contrast_fields(contrast)
        return {"cell": cell, "case": case, "seconds": seconds, **ratio, **outputs[pair]}

    faster = choice.faster_with_other_pixels
    found: Recommendation = {
        **_NOTHING,
        "outcome": choice.outcome,
        "family": family,
        "against": reference[0],
        "against_case": reference[1],
        "ties": [
            {"cell": cell, "case": case, **contrast_fields(contrast)}
            for (cell, case), contrast in choice.ties.items()
        ],
        "faster_with_other_pixels": entry(*faster) if faster else None,
        "ranking": [entry(*item) for item in choice.ranking.items()],
    }
    return {**found, **entry(choice.best, choice.ranking[choice.best])} if choice.best else found
