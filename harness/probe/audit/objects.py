"""Walk through the objects that a dataset can reach, and give each a path that users can read."""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import itertools
import os
import sys
import types
from typing import Any, Iterable, Iterator

MOST_OBJECTS = 20_000
# A longer container holds samples, so its beginning is enough.
MOST_ITEMS = 64
_PLAIN = (str, bytes, int, float, bool, type(None))
_LIBRARIES = (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__)))
# They lead to the whole process.
_NOT_ENTERED = ("logging", "threading", "multiprocessing", "weakref", "numpy", "_pytest")


def is_users_file(path: object) -> bool:
    if not isinstance(path, str) or path.startswith(("<", *_LIBRARIES)):
        return False
    return "site-packages" not in path and "dist-packages" not in path


def length_of(value: Any) -> int | None:
    with contextlib.suppress(Exception):
        return len(value)
    return None


def package_of(value: object) -> str:
    return str(type(value).__module__).partition(".")[0]


def walk(roots: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Yield each object's path, the object and its holder, nearest first."""
    waiting = collections.deque((path, value, None) for path, value in roots.items())
    seen: dict[int, Any] = {}
    while waiting and len(seen) < MOST_OBJECTS:
        path, value, holder = waiting.popleft()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        yield path, value, holder
        waiting.extend(
            (name if name[0] not in ".[" else path + name, part, value)
            for name, part in _parts(value)
            if type(part) not in _PLAIN
        )


def _parts(value: Any) -> Iterable[tuple[str, Any]]:
    kind = type(value)
    if kind in (dict, collections.OrderedDict):
        items = itertools.islice(value.items(), MOST_ITEMS)
        return [(f"[{key!r}]", part) for key, part in items if type(key) in _PLAIN]
    if kind in (list, tuple):
        return [(f"[{number}]", part) for number, part in enumerate(value[:MOST_ITEMS])]
    if kind is types.FunctionType:
        cells = [part for cell in value.__closure__ or () for part in gc.get_referents(cell)]
        own = _attributes(dict(zip(value.__code__.co_freevars, cells)))
        defaults = (".defaults", value.__defaults__)
        return [*own, defaults, *_globals(value.__code__, value.__globals__)]
    if kind is types.GeneratorType:
        frame = value.gi_frame
        if frame is None:
            return []
        return [*_attributes(frame.f_locals), *_globals(frame.f_code, frame.f_globals)]
    if issubclass(kind, types.ModuleType):
        return _attributes(vars(value)) if is_users_file(vars(value).get("__file__")) else []
    if issubclass(kind, type):
        own_classes = filter(_is_users_class, value.__mro__)
        return [part for each in own_classes for part in _attributes(vars(each))]
    if package_of(value) in _NOT_ENTERED:
        return []
    if kind is functools.partial or package_of(value) in ("builtins", "itertools"):
        return [(f"[{number}]", part) for number, part in enumerate(_referents(value))]
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        attributes = {}
    return [*_attributes(attributes), (kind.__name__, kind)]


def _referents(value: Any) -> list[Any]:
    return [] if isinstance(value, (set, frozenset)) else gc.get_referents(value)[:MOST_ITEMS]


def _attributes(named: Any) -> list[tuple[str, Any]]:
    return [
        (f".{name}", part) for name, part in named.items() if not str(name).startswith("__")
    ] + [
        (f".{name}", named[name])
        for name in ("__getitem__", "__getitems__", "__iter__", "__next__", "__call__")
        if name in named
    ]


def _is_users_class(kind: type) -> bool:
    return is_users_file(getattr(sys.modules.get(kind.__module__), "__file__", None))


def _globals(code: types.CodeType, named: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return the global variables that the user's own code names."""
    if not is_users_file(code.co_filename):
        return []
    found = [(name, named[name]) for name in code.co_names if name in named]
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            found += _globals(inner, named)
    return found
