"""Print the answer on standard output, and progress and messages on standard error."""

import json
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.progress import Advance, Progress
from harness.redaction import redact, redact_json
from harness.words import printable

if TYPE_CHECKING:
    from harness.analysis.document.types import Document
    from harness.commands.finish import Report
    from harness.report.layout.blocks import Block
    from harness.results.answer import Answer

LINE_SECONDS = 15


def _safe(text: str) -> str:
    return printable(redact(text))


def say(message: str) -> None:
    print(_safe(message), file=sys.stderr, flush=True)


def print_text(*lines: str) -> None:
    """Print an answer that is only a few statements, each on one line."""
    from harness.report.layout.blocks import Paragraph

    print_blocks([Paragraph(line, one_line=True) for line in lines], colour=False)


def print_json(document: Mapping[str, object]) -> None:
    print(json.dumps(redact_json(document), indent=1, allow_nan=False), flush=True)


def print_blocks(blocks: Sequence["Block"], colour: bool = True) -> None:
    from harness.report.layout import terminal

    if not colour:
        return print(_safe(terminal.render(blocks)), end="")
    from rich.console import Console
    from rich.text import Text

    lines = []
    for line in terminal.styled_lines(blocks):
        plain = terminal.plain(line)
        redacted = redact(plain)
        lines.append(Text.assemble(*line) if redacted == plain else Text(redacted))
    Console(highlight=False).print(Text("\n").join(lines), soft_wrap=True)


def print_answer(document: Mapping[str, object], blocks: Sequence["Block"], as_json: bool) -> None:
    return print_json(document) if as_json else print_blocks(blocks)


def print_command_answer(answer: "Answer", document: "Document | None", as_json: bool) -> None:
    from harness.commands.answers import answer_blocks, answer_json

    if as_json:
        print_json(answer_json(answer, document))
    else:
        print_blocks(answer_blocks(answer, document))


def store_and_print(answer: "Answer", report: "Report", as_json: bool) -> None:
    """End a command that has made a run. `report` prints the same again."""
    from harness.commands.finish import PAGE
    from harness.commands.report import store_with_run

    store_with_run(answer, report)
    print_command_answer(answer, report.document, as_json)
    print_page_path(report.analysis.run.folder / PAGE, as_json)


def print_run(document: "Document", as_json: bool) -> None:
    from harness.analysis.document.build import published
    from harness.report.run import text

    if as_json:
        print_json(published(document))
    else:
        print_blocks(text.for_terminal(document))


def print_page_path(page: Path, as_json: bool) -> None:
    near = page.relative_to(Path.cwd()) if page.is_relative_to(Path.cwd()) else page
    (say if as_json else click.echo)(f"Report: {click.format_filename(near)}")


def progress() -> Progress:
    return Bars() if sys.stderr.isatty() else LineProgress()


class LineProgress(Progress):
    """Show progress in a log: one line when a task starts, and more while it lasts."""

    def say(self, message: str) -> None:
        say(message)

    @contextmanager
    def task(self, title: str, total: float | None = None) -> Iterator[Advance]:
        say(f"{title} ...")
        start, done, ended = time.monotonic(), 0.0, threading.Event()

        def advance(amount: float) -> None:
            nonlocal done
            done += amount

        def report() -> None:
            while not ended.wait(LINE_SECONDS):
                share = f"{min(1, done / total):.0%}, " if total else ""
                say(f"{title}: {share}{time.monotonic() - start:.0f} s")

        threading.Thread(target=report, daemon=True).start()
        try:
            yield advance
        finally:
            ended.set()


class Bars(Progress):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            # Drawing takes CPU from what is being measured.
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
        )

    def say(self, message: str) -> None:
        self._bars.console.print(_safe(message), markup=False, highlight=False, soft_wrap=True)

    @contextmanager
    def task(self, title: str, total: float | None = None) -> Iterator[Advance]:
        start = time.monotonic()
        task = self._bars.add_task(_safe(title), total=total)
        self._bars.start()
        try:
            yield lambda amount: self._bars.advance(task, amount)
        finally:
            self._bars.remove_task(task)
            if not self._bars.tasks:
                self._bars.stop()
        self.say(f"{title}: {time.monotonic() - start:.0f} s")
