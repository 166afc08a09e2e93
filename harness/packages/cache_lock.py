"""Who is at work in a cache. Whoever finds it idle clears away what killed processes left."""

import os
import shutil
import sys
import threading
from pathlib import Path

from harness.errors import Error

# By cache, a descriptor whose lock lasts until this process ends, however it ends.
_held: dict[Path, int] = {}
_mutex = threading.Lock()


def hold(root: Path, alone: bool = False) -> None:
    """Share the cache with other processes from now on, or have it alone."""
    with _mutex:
        if sys.platform == "win32" or (root in _held and not alone):
            return
        import fcntl

        if root not in _held:
            (root / "mutex").mkdir(exist_ok=True)
            _held[root] = os.open(root / "mutex/in-use", os.O_RDWR | os.O_CREAT)
        try:
            fcntl.flock(_held[root], fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if alone:
                raise Error(
                    f"Another imgmatrix is using the cache at {root}.", "Prune when it has ended."
                ) from None
        except OSError:
            return  # Some clusters' file systems have no locks, so nothing is known to be idle.
        else:
            for path in (*root.glob("scratch/*"), *root.glob("*/*.partial")):
                shutil.rmtree(path, ignore_errors=True)
        if not alone:
            fcntl.flock(_held[root], fcntl.LOCK_SH)
