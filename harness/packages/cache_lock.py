"""Lock a cache while it is in use. The first user removes what killed processes left behind."""

import os
import shutil
import sys
import threading
from pathlib import Path

from harness.errors import Error

# The descriptor of each cache's lock. The system releases it however this process ends.
_held: dict[Path, int] = {}
_mutex = threading.Lock()


def hold(root: Path, exclusive: bool = False) -> None:
    """Take a shared or an exclusive lock on the cache, until this process ends."""
    with _mutex:
        if sys.platform == "win32" or (root in _held and not exclusive):
            return
        import fcntl

        if root not in _held:
            (root / "mutex").mkdir(exist_ok=True)
            _held[root] = os.open(root / "mutex/in-use", os.O_RDWR | os.O_CREAT)
        try:
            fcntl.flock(_held[root], fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if exclusive:
                raise Error(
                    f"Another imgmatrix is using the cache at {root}.", "Prune when it has ended."
                ) from None
        except OSError:
            return  # Some clusters' file systems have no locks, so nothing is known to be idle.
        else:
            for path in (*root.glob("scratch/*"), *root.glob("*/*.partial")):
                shutil.rmtree(path, ignore_errors=True)
        if not exclusive:
            fcntl.flock(_held[root], fcntl.LOCK_SH)
