"""The text of one requirements file, in rows as pip joins them."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pip_requirements_parser as pip

# pip expands only this form, and leaves it as it is if the variable is empty.
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_NAME = re.compile(r"\s*[\w.-]*(?:\s*\[[^]]*\])?")
_HASH = re.compile(r"\s+(--hash[= ]+\S+)")
# The options whose paths start from the file's own folder.
_WITH_PATHS = ("requirements", "constraints", "find_links")


class Parts(NamedTuple):
    """A requirement as it is written. Each text has the space before it."""

    # With its extras.
    name: str
    specifier: str
    # With its semicolon.
    marker: str
    options: str
    hashes: list[str]


def expand(text: str) -> str:
    return _VARIABLE.sub(lambda found: os.environ.get(found[1]) or found[0], text)


@dataclass(frozen=True)
class Row:
    """One line of the file, with the lines that continue it."""

    number: int
    # Exactly as in the file, with its line ends.
    text: str = field(repr=False)
    # Joined into one line. The comment has the space before it.
    code: str = field(repr=False)
    comment: str = field(repr=False)

    def parse(self, expanded: bool = True) -> tuple[str, dict[str, Any]]:
        """Return the requirement, which may be empty, and the options. Raise ValueError if bad."""
        code = expand(self.code) if expanded else self.code
        requirement, options = pip.break_args_options(code.strip())
        try:
            values = pip.build_parser().parse_args(shlex.split(options))[0]
        except pip.OptionParsingError as error:
            raise ValueError(error.msg) from None
        return requirement, pip.handle_option_line(values)

    def parts(self) -> Parts:
        code = _HASH.sub("", self.code).rstrip()
        requirement = pip.break_args_options(code)[0].rstrip()
        named = _NAME.match(requirement)
        assert named
        specifier = requirement[named.end() :].partition(";")[0].rstrip()
        marker = requirement[named.end() + len(specifier) :]
        return Parts(
            named[0], specifier, marker, code[len(requirement) :], _HASH.findall(self.code)
        )

    def paths(self) -> list[tuple[str, str]]:
        """List each option that names a file or a folder, with its value as it is written."""
        try:
            requirement, options = self.parse(expanded=False)
        except ValueError:
            return []
        named = [(name, value) for name in _WITH_PATHS for value in options.get(name, ())]
        return [] if requirement else [pair for pair in named if "://" not in expand(pair[1])]


@dataclass(frozen=True)
class SourceText:
    """A file as it was when it was read. It may hold passwords, so nothing stores it."""

    path: Path
    data: bytes = field(repr=False)

    @cached_property
    def text(self) -> str:
        return str(pip.auto_decode(self.data))

    @cached_property
    def rows(self) -> list[Row]:
        return list(_rows(self.text))

    def encode(self, text: str) -> bytes:
        """Encode another text as this file is encoded."""
        declared = pip.ENCODING_RE.search(self.data)
        named = declared[1].decode() if declared else "utf-8"
        for mark, encoding in (*pip.BOMS, (b"", named)):
            if self.data.startswith(mark) and self._encodes_as(mark, encoding):
                return bytes(mark + text.encode(encoding, "replace"))
        return text.encode()

    def _encodes_as(self, mark: bytes, encoding: str) -> bool:
        try:
            return mark + self.text.encode(encoding) == self.data
        except (LookupError, UnicodeError):
            return False


def _rows(text: str) -> Iterator[Row]:
    physical = text.splitlines(keepends=True)
    joined = list(pip.join_lines(enumerate(text.splitlines(), 1)))
    starts = [number for number, _ in joined]
    for (number, line), end in zip(joined, [*starts[1:], len(physical) + 1], strict=False):
        code = pip.COMMENT_RE.sub("", line)
        yield Row(number, "".join(physical[number - 1 : end - 1]), code, line[len(code) :])
