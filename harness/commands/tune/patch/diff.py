"""Write a diff that `git apply` takes in one folder, whether or not that is a repository's top."""

import difflib
import io
import os
import re
from pathlib import Path

# A patch is stored with the run, and the lines around an edit may hold a key or a password.
CONTEXT_LINES = 1
_NO_NEWLINE = b"\n\\ No newline at end of file\n"


def file_diff(folder: Path, path: Path, old: bytes | None, new: bytes) -> bytes:
    """Return the diff of a file in the folder. `old` is None for a new file."""
    name = path.relative_to(folder).as_posix()
    header = b""
    # With no `diff --git` line, git starts paths at the current folder. But where a path looks as
    # if it started at the repository's top, git takes it so. Then it must be one that does.
    prefix = _prefix_in_repository(folder)
    if prefix and any(f"{side}{name}".startswith(prefix) for side in ("", "a/", "b/")):
        name = prefix + name
        header = b"diff --git %s %s\n" % (_quoted(f"a/{name}"), _quoted(f"b/{name}"))
        if old is None:
            header += b"new file mode 100644\n"
        elif os.access(path, os.X_OK):
            header += b"index 0000000..0000000 100755\n"
    before = b"/dev/null" if old is None else _quoted(f"a/{name}")
    # Only "\n" ends a line for git.
    old_lines, new_lines = (io.BytesIO(data).readlines() for data in (old or b"", new))
    lines = difflib.diff_bytes(
        difflib.unified_diff, old_lines, new_lines, before, _quoted(f"b/{name}"), n=CONTEXT_LINES
    )
    return header + b"".join(line if line.endswith(b"\n") else line + _NO_NEWLINE for line in lines)


def _prefix_in_repository(folder: Path) -> str:
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    return "" if top == folder else f"{folder.relative_to(top).as_posix()}/"


def _quoted(name: str) -> bytes:
    """Quote a name as git does, if it has a space or anything else that is not plain."""
    raw = os.fsencode(name)
    if re.fullmatch(rb"[\w./+@=,-]+", raw):
        return raw
    return b'"%s"' % re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%03o" % found[0][0], raw)
