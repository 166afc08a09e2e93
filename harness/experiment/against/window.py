"""Show a former self's container the ignored files, and none of the working tree's edits.

Links to ignored files lead into the working tree. Code that resolves one, and then reads a file
beside its target, must find the ref's version of that file.
"""

from pathlib import Path

from harness.errors import InputError
from harness.experiment.against.copy import ProjectCopy

# A container with more mounts takes long to start.
MOST_MOUNTS = 1000


def window_mounts(copy: ProjectCopy) -> tuple[tuple[Path, Path], ...]:
    """Return the working tree and what covers its edits, each with its place in the container."""
    if not copy.shared:
        return ()
    root, edited = copy.revision.root, _edited_places(copy)
    if len(edited) > MOST_MOUNTS:
        raise InputError(f"over {MOST_MOUNTS} files have changed beside files that git ignores.")
    covers = [(_cover(path, copy), copy.window / path.relative_to(root)) for path in sorted(edited)]
    return (copy.window, copy.window), *covers


def _edited_places(copy: ProjectCopy) -> set[Path]:
    """Return the largest files and folders that hold an edit, and nothing that both sides use."""
    root, folders = copy.revision.root, {path.parent for path in copy.shared}
    needed = folders | {above for folder in folders for above in folder.parents} | copy.shared
    found = set()
    for changed in copy.changed:
        path = root
        for name in changed.relative_to(root).parts:
            path /= name
            if path not in needed:
                found.add(path)
                break
    # A mount cannot cover a link, or bring back what was deleted.
    return {path for path in found if path.exists() and not path.is_symlink()}


def _cover(path: Path, copy: ProjectCopy) -> Path:
    """Return the ref's version of a file or a folder, or an empty one if the ref has none."""
    then = copy.tree / path.relative_to(copy.revision.root)
    if then.exists() and not then.is_symlink() and then.is_dir() == path.is_dir():
        return then
    if path.is_dir():
        empty = copy.window.with_name("empty-folder")
        empty.mkdir(exist_ok=True)
    else:
        empty = copy.window.with_name("empty-file")
        empty.touch()
    return empty
