"""What the commands `bisect` and `explain` share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.cli import options, output
from harness.cli.options import Command, Shared

if TYPE_CHECKING:
    from rich.text import Text

    from harness.runner.builder import CellBuilder

Document = dict[str, Any]

KINDS = click.Choice(["error", "output", "time", "memory"])


def _tolerance(text: str) -> float:
    from harness.matrix.load import parse_tolerance

    return parse_tolerance(str(text))


def search_options(command: Command) -> Command:
    for decorate in (
        options.timeout_option,
        click.option(
            "--budget",
            type=options.duration,
            metavar="TIME",
            help="How long each comparison of times may take, as in 90s.",
        ),
        click.option(
            "--tolerance",
            type=_tolerance,
            default="0",
            metavar="LEVELS",
            help="A change in a pixel up to this size counts as the same. The default is 0.",
        ),
        options.threshold_option,
        click.option("--case", metavar="ID", help="A case of a suite, or of the matrix."),
        click.option(
            "--script",
            type=click.Path(path_type=Path, readable=False),
            metavar="FILE",
            help="A Python file. If it defines run(), that is timed and its value is the output.",
        ),
    ):
        command = decorate(command)
    return command


def repeated(shared: Shared, script: Path | None, uses_matrix: bool) -> list[str]:
    """The shared options and the script, as they were given."""
    words = ["--script", str(script)] if script else []
    words += ["-f", str(shared.file)] if uses_matrix and shared.file != Shared.file else []
    return words + (["--engine", shared.engine] if shared.engine else [])


def search_and_show(
    shared: Shared,
    search: Callable[["CellBuilder"], Document],
    render: Callable[[Document], Iterable["Text"]],
) -> None:
    from harness.runner.builder import CellBuilder

    try:
        document = search(CellBuilder(shared.engine, output.progress()))
    except KeyboardInterrupt:
        output.say("What was measured is kept. Give the same command to resume.")
        raise
    if shared.json:
        output.print_json(document)
    else:
        output.print_lines(render(document))
