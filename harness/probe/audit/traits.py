"""Look at a loader from outside, and do to it between epochs what a training loop does."""

from __future__ import annotations

import ast
import contextlib
import io
import sys
from typing import Any, Iterator

from ..outputs.arrays import is_a
from ..training.holding import HELD
from . import objects
from .objects import length_of
from .records import Traits

_HELD = ("sampler", "batch_sampler", "dataset", "datasets", "stream", "pipeline")
_DEEPEST = 6


def epoch_setters(value: Any, depth: int = _DEEPEST) -> Iterator[Any]:
    """Yield the outermost `set_epoch` of the loader, of its sampler and of its dataset."""
    if isinstance(value, (list, tuple)):
        parts = list(value[: objects.MOST_ITEMS])
    else:
        attributes = getattr(value, "__dict__", {})
        has_own = callable(getattr(type(value), "set_epoch", attributes.get("set_epoch")))
        if has_own:
            yield value.set_epoch
        if has_own and not is_a(value, "torch", "DataLoader"):
            return
        parts = [part for name, part in attributes.items() if name in _HELD or _is_loader(part)]
    for part in parts if depth else ():
        yield from epoch_setters(part, depth - 1)


def _is_loader(value: Any) -> bool:
    return is_a(value, "torch", "DataLoader") or is_a(value, "webdataset", "DataPipeline")


def _is_called(setter: Any) -> bool:
    """Of a training command it is known which it calls. A function's loop is taken to call all."""
    return all(held.sets_epoch(getattr(setter, "__self__", None)) for held in HELD)


def set_epoch(loader: Any, epoch: int) -> None:
    setters = {(id(getattr(each, "__self__", each))): each for each in epoch_setters(loader)}
    for setter in filter(_is_called, setters.values()):
        setter(epoch)


def traits_of(loader: Any) -> Traits:
    """Call this before the first epoch, while the loader is still as it was written."""
    traits = Traits(length=length_of(loader), has_set_epoch=any(epoch_setters(loader)))
    traits.calls_set_epoch = all(map(_is_called, epoch_setters(loader)))
    for path, value, _ in objects.walk({"loader": loader}):
        package = objects.package_of(value)
        traits.classes.add(f"{package}.{type(value).__name__}")
        if is_a(value, "torch", "Dataset") and not hasattr(type(value), "set_epoch"):
            names = getattr(value, "__dict__", ())
            traits.has_epoch_variable |= any("epoch" in name for name in names)
        if is_a(value, "torch", "DataLoader"):
            traits.written_workers = max(traits.written_workers, vars(value).get("num_workers", 0))
            traits.has_worker_init |= vars(value).get("worker_init_fn") is not None
        elif is_a(value, "webdataset", "DataPipeline"):
            traits.has_with_epoch |= value.nsamples > 0
        elif not traits.open_file and _is_open_file(value):
            traits.open_file = path.replace("loader.dataset", "dataset", 1)
            traits.file_class = f"{package}.{type(value).__name__}"
    inner = loader.pipeline[0] if is_a(loader, "webdataset", "WebLoader") else loader
    is_in_workers = is_a(inner, "torch", "DataLoader") and getattr(loader, "nsamples", 0) <= 0
    if is_in_workers and is_a(inner.dataset, "webdataset", "DataPipeline"):
        traits.epoch_in_workers = max(0, inner.dataset.nsamples)
    traits.divides_epoch = traits.has_with_epoch and _divides_epoch_by_workers()
    return traits


def _is_open_file(value: Any) -> bool:
    if issubclass(type(value), io.IOBase):
        with contextlib.suppress(OSError, ValueError):
            return bool(value.readable() and value.fileno() > 2)
    return is_a(value, "h5py", "File", "Dataset")


def _divides_epoch_by_workers() -> bool:
    """Tell whether a function that calls `with_epoch` also divides by its number of workers.

    open_clip does so. Its epoch is right for the workers that it was written for, and no run with
    other workers can show that.
    """
    paths = [vars(module).get("__file__") for module in list(sys.modules.values()) if module]
    for path in filter(objects.is_users_file, paths):
        with contextlib.suppress(OSError, SyntaxError, ValueError), open(str(path), "rb") as file:
            functions = [n for n in ast.walk(ast.parse(file.read())) if type(n) is ast.FunctionDef]
            for function in functions:
                if "with_epoch" in ast.dump(function) and any(map(_divides, ast.walk(function))):
                    return True
    return False


def _divides(node: ast.AST) -> bool:
    is_division = isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Div, ast.FloorDiv))
    return is_division and "worker" in ast.dump(vars(node)["right"]).lower()
