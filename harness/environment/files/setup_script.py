"""Read the arguments of setup() from the text of a setup.py, where that is certain."""

import ast
import os
import re
import sys
from pathlib import Path
from typing import Any

# Besides the standard library, these only help to parse a list. They add nothing to it.
_PARSERS = {"pip", "pkg_resources", "packaging", "setuptools"}
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


class ComputedError(Exception):
    """Only running the project's code would give the value."""


class SetupScript:
    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        try:
            self._tree = ast.parse(path.read_bytes())
        except SyntaxError:
            raise ComputedError from None
        nodes = list(ast.walk(self._tree))
        self._parent = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        calls = [call for call in calls if ast.unparse(call.func) in ("setup", "setuptools.setup")]
        if len(calls) != 1 or any(each.arg in (None, "pbr") for each in calls[0].keywords):
            raise ComputedError
        self._call = calls[0]
        self.arguments = {each.arg: each.value for each in self._call.keywords if each.arg}

    def literal(self, node: ast.expr) -> Any:
        """Evaluate literals, their sums, and names that hold nothing else."""
        try:
            match node:
                case ast.Name():
                    return self.literal(self._only_value(node.id))
                case ast.BinOp(op=ast.Add()):
                    return self.literal(node.left) + self.literal(node.right)
                case ast.Dict() if all(node.keys):
                    keys = [self.literal(key) for key in node.keys if key]
                    return dict(zip(keys, map(self.literal, node.values), strict=True))
            return ast.literal_eval(node)
        except (ValueError, TypeError, RecursionError):
            raise ComputedError from None

    def file_read_for(self, node: ast.expr) -> Path:
        """Return the one file that the code behind a value names, if it adds no limit itself."""
        code = [each for part in self._code_behind(node) for each in ast.walk(part)]
        used = {each.id for each in code if isinstance(each, ast.Name)}
        aliases = (each for each in code if isinstance(each, ast.alias) and _bound(each) in used)
        modules = {getattr(self._parent[each], "module", each.name) or "." for each in aliases}
        foreign = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - _PARSERS
        texts = {
            each.value
            for each in code
            if isinstance(each, ast.Constant)
            and isinstance(each.value, str)
            and not isinstance(self._parent[each], ast.Expr)  # A docstring.
        }
        files = [self._folder / text for text in texts if os.path.isfile(self._folder / text)]
        has_limit = any(re.search("[<>=]", text) for text in texts)
        # With a folder in its path, the file may be another of that name.
        has_folder = any(text.strip("./") and os.path.isdir(self._folder / text) for text in texts)
        if len(files) != 1 or foreign or has_limit or has_folder:
            raise ComputedError
        return files[0]

    def _only_value(self, name: str) -> ast.expr:
        """Return the value of a name that is set once, and that nothing can change afterwards."""
        uses = (n for n in ast.walk(self._tree) if isinstance(n, ast.Name) and n.id == name)
        match [self._parent[use] for use in uses if not self._only_reads(use)]:
            case [ast.Assign(targets=[ast.Name(id=target)]) as statement]:
                if target == name and statement in self._tree.body:
                    return statement.value
        raise ComputedError

    def _only_reads(self, use: ast.AST) -> bool:
        parent = self._parent[use]
        if isinstance(parent, ast.Dict):
            return self._only_reads(parent)
        return isinstance(parent, ast.BinOp) or parent in self._call.keywords

    def _code_behind(self, node: ast.expr) -> list[ast.AST]:
        """Return the expression, and each statement that may change a name that it depends on."""
        found: list[ast.AST] = [node]
        rest = self._statements(self._tree)
        while True:
            names = {name for part in found for name in _needed_by(part)}
            more = [statement for statement in rest if names & _changed_by(statement)]
            if not more:
                return found
            found += more
            rest = [statement for statement in rest if statement not in more]

    def _statements(self, node: ast.AST) -> list[ast.AST]:
        """List all code but the call of setup(). What encloses that call is taken apart."""
        if node is self._call:
            return []
        if self._call not in ast.walk(node):
            return [node]
        return [each for child in ast.iter_child_nodes(node) for each in self._statements(child)]


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _needed_by(code: ast.AST) -> set[str]:
    """Name what the code uses, except for its own `with ... as name`, which many scripts reuse."""
    nodes = list(ast.walk(code))
    opened = (node.optional_vars for node in nodes if isinstance(node, ast.withitem))
    own = {each.id for each in opened if isinstance(each, ast.Name)}
    return {node.id for node in nodes if isinstance(node, ast.Name)} - own


def _changed_by(statement: ast.AST) -> set[str]:
    """Name what the statement binds, and what it may change through a call."""
    names = set()
    if isinstance(statement, _DEFINITIONS):
        names.add(statement.name)
    for node in ast.walk(statement):
        match node:
            case ast.alias():
                names.add(_bound(node))
            case ast.Name(ctx=ast.Store()) if not isinstance(statement, _DEFINITIONS):
                names.add(node.id)
            case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store() | ast.Del()):
                names.add(name)
            # A call whose result is not used, as `names.append(...)` or `add_to(names)`.
            case ast.Expr(value=ast.Call(func=function, args=arguments)):
                owner = function.value if isinstance(function, ast.Attribute) else None
                names |= {each.id for each in (owner, *arguments) if isinstance(each, ast.Name)}
    return names
