"""Decide which releases are built from their sdists, and let uv solve with them."""

import re
import shutil
import sys
import venv
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from harness.environment.versions import is_prerelease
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
    # An option or a hash may rule out a wheel that fits. pip then builds the sdist.
    if pypi.pages.source.formats.forbids(name, "wheel") or any(
        pypi.fitting(name, version, python, "wheel")
    ):
        has_wheels = False
    return not has_wheels and pypi.find(name, version, python, "sdist") is not None


def file(pypi: PyPI, name: str, version: str, python: str) -> File:
    """Return the release's wheel for this Python, or its sdist if it has only that."""
    known = find_version(name, version, pypi.versions(name, yanked=True), "PyPI")
    if not pypi.find(name, known, python, "wheel") and usable(pypi, name, known, python):
        return pypi.choose(name, known, python, "sdist")
    return pypi.wheel(name, known, python)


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
        # A file that the hashes rule out is an error later, and no reason for another release.
        is_hashed = pypi.own.hashes(name, version, python) is not None
        return is_hashed or usable(pypi, name, version, python)

    def solve_with(options: list[str]) -> list[str]:
        while True:
            pins = run_uv(options)
            with ThreadPoolExecutor(_PARALLEL) as pool:
                fine = list(pool.map(is_usable, pins))
            unusable = (pin for pin, ok in zip(pins, fine, strict=True) if not ok)
            stricter = set(map(_only_wheels, unusable)) - set(options)
            if not stricter:
                return pins
            options = [*options, *sorted(stricter)]

    pins, tried = solve_with(options), set[str]()
    # With --prefer-binary, an older wheel wins over a newer sdist wherever one fits.
    while pypi.pages.source.prefer_binary:
        sources = (pin for pin in pins if not pypi.find(*pin.partition("==")[::2], python, "wheel"))
        if not (untried := sorted(set(map(_only_wheels, sources)) - tried)):
            break
        tried.add(untried[0])
        with suppress(ImpossibleError):
            found = solve_with([*options, untried[0]])
            moved = (pin.partition("==")[::2] for pin in set(found) - set(pins))
            if pypi.pre or not any(is_prerelease(*release) for release in moved):
                pins = found
                options.append(untried[0])
    return pins


def _only_wheels(pin: str) -> str:
    return f"--only-binary={pin.partition('==')[0]}"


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
