"""Copy the project as it was at a git ref, for the former selves.

The copy has the commit's files. Of the working tree, it has only what git ignores.
"""

import filecmp
import itertools
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from harness.errors import BuildError, InputError
from harness.experiment.against.revision import Revision
from harness.packages.cache import Cache
from harness.packages.git.commit_files import write_commit

# A matrix may name what lies this far above the repository, as in `pillow @ ../Pillow`.
_LEVELS_ABOVE = 2
# An ignored folder with more entries gets one link, and a smaller one a link for each file.
LARGE_FOLDER = 5000
# Larger files are not searched for the path of the working tree.
_LARGEST_TEXT = 64 << 20
# Ignored data up to this size is copied, and more gets links.
MOST_COPIED_BYTES = 256 << 20
# The limit of Linux, which ends a loop of links.
_MOST_HOPS = 40


class ProjectCopy:
    """A *real* path is one of this machine, with no link in it. Each has a place in the copy."""

    def __init__(self, revision: Revision, scratch: Path, cache: Cache) -> None:
        self.revision, self._root, self._scratch = revision, revision.root, scratch
        self._top = scratch / "ref"
        self.tree = self.counterpart(self._root)
        # Links reach the ignored files through this one. So a container that mounts it does not
        # have the working tree at its own path.
        self.window = scratch / "working-tree"
        self.window.symlink_to(self._root)
        # The real paths that both sides use.
        self.shared: set[Path] = set()
        self._write(cache)
        # Code often finds the top of its project by this name.
        (self.tree / ".git").mkdir(exist_ok=True)
        written = [path for path in self._inside(self.tree) if not is_real_folder(path)]
        names = {*map(self.real, written), *revision.tracked, *revision.untracked}
        # The real paths of the files and links that were added, edited or deleted since the ref.
        self.changed = {
            path
            for path in names
            if not path.is_relative_to(cache.root) and not _same(path, self.counterpart(path))
        }
        self._files = [path for path in written if not path.is_symlink()]
        self._redirected: set[Path] = set()
        links = [path for path in written if path.is_symlink()]
        for path in sorted(revision.ignored):
            links += self._share(path)
        self._retarget(links + self._link_neighbours())

    def of(self, path: Path) -> Path:
        """Return where a path leads for the former self, which follows the links of the ref."""
        return self._place(self.resolve(path))

    def resolve(self, path: Path, hops: int = 0) -> Path:
        """Return the real path that a path of the working tree or of the copy meant at the ref."""
        path = self.real(path.absolute())
        real = Path(path.anchor)
        for name in path.parts[1:]:
            if name == "..":
                real = real.parent
            elif os.path.islink(place := self._place(real / name)) and hops < _MOST_HOPS:
                real = self.resolve(real / place.readlink(), hops + 1)
            else:
                real = real / name
        return real

    def real(self, path: Path) -> Path:
        """Return the name that a path of the copy has on this machine."""
        if path.is_relative_to(self._top):
            return Path(path.anchor) / path.relative_to(self._top)
        return path

    def counterpart(self, real: Path) -> Path:
        """Return the name that a real path has in the copy, whether or not anything is there."""
        return self._top / real.relative_to(real.anchor)

    def is_in_working_tree(self, path: Path) -> bool:
        """Tell whether a path leads into the working tree, which may hold the copy, as in CI."""
        real = Path(os.path.realpath(path))
        return real.is_relative_to(self._root) and not real.is_relative_to(self._scratch)

    def is_ignored(self, real: Path) -> bool:
        return not self.revision.ignored.isdisjoint((real, *real.parents))

    def change_in(self, folder: Path) -> Path | None:
        """Return a path in a folder, or behind its links, that is not as it was at the ref."""
        pending, seen = [folder], set()
        differing = self.changed | self._redirected
        while pending and differing:
            path = pending.pop()
            real = Path(os.path.realpath(path))
            if real in differing or real != self.resolve(path):
                return path
            if real in seen or os.path.isfile(real):
                continue
            seen.add(real)
            if inside := [other for other in differing if other.is_relative_to(real)]:
                return min(inside)
            pending += self._links_in(real)
        return None

    def open_folders(self, folder: Path) -> None:
        """Give each ignored file in a folder of the copy a copy or a link of its own.

        Code that walks a folder does not enter the links to folders. Code that resolves the link
        to a file gets into the working tree.
        """
        top = self.real(folder)
        links = []
        for real in [path for path in self.shared if path.is_relative_to(top) and path.is_dir()]:
            self.shared.remove(real)
            self.counterpart(real).unlink()
            links += self._share(real, each_file=True)
        self._retarget(links)
        inside = (path for path in self.shared if path.is_relative_to(top))
        files = [path for path in inside if path.is_file() and os.access(path, os.R_OK)]
        if sum(path.stat().st_size for path in files) <= MOST_COPIED_BYTES:
            for real in files:
                self.shared.remove(real)
                self.counterpart(real).unlink()
                shutil.copy2(real, self.counterpart(real))

    def redirected(self, text: str) -> str:
        """Make the absolute paths in a text lead to the copy instead of the working tree."""
        # After a name or a placeholder, as in f"{top}/app", it is only the rest of a path.
        root = rf"(?<![\w.~}})*-]){re.escape(str(self._root))}(?![\w.~-])"
        return re.sub(root, lambda _: str(self.tree), text)

    def redirect_files(self, but: Collection[Path]) -> None:
        """Redirect the commit's text files. Code and lists of images often hold such paths."""
        for file in self._files:
            if file in but or file.stat().st_size > _LARGEST_TEXT:
                continue
            data = file.read_bytes()
            if os.fsencode(self._root) in data and b"\0" not in data:
                file.write_bytes(os.fsencode(self.redirected(os.fsdecode(data))))
                self._redirected.add(self.real(file))

    def _write(self, cache: Cache) -> None:
        revision = self.revision
        try:
            write_commit(revision.repository, revision.commit, self.tree, cache, None, self._root)
        except (BuildError, InputError) as error:
            cause = f"Cannot read the files of {revision.ref}: {error.cause}"
            raise InputError(cause, error.next_step) from None

    def _place(self, real: Path) -> Path:
        if real in self._root.parents[:_LEVELS_ABOVE]:
            return self.counterpart(real)
        if real.is_relative_to(self._root) and self.shared.isdisjoint((real, *real.parents)):
            return self.counterpart(real)
        return real

    def _share(self, real: Path, each_file: bool = False) -> list[Path]:
        """Add an ignored path where the commit has nothing. Return the links that were copied."""
        place = self.counterpart(real)
        if real.name == "__pycache__" or real.suffix == ".pyc" or self._scratch in real.parents:
            return []
        if Path(os.path.realpath(place.parent)) != place.parent:
            return []
        # The commit's own file stays, and a folder that cannot be read is left out.
        with suppress(FileExistsError, NotADirectoryError, FileNotFoundError, PermissionError):
            place.parent.mkdir(parents=True, exist_ok=True)
            if real.is_symlink():
                place.symlink_to(real.readlink())
                return [place]
            if real.is_dir() and (each_file or place.exists() or not self._takes_one_link(real)):
                place.mkdir(exist_ok=True)
                return [link for path in real.iterdir() for link in self._share(path, each_file)]
            place.symlink_to(self.window / real.relative_to(self._root))
            self.shared.add(real)
        return []

    def _takes_one_link(self, folder: Path) -> bool:
        """Tell whether an ignored folder is large, and has no link to what git tracks."""
        if not any(itertools.islice(self._entries(folder), LARGE_FOLDER, None)):
            return False
        for link in self._links_in(folder):
            target = Path(os.path.normpath(link.parent / link.readlink()))
            if target.is_relative_to(self._root) and not self.is_ignored(target):
                return False
        return True

    def _link_neighbours(self) -> list[Path]:
        links = []
        for real in self._root.parents[:_LEVELS_ABOVE]:
            place = self.counterpart(real)
            with suppress(OSError):
                for name in set(os.listdir(real)) - set(os.listdir(place)):
                    (place / name).symlink_to(real / name)
                    links.append(place / name)
        return links

    def _retarget(self, links: list[Path]) -> None:
        """Make each link that is absolute, or leaves the repository, lead to its target's place."""
        targets = {}
        for link in links:
            way = os.path.join(os.path.relpath(link.parent, self.tree), link.readlink())
            if link.readlink().is_absolute() or Path(os.path.normpath(way)).is_relative_to(".."):
                targets[link] = self.of(link)
        for link, target in targets.items():
            link.unlink()
            link.symlink_to(target)

    def _links_in(self, folder: Path) -> Iterator[Path]:
        return (Path(entry.path) for entry in self._entries(folder) if entry.is_symlink())

    def _inside(self, folder: Path) -> Iterator[Path]:
        return (Path(entry.path) for entry in self._entries(folder))

    def _entries(self, folder: Path | str) -> Iterator[os.DirEntry[str]]:
        """Yield all that is under a folder, without following links or entering the copy."""
        with suppress(OSError), os.scandir(os.fspath(folder)) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir(follow_symlinks=False) and entry.path != str(self._scratch):
                    yield from self._entries(entry.path)


def is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _same(now: Path, then: Path) -> bool:
    if now.is_symlink() or then.is_symlink():
        return now.is_symlink() and then.is_symlink() and now.readlink() == then.readlink()
    if now.is_file() and then.is_file():
        return filecmp.cmp(now, then, shallow=False)
    return (now.exists(), now.is_dir()) == (then.exists(), then.is_dir())
