"""Set the number of threads of every library that this process has loaded."""

from __future__ import annotations

import ctypes
import itertools
import os
import re
import sys

_POOLS = re.compile(r"/\S*/lib[\w-]*(?:omp|openblas)[^/\n]*\.so[^/\n]*$", re.MULTILINE)
_OPENBLAS = (("", "scipy_"), ["openblas_set_num_threads"], ("", "64_"))
_SETTERS = ("omp_set_num_threads", *map("".join, itertools.product(*_OPENBLAS)))


def set_threads(count: int) -> None:
    """Do what OMP_NUM_THREADS, torch.set_num_threads and cv2.setNumThreads do together."""
    os.environ["OMP_NUM_THREADS"] = str(count)
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = set(_POOLS.findall(maps.read()))
    for library in map(ctypes.CDLL, filter(os.path.isfile, paths)):
        for name in _SETTERS:
            if hasattr(library, name):
                getattr(library, name)(count)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(count)
    if "cv2" in sys.modules:
        sys.modules["cv2"].setNumThreads(count)
