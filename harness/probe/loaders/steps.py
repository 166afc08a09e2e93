"""Find where a sample's time goes: reading, decoding, each transform by name, and collating.

A profiler's hook gives each call a step. Most calls stay in the step of their caller.
"""

from __future__ import annotations

import collections
import enum
import re
import sys
import sysconfig
import time
from types import CodeType, FrameType
from typing import Any, Collection, NamedTuple

from .. import OWN_FILES
from ..catalog.decoders import DECODERS
from ..protocol.loaders import COLLATING, DECODING, OTHER, READING, LoaderStep

# A function with less of the time joins `other`. A transform is always listed.
LEAST_SHARE = 0.01
_INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    OWN_FILES,
    "<frozen",
)
# These are matched against `module.function`.
_READS = re.compile(
    r"(_?io|builtins|posix|os|BufferedReader|FileIO|TextIOWrapper|mmap)"
    r"\.(open|read\w*|pread|seek|close|l?stat|listdir|scandir)$"
    r"|(tarfile|zipfile|gzip|_?socket|ssl|http|urllib3?|requests|fsspec|h5py|lmdb)\."
    r"|webdataset\.(tariterators|gopen|cache)\.|torchvision\.io\.image\.read_file$"
    r"|pathlib\S*\.read_\w+$|numpy\S*\.(load|fromfile)$|torch\.serialization\.load$"
)
_OTHER_DECODERS = r"(webdataset\.autodecode|turbojpeg|imageio|tifffile|skimage\.io)\."
_DECODES = re.compile(
    "|".join([_OTHER_DECODERS, *(each.calls for each in DECODERS.values() if each.calls)])
)
# What calls the transforms, and is none itself.
_PLUMBING = re.compile(
    r"(torch\.(utils|nn\.modules\.(module|container)|autograd|_ops)|torchvision\.datasets"
    r"|webdataset|torchdata|timm\.data\.(loader|dataset|readers)|_imgmatrix|\w*\.?multiscale)\."
    r"|.*\.(__getitems?__|__iter__|__next__|<\w+comp>|<genexpr>)$"
)
_ABOUT_READING = re.compile(r"(^|_)(read|load|fetch|open|download|storage|get)", re.IGNORECASE)
_WAITS = ("time.sleep", "select.select", "poll.poll")
_GENERATOR = 0x20


class _Role(enum.Enum):
    # What it calls may be a step: from the user's code, anything may.
    PLUMBING = enum.auto()
    USER = enum.auto()
    # What it calls is a transform.
    LIST = enum.auto()
    # A function of the user's, which may call further ones.
    FUNCTION = enum.auto()
    # All that it calls belongs to it, except for reading and decoding.
    TRANSFORM = enum.auto()
    CLOSED = enum.auto()


class _Place(NamedTuple):
    step: str
    role: _Role


class _Code(NamedTuple):
    name: str
    # `reading`, `decoding` or `collating`, if the name tells.
    step: str | None
    is_users: bool
    is_plumbing: bool


