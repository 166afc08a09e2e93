"""End `run` and `merge`: join the parts of a run, and move the lock if an upgrade passed."""

from collections.abc import Sequence
from pathlib import Path

from harness.analysis.outputs import stored as differences
from harness.commands.finish import Report, check_free, finish
from harness.matrix.model import results_beside
from harness.packages.cache import digest, write_atomically
from harness.packages.lock.file import read_lock
from harness.progress import Progress
from harness.results import merge, store
from harness.results.run import Run
from harness.stored_formats import lock_texts


def merge_parts(parts: Sequence[Path], folder: Path | None, matrix_file: Path) -> Run:
    runs = merge.checked_parts(parts)
    check_free(folder)
    folder = folder or store.new_folder(results_beside(matrix_file), runs[0].plan.created)
    stored = {key: found for run in runs for key, found in differences.read(run.folder).items()}
    differences.write(folder, stored)
    return merge.merge(runs, folder)


def finish_run(run: Run, matrix_file: Path, progress: Progress) -> Report:
    report = finish(run, progress)
    gate = report.document["gate"]
    # One shard cannot tell whether the others passed.
    moves_lock = run.plan.upgrade and not run.plan.against and run.plan.shard is None
    if gate and moves_lock and matrix_file.is_file():
        progress.say(finish_upgrade(run, gate["passed"], matrix_file.with_suffix(".lock")))
    return report


def lock_digest(path: Path) -> str:
    return digest(read_lock(path).text())


def finish_upgrade(run: Run, passed: bool, path: Path) -> str:
    """Replace the lock file with the run's if the gate passed. Return what was done."""
    new = read_lock(run.folder / store.LOCK)
    if not passed:
        return f"The gate failed, so {path} stays as it was."
    if new == read_lock(path):
        return f"{path} is up to date."
    if run.plan.replaces not in map(digest, lock_texts(read_lock(path).text())):
        return f"{path} is not the lock that the run began with, so it stays as it is."
    write_atomically(path, new.text().encode())
    return f"The gate passed, so {path} has moved."
