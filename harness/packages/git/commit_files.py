"""Write out the files of a git commit. The repository is only read, and none of its hooks runs.

There is one policy for every command:

- A submodule is written at its commit, and a Git LFS file with its content. What the repository
  lacks of them is fetched into the cache. If that fails, so does the whole commit.
- A link is written as a link. One that leads out of the commit is removed.

A commit that will be compared with a working tree follows that tree. It lacks the submodules and
the LFS content that the working tree has not checked out, and it keeps all its links.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.errors import BuildError, Error, InputError
from harness.packages.cache import Cache, digest, file_sha256
from harness.packages.git.command import GitError, git_text, run_git
from harness.packages.git.repository import LINK, SUBMODULE, Repository, TreeEntry, is_remote

_LONGEST_POINTER = 1024
_POINTER = re.compile(rb"version https://\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize \d+\n")
_WITHOUT_LFS = ("filter.lfs.process=", "filter.lfs.smudge=", "filter.lfs.required=false")
_WITH_LFS = (
    *("filter.lfs.process=git-lfs filter-process", "filter.lfs.required=true"),
    *("lfs.fetchinclude=", "lfs.fetchexclude=", "lfs.skipdownloaderrors=false"),
)


def write_commit(
    repository: Repository,
    commit: str,
    folder: Path,
    cache: Cache,
    entries: Iterable[TreeEntry] | None = None,
    working_tree: Path | None = None,
) -> None:
    """Write a commit into a folder, or only these entries of it."""
    folder.mkdir(parents=True, exist_ok=True)
    folder = folder.resolve()
    chosen = repository.entries(commit) if entries is None else list(entries)
    links = _Writer(repository, commit, folder, cache, working_tree).write(chosen)
    if working_tree is None:
        outside = [k for k in links if not Path(os.path.realpath(k)).is_relative_to(folder)]
        for link in outside:
            link.unlink()


@dataclass(frozen=True)
class _Writer:
    repository: Repository
    commit: str
    folder: Path
    cache: Cache
    working_tree: Path | None

    def write(self, entries: Sequence[TreeEntry]) -> list[Path]:
        """Write the entries, and return the links among them, with those of submodules."""
        names = [entry.path for entry in entries]
        # A repository of our own borrows their objects, and leaves their index and hooks alone.
        with tempfile.TemporaryDirectory(dir=self.cache.folder("scratch")) as ours:
            self._read_commit(ours)
            try:
                self._check_out(ours, names, _WITHOUT_LFS)
            except GitError as error:
                raise self._incomplete(error) from None
            files = [entry.path for entry in entries if entry.mode not in (LINK, SUBMODULE)]
            pointers = self._lfs_pointers(ours, files)
            missing = [name for name, oid in pointers.items() if not self._copy_lfs(name, oid)]
            if missing:
                self._fetch_lfs(ours, missing)
        links = [self.folder / entry.path for entry in entries if entry.mode == LINK]
        for entry in entries:
            if entry.mode == SUBMODULE:
                links += self._write_submodule(entry)
        return links

    def _read_commit(self, ours: str) -> None:
        hashes = f"--object-format={self.repository.object_format}"
        git_text(ours, "init", "--quiet", "--bare", "--template=", hashes)
        objects = self.repository.common_folder / "objects"
        Path(ours, "objects/info/alternates").write_bytes(os.fsencode(objects))
        try:
            git_text(self.folder, f"--git-dir={ours}", "--work-tree=.", "read-tree", self.commit)
        except GitError as error:
            raise BuildError(f"its files cannot be written: {error.cause}") from None

    def _check_out(
        self, ours: str, names: Sequence[str], settings: Sequence[str], fetches: bool = False
    ) -> None:
        run_git(
            self.folder,
            *(f"--git-dir={ours}", "--work-tree=.", "checkout-index", "--force", "-z", "--stdin"),
            stdin=_joined(names),
            # Git LFS installs its hooks whenever it runs.
            settings=[*settings, f"core.hooksPath={ours}/hooks", "core.fsmonitor=false"],
            fetches=fetches,
        )

    def _incomplete(self, error: GitError) -> InputError:
        return InputError(
            f"The repository lacks files of the commit {self.commit}. It may be a partial clone. "
            f"{error.cause}",
            "Use a whole clone.",
        )

    def _lfs_pointers(self, ours: str, files: Sequence[str]) -> dict[str, str]:
        """Return the hash of the content that each written LFS file still stands for."""
        arguments = ("--git-dir=.", "check-attr", "--cached", "-z", "--stdin", "filter")
        fields = os.fsdecode(run_git(ours, *arguments, stdin=_joined(files))).split("\0")[:-1]
        pointers = {}
        for name, value in zip(fields[::3], fields[2::3], strict=True):
            if value != "lfs" or (self.working_tree and _pointed_to(self.working_tree / name)):
                continue
            if oid := _pointed_to(self.folder / name):
                pointers[name] = oid
        return pointers

    def _copy_lfs(self, name: str, oid: str) -> bool:
        """Take the content from this machine, which needs no Git LFS. Tell whether it is here."""
        stores = (self.repository.lfs_folder, self._fetched_lfs)
        places = [store / "objects" / oid[:2] / oid[2:4] / oid for store in stores]
        if self.working_tree:
            places.append(self.working_tree / name)
        for place in places:
            if place.is_file() and file_sha256(place) == oid:
                shutil.copyfile(place, self.folder / name)
                return True
        return False

    @property
    def _fetched_lfs(self) -> Path:
        return self.cache.folder("repositories") / "lfs"

    def _fetch_lfs(self, ours: str, names: Sequence[str]) -> None:
        settings = [*self.repository.remote_settings, *_WITH_LFS]
        # As a setting, lfs.storage would also apply to a remote that is a folder.
        self._fetched_lfs.mkdir(exist_ok=True)
        Path(ours, "lfs").symlink_to(self._fetched_lfs)
        cause = "git-lfs is not installed"
        if shutil.which("git-lfs"):
            try:
                self._check_out(ours, names, settings, fetches=True)
                cause = "git-lfs did not download it"
            except GitError as error:
                cause = error.cause
        for name in names:
            if not (self.folder / name).is_file() or _pointed_to(self.folder / name):
                raise BuildError(
                    f"the Git LFS file {name} cannot be fetched: {cause}",
                    f"Run `git lfs fetch origin {self.commit}` in the repository.",
                )

    def _write_submodule(self, entry: TreeEntry) -> list[Path]:
        folder = self.folder / entry.path
        if folder.resolve() != folder or not folder.is_dir():
            raise BuildError(f"{entry.path} is both a submodule and a file")
        beside = self.working_tree / entry.path if self.working_tree else None
        if beside and beside.is_dir() and not any(beside.iterdir()):
            return []
        try:
            repository = self._submodule(entry, beside)
        except Error as error:
            raise BuildError(
                f"the submodule {entry.path} cannot be fetched: {error.cause}",
                f"Fetch its commit {entry.blob} into your checkout of it.",
            ) from None
        writer = _Writer(repository, entry.blob, folder, self.cache, beside)
        return writer.write(repository.entries(entry.blob))

    def _submodule(self, entry: TreeEntry, beside: Path | None) -> Repository:
        """Return a repository that has the submodule's commit."""
        name, url = self.repository.submodule(self.commit, entry.path)
        places = [beside / ".git"] if beside else []
        if name and ".." not in Path(name).parts:
            places.append(Path(f"{self.repository.folder}/modules/{name}"))
        settings = self.repository.remote_settings
        for place in places:
            with suppress(GitError):
                found = git_text(self.folder, "rev-parse", "--resolve-git-dir", str(place))
                if (own := Repository(Path(found))).commit(entry.blob):
                    return own
                url, settings = url or own.origin, [*settings, *own.remote_settings]
        if not url:
            raise Error(".gitmodules has no address for it")
        if self.repository.url and is_remote(self.repository.url) and not is_remote(url):
            raise Error("a repository from elsewhere may not name a folder of this machine")

        def fetch(folder: Path) -> None:
            Repository.fetch(url, entry.blob, folder, settings)

        return Repository(self.cache.entry("repositories", digest(url, entry.blob), fetch), url)


def _pointed_to(file: Path) -> str | None:
    """Return the hash in an LFS pointer, or None for any other file."""
    if not file.is_file() or file.stat().st_size > _LONGEST_POINTER:
        return None
    found = _POINTER.fullmatch(file.read_bytes())
    return found[1].decode() if found else None


def _joined(names: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)
