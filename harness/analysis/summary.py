"""Reduce a run to the figures that `history` reads."""

from operator import itemgetter

from harness.analysis.document.types import Document, ResultRow
from harness.results.run import Run
from harness.results.summary import Reading, Summary


def summarize(run: Run, document: Document) -> Summary:
    columns = itemgetter(*Reading._fields)
    return Summary(
        created=run.plan.created,
        whole=run.finished and run.plan.shard is None,
        machines=run.machines,
        threshold=run.plan.threshold,
        fingerprints=run.fingerprints,
        cells=run.plan.cells,
        formers=run.plan.formers,
        results=[Reading._make(columns(row)) for row in document["results"]],
        upgrade=[Reading._make(columns(row)) for row in upgrade_rows(document)],
    )


def upgrade_rows(document: Document) -> list[ResultRow]:
    """Return the results that compare a cell with its former self."""
    rows = document["upgrade"]["results"] if document["upgrade"] else []
    return [row for row in rows if row["cell"] != row["against"]]
