"""The commands that work on stored runs: `report`, `compare`, `merge` and `history`."""

from pathlib import Path

import click

from harness.cli import options, output, showing
from harness.cli.options import Shared, shared_options
from harness.errors import InputError
from harness.report import formats

_FOLDER = click.Path(path_type=Path)


@click.command()
@shared_options
@click.argument("folder", metavar="[RUN]", required=False, type=click.Path(path_type=Path))
@options.threshold_option
@click.option(
    "--format",
    "name",
    type=click.Choice(list(formats.SUFFIXES), case_sensitive=False),
    help="The default follows the suffix of -o, and is terminal without it.",
)
@options.file_or_print_option(help="Write the report to this file, and not to standard output.")
def report(
    shared: Shared,
    folder: Path | None,
    threshold: float | None,
    name: str | None,
    file: Path | None,
) -> None:
    """Show a stored run: the one in the folder RUN, or else the latest."""
    from harness.analysis.run import RunAnalysis
    from harness.gate.regressions import gated_document
    from harness.matrix.model import results_beside
    from harness.results import store

    file = None if file == Path("-") else file
    printed = formats.JSON if shared.json else formats.TERMINAL
    name = name or (formats.from_suffix(file) if file else printed)
    if shared.json and name != formats.JSON and not file:
        raise InputError(
            f"--json and --format {name} both want standard output.", "Add -o FILE, or drop one."
        )
    analysis = RunAnalysis(store.read(folder or results_beside(shared.file)), threshold)
    found = gated_document(analysis)
    if file:
        showing.write(file, formats.render(name, analysis, found))
        output.say(f"Report: {file}")
    if shared.json or not file:
        showing.show(formats.JSON if shared.json else name, analysis, found)


@click.command()
@shared_options
@click.argument("first", metavar="RUN", type=_FOLDER)
@click.argument("second", metavar="RUN", type=_FOLDER)
@options.threshold_option
def compare(shared: Shared, first: Path, second: Path, threshold: float | None) -> None:
    """Say what changed between two runs. It covers packages, status, pixels and ratios."""
    from harness.history import compare
    from harness.results import store

    document = compare.compare(store.read(first), store.read(second), threshold)
    if shared.json:
        output.print_json(document)
    else:
        output.print_lines(compare.render(document))


@click.command()
@shared_options
@click.argument("parts", metavar="RUN...", nargs=-1, required=True, type=_FOLDER)
@options.run_folder_option
def merge(shared: Shared, parts: tuple[Path, ...], folder: Path | None) -> int:
    """Join the parts that `run --shard` made. The whole is judged as `run` would judge it."""
    from harness.matrix.model import results_beside
    from harness.results import merge, store

    runs = merge.checked_parts(parts)
    if folder:
        showing.check_free(folder)
    folder = folder or store.new_folder(results_beside(shared.file), runs[0].plan.created)
    return showing.conclude(shared, merge.merge(runs, folder))


@click.command()
@shared_options
@click.argument("folder", metavar="[FOLDER]", required=False, type=_FOLDER)
@options.threshold_option
@click.option(
    "-o",
    "--output",
    "file",
    type=click.Path(path_type=Path, dir_okay=False, readable=False),
    metavar="FILE",
    help="Where the page goes. The default is history.html in FOLDER.",
)
def history(
    shared: Shared, folder: Path | None, threshold: float | None, file: Path | None
) -> None:
    """Find the change points in a FOLDER of runs, and draw the trends. The default is results/."""
    from harness.history import trends
    from harness.history.change_points import History
    from harness.history.summaries import read_nights
    from harness.matrix.model import results_beside

    folder = folder or results_beside(shared.file)
    found = History(read_nights(folder, output.progress()), threshold)
    file = file or folder / "history.html"
    showing.write(file, trends.render_page(found))
    document = {**found.document(), "html": str(file)}
    if shared.json:
        output.print_json(document)
    else:
        output.print_lines(trends.render_lines(document))
    showing.name_page(shared, file)


COMMANDS = (report, compare, merge, history)
