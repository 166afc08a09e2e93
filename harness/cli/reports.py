"""The commands that read stored runs: `report`, `share`, `compare` and `history`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import options, output
from harness.cli.options import PATH, Shared, shared_options
from harness.errors import InputError
from harness.report import formats

if TYPE_CHECKING:
    from harness.commands.documents import ShareDocument


@click.command()
@shared_options
@click.argument("folder", metavar="[RUN]", required=False, type=PATH)
@options.threshold_option
@click.option(
    "--format",
    "name",
    type=click.Choice(list(formats.SUFFIXES), case_sensitive=False),
    help="Use this format. The default follows the suffix of -o, or else is terminal.",
)
@click.option(
    "--all", "whole", is_flag=True, help="Print the whole report, and not only its first screen."
)
@options.output_file(help="Write the whole report to FILE instead of standard output.")
def report(
    shared: Shared,
    folder: Path | None,
    threshold: float | None,
    name: str | None,
    whole: bool,
    file: Path | None,
) -> None:
    """Show the report of a stored run. RUN is its folder; the default is the latest run.

    For the folder of a `tune`, `audit`, `upgrade`, `bisect` or `explain`, it repeats the answer.
    """
    from harness.commands.finish import PAGE, write_report
    from harness.commands.report import read_stored

    file = None if file == Path("-") else file
    printed = formats.JSON if shared.json else formats.TERMINAL
    name = name or (formats.from_suffix(file) if file else printed)
    if shared.json and name != formats.JSON and not file:
        raise InputError(
            f"--json and --format {name} both write to standard output.",
            "Add -o FILE, or drop one.",
        )
    stored = read_stored(folder, shared.file, threshold, output.say)
    if file:
        write_report(file, stored.render(name))
        output.say(f"Report: {file}")
    if shared.json:
        output.print_json(stored.json())
    elif file:
        return
    elif name != formats.TERMINAL:
        # The other formats are UTF-8, whatever the locale.
        click.echo(stored.render(name).encode(), nl=False)
    else:
        output.print_blocks(stored.for_terminal(whole))
    if name == formats.TERMINAL and not file and stored.report:
        page = stored.report.analysis.run.folder / PAGE
        if page.is_file():
            output.print_page_path(page, as_json=False)
        else:
            click.echo("For the HTML report, add -o report.html.")


@click.command()
@shared_options
@click.argument("source", metavar="RUN", type=PATH)
@options.output_folder(required=True, help="Write the copy into DIR.")
def share(shared: Shared, source: Path, folder: Path) -> None:
    """Copy a run without the pixels of your own data. The copy gives the same verdicts."""
    from harness.commands import share as sharing

    left_out = sharing.share(source, folder)
    what = "without its pixels" if left_out else "whole, as it read none of your data"
    output.say(f"The run is in {folder}, {what}.")
    if shared.json:
        document: ShareDocument = {"folder": str(folder), "pixels": not left_out}
        output.print_json(document)


@click.command()
@shared_options
@click.argument("first", metavar="RUN", type=PATH)
@click.argument("second", metavar="RUN", type=PATH)
@options.threshold_option
def compare(shared: Shared, first: Path, second: Path, threshold: float | None) -> None:
    """Show what changed between two runs. It compares packages, statuses, pixels and ratios."""
    from harness.commands.history import compare, differences
    from harness.results import store

    document = compare.compare(store.read(first), store.read(second), threshold)
    output.print_answer(document, differences.blocks(document), shared.json)


@click.command()
@shared_options
@click.argument("folder", metavar="[FOLDER]", required=False, type=PATH)
@options.threshold_option
@options.output_file(help="Write the page to FILE. The default is history.html in FOLDER.")
def history(
    shared: Shared, folder: Path | None, threshold: float | None, file: Path | None
) -> None:
    """Show trends and change points over many runs. The default FOLDER is results/."""
    from harness.commands.finish import write_report
    from harness.commands.history import trends
    from harness.commands.history.change_points import History
    from harness.commands.history.summaries import read_nights
    from harness.matrix.model import results_beside

    folder = folder or results_beside(shared.file)
    found = History(read_nights(folder, output.progress()), threshold)
    file = file or folder / "history.html"
    write_report(file, trends.render_page(found))
    document = found.document()
    output.print_answer({**document, "html": str(file)}, trends.blocks(document), shared.json)
    output.print_page_path(file, shared.json)
