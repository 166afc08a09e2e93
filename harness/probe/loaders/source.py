"""Import the user's file, call its function, and yield the batches of what that returns."""

from __future__ import annotations

import contextlib
import difflib
import functools
import importlib.util
import inspect
import os
import sys
import tempfile
import time
import types
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Callable, Literal

from ..outputs.arrays import is_a
from ..protocol.failures import Failure
from ..protocol.loaders import DATASET_BATCH
from ..scripts.program import Program
from ..timing.seeds import when_imported
from . import batches, hooks, origins
from .hooks import WATCH
from .threads import at_work

_ACCEPTED = "a DataLoader, a dataset or an iterable of batches"


@functools.lru_cache(maxsize=None)
def _hook_torch() -> None:
    """Do it once, though each rank of an audit imports the file again."""
    when_imported("torch.utils.data.dataloader", hooks.install)
    when_imported("torch.utils.data.dataloader", origins.install)


def import_file(path: str) -> tuple[types.ModuleType, int]:
    """Import it under its own name, by which a spawned worker finds its classes again.

    Return the module and the peak of its own code, in bytes.
    """
    _hook_torch()
    name = os.path.splitext(os.path.basename(path))[0]
    name = "__loader__" if name in sys.modules or "." in name else name
    sys.path.append(_folder_with_our_sampler())
    (program := Program(path)).execute(name)
    return sys.modules[name], program.peak_bytes or 0


def _folder_with_our_sampler() -> str:
    """Make the public modules of `harness` importable, as they are where imgmatrix is installed."""
    folder, ours = Path(tempfile.mkdtemp()), Path(__file__).resolve().parents[2]
    (folder / "harness").mkdir()
    for name in ("fast_images.py", "multiscale.py"):
        (folder / "harness" / name).symlink_to(ours / name)
    return str(folder)


def find_function(module: types.ModuleType, name: str, data: object) -> Callable[[], Any]:
    """Return the user's function, with the data's path as its argument if it takes one."""
    if not hasattr(module, name):
        own = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == module.__name__
        ]
        close = difflib.get_close_matches(name, own, 1, 0.5) or own[:8]
        advice = f" Did you mean {' or '.join(close)}?" if close else ""
        raise Failure(f"{os.path.basename(str(module.__file__))} defines no {name}.{advice}")
    function = getattr(module, name)
    if not callable(function):
        raise Failure(
            f"{name} is a {type(function).__name__}, and not a function. "
            f"Name a function that returns {_ACCEPTED}."
        )
    signature = inspect.signature(function)
    first = next(iter(signature.parameters.values()), None)
    # An option such as `batch_size=64` is no place for a path.
    takes_data = first and first.kind != first.VAR_KEYWORD and not isinstance(first.default, int)
    arguments, keywords = [], {}
    if data and first and takes_data:
        if first.kind == first.KEYWORD_ONLY:
            keywords[first.name] = data
        else:
            arguments.append(data)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        advice = "Give its other arguments defaults." if data else "Give its data with --data PATH."
        raise Failure(f"{name}() cannot be called: {error}. {advice}") from None
    return lambda: function(*arguments, **keywords)


