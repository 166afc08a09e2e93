"""Write other releases into the user's requirements file, and keep all else as it is."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pip_requirements_parser import auto_decode

from harness.matrix.pins import Line
from harness.packages.files import version_key

HELD = "# held back: "
_REQUIREMENT = re.compile(
    r"(\s*[\w.-]+(?:\s*\[[^]]*\])?)"  # the name and its extras
    r"(?:\s*\(?(?:\s*(?:[=!~<>]=|[<>])=?\s*[\w.*+!-]+\s*,?)*(?<!\s)\)?)"  # the specifiers
    r"(?=\s*(?:;|--|\\|$))"
)
_HASHES = re.compile(r"(?:(?:\s|\\)+--hash[= ]\S+)+")
_COMMENT = re.compile(r"(?:^|\s+)#.*$")
_OLD_REASON = re.compile(rf"\s*{HELD}.*")
_INCLUDE = re.compile(r"""(\s*(?:-r|-c|--requirement|--constraint)[=\s]*)["']?([^"']+)["']?""")


@dataclass(frozen=True)
class Rewriter:
    # The lines of the file and of those that it names, if their markers fit.
    lines: Sequence[Line]
    # The release of each package that is to change. None leaves the package out.
    versions: Mapping[str, str | None]
    # The packages that get a line if they have none.
    required: Collection[str]
    # Why each package that is held back cannot be newer.
    reasons: Mapping[str, str]
    # Gives the SHA-256 of each file of a release.
    hashes: Callable[[str, str], Sequence[str]]
    # The folder that the new file is written to.
    folder: Path

    def text(self, path: Path) -> str:
        """Return the new file. Files that it names are copied into it if they must change too."""
        original = _read(path)
        asked = {line.name for line in self.lines if not line.is_constraint}
        rows = list(self._rows(path, [path]))
        hashed = any(line.sha256 for line in self.lines)
        for name in sorted({*self.required, *self._freed} - asked):
            if version := self.versions.get(name):
                rows.append(self._finished(f"{name}=={version}", name, "", hashed))
        newline = "\r\n" if "\r\n" in original else "\n"
        return "".join(f"{row}\n" for row in rows).replace("\n", newline)

    @cached_property
    def _freed(self) -> set[str]:
        """Return the packages of each constraints file that no longer fits, and so is left out."""
        dropped = {line.file for line in self.lines if line.is_constraint and self._changes(line)}
        return {line.name for line in self.lines if line.is_constraint and line.file in dropped}

    def _rows(self, path: Path, parents: Sequence[Path]) -> Iterator[str]:
        own = {line.number: line for line in self.lines if line.file and path.samefile(line.file)}
        last = ""
        for number, row in _logical_lines(_read(path)):
            comment = found[0] if (found := _COMMENT.search(row)) else ""
            code = row.removesuffix(comment)
            if line := own.get(number):
                yield self._edited(line, code, comment) if self._changes(line) else row
                last = line.name if self._changes(line) else ""
            elif (include := _INCLUDE.fullmatch(code)) and "://" not in code:
                yield from self._included(row, include, comment, path.parent, parents)
            elif not (last and _OLD_REASON.fullmatch(row)):
                yield row

    def _included(
        self, row: str, include: re.Match[str], comment: str, base: Path, parents: Sequence[Path]
    ) -> Iterator[str]:
        path = base / include[2].strip()
        if any(map(path.samefile, parents)):
            return
        changed = [line for line in self.lines if self._changes(line)]
        inside = set(_files(path, parents))
        if not any(line.file and line.file.resolve() in inside for line in changed):
            moved = os.path.relpath(path, self.folder)
            is_same = path.resolve() == (self.folder / include[2].strip()).resolve()
            yield row if is_same else f"{include[1]}{moved}{comment}"
        elif "-c" in include[1]:
            yield f"# {row.strip()} (its pins are in this file)"
        else:
            yield f"# {row.strip()} (its lines follow)"
            yield from self._rows(path, [*parents, path])

    def _changes(self, line: Line) -> bool:
        if line.name not in self.versions:
            return False
        version = self.versions[line.name]
        if version is None:
            return not line.is_constraint
        # A label such as +cu124 names a build of the same release.
        if line.version:
            fits = version_key(line.version.partition("+")[0]) == version_key(version)
        else:
            fits = line.requirement.specifier.contains(version, prereleases=True)
        if not fits or line.is_constraint:
            return not fits
        return line.name in self.reasons or (not line.version and line.name in self._freed)

    def _edited(self, line: Line, code: str, comment: str) -> str:
        version, comment = self.versions[line.name], _OLD_REASON.sub("", comment)
        plain = _HASHES.sub("", code)
        if version is None:
            reason = self.reasons.get(line.name, "the other packages no longer need it.")
            return f"# {' '.join(plain.split())}{comment}  {HELD}{reason}"
        if line.version and version_key(line.version.partition("+")[0]) == version_key(version):
            return self._finished(code, line.name, comment, hashed=False)
        found = _REQUIREMENT.match(plain)
        pinned = f"{found[1]}=={version}{plain[found.end() :]}" if found else line.at(version).text
        return self._finished(pinned, line.name, comment, bool(line.sha256))

    def _finished(self, code: str, name: str, comment: str, hashed: bool) -> str:
        digests = self.hashes(name, self.versions[name] or "") if hashed else ()
        code += "".join(f" \\\n    --hash=sha256:{digest}" for digest in digests)
        if name not in self.reasons:
            return code + comment
        space = "\n    " if "\n" in code else "  "
        return f"{code}{comment}{space}{HELD}{' '.join(self.reasons[name].split())}"


def _read(path: Path) -> str:
    return str(auto_decode(path.read_bytes()))


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Join the lines that end in a backslash, and yield each with the number of its first."""
    rows, start = text.splitlines(), 0
    for end, row in enumerate(rows, 1):
        if not row.endswith("\\") or row.lstrip().startswith("#") or end == len(rows):
            yield start + 1, "\n".join(rows[start:end])
            start = end


def _files(path: Path, parents: Sequence[Path]) -> Iterator[Path]:
    """Yield a file, and those that it names."""
    yield path.resolve()
    for _, row in _logical_lines(_read(path)):
        include = _INCLUDE.fullmatch(_COMMENT.sub("", row))
        if include and "://" not in include[2]:
            child = path.parent / include[2].strip()
            if not any(map(child.samefile, (path, *parents))):
                yield from _files(child, [*parents, path])
