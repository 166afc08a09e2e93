"""Read a git repository: its refs, its history, and the files of a commit.

A user's checkout is read in place, by commands that write nothing. A URL is cloned into the cache.
"""

import io
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from harness.errors import BuildError, InputError
from harness.packages.cache import Cache, digest
from harness.packages.git import GitError, git_text, run_git
from harness.progress import Progress
from harness.redaction import holds_secret

_URL = r"((https?|ssh|git)://(\w[\w.%:-]*@)?(\w[\w.-]*|\[[\da-f:]+\])(:\d+)?|file://)/[^\s?#]+"
_SCP_LIKE = r"(\w[\w.-]*@)?\w[\w.-]*:(?![:-]|//)\S+"
_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_FILE, _PROGRAM, _LINK = "100644", "100755", "120000"


def check_address(text: str) -> str:
    """Return an existing folder, or a URL that git cannot take for an option or a command."""
    if os.path.isdir(folder := os.path.expanduser(text)):
        return os.path.abspath(folder)
    url = text.strip().removeprefix("git+")
    if re.match(r"\w+://[^-]", url) and holds_secret(url):
        raise InputError(
            "The repository's address holds a password or a token, which the answer would show.",
            "Leave it out, and give it to git by a credential helper, an SSH key or "
            "git's setting url.BASE.insteadOf.",
        )
    if not url.isprintable() or not re.fullmatch(f"{_URL}|{_SCP_LIKE}", url, re.ASCII):
        raise InputError(
            f"{text!r} is neither a folder nor the address of a git repository.",
            "Give --repo the folder of a checkout, or an address such as https://HOST/PATH.",
        )
    return url


def is_folder(address: str) -> bool:
    return os.path.isabs(address)


def remote_tags(url: str, cache: Cache) -> list[str]:
    """List the tags of a repository without cloning it."""
    arguments = ("ls-remote", "--tags", "--refs", "--", url)
    listing = git_text(cache.folder("scratch"), *arguments, fetches=True)
    return [line.partition("\trefs/tags/")[2] for line in listing.splitlines()]


def compare_url(address: str, good: str, bad: str) -> str | None:
    """Return the page that lists the commits between two refs, for a repository on GitHub."""
    if urlsplit(address)[:2] != ("https", "github.com"):
        return None
    return f"{address.rstrip('/').removesuffix('.git')}/compare/{good}...{bad}"


@dataclass(frozen=True)
class Entry:
    mode: str
    blob: str
    path: str


