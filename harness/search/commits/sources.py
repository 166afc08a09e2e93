"""Make a setup for each commit. Commits whose built files are equal share one."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness import words
from harness.errors import BuildError, ImpossibleError, NoSuchVersionError
from harness.packages.cache import digest
from harness.packages.git.repository import Repository, TreeEntry
from harness.packages.lock.cell_files import CellFiles
from harness.search.trials import Setup, TrialRunner


def short(commit: str) -> str:
    return commit[:10]


class Sources(ABC):
    """The commits of one package. Each setup is `template` with the package built from a commit."""

    # The git pathspecs of the files that can change the build. A build may show that more do.
    paths: Sequence[str]

    def __init__(
        self,
        package: str,
        repository: Repository,
        trials: TrialRunner,
        template: Setup,
        first: str = "",
    ) -> None:
        """If the template is no release that was built, `first` is the commit of the good end."""
        self._first = first
        self._package, self._repository = package, repository
        self._trials, self._template = trials, template
        self._scratch = tempfile.TemporaryDirectory(dir=trials.builder.cache.folder("scratch"))
        released = trials.built.get(template.name)
        if released and isinstance(released.files, CellFiles):
            # Keep the dependencies that the release was tested with.
            keeps = (*released.files.stack, *released.files.packages)
            self._template = replace(template, keeps=keeps)
        self._keys: dict[str, str] = {}
        self._setups: dict[str, Setup] = {}
        self._failures: dict[str, str] = {}

    @abstractmethod
    def _make(self, commit: str, key: str, name: str) -> Setup:
        """Make the setup, and lock what it is built from. Raise a `BuildError` if that fails."""

    @property
    def builds(self) -> int:
        return len(self._setups) + len(self._failures)

    def setup(self, commit: str) -> Setup | None:
        """Return the commit's setup, or None if `why_not` has a reason."""
        paths = self.paths
        entries = self._repository.entries(commit, paths)
        key = self._keys[commit] = key_of(entries)
        if key not in self._setups and key not in self._failures:
            subject = words.clip(self._repository.subject(commit), 70)
            self._trials.builder.progress.say(f"Trying {short(commit)}: {subject}")
            try:
                self._setups[key] = self._make(commit, key, self._free_name(commit))
            except (BuildError, ImpossibleError, NoSuchVersionError) as error:
                self._failures[key] = error.cause
                self._trials.builder.progress.say(f"{short(commit)} failed to build: {error}")
        if self.paths != paths:
            self._setups.pop(key, None)
            self._failures.pop(key, None)
            return self.setup(commit)
        return self._setups.get(key)

    def _free_name(self, commit: str) -> str:
        """Name a setup. An earlier search of the same command may have used the commit's name."""
        name = short(commit)
        return f"{name}.2" if name in self._trials.built else name

    def why_not(self, commit: str) -> str | None:
        return self._failures.get(self._keys[commit])

    def close(self) -> None:
        self._scratch.cleanup()

    @property
    def _folder(self) -> Path:
        """Return a folder that lasts as long as the search."""
        return Path(self._scratch.name)


def key_of(entries: Sequence[TreeEntry]) -> str:
    return digest([(entry.mode, entry.blob, entry.path) for entry in entries])
