"""An unfinished search: `search.json`, its lock, and an ordinary run for each measurement.

A search is a pure function of its measurements. So it resumes by starting over, and finding
here the ones that it has already taken.
"""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.packages.cache import Cache, digest, write_atomically
from harness.packages.locking.lock import Lock, read_lock
from harness.progress import Progress
from harness.results import store
from harness.results.run import Run

FORMAT = 1
SEARCH = "search.json"


class Search:
    def __init__(self, folder: Path, question: Mapping[str, Any]) -> None:
        self.folder = folder
        try:
            stored_format = int(json.loads((folder / SEARCH).read_bytes())["format"])
            if stored_format <= FORMAT:
                self.lock = read_lock(folder / store.LOCK)
                return
        except (OSError, ValueError, KeyError, TypeError, InputError):
            # Whatever is damaged can be measured again.
            shutil.rmtree(folder, ignore_errors=True)
            stored = {"format": FORMAT, "question": question}
            write_atomically(folder / SEARCH, json.dumps(stored, indent=1).encode())
            self.lock = Lock()
            return
        raise InputError(
            f"{folder} is from a newer imgmatrix (search format {stored_format}).",
            "Upgrade imgmatrix, or delete that folder to start the search afresh.",
        )

    def save_lock(self) -> None:
        write_atomically(self.folder / store.LOCK, self.lock.text().encode())

    def finished_run(self, name: str) -> Run | None:
        with suppress(InputError):
            run = store.read(self.folder / "runs" / name)
            return run if run.finished else None
        return None

    def new_run_folder(self, name: str) -> Path:
        self.discard_run(name)
        return self.folder / "runs" / name

    def discard_run(self, name: str) -> None:
        shutil.rmtree(self.folder / "runs" / name, ignore_errors=True)


@contextmanager
def open_search(cache: Cache, question: Mapping[str, Any], progress: Progress) -> Iterator[Search]:
    """The search for this question. It is kept if the block is left by an exception."""
    name = digest(question)
    mutex = cache.lock(f"search-{name}")
    try:
        mutex.acquire(blocking=False)
    except TimeoutError:
        progress.say("The same search is running in another process. Waiting for it to end.")
        mutex.acquire()
    try:
        search = Search(cache.folder("searches") / name, question)
        yield search
        (search.folder / SEARCH).unlink()
        shutil.rmtree(search.folder)
    finally:
        mutex.release()
