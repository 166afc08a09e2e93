"""Describe this Python and hash what it can import. It imports none of the user's packages."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import json
import os
import platform
import re
import sys
from importlib import machinery
from typing import Iterator
from urllib.parse import unquote, urlsplit

from ..protocol import wire
from ..protocol.proof import CONTENTS, EnvironmentContents
from .libraries import installed

_CODE = (".py", ".so", ".pth")
# Below this many nested folders without code there is data, which may be millions of files.
_MOST_EMPTY_LEVELS = 2


def main() -> None:
    server = wire.Server()
    server.on(CONTENTS, contents)
    with contextlib.suppress(BrokenPipeError, wire.HostGone):
        server.serve(*wire.take_standard_streams())


def contents(_: None) -> EnvironmentContents:
    roots = list(dict.fromkeys(map(os.path.realpath, (*sys.path, *_editable_projects()))))
    files = hashlib.sha256(repr([sys.version, roots]).encode())
    seen = set(roots)
    for root in roots:
        for line in _code_files(root, seen):
            files.update(os.fsencode(line))
    first = dict(reversed(installed()))
    pillow = first.get("pillow")
    return {
        "prefix": sys.prefix,
        "python": platform.python_version(),
        "machine": platform.machine(),
        "extension": machinery.EXTENSION_SUFFIXES[0],
        "variables": dict(os.environ),
        "digest": files.hexdigest(),
        "has_bytecode": all(map(_has_bytecode, ("numpy", "torch"))),
        "has_pillow": bool(pillow or importlib.util.find_spec("PIL")),
        "installed": {name: str(first[name].version) for name in sorted(first)},
        "pillow_site": str(pillow.locate_file("")) if pillow else "",
        "pillow_installer": (pillow.read_text("INSTALLER") or "").strip() if pillow else "",
        "pillow_requirements": [
            (name, text)
            for name, distribution in first.items()
            for text in distribution.requires or ()
            if re.match(r"(?i)pillow(?![\w.-])", text)
        ],
    }


def _editable_projects() -> Iterator[str]:
    """Yield their folders. Many are found by an import hook, and are not on the path."""
    for _, distribution in installed():
        with contextlib.suppress(OSError, ValueError, KeyError):
            origin = json.loads(distribution.read_text("direct_url.json") or "{}")
            if origin["dir_info"]["editable"]:
                yield unquote(urlsplit(origin["url"]).path)


def _code_files(folder: str, seen: set[str], empty_levels: int = 0) -> Iterator[str]:
    """Yield the name, size and time of each module, and the name of each distribution."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return
    has_code = any(entry.name.endswith(_CODE) for entry in entries)
    empty_levels = 0 if has_code else empty_levels + 1
    for entry in entries:
        name = entry.name
        with contextlib.suppress(OSError):
            if name.endswith(_CODE):
                status = entry.stat()
                yield f"{entry.path} {status.st_size} {status.st_mtime_ns}"
            elif name.endswith((".dist-info", ".egg-info")):
                yield entry.path
            elif empty_levels < _MOST_EMPTY_LEVELS and _may_be_package(entry):
                path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
                if path not in seen:
                    seen.add(path)
                    yield from _code_files(path, seen, empty_levels)


def _may_be_package(entry: os.DirEntry[str]) -> bool:
    return entry.name.isidentifier() and entry.name != "__pycache__" and entry.is_dir()


def _has_bytecode(module: str) -> bool:
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return True
    return not (spec and spec.cached) or os.path.exists(str(spec.cached))
