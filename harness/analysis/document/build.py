"""A run as one JSON document. Every format is drawn from it, so they cannot disagree."""

from collections.abc import Mapping
from operator import truediv
from statistics import median
from typing import Any

from harness.analysis.contrasts import ITSELF, Contrast
from harness.analysis.document.comparisons import effect_rows, pipeline_rows
from harness.analysis.document.fields import Row as Row
from harness.analysis.document.fields import contrast_fields, output_fields
from harness.analysis.document.fields import difference_fields as difference_fields
from harness.analysis.document.recommendation import recommendations
from harness.analysis.document.warnings import warnings
from harness.analysis.moves import moves
from harness.analysis.run import RunAnalysis
from harness.analysis.timings import Timing
from harness.packages.files import version_key
from harness.results.blocks import BlockSeries
from harness.results.run import OK, Pair, PlannedCell, Run

Document = dict[str, Any]

FORMAT = 1
_LOADED = (
    *("python", "distribution", "pillow", "simd", "jpeg", "jpeg_headers", "jpeg_file"),
    *("torch", "torchvision", "torchvision_jpeg", "numpy", "openmp", "blas", "decode_error"),
)
_OF_DATA = ("paths", "seed", "digest", "samples", "left_out")
_MEASURED = (
    *("seconds", "per_second", "ratio", "ratio_low", "ratio_high", "verdict", "detectable"),
    *("clock", "rounds", "page_faults", "peak_bytes", "layout"),
    *("max_abs_diff", "mean_abs_diff", "differing_share", "psnr", "output_changed", "output_note"),
    "first_changed_stage",
)


def describe(analysis: RunAnalysis) -> Document:
    run, plan = analysis.run, analysis.run.plan
    cells = _cell_rows(run, plan.cells)
    results = []
    for case in plan.cases:
        against = run.against(case.id)
        results += [_result(analysis, (c.id, case.id), against, analysis.timed) for c in plan.cells]
    lead, others = recommendations(analysis, cells, results)
    found = {
        "format": FORMAT,
        "run": str(run.folder),
        "created": plan.created,
        "complete": run.finished,
        "engine": plan.engine,
        "baseline": plan.baseline,
        "threshold": analysis.threshold,
        "tolerance": plan.tolerance,
        "rounds": len(run.rounds),
        "machine": plan.machine,
        "recommendation": lead,
        "other_recommendations": others,
        "warnings": warnings(run, results),
        "cells": cells,
        "results": results,
        "effects": effect_rows(analysis),
        "pipelines": pipeline_rows(analysis),
        "data": plan.data and {key: plan.data[key] for key in _OF_DATA},
        "shard": plan.shard and {"index": plan.shard.index, "count": plan.shard.count},
        "upgrade": _upgrade(analysis) if plan.upgrade else None,
        "bisections": [{k: v for k, v in e.items() if k != "event"} for e in run.bisections],
    }
    return found | {"gate": None}


def published(document: Document) -> Document:
    """As programs get it: former selves, and comparisons with them, stand among the others."""
    upgrade = document["upgrade"]
    if upgrade is None:
        return document
    joined = {key: document[key] + upgrade[key] for key in ("cells", "results")}
    return {**document, **joined, "upgrade": {"moved": upgrade["moved"]}}


def _upgrade(analysis: RunAnalysis) -> Row:
    plan = analysis.run.plan
    by_id = {cell.id: cell for cell in (*plan.cells, *plan.formers)}
    return {
        "moved": [
            {"cell": cell, "former": former, "packages": moves(by_id[former], by_id[cell])}
            for cell, former in plan.moved.items()
        ],
        "cells": _cell_rows(analysis.run, plan.formers),
        "results": [
            _result(analysis, (name, case.id), former, analysis.upgrade_timed)
            for cell, former in plan.moved.items()
            for case in plan.cases
            for name in (former, cell)
        ],
    }


