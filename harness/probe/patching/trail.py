"""Follow an argument back through the running code, to the flag or the literal that gives it.

Each step must be certain. Where it is not, as when a name is assigned twice, the trail ends.
"""

from __future__ import annotations

import ast
import inspect
from types import CodeType, FrameType
from typing import Any, Iterator, NamedTuple

from .. import OWN_FILES
from ..loaders.origins import is_own
from . import flags, scopes
from .scopes import Scope

# It ends a circle such as `a = b` and `b = a`.
MOST_STEPS = 30


class Step(NamedTuple):
    scope: Scope
    # None where the call lacks the argument.
    value: ast.expr | None
    # The call that gives it, and its name there or in a dict. An assignment has neither.
    call: ast.Call | None = None
    keyword: str = ""


class Trail:
    """Its steps lead outwards, from the call of DataLoader to where the value comes from."""

    def __init__(self, frame: FrameType, name: str) -> None:
        self.value = frame.f_locals.get(name)
        self.steps: list[Step] = []
        self.flags: dict[str, str] = {}
        # Whether the last step is where the value is written, or where it is missing.
        self.is_complete = False
        self._to_caller(scopes.scope_of(frame.f_code, frame), name)

    def _follow(self, step: Step) -> None:
        self.steps.append(step)
        scope, node = step.scope, step.value
        if len(self.steps) > MOST_STEPS:
            return
        if node is None:
            self.is_complete = True
        elif isinstance(node, ast.Constant):
            self.is_complete = node.value is None or node.value == self.value
        elif isinstance(node, ast.Name):
            self._follow_name(scope, node)
        elif inner := _argument_of("int", node):
            self._follow(Step(scope, inner))
        elif isinstance(node, ast.Attribute):
            self.flags = flags.flags_of(scope.evaluate(node.value), node.attr)
            if not self.flags:
                self._follow_field(scope, node)
        elif isinstance(node, ast.Subscript) and isinstance(key := scopes.key_of(node), str):
            self.flags = flags.flags_of(scope.evaluate(node.value), key)

    def _follow_name(self, scope: Scope, node: ast.Name) -> None:
        values = scopes.assigned_values(list(scopes.own_nodes(scope.node)), node)
        if node.id in _parameters(scope):
            if not values:
                self._to_caller(scope, node.id)
        elif len(values) == 1 and values[0]:
            if not _is_declared(scope, node.id):
                self._follow(Step(scope, values[0]))
        elif not values and scope.function and scope.frame:
            is_global = node.id not in scope.frame.f_locals
            if is_global:
                self._follow_name(scope.top_level, node)

    def _follow_field(self, scope: Scope, node: ast.Attribute) -> None:
        """Follow `self.workers` into `__init__`, if nothing else in the file assigns it."""
        owner = scope.evaluate(node.value)
        code = getattr(type(owner).__init__, "__code__", None)
        if code is None or not is_own(code.co_filename):
            return
        init = scopes.scope_of(code)
        field = ast.Attribute(ast.Name(_parameters(init)[0]), node.attr)
        values = scopes.assigned_values(list(ast.walk(init.node)), field)
        classes = (each for each in ast.walk(init.module.tree) if isinstance(each, ast.ClassDef))
        body = [part for each in classes if init.node in each.body for part in ast.walk(each)]
        if len(values) != 1 or not values[0] or values != scopes.assigned_values(body, field):
            return
        (value,) = values
        if not isinstance(value, ast.Name) or value.id not in _parameters(init):
            self._follow(Step(init, value))
        elif not scopes.assigned_values(list(ast.walk(init.node)), value):
            made = list(_calls_of_class(type(owner), scope.frame))
            if len(made) == 1:
                self._to_call(init, value.id, *made[0])

    def _to_caller(self, callee: Scope, name: str) -> None:
        if callee.frame is None:
            return
        frame = callee.frame.f_back
        if frame is None or frame.f_code.co_filename.startswith(OWN_FILES):
            self._to_default(callee, name)
            return
        caller = scopes.scope_of(frame.f_code, frame)
        if call := scopes.running_call(caller, callee.frame.f_code):
            self._to_call(callee, name, caller, call)

    def _to_call(self, callee: Scope, name: str, caller: Scope, call: ast.Call) -> None:
        position = _position(callee, name, caller, call)
        for number, argument in enumerate(call.args if position is not None else ()):
            if isinstance(argument, ast.Starred):
                packed = caller.evaluate(argument.value)
                if not isinstance(packed, tuple) or len(call.args) + len(packed) - 1 > position:
                    return
            elif number == position:
                self._follow(Step(caller, argument, call, name))
                return
        for keyword in call.keywords:
            if keyword.arg == name:
                self._follow(Step(caller, keyword.value, call, name))
                return
        for keyword in call.keywords:
            if keyword.arg is None and self._unpacks(caller, call, keyword.value, name):
                return
        self._follow(Step(caller, None, call, name))
        if not is_own(caller.module.path):
            self._to_default(callee, name)

    def _to_default(self, scope: Scope, name: str) -> None:
        assert scope.function
        all_of = scope.function.args
        positional = [*all_of.posonlyargs, *all_of.args]
        defaults = [*zip(reversed(positional), reversed(all_of.defaults))]
        for parameter, default in [*defaults, *zip(all_of.kwonlyargs, all_of.kw_defaults)]:
            if parameter.arg == name and default:
                self._follow(Step(scope.top_level, default))

    def _unpacks(self, scope: Scope, call: ast.Call, node: ast.expr, name: str) -> bool:
        """Follow `**options`. Return False if it is certain that they never have the name."""
        if not isinstance(node, ast.Name):
            self.steps.append(Step(scope, node))
            if owner := _argument_of("vars", node):
                self.flags = flags.flags_of(scope.evaluate(owner), name)
            return True
        own = scope.function and scope.function.args.kwarg
        is_parameter = bool(own and own.arg == node.id)
        home = scope
        if not is_parameter and not scopes.assigned_values(list(ast.walk(scope.node)), node):
            home = scope.top_level
        values, now = _entries(home, node, name, is_parameter), scope.evaluate(node)
        # The line that adds it may not have run.
        has_it = isinstance(now, dict) and name in now
        if values == [] and is_parameter:
            self._to_caller(scope, name)
        elif values == []:
            return False
        elif values and len(values) == 1 and has_it and not is_parameter:
            self._follow(Step(home, values[0], None, name))
        else:
            self.steps.append(Step(scope, node))
        return True


