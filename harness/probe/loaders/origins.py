"""Note where each DataLoader is made, and tell the user's own code from that of packages."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import sysconfig
import weakref
from types import FrameType
from typing import Any, Iterator

from .. import OWN_FILES
from ..protocol.loaders import CodeLine, LoaderOrigin, SeenLoader

# In the order in which they were made. A loader that a framework has rebuilt counts once.
SEEN: list[SeenLoader] = []
RECORDS: weakref.WeakKeyDictionary[Any, SeenLoader] = weakref.WeakKeyDictionary()


@functools.lru_cache(maxsize=None)
def is_own(file: str) -> bool:
    """Tell whether a file is the user's source, and not Python's, a package's or ours."""
    path = os.path.realpath(file)
    if file.startswith("<") or {"site-packages", "dist-packages"} & set(path.split(os.sep)):
        return False
    pythons = (os.path.realpath(sysconfig.get_path(name)) for name in ("stdlib", "scripts"))
    return not path.startswith((OWN_FILES, *(folder + os.sep for folder in pythons)))


def callers() -> Iterator[FrameType]:
    """Yield this thread's frames from the innermost, without ours."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if not frame.f_code.co_filename.startswith(OWN_FILES):
            yield frame
        frame = frame.f_back


def install(module: Any) -> None:
    """Hook torch.utils.data.dataloader. Some subclasses skip `__init__`, but all set a dataset."""
    set_field = module.DataLoader.__setattr__

    def noting(loader: Any, name: str, value: Any) -> None:
        set_field(loader, name, value)
        if name == "dataset" and loader not in RECORDS:
            _note(loader, value, isinstance(value, module.IterableDataset))

    module.DataLoader.__setattr__ = noting


def _note(loader: Any, dataset: Any, is_stream: bool) -> None:
    frames = [frame for frame in callers() if not _is_method_of(frame, loader)]
    if (original := _rebuilt_from(frames, dataset)) is not None:
        RECORDS[loader] = RECORDS.pop(original)
        return
    samples = None
    if not is_stream:
        with contextlib.suppress(Exception):
            samples = len(dataset)
    stack = [_line_of(frame) for frame in frames if not frame.f_code.co_filename.startswith("<")]
    kind = type(dataset).__name__
    SEEN.append({"number": len(SEEN) + 1, "stack": stack, "dataset": kind, "samples": samples})
    RECORDS[loader] = SEEN[-1]


def _is_method_of(frame: FrameType, loader: Any) -> bool:
    code = frame.f_code
    if not code.co_argcount or code.co_name not in ("__init__", "__setattr__", "wrapper"):
        return False
    return frame.f_locals.get(code.co_varnames[0]) is loader


def _rebuilt_from(frames: list[FrameType], dataset: Any) -> Any:
    """Return the loader that a package is making again, as Accelerate and Lightning do."""
    datasets = (dataset, getattr(dataset, "__dict__", {}).get("dataset"))
    known = {
        id(loader): loader
        for loader in list(RECORDS)
        if any(vars(loader).get("dataset") is each for each in datasets)
    }
    for frame in frames:
        if not known or is_own(frame.f_code.co_filename):
            break
        # Only an argument counts. A function may make two loaders of one dataset.
        for name in frame.f_code.co_varnames[: frame.f_code.co_argcount]:
            if id(frame.f_locals.get(name)) in known:
                return frame.f_locals[name]
    return None


def _line_of(frame: FrameType) -> CodeLine:
    file, function = frame.f_code.co_filename, frame.f_code.co_name
    path = os.path.realpath(file)
    return {"file": path, "line": frame.f_lineno, "function": function, "own": is_own(file)}


def of_function(entry: str, loader: Any) -> LoaderOrigin:
    """Describe the loaders of a function. Each call makes the same ones, so a place counts once."""
    taken = None if loader is None else RECORDS.get(loader)
    by_place: dict[str, SeenLoader] = {}
    for seen in SEEN:
        if taken is None or seen["stack"] != taken["stack"]:
            by_place.setdefault(str(seen["stack"]), seen)
    others = list(by_place.values())
    entry = os.path.realpath(entry)
    return {"entry": entry, "taken": taken, "others": others, "ranks": 1, "steps": None}
