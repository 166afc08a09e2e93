"""Decide which releases are built from their sdists, and let uv solve with them."""

import re
import shutil
import sys
import venv
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.errors import ImpossibleError
from harness.packages.cache import Cache, digest, file_sha256
from harness.packages.files import File, find_version
from harness.packages.indexes.pypi import PyPI
from harness.platforms import cell_platform

_PARALLEL = 8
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
    """Return the release's wheel for this Python, or its sdist if it has only that."""
    try:
        return pypi.wheel(name, version, python)
    except ImpossibleError:
        known = find_version(name, version, pypi.versions(name, yanked=True), "PyPI")
        if not usable(pypi, name, known, python):
            raise
    return pypi.choose(name, version, python, "sdist")


def solve(
    run_uv: Callable[[Sequence[str]], list[str]], pypi: PyPI, cache: Cache, python: str
) -> list[str]:
    """Return the pins that `run_uv(options)` finds among the usable releases.

    A package that must step back from a release takes only wheels from then on. Otherwise NumPy
    for a new Python could end at an ancient release, from before there were wheels.
    """
    options = ["--no-build-isolation", f"--python={_inert_python(cache)}"]

    def is_usable(pin: str) -> bool:
        name, _, version = pin.partition("==")
        return usable(pypi, name, version, python)

    while True:
        pins = run_uv(options)
        with ThreadPoolExecutor(_PARALLEL) as pool:
            unusable = [p for p, ok in zip(pins, pool.map(is_usable, pins), strict=True) if not ok]
        stricter = {f"--only-binary={pin.partition('==')[0]}" for pin in unusable} - set(options)
        if not stricter:
            return pins
        options += sorted(stricter)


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
