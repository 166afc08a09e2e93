"""The command `lock`."""

from pathlib import Path

import click

from harness.cli import options, output
from harness.cli.options import Shared, shared_options
from harness.errors import InputError
from harness.words import count, printable


@click.command()
@shared_options
@click.option("--upgrade", is_flag=True, help="Move floating versions to the newest that fit.")
@options.pre_option
@options.cell_option
@click.option(
    "-o",
    "--output",
    "file",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Write the lock here, and leave the matrix's own as it is.",
)
def lock(
    shared: Shared, upgrade: bool, pre: bool, cells: tuple[str, ...], file: Path | None
) -> None:
    """Pin every file of every cell by SHA-256. Without --upgrade, what is pinned stays."""
    from harness.analysis.moves import in_words, moves
    from harness.packages.cache import Cache
    from harness.runner.builder import planned_cell
    from harness.runner.locks import lock_matrix, upgrade_matrix

    if cells and not upgrade:
        raise InputError("A lock holds every cell.", "--cell chooses what --upgrade moves.")
    matrix, cache, progress = shared.matrix(), Cache.default(), output.progress()
    if upgrade:
        locked = upgrade_matrix(matrix, cache, progress, pre, cells)
    else:
        locked = lock_matrix(matrix, cache, progress, pre)
    locked.save(file)
    matrix, path = locked.matrix, file or matrix.lock_path
    baseline = matrix.baseline
    planned = {cell: planned_cell(cell, locked.recipe(cell)) for cell in matrix.cells}
    moved = {
        cell.id: moves(planned_cell(cell, former), now)
        for cell, now in planned.items()
        if (former := locked.former_recipe(cell))
    }
    files = {each for part in locked.lock.parts.values() for each in part}
    if shared.json:
        summary = {"lock": str(path), "files": len(files), "baseline": baseline.id}
        rows = [{"id": c.id, "axes": c.axes, "releases": c.releases} for c in planned.values()]
        changes = [{"cell": cell, "packages": packages} for cell, packages in moved.items()]
        return output.print_json({**summary, "cells": rows, "moved": changes})
    lines = [f"{cell}: {in_words(packages, 12)}" for cell, packages in moved.items()]
    lines += ["Nothing moved."] * (upgrade and not moved)
    lines += [
        f"{c.id} is held at {p.pinned}" for c, p in planned.items() if c.floats and not upgrade
    ]
    lines.append(f"{path} pins {len(files)} files for {count(len(planned), 'cell')}.")
    print(printable("\n".join(lines)))
