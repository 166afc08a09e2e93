"""How the commands show a run, and how `run` and `merge` end."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import output
from harness.cli.options import Shared
from harness.errors import InputError
from harness.report import formats

if TYPE_CHECKING:
    from harness.analysis.document.build import Document
    from harness.analysis.run import RunAnalysis
    from harness.results.run import Run

PAGE = "report.html"


def conclude(shared: Shared, run: "Run") -> int:
    """Write the run's page and summary, settle an upgrade, print it, and give the exit status."""
    from harness.analysis.run import RunAnalysis
    from harness.analysis.summary import summarize
    from harness.gate import regressions
    from harness.gate.regressions import gated_document
    from harness.results.summary import write_summary
    from harness.runner.locks import finish_upgrade

    analysis, page = RunAnalysis(run), run.folder / PAGE
    found = {**gated_document(analysis), "html": str(page)}
    output.say(f"The run is in {run.folder}")
    write_summary(run.folder, summarize(run, found))
    write(page, formats.render(formats.HTML, analysis, found))
    if run.plan.upgrade and run.plan.shard is None and shared.file.is_file():
        output.say(finish_upgrade(run, found["gate"]["passed"], shared.file.with_suffix(".lock")))
    show(formats.JSON if shared.json else formats.TERMINAL, analysis, found)
    name_page(shared, page)
    return int(regressions.is_wrong(run.plan, found))


def check_free(folder: Path) -> None:
    from harness.results import store

    store.check_free(folder)
    if (folder / PAGE).exists():
        raise InputError(f"{folder} already holds a run's {PAGE}.", "Give -o a new folder.")


def show(name: str, analysis: "RunAnalysis", document: "Document") -> None:
    from harness.analysis.document.build import published
    from harness.report import terminal

    if name == formats.TERMINAL:
        output.print_lines(terminal.render(document))
    elif name == formats.JSON:
        output.print_json(published(document))
    else:
        # These formats are UTF-8, whatever the locale.
        click.echo(formats.render(name, analysis, document).encode(), nl=False)


def name_page(shared: Shared, page: Path) -> None:
    near = page.relative_to(Path.cwd()) if page.is_relative_to(Path.cwd()) else page
    (output.say if shared.json else click.echo)(f"Report: {click.format_filename(near)}")


def write(file: Path, text: str) -> None:
    from harness.results import store, summary

    stored = (store.PLAN, store.EVENTS, store.LOCK, store.FORMER_LOCK, summary.SUMMARY)
    if file.name in stored and file.exists():
        raise InputError(f"{file} is not a report, and would be lost.", "Give -o another name.")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    except (PermissionError, FileExistsError, FileNotFoundError, NotADirectoryError) as error:
        raise InputError(
            f"Cannot write {file}: {error.strerror}.", "Give -o a file in a folder you can write."
        ) from None
    except OSError as error:
        raise OSError(error.errno, error.strerror, file) from None
