"""Decide which releases are built from their sdists."""

import re

from harness.packages.files import File, find_version
from harness.packages.indexes.pypi import PyPI
from harness.platforms import cell_platform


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
