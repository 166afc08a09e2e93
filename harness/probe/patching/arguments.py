"""Note, as each DataLoader is made, where the user can change its arguments."""

from __future__ import annotations

import ast
import contextlib
import functools
from types import FrameType
from typing import Any, NamedTuple, cast

from ..loaders import origins
from ..protocol.patching import PERSISTENT, PREFETCH, WORKERS, ArgumentSource
from . import flags, scopes
from .trail import Step, Trail


class MadeAt(NamedTuple):
    arguments: dict[str, ArgumentSource]
    # The global names of the user's modules that were running, from the outermost on.
    modules: list[dict[str, Any]]


# By the loader's number. One that a library has rebuilt has the number of the original.
_made: dict[int, MadeAt] = {}


def made_at(loader: Any) -> MadeAt | None:
    seen = origins.RECORDS.get(loader)
    return _made.get(seen["number"]) if seen else None


def watch(module: Any) -> None:
    """Hook the assignment of `num_workers`: not every subclass calls torch's `__init__`."""
    assign = module.DataLoader.__setattr__
    # A function that is called for each epoch is traced once.
    by_stack: dict[object, MadeAt] = {}

    def note(loader: Any) -> None:
        number, frames = origins.RECORDS[loader]["number"], list(origins.callers())
        if number in _made:
            if _made[number].arguments[WORKERS]["value"] != loader.num_workers:
                _made[number] = _made[number]._replace(arguments={})
            return
        stack = tuple((frame.f_code, frame.f_lasti) for frame in frames)
        if stack not in by_stack:
            init = next(frame for frame in frames if frame.f_code.co_name == "__init__")
            own = (each.f_globals for each in frames if origins.is_own(each.f_code.co_filename))
            by_stack[stack] = MadeAt(_sources(init), list(own)[::-1])
        _made[number] = by_stack[stack]

    @functools.wraps(assign)
    def watched(loader: Any, name: str, value: Any) -> None:
        assign(loader, name, value)
        if name == WORKERS:
            # Reading the user's code must never break it. A loader without notes is not edited.
            with contextlib.suppress(Exception):
                note(loader)

    module.DataLoader.__setattr__ = watched


def _sources(init: FrameType) -> dict[str, ArgumentSource]:
    trails = {}
    for name in (WORKERS, PREFETCH, PERSISTENT):
        with contextlib.suppress(OSError, SyntaxError):  # Some of the code has no source.
            trails[name] = Trail(init, name)
    workers = trails[WORKERS].steps if WORKERS in trails else []
    return {name: _source(name, trail, workers) for name, trail in trails.items()}


def _source(name: str, trail: Trail, workers: list[Step]) -> ArgumentSource:
    value = None if trail.value is None else int(trail.value)
    if trail.flags:
        return cast(ArgumentSource, {"kind": "flag", "value": value, **trail.flags})
    own = [step for step in trail.steps if origins.is_own(step.scope.module.path)]
    source: ArgumentSource = {"kind": "elsewhere", "value": value}
    if not own:
        return source
    step = own[-1]
    named = [each for each in own if not _is_unpacked(each)]
    flag = flags.typed_flag(_unchanged_name(named[-1]) if named else name, str(value))
    if flag and name != PERSISTENT and not trail.is_complete:
        return {"kind": "flag", "value": value, "flag": flag}
    if trail.is_complete and step is trail.steps[-1]:
        # The other two must stand beside the number of workers, since they depend on it.
        step = next(filter(_feeds_others, own), step) if name == WORKERS else own[0]
        source["kind"] = "written" if step.value else "missing"
        source["keyword"] = step.keyword
        source["shared"] = _is_called_twice(step)
    module, span = step.scope.module, scopes.span(step.value or step.call)
    source.update({"file": module.path, "sha256": module.sha256, "span": span})
    beside = next((each for each in workers if each.scope.node is step.scope.node), None)
    if name != WORKERS and not (beside and beside.keyword):
        source["kind"] = "elsewhere"
    elif beside and beside.value:
        source["workers_span"] = scopes.span(beside.value)
    return source


def _is_unpacked(step: Step) -> bool:
    """Tell whether it is the `options` of `**options`, in which the value keeps its name."""
    keywords = (node for node in ast.walk(step.scope.node) if isinstance(node, ast.keyword))
    return any(each.arg is None and each.value is step.value for each in keywords)


def _unchanged_name(step: Step) -> str:
    """Return the name at which a trail ends, or "?" if its file computes that value."""
    name = _last_name(step.value)
    nodes = list(ast.walk(step.scope.module.tree))
    named = (node for node in nodes if isinstance(node, ast.expr) and _last_name(node) == name)
    values = (value for node in named for value in scopes.assigned_values(nodes, node))
    return name if name != "?" and all(_last_name(each) == name for each in values) else "?"


def _last_name(node: ast.AST | None) -> str:
    """Return `workers` for `workers`, `config.data.workers` and `config["workers"]`."""
    if isinstance(node, ast.Subscript):
        return str(scopes.key_of(node))
    return getattr(node, "attr", None) or getattr(node, "id", "?")


def _feeds_others(step: Step) -> bool:
    """Tell whether another call is given the same name, as a validation loader's often is."""
    if not isinstance(step.value, (ast.Name, ast.Attribute)):
        return False
    is_global = isinstance(step.value, ast.Name) and step.value.id not in _local_names(step)
    is_field = isinstance(step.value, ast.Attribute)
    nodes = ast.walk(step.scope.module.tree if is_global or is_field else step.scope.node)
    given = [n.value for n in nodes if isinstance(n, ast.keyword) and n.arg == step.keyword]
    return any(each is not step.value and ast.dump(each) == ast.dump(step.value) for each in given)


def _local_names(step: Step) -> tuple[str, ...]:
    frame = step.scope.frame
    return frame.f_code.co_varnames if frame and step.scope.function else ()


def _is_called_twice(step: Step) -> bool:
    name = getattr(step.scope.function, "name", None)
    calls = (n.func for n in ast.walk(step.scope.module.tree) if isinstance(n, ast.Call))
    return sum(isinstance(each, ast.Name) and each.id == name for each in calls) > 1
