"""Edit the rows that the reader parsed, and keep every other row as it is."""

import os
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from packaging.specifiers import Specifier

from harness.environment.files.lines import Line
from harness.environment.files.requirements_text import Row, SourceText, expand
from harness.environment.model import Environment
from harness.environment.versions import release_of, version_key
from harness.errors import InputError
from harness.redaction import holds_secret, redact

HELD = "# held back: "
# The options whose paths start from the file's own folder.
_FLAGS = {"requirements": "-r", "constraints": "-c", "find_links": "--find-links"}
# A login or a query that holds only the names of variables.
_PLACEHOLDER = re.compile(r"(?<=://)[^/@:\s]*:?\$\{\w+\}@|[?&]\w+=\$\{\w+\}|/\$\{\w+\}")


@dataclass(frozen=True)
class Rewriter:
    file: Environment
    python: str
    # The file to write. It is none of those that `file` names with -r or -c.
    target: Path
    # The release of each package that is to change. None leaves the package out.
    versions: Mapping[str, str | None]
    # The packages that get a line if they have none.
    required: Collection[str] = ()
    # The packages that get a pin, even if their range allows the release.
    pinned: Collection[str] = ()
    # Why each package that is held back cannot be newer.
    reasons: Mapping[str, str] = field(default_factory=dict)
    # The marker for a package's new line.
    markers: Mapping[str, str] = field(default_factory=dict)
    # Gives the SHA-256 of each file of a release.
    hashes: Callable[[str, str], Sequence[str]] = lambda name, version: ()
    # The code of each row that the target has now. Writing it again copies no secret.
    known_rows: Collection[str] = ()

    def data(self) -> bytes:
        """Return the new file. Files that it names are copied into it if they must change too."""
        source = self.file.sources[0]
        rows = list(self._rows(source, [source]))
        asked = {line.name for line in self._lines if not line.is_constraint}
        is_hashed = any(line.sha256 for line in self._lines)
        for name in sorted({*self.required, *self.pinned, *self._freed} - asked):
            if version := self.versions.get(name):
                marker = f" ; {self.markers[name]}" if name in self.markers else ""
                digests = self._hash_options(name) if is_hashed else []
                row = self._row(f"{name}=={version}{marker}", digests, name, "")
                rows.append(row + self._newline)
        return source.encode("".join(rows))

    @cached_property
    def _lines(self) -> list[Line]:
        return [line for line in self.file.for_python(self.python) if not line.of_project]

    @cached_property
    def _newline(self) -> str:
        return "\r\n" if "\r\n" in self.file.sources[0].text else "\n"

    @cached_property
    def _freed(self) -> set[str]:
        """Return the packages of each constraints file that no longer fits, and so is left out."""
        constraints = [line for line in self._lines if line.is_constraint]
        dropped = {line.file for line in constraints if self._changes(line)}
        return {line.name for line in constraints if line.file in dropped}

    def _rows(self, source: SourceText, parents: Sequence[SourceText]) -> Iterator[str]:
        own = {
            line.number: line
            for line in self._lines
            if _same(line.file, source.path) and not line.is_constraint
        }
        # The comments of an included file stay there, since it may be more private than the target.
        keeps_comments = len(parents) == 1
        last_changed = False
        for row in source.rows:
            if not row.code.strip():
                if keeps_comments and not (last_changed and row.comment.strip().startswith(HELD)):
                    yield self._copied(row, source, self._ended(row.text), is_included=False)
                continue
            line = own.get(row.number)
            last_changed = line is not None and self._changes(line)
            comment = row.comment if keeps_comments else ""
            if line and last_changed:
                text = self._edited(line, row, comment) + self._newline
            elif (child := self._child(row, source)) and self._must_go(child, parents):
                yield from self._in_place_of(row, child, parents)
                continue
            else:
                text = self._relocated(row, source, comment)
            yield self._copied(row, source, text, is_included=len(parents) > 1)

    def _copied(self, row: Row, source: SourceText, text: str, is_included: bool) -> str:
        """Return the text, unless it would carry a secret into another file."""
        if _same(source.path, self.target) or row.text.strip() in self.known_rows:
            return text
        literal = _PLACEHOLDER.sub("", text)
        # In an included file, even a part of an address that looks like a word is not trusted.
        if holds_secret(literal) or (is_included and redact(literal) != literal):
            raise InputError(
                f"{source.path}:{row.number}: this line may hold a password or a token, and "
                f"--write would copy it into {self.target}.",
                f"Upgrade {source.path} by itself and write to that file, or put the secret into "
                "a variable, as in ${TOKEN}.",
            )
        return text

    def _ended(self, text: str) -> str:
        """End the row, so that a row after it is not read as a part of it."""
        if not text.endswith(("\n", "\r")):
            text += self._newline
        return text + self._newline if text.rstrip("\r\n").endswith("\\") else text

    def _child(self, row: Row, source: SourceText) -> SourceText | None:
        """Return the file that the row names with -r or -c."""
        for name, value in row.paths():
            path = source.path.parent / expand(value)
            if name != "find_links":
                return next((each for each in self.file.sources if _same(each.path, path)), None)
        return None

    def _must_go(self, child: SourceText, parents: Sequence[SourceText]) -> bool:
        """Tell whether the file, or one that it names, has a line to change."""
        if child in parents:
            return True
        if any(self._changes(line) for line in self._lines if _same(line.file, child.path)):
            return True
        children = filter(None, (self._child(row, child) for row in child.rows))
        return any(self._must_go(each, [*parents, child]) for each in children)

    def _in_place_of(
        self, row: Row, child: SourceText, parents: Sequence[SourceText]
    ) -> Iterator[str]:
        if child in parents:
            return
        if row.paths()[0][0] == "constraints":
            yield f"# {row.code.strip()} (its pins are in this file){self._newline}"
        else:
            yield f"# {row.code.strip()} (its lines follow){self._newline}"
            yield from self._rows(child, [*parents, child])

    def _relocated(self, row: Row, source: SourceText, comment: str) -> str:
        """Return the row as it is, or with paths that start from the target's folder."""
        folder, there = source.path.parent.resolve(), self.target.parent.resolve()
        paths = [(name, value) for name, value in row.paths() if _is_below(folder, expand(value))]
        if folder == there or not paths:
            return self._ended(row.text if comment == row.comment else row.code)
        start = Path(os.path.relpath(folder, there))
        options = (f"{_FLAGS[name]} {shlex.quote(str(start / value))}" for name, value in paths)
        return " ".join(options) + comment + self._newline

    def _changes(self, line: Line) -> bool:
        if line.name not in self.versions or not line.can_move:
            return False
        version = self.versions[line.name]
        if version is None:
            return not line.is_constraint
        if not _allows(line, version):
            return True
        if line.is_constraint:
            return False
        needs_pin = line.name in self._freed_or_pinned and not line.version
        return needs_pin or line.name in self.reasons

    @cached_property
    def _freed_or_pinned(self) -> set[str]:
        return {*self._freed, *self.pinned}

    def _edited(self, line: Line, row: Row, comment: str) -> str:
        version, comment = self.versions[line.name], comment.partition(HELD)[0].rstrip()
        parts = row.parts()
        if version is None:
            reason = " ".join(self.reasons.get(line.name, "").split())
            text = " ".join(f"{parts.name}{parts.specifier}{parts.marker}".split())
            return f"# {text}{comment}  {HELD}{reason or 'the other packages no longer need it.'}"
        if line.version and _allows(line, version):
            code = f"{parts.name}{parts.specifier}{parts.marker}{parts.options}"
            return self._row(code, parts.hashes, line.name, comment)
        name, marker, clauses = parts.name, parts.marker, parts.specifier.strip("() \t").split(",")
        if "${" in name + parts.specifier:
            # A variable may stand for any part of the requirement.
            name = line.at("latest").text if "${" in name or not name.strip() else name
            clauses = sorted(map(str, line.requirement.specifier))
            if not marker and line.requirement.marker:
                marker = f" ; {line.requirement.marker}"
        code = f"{name}{_pinned(clauses, version)}{marker}{parts.options}"
        digests = self._hash_options(line.name) if parts.hashes else []
        return self._row(code, digests, line.name, comment)

    def _hash_options(self, name: str) -> list[str]:
        return [f"--hash=sha256:{each}" for each in self.hashes(name, self.versions[name] or "")]

    def _row(self, code: str, hashes: Sequence[str], name: str, comment: str) -> str:
        indent = f"{self._newline}    "
        text = f" \\{indent}".join([code, *hashes]) + comment
        if name not in self.reasons:
            return text
        gap = indent if hashes else "  "
        return text + gap + HELD + " ".join(self.reasons[name].split())


def _allows(line: Line, version: str) -> bool:
    """A label such as +cu124 names a build of the same release."""
    if line.version:
        return version_key(release_of(line.version)) == version_key(release_of(version))
    return line.requirement.specifier.contains(version, prereleases=True)


def _pinned(clauses: Sequence[str], version: str) -> str:
    """Put the pin in the place of the old one. Every other limit that allows it stays."""
    pin, kept = f"=={version}", []
    for clause in (Specifier(text) for text in clauses if text.strip()):
        if clause.operator in ("==", "===") and "*" not in clause.version:
            kept.append(pin)
        elif clause.contains(version, prereleases=True):
            kept.append(str(clause))
    return ",".join(dict.fromkeys(kept if pin in kept else [pin, *kept]))


def _same(one: Path | None, other: Path) -> bool:
    return one is not None and one.resolve() == other.resolve()


def _is_below(folder: Path, path: str) -> bool:
    """Tell whether pip finds the path by starting from this folder."""
    return not os.path.isabs(path) and os.path.exists(folder / path)
