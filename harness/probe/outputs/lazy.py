"""Do the work that a value has put off: iterators, awaitables and images that are not loaded."""

from __future__ import annotations

import collections
import collections.abc as abc
import functools
import inspect
import io
import itertools
import struct
import types
from typing import Any, Iterator

from .arrays import is_a, is_array, is_image

# The items of all the iterators in one value. An iterator may have no end.
MOST_ITEMS = 100_000
MOST_DEPTH = 60
SCRIPT_MODULE = "__script__"
SEQUENCES = (list, tuple, collections.deque, abc.ValuesView)
PLAIN = (str, bytes, bytearray, memoryview, int, float, complex, type(None), range)
# What these do, or hold, cannot be seen.
UNREADABLE = (types.ModuleType, functools.partial, io.IOBase)


@functools.lru_cache(maxsize=None)
def _event_loop() -> Any:
    """Return one loop for all calls: a script's locks and queues belong to it."""
    import asyncio

    return asyncio.new_event_loop()


async def _awaited(value: Any) -> Any:
    return await value


def resolve(value: Any) -> Any:
    """Wait for an awaitable or a future, and load an image that was only opened."""
    while inspect.isawaitable(value):
        loop = value.get_loop() if hasattr(value, "get_loop") else _event_loop()
        value = loop.run_until_complete(_awaited(value))
    if is_a(value, "concurrent", "Future"):
        return resolve(value.result())
    if is_image(value):
        value.load()
    return value


def is_pending(value: Any) -> bool:
    """Tell whether `resolve` has work to do."""
    unloaded = is_image(value) and bool(getattr(value, "tile", None))
    return unloaded or inspect.isawaitable(value) or is_a(value, "concurrent", "Future")


def is_stream(value: Any) -> bool:
    """Tell whether the value is nothing but the items that it gives."""
    loader = is_a(value, "torch", "DataLoader", "Dataset")
    return loader or isinstance(value, (abc.Iterator, abc.AsyncIterator))


def has_items(value: Any, parents: tuple[Any, ...]) -> bool:
    """Tell whether to iterate over an object. Some give objects of their own type without end."""
    # A dataset needs no base class: a length and an index make one.
    indexed = hasattr(type(value), "__getitem__") and not hasattr(type(value), "keys")
    dataset = indexed and isinstance(value, abc.Sized)
    iterable = dataset or isinstance(value, (abc.Iterable, abc.AsyncIterable))
    return iterable and not any(type(parent) is type(value) for parent in parents)


def items(value: Any) -> Iterator[Any]:
    if isinstance(value, abc.AsyncIterable):
        return _async_items(value.__aiter__())
    if not isinstance(value, abc.Iterable) and isinstance(value, abc.Sized):
        return map(value.__getitem__, range(len(value)))  # type: ignore[index]
    return iter(value)


def _async_items(iterator: Any) -> Iterator[Any]:
    while True:
        try:
            yield _event_loop().run_until_complete(_awaited(iterator.__anext__()))
        except StopAsyncIteration:
            return


def _slots(kind: type) -> dict[str, Any]:
    return {
        name: member
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    }


def attributes(value: Any) -> dict[str, Any]:
    """Return what an object holds in its `__dict__` and its slots."""
    found = dict(getattr(value, "__dict__", {}))
    found.update({n: getattr(value, n) for n in _slots(type(value)) if hasattr(value, n)})
    return found


def computed(value: Any) -> dict[str, Any]:
    """Return the public properties and class attributes that the script itself defines."""
    found = {}
    for base in type(value).__mro__:
        if base.__module__ != SCRIPT_MODULE:
            continue
        for name in vars(base):
            try:
                if not name.startswith("_") and not callable(member := getattr(value, name)):
                    found[name] = member
            except Exception as error:
                found[name] = type(error)
    return found


def has_native_state(value: Any) -> bool:
    """Tell whether an object is larger than its attributes explain, as pickle does."""
    kind = type(value)
    pointers = len(_slots(kind))
    if kind.__dictoffset__ > 0:
        pointers += 1
    if kind.__weakrefoffset__ > 0:
        pointers += 1
    return kind.__basicsize__ > object.__basicsize__ + pointers * struct.calcsize("P")


class Consumer:
    """Consumes all that is lazy in one value, and keeps none of it."""

    def __init__(self, value: Any) -> None:
        self.found_work = False
        self._room = MOST_ITEMS
        self._seen: dict[int, Any] = {}
        self._visit(value, (), True)

    def _visit(self, value: Any, parents: tuple[Any, ...], held: bool) -> None:
        """`held` is false inside an item, which must be freed before the next one is made."""
        if isinstance(value, (*PLAIN, *UNREADABLE, type)) or len(parents) > MOST_DEPTH:
            return
        if id(value) in self._seen or any(value is parent for parent in parents):
            return
        if held:
            self._seen[id(value)] = value
        if is_pending(value):
            self.found_work = True
            value = resolve(value)
        if isinstance(value, PLAIN) or is_image(value):
            return
        inside, stream = (*parents, value), False
        if is_array(value):
            children = value.flat if str(getattr(value, "dtype", "")) == "object" else ()
        elif isinstance(value, abc.Mapping):
            children = value.values()
        elif isinstance(value, (*SEQUENCES, abc.Set)):
            children = value
        elif is_stream(value):
            children, stream = (), True
        else:
            # A property may give a new object of its own type, and that one another.
            nested = any(type(parent) is type(value) for parent in parents)
            stored = attributes(value)
            found = {} if nested else computed(value)
            self.found_work |= any(
                hasattr(getattr(type(value), name, None), "__get__")
                for name in found.keys() - stored.keys()
            )
            children, stream = {**found, **stored}.values(), has_items(value, parents)
        for child in children:
            self._visit(child, inside, held)
        if stream:
            self.found_work = True
            for item in itertools.takewhile(self._has_room, items(value)):
                self._visit(item, inside, False)

    def _has_room(self, _: Any) -> bool:
        self._room -= 1
        return self._room >= 0
