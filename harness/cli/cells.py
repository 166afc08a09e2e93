"""The commands that work on cells: `list`, `build`, `shell`, `export` and `prune`.

Each imports what it needs itself, so that `list` and `--help` start at once.
"""

import shlex
from dataclasses import asdict
from pathlib import Path

import click

from harness.cli import output
from harness.cli.options import Shared, cell_option, shared_options
from harness.errors import BuildError
from harness.words import count, printable


@click.command("list")
@shared_options
@cell_option
@click.option("--cases", "show_cases", is_flag=True, help="Show the cases instead.")
def list_cells(shared: Shared, cells: tuple[str, ...], show_cases: bool) -> None:
    """Show the cells, and the combinations that cannot exist."""
    from harness.engines.host import cpus
    from harness.matrix.cases import all_cases
    from harness.matrix.selection import select_cells
    from harness.packages.locking.lock import read_lock

    matrix = shared.matrix()
    matrix = read_lock(matrix.lock_path).narrow(matrix)
    chosen = select_cells(matrix, cells) if cells else matrix.cells
    baseline = matrix.named_baseline or next(iter(matrix.cells), None)
    cases = all_cases(matrix, len(cpus()))
    if shared.json:
        impossible = [
            {"id": c.id, "axes": c.axes, "reason": r} for c, r in matrix.impossible.items()
        ]
        return output.print_json(
            {
                "baseline": baseline and baseline.id,
                "cells": [{"id": cell.id, "axes": cell.axes} for cell in chosen],
                "impossible": impossible,
                "cases": [{"id": case.id, "tier": case.tier.name.lower()} for case in cases],
            }
        )
    if show_cases:
        notes = ("--quick and the default run", "the default run", "--full")
        lines = [f"{case.id:<48} {notes[case.tier]}" for case in cases]
    else:
        lines = [cell.id + ("  (baseline)" if cell == baseline else "") for cell in chosen]
        lines += ["", "These cannot exist:"] if matrix.impossible else []
        lines += [f"  {cell.id}\n      {reason}" for cell, reason in matrix.impossible.items()]
    print(printable("\n".join(lines)))


@click.command()
@shared_options
@cell_option
def build(shared: Shared, cells: tuple[str, ...]) -> int:
    """Build the cells and prove what each one loads. After that, a run needs no network."""
    from harness.analysis.document.build import cell_row
    from harness.engines.host import cpus
    from harness.matrix.cases import all_cases
    from harness.matrix.selection import select_cells
    from harness.report import terminal
    from harness.results.run import FAILED, MISMATCH
    from harness.runner.builder import CellBuilder
    from harness.runner.prove import prove_all
    from harness.runner.run import build_matrix

    matrix = shared.matrix()
    select_cells(matrix, cells)
    builder = CellBuilder(shared.engine, output.progress())
    job = build_matrix(matrix, cells, builder)
    builder.folders(all_cases(matrix, len(cpus())), job.lock)
    outcomes = prove_all(job.built, builder.cache, builder.progress)
    rows = [cell_row(item.planned, outcomes[item.cell.id]) for item in job.built]
    document = {"engine": builder.engine.name, "cells": rows}
    if shared.json:
        output.print_json(document)
    else:
        output.print_lines(terminal.render_cells(rows))
    return int(any(row["status"] in (FAILED, MISMATCH) for row in rows))


@click.command(context_settings={"ignore_unknown_options": True})
@shared_options
@click.argument("cell")
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def shell(shared: Shared, cell: str, command: tuple[str, ...]) -> int:
    """Open a shell in CELL, or run `-- COMMAND` there. In Docker this folder is read-only."""
    from harness.engines.target import Launch, Mount
    from harness.matrix.selection import one_cell
    from harness.runner.builder import CellBuilder
    from harness.runner.run import build_matrix

    matrix = shared.matrix()
    chosen = one_cell(matrix, cell)
    builder = CellBuilder(shared.engine, output.progress())
    (built,) = build_matrix(matrix, [chosen.id], builder, keep_baseline=False).built
    if built.runtime is None:
        raise BuildError(f"{chosen.id} cannot be opened: {built.reason}")
    usual = ["sh"] if chosen.image else ["bash", "--norc"]
    launch = Launch(command or usual, [Mount("here", Path.cwd())], chosen.environment)
    return built.runtime.target.shell(launch)


@click.command()
@shared_options
@click.argument("cell")
@click.option(
    "--base", metavar="IMAGE", help="Build on this image, which needs glibc 2.28 or newer."
)
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where to write. The default is export/CELL beside the matrix.",
)
def export(shared: Shared, cell: str, base: str | None, folder: Path | None) -> None:
    """Write CELL as a Dockerfile and its context. Plain `docker build` rebuilds it."""
    from harness.engines.docker.export import Export
    from harness.matrix.selection import one_cell
    from harness.runner.builder import CellBuilder
    from harness.runner.locks import lock_matrix

    matrix = shared.matrix()
    chosen = one_cell(matrix, cell)
    plan = Export(chosen, base, folder or shared.file.parent / "export" / chosen.id)
    builder = CellBuilder(shared.engine, output.progress())
    locked = lock_matrix(matrix, builder.cache, builder.progress)
    locked.save()
    plan.write(locked.recipe(one_cell(locked.matrix, chosen.id)), builder.engine)
    if shared.json:
        output.print_json({"cell": chosen.id, "folder": str(plan.folder)})
    else:
        print(f"Build it with: docker build -t my-stack {shlex.quote(str(plan.folder))}")


@click.command()
@shared_options
@click.option("--unused", is_flag=True, help="Keep what the matrix file needs.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
def prune(shared: Shared, unused: bool, dry_run: bool) -> None:
    """Remove imgmatrix's own images and cache. Runs and locks stay."""
    from harness.runner.prune import prune

    pruned = prune(shared.engine, shared.matrix() if unused else None, dry_run, output.progress())
    if shared.json:
        return output.print_json(asdict(pruned))
    for image, reason in pruned.kept_images.items():
        print(f"Kept {image}: {reason}")
    print(
        f"{'Would remove' if dry_run else 'Removed'} {count(len(pruned.images), 'image')} "
        f"and {pruned.cache_bytes / 1e6:,.0f} MB of cache."
    )


COMMANDS = (list_cells, build, shell, export, prune)