def _cell_rows(run: Run, cells: list[PlannedCell]) -> list[Row]:
    rows = []
    for cell in cells:
        status, reason = run.cell_status(cell.id)
        outcome = {**run.cells.get(cell.id, {}), "status": status, "reason": reason}
        rows.append(cell_row(cell, outcome))
    return rows


def cell_row(cell: PlannedCell, outcome: Mapping[str, Any]) -> Row:
    return {
        "id": cell.id,
        "status": outcome["status"],
        "reason": outcome.get("reason"),
        "axes": cell.axes,
        "releases": cell.releases,
        "loaded": loaded(outcome.get("proof") or {}),
        "variables": {name: value for name, value in cell.variables.items() if value is not None},
        "image": outcome.get("image"),
    }


def loaded(proof: Mapping[str, Any]) -> Row:
    found = {name: proof.get(name) for name in _LOADED}
    if found["torch"]:
        # conda-forge's builds add their own number, as in 2.1.2.post104.
        found["torch"] = version_key(found["torch"])[0].base_version
    return {**found, "torch_build": proof.get("torch")}


def _result(analysis: RunAnalysis, pair: Pair, against: str, timed: Mapping[Pair, Timing]) -> Row:
    status, reason = analysis.run.case_status(*pair)
    row: Row = {"cell": pair[0], "against": against, "case": pair[1], "status": status}
    row |= {"reason": reason, **dict.fromkeys(_MEASURED), "stages": []}
    if status != OK:
        return {**row, "details": analysis.run.cases.get(pair, {}).get("details")}
    row |= _time_fields(analysis, pair, timed[pair]) if pair in timed else {}
    return row | _output_fields(analysis, pair, against, row["seconds"])


def _time_fields(analysis: RunAnalysis, pair: Pair, timing: Timing) -> Row:
    faults: list[float] = []
    for spell in analysis.run.blocks[pair].values():
        faults += map(truediv, spell.column("faults"), spell.column("calls"))
    fields = {
        "seconds": timing.seconds,
        "per_second": 1 / timing.seconds,
        "clock": timing.clock,
        "rounds": timing.rounds,
        "page_faults": median(faults),
    }
    if timing.estimate:
        return fields | contrast_fields(Contrast(timing.estimate, timing.verdict))
    return fields | (contrast_fields(ITSELF) if pair[0] == timing.against else {})


def _output_fields(analysis: RunAnalysis, pair: Pair, against: str, seconds: float | None) -> Row:
    run, tolerance = analysis.run, analysis.run.plan.tolerance
    comparable = run.case_status(against, pair[1])[0] == OK
    differences = analysis.differences(pair, (against, pair[1])) if comparable else {}
    kept = {stage["name"]: stage for stage in analysis.stages(pair)}
    shares = _stage_shares(list(run.blocks.get(pair, {}).values()))
    stages = [
        {
            "name": name,
            "seconds": shares[name] * seconds if seconds and name in shares else None,
            "layout": kept.get(name, {}).get("layout"),
            **difference_fields(differences.get(name), tolerance),
        }
        for name in {**shares, **kept}
    ]
    last = list(kept.values())[-1] if kept else {}
    fields = {
        "peak_bytes": run.cases[pair].get("peak_bytes"),
        "layout": last.get("layout"),
        "stages": stages,
        **output_fields(differences, tolerance),
    }
    if pair[1].startswith("script/"):
        fields["output"] = last.get("text")
    return fields


def _stage_shares(spells: list[BlockSeries]) -> dict[str, float]:
    """Stages are timed by the wall clock, so it is their shares that carry over to any clock."""
    shares: dict[str, list[float]] = {}
    for spell in spells:
        columns = spell.stage_seconds()
        totals = [sum(block) or 1.0 for block in zip(*columns, strict=True)]
        for name, column in zip(spell.stage_names, columns, strict=True):
            shares.setdefault(name, []).extend(map(truediv, column, totals))
    typical = {name: median(own) for name, own in shares.items()}
    return {name: share / (sum(typical.values()) or 1) for name, share in typical.items()}
