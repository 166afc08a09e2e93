"""Edit a Python file as bytes, so that its encoding and its line ends stay as they are."""

import ast
import codecs
import hashlib
import tokenize
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from harness.redaction import redact


class Edit(NamedTuple):
    """Put `text` in place of the bytes from `start` to `end`."""

    start: int
    end: int
    text: str


class SourceFile:
    def __init__(self, path: Path) -> None:
        # git does not patch through a link.
        self.path = path.resolve()
        self.data = self.path.read_bytes()
        self.sha256 = hashlib.sha256(self.data).hexdigest()
        self.lines = self.data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
        self._encoding, _ = tokenize.detect_encoding(iter([*self.lines, b""]).__next__)

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.data)

    def offset(self, line: int, column: int = 0) -> int:
        """Convert a position of `ast`, whose columns count bytes of UTF-8."""
        start = len(self.data) - sum(map(len, self.lines[line - 1 :]))
        if not column:
            return start
        before = self.line(line).encode()[:column].decode()
        return start + len(before.encode(self._encoding))

    def line(self, number: int) -> str:
        """Return a line with its end, or nothing if the file has no such line."""
        if not 1 <= number <= len(self.lines):
            return ""
        return self.lines[number - 1].decode(self._encoding)

    def text(self, span: Sequence[int]) -> str:
        return self.data[self.offset(*span[:2]) : self.offset(*span[2:])].decode(self._encoding)

    def shows_secret(self, first: int, last: int) -> bool:
        """Tell whether these lines have a secret. A patch is stored, so it must not have them."""
        text = "".join(map(self.line, range(first, last + 1)))
        return redact(text) != text

    def newline(self, near: int) -> str:
        """Return the line end that is used at a line, or else before it."""
        for line in (*reversed(self.lines[:near]), *self.lines):
            if ending := line[len(line.rstrip(b"\r\n")) :]:
                return ending.decode()
        return "\n"

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """Apply edits that do not overlap. Those at one place keep their order."""
        data = self.data
        for edit in sorted(edits, key=lambda edit: edit.start)[::-1]:
            data = data[: edit.start] + edit.text.encode(self._encoding) + data[edit.end :]
        return data
