"""Define the command `check`."""

import click

from harness.cli import options, output
from harness.cli.options import Shared, shared_options
from harness.errors import InputError


@click.command()
@shared_options
@click.argument("paths", metavar="[DATA]...", nargs=-1)
@options.flag("--no-decode", help="Check only the structure. Decode no image.")
@options.flag("--cells", "in_cells", help="Also compare every decoder in every cell.")
@options.cell_option
@click.option("--shard", type=options.shard, metavar="I/N", help="Check only part I of N.")
def check(
    shared: Shared,
    paths: tuple[str, ...],
    no_decode: bool,
    in_cells: bool,
    cells: tuple[str, ...],
    shard: tuple[int, int] | None,
) -> int:
    """Find problems in tar shards or a folder of images.

    DATA may be a brace pattern or a glob. The default is the `data` of the matrix.
    """
    from harness.check import files, scan, terminal

    if no_decode and (in_cells or cells):
        raise InputError("--no-decode and --cells contradict each other.", "Give one of them.")
    found = files.FileList(paths, shared.matrix if shared.file.is_file() else None, shard or (1, 1))
    progress, chosen = output.progress(), None
    if in_cells or cells:
        from harness.check.cells import Cells

        chosen = Cells(shared.matrix(), cells, shared.engine, progress)
    report = scan.check(found, not no_decode, chosen, progress)
    if shared.json:
        output.print_json(report)
    else:
        print("\n".join(terminal.render(report)))
    return int(bool(report["problems"]))
