"""The command `tune`."""

from pathlib import Path
from typing import Any

import click

from harness.cli import options, output
from harness.cli.options import Shared, shared_options
from harness.cli.searching import image_output_option


@click.command()
@shared_options
@click.argument("loader", metavar="FILE:NAME")
@click.option(
    "--data", multiple=True, metavar="PATH", help="Call NAME with this path: a folder, or shards."
)
@click.option(
    "--requirements",
    type=click.Path(path_type=Path, exists=True, dir_okay=False),
    metavar="FILE",
    help="Run the loader with the packages of this requirements file.",
)
@options.python_option
@options.cell_option
@click.option(
    "--budget",
    type=options.duration,
    metavar="TIME",
    help="Compare the best settings for about this long, as in 90s. Three rounds always run.",
)
@image_output_option
@options.timeout_option
@options.run_folder_option
def tune(shared: Shared, loader: str, **given: Any) -> None:
    """Measure your own loader, and find faster settings.

    NAME is a function in FILE that returns a DataLoader, a dataset or any iterable of batches.
    """
    from harness.commands.tune import command
    from harness.commands.tune.options import TuneOptions
    from harness.results.answer import Answer, AnswerKind
    from harness.suites.references import parse_reference

    chosen = TuneOptions(parse_reference(loader), shared.engine, **given)
    has_matrix = shared.file.exists() or shared.file != Shared.file
    matrix = shared.matrix() if has_matrix else None
    report, found = command.tune(matrix, chosen, output.progress())
    output.store_and_print(Answer(AnswerKind.TUNE, found), report, shared.json)
