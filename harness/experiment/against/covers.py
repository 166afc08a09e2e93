"""Cover the working tree's edits, so that a former self finds only the files of its ref.

A local process can open any path. A container has only its mounts, but the links to ignored files
lead into the working tree. Code may resolve such a link, and read a file beside its target.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from harness.engines.local.run import Prefix
from harness.errors import InputError
from harness.experiment.against.copy import ProjectCopy, is_real_folder
from harness.experiment.builder import BuildResult
from harness.packages.cache import Cache
from harness.shipped import PACKAGE

# A container with more mounts takes long to start.
MOST_MOUNTS = 1000


def hide_edits(built: BuildResult, copy: ProjectCopy, cache: Cache) -> BuildResult:
    """Cover the edits for a former self of the local engine. Other cells stay as they are."""
    runtime = built.runtime
    if not (built.cell.former and runtime and isinstance(runtime.target, Prefix)):
        return built
    # The cells and the probe may lie in the working tree, and git may not ignore them.
    needed = {cache.root.absolute(), cache.root.resolve(), PACKAGE, PACKAGE.resolve()}
    needed.add(runtime.target.folder.resolve())
    target = replace(runtime.target, replaced=replacements(copy, needed))
    return replace(built, runtime=replace(runtime, target=target))


def replacements(copy: ProjectCopy, needed: Collection[Path]) -> dict[Path, Path]:
    """Map each path that a local process must not see to its place in the copy.

    A path that was added since the ref has nothing there. The paths in `needed` stay as they are.
    """
    above_needed = {folder for path in needed for folder in path.parents}

    def is_entered(path: Path) -> bool:
        if path in needed:
            return False
        is_folder_on_both_sides = is_real_folder(path) and is_real_folder(copy.counterpart(path))
        return path in above_needed or is_folder_on_both_sides

    edited = _edited_places(copy, is_entered).difference(needed)
    return {path: copy.counterpart(path) for path in edited}


def window_mounts(copy: ProjectCopy) -> tuple[tuple[Path, Path], ...]:
    """Return the working tree and what covers its edits, each with its place in the container."""
    if not copy.shared:
        return ()
    shared_or_above = copy.shared | {folder for path in copy.shared for folder in path.parents}
    places = _edited_places(copy, is_entered=lambda path: path in shared_or_above)
    # A mount cannot cover a link, or bring back what was deleted.
    edited = sorted(path for path in places if path.exists() and not path.is_symlink())
    if len(edited) > MOST_MOUNTS:
        raise InputError(f"over {MOST_MOUNTS} files have changed beside files that git ignores.")
    root = copy.revision.root
    covers = [(_cover(path, copy), copy.window / path.relative_to(root)) for path in edited]
    return (copy.window, copy.window), *covers


def _edited_places(copy: ProjectCopy, is_entered: Callable[[Path], bool]) -> set[Path]:
    """Go down from the root to each edit. Return the first path on each way that is not entered."""
    root, found = copy.revision.root, set()
    for changed in copy.changed:
        path = root
        for name in changed.relative_to(root).parts:
            path /= name
            if not is_entered(path):
                found.add(path)
                break
    return found


def _cover(path: Path, copy: ProjectCopy) -> Path:
    """Return the ref's version of a file or a folder, or an empty one if the ref has none."""
    then = copy.counterpart(path)
    if then.exists() and not then.is_symlink() and then.is_dir() == path.is_dir():
        return then
    if path.is_dir():
        empty = copy.window.with_name("empty-folder")
        empty.mkdir(exist_ok=True)
    else:
        empty = copy.window.with_name("empty-file")
        empty.touch()
    return empty
