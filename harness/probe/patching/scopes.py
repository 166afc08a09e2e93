"""Read the source of a running function: its calls, and what its names were given."""

from __future__ import annotations

import ast
import functools
import hashlib
import inspect
import itertools
import os
from types import CodeType, FrameType
from typing import Any, Iterator, NamedTuple, Union

_Function = Union[ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda]
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
UNKNOWN = object()


class Module(NamedTuple):
    path: str
    sha256: str
    tree: ast.Module


class Scope(NamedTuple):
    module: Module
    # None at the top level of the module.
    function: _Function | None
    # None if the function has returned.
    frame: FrameType | None

    @property
    def node(self) -> ast.AST:
        return self.function or self.module.tree

    @property
    def top_level(self) -> Scope:
        return self._replace(function=None)

    def evaluate(self, node: ast.AST) -> Any:
        """Return the value of a name such as `self.args.workers`. No call is made."""
        if isinstance(node, ast.Attribute):
            return getattr(self.evaluate(node.value), node.attr, UNKNOWN)
        if not isinstance(node, ast.Name) or self.frame is None:
            return UNKNOWN
        value = self.frame.f_globals.get(node.id, UNKNOWN)
        return self.frame.f_locals.get(node.id, value) if self.function else value


@functools.lru_cache(maxsize=None)
def _read(path: str) -> Module:
    with open(path, "rb") as stream:
        data = stream.read()
    return Module(os.path.abspath(path), hashlib.sha256(data).hexdigest(), ast.parse(data))


def scope_of(code: CodeType, frame: FrameType | None = None) -> Scope:
    module = _read(code.co_filename)
    if code.co_name == "<module>":
        return Scope(module, None, frame)
    # A comprehension has code of its own, and counts as the function around it.
    line = code.co_firstlineno
    around = [node for node in _functions(module.tree) if first_line(node) <= line <= span(node)[2]]
    named = [node for node in around if getattr(node, "name", "<lambda>") == code.co_name]
    return Scope(module, max(named or around, key=first_line, default=None), frame)


@functools.lru_cache(maxsize=None)
def _functions(tree: ast.Module) -> list[_Function]:
    return [node for node in ast.walk(tree) if isinstance(node, FUNCTIONS)]


def first_line(node: _Function) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def span(node: Any) -> list[int]:
    return [node.lineno, node.col_offset, node.end_lineno, node.end_col_offset]


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield what is in a function or a module, without the functions and classes in it."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, (*FUNCTIONS, ast.ClassDef)):
            yield from own_nodes(child)


def assigned_values(nodes: list[ast.AST], target: ast.expr) -> list[ast.expr | None]:
    """List what is assigned to a name or an attribute. None stands for a loop, `+=` and so on."""
    plain: dict[ast.AST, ast.expr | None] = {}
    for node in nodes:
        if isinstance(node, ast.Assign):
            plain.update(dict.fromkeys(node.targets, node.value))
        elif isinstance(node, ast.AnnAssign):
            plain[node.target] = node.value
    stores = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store))
    return [plain.get(node) for node in stores if _dotted(node) == _dotted(target)]


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "?"


def key_of(node: ast.Subscript) -> object:
    """Return the constant in `name["key"]`. Python 3.8 wraps it in an Index."""
    index: Any = node.slice
    index = index.value if type(index).__name__ == "Index" else index
    return index.value if isinstance(index, ast.Constant) else UNKNOWN


def running_call(scope: Scope, callee: CodeType) -> ast.Call | None:
    """Return the call of `callee` at which the scope's frame stands, if that is certain."""
    frame = scope.frame
    assert frame
    calls = [node for node in own_nodes(scope.node) if isinstance(node, ast.Call)]
    calls = [call for call in calls if call.lineno <= frame.f_lineno <= span(call)[2]]
    if positions := getattr(frame.f_code, "co_positions", None):  # From Python 3.11 on.
        _, end_line, _, end_column = next(itertools.islice(positions(), frame.f_lasti // 2, None))
        calls = [call for call in calls if span(call)[2:] == [end_line, end_column]]
    calls = [call for call in calls if _runs(scope, call, callee)]
    return calls[0] if len(calls) == 1 else None


def _runs(scope: Scope, call: ast.Call, callee: CodeType) -> bool:
    target = scope.evaluate(call.func)
    if isinstance(call.func, ast.Attribute) and isinstance(call.func.value, ast.Call):
        return call.func.attr == callee.co_name  # As in super().__init__(...).
    if inspect.isclass(target):
        target = target.__init__
    # A decorator's wrapper may lie between the two.
    target = inspect.unwrap(target, stop=lambda each: getattr(each, "__code__", None) is callee)
    return getattr(target, "__code__", None) is callee
