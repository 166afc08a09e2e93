"""The document's `effects` and `pipelines`: comparisons that are not with the baseline."""

from harness.analysis.document.fields import Row, contrast_fields, output_fields
from harness.analysis.effects import effects
from harness.analysis.run import RunAnalysis


def effect_rows(analysis: RunAnalysis) -> list[Row]:
    rows = []
    for effect in effects(analysis.run, analysis.contrasts):
        outputs = [analysis.output_fields(*pair) for pair in effect.pairs]
        worst = max(outputs, key=lambda o: (bool(o["output_changed"]), o["max_abs_diff"] or 0))
        rows.append(
            {
                **effect.change._asdict(),
                "case": effect.case,
                "pairs": len(effect.pairs),
                **contrast_fields(effect.contrast),
                **worst,
            }
        )
    return rows


def pipeline_rows(analysis: RunAnalysis) -> list[Row]:
    """In each cell, the cases of a family against the first of them."""
    rows = []
    for family, firsts in analysis.first_pipelines.items():
        for pair, first in firsts.items():
            if contrast := analysis.contrasts.against([pair], first).get(pair):
                differences = analysis.differences(pair, first)
                rows.append(
                    {
                        "cell": pair[0],
                        "family": family,
                        "case": pair[1],
                        "against_case": first[1],
                        **contrast_fields(contrast),
                        **output_fields(differences, analysis.run.plan.tolerance),
                        "stages": [
                            {"name": name, "max_abs_diff": difference and difference.max}
                            for name, difference in differences.items()
                        ],
                    }
                )
    return rows
