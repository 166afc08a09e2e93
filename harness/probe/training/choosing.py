"""Tell at its first batch whether a loader is the one that trains.

The script goes on past a loader only if there is a sign that another one trains. If that sign is
wrong, its first backward pass or its second epoch stops it.
"""

from __future__ import annotations

import ast
import inspect
import linecache
import os
import re
import sys
from types import FrameType, ModuleType
from typing import Any, Container, Iterator

from ..loaders import origins
from ..outputs.arrays import is_a
from ..protocol.loaders import SeenLoader, place_of

# In the user's files.
_TRAINS = re.compile(r"\.backward\(|Trainer\(")
_MAKES_OPTIMIZER = re.compile(r"\boptim\.[A-Z]\w*\(")
_SHUFFLES = re.compile(r"shuffle\s*=\s*True")
# In the loop over the batches.
_STEPS = re.compile(r"\.backward\(|\.step\(")
_SLEEPS = re.compile(r"\bsleep\(")
_ONE_BATCH = re.compile(r"next\(\s*iter\(")
# In the lines that make a loader.
_FOR_TRAINING = re.compile(r"train(?!\w*\s*=\s*False)", re.IGNORECASE)
_FOR_EVALUATION = re.compile(r"(?<![a-z])(e?val(id\w*)?|test)(?![a-z])", re.IGNORECASE)


def is_the_one(loader: Any, was_read: Container[int], has_optimizer: bool) -> bool:
    """`was_read` has the numbers of the loaders that were read to their end."""
    unread = [
        each for each, seen in list(origins.RECORDS.items()) if seen["number"] not in was_read
    ]
    rivals = [_promise(each) for each in unread if each is not loader]
    best_rival, own = max(rivals, default=None), _promise(loader)
    is_outdone = best_rival is not None and best_rival > own
    # A loader that shuffles has yet to be made.
    awaits_one = not any(map(_may_shuffle, list(origins.RECORDS))) and source_has(_SHUFFLES)
    will_train = has_optimizer or source_has(_TRAINS) or source_has(_MAKES_OPTIMIZER)
    if is_read_aside():
        return not (will_train or is_outdone or awaits_one)

    loop = _reading_loop()
    if loop and _STEPS.search(loop):
        return True
    if is_outdone:
        return False
    if loop is None:  # A library reads it, or a call such as `list(loader)`.
        return not awaits_one and (not will_train or (has_optimizer and best_rival != own))
    if _SLEEPS.search(loop) or (_is_in_an_epoch() and best_rival != own):
        return True
    # The loop has no step of its own. It may compute a mean, if the script trains elsewhere.
    return not awaits_one and not source_has(_TRAINS)


def is_read_aside() -> bool:
    """Tell whether the script evaluates, or looks at one batch."""
    if not sys.modules["torch"].is_grad_enabled():
        return True
    return any(_ONE_BATCH.search(_line(frame)) for frame in own_frames())


def own_frames() -> list[FrameType]:
    return [frame for frame in origins.callers() if origins.is_own(frame.f_code.co_filename)]


def _line(frame: FrameType) -> str:
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno)


def _promise(loader: Any) -> tuple[bool, int]:
    """Rank a loader by how much it looks like one for training."""
    calls = (call for call in origins.RECORDS[loader]["stack"] if call["own"])
    lines = [linecache.getline(call["file"], call["line"]).partition("#")[0] for call in calls]
    for_training = sum(bool(_FOR_TRAINING.search(line)) for line in lines[:2])
    for_evaluation = sum(bool(_FOR_EVALUATION.search(line)) for line in lines[:2])
    return _may_shuffle(loader), for_training - for_evaluation


def _reading_loop() -> str | None:
    """Return the code of the user's loop over the batches, and of the functions that it calls."""
    for frame in own_frames():
        nodes = list(ast.walk(tree_of(frame)))
        loops = [node for node in nodes if _reads_in(node, frame)]
        if loops:
            code = _code_of(loops[-1], frame)
            functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
            called = [each for each in functions if re.search(rf"\b{each.name}\(", code)]
            # A generator only hands the batches on.
            if not any(isinstance(node, ast.Yield) for node in ast.walk(loops[-1])):
                return "".join([code, *(_code_of(each, frame) for each in called)])
        elif not frame.f_code.co_flags & inspect.CO_GENERATOR:
            break
    return None


def _reads_in(node: ast.AST, frame: FrameType) -> bool:
    if isinstance(node, ast.For) and holds(node.iter, frame.f_lineno):
        return True
    if isinstance(node, (ast.For, ast.While)):
        return holds(node, frame.f_lineno) and "next(" in _line(frame)
    return isinstance(node, (ast.GeneratorExp, ast.ListComp)) and holds(node, frame.f_lineno)


def _code_of(node: Any, frame: FrameType) -> str:
    lines = linecache.getlines(frame.f_code.co_filename)[node.lineno - 1 : node.end_lineno]
    return "\n".join(line.partition("#")[0] for line in lines)


def _is_in_an_epoch() -> bool:
    for frame in own_frames():
        for node in ast.walk(tree_of(frame)):
            if not isinstance(node, ast.For) or not holds(node, frame.f_lineno):
                continue
            if "epoch" in linecache.getline(frame.f_code.co_filename, node.lineno).lower():
                return True
    return False


def tree_of(frame: FrameType) -> ast.AST:
    """Parse the frame's file. The tree is empty if that fails."""
    try:
        return ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    except (SyntaxError, ValueError):
        return ast.parse("")


def holds(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def source_has(pattern: re.Pattern[str]) -> bool:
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
