"""Execute a user's script as Python would, and note the memory level after its imports."""

from __future__ import annotations

import ast
import atexit
import builtins
import io
import itertools
import os
import sys
import types
from typing import Any, Callable, Mapping

from ..formats.script_source import may_define_run
from ..timing.seeds import seed_all
from ..timing.usage import Peak
from . import imports

_HOOK = "__imgmatrix__"


class Program:
    def __init__(self, path: str) -> None:
        self.path = path
        self._peak: Peak | None = None
        self._earlier_bytes = 0
        with io.open_code(path) as stream:
            self._tree = ast.parse(stream.read(), path)

    @property
    def has_run(self) -> bool:
        """Whether it may have a `run`. For some scripts, only importing them can tell."""
        return may_define_run(self._tree)

    @property
    def peak_bytes(self) -> int | None:
        """The highest peak of any part between two imports, above the level at its start."""
        last = self._peak.read() if self._peak else None
        return None if last is None else max(last, self._earlier_bytes)

    def execute(self, name: str) -> Mapping[str, Any]:
        body: list[ast.stmt] = []
        began = False
        for importing, nodes in itertools.groupby(self._tree.body, _is_import):
            if importing and began:
                body += ast.parse(f"{_HOOK}.before_imports()").body
            body += nodes
            if importing:
                body += ast.parse(f"{_HOOK}.after_imports()").body
                began = True
        self._tree.body = body
        seed_all()
        if not began:
            self.after_imports()
        setattr(builtins, _HOOK, self)
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = self.path
        sys.argv = [self.path]
        sys.path.insert(0, os.path.dirname(self.path))
        code = compile(self._tree, self.path, "exec", dont_inherit=True)
        imports.begin_users_code()
        try:
            passing_exit(lambda: exec(code, vars(module)))
        finally:
            imports.end_users_file()
        return vars(module)

    def before_imports(self) -> None:
        self._earlier_bytes = self.peak_bytes or 0

    def after_imports(self) -> None:
        self._peak = Peak()


def passing_exit(call: Callable[[], Any]) -> Any:
    """Call it, and treat `sys.exit(0)` as success, as a script for `git bisect run` expects."""
    try:
        return call()
    except SystemExit as ending:
        if ending.code not in (0, None):
            raise
        return None


def _is_import(node: ast.stmt) -> bool:
    if isinstance(node, (ast.Try, ast.If, ast.With)):
        return _is_import(node.body[0]) and all(
            _is_import(each) or (isinstance(each, ast.Assign) and not _calls(each))
            for each in node.body
        )
    return isinstance(node, (ast.Import, ast.ImportFrom))


def _calls(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Call) for each in ast.walk(node))


def main(path: str, peak_descriptor: str) -> None:
    """Run the script as `__main__`. Its exit status and its prints are this process's own."""
    program = Program(path)

    def report() -> None:
        """Write the peak on one line, and then the files that it imported."""
        peak = program.peak_bytes
        with open(int(peak_descriptor), "wb", closefd=False) as stream:
            stream.write(b"%d\n" % (-1 if peak is None else peak))
            stream.write(os.fsencode("\0".join(imports.imported_files())))

    atexit.register(report)
    program.execute("__main__")
