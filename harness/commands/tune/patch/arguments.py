"""Change the arguments of a DataLoader where they are written, or give the flags that do."""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.commands.tune.patch.files import Edit, SourceFile
from harness.probe.protocol.loaders import Setting
from harness.probe.protocol.patching import PERSISTENT, PREFETCH, WORKERS, ArgumentSource

_Span = tuple[int, ...]

DEFAULT_PREFETCH = 2
LONGEST_LINE = 100
_UNKNOWN: ArgumentSource = {"kind": "elsewhere", "value": None}
# What torch demands of a loader with no workers.
_WITHOUT_WORKERS = {PREFETCH: None, PERSISTENT: False}


@dataclass
class ArgumentChanges:
    edits: list[tuple[SourceFile, Edit]] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    # Sentences: what the user must change by hand, and what an edit also changes.
    remarks: list[str] = field(default_factory=list)


def change_arguments(
    sources: Mapping[str, ArgumentSource],
    setting: Setting,
    editable: Callable[[ArgumentSource], SourceFile | None],
    place: Callable[[ArgumentSource], str],
) -> ArgumentChanges:
    """`editable` returns an argument's file if a patch may change it. `place` names its line."""
    changes = ArgumentChanges()
    # The arguments to add to each call.
    missing: dict[tuple[Path, _Span], tuple[SourceFile, list[str]]] = {}
    workers = sources.get(WORKERS, _UNKNOWN)
    edits_workers = setting.workers is not None and editable(workers) is not None
    for name, value in _wanted(sources, setting).items():
        source = sources.get(name, _UNKNOWN)
        if flags := _flags(source, value):
            changes.flags += flags
        elif file := editable(source):
            count = None
            if name != WORKERS and "workers_span" in source:
                is_replaced = edits_workers and workers["span"] == source["workers_span"]
                count = None if is_replaced else file.text(source["workers_span"])
            code, span = _code(name, value, source, count), tuple(source["span"])
            if source["kind"] == "written":
                edit = Edit(file.offset(*span[:2]), file.offset(*span[2:]), code)
                changes.edits.append((file, edit))
            else:
                _, added = missing.setdefault((file.path, span), (file, []))
                added.append(f"{source['keyword']}={code}")
            if source["shared"]:
                changes.remarks.append(f"The function at {place(source)} makes other loaders too.")
        elif "span" in source:
            changes.remarks.append(f"Set {name}={value}. Its value comes from {place(source)}.")
        else:
            changes.remarks.append(f"Set {name}={value} where the DataLoader is made.")
    for (_, span), (file, added) in missing.items():
        changes.edits.append((file, _added(file, span, added)))
    changes.remarks = list(dict.fromkeys(changes.remarks))
    return changes


def _wanted(sources: Mapping[str, ArgumentSource], setting: Setting) -> dict[str, int | None]:
    wanted = {WORKERS: setting.workers, PREFETCH: setting.prefetch, PERSISTENT: setting.persistent}
    changed: dict[str, int | None] = {
        name: value
        for name, value in wanted.items()
        if value is not None and value != sources.get(name, _UNKNOWN)["value"]
    }
    if setting.workers == 0:
        for name, off in _WITHOUT_WORKERS.items():
            changed.pop(name, None)
            source = sources.get(name, _UNKNOWN)
            # torch itself puts its default in place of a prefetch_factor of None.
            is_default = source["value"] == DEFAULT_PREFETCH and source["kind"] != "written"
            if source["value"] and not is_default:
                changed[name] = off
    return changed


def _flags(source: ArgumentSource, value: int | None) -> list[str]:
    if isinstance(value, bool):
        flag = source.get("flag_on") if value else source.get("flag_off")
        return [flag] if flag else []
    if "flag" in source and value is not None:
        flag = source["flag"]
        return [f"{flag}{value}"] if flag.endswith("=") else [flag, str(value)]
    return []


def _code(name: str, value: int | None, source: ArgumentSource, count: str | None) -> str:
    """Write a value. If `count`, the code for the number of workers, may give 0, allow for that."""
    if count is None or count.isdigit():
        return str(value)
    if not isinstance(
        ast.parse(f"({count})", mode="eval").body, ast.Name | ast.Attribute | ast.Call
    ):
        count = f"({count})"
    if name == PERSISTENT:
        return f"{count} > 0"
    return f"{value or source['value']} if {count} > 0 else None"


def _added(file: SourceFile, span: _Span, arguments: list[str]) -> Edit:
    """Add last arguments to a call, laid out as its other arguments are."""
    calls = (node for node in ast.walk(file.tree) if isinstance(node, ast.Call))
    call = next(each for each in calls if _span(each) == span)
    closing = file.offset(*span[2:]) - 1
    given: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    if not given:
        return Edit(closing, closing, ", ".join(arguments))
    first, last = min(map(_span, given)), max(map(_span, given))
    end = file.offset(*last[2:])
    # The argument may be in brackets of its own.
    tail = re.sub(rb"#[^\r\n]*", lambda comment: b" " * len(comment[0]), file.data[end:closing])
    end += tail.rfind(b")") + 1

    before, newline = file.text([last[0], 0, *last[:2]]), file.newline(last[2])
    indent = before.removesuffix(before.lstrip())
    rest_of_line = re.match(rb"[ \t]*,[ \t]*(#[^\r\n]*)?(\r\n?|\n)", file.data[end:closing])
    if rest_of_line and before == indent:
        after = end + rest_of_line.end()
        return Edit(after, after, "".join(f"{indent}{each},{newline}" for each in arguments))
    on_one_line = "".join(f", {each}" for each in arguments)
    if len(file.line(last[2]) + on_one_line) <= LONGEST_LINE:
        return Edit(end, end, on_one_line)
    if last[0] == span[0]:
        indent = re.sub(r"[^\t]", " ", file.text([first[0], 0, *first[:2]]))
    return Edit(end, end, "".join(f",{newline}{indent}{each}" for each in arguments))


def _span(node: ast.expr | ast.keyword) -> _Span:
    return node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0
