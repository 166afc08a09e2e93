"""Keep a script from saving over the user's checkpoints."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any, Callable

from ..timing.seeds import when_imported

# The functions that write a checkpoint in compiled code, and the argument that has its path.
_SAVERS = {"torch": ("save", "f"), "safetensors.torch": ("save_file", "filename")}


class SaveGuard:
    """Before the steps, a save over an older file is left out. During them, it ends them."""

    def __init__(self, started: float) -> None:
        self._started = started
        self._pid = 0
        self._stop: Callable[[], object] = lambda: None
        for module, (name, keyword) in _SAVERS.items():
            when_imported(module, functools.partial(self._guard, name, keyword))

    def stop_at_a_save(self, stop: Callable[[], object]) -> None:
        """From now on, call `stop` before a checkpoint is saved or an older file is destroyed."""
        self._pid, self._stop = os.getpid(), stop
        sys.addaudithook(self._on_event)

    def _guard(self, name: str, keyword: str, module: Any) -> None:
        save = getattr(module, name, None)
        if save is None:
            return

        @functools.wraps(save)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            if os.getpid() == self._pid:
                self._stop()
            if self._is_older(arguments[1] if len(arguments) > 1 else keywords.get(keyword)):
                return None
            return save(*arguments, **keywords)

        setattr(module, name, guarded)

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & os.O_TRUNC:
            path = arguments[0]
        elif event == "os.rename":
            path = arguments[1]
        elif event in ("os.remove", "shutil.rmtree"):
            path = arguments[0]
        else:
            return
        if os.getpid() == self._pid and self._is_older(path):
            self._stop()

    def _is_older(self, path: object) -> bool:
        """Tell whether it is a file or a folder that the command has not written itself."""
        if not isinstance(path, (str, bytes, os.PathLike)):
            return False
        is_there = os.path.isfile(path) or os.path.isdir(path)
        return is_there and os.stat(path).st_ctime < self._started
