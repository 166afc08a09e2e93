"""Import torchvision without torch._dynamo, which takes half of the time and no transform uses."""

from __future__ import annotations

import contextlib
import importlib
import sys
import types
from typing import Iterator

# All that torchvision takes from it while it is imported. They matter only to torch.compile.
_USED: dict[str, dict[str, object]] = {
    "torch._dynamo": {"allow_in_graph": lambda function: function, "__path__": []},
    "torch._dynamo.utils": {"is_compile_supported": lambda device: False},
}


class _StandIn(types.ModuleType):
    def __getattr__(self, name: str) -> object:
        """Import the real module as soon as anything else is asked for."""
        if name.startswith("__"):
            raise AttributeError(name)
        _remove()
        return getattr(importlib.import_module(self.__name__), name)


@contextlib.contextmanager
def left_out() -> Iterator[None]:
    """Stand in for it in this block. Whoever imports it later gets the real one."""
    for name, attributes in _USED.items():
        if name not in sys.modules:
            sys.modules[name] = _StandIn(name)
            vars(sys.modules[name]).update(attributes)
    try:
        yield
    finally:
        _remove()


def _remove() -> None:
    for name in _USED:
        if isinstance(sys.modules.get(name), _StandIn):
            del sys.modules[name]
