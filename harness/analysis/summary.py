"""Reduce a run to the figures that `history` reads."""

from dataclasses import asdict

from harness.analysis.document.build import Document
from harness.analysis.document.fields import Row
from harness.results.run import Run
from harness.results.summary import COLUMNS, Summary


def summarize(run: Run, document: Document) -> Summary:
    plan = run.plan
    return {
        "created": plan.created,
        "whole": run.finished and plan.shard is None,
        "machines": run.machines,
        "threshold": plan.threshold,
        "fingerprints": run.fingerprints,
        "cells": [asdict(cell) for cell in plan.cells],
        "formers": [asdict(cell) for cell in plan.formers],
        "results": [[row[key] for key in COLUMNS] for row in document["results"]],
        "upgrade": [[row[key] for key in COLUMNS] for row in upgrade_rows(document)],
    }


def upgrade_rows(document: Document) -> list[Row]:
    """Each case of each cell that moved, against its former self."""
    rows = (document["upgrade"] or {}).get("results", ())
    return [row for row in rows if row["cell"] != row["against"]]
