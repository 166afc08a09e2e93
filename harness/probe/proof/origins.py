"""Find the packages whose modules would load from another place than their distribution."""

from __future__ import annotations

import base64
import hashlib
import importlib.util
import os
from importlib import metadata

from .libraries import installed

# Careless wheels all bring these, and overwrite each other's.
_NOT_THEIRS = ("tests", "test", "docs", "examples", "benchmarks", "scripts")


def foreign_modules(packages: list[str]) -> dict[str, str]:
    """Say for each such package what would load in its place. This imports none of them."""
    first = dict(reversed(installed()))
    found = {
        name: _replaced(first[name]) if name in first else _stray(name.replace("-", "_"))
        for name in packages
    }
    return {name: text for name, text in found.items() if text}


def _replaced(own: metadata.Distribution) -> str | None:
    for file in own.files or ():
        module = file.parts[0].partition(".")[0]
        is_module = len(file.parts) == 1 and file.suffix == ".py"
        is_entry = is_module or file.parts[1:] == ("__init__.py",)
        is_native = len(file.parts) <= 2 and file.suffix == ".so"
        path = os.path.realpath(str(file.locate()))
        if module in _NOT_THEIRS or not (is_entry or is_native) or not os.path.isfile(path):
            continue
        origin = _origin(module) if is_entry else None
        if origin and os.path.dirname(origin) != os.path.dirname(path):
            return origin
        if file.hash and (digest := _digest(path)) != file.hash.value:
            for name, other in installed():
                if f"{file},sha256={digest}" in (other.read_text("RECORD") or ""):
                    return f"{file} of {name} {other.version}"
    return None


def _stray(module: str) -> str | None:
    """Return the file of a module that no distribution has installed."""
    origin = _origin(module)
    if origin is None:
        return None
    for _, each in installed():
        inside = os.path.relpath(origin, os.path.realpath(str(each.locate_file(""))))
        if f"{inside}," in (each.read_text("RECORD") or ""):
            return None
    standard_library = os.path.dirname(os.path.realpath(os.__file__))
    is_standard = origin.startswith(standard_library) and "site-packages" not in origin
    return None if is_standard else origin


def _origin(module: str) -> str | None:
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None
    return os.path.realpath(spec.origin) if spec and spec.has_location and spec.origin else None


def _digest(path: str) -> str:
    with open(path, "rb") as stream:
        return base64.urlsafe_b64encode(hashlib.sha256(stream.read()).digest()).decode().rstrip("=")
