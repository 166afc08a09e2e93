"""Read YAML as text with line numbers.

A loader would read `3.10` as 3.1 and keep the last of two equal keys, so this walks the composed
nodes instead.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import yaml

from harness.errors import InputError, suggest

T = TypeVar("T")

MAX_BYTES = 1 << 20
MAX_MERGES = 1000
MAX_VALUES = 200_000
TOP = "the matrix"
# Top-level keys that only hold anchors, as people write them for Compose and GitLab.
ANCHOR_PREFIXES = ("x-", ".", "_")
_MERGE = "tag:yaml.org,2002:merge"
_NULL = "tag:yaml.org,2002:null"


@contextmanager
def located(where: str) -> Iterator[None]:
    """Add a file and line to any InputError that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error.cause}", error.next_step) from None


@dataclass(frozen=True)
class Node:
    raw: yaml.Node
    file: str

    @property
    def where(self) -> str:
        return f"{self.file}:{self.raw.start_mark.line + 1}"

    @property
    def is_null(self) -> bool:
        return self.raw.tag == _NULL

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.raw, yaml.MappingNode)

    def touches(self, following: "Node") -> bool:
        """Tell whether two values are on one line without quotes, as in [pillow>=11,<13]."""
        plain = all(
            isinstance(n.raw, yaml.ScalarNode) and not n.raw.style for n in (self, following)
        )
        return plain and self.raw.end_mark.line == following.raw.start_mark.line

    def error(self, cause: str, next_step: str = "") -> InputError:
        return InputError(f"{self.where}: {cause}", next_step)

    def text(self, what: str) -> str:
        if not isinstance(self.raw, yaml.ScalarNode):
            found = "a mapping" if self.is_mapping else "a list"
            raise self.error(f"{what} must be a single value, not {found}.", "Write one value.")
        return str(self.raw.value)

    def parse(self, what: str, parser: Callable[[str], T]) -> T:
        """Parse the text, and add this file and line to any error."""
        text = self.text(what).strip()
        with located(self.where):
            return parser(text)

    def items(self) -> list["Node"]:
        """Return a list's items. A single value counts as a list of one."""
        if isinstance(self.raw, yaml.SequenceNode):
            return [Node(item, self.file) for item in self.raw.value]
        return [] if self.is_null else [self]

    def mapping(self, what: str, keys: Collection[str] | None = None) -> dict[str, "Node"]:
        """Return a mapping's entries. With `keys`, allow only those names, in any letter case."""
        entries: dict[str, Node] = {}
        pending = [self]
        for _ in range(MAX_MERGES):
            own, merged = pending.pop()._entries(what, keys)
            entries |= {name: value for name, value in own.items() if name not in entries}
            pending += reversed(merged)
            if not pending:
                return entries
        raise self.error(
            f"{what} merges more than {MAX_MERGES} mappings.", "Write it with fewer <<."
        )

    def _entries(
        self, what: str, keys: Collection[str] | None
    ) -> tuple[dict[str, "Node"], list["Node"]]:
        if not self.is_mapping and not self.is_null:
            raise self.error(
                f"{what} must be a mapping.", "Write it as `name: value`, with the space."
            )
        own: dict[str, Node] = {}
        merged: list[Node] = []
        spellings = {_plain(key): key for key in keys or ()}
        raw_items = self.raw.value if self.is_mapping else []
        for raw_key, raw_value in raw_items:
            key, value = Node(raw_key, self.file), Node(raw_value, self.file)
            if raw_key.tag == _MERGE:
                merged += value.items()
                continue
            name = key.text(f"a key of {what}").strip()
            if what == TOP and name.lower().startswith(ANCHOR_PREFIXES):
                continue
            if keys is not None:
                if _plain(name) not in spellings:
                    advice = suggest(name, keys) if keys else "It takes none."
                    raise key.error(f"unknown key '{name}' in {what}.", advice)
                name = spellings[_plain(name)]
            if name in own:
                raise key.error(f"'{name}' is given twice in {what}.", "Keep one of the two.")
            own[name] = value
        return own, merged


def _plain(key: str) -> str:
    return key.lower().replace("-", "_")


def read(path: Path) -> Node:
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise InputError(
            f"There is no matrix file at {path}.",
            "Write a starter with `imgmatrix init`, or name your file with -f FILE.",
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}.", "Name a readable file with -f FILE."
        ) from None
    if len(data) > MAX_BYTES:
        raise InputError(
            f"{path} is larger than 1 MiB, which is the limit.", "Check that it is a matrix file."
        )
    root = _compose(data, path)
    if root is None:
        raise InputError(
            f"{path}:1: the file is empty.", "Add `axes:`, or remove it and run `imgmatrix init`."
        )
    _check_expansion(Node(root, str(path)))
    return Node(root, str(path))


def _check_expansion(root: Node) -> None:
    """Limit the size. A few lines of aliases can expand to billions of values, or to a loop."""
    pending = [root.raw]
    for _ in range(MAX_VALUES):
        raw = pending.pop()
        if isinstance(raw, yaml.MappingNode):
            pending += (part for entry in raw.value for part in entry)
        elif isinstance(raw, yaml.SequenceNode):
            pending += raw.value
        if not pending:
            return
        if len(pending) > MAX_VALUES:
            break
    raise Node(raw, root.file).error(
        f"with its aliases expanded, the file is over the limit of {MAX_VALUES:,} values.",
        "Use fewer aliases, and none inside the value that it refers to.",
    )


def _compose(data: bytes, path: Path) -> yaml.Node | None:
    try:
        root: yaml.Node | None = yaml.compose(data, yaml.SafeLoader)
        return root
    except yaml.MarkedYAMLError as error:
        line, cause, next_step = _explain(error, data.splitlines())
    except yaml.reader.ReaderError as error:
        line = data[: error.position].count(b"\n") + 1
        cause, next_step = f"this is not UTF-8 text: {error.reason}.", "Save the file as UTF-8."
    except RecursionError:
        line, cause, next_step = 1, "the file is nested too deeply.", "Flatten it."
    raise InputError(f"{path}:{line}: {cause}", next_step)


def _explain(error: yaml.MarkedYAMLError, lines: list[bytes]) -> tuple[int, str, str]:
    """Return the line, the cause and the next step for a syntax error."""
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "'\\t'" in str(error.problem):
        return line, "YAML allows no tab here.", "Use spaces."
    for pasted, what in ((b"\xc2\xa0", "a no-break space"), (b"```", "a Markdown fence")):
        for number, text in enumerate(lines[:line], 1):
            if pasted in text.partition(b"#")[0]:
                return number, f"this line has {what}, perhaps from a web page.", "Remove it."
    text = b"".join(lines[line - 1 : line])
    if re.search(rb"[:\[,-]\s*(>=?|!=)\s*\d", text):
        return line, "a YAML value cannot begin with > or !.", 'Put it in quotes, as in ">=2.6".'
    if re.search(rb"\{\d+\.\.\d+\}", text):
        cause = "inside [ ] or { }, YAML reads the braces of a pattern as a mapping."
        return line, cause, 'Put it in quotes, as in ["train-{000..019}.tar"].'
    context = (
        f" ({error.context}, line {error.context_mark.line + 1})" if error.context_mark else ""
    )
    cause = f"this is not valid YAML: {error.problem}{context}."
    return line, cause, "Check the brackets, quotes and indentation there."
