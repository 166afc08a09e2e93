"""Analyse a stored run, and write its summary and its page. Commands that measure end here."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from harness.analysis.document.summary import summarize
from harness.analysis.document.types import Document
from harness.analysis.gate import regressions
from harness.analysis.outputs import stored as differences
from harness.analysis.run import RunAnalysis
from harness.errors import InputError
from harness.matrix.model import results_beside
from harness.packages.cache import write_atomically
from harness.progress import Progress
from harness.report import formats
from harness.results import store
from harness.results.answer import ANSWER
from harness.results.run import Run
from harness.results.summary import SUMMARY, write_summary

PAGE = "report.html"


@dataclass(frozen=True)
class Report:
    analysis: RunAnalysis
    document: Document

    @property
    def failed(self) -> bool:
        return regressions.is_wrong(self.document)

    def render(self, name: str) -> str:
        return formats.render(name, self.analysis, self.document)


def read_report(folder: Path | None, matrix_file: Path, threshold: float | None) -> Report:
    """Analyse the run in the folder, or else the latest run of the matrix."""
    analysis = RunAnalysis(store.read(folder or results_beside(matrix_file)), threshold)
    report = Report(analysis, regressions.gated_document(analysis))
    page = analysis.run.folder / PAGE
    if page.is_file():
        report.document["html"] = str(page)
    return report


def write_files(run: Run) -> Report:
    """Write the run's summary and its page."""
    analysis = RunAnalysis(run)
    report = Report(analysis, regressions.gated_document(analysis))
    report.document["html"] = str(run.folder / PAGE)
    write_summary(run.folder, summarize(run, report.document))
    write_report(run.folder / PAGE, report.render(formats.HTML))
    return report


def finish(run: Run, progress: Progress) -> Report:
    progress.say(f"The run is in {run.folder}")
    return write_files(run)


def keep_run(run: Run, folder: Path | None, results: Path) -> Run:
    """Copy a run from a scratch folder to `folder`, or else to a new folder of `results`."""
    check_free(folder)
    folder = folder or store.new_folder(results, run.plan.created)
    shutil.copytree(run.folder, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    return store.read(folder)


def check_free(folder: Path | None) -> None:
    """Raise if a new run in this folder would overwrite something."""
    if folder:
        store.check_free(folder)
        for name in (PAGE, SUMMARY, ANSWER):
            if (folder / name).exists():
                raise InputError(f"{folder} already holds a {name}.", "Give -o a new folder.")


def write_report(file: Path, text: str) -> None:
    stored = (store.PLAN, store.EVENTS, store.LOCK, store.FORMER_LOCK, SUMMARY, differences.FILE)
    if file.name in (*stored, ANSWER) and file.exists():
        raise InputError(
            f"{file} belongs to a stored run, and would be lost.", "Give -o another name."
        )
    try:
        write_atomically(file, text.encode())
    except (PermissionError, FileExistsError, FileNotFoundError, NotADirectoryError) as error:
        raise InputError(
            f"Cannot write {file}: {error.strerror}.", "Give -o a file in a folder you can write."
        ) from None
