"""Tell at its first batch whether a loader is the one that trains.

Only a clear case is decided here. In any other the script goes on, and the training loader is
the one whose batch leads to the first backward pass.
"""

from __future__ import annotations

import ast
import linecache
import os
import re
import sys
from types import FrameType, ModuleType
from typing import Any, Container, Iterator

from ..loaders import origins
from ..outputs.arrays import is_a
from ..protocol.loaders import SeenLoader, place_of

_TRAINS = re.compile(r"\.backward\(|\boptim\.[A-Z]\w*\(|Trainer\(")
_SHUFFLES = re.compile(r"shuffle\s*=\s*True")
_TRAINING_WORDS = re.compile(r"backward|step|train|optim|fit|Yield")
_ONE_BATCH = re.compile(r"next\(\s*iter\(")


def surely_trains(loader: Any, was_read: Container[int], has_optimizer: bool) -> bool:
    """`was_read` has the numbers of the loaders that were read to their end."""
    if not sys.modules["torch"].is_grad_enabled() or _looks_at_one_batch():
        return False
    will_train = has_optimizer or _source_has(_TRAINS)
    if will_train and (not has_optimizer or _loop_only_reads()):
        return False
    if not will_train and origins.RECORDS[loader]["number"] in was_read:
        return True  # No backward pass would ever decide, and this is its second epoch.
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


def _loop_only_reads() -> bool:
    """Tell whether the user's loop over the batches has no word of training, as for a mean."""
    own = (frame for frame in origins.callers() if origins.is_own(frame.f_code.co_filename))
    if (frame := next(own, None)) is None:
        return False
    for node in ast.walk(tree_of(frame)):
        if isinstance(node, ast.For) and holds(node.iter, frame.f_lineno):
            return not _TRAINING_WORDS.search(" ".join(map(ast.dump, node.body)))
        if isinstance(node, (ast.GeneratorExp, ast.ListComp)) and holds(node, frame.f_lineno):
            return not _TRAINING_WORDS.search(ast.dump(node.elt))
    return False


def tree_of(frame: FrameType) -> ast.AST:
    """Parse the frame's file. The tree is empty if that fails."""
    try:
        return ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    except (SyntaxError, ValueError):
        return ast.parse("")


def holds(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def _source_has(pattern: re.Pattern[str]) -> bool:
    """Search the user's files that have been imported."""
    for module in list(sys.modules.values()):
        if not issubclass(type(module), ModuleType):
            continue
        # A lazy module would load itself if it were asked in the usual way.
        file = object.__getattribute__(module, "__dict__").get("__file__")
        if isinstance(file, str) and not file.endswith(".so") and origins.is_own(file):
            code = (line.partition("#")[0] for line in linecache.getlines(file))
            if any(map(pattern.search, code)):
                return True
    return False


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
