"""The command `check`."""

import click

from harness.cli import options, output
from harness.cli.options import Shared, shared_options
from harness.errors import InputError


@click.command()
@shared_options
@click.argument("paths", metavar="[DATA]...", nargs=-1)
@click.option("--no-decode", is_flag=True, help="Check the structure alone.")
@click.option(
    "--cells",
    "in_cells",
    is_flag=True,
    help="Decode in every cell too, with PIL and torchvision, and list where they disagree.",
)
@options.cell_option
@click.option("--shard", type=options.shard, metavar="I/N", help="Take part I of N of the data.")
def check(
    shared: Shared,
    paths: tuple[str, ...],
    no_decode: bool,
    in_cells: bool,
    cells: tuple[str, ...],
    shard: tuple[int, int] | None,
) -> int:
    """Find what is wrong in tar shards or a folder of images.

    DATA may be a brace pattern or a glob. With none, the matrix's data is checked.
    """
    from harness.check import scan
    from harness.check.terminal import render
    from harness.data.sources import expand

    if no_decode and (in_cells or cells):
        raise InputError("--no-decode and --cells contradict each other.", "Give one of them.")
    data = shared.matrix().data if not paths and shared.file.is_file() else None
    if not paths and not data:
        raise InputError("There is nothing to check.", "Name shards or a folder of images.")
    inventory = scan.take_inventory(expand(data.paths, data.base) if data else expand(paths))
    progress, part = output.progress(), shard or (1, 1)
    if in_cells or cells:
        from harness.check.cells import Cells
        from harness.runner.builder import CellBuilder

        chosen = Cells(shared.matrix(), cells, CellBuilder(shared.engine, progress))
        document = scan.check(inventory, part, chosen.lanes, progress) | {"cells": chosen.ids}
    else:
        document = scan.check(inventory, part, None if no_decode else scan.host_lanes, progress)
    if shared.json:
        output.print_json(document)
    else:
        print("\n".join(render(document)))
    return int(bool(document["problems"]))
