"""Find the user's data as it was at a git ref."""

import os
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from harness.data.patterns import pieces
from harness.data.sources import expand
from harness.data.streams import is_stream
from harness.data.whole import split_pattern
from harness.errors import InputError
from harness.experiment.against.copy import ProjectCopy
from harness.suites import Data


def is_unchanged(data: Data, copy: ProjectCopy) -> bool:
    """Tell whether the folders of the data are as at the ref, so that both sides can read them."""
    for text in data.paths:
        for path in (piece for piece in _pieces(text, data.base) if isinstance(piece, Path)):
            plain, _ = split_pattern(path)
            real = Path(os.path.realpath(plain))
            # A loader that is given a file, such as a list of labels, may read those beside it.
            folder = real.parent if real.is_file() else real
            if copy.resolve(plain) != real or copy.change_in(folder):
                return False
    return True


def data_at_ref(data: Data, copy: ProjectCopy) -> Data:
    """Return data that has the ref's files and the ignored ones. Raise if there is none."""
    paths = []
    for text in data.paths:
        own = _pieces(text, data.base)
        moved = "::".join(_moved(p, copy) if isinstance(p, Path) else p for p in own)
        try:
            expand([moved], copy.tree)
        except InputError:
            raise InputError(
                f"{copy.revision.ref} has no data at {text}. If git is not to track it, name it "
                "in .gitignore."
            ) from None
        paths.append(moved)
    return replace(data, paths=tuple(paths), base=copy.tree, where="", is_copy=True)


def _pieces(text: str, base: Path) -> list[Path | str]:
    """Split a pattern at `::`. Return each piece as a path, unless it is a stream."""
    if os.path.lexists(base / text):
        return [base / text]
    found: list[Path | str] = []
    for piece in pieces(text):
        if is_stream(piece):
            found.append(piece)
        elif piece.startswith("file:/"):
            found.append(Path(unquote(urlsplit(piece).path)))
        else:
            found.append(base / os.path.expanduser(piece))
    return found


def _moved(path: Path, copy: ProjectCopy) -> str:
    plain, rest = split_pattern(path)
    real = copy.resolve(plain)
    if copy.of(real).is_file():
        real, rest = real.parent, real.name
    folder = copy.of(real)
    if folder != real:
        copy.open_folders(folder)
        return os.path.relpath(folder / rest, copy.tree)
    if copy.change_in(real):
        raise InputError(f"its data at {real} has links to files that changed in the working tree.")
    return str(real / rest)
