"""Build libjpeg-turbo at a commit, and compile the cell's Pillow against it."""

import re
import shutil
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from harness.engines.build import libjpeg
from harness.errors import BuildError
from harness.packages.cache import digest
from harness.packages.files import File
from harness.packages.git import checkouts
from harness.packages.git.commit_files import write_commit
from harness.packages.git.repository import TreeEntry
from harness.packages.lock.parts import BASE, Part, PartKind, parts_of
from harness.platforms import cell_platform
from harness.search.commits.sources import Sources
from harness.search.trials import Setup

_NOT_BUILT = ("doc", "docs", "fuzz", "java", "release", "test", "testimages", "win")
_TOOLS = ("cmake", "make", "nasm", "ccache", "python 3.11.*")
_CONFIGURES = re.compile(r"CMakeLists\.txt$|\.cmake$")


class LibjpegSources(Sources):
    """One build folder serves the whole search, so that make compiles only what has changed."""

    paths = (
        *(f":(exclude){folder}/" for folder in _NOT_BUILT),
        *(
            f":(exclude,glob){pattern}"
            for pattern in (".*", ".*/**", "*.md", "*.1", "README*", "[a-z]*.txt")
        ),
    )
    _written: frozenset[TreeEntry] = frozenset()

    def _make(self, commit: str, key: str, name: str) -> Setup:
        builder = self._trials.builder
        self._update_source(commit)
        version, files = self._version(), self._toolchain

        def make(result: Path) -> None:
            toolchain = builder.engine.toolchain(files, self._trials.lock.parts[BASE])
            with builder.progress.task(f"Compiling {self._package} {version}"):
                libjpeg.compile_libjpeg(self._folder, toolchain, builder.cache, result, name)

        built = digest(key, [file.sha256 for file in files], libjpeg.script_key())
        folder = builder.cache.entry("libjpeg", built, make)
        package = checkouts.pack_library(self._package, version, folder, builder.cache)
        cell = self._template.cell.with_values({"jpeg": f"{self._package}=={version}+g{name}"})
        self._trials.lock.parts[parts_of(cell, ())["jpeg"]] = (package,)
        return replace(self._template, name=name, cell=cell)

    def _update_source(self, commit: str) -> None:
        """Write only the files that differ from the last commit's, so the rest keep their dates."""
        source, entries = self._folder / "source", frozenset(self._repository.entries(commit))
        if any(_CONFIGURES.search(entry.path) for entry in entries ^ self._written):
            # CMake would keep the defaults that the other commit gave its options.
            shutil.rmtree(self._folder / "build", ignore_errors=True)
        for entry in self._written - entries:
            if (source / entry.path).is_file() and ".." not in entry.path.split("/"):
                (source / entry.path).unlink()
        cache = self._trials.builder.cache
        write_commit(self._repository, commit, source, cache, entries - self._written)
        self._written = entries

    def _version(self) -> str:
        file = self._folder / "source/CMakeLists.txt"
        text = file.read_text(errors="replace") if file.is_file() else ""
        if found := re.search(r"set\(VERSION (\d+(\.\d+)+)\)", text):
            return found[1]
        raise BuildError(f"it has no CMakeLists.txt that gives the version of {self._package}")

    @cached_property
    def _toolchain(self) -> tuple[File, ...]:
        """Lock CMake and NASM beside the compiler that Pillow is compiled with."""
        trials, usual = self._trials, Part(PartKind.TOOLCHAIN, "3.11")
        lock, part = trials.lock, replace(usual, requirements=(self._package,))
        trials.locks.add_parts([BASE, usual])
        if part not in lock.parts:
            specs = [*cell_platform().compiler_packages, *_TOOLS]
            conda = trials.locks.resolver.conda
            lock.parts[part] = tuple(conda.solve(specs, preferred=lock.parts[usual]))
        return lock.parts[part]
