"""Write tune.patch, and say what else the advice needs."""

import os
import shlex
from collections import defaultdict
from pathlib import Path
from typing import Literal, NamedTuple

from harness.commands.tune.patch.arguments import change_arguments
from harness.commands.tune.patch.diff import file_diff
from harness.commands.tune.patch.files import Edit, SourceFile
from harness.commands.tune.patch.install import FAST_IMAGES
from harness.commands.tune.patch.project import UserSource
from harness.packages.cache import write_atomically
from harness.probe.protocol.loaders import LoaderFacts, Setting
from harness.suites.sources import LoaderSource

FILE = "tune.patch"
# For the files that are not in the folder where `tune` ran.
OUTSIDE_FILE = "outside.patch"


class Written(NamedTuple):
    # The patch for the current folder.
    path: Path | None
    # Commands, and comments that say what they leave to do.
    lines: list[str]
    # The words to add to the training command.
    flags: list[str]


def write_patch(
    run_folder: Path,
    loader: LoaderSource,
    facts: LoaderFacts,
    setting: Setting,
    fast: Literal["fast", "exact"] | None,
) -> Written:
    """Write the edits for a setting and a variant of fast_images. `facts` are those as written."""
    source = UserSource(loader, facts["source"])
    changes = change_arguments(source.found["arguments"], setting, source.editable, source.place)
    edits, texts = changes.edits, {}
    if fast:
        install = source.install(exact=fast == "exact")
        edits = [(install.file, install.edit), *edits]
        if not install.module.exists():
            texts[install.module] = None, FAST_IMAGES.read_bytes()
    all_texts: dict[Path, tuple[bytes | None, bytes]] = {**_apply(edits), **texts}

    inside = {path: each for path, each in all_texts.items() if path.is_relative_to(source.folder)}
    outside = {path: each for path, each in all_texts.items() if path not in inside}
    path, lines = None, []
    if inside:
        path = _write(run_folder / FILE, source.folder, inside)
        lines.append(shlex.join(["git", "apply", os.path.relpath(path)]))
    if outside:
        top = Path(os.path.commonpath([each.parent for each in outside]))
        other = _write(run_folder / OUTSIDE_FILE, top, outside)
        lines.append(shlex.join(["git", "-C", str(top), "apply", str(other)]))
    if changes.flags:
        lines.append(f"# Add to your training command: {shlex.join(changes.flags)}")
    return Written(path, [*lines, *(f"# {each}" for each in changes.remarks)], changes.flags)


def _apply(edits: list[tuple[SourceFile, Edit]]) -> dict[Path, tuple[bytes, bytes]]:
    """Return each file as it is and as it will be."""
    files = {file.path: file for file, _ in edits}
    by_path = defaultdict(list)
    for file, edit in edits:
        by_path[file.path].append(edit)
    return {path: (file.data, file.edited(by_path[path])) for path, file in files.items()}


def _write(path: Path, folder: Path, texts: dict[Path, tuple[bytes | None, bytes]]) -> Path:
    write_atomically(path, b"".join(file_diff(folder, file, *both) for file, both in texts.items()))
    return path.absolute()
