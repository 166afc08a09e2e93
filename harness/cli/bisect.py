"""The command `bisect`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import searching
from harness.cli.options import Shared, shared_options
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.matrix.cases import Case
    from harness.matrix.model import Matrix


@click.command()
@shared_options
@click.argument("package")
@click.option("--good", required=True, metavar="VERSION", help="A release that behaves as wanted.")
@click.option("--bad", required=True, metavar="VERSION", help="One that does not: older or newer.")
@click.option(
    "--on", type=searching.KINDS, default="error", show_default=True, help="What changed."
)
@searching.search_options
@click.option("--python", metavar="VERSION", help="The default covers most of the range.")
@click.option(
    "--with",
    "extra",
    multiple=True,
    metavar="REQUIREMENT",
    help="One more package, as in numpy==1.24.4 or torch==2.6.0. It may be repeated.",
)
@click.option("--cell", metavar="GLOB", help="Start from this cell of the matrix.")
@click.option("--all", "every", is_flag=True, help="Try every release, and report each change.")
def bisect(
    shared: Shared,
    package: str,
    good: str,
    bad: str,
    on: str,
    script: Path | None,
    case: str | None,
    threshold: float | None,
    tolerance: float,
    budget: float | None,
    timeout: float,
    python: str | None,
    extra: tuple[str, ...],
    cell: str | None,
    every: bool,
) -> None:
    """Find the release of PACKAGE that made a change.

    The change is in an error, an output, a time or a peak of memory.

    PACKAGE is pillow, pillow-simd, libjpeg-turbo, ijg, torch, torchvision or any other on PyPI.
    """
    from harness.matrix.selection import one_cell
    from harness.search import bisect as search
    from harness.search.options import Limits
    from harness.search.terminal import render_bisect

    matrix = shared.matrix() if cell else None
    start = (matrix, one_cell(matrix, cell)) if matrix and cell else None
    chosen, matrix = _one_case(shared, script, case, matrix)
    arguments = searching.repeated(shared, script, matrix is not None)
    arguments += ["--case", chosen.id] if case else []
    arguments += ["--cell", start[1].id] if start else []
    limits = Limits(threshold or (matrix or Limits).threshold, tolerance, budget, timeout)
    request = search.Request(
        package, good, bad, chosen, on, python, extra, start, every, limits, arguments
    )
    searching.search_and_show(shared, partial(search.bisect, request), render_bisect)


def _one_case(
    shared: Shared, script: Path | None, glob: str | None, matrix: "Matrix | None"
) -> tuple["Case", "Matrix | None"]:
    """The matrix is read only for a case that the suites do not have by themselves."""
    from harness.search.options import choose_cases

    if not script and not glob:
        raise InputError(
            "There is nothing to run in each release.", "Give --script FILE or --case ID."
        )
    try:
        first, *others = choose_cases(script, glob, matrix)
    except InputError:
        if script or matrix or not shared.file.is_file():
            raise
        return _one_case(shared, script, glob, shared.matrix())
    if others:
        raise InputError(
            f"'{glob}' matches {len(others) + 1} cases, and one is needed.",
            "Choose among:\n" + "\n".join(f"  {case.id}" for case in (first, *others[:19])),
        )
    return first, matrix
