"""Change the arguments of a DataLoader where they are written, or give the flags that do."""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from harness.commands.tune.patch.files import Edit, SourceFile
from harness.probe.protocol.loaders import Setting
from harness.probe.protocol.patching import PERSISTENT, PREFETCH, WORKERS, ArgumentSource

DEFAULT_PREFETCH = 2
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
            changes.edits.append((file, _edit(file, source, _code(name, value, source, count))))
            if source["shared"]:
                changes.remarks.append(f"The function at {place(source)} makes other loaders too.")
        elif "span" in source:
            changes.remarks.append(f"Set {name}={value}. Its value comes from {place(source)}.")
        else:
            changes.remarks.append(f"Set {name}={value} where the DataLoader is made.")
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
        return [source["flag"], str(value)]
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


def _edit(file: SourceFile, source: ArgumentSource, code: str) -> Edit:
    span = source["span"]
    if source["kind"] == "written":
        return Edit(file.offset(*span[:2]), file.offset(*span[2:]), code)
    calls = (node for node in ast.walk(file.tree) if isinstance(node, ast.Call))
    call = next(each for each in calls if _span(each) == span)
    return _added(file, call, f"{source['keyword']}={code}")


def _added(file: SourceFile, call: ast.Call, argument: str) -> Edit:
    """Add a last argument. Where each has its own line, so does the new one."""
    closing = file.offset(*_span(call)[2:]) - 1
    given: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    if not given:
        return Edit(closing, closing, argument)
    last = max(map(_span, given))
    end = file.offset(*last[2:])
    # The argument may be in brackets of its own.
    tail = re.sub(rb"#[^\r\n]*", lambda comment: b" " * len(comment[0]), file.data[end:closing])
    end += tail.rfind(b")") + 1
    indent = file.text([last[0], 0, *last[:2]])
    rest_of_line = re.match(rb"[ \t]*,[ \t]*(#[^\r\n]*)?(\r\n?|\n)", file.data[end:closing])
    if rest_of_line and not indent.strip():
        after = end + rest_of_line.end()
        return Edit(after, after, f"{indent}{argument},{rest_of_line[2].decode()}")
    return Edit(end, end, f", {argument}")


def _span(node: ast.expr | ast.keyword) -> list[int]:
    return [node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0]
