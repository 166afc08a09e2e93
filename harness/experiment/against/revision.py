"""Ask the user's repository about a git ref and its working tree. It is only read."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.errors import InputError
from harness.packages.git.command import GitError, git_text, run_git
from harness.packages.git.repository import Repository


@dataclass(frozen=True)
class Revision:
    """A commit of the repository whose working tree is at `root`."""

    root: Path
    ref: str
    commit: str

    @classmethod
    def find(cls, folder: Path, ref: str) -> "Revision":
        try:
            root = Path(os.fsdecode(run_git(folder, "rev-parse", "--show-toplevel")).rstrip("\n"))
        except GitError as error:
            raise InputError(
                f"--against needs a git checkout at {folder.absolute()}. {error.cause}",
                "Keep the matrix in the repository that it measures.",
            ) from None
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        with suppress(GitError):
            # In two steps, because a ref such as :/text would take the suffix for its own.
            if (found := git_text(root, *verify, ref)).isalnum():
                return cls(root.resolve(), ref, git_text(root, *verify, f"{found}^{{commit}}"))
        shallow = git_text(root, "rev-parse", "--is-shallow-repository") == "true"
        raise InputError(
            f"The repository at {root} has no commit '{ref}'.",
            "This clone is shallow, so fetch that commit first."
            if shallow
            else "Name a branch, a tag or a commit, as in origin/main or HEAD~1.",
        )

    @property
    def repository(self) -> Repository:
        return Repository(Path(git_text(self.root, "rev-parse", "--absolute-git-dir")))

    @cached_property
    def tracked(self) -> list[Path]:
        """List the files that git tracks in the working tree, those of submodules included."""
        return list(_tracked(self.root))

    @cached_property
    def untracked(self) -> list[Path]:
        """List the files that `git add` would add."""
        others = ("--others", "--exclude-standard")
        return [path for top in self._working_trees for path in _files(top, *others)]

    @cached_property
    def ignored(self) -> frozenset[Path]:
        """List what git would never track: ignored files and folders, and empty folders."""
        found: set[Path] = set()
        others = ("--others", "--exclude-standard", "--directory")
        for top in self._working_trees:
            found |= set(_files(top, *others, "--ignored"))
            found |= set(_files(top, *others)) - set(_files(top, *others, "--no-empty-directory"))
        return frozenset(found)

    @cached_property
    def moves(self) -> dict[Path, Path]:
        """Map each file that git saw being renamed since the ref to its first name."""
        renames = ("-z", "--find-renames", "--diff-filter=R", "--name-status")
        fields = []
        with suppress(GitError):
            commits = run_git(self.root, "rev-list", "--reverse", f"{self.commit}..HEAD")
            each = ("diff-tree", "--stdin", "-r", "--no-commit-id", *renames)
            fields += _fields(run_git(self.root, *each, stdin=commits))
            fields += _fields(run_git(self.root, "diff-index", "--cached", *renames, "HEAD", "--"))
        found: dict[Path, Path] = {}
        for old, new in zip(fields[1::3], fields[2::3], strict=True):
            found[self.root / new] = found.pop(self.root / old, self.root / old)
        return found

    @cached_property
    def _working_trees(self) -> list[Path]:
        return [self.root, *(path for path in self.tracked if _is_checked_out(path))]


def _tracked(top: Path) -> Iterator[Path]:
    for path in _files(top, "--cached"):
        yield path
        if _is_checked_out(path):
            yield from _tracked(path)


def _is_checked_out(submodule: Path) -> bool:
    return os.path.exists(submodule / ".git") and not submodule.is_symlink()


def _files(top: Path, *options: str) -> list[Path]:
    return [top / name for name in _fields(run_git(top, "ls-files", "-z", *options))]


def _fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]