@dataclass(frozen=True)
class Repository:
    folder: Path

    @classmethod
    def open(cls, address: str, cache: Cache, progress: Progress) -> "Repository":
        """Open an address that `check_address` has returned."""
        if not is_folder(address):
            return cls(_clone(address, cache, progress))
        try:
            return cls(Path(git_text(address, "rev-parse", "--absolute-git-dir")))
        except GitError as error:
            cause = f"{address} cannot be read as a git repository: {error.cause}"
            raise InputError(cause, "Give --repo a checkout, or an address.") from None

    def _git(self, *arguments: str) -> str:
        return git_text(self.folder, "--git-dir=.", *arguments)

    def commit(self, ref: str) -> str | None:
        """Return the full hash of a ref. A branch may be one that only `origin` has."""
        for name in (ref, f"origin/{ref}") if ref.isprintable() and ref[:1] not in "-^" else ():
            with suppress(GitError):
                found = self._git("rev-parse", "--verify", "--quiet", name)
                return self._git("rev-parse", "--verify", "--quiet", f"{found}^{{commit}}")
        return None

    @cached_property
    def tags(self) -> list[str]:
        return self._git("for-each-ref", "--format=%(refname:strip=2)", "refs/tags").splitlines()

    def nearest_tag(self, commit: str) -> str | None:
        with suppress(GitError):
            return self._git("describe", "--tags", "--abbrev=0", commit)
        return None

    def subject(self, commit: str) -> str:
        listing = self._git("rev-list", "--max-count=1", "--encoding=UTF-8", "--format=%s", commit)
        return listing.partition("\n")[2]

    def parents(self, commit: str) -> list[str]:
        return self._git("rev-parse", f"{commit}^@").split()

    def merge_base(self, first: str, second: str) -> str | None:
        with suppress(GitError):
            return self._git("merge-base", first, second)
        return None

    def count(self, start: str, end: str) -> int:
        """Count the commits that `end` has and `start` lacks."""
        return int(self._git("rev-list", "--count", end, f"^{start}"))

    def between(self, ruled_out: Iterable[str], end: str, paths: Sequence[str]) -> list[str]:
        """List the commits up to `end` that change these paths, each after its parents."""
        limits = (end, *(f"^{commit}" for commit in ruled_out), "--", *paths)
        return self._git("rev-list", "--topo-order", "--reverse", *limits).split()

    def midpoint(self, ruled_out: Iterable[str], end: str, paths: Sequence[str]) -> str:
        """Return the commit of `between` that halves them best, as `git bisect` chooses it."""
        limits = (end, *(f"^{commit}" for commit in ruled_out), "--", *paths)
        # Plain --bisect would also read the refs of a `git bisect` that the user has begun.
        return self._git("rev-list", "--bisect-all", *limits).partition(" ")[0]

    def entries(self, commit: str, paths: Sequence[str] = ()) -> list[Entry]:
        """List the files and submodules of a commit that match these pathspecs."""
        arguments = (
            "diff-tree",
            "-r",
            "-z",
            "--no-renames",
            self._empty_tree,
            commit,
            "--",
            *paths,
        )
        fields = os.fsdecode(run_git(self.folder, "--git-dir=.", *arguments)).split("\0")[:-1]
        rows = zip(map(str.split, fields[::2]), fields[1::2], strict=True)
        return [Entry(row[1], row[3], path) for row, path in rows]

    @cached_property
    def _empty_tree(self) -> str:
        return self._git("hash-object", "-t", "tree", "--stdin")

    def write(self, commit: str, entries: Iterable[Entry], folder: Path) -> None:
        """Write files as they are stored, with no filter or hook. A link becomes a copy."""
        files = [e for e in entries if e.mode in (_FILE, _PROGRAM, _LINK) and _stays_inside(e.path)]
        names = "".join(f"{commit}:{e.path}\n" if e.mode == _LINK else f"{e.blob}\n" for e in files)
        arguments = ("--git-dir=.", "cat-file", "--batch", "--follow-symlinks")
        try:
            stream = io.BytesIO(run_git(self.folder, *arguments, stdin=os.fsencode(names)))
        except GitError:
            raise self._incomplete(commit) from None
        for entry in files:
            *_, kind, size = stream.readline().split()
            if size == b"missing":
                raise self._incomplete(commit)
            data, path = stream.read(int(size) + 1)[:-1], folder / entry.path
            if kind == b"blob":
                try:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(data)
                except (IsADirectoryError, NotADirectoryError, FileExistsError):
                    raise BuildError(f"{entry.path} is both a file and a folder") from None
                path.chmod(0o755 if entry.mode == _PROGRAM else 0o644)

    def _incomplete(self, commit: str) -> InputError:
        return InputError(
            f"The repository lacks files of the commit {commit}. It may be a partial clone.",
            "Give --repo a whole clone, or its address.",
        )


def _stays_inside(path: str) -> bool:
    parts = PurePosixPath(path).parts
    return "\n" not in path and not {"/", "..", ".git"} & {part.lower() for part in parts}


def _clone(url: str, cache: Cache, progress: Progress) -> Path:
    folder = cache.folder("repositories") / digest(url)
    with cache.lock(f"repository-{folder.name}"), progress.task(f"Fetching {url}"):
        if folder.is_dir():
            fetch = ("--git-dir=.", "fetch", "--quiet", "--prune", "--", url, *_BRANCHES_AND_TAGS)
            try:
                run_git(folder, *fetch, fetches=True)
            except GitError as error:
                progress.say(f"The copy that was fetched earlier is used, as {error.cause}")
        else:
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            clone = ("clone", "--bare", "--quiet", "--template=", "--", url, str(partial))
            run_git(folder.parent, *clone, fetches=True)
            partial.rename(folder)
    return folder
