"""Build the wheel of any Python package at a commit, and install what that wheel asks for."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from harness.environment.files.lines import Line
from harness.environment.versions import version_key
from harness.errors import BuildError, InputError
from harness.matrix.cells import Cell
from harness.packages.files import File
from harness.packages.git import checkouts
from harness.packages.git.commit_files import write_commit
from harness.packages.git.repository import SUBMODULE
from harness.packages.lock.cell_files import CellFiles
from harness.packages.lock.parts import Part, PartKind, needed_parts, parts_of
from harness.search.commits import origins
from harness.search.commits.sources import Sources
from harness.search.locks import locked_files
from harness.search.trials import Setup

_NOT_BUILT = ("docs", "doc", "tests", "test", "examples", "benchmarks", "notebooks")
# A setup.py may still read these, or list them as a package.
_MAY_BE_READ = re.compile(r"[^/]+|.*\.(py|txt|md|rst)")


class PythonSources(Sources):
    paths: Sequence[str] = (
        *(f":(exclude){folder}/" for folder in _NOT_BUILT),
        *(f":(exclude,glob){pattern}" for pattern in (".*", ".*/**", "*.md", "*.rst")),
    )

    def _make(self, commit: str, key: str, name: str) -> Setup:
        package, trials = self._package, self._trials
        own = [Requirement(text) for text in self._template.requirements]
        others = [str(r) for r in own if canonicalize_name(r.name) != package]
        extras = {e for r in own if canonicalize_name(r.name) == package for e in r.extras}
        # Cells that are measured together need different ids.
        cell = _without(self._template.cell, package).with_values({"env": f"commit{name}"})
        keeps = self._kept_files(commit)
        bare, source = self._cell_files(cell, others, keeps), self._pack(commit, key)

        def with_source(cell_files: CellFiles) -> CellFiles:
            packages = (*(file for file in cell_files.packages if file.name != package), source)
            return replace(cell_files, packages=packages).with_needs(trials.lock)

        # The build requirements are locked for any source that a part of packages holds.
        stack = parts_of(cell, ())["stack"]
        part = replace(stack, kind=PartKind.PACKAGES, requirements=(f"{package}==0+{key}",))
        trials.lock.parts[part] = (source,)
        self._lock([part], keeps)
        cell_files = with_source(bare)
        wheel = trials.builder.engine.built_wheel(cell_files, cell_files.builds[-1])
        if canonicalize_name(built := wheel.name.partition("-")[0]) != package:
            raise BuildError(f"the repository holds the package {built}, not {package}")
        # A folder such as examples/ counts after all if the wheel has it.
        with zipfile.ZipFile(wheel) as archive:
            shipped = {f":(exclude){file.partition('/')[0]}/" for file in archive.namelist()}
        self.paths = tuple(path for path in self.paths if path not in shipped)
        requirements = (*others, *_dependencies(wheel, package, extras, bare))
        self._cell_files(cell, requirements, keeps)
        return replace(
            self._template, name=name, cell=cell, requirements=requirements, amend=with_source
        )

    def _kept_files(self, commit: str) -> Sequence[File]:
        """Return the dependencies to keep: the release's, the matrix's, or the good commit's."""
        if files := self._template.keeps or self._trials.locks.kept:
            return files
        return self._files_of_first if self._first not in ("", commit) else ()

    @cached_property
    def _files_of_first(self) -> Sequence[File]:
        first = self.setup(self._first)
        return locked_files(first.cell, first.requirements, self._trials.lock) if first else ()

    def _pack(self, commit: str, key: str) -> File:
        repository, folder = self._repository, self._folder / key
        built = set(repository.entries(commit, self.paths))
        others = (entry for entry in repository.entries(commit) if entry.mode != SUBMODULE)
        read = {entry for entry in others if _MAY_BE_READ.fullmatch(entry.path)}
        cache = self._trials.builder.cache
        write_commit(repository, commit, folder, cache, built | read)
        # Many projects take their version from the history, which the build does not get.
        tagged = origins.version_of(repository.nearest_tag(commit) or "")
        version = str(version_key(tagged or "0")[0])
        files = checkouts.files_in(folder)
        return checkouts.pack(self._package, version, folder, files, checkouts.FOLDER, cache)

    def _cell_files(
        self, cell: Cell, requirements: Sequence[str], keeps: Sequence[File]
    ) -> CellFiles:
        self._lock(needed_parts([cell], requirements), keeps)
        return CellFiles.of(cell, requirements, self._trials.lock)

    def _lock(self, parts: Sequence[Part], keeps: Sequence[File]) -> None:
        """Lock the parts. A dependency that cannot be had rules out only this commit."""
        lock = self._trials.lock
        try:
            self._trials.locks.add_parts(parts, keeps)
        except InputError as error:
            raise BuildError(error.cause) from None
        if reason := next(filter(None, map(lock.impossible.get, parts)), None):
            raise BuildError(reason)


def _without(cell: Cell, package: str) -> Cell:
    """Remove the package from the cell's axes and from its requirements file."""
    cell = replace(cell, values=tuple(v for v in cell.values if v[0] != package), varied=())
    return cell.with_pins({package: None}) if cell.user_environment else cell


def _dependencies(wheel: Path, package: str, extras: set[str], bare: CellFiles) -> Iterator[str]:
    """Yield what the wheel requires on this Python, except what the stack already satisfies."""
    python, stack = bare.versions["python"], {file.name: file.version for file in bare.stack}
    for text in parse_email(origins.metadata_of(wheel))[0].get("requires_dist", []):
        try:
            line = Line.of(text)
        except InvalidRequirement:
            raise BuildError(f"its requirement {text!r} cannot be read") from None
        if not any(line.applies(python, extra) for extra in ("", *extras)):
            continue
        wanted = line.requirement
        if wanted.url:
            raise BuildError(f"it takes {wanted.name} from an address, which cannot be locked")
        satisfied = wanted.name in stack and wanted.specifier.contains(stack[wanted.name], True)
        if wanted.name != package and not satisfied:
            yield line.bare
