"""Read a git repository: its refs, its history, and which files a commit has.

A user's checkout is read in place, by commands that write nothing. A URL is cloned into the cache.
"""

import os
import posixpath
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from harness.errors import InputError, NoSuchVersionError
from harness.packages.cache import Cache, digest
from harness.packages.git.command import GitError, git_text, run_git
from harness.progress import Progress
from harness.redaction import holds_secret

_URL = r"((https?|ssh|git)://(\w[\w.%:-]*@)?(\w[\w.-]*|\[[\da-f:]+\])(:\d+)?|file://)/[^\s?#]+"
_SCP_LIKE = r"(\w[\w.-]*@)?\w[\w.-]*:(?![:-]|//)\S+"
_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
# git would first enter the working tree, which a removed submodule no longer has.
_IN_PLACE = ("--git-dir=.", "--work-tree=.")
LINK, SUBMODULE = "120000", "160000"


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


def is_remote(url: str) -> bool:
    return bool(re.match(r"(https?|ssh|git)://", url) or re.fullmatch(_SCP_LIKE, url, re.ASCII))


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
class TreeEntry:
    mode: str
    blob: str
    path: str


@dataclass(frozen=True)
class Repository:
    # The git folder: `.git`, or a bare repository.
    folder: Path
    # Where it came from, if it was fetched for us.
    url: str = ""

    @classmethod
    def open(cls, address: str, cache: Cache, progress: Progress) -> "Repository":
        """Open an address that `check_address` has returned."""
        if not is_folder(address):
            return cls(_clone(address, cache, progress), address)
        try:
            return cls(Path(git_text(address, "rev-parse", "--absolute-git-dir")))
        except GitError as error:
            cause = f"{address} cannot be read as a git repository: {error.cause}"
            raise InputError(cause, "Give --repo a checkout, or an address.") from None

    @classmethod
    def fetch(
        cls, url: str, ref: str, folder: Path, settings: Sequence[str] = ()
    ) -> tuple["Repository", str]:
        """Fetch one commit into an empty folder. Return the new repository and the full hash."""

        def fetch(option: str, refspec: str) -> None:
            arguments = ("--git-dir=.", "fetch", "--quiet", option, "--", url, refspec)
            own = [*settings, "core.hooksPath=hooks", "fetch.recurseSubmodules=false"]
            run_git(folder, *arguments, fetches=True, settings=own)

        git_text(folder, "init", "--quiet", "--bare", "--template=")
        repository, commit = cls(folder, url), None
        try:
            fetch("--depth=1", ref)
            commit = repository.commit("FETCH_HEAD")
        except GitError as error:
            # No server finds a commit by a short hash, and some not by a full one.
            if re.fullmatch(r"[0-9a-f]{4,64}", ref):
                fetch("--tags", "+refs/heads/*:refs/remotes/origin/*")
                commit = repository.commit(ref)
            elif "find remote ref" not in error.cause:
                raise
        if commit is None:
            raise NoSuchVersionError(
                f"{url} has no ref {ref}.", "Name a branch, a tag or a commit."
            )
        return repository, commit

    def _git(self, *arguments: str) -> str:
        return git_text(self.folder, *_IN_PLACE, *arguments)

    def commit(self, ref: str) -> str | None:
        """Return the full hash of a ref. A branch may be one that only `origin` has."""
        if not ref or not ref.isprintable() or ref.startswith(("-", "^")):
            return None
        for name in (ref, f"origin/{ref}"):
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

    def is_backported(self, commit: str, base: str, branch: str) -> bool:
        """Tell whether a branch has, since `base`, a commit with this one's patch or subject.

        Many commits are called "Fix typo", so a subject counts only on a commit of the same files.
        """
        if self._git("cherry", branch, commit, f"{commit}^").startswith("-"):
            return True
        subject = self.subject(commit)
        names = self._git("diff-tree", "-r", "-z", "--name-only", f"{commit}^", commit)
        files = [f":(literal){name}" for name in names.split("\0") if name]
        limits = (branch, f"^{base}", "--", *files)
        messages = self._git("rev-list", "--encoding=UTF-8", "--format=%B", *limits)
        return subject in messages.splitlines() or f"from commit {commit}" in messages

    def midpoint(self, ruled_out: Iterable[str], end: str, paths: Sequence[str]) -> str:
        """Return the commit of `between` that halves them best, as `git bisect` chooses it."""
        limits = (end, *(f"^{commit}" for commit in ruled_out), "--", *paths)
        # Plain --bisect would also read the refs of a `git bisect` that the user has begun.
        return self._git("rev-list", "--bisect-all", *limits).partition(" ")[0]

    def entries(self, commit: str, paths: Sequence[str] = ()) -> list[TreeEntry]:
        """List the files and submodules that match these pathspecs, and those they link to."""
        found = self._matching(commit, paths)
        if not paths:
            return found
        for entry in found:  # The list grows as it is read.
            if entry.mode == LINK:
                text = os.fsdecode(run_git(self.folder, *_IN_PLACE, "cat-file", "-p", entry.blob))
                target = posixpath.normpath(posixpath.join(posixpath.dirname(entry.path), text))
                if target.split("/")[0] not in ("", ".", ".."):
                    known = set(found)
                    linked = self._matching(commit, [f":(literal){target}"])
                    found += [other for other in linked if other not in known]
        return found

    def _matching(self, commit: str, paths: Sequence[str]) -> list[TreeEntry]:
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
        fields = os.fsdecode(run_git(self.folder, *_IN_PLACE, *arguments)).split("\0")[:-1]
        rows = zip(map(str.split, fields[::2]), fields[1::2], strict=True)
        return [TreeEntry(row[1], row[3], path) for row, path in rows]

    @cached_property
    def _empty_tree(self) -> str:
        return self._git("hash-object", "-t", "tree", "--stdin")

    @cached_property
    def object_format(self) -> str:
        return self._git("rev-parse", "--show-object-format")

    @cached_property
    def common_folder(self) -> Path:
        """Return the folder with the objects and the settings, which worktrees share."""
        return self.folder / self._git("rev-parse", "--git-common-dir")

    @cached_property
    def lfs_folder(self) -> Path:
        return self.common_folder / (self._setting("lfs.storage") or "lfs")

    @cached_property
    def origin(self) -> str:
        return self.url or self._setting("remote.origin.url") or str(self.common_folder)

    @property
    def remote_settings(self) -> list[str]:
        """Return the settings with which another repository reaches this one's remotes."""
        settings = [f"include.path={self.common_folder / 'config'}"]
        if self.url and not self._setting("remote.origin.url"):
            settings.append(f"remote.origin.url={self.url}")
        return settings

    def submodule(self, commit: str, path: str) -> tuple[str, str]:
        """Return the name and the address of the submodule at a path. Both are empty if unknown."""
        listed = f"--blob={commit}:.gitmodules"
        with suppress(GitError):
            for row in self._git("config", listed, "-z", "--get-regexp", r"\.path$").split("\0"):
                key, _, value = row.partition("\n")
                if value == path:
                    name = key.removeprefix("submodule.").removesuffix(".path")
                    url = self._git("config", listed, f"submodule.{name}.url")
                    return name, _beside(self.origin, url)
        return "", ""

    def _setting(self, name: str) -> str:
        return self._git("config", "--default=", name)


def _beside(origin: str, url: str) -> str:
    """Resolve a submodule's address as git does. A relative one starts at its parent's."""
    if not url.startswith(("./", "../")):
        return url
    base = origin.rstrip("/").removesuffix("/.git") + "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            base = re.sub(r"[^/:]+/$", "", base)
    return base + url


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
