"""Time whole epochs of a training script's loader. It runs as the script's `sitecustomize`.

It has no code of imgmatrix. The script trains on its first batches, and ends after the timing.
"""

import importlib.abc
import importlib.util
import json
import os
import sys
import time
from typing import Any

TRAINED_BATCHES = 2
EPOCHS = 3
MODULE = "torch.utils.data.dataloader"


def time_epochs(loader: Any) -> None:
    seconds = []
    # The first epoch starts persistent workers, which a long training does once.
    for _ in range(1 + EPOCHS):
        start = time.perf_counter()
        batches = sum(1 for _ in loader)
        seconds.append(time.perf_counter() - start)
    opener = getattr(sys.modules.get("PIL.Image"), "open", None)
    found = {"seconds": seconds[1:], "batches": batches, "workers": loader.num_workers}
    found["opener"] = getattr(opener, "__module__", None)
    with open(os.environ["STOPWATCH_FILE"], "w") as stream:
        json.dump(found, stream)
    os._exit(0)


def hook(module: Any) -> None:
    iterators = module._BaseDataLoaderIter
    start, next_batch = iterators.__init__, iterators.__next__

    def hooked_start(iterator: Any, loader: Any) -> None:
        iterator.stopwatch_loader = loader
        start(iterator, loader)

    def hooked_batch(iterator: Any) -> Any:
        # Validation has no gradients.
        if iterator._num_yielded >= TRAINED_BATCHES and module.torch.is_grad_enabled():
            iterators.__next__ = next_batch
            time_epochs(iterator.stopwatch_loader)
        return next_batch(iterator)

    iterators.__init__, iterators.__next__ = hooked_start, hooked_batch


class OnImport(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != MODULE:
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_hook(module: Any) -> None:
            execute(module)
            hook(module)

        spec.loader.exec_module = execute_and_hook
        return spec


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, OnImport())
