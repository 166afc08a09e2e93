"""Build one recommendation for each family of cases."""

from harness.analysis.advice.choice import AdvisedChange, Choice, choices
from harness.analysis.document.commands import changed_axes, commands, install
from harness.analysis.document.types import RankedRow, Recommendation, StepRow
from harness.analysis.outputs.compare import output_fields
from harness.analysis.run import RunAnalysis
from harness.analysis.timing.contrasts import Contrast
from harness.analysis.timing.fields import contrast_fields
from harness.matrix.cells import is_taken_as_is
from harness.probe.catalog.recipes import LoaderRecipe
from harness.results.kinds import Advice
from harness.results.run import ResultKey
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
    "steps": [],
    "same_case": None,
    "ties": [],
    "faster_with_other_pixels": None,
    "cannot_read": {},
    "ranking": [],
}


def recommendations(analysis: RunAnalysis) -> tuple[Recommendation, list[Recommendation]]:
    """Return the leading recommendation and the others. Only the first keeps its ranking."""
    found = [_recommendation(analysis, choice) for choice in choices(analysis)]
    lead, *others = found or [_NOTHING.copy()]
    for other in others:
        del other["ranking"]
    return lead, others


def _recommendation(analysis: RunAnalysis, choice: Choice) -> Recommendation:
    cells = {cell.id: cell for cell in analysis.run.plan.cells}

    def entry(pair: ResultKey, contrast: Contrast) -> RankedRow:
        cell, case = pair
        seconds, ratio = analysis.timed[pair].seconds, contrast_fields(contrast)
        return {"cell": cell, "case": case, "seconds": seconds, **ratio, **choice.outputs[pair]}

    def unread(pair: ResultKey) -> list[str]:
        tried = analysis.run.cases[pair].get("unusual_files", {})
        return [kind for kind, behaviour in tried.items() if behaviour == "raises"]

    def step_row(step: AdvisedChange) -> StepRow:
        (cell, case), after = step.before, cells[step.after[0]]
        # Users have the baseline, also where another cell stands in for its time.
        before = cells[analysis.run.plan.baseline if cell == choice.reference[0] else cell]
        pipeline = parse_case_id(step.after[1]).pipeline if step.after[1] != case else None
        packages = []
        # A user's image or environment already has whatever the recipe imported in it.
        if isinstance(pipeline, LoaderRecipe) and not is_taken_as_is(after.axes):
            packages = pipeline.packages(after.releases)
        lines = commands(before, after) + [install(after, name) for name in packages]
        if isinstance(pipeline, LoaderRecipe) and pipeline.uses_fast_images:
            lines.append("imgmatrix export --fast-images")
        return {
            **entry(step.after, step.gain),
            "against": cell,
            "against_case": case,
            "axes": changed_axes(before, after),
            "commands": lines,
            "code": pipeline.code if pipeline else None,
            "packages": packages,
            "unusual_files": analysis.run.cases[step.after].get("unusual_files"),
        }

    faster, total = choice.faster_with_other_pixels, choice.total
    found: Recommendation = {
        **_NOTHING,
        "outcome": choice.outcome,
        "family": choice.family,
        "against": choice.reference[0],
        "against_case": choice.reference[1],
        "steps": list(map(step_row, choice.steps)),
        "same_case": step_row(choice.same_case) if choice.same_case else None,
        "ties": [
            {"cell": cell, "case": case, **contrast_fields(contrast)}
            for (cell, case), contrast in choice.ties.items()
        ],
        "faster_with_other_pixels": entry(*faster) if faster else None,
        "cannot_read": {pair[1]: unread(pair) for pair in choice.ranking if unread(pair)},
        "ranking": [entry(*item) for item in choice.ranking.items()],
    }
    return {**found, **entry(total.after, total.gain)} if total else found