class BatchSource:
    """What the user's function returns. It is called again where that serves only one epoch."""

    def __init__(self, name: str, function: Callable[[], Any]) -> None:
        self._name, self._function = name, function
        self.kind: Literal["DataLoader", "dataset", "iterable"] = "iterable"
        self._made: Any = None
        self._reusable = False
        self._at_work_since: float | None = None

    def make(self) -> None:
        """Call the function, unless its last result can serve another epoch."""
        if self._made is not None:
            return
        before, start = at_work(), time.perf_counter()
        made = self._function()
        WATCH.release()
        began_work = bool(at_work() - before)
        self._at_work_since = start if began_work else None
        self._reusable = not began_work and not isinstance(made, Iterator)
        self._made = self._as_batches(made)

    def made(self) -> Any:
        """Return the iterable of batches."""
        self.make()
        return self._made

    @property
    def is_made(self) -> bool:
        return self._made is not None

    def head_start(self) -> float:
        """Return the seconds for which the function's own threads or processes have worked."""
        if self._at_work_since is None:
            return 0.0
        return time.perf_counter() - self._at_work_since

    def drop_iterator(self) -> None:
        """Forget a result that serves only one epoch."""
        WATCH.forget()
        self._made = self._made if self._reusable else None

    def length(self) -> int | None:
        """Return the number of batches in an epoch, if it is known."""
        with contextlib.suppress(TypeError, NotImplementedError):
            return len(self._made)
        return None

    def class_with_sampler(self) -> type | None:
        """Return the class that batches a dataset in a cell with no torch, if that is in use."""
        return _InOrder if isinstance(self._made, _InOrder) else None

    @contextlib.contextmanager
    def epoch(self, keep_persistent: bool = False) -> Iterator[Iterator[tuple[Any, int]]]:
        """Yield an iterator of each batch with its number of samples. Then stop what it started."""
        self.make()
        counted = self._counted(self._made)
        try:
            yield counted
        finally:
            counted.close()
            WATCH.stop(keep_persistent and self._reusable)
            self.drop_iterator()

    def _counted(self, made: Any) -> Any:
        before, is_empty = WATCH.samples, True
        for batch in made:
            # A DataLoader knows how many samples it read. Without one, the batch has to tell.
            size = WATCH.samples - before if WATCH.started else batches.count(batch) or 1
            before, is_empty = WATCH.samples, False
            yield batch, size
        if is_empty:
            raise Failure(
                f"{self._name}() gives no batches. Check the path of its data, and drop_last."
            )

    def _as_batches(self, made: Any) -> Any:
        kind = type(made)
        is_indexed = hasattr(kind, "__getitem__") and hasattr(kind, "__len__")
        # Hugging Face's is no subclass of torch's, and iterates over its samples.
        has_samples = is_a(made, "datasets", "Dataset") or not isinstance(made, Iterable)
        is_dataset = is_a(made, "torch", "Dataset") or (is_indexed and has_samples)
        if isinstance(made, (tuple, Mapping)):
            parts = made.values() if isinstance(made, Mapping) else made
            if any(is_a(part, "torch", "DataLoader", "Dataset") for part in parts):
                raise Failure(
                    f"{self._name}() returns a {kind.__name__} of several things. "
                    "Name a function that returns only the loader to measure."
                )
        if is_a(made, "torch", "DataLoader"):
            self.kind = "DataLoader"
        elif _wraps_a_loader(made):
            self.kind = "iterable"
        elif is_dataset:
            self.kind = "dataset"
            if importlib.util.find_spec("torch") is None:
                return _InOrder(made)
            from .datasets import in_loader

            return in_loader(made)
        elif not isinstance(made, Iterable) or isinstance(made, (str, bytes, Mapping)):
            what = "nothing" if made is None else f"a value of type {kind.__name__}"
            raise Failure(f"{self._name}() returns {what}. It must return {_ACCEPTED}.")
        return made


def _wraps_a_loader(made: Any) -> bool:
    """Know a WebLoader, which is a dataset by its class and has a DataLoader inside."""
    for field in getattr(made, "__dict__", {}).values():
        # A long list holds samples, so its beginning is enough.
        parts = field[:8] if isinstance(field, (list, tuple)) else [field]
        if any(is_a(part, "torch", "DataLoader") for part in parts):
            return True
    return False


class _InOrder:
    """The batches of a dataset, in a cell that has no torch."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._starts = range(0, len(dataset), DATASET_BATCH)

    def __len__(self) -> int:
        return len(self._starts)

    @property
    def _index_sampler(self) -> Iterable[list[int]]:
        """The indices of each batch, under DataLoader's name for them."""
        indices = range(len(self._dataset))
        return (list(indices[start : start + DATASET_BATCH]) for start in self._starts)

    def __iter__(self) -> Iterator[list[Any]]:
        for indices in self._index_sampler:
            yield [self._dataset[index] for index in indices]
