"""Profile the blocks of a case with py-spy, which runs as a child of the case's process."""

from __future__ import annotations

import ctypes
import json
import mmap
import os
import re
import signal
import subprocess
import tempfile
import time
from functools import lru_cache
from os.path import basename
from typing import Callable, NamedTuple, Sequence

from .. import OWN_FILES
from ..formats.elf import mapped_files
from ..protocol.failures import Failure
from ..protocol.timing import Sampling, StackProfile

# The profile is cut into this many periods. Their spread shows how far it can be trusted.
PERIODS = 10
_BLOCKS_PER_PERIOD = 4
_PR_SET_PTRACER = 0x59616D61
_LARGEST_SEARCHED = 100 << 20

# These run between the timed parts of blocks.
_UNTIMED = {os.path.join(os.path.dirname(__file__), name) for name in ("heap.py", "meter.py")}
_STANDARD = re.compile(r"^<frozen |/lib(64)?/python3[\d.]*t?/(?!(site|dist)-packages/)")
_SYSTEM = re.compile(
    r"(^|/)(\?|\[\w+\]|python[\d.]*|(libpython|ld-|lib(c|m|pthread|gcc_s)[.-])[^/]*)$"
)
_WAITING = re.compile(r"/python3[\d.]*t?/(threading|queue|selectors|multiprocessing|concurrent)\b")
_SHARED_OBJECT = re.compile(r"\.so(\.[\d.]+)?$")
# These run as a part of the function that holds them.
_INLINE = re.compile(r"<(genexpr|listcomp|setcomp|dictcomp)>$")
_COMPILER_SUFFIX = re.compile(r"(\.(constprop|isra|part|cold|lto_priv)(\.\d+)?)+$")


class Frame(NamedTuple):
    """A frame as py-spy names it. `file` is a source file, or else the shared object."""

    name: str
    file: str


Thread = Sequence[Sequence[Frame]]


def profile(block: Callable[[], object], how: Sampling) -> StackProfile:
    """Run whole blocks for about `how["seconds"]`, and return where their time went."""
    # With Yama, as on Ubuntu, a process may otherwise trace only its own descendants.
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(os.getpid()), 0, 0, 0)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        path = os.path.join(folder, "profile.json")
        command = [how["py_spy"], "record", f"--pid={os.getpid()}", f"--rate={how['rate']}"]
        command += ["--native", "--idle", "--subprocesses", "--nolineno", "--full-filenames"]
        command += ["--format=speedscope", f"--output={path}"]
        spy = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            # It prints its first line when it has attached.
            while spy.poll() is None and not os.fstat(log.fileno()).st_size:
                time.sleep(0.02)
            blocks = _sampled(block, how["seconds"]) if spy.poll() is None else 0
        finally:
            spy.send_signal(signal.SIGINT)
        if spy.wait() or not blocks:
            log.seek(0)
            raise Failure(" ".join(log.read().decode(errors="replace").split())[-300:])
        main, others = _read(path)
    return summarize(main, others, PERIODS if blocks >= PERIODS * _BLOCKS_PER_PERIOD else 1)


def _sampled(block: Callable[[], object], seconds: float) -> int:
    """Run blocks, and count them. Only the samples that hold this function's frame are kept."""
    blocks, end = 0, time.monotonic() + seconds
    while time.monotonic() < end:
        block()
        blocks += 1
    return blocks


def _read(path: str) -> tuple[Thread, list[Thread]]:
    """Return the samples of the thread that ran the blocks, and those of each other thread."""
    with open(path, encoding="utf-8", errors="replace") as stream:
        stored = json.load(stream)
    frames = [Frame(frame["name"], frame["file"] or "?") for frame in stored["shared"]["frames"]]
    main: Thread = []
    others: list[Thread] = []
    for thread in stored["profiles"]:
        samples = [[frames[index] for index in sample] for sample in thread["samples"]]
        if re.search(rf"Thread {os.getpid()}\b", thread["name"]):
            main = [s for s in samples if Frame(_sampled.__name__, __file__) in s]
        else:
            others.append(samples)
    return main, others


