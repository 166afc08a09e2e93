"""Turn a command's answer into its JSON and its text. The command and `report` both use this.

A command's modules are imported only for its own answers, so that `report` starts quickly.
"""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from harness.analysis.document.build import published
from harness.analysis.document.types import Document
from harness.packages.cache import write_atomically
from harness.report.layout import terminal
from harness.report.layout.blocks import Block
from harness.results import store
from harness.results.answer import ANSWER, Answer, AnswerKind, read_answer, write_answer

if TYPE_CHECKING:
    from harness.commands.searches.results import SearchResult
    from harness.commands.tune.types import TuneKeys


def answer_json(answer: Answer, document: Document | None) -> Mapping[str, object]:
    """Return what --json prints. `document` describes the command's run; a search has none."""
    match answer.kind:
        case AnswerKind.TUNE:
            added: TuneKeys = {"tuning": answer.content}
            return {**published(_required(document)), **added}
        case AnswerKind.UPGRADE:
            from harness.commands.upgrade.results import published_keys

            return {**published(_required(document)), **published_keys(answer.content)}
        case AnswerKind.AUDIT | AnswerKind.BISECT | AnswerKind.EXPLAIN:
            return dict(answer.content)


def answer_blocks(answer: Answer, document: Document | None) -> list[Block]:
    match answer.kind:
        case AnswerKind.TUNE:
            from harness.commands.tune.text import blocks as tune_blocks

            return tune_blocks(_required(document), answer.content)
        case AnswerKind.AUDIT:
            from harness.commands.audit.text import blocks as audit_blocks

            return audit_blocks(answer.content)
        case AnswerKind.UPGRADE:
            from harness.commands.upgrade.text import blocks as upgrade_blocks

            return upgrade_blocks(_required(document), answer.content)
        case AnswerKind.BISECT:
            from harness.commands.searches.text import bisect_blocks

            return bisect_blocks(answer.content)
        case AnswerKind.EXPLAIN:
            from harness.commands.searches.text import explain_blocks

            return explain_blocks(answer.content)


def _required(document: Document | None) -> Document:
    if document is None:
        raise ValueError("its run is missing")
    return document


def stored_answer(folder: Path, document: Document | None) -> Answer | None:
    """Read the folder's answer. One that cannot be shown is reported as damaged."""

    def check(answer: Answer) -> Answer:
        try:
            json.dumps(answer.content, allow_nan=False)
            answer_json(answer, document)
            terminal.render(answer_blocks(answer, document))
        except (ArithmeticError, AssertionError, IndexError, StopIteration) as error:
            raise ValueError("its values do not fit together") from error
        return answer

    return read_answer(folder, check)


def store_search(kind: AnswerKind, result: "SearchResult", results: Path) -> Path:
    """Store a search's answer beside the page of --why, or else in a new folder of `results`."""
    if "report" in result:
        folder = Path(result["report"]).parent
    else:
        folder = store.new_folder(results, datetime.now(UTC).isoformat())
    # The answer may hold what a script printed, so it must not be committed by accident.
    write_atomically(folder / ".gitignore", f"/.gitignore\n/{ANSWER}\n".encode())
    write_answer(folder, Answer(kind, result))
    return folder
