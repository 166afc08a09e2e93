"""The command `explain`."""

from functools import partial
from typing import Any

import click

from harness.cli import searching
from harness.cli.options import Shared, shared_options


@click.command()
@shared_options
@click.argument("cells", nargs=2, metavar="CELL CELL")
@click.option(
    "--on",
    type=searching.KINDS,
    help="What to compare. The default is the first of error, output and time that differs.",
)
@searching.search_options
def explain(shared: Shared, cells: tuple[str, str], on: str | None, **given: Any) -> None:
    """Find the axis behind a difference between two cells. Name each by its id or a glob."""
    from harness.commands import explain as search
    from harness.commands.searches.options import Options
    from harness.results.answer import AnswerKind
    from harness.search.results import SearchKind

    options = Options(shared.file, shared.file != Shared.file, shared.engine, **given)
    task = search.ExplainTask.of(options, cells, SearchKind(on) if on else None)
    searching.search_and_show(shared, AnswerKind.EXPLAIN, partial(search.explain, task))
