"""Make Python read the patched copy of a file in place of the user's own.

Only the text differs. The working folder, `__file__` and `sys.path` stay as they are, so the
script finds its data and its packages as it always does, however it is installed or linked.

A spawned worker runs this file alone, so it has no relative imports.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import io
import linecache
import math
import os
import sys
from typing import Any

# The variant that a process runs, so that its spawned workers do too.
VARIANT = "IMGMATRIX_IMAGES_VARIANT"
_FAST_IMAGES = os.path.abspath(os.path.join(__file__, "../../../fast_images.py"))


class Overlay:
    def __init__(self, file: str, text: bytes, module: str) -> None:
        """`text` stands for `file`, and imgmatrix's fast_images.py for the new file `module`."""
        self._file, self._text, self._module = os.path.realpath(file), text, module
        self.was_read = False
        # The new module, once the patched file has imported it.
        self.fast_images: Any = None

    def install(self) -> None:
        open_code, get_code = io.open_code, importlib.machinery.SourceFileLoader.get_code

        def open_patched(path: str) -> Any:
            return io.BytesIO(self._text) if self._reads(path) else open_code(path)

        def get_patched(loader: Any, name: str) -> Any:
            if self._reads(loader.path):
                return compile(self._text, loader.path, "exec", dont_inherit=True)
            return get_code(loader, name)

        io.open_code = open_patched
        importlib.machinery.SourceFileLoader.get_code = get_patched  # type: ignore[assignment,method-assign]
        sys.meta_path.insert(0, self)

    def pass_to_spawned(self) -> None:
        """Send it to each spawned process, with the data from which that sets itself up."""
        from multiprocessing import spawn

        prepare = spawn.get_preparation_data
        spawn.get_preparation_data = lambda name: {**prepare(name), "imgmatrix": self}

    def replace_script(self) -> None:
        """Also stand in where the file is the script, which Python reads with C's functions."""

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "cpython.run_file" and self._reads(arguments[0]):
                names = vars(sys.modules["__main__"])
                names["__file__"] = arguments[0]
                exec(compile(self._text, arguments[0], "exec", dont_inherit=True), names)
                raise SystemExit

        if os.path.realpath(sys.argv[0]) == self._file:
            vars(hook)["__cantrace__"] = True
            sys.addaudithook(hook)

    def _reads(self, path: str) -> bool:
        is_patched = os.path.realpath(path) == self._file
        if is_patched:
            self.was_read = True
            # The patch moves lines, and a loader is chosen by the lines around its loop.
            lines = io.StringIO(importlib.util.decode_source(self._text)).readlines()
            for name in (os.fspath(path), self._file):
                linecache.cache[name] = len(self._text), None, lines, name
        return is_patched

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        folder, file = os.path.split(self._module)
        if f"{name.rpartition('.')[2]}.py" != file:
            return None
        folders = [os.path.realpath(each) for each in path or sys.path]
        if os.path.realpath(folder) not in folders:
            return None
        # A module that would hide the new file does so here too.
        earlier = folders[: folders.index(os.path.realpath(folder))]
        hiding = importlib.machinery.PathFinder.find_spec(name, earlier)
        if hiding and hiding.loader:
            return None
        return importlib.util.spec_from_file_location(name, self._module, loader=self)  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        with open(_FAST_IMAGES, "rb") as stream:
            exec(compile(stream.read(), _FAST_IMAGES, "exec", dont_inherit=True), vars(module))
        install = module.install

        def install_variant() -> None:
            install()
            if VARIANT in os.environ:
                use_variant(module, os.environ[VARIANT])

        module.install = install_variant
        self.fast_images = module

    def __reduce__(self) -> Any:
        """Install it in the spawned process that unpickles it, before that imports the script."""
        given = {"GIVEN": (self._file, self._text, self._module)}
        return exec, (_IN_SPAWNED, {"path": __file__, **given})


def use_variant(fast_images: Any, variant: str) -> None:
    """Change an installed fast_images. It reads these names for each image."""
    os.environ[VARIANT] = variant
    fast_images._exact = variant != "fast"
    if variant == "off":
        fast_images._MIN_PIXELS, fast_images._installed = math.inf, False


_IN_SPAWNED = """
import importlib.util
spec = importlib.util.spec_from_file_location("imgmatrix_overlay", path)
overlay = importlib.util.module_from_spec(spec)
spec.loader.exec_module(overlay)
overlay.Overlay(*GIVEN).install()
"""
