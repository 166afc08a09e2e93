"""Read what `report` shows: a stored run, the answer of the command that made it, or both."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.analysis.document.build import published
from harness.analysis.document.types import Document
from harness.commands.answers import answer_blocks, answer_json, stored_answer
from harness.commands.finish import PAGE, Report, read_report, write_report
from harness.errors import InputError
from harness.matrix.model import results_beside
from harness.redaction import redact_json
from harness.report import formats
from harness.report.layout.blocks import Block
from harness.report.run import text
from harness.results.answer import Answer, find_search, holds_answer, write_answer


@dataclass(frozen=True)
class StoredReport:
    """A search has only an answer, and `run` has only a report."""

    report: Report | None
    answer: Answer | None

    @property
    def _document(self) -> Document | None:
        return self.report.document if self.report else None

    def json(self) -> Mapping[str, object]:
        if self.answer:
            return answer_json(self.answer, self._document)
        assert self.report
        return published(self.report.document)

    @property
    def _answer_blocks(self) -> list[Block]:
        return answer_blocks(self.answer, self._document) if self.answer else []

    def for_terminal(self, whole: bool) -> list[Block]:
        """Return what the command printed. With `whole`, the run's whole report follows."""
        if self.report and (whole or not self.answer):
            return [*self._answer_blocks, *text.for_terminal(self.report.document, whole)]
        return self._answer_blocks

    def render(self, name: str) -> str:
        if name == formats.JSON:
            return json.dumps(self.json(), indent=1, allow_nan=False) + "\n"
        if report := self.report:
            return formats.render(name, report.analysis, report.document, self._answer_blocks)
        if name not in formats.FOR_PEOPLE:
            raise InputError(
                f"The answer of a search has no {name} format.",
                "Use the format terminal, markdown, html or json.",
            )
        return formats.render_blocks(name, self._answer_blocks)


def store_with_run(answer: Answer, report: Report) -> None:
    """Store the answer in the run's folder, and put it at the top of the run's page."""
    folder = report.analysis.run.folder
    write_answer(folder, answer)
    shown = Answer(answer.kind, redact_json(answer.content))
    write_report(folder / PAGE, StoredReport(report, shown).render(formats.HTML))


def read_stored(
    path: Path | None, matrix_file: Path, threshold: float | None, say: Callable[[str], None]
) -> StoredReport:
    """Read the folder at `path`, or else the latest run of the matrix."""
    search = find_search(path or results_beside(matrix_file))
    if search and (answer := stored_answer(search, None)):
        if threshold is not None:
            raise InputError(
                f"{search} holds the answer of a search, which cannot be judged again.",
                f"Drop --threshold, or repeat the {answer.kind} with it.",
            )
        return StoredReport(None, answer)
    report = read_report(path, matrix_file, threshold)
    run = report.analysis.run
    if holds_answer(run.folder) and report.analysis.threshold != run.plan.threshold:
        say("The stored answer rests on another threshold, so only the run's report is shown.")
        return StoredReport(report, None)
    return StoredReport(report, stored_answer(run.folder, report.document))
