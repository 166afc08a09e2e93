"""The page of JSON documents, from their types. A comment `#:` above a key gives its meaning."""

import ast
import dataclasses
import inspect
import sys
from collections.abc import Iterator, Sequence
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

from harness.analysis.document.types import PublishedDocument
from harness.analysis.outputs.fields import DifferenceFields, OutputFields
from harness.analysis.timing.fields import RatioFields
from harness.commands import documents
from harness.commands.audit.types import AuditDocument
from harness.commands.check.findings import CheckReport
from harness.commands.doctor.findings import DoctorDocument
from harness.commands.export.fast_images import ExportedFastImages
from harness.commands.export.wheel import ExportedWheel
from harness.commands.history.change_points import HistoryDocument
from harness.commands.history.compare import CompareDocument
from harness.commands.prune import Pruned
from harness.commands.searches.results import BisectResult, ExplainResult, SearchResult
from harness.commands.tune.types import TuneKeys
from harness.commands.upgrade.results import UpgradeKeys
from tools.reference.markdown import code_list, link, table

# What each command prints.
DOCUMENTS: dict[str, type] = {
    "run": PublishedDocument,
    "upgrade": UpgradeKeys,
    "tune": TuneKeys,
    "audit": AuditDocument,
    "bisect": BisectResult,
    "explain": ExplainResult,
    "compare": CompareDocument,
    "history": HistoryDocument,
    "check": CheckReport,
    "doctor": DoctorDocument,
    "list": documents.ListDocument,
    "lock": documents.LockDocument,
    "build": documents.BuildDocument,
    "export": documents.ExportDocument,
    "export --wheel": ExportedWheel,
    "export --fast-images": ExportedFastImages,
    "share": documents.ShareDocument,
    "prune": Pruned,
    "init": documents.InitDocument,
    "ci": documents.CiDocument,
    "Errors": documents.ErrorDocument,
}
# A type that inherits from one of these links to it. It lists its other inherited keys as its own.
_SHARED_BASES = (SearchResult, RatioFields, DifferenceFields, OutputFields)
_PLAIN_TYPES = {
    Any: "any",
    str: "text",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
}
_INTRODUCTION = """\
With `--json`, a command prints one document on standard output. What was not measured is null.
A key that is marked *optional* may be left out. Later releases may add keys, and may reword
sentences for people.

`report` prints the document of the command that stored the result. `merge` prints that of `run` or
of `check`. `schema` prints the JSON schema of [the matrix file](matrix.md)."""


class _Key(NamedTuple):
    name: str
    meaning: str


def page() -> Iterator[str]:
    yield "# JSON"
    yield _INTRODUCTION
    yield ", ".join(map(link, DOCUMENTS))
    described = set(DOCUMENTS.values())
    for command, document in DOCUMENTS.items():
        yield f"## {command}"
        yield from _with_its_parts(document, described)


def _with_its_parts(record: type, described: set[type]) -> Iterator[str]:
    """Describe a record, and then each record in it that the page does not have yet."""
    keys, bases = _keys(record)
    hints, parts = get_type_hints(record), list(bases)
    rows = []
    for key in keys:
        kind = _type_text(hints[key.name], parts)
        if key.name in getattr(record, "__optional_keys__", ()):
            kind += ", *optional*"
        rows.append((f"`{key.name}`", kind, key.meaning))
    if docstring := ast.get_docstring(_definition(record)):
        yield docstring
    if bases:
        links = " and ".join(link(_heading(base)) for base in bases)
        yield f"It has the keys of {links}, and these."
    yield table(("key", "type", "meaning"), rows)
    for part in parts:
        if part not in described:
            described.add(part)
            yield f"### {_heading(part)}"
            yield from _with_its_parts(part, described)


def _heading(record: type) -> str:
    commands = {document: command for command, document in DOCUMENTS.items()}
    return commands.get(record, record.__name__)


def _type_text(hint: Any, records: list[type]) -> str:
    """Describe a type in words. Add each record that it names to `records`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(_type_text(argument, records) for argument in arguments)
    if origin in (list, Sequence):
        return f"list of {_type_text(arguments[0], records)}"
    if origin is dict:
        return f"{{name: {_type_text(arguments[1], records)}}}"
    if origin is Literal:
        return code_list(arguments)
    if is_typeddict(hint) or dataclasses.is_dataclass(hint):
        records.append(hint)
        return link(_heading(hint))
    if issubclass(hint, Enum):
        return code_list(member.value for member in hint)
    return _PLAIN_TYPES[hint]


def _keys(record: type) -> tuple[list[_Key], list[type]]:
    """Return the keys to list for a record, and the shared bases that have its other keys."""
    definition, module = _definition(record), sys.modules[record.__module__]
    keys: list[_Key] = []
    shared: list[type] = []
    # A TypedDict forgets its bases before Python 3.12, so they are read from the source.
    for node in definition.bases:
        base = getattr(module, ast.unparse(node))
        if base in _SHARED_BASES:
            shared.append(base)
        elif is_typeddict(base):
            inherited_keys, inherited_bases = _keys(base)
            keys += inherited_keys
            shared += inherited_bases
    lines = inspect.getsource(module).splitlines()
    for field in definition.body:
        if isinstance(field, ast.AnnAssign):
            name, meaning = ast.unparse(field.target), _comment_above(lines, field.lineno)
            if not meaning:
                raise ValueError(f"Put a comment `#:` above the key {record.__name__}.{name}.")
            keys.append(_Key(name, meaning))
    return keys, shared


def _comment_above(lines: list[str], line_number: int) -> str:
    comment: list[str] = []
    for line in reversed(lines[: line_number - 1]):
        if not line.lstrip().startswith("#:"):
            break
        comment.insert(0, line.lstrip().removeprefix("#:").strip())
    return " ".join(comment)


@cache
def _definition(record: type) -> ast.ClassDef:
    module = ast.parse(inspect.getsource(sys.modules[record.__module__]))
    classes = {node.name: node for node in module.body if isinstance(node, ast.ClassDef)}
    return classes[record.__name__]
