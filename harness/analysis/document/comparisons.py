"""Build `effects` and `pipelines`: the comparisons that are not with the baseline."""

from collections.abc import Iterator

from harness.analysis.document.groups import group_by
from harness.analysis.document.types import EffectRow, PipelineRow
from harness.analysis.run import RunAnalysis
from harness.analysis.timing.contrasts import Contrast
from harness.analysis.timing.fields import contrast_fields
from harness.results.run import ResultKey


def effect_rows(analysis: RunAnalysis) -> Iterator[EffectRow]:
    for effect in analysis.effects:
        outputs = [analysis.output_fields(*pair) for pair in effect.pairs]
        worst = max(outputs, key=lambda o: (bool(o["output_changed"]), o["max_abs_diff"] or 0))
        yield {
            "axis": effect.change.axis,
            "value": effect.change.value,
            "against": effect.change.against,
            "case": effect.case,
            "pairs": len(effect.pairs),
            **contrast_fields(effect.contrast),
            **worst,
        }


def pipeline_rows(analysis: RunAnalysis) -> Iterator[PipelineRow]:
    """Compare the cases of a family with the first of them, in each cell."""
    for family, firsts in analysis.first_pipelines.items():
        found: dict[ResultKey, Contrast] = {}
        for first, pairs in group_by(firsts, firsts.__getitem__).items():
            found |= analysis.contrasts.against(pairs, first)
        for pair, first in firsts.items():
            if contrast := found.get(pair):
                yield {
                    "cell": pair[0],
                    "family": family,
                    "case": pair[1],
                    "against_case": first[1],
                    **contrast_fields(contrast),
                    **analysis.output_fields(pair, first),
                    "stages": [
                        {"name": name, "max_abs_diff": difference.max if difference else None}
                        for name, difference in analysis.differences(pair, first).items()
                    ],
                }
