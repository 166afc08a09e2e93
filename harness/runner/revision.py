"""Copy the user's repository as it was at a git ref. Their checkout and its .git are only read."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.errors import InputError
from harness.packages.git import GitError, git_text, run_git

_SUBMODULE = "160000"
_LEVELS_ABOVE = 2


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

    def copy_into(self, scratch: Path) -> "Copy":
        """Write the commit's files, and link to what the working tree has besides its own."""
        tree = scratch / self.root.relative_to(self.root.anchor)
        try:
            links = list(_check_out(self.root, self.commit, tree, scratch))
        except GitError as error:
            raise InputError(
                f"Cannot read the files of {self.ref}: {error.cause}",
                "Fetch that commit whole, with its submodules and its Git LFS files.",
            ) from None
        # A matrix may name what lies outside the repository, as in `pillow @ ../Pillow`.
        for real, copy in zip(self.root.parents[:_LEVELS_ABOVE], tree.parents, strict=False):
            with suppress(OSError):
                for name in set(os.listdir(real)) - set(os.listdir(copy)):
                    (copy / name).symlink_to(real / name)
        return Copy(self, tree, tuple(links))


@dataclass(frozen=True)
class Copy:
    revision: Revision
    tree: Path
    # The links in `tree` that lead to untracked files of the working tree.
    links: tuple[Path, ...]

    def of(self, path: Path) -> Path:
        """Return the copy's counterpart of a path. One outside the repository has none."""
        root, real = self.revision.root, path.resolve()
        return self.tree / real.relative_to(root) if self.is_shared(real) else real

    def is_shared(self, path: Path) -> bool:
        """Tell whether a path leads into the working tree, which may hold the copy, as in CI."""
        real = path.resolve()
        return real.is_relative_to(self.revision.root) and not real.is_relative_to(self.tree)

    def linked_from(self, folder: Path) -> Path | None:
        """Return the folder of the working tree that the links in a folder of the copy lead to."""
        if folder.is_relative_to(self.tree) and any(k.is_relative_to(folder) for k in self.links):
            return self.revision.root / folder.relative_to(self.tree)
        return None


def _check_out(root: Path, commit: str, tree: Path, scratch: Path) -> Iterator[Path]:
    """Write a commit and its submodules. Yield each link that is made to an untracked file."""
    tree.mkdir(parents=True, exist_ok=True)
    theirs = root / git_text(root, "rev-parse", "--git-common-dir")
    hashes = git_text(root, "rev-parse", "--show-object-format")
    # A repository of our own that borrows their objects leaves their index and their hooks alone.
    with tempfile.TemporaryDirectory(dir=scratch) as ours:
        git_text(ours, "init", "--quiet", "--bare", "--template=", f"--object-format={hashes}")
        Path(ours, "objects/info/alternates").write_bytes(os.fsencode(theirs / "objects"))
        git_text(ours, "--git-dir=.", "config", "lfs.storage", str(theirs / "lfs"))
        git_text(tree, f"--git-dir={ours}", "--work-tree=.", "read-tree", "--reset", "-u", commit)
    for entry in _listing(root, "ls-tree", "-r", "-z", commit):
        details, _, name = entry.partition("\t")
        if details.startswith(_SUBMODULE) and (root / name / ".git").exists():
            yield from _check_out(root / name, details.split()[2], tree / name, scratch)
    for name in _untracked_inputs(root):
        link = tree / name
        if link.parent.is_dir() and link.parent == link.parent.resolve():
            with suppress(FileExistsError):
                link.symlink_to(root / name)
                yield link


def _untracked_inputs(root: Path) -> list[str]:
    """List what both sides need and no commit has: data, and files that git ignores.

    Other untracked Python files are part of the change.
    """
    others = ("ls-files", "-z", "--others", "--directory", "--exclude-standard")
    data = (
        name
        for name in _listing(root, *others)
        if not name.endswith(".py") and not any((root / name).rglob("*.py"))
    )
    names = sorted({*data, *_listing(root, *others, "--ignored")})
    return [name for name in names if not name.endswith((".pyc", "__pycache__/"))]


def _listing(root: Path, *arguments: str) -> list[str]:
    return os.fsdecode(run_git(root, *arguments)).split("\0")[:-1]
