"""Releases and files on PyPI, or on the user's mirror of it."""

import hashlib
from collections.abc import Sequence
from functools import cache

import requests
from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from pypi_simple import (
    PYPI_SIMPLE_ENDPOINT,
    DistributionPackage,
    NoSuchProjectError,
    PyPISimple,
    UnsupportedContentTypeError,
)

from harness.errors import Error, ImpossibleError
from harness.matrix.floating import is_floating
from harness.packages.files import PYPI, File, best_wheel, find_version, version_key
from harness.packages.indexes.choice import candidates, newest_usable
from harness.packages.indexes.http import Session, unreachable
from harness.packages.indexes.settings import pip_source

# The oldest glibc on which the local engine runs cells: that of RHEL 8 and Debian 10.
GLIBC_MINOR = 28


@cache
def wheel_tags(python: str) -> tuple[tags.Tag, ...]:
    """The wheels that a cell with this Python can load, best first."""
    version = tuple(map(int, python.split(".")[:2]))
    names = [f"manylinux_2_{minor}" for minor in range(GLIBC_MINOR, 4, -1)]
    platforms = [f"{n}_x86_64" for n in (*names, "manylinux2014", "manylinux2010", "manylinux1")]
    abi = f"cp{version[0]}{version[1]}"
    return (
        *tags.cpython_tags(version, [abi], platforms),
        *tags.compatible_tags(version, abi, platforms),
    )


class PyPI:
    def __init__(self, pre: bool = False) -> None:
        """With `pre`, floating versions take pre-releases too."""
        self.pre = pre
        self.source = pip_source()
        self.session = Session(self.source)
        self.indexes = (*(self.source.urls or (PYPI_SIMPLE_ENDPOINT,)), *self.source.extra_urls)
        self._pages: dict[str, list[DistributionPackage]] = {}
        self._by_version: dict[str, dict[str | None, list[DistributionPackage]]] = {}

    def versions(self, name: str, yanked: bool = False) -> list[str]:
        found = {p.version for p in self._page(name) if p.version and (yanked or not p.is_yanked)}
        return sorted(found, key=version_key)

    def wheel(self, name: str, version: str, python: str) -> File:
        return self._choose(name, version, python, "wheel")

    def sdist(self, name: str, version: str, python: str) -> File:
        return self._choose(name, version, python, "sdist")

    def wheel_for(self, name: str, version: str, supported: Sequence[tags.Tag]) -> File:
        """For a system other than a cell's."""
        packages = {p.filename: p for p in self._releases(name).get(version, ())}
        package = packages.get(best_wheel(packages, supported) or "")
        if package is None:
            raise Error(
                f"{name} {version} has no wheel for this Python on this system.",
                "Run imgmatrix on a regular CPython from 3.11 to 3.15.",
            )
        return self._file(name, version, package)

    def fits(self, name: str, version: str, python: str, kind: str = "wheel") -> bool:
        """Whether the release has a wheel, or an sdist, for this Python."""
        return self._fitting(name, version, python, kind) is not None

    def url(self, file: File) -> str:
        # A lock calls torch by conda's name, wherever it comes from.
        for package in self._page("torch" if file.name == "pytorch" else file.name):
            if package.filename == file.filename:
                return package.url
        raise Error(
            f"The index no longer lists {file.filename}.",
            "Use a mirror that has it, or delete the lock file to choose afresh.",
        )

    def _choose(self, name: str, version: str, python: str, kind: str) -> File:
        if is_floating(version):
            releases = candidates(name, version, self.versions(name), self.pre)
            found = newest_usable(version, releases, lambda v: self._choose(name, v, python, kind))
            if found is None:
                raise ImpossibleError(f"{name} {version} has no {kind} for Python {python}")
            return found
        version = find_version(name, version, self.versions(name, yanked=True), "PyPI")
        package = self._fitting(name, version, python, kind)
        if package is None:
            raise ImpossibleError(f"{name} {version} has no {kind} for Python {python}")
        return self._file(name, version, package)

    def _file(self, name: str, version: str, package: DistributionPackage) -> File:
        sha256 = package.digests.get("sha256") or self._hash(package)
        return File(
            PYPI, canonicalize_name(name), version, package.filename, sha256, package.size or 0
        )

    def _fitting(
        self, name: str, version: str, python: str, kind: str
    ) -> DistributionPackage | None:
        packages = {
            package.filename: package
            for package in self._releases(name).get(version, ())
            if package.package_type == kind and _allows(package.requires_python, python)
        }
        if kind == "sdist":
            return packages[min(packages)] if packages else None
        # Most wheels are for other systems, and parsing their names is the slow part.
        likely = [name for name in packages if "linux" in name or "any" in name]
        return packages.get(best_wheel(likely, wheel_tags(python)) or "") if likely else None

    def _releases(self, name: str) -> dict[str | None, list[DistributionPackage]]:
        """A search asks about every release for every Python, and a page has thousands of files."""
        if name not in self._by_version:
            releases: dict[str | None, list[DistributionPackage]] = {}
            for package in self._page(name):
                releases.setdefault(package.version, []).append(package)
            self._by_version[name] = releases
        return self._by_version[name]

    def _page(self, name: str) -> list[DistributionPackage]:
        name = canonicalize_name(name)
        if name not in self._pages:
            packages = []
            for index in self.indexes:
                try:
                    packages += (
                        PyPISimple(index, session=self.session).get_project_page(name).packages
                    )
                except NoSuchProjectError:
                    continue
                except (OSError, UnsupportedContentTypeError, ValueError) as error:
                    raise unreachable(f"the releases of {name}", error) from None
            self._pages[name] = packages
        return self._pages[name]

    def _hash(self, package: DistributionPackage) -> str:
        """For the mirrors that publish no SHA-256."""
        sha256 = hashlib.sha256()
        try:
            with self.session.get(package.url, stream=True) as response:
                response.raise_for_status()
                for chunk in response.iter_content(1 << 20):
                    sha256.update(chunk)
        except requests.RequestException as error:
            raise unreachable(package.filename, error) from None
        return sha256.hexdigest()


@cache
def _allows(requires_python: str | None, python: str) -> bool:
    # A cell that names 3.11 gets the newest 3.11.
    full = python if python.count(".") == 2 else f"{python}.99"
    try:
        return SpecifierSet(requires_python or "").contains(full)
    except InvalidSpecifier:
        return True
