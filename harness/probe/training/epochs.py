"""Find out whose `set_epoch` the script calls, although only its first epoch ever begins."""

from __future__ import annotations

import ast
import functools
import inspect
import os
import re
from types import FrameType
from typing import Any, Callable

from ..protocol.loaders import SeenLoader
from .choosing import holds, own_frames, parts_of, source_has, tree_of

_SETS_EPOCH = re.compile(r"\bset_epoch\b")
# By id. Each is kept, so that its id stays its own.
_called: dict[int, object] = {}
_watched: set[object] = set()


def install(module: Any) -> None:
    """Hook torch.utils.data.dataloader, so as to watch the parts of each loader."""
    set_field = module.DataLoader.__setattr__

    def watching(loader: Any, name: str, value: Any) -> None:
        set_field(loader, name, value)
        if name in ("dataset", "sampler", "batch_sampler"):
            for part in (value, *parts_of(value)):
                watch(type(part))

    module.DataLoader.__setattr__ = watching


def watch(kind: type) -> None:
    set_epoch = inspect.getattr_static(kind, "set_epoch", None)
    if not inspect.isfunction(set_epoch) or set_epoch in _watched:
        return

    @functools.wraps(set_epoch)
    def noting(part: object, *arguments: Any, **keywords: Any) -> Any:
        _called[id(part)] = part
        return set_epoch(part, *arguments, **keywords)

    _watched.add(noting)
    kind.set_epoch = noting  # type: ignore[attr-defined]


def knowledge(taken: SeenLoader, is_in_its_loop: bool) -> Callable[[object], bool]:
    """Return a function that tells whether the script tells a part each epoch's number.

    Outside the loop that trains on the loader, any call in the user's files may lie ahead.
    """
    if not is_in_its_loop and source_has(_SETS_EPOCH):
        return lambda part: True
    if any(_may_do_it_later(frame, taken) for frame in own_frames()):
        return lambda part: True
    called = dict(_called)

    def sets_epoch(part: object) -> bool:
        # The call on a class that was not watched may have been missed.
        is_watched = inspect.getattr_static(type(part), "set_epoch", None) in _watched
        return id(part) in called or not is_watched

    return sets_epoch


def _may_do_it_later(frame: FrameType, taken: SeenLoader) -> bool:
    """Tell whether a call of `set_epoch` lies ahead, or each epoch makes its loader anew."""
    file, line = frame.f_code.co_filename, frame.f_lineno
    tree = tree_of(frame)
    around = [n for n in ast.walk(tree) if isinstance(n, ast.stmt) and holds(n, line)]
    functions = [node for node in around if isinstance(node, ast.FunctionDef)]
    for node in ast.walk(functions[-1] if functions else tree):
        if isinstance(node, ast.Attribute) and node.attr == "set_epoch" and node.lineno > line:
            return True
    made_at = [call["line"] for call in taken["stack"] if call["file"] == os.path.realpath(file)]
    loops = [node for node in around if isinstance(node, (ast.For, ast.While))]
    return any(holds(part, at) for loop in loops for part in loop.body for at in made_at)
