"""Store an unfinished search: `search.json`, its lock, and one run for each measurement.

A search depends only on its measurements. To resume, it starts again and reuses the stored ones.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import stored_formats
from harness.errors import DamagedFileError, InputError
from harness.packages.cache import Cache, digest, write_atomically
from harness.packages.lock.file import Lock, read_lock
from harness.progress import Progress
from harness.redaction import redact_json
from harness.results import store
from harness.results.run import Run

SEARCH = "search.json"


class StoredSearch:
    def __init__(self, folder: Path, key: object) -> None:
        self.folder = folder
        with suppress(OSError, DamagedFileError):
            stored_formats.SEARCH.read(folder / SEARCH, dict)
            self.lock = read_lock(folder / store.LOCK)
            return
        # The search is new, damaged or too old.
        shutil.rmtree(folder, ignore_errors=True)
        stored = {"format": stored_formats.SEARCH.number, "question": redact_json(key)}
        write_atomically(folder / SEARCH, json.dumps(stored, indent=1).encode())
        self.lock = Lock()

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
def open_search(cache: Cache, key: object, progress: Progress) -> Iterator[StoredSearch]:
    """Open the search that `key`, a JSON value, names. Delete it unless the block raises."""
    name = digest(key)
    mutex = cache.lock(f"search-{name}")
    try:
        mutex.acquire(blocking=False)
    except TimeoutError:
        progress.say("The same search is running in another process. Waiting for it to end.")
        mutex.acquire()
    try:
        search = StoredSearch(cache.folder("searches") / name, key)
        yield search
        (search.folder / SEARCH).unlink()
        shutil.rmtree(search.folder)
    finally:
        mutex.release()
