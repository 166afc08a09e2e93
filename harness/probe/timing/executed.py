"""Find the native objects and the Python files that a piece of work executes."""

from __future__ import annotations

import ctypes
import gc
import hashlib
import mmap
import multiprocessing
import os
import re
import sys
import sysconfig
import tempfile
import threading
from types import FrameType
from typing import Callable, NamedTuple

from .. import OWN_FILES
from ..proof.libraries import installed, jpeg_label
from ..protocol.cases import CodeFile, Executed, Identify

_MAPPING = re.compile(
    r"^([0-9a-f]+)-([0-9a-f]+) ..x. \S+ \S+ \S+ +(/.*)$"
    r"[\s\S]*?^Rss: +(\d+)[\s\S]*?^Anonymous: +(\d+)",
    re.MULTILINE,
)


class _Mapping(NamedTuple):
    start: int
    size: int
    path: str
    resident: bool
    modified: bool


def trace(work: Callable[[], object]) -> Executed:
    """Run `work`, and list what it executed. It should have run before, to finish its imports.

    The pages of all native code are dropped first. Only code that runs is read back in.
    """
    gc.disable()  # A collection calls into the library of every object that it visits.
    forks: list[None] = []
    os.register_at_fork(before=lambda: forks.append(None))
    seen: set[str] = set()
    # A file, so that forked processes add to it too.
    with tempfile.TemporaryFile("a+b", buffering=0) as log:

        def note(frame: FrameType, event: str, argument: object) -> None:
            if frame.f_code.co_filename not in seen:
                seen.add(frame.f_code.co_filename)
                log.write(os.fsencode(frame.f_code.co_filename) + b"\0")

        dropped = _drop_code_pages()
        threading.setprofile(note)
        sys.setprofile(note)
        try:
            work()
        finally:
            sys.setprofile(None)
        pids = [os.getpid(), *(child.pid for child in multiprocessing.active_children())]
        native = {each.path for pid in pids for each in _mappings(pid) if each.resident}
        log.seek(0)
        # Names such as <frozen os> and <string> are code that one of the listed files holds.
        python = {os.fsdecode(name) for name in log.read().split(b"\0") if name[:1] not in b"<"}
    files = {os.path.realpath(path) for path in native | python}
    # A kernel that does not count pages shows not even the interpreter.
    counted = dropped and any("python" in os.path.basename(path) for path in native)
    return {
        # Our own files are the same in every cell of a run.
        "files": sorted(path for path in files if not path.startswith(OWN_FILES)),
        "complete": counted and not forks,
    }


def _mappings(pid: int | None) -> list[_Mapping]:
    try:
        with open(f"/proc/{pid}/smaps", errors="surrogateescape") as smaps:
            rows = _MAPPING.findall(smaps.read())
    except OSError:
        return []
    return [
        _Mapping(int(start, 16), int(end, 16) - int(start, 16), path, rss != "0", own != "0")
        for start, end, path, rss, own in rows
    ]


def _drop_code_pages() -> bool:
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    # Code that was patched in memory must stay. It then counts as executed.
    clean = [each for each in _mappings(os.getpid()) if not each.modified]
    return not any(madvise(each.start, each.size, mmap.MADV_DONTNEED) for each in clean)


def identify(how: Identify) -> dict[str, CodeFile]:
    """Name the packages that own each file, and hash the files that are asked for."""
    owners = {
        os.path.realpath(str(distribution.locate_file(top))): name
        for name, distribution in reversed(installed())
        for top in set(re.findall(r"(?m)^\w[^/,\n]*", distribution.read_text("RECORD") or ""))
        or (distribution.read_text("top_level.txt") or "").split()
    }
    hashed = set(how["hashed"])
    return {
        path: {
            "packages": _packages(path, owners),
            "sha256": _sha256(path) if path in hashed else None,
        }
        for path in how["files"]
    }


def _packages(path: str, owners: dict[str, str]) -> list[str]:
    found = [name for top, name in owners.items() if (path + os.sep).startswith(top + os.sep)]
    name = os.path.basename(path)
    # conda keeps these libraries outside site-packages, and a wheel may bundle a libjpeg.
    if name.startswith(("libtorch.", "libtorch_", "libc10")):
        found.append("torch")
    elif name.startswith("libjpeg"):
        with open(path, "rb") as library:
            found += (jpeg_label(library.read()) or "").split()[:1]
    elif os.path.dirname(path) == os.path.realpath(sysconfig.get_path("stdlib")) or re.match(
        r"(lib)?python\d", name
    ):
        found.append("python")
    return found


def _sha256(path: str) -> str | None:
    digest = hashlib.sha256()
    try:
        with open(path, "rb") as stream:
            while chunk := stream.read(1 << 20):
                digest.update(chunk)
    except OSError:
        return None
    return digest.hexdigest()
