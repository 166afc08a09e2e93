"""The document's recommendations: one for each family, with the most telling one first."""

from collections.abc import Sequence

from harness.analysis.choice import NONE, Field, choose
from harness.analysis.contrasts import Contrast
from harness.analysis.document.fields import Row, contrast_fields
from harness.analysis.run import RunAnalysis
from harness.results.run import FAILED, OK, Pair

_ENTRY = (
    *("cell", "case", "seconds", "ratio", "ratio_low", "ratio_high", "verdict", "detectable"),
    *("max_abs_diff", "mean_abs_diff", "differing_share", "psnr", "output_changed", "output_note"),
    "first_changed_stage",
)
_NOTHING: Row = {
    "outcome": NONE,
    **dict.fromkeys(("family", "against", "against_case", *_ENTRY)),
    "ties": [],
    "faster_with_other_pixels": None,
    "ranking": [],
}


def recommendations(
    analysis: RunAnalysis, cells: Sequence[Row], results: Sequence[Row]
) -> tuple[Row, list[Row]]:
    """The one that opens the report, and the others. Only the first keeps its ranking."""
    faulty = {row["cell"] for row in results if row["status"] == FAILED}
    sound = [cell["id"] for cell in cells if cell["status"] == OK and cell["id"] not in faulty]
    found = [
        _recommend(analysis, family, reference, sound)
        for family, cases in analysis.families.items()
        if (reference := _reference(analysis, cases))
    ]
    lead = max(found, key=lambda row: _weight(analysis, row), default=dict(_NOTHING))
    others = [{k: v for k, v in row.items() if k != "ranking"} for row in found if row is not lead]
    return lead, others


def _reference(analysis: RunAnalysis, cases: Sequence[str]) -> Pair | None:
    """The baseline's first pipeline, or if it has none, that of the cell which stands in."""
    anchors = [
        pair for case in cases if (pair := (analysis.run.against(case), case)) in analysis.timed
    ]
    return min(anchors, key=lambda pair: pair[0] != analysis.run.plan.baseline, default=None)


def _weight(analysis: RunAnalysis, row: Row) -> tuple[float, ...]:
    """A whole pipeline says most, then the user's own script, then the largest gain."""
    case = row["against_case"]
    stages = {stage["name"] for stage in analysis.stages((row["against"], case))}
    whole = row["family"] != case and {"decode", "resize"} <= stages
    usable = row["outcome"] != NONE, row["against"] == analysis.run.plan.baseline
    gain = 0 if whole else 1 - (row["ratio"] or 1)
    return *usable, whole, case.startswith("script/"), gain


def _recommend(analysis: RunAnalysis, family: str, reference: Pair, cells: Sequence[str]) -> Row:
    pairs = [(cell, case) for case in analysis.families[family] for cell in cells]
    outputs = {
        pair: analysis.output_fields(pair, reference) for pair in pairs if pair in analysis.timed
    }
    same, other = (
        {pair for pair, output in outputs.items() if output["output_changed"] is changed}
        for changed in (False, True)
    )
    among = Field(analysis.run.plan.baseline, reference, list(outputs), same, other)
    choice = choose(among, analysis.contrasts)

    def entry(pair: Pair, contrast: Contrast) -> Row:
        names = {"cell": pair[0], "case": pair[1], "seconds": analysis.timed[pair].seconds}
        return {**names, **contrast_fields(contrast), **outputs[pair]}

    tempting = choice.faster_with_other_pixels
    return {
        **_NOTHING,
        "outcome": choice.outcome,
        "family": family,
        "against": reference[0],
        "against_case": reference[1],
        **(entry(choice.best, choice.ranking[choice.best]) if choice.best else {}),
        "ties": [
            {"cell": cell, "case": case, **contrast_fields(contrast)}
            for (cell, case), contrast in choice.ties.items()
        ],
        "faster_with_other_pixels": entry(*tempting) if tempting else None,
        "ranking": [entry(*item) for item in choice.ranking.items()],
    }
