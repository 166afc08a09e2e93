"""The command `explain`."""

from functools import partial
from pathlib import Path

import click

from harness.cli import searching
from harness.cli.options import Shared, shared_options


@click.command()
@shared_options
@click.argument("cells", nargs=2, metavar="CELL CELL")
@click.option(
    "--on",
    type=searching.KINDS,
    help="What differs. The default is the first of error, output and time that does.",
)
@searching.search_options
def explain(
    shared: Shared,
    cells: tuple[str, str],
    on: str | None,
    script: Path | None,
    case: str | None,
    threshold: float | None,
    tolerance: float,
    budget: float | None,
    timeout: float,
) -> None:
    """Find the axis behind a difference between two cells. Name each by its id or a glob."""
    from harness.matrix.selection import one_cell
    from harness.search import explain as search
    from harness.search.options import Limits, choose_cases
    from harness.search.terminal import render_explain

    matrix = shared.matrix()
    request = search.Request(
        matrix,
        (one_cell(matrix, cells[0]), one_cell(matrix, cells[1])),
        choose_cases(script, case, matrix),
        on,
        Limits(threshold or matrix.threshold, tolerance, budget, timeout),
        searching.repeated(shared, script, uses_matrix=True),
    )
    searching.search_and_show(shared, partial(search.explain, request), render_explain)
