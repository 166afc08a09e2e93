"""Decide which releases are built from their sdists, and let uv solve with them."""

import re
import shutil
import sys
import venv
from collections.abc import Callable, Sequence
from pathlib import Path

from harness.errors import ImpossibleError
from harness.packages.cache import Cache, digest, file_sha256
from harness.packages.files import File
from harness.packages.indexes.pypi import PyPI
from harness.platforms import cell_platform

_BACKEND = Path(__file__).with_name("sdist_metadata.py")


def usable(pypi: PyPI, name: str, version: str, python: str) -> bool:
    """Tell whether a release has a wheel for this Python, or else has only an sdist.

    A release with Linux wheels for other Pythons was not made for this one, and seldom compiles.
    """
    if pypi.find(name, version, python, "wheel"):
        return True
    linux = re.compile(rf"linux\w*_{cell_platform().machine}\b.*\.whl$")
    has_wheels = any(map(linux.search, pypi.filenames(name, version)))
    return not has_wheels and pypi.find(name, version, python, "sdist") is not None


def file(pypi: PyPI, name: str, version: str, python: str) -> File:
    """Return the release's wheel for this Python, or else its sdist."""
    try:
        return pypi.wheel(name, version, python)
    except ImpossibleError:
        if not pypi.find(name, version, python, "sdist"):
            raise
    return pypi.choose(name, version, python, "sdist")


def solve(
    run_uv: Callable[[Sequence[str]], list[str]],
    pypi: PyPI,
    cache: Cache,
    python: str,
    insist: bool = False,
) -> list[str]:
    """Return the pins that `run_uv(options)` finds among the usable releases.

    With `insist`, a release that has wheels only for other Pythons stays if no other fits.
    """
    options = ["--no-build-isolation", f"--python={_inert_python(cache)}"]
    pins, tried = run_uv(options), set()
    while unusable := [
        name
        for name, _, version in (pin.partition("==") for pin in pins)
        if name not in tried and not usable(pypi, name, version, python)
    ]:
        tried.add(unusable[0])
        stricter = [*options, f"--only-binary={unusable[0]}"]
        try:
            pins, options = run_uv(stricter), stricter
        except ImpossibleError:
            if not insist:
                raise
    return pins


def _inert_python(cache: Cache) -> Path:
    """Return a Python in which every build backend only reads the sdist's metadata."""

    def make(folder: Path) -> None:
        venv.create(folder, symlinks=True)
        site = next(folder.glob("lib/python*/site-packages"))
        shutil.copy(_BACKEND, site)
        start = f"import {_BACKEND.stem}; {_BACKEND.stem}.install()\n"
        (site / "backend.pth").write_text(start, encoding="utf-8")

    key = digest(sys.base_prefix, sys.version, file_sha256(_BACKEND))
    return cache.entry("metadata-python", key, make) / "bin/python"
