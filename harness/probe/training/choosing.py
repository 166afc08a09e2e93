"""Tell at its first batch whether a loader is the one that trains.

Only a clear case is decided here. In any other the script goes on, and the training loader is
the one whose batch leads to the first backward pass.
"""

from __future__ import annotations

import linecache
import os
import re
import sys
from typing import Any, Container, Iterator

from ..loaders import origins
from ..outputs.arrays import is_a
from ..protocol.loaders import SeenLoader, place_of

_TRAINS = re.compile(r"\.backward\(|\boptim\.[A-Z]\w*\(|Trainer\(")
_SHUFFLES = re.compile(r"shuffle\s*=\s*True")
_ONE_BATCH = re.compile(r"next\(\s*iter\(")


def surely_trains(loader: Any, was_read: Container[int], has_optimizer: bool) -> bool:
    """`was_read` has the numbers of the loaders that have given batches."""
    if not sys.modules["torch"].is_grad_enabled() or _looks_at_one_batch():
        return False
    will_train = has_optimizer or _source_has(_TRAINS)
    if will_train and not has_optimizer:
        return False
    rivals = [
        other
        for other, seen in list(origins.RECORDS.items())
        if other is not loader and seen["number"] not in was_read
    ]
    if _may_shuffle(loader):
        rivals = list(filter(_may_shuffle, rivals))
    elif any(map(_may_shuffle, rivals)) or _source_has(_SHUFFLES):
        return False
    return not (rivals and will_train)


def _looks_at_one_batch() -> bool:
    for frame in origins.callers():
        if origins.is_own(frame.f_code.co_filename):
            line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
            if _ONE_BATCH.search(line):
                return True
    return False


def _source_has(pattern: re.Pattern[str]) -> bool:
    """Search the user's files that have been imported."""
    for module in list(sys.modules.values()):
        # A lazy module would load itself if it were asked in the usual way.
        file = object.__getattribute__(module, "__dict__").get("__file__") if _plain(module) else ""
        if isinstance(file, str) and file and not file.endswith(".so") and origins.is_own(file):
            code = (line.partition("#")[0] for line in linecache.getlines(file))
            if any(map(pattern.search, code)):
                return True
    return False


def _plain(module: object) -> bool:
    return issubclass(type(module), type(sys))


def parts_of(holder: Any, depth: int = 5) -> Iterator[Any]:
    """Yield a loader's samplers and datasets, and those that they wrap."""
    for name in ("batch_sampler", "sampler", "dataset"):
        part = getattr(holder, "__dict__", {}).get(name)
        if part is not None and depth:
            yield part
            yield from parts_of(part, depth - 1)


def _may_shuffle(loader: Any) -> bool:
    if is_a(loader.dataset, "torch", "IterableDataset"):
        return True
    # With a batch sampler of the user's, torch sets a sequential sampler that it never reads.
    sampler = vars(loader).get("batch_sampler")
    if sampler is None:
        sampler = vars(loader).get("sampler")
    return not any(
        is_a(part, "torch", "SequentialSampler") or getattr(part, "shuffle", None) is False
        for part in (sampler, *parts_of(sampler))
    )


def is_named(seen: SeenLoader, choice: str) -> bool:
    """Tell whether `--loader` names it: by its number, or by any line that led to it."""
    file, _, number = choice.rpartition(":")
    if not file:
        return seen["number"] == int(number)
    ending = os.sep + os.path.normpath(file)
    return any(
        call["line"] == int(number)
        and (call["file"].endswith(ending) or call["file"] == os.path.realpath(file))
        for call in seen["stack"]
    )


def list_choices() -> str:
    if not origins.SEEN:
        return "It made no DataLoader."
    places = {seen["number"]: place_of(seen["stack"], os.getcwd()) for seen in origins.SEEN[:8]}
    made = [f"{number} ({place})" for number, place in places.items()]
    return f"Choose one with --loader NUMBER. It made: {', '.join(made)}."
