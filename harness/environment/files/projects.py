"""What the user's own project, as in `-e .`, asks of its environment."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from harness.environment.files.lines import Line
from harness.environment.files.project_files import PYPROJECT, SETUP_PY, read_needs
from harness.errors import InputError

_BUILD_FILES = (PYPROJECT, SETUP_PY)
_EXTRA = re.compile(r"""\bextra == "([^"]+)\"""")


@dataclass(frozen=True)
class Project:
    folder: Path
    extras: frozenset[str] = frozenset()
    # The marker of the line that installs it.
    marker: str = ""
    name: str = ""
    # As in a wheel's Requires-Dist. None means that only running its code can tell.
    requires: tuple[str, ...] | None = ()
    pythons: str = ""
    file: Path | None = field(default=None, compare=False)
    # The requirements file that it takes its dependencies from, if it does.
    listed_in: Path | None = None

    def allows(self, python: str) -> bool:
        """Tell whether its `requires-python` fits a cell. 3.11 means any release of 3.11."""
        releases = [python]
        if python.count(".") == 1:
            releases = [f"{python}.{patch}" for patch in range(1, 100)]
        try:
            return any(SpecifierSet(self.pythons).filter(releases))
        except InvalidSpecifier:
            raise InputError(
                f"{self.file}: {self.pythons!r} is no range of Pythons.", "Correct it."
            ) from None

    def beside(self, files: Collection[Path]) -> "Project":
        """Leave out what it reads from one of these files. Those pins move with that file."""
        if self.listed_in is None or self.listed_in.resolve() not in files:
            return self
        return replace(self, requires=tuple(filter(_EXTRA.search, self.requires or ())))

    def lines(self) -> list[Line]:
        """Return what pip would install for it. One extra may ask for others of the project."""
        try:
            declared = [Line.of(text) for text in self.requires or ()]
        except InvalidRequirement as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{self.file}: {cause}.", "Correct that dependency.") from None
        extras: set[str] = set()
        wanted = set(self.extras)
        while True:
            extras |= set(map(canonicalize_name, wanted))
            chosen = [own for line in declared if (own := self._with_extras(line, extras))]
            itself = (line for line in chosen if line.name == self.name)
            wanted = {canonicalize_name(e) for line in itself for e in line.requirement.extras}
            if wanted <= extras:
                return [line for line in chosen if line.name != self.name]

    def _with_extras(self, line: Line, extras: set[str]) -> Line | None:
        """Return the line without its test for an extra, or None if that extra is not installed."""
        marker = str(line.requirement.marker or "")
        if (tested := set(_EXTRA.findall(marker))) and not tested & extras:
            return None
        # A cell is described to markers with an empty extra.
        marker = _EXTRA.sub(lambda found: 'extra == ""' if found[1] in extras else found[0], marker)
        markers = " and ".join(f"({text})" for text in (marker, self.marker) if text)
        own = Line.of(f"{line.bare} ; {markers}" if markers else line.bare)
        return replace(own, file=self.file, of_project=True)


def find_project(text: str, starts: Sequence[Path], marker: str = "") -> Project | None:
    """Return the project that a requirement or the value of `-e` installs, if it is here."""
    place = unquote(re.split(r"[\[;#]", re.sub(r"^[^/]*file:(//)?", "", text))[0].strip())
    folders = [start / place for start in starts if os.path.isdir(start / place)]
    if not folders:
        return None
    buildable = [f for f in folders if any((f / name).exists() for name in _BUILD_FILES)]
    listed = re.search(r"\[([^]]*)\]", text)
    extras = frozenset(re.findall(r"[\w.-]+", listed[1] if listed else ""))
    project = Project((buildable or folders)[0], extras, marker)
    if not buildable:
        return project
    needs = read_needs(project.folder, with_extras=bool(extras))
    name = canonicalize_name(needs.name)
    return replace(
        project,
        name=name,
        requires=needs.requires,
        pythons=needs.pythons,
        file=needs.file,
        listed_in=needs.listed_in,
    )
