"""Find the Python container that grows, and tell whether it has a limit.

A shuffle buffer or a cache that is still filling takes memory just as a leak does. But it lets go
of its old items, or it knows its limit.
"""

from __future__ import annotations

import collections
import contextlib
import gc
import itertools
import os
import pickle
import re
from typing import Any, Iterator, NamedTuple

_KINDS = {list, dict, set, collections.deque, collections.OrderedDict, collections.defaultdict}
# A container is known again by this many of its oldest items.
OLDEST_ITEMS = 16
FEWEST_ITEMS, MOST_SUSPECTS = 4, 8
_NAME_OF_A_LIMIT = re.compile(r"max|limit|capacity|(cache|buf|buffer)_?(size|len)", re.IGNORECASE)


class Holder(NamedTuple):
    # Its variable, as in "Photos.seen", if it has one.
    name: str
    kind: str
    has_limit: bool


def look(path: str, batches: int) -> Holder | None:
    """Return the container that has grown most since the last look, which is stored at `path`.

    A fork does the work, because looking at an object writes to its page.
    """
    if not (pid := os.fork()):
        try:
            _look_and_store(path, batches)
        finally:
            os._exit(0)
    os.waitpid(pid, 0)
    try:
        with open(path, "rb") as stream:
            holder: Holder | None = pickle.load(stream)
    except (OSError, EOFError):
        return None
    return holder


def _look_and_store(path: str, batches: int) -> None:
    gc.disable()
    gc.unfreeze()
    containers = _containers(shortest=max(FEWEST_ITEMS, batches // 2 + 1))
    now = {key: (len(each), _oldest(each)) for key, each in containers.items()}
    holder = None
    with contextlib.suppress(OSError, EOFError), open(path, "rb") as stream:
        _, batches_before, before = (pickle.load(stream) for _ in range(3))
        gains = {key: now[key][0] - before[key][0] for key in now.keys() & before.keys()}
        least = max(2, (batches - batches_before) // 2)
        growing = sorted((key for key in gains if gains[key] >= least), key=gains.__getitem__)
        found = []
        for key in reversed(growing[-MOST_SUSPECTS:]):
            container, old = containers[key], before[key][1]
            if now[key][1][: len(old)] == old:
                found.append(_describe(container, lets_go=False))
            # One with none of the old objects is a new container, at the address of the old one.
            elif any(id(item) in old for item in _items(container) if type(item) is not int):
                found.append(_describe(container, lets_go=True))
        # One with a limit may be what takes the memory, so no other can be blamed yet.
        holder = max(found, key=lambda each: each.has_limit, default=None)
    with open(path, "wb") as stream:
        for part in (holder, batches, now):
            pickle.dump(part, stream)


def _containers(shortest: int) -> dict[int, Any]:
    tracked = gc.get_objects()
    # The collector does not list a dict that holds only numbers, strings or arrays.
    inside = gc.get_referents(*(each for each in tracked if type(each) not in (list, tuple)))
    return {
        id(each): each
        for each in itertools.chain(tracked, inside)
        if type(each) in _KINDS and len(each) >= shortest
    }


def _items(container: Any) -> Iterator[Any]:
    return iter(container.values() if isinstance(container, dict) else container)


def _oldest(container: Any) -> tuple[int, ...]:
    if isinstance(container, set):
        return ()  # It has no order.
    return tuple(map(id, itertools.islice(_items(container), OLDEST_ITEMS)))


def _describe(container: Any, lets_go: bool) -> Holder:
    name = ""
    has_limit = lets_go or getattr(container, "maxlen", None) is not None
    for owner in gc.get_referrers(container):
        if type(owner).__name__ == "_lru_cache_wrapper":
            has_limit = owner.cache_info().maxsize is not None
            return Holder(f"of {owner.__qualname__}()", "cache", has_limit)
        for prefix, fields in _fields_of(owner):
            for key, value in fields.items():
                if value is container and isinstance(key, str):
                    name = prefix + key
                    has_limit |= _is_below_a_limit(container, fields)
    return Holder(name, type(container).__name__, has_limit)


def _fields_of(owner: Any) -> Iterator[tuple[str, dict[Any, Any]]]:
    """Yield the variables of a module or an object, with what to write before their names."""
    if type(owner) is not dict:
        with contextlib.suppress(AttributeError):
            yield f"{type(owner).__name__}.", dict(object.__getattribute__(owner, "__dict__"))
    elif "__name__" in owner:
        yield f"{owner['__name__']}.", owner
    else:
        yield "", owner


def _is_below_a_limit(container: Any, fields: dict[Any, Any]) -> bool:
    """Know a cache that is written by hand, by a variable beside it such as `max_items`."""
    return isinstance(container, dict) and any(
        type(value) is int and value >= len(container) and _NAME_OF_A_LIMIT.search(str(key))
        for key, value in fields.items()
    )