def _entries(scope: Scope, node: ast.Name, key: str, is_parameter: bool) -> list[ast.expr] | None:
    """List what a dict may have under a key. Return None if its source does not tell."""
    nodes = list(ast.walk(scope.node))
    parts = [_pairs(value) for value in scopes.assigned_values(nodes, node)]
    if not parts and not is_parameter:
        return None
    for each in nodes:
        if isinstance(each, ast.Call) and isinstance(each.func, ast.Attribute):
            if _is_name(each.func.value, node.id) and each.func.attr in ("update", "setdefault"):
                parts.append(_given_pairs(each))
        elif isinstance(each, ast.Assign):
            for target in each.targets:
                if isinstance(target, ast.Subscript) and _is_name(target.value, node.id):
                    parts.append([(scopes.key_of(target), each.value)])
    pairs = [pair for part in parts for pair in part]
    if not all(isinstance(name, str) for name, _ in pairs):
        return None
    return [value for name, value in pairs if name == key]


def _pairs(node: ast.expr | None) -> list[tuple[object, Any]]:
    """List the keys and the values of `{...}` or `dict(...)`. An unknown key is no string."""
    if isinstance(node, ast.Dict):
        keys = (key.value if isinstance(key, ast.Constant) else None for key in node.keys)
        return list(zip(keys, node.values))
    if isinstance(node, ast.Call) and _is_name(node.func, "dict"):
        return _given_pairs(node)
    return [(None, node)]


def _given_pairs(call: ast.Call) -> list[tuple[object, Any]]:
    pairs = [pair for argument in call.args for pair in _pairs(argument)]
    return [*pairs, *((keyword.arg, keyword.value) for keyword in call.keywords)]


def _argument_of(function: str, node: ast.AST) -> ast.expr | None:
    """Return the x of `function(x)`, or None if the node is something else."""
    if isinstance(node, ast.Call) and _is_name(node.func, function) and len(node.args) == 1:
        return node.args[0]
    return None


def _is_name(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def _is_declared(scope: Scope, name: str) -> bool:
    """Tell whether `global` or `nonlocal` lets another function assign the name."""
    nodes = ast.walk(scope.node)
    return any(isinstance(n, (ast.Global, ast.Nonlocal)) and name in n.names for n in nodes)


def _parameters(scope: Scope) -> list[str]:
    if scope.function is None:
        return []
    all_of = scope.function.args
    return [each.arg for each in (*all_of.posonlyargs, *all_of.args, *all_of.kwonlyargs)]


def _position(callee: Scope, name: str, caller: Scope, call: ast.Call) -> Any:
    """Return the index that a parameter has among the call's arguments, or None."""
    assert callee.function
    names = [each.arg for each in (*callee.function.args.posonlyargs, *callee.function.args.args)]
    if name not in names:
        return None
    is_function = inspect.isfunction(caller.evaluate(call.func))
    return names.index(name) if is_function else names.index(name) - 1


def _calls_of_class(kind: type, frame: FrameType | None) -> Iterator[tuple[Scope, ast.Call]]:
    """Yield each call of a class in the user's functions that are running."""
    seen: set[CodeType] = set()
    while frame:
        if is_own(frame.f_code.co_filename) and frame.f_code not in seen:
            seen.add(frame.f_code)
            scope = scopes.scope_of(frame.f_code, frame)
            for node in scopes.own_nodes(scope.node):
                if isinstance(node, ast.Call) and scope.evaluate(node.func) is kind:
                    yield scope, node
        frame = frame.f_back