class Profiler:
    def __init__(self, collators: Collection[Any]) -> None:
        """`collators` are the functions that make batches, whatever their names."""
        self._collators = {_code_of(function) for function in collators}
        self._seconds: dict[str, float] = collections.defaultdict(float)
        self._stack = [_Place(OTHER, _Role.PLUMBING)]
        self._codes: dict[CodeType, _Code] = {}
        self._native: dict[tuple[Any, ...], tuple[str, str | None]] = {}
        self._listed = {READING, DECODING, COLLATING}

    def __enter__(self) -> None:
        self._since = time.perf_counter()
        sys.setprofile(self._on_event)

    def __exit__(self, *details: object) -> None:
        sys.setprofile(None)

    def steps(self, samples: int) -> list[LoaderStep]:
        """Return the steps in the order in which they first ran."""
        least, found = LEAST_SHARE * sum(self._seconds.values()), {}
        other = self._seconds.get(OTHER, 0.0)
        first = {READING: -2, DECODING: -1, COLLATING: 1}
        for name in (name for name in self._seconds if name != OTHER):
            if name in self._listed or self._seconds[name] >= least:
                found[name] = self._seconds[name]
            else:
                other += self._seconds[name]
        ordered = [*sorted(found.items(), key=lambda it: first.get(it[0], 0)), (OTHER, other)]
        return [LoaderStep(name=name, seconds=seconds / samples) for name, seconds in ordered]

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        caller = self._stack[-1]
        self._seconds[caller.step] += time.perf_counter() - self._since
        if event == "call":
            self._stack.append(self._of_call(frame, caller))
        elif event == "c_call":
            self._stack.append(self._of_native(argument, caller))
        elif len(self._stack) > 1:
            self._stack.pop()
        self._since = time.perf_counter()  # The hook's own time belongs to no step.

    def _of_call(self, frame: FrameType, caller: _Place) -> _Place:
        code = self._codes.get(frame.f_code) or self._describe(frame)
        # A stream's stages call each other, so a generator never belongs to its caller.
        if frame.f_code.co_flags & _GENERATOR and code.is_plumbing and caller.step == COLLATING:
            caller = _Place(OTHER, _Role.PLUMBING)
        if code.step:
            return _Place(code.step, _Role.CLOSED)
        if caller.role == _Role.CLOSED and not (code.is_users and caller.step != READING):
            return caller
        if code.name in ("__call__", "forward") and not code.is_plumbing:
            return self._of_instance(frame, code, caller)
        if caller.role in (_Role.TRANSFORM, _Role.CLOSED):
            return caller
        if code.is_plumbing or (code.is_users and frame.f_code.co_flags & _GENERATOR):
            role = _Role.LIST if caller.role == _Role.LIST else _Role.PLUMBING
            return _Place(caller.step, _Role.USER if code.is_users else role)
        name = code.name.strip("<>")
        if code.is_users and caller.role == _Role.LIST:
            self._listed.add(name)
            return _Place(name, _Role.TRANSFORM)
        if code.is_users and _ABOUT_READING.search(name):
            return _Place(READING, _Role.USER)
        if code.is_users:
            return _Place(name, _Role.FUNCTION)
        if name == "convert" and caller.role != _Role.FUNCTION:  # As in open(path).convert("RGB").
            return _Place(DECODING, _Role.CLOSED)
        if caller.role == _Role.USER:
            module = str(frame.f_globals.get("__name__")).rpartition(".")[2]
            return _Place(f"{module}.{name}", _Role.TRANSFORM)
        return _Place(caller.step, _Role.TRANSFORM) if caller.role == _Role.FUNCTION else caller

    def _of_instance(self, frame: FrameType, code: _Code, caller: _Place) -> _Place:
        names = frame.f_code.co_varnames
        instance = frame.f_locals.get(names[0]) if names else None
        name = type(instance).__name__
        if name == "Lambda" or "transforms" in getattr(instance, "__dict__", {}):
            return _Place(OTHER, _Role.LIST)
        if caller.role == _Role.TRANSFORM:
            return caller
        self._listed.add(name)
        return _Place(name, _Role.TRANSFORM)

    def _of_native(self, function: Any, caller: _Place) -> _Place:
        key = function.__module__, function.__qualname__
        if key not in self._native:
            name = key[1] if "." in key[1] else f"{key[0] or ''}.{key[1]}"
            self._native[key] = name.lstrip("."), self._step_of(name)
        name, step = self._native[key]
        if step:
            return _Place(step, _Role.CLOSED)
        if name in _WAITS and caller.role in (_Role.PLUMBING, _Role.USER):
            return _Place(READING, _Role.CLOSED)
        return _Place(name, _Role.TRANSFORM) if caller.role == _Role.USER else caller

    def _describe(self, frame: FrameType) -> _Code:
        code = frame.f_code
        whole = f"{frame.f_globals.get('__name__')}.{code.co_name}"
        collates = code in self._collators or "collat" in code.co_name
        is_users = not code.co_filename.startswith(_INSTALLED)
        step: str | None = None
        if collates:
            step = COLLATING
        elif not is_users:
            step = self._step_of(whole)
        self._codes[code] = _Code(code.co_name, step, is_users, bool(_PLUMBING.match(whole)))
        return self._codes[code]

    def _step_of(self, name: str) -> str | None:
        if _DECODES.match(name):
            return DECODING
        return READING if _READS.match(name) else None


def _code_of(function: Any) -> CodeType | None:
    function = getattr(function, "func", function)  # A partial.
    return getattr(function, "__code__", None) or getattr(function.__call__, "__code__", None)
