"""Note what the user's code imports, and keep from it the packages that its environment dropped.

Every cell has Pillow and NumPy, since the probe reads outputs with them.
"""

from __future__ import annotations

import builtins
import importlib
import os
import sys
from typing import Any, Iterable

from ..catalog.libraries import SUPPLIED, absent_modules

_PROBE = __name__.partition(".")[0]
# The modules that are not there because of the user's code. None until that code starts.
_not_the_users: set[str] | None = None
_of_subprocesses: set[str] = set()


def begin_users_code() -> None:
    global _not_the_users
    if _not_the_users is None:
        _not_the_users = {*sys.modules, *SUPPLIED.values()}
        if absent_modules():
            _refuse(absent_modules())
            _refuse_in_subprocesses(absent_modules())


def end_users_file() -> None:
    """From here on, the probe itself may import Pillow and NumPy."""
    if _not_the_users is not None:
        _not_the_users.difference_update(set(SUPPLIED.values()).intersection(sys.modules))


def add_files(files: Iterable[str]) -> None:
    _of_subprocesses.update(files)


def imported_files() -> list[str]:
    """List the files of the modules that the user's code has imported, directly or not."""
    files = set(_of_subprocesses)
    for name, module in list(sys.modules.items()):
        if _not_the_users is not None and name.partition(".")[0] not in _not_the_users:
            # A lazy module would load itself if it were asked in the usual way.
            file = _attributes(module).get("__file__")
            if isinstance(file, str):
                files.add(os.path.realpath(file))
    return sorted(files)


def _attributes(module: object) -> dict[str, Any]:
    try:
        return dict(object.__getattribute__(module, "__dict__"))
    except AttributeError:
        return {}


def _refuse_in_subprocesses(absent: list[str]) -> None:
    """Give each Python that the user's code starts a module of that name, which fails."""
    import tempfile  # Only now, so that other cases do not load it.

    folder = tempfile.mkdtemp()
    for name in absent:
        with open(os.path.join(folder, f"{name}.py"), "w") as module:
            module.write(f'raise ModuleNotFoundError("No module named {name!r}", name={name!r})\n')
    known = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = folder + os.pathsep + known if known else folder


def _refuse(absent: list[str]) -> None:
    """Fail each import of these modules, except by the probe and by the modules themselves."""
    plain_import, import_module = builtins.__import__, importlib.import_module

    def check(name: str) -> None:
        top = name.partition(".")[0]
        if top in absent:
            caller = str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0]
            # importlib is the caller while it starts a compiled module, which was allowed.
            if caller not in (_PROBE, "importlib", *absent):
                raise ModuleNotFoundError(f"No module named {top!r}", name=top)

    def checked_import(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if not level:
            check(name)
        return plain_import(name, globals, locals, fromlist, level)

    def checked_import_module(name: str, package: str | None = None) -> Any:
        check(name)
        return import_module(name, package)

    builtins.__import__ = checked_import
    importlib.import_module = checked_import_module