def summarize(main: Thread, others: Sequence[Thread], periods: int) -> StackProfile:
    """Count the stacks in each period. Time spent waiting for workers goes to their stacks."""
    main = [sample for sample in main if not any(f.file in _UNTIMED for f in sample)]
    counts: dict[tuple[tuple[str, str], ...], list[float]] = {}
    for period in range(periods):
        own = _part(main, period, periods)
        work = [s for thread in others for s in _part(thread, period, periods) if not _waits(s)]
        waiting = sum(map(_waits, own)) if work else 0
        weighted = [(sample, 1.0) for sample in own if not (waiting and _waits(sample))]
        weighted += [(sample, waiting / len(work)) for sample in work if waiting]
        for sample, weight in weighted:
            counts.setdefault(_stack(sample), [0.0] * periods)[period] += weight
    files = {frame.file for thread in (main, *others) for sample in thread for frame in sample}
    return {
        "stacks": [{"frames": list(stack), "samples": each} for stack, each in counts.items()],
        "stripped": sorted(
            {library_name(file) for file in files if _SHARED_OBJECT.search(file) and _bare(file)}
        ),
    }


def _part(thread: Thread, period: int, periods: int) -> Thread:
    return thread[len(thread) * period // periods : len(thread) * (period + 1) // periods]


def _waits(sample: Sequence[Frame]) -> bool:
    """Tell whether the innermost Python code is one of the standard ways to wait for others."""
    files = [frame.file for frame in sample if frame.file.endswith(".py")]
    return not files or bool(_WAITING.search(files[-1]))


def _stack(sample: Sequence[Frame]) -> tuple[tuple[str, str], ...]:
    """Name each frame's function and library. Time in a frame that is left out is its caller's."""
    stack: list[tuple[str, str]] = []
    for frame in map(_named, sample):
        if frame and frame not in stack[-1:]:
            stack.append(frame)
    return tuple(stack)


@lru_cache(maxsize=None)
def _named(frame: Frame) -> tuple[str, str] | None:
    """Leave out the probe, Python with its standard library, and the C library."""
    name, file = frame
    if file.startswith(OWN_FILES) or _STANDARD.search(file) or _SYSTEM.search(file):
        return None
    if file.endswith(".py") or file.startswith("<"):
        if _INLINE.search(name):
            return None
        _, installed, module = file.rpartition("-packages/")
        return name, module if installed else basename(file)
    library = library_name(file if _SHARED_OBJECT.search(file) else _compiled_from(basename(file)))
    return (library if name.startswith("0x") else _COMPILER_SUFFIX.sub("", name)), library


def library_name(path: str) -> str:
    """Remove what differs between two builds of a library: its hash, its version and its ABI."""
    if not _SHARED_OBJECT.search(path):
        return basename(path)
    return re.sub(r"(-[0-9a-f]{8,}\b.*|\.(cpython-|abi3|so\b).*)", "", basename(path)) + ".so"


@lru_cache(maxsize=None)
def _compiled_from(source: str) -> str:
    """Find the loaded library whose debug information names a source file."""
    sizes = {
        path: os.path.getsize(path)
        for _, _, path in mapped_files()
        if _SHARED_OBJECT.search(path) and os.path.isfile(path)
    }
    small = (
        path for path in sorted(sizes, key=sizes.__getitem__) if sizes[path] < _LARGEST_SEARCHED
    )
    names = [start + source.encode() + b"\0" for start in (b"\0", b"/")]
    return next((path for path in small if any(_holds(path, name) for name in names)), source)


def _bare(library: str) -> bool:
    """Tell whether a library has no symbol table, so that only its exports have names."""
    return os.path.isfile(library) and not _holds(library, b".symtab\0")


def _holds(path: str, text: bytes) -> bool:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return data.rfind(text) >= 0
