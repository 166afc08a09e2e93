"""Tell from a script's source whether it may have a `run`."""

from __future__ import annotations

import ast
from typing import Iterator

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
# Their `run` is a tool that a script uses, and not its work.
TOOLS = {"subprocess", "asyncio", "cProfile", "profile", "pdb"}


def may_define_run(tree: ast.Module) -> bool:
    """Tell from the source whether importing the script may give the name `run` a value."""
    everything = list(ast.walk(tree))
    calls = (node for node in everything if isinstance(node, ast.Call))
    used_as_tool = any(_is_run(call.func) and (call.args or call.keywords) for call in calls)
    if any(isinstance(node, ast.Global) and "run" in node.names for node in everything):
        return True
    return any(_defines(node) or (_imports(node) and not used_as_tool) for node in _top_level(tree))


def _defines(node: ast.AST) -> bool:
    if isinstance(node, (ast.Assign, ast.AnnAssign, ast.NamedExpr)) and node.value:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return any(map(_stores_run, (part for target in targets for part in ast.walk(target))))
    return isinstance(node, _SCOPES) and getattr(node, "name", "") == "run"


def _stores_run(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript):  # As in globals()["run"].
        return isinstance(node.value, ast.Call) and "'run'" in ast.dump(node.slice)
    return isinstance(node, ast.Name) and node.id == "run" and isinstance(node.ctx, ast.Store)


def _imports(node: ast.AST) -> bool:
    if not isinstance(node, ast.ImportFrom) or node.module in TOOLS:
        return False
    return any((alias.asname or alias.name) in ("run", "*") for alias in node.names)


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from _top_level(child)


def _is_run(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == "run"
