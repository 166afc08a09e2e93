"""Find releases and files on PyPI, or on the user's mirror of it."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from urllib.parse import urljoin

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

from harness.errors import Error, ImpossibleError, NoSuchVersionError
from harness.matrix.floating import is_floating
from harness.matrix.lines import Indexes
from harness.packages import files
from harness.packages.files import PYPI, File, best_wheel, find_version, version_key, without_build
from harness.packages.indexes.http import Session, unreachable
from harness.packages.indexes.settings import pip_source
from harness.platforms import cell_platform
from harness.redaction import redact


@cache
def wheel_tags(python: str) -> tuple[tags.Tag, ...]:
    """Return the tags of the wheels that a cell with this Python can load, best first."""
    version = tuple(map(int, python.split(".")[:2]))
    abi, platforms = f"cp{version[0]}{version[1]}", cell_platform().wheel_platforms
    # PyPI refuses this tag, but other indexes use it. pip and uv accept it too.
    platforms = [*platforms, f"linux_{cell_platform().machine}"]
    return (
        *tags.cpython_tags(version, [abi], platforms),
        *tags.compatible_tags(version, abi, platforms),
    )


class PyPI:
    def __init__(self, pre: bool = False, own: Indexes | None = None) -> None:
        """With `pre`, floating versions take pre-releases too. `own` are a file's options."""
        self.pre = pre
        self.source = pip_source()
        if own:
            self.source = replace(
                self.source,
                urls=(own.url,) if own.url else self.source.urls,
                extra_urls=(*self.source.extra_urls, *own.extra_urls),
                trusted_hosts=(*self.source.trusted_hosts, *own.trusted_hosts),
            )
        self.session = Session(self.source)
        self.indexes = (*(self.source.urls or (PYPI_SIMPLE_ENDPOINT,)), *self.source.extra_urls)
        # The hosts that answered 403, by package. A lock may name them, and a path may be a token.
        self._refusals: dict[str, list[str]] = {}
        self._pages: dict[str, dict[str | None, list[DistributionPackage]]] = {}

    def versions(self, name: str, yanked: bool = False) -> list[str]:
        """List the releases to choose from or, with `yanked`, all that can be named.

        A build such as 2.7.0+cpu is no release of its own, unless the indexes have nothing else.
        """
        packages = chain(*self._releases(name).values())
        found = {p.version for p in packages if p.version and (yanked or not p.is_yanked)}
        plain = {version for version in found if yanked or version == without_build(version)}
        one_each = {without_build(version): version for version in sorted(found, reverse=True)}
        return sorted(plain or one_each.values(), key=version_key)

    def in_place_of_builds(self, pins: Sequence[str], python: str) -> list[str]:
        """Return a pin such as torch===2.7.0 for each torch==2.7.0+cpu that has a plain wheel.

        A solver prefers the build, but a lock that holds it works only with that build's index.
        """
        parts = (pin.partition("==")[::2] for pin in pins)
        plain = [(name, without_build(v)) for name, v in parts if v != without_build(v)]
        return [f"{name}==={v}" for name, v in plain if self.find(name, v, python, "wheel")]

    def no_such_package(self, name: str) -> NoSuchVersionError:
        if refusals := self._refusals.get(canonicalize_name(name)):
            return NoSuchVersionError(
                f"No index has a package {name}, and {refusals[0]} answered 403 Forbidden.",
                "Check its name and, if that index is private, your password for it.",
            )
        return NoSuchVersionError(f"PyPI has no package {name}.", "Check its name.")

    def filenames(self, name: str, version: str) -> list[str]:
        return [package.filename for package in self._releases(name).get(version, ())]

    def wheel(self, name: str, version: str, python: str) -> File:
        return self.choose(name, version, python, "wheel")

    def wheel_for(self, name: str, version: str, supported: Sequence[tags.Tag]) -> File:
        """Pick a wheel for a system other than a cell's."""
        packages = {p.filename: p for p in self._releases(name).get(version, ())}
        package = packages.get(best_wheel(packages, supported) or "")
        if package is None:
            raise Error(
                f"{name} {version} has no wheel for this Python on this system.",
                "Run imgmatrix on a regular CPython from 3.11 to 3.15.",
            )
        return self._file(name, version, package)

    def hashes(self, name: str, version: str) -> list[str]:
        """List the SHA-256 of each file of a release, for any system."""
        packages = self._releases(name).get(version, ())
        return sorted({p.digests.get("sha256") or self._hash(p) for p in packages})

    def url(self, file: File) -> str:
        # A lock calls torch by conda's name, wherever it comes from.
        name = "torch" if file.name == "pytorch" else file.name
        listed = [p for p in chain(*self._releases(name).values()) if p.filename == file.filename]
        if listed:
            # Two indexes may have different files of one name.
            return max(listed, key=lambda p: p.digests.get("sha256") == file.sha256).url
        if "+" in file.version:
            raise Error(
                f"None of your indexes lists {file.filename}, which is a build that PyPI lacks.",
                "Add the index that it was locked from to pip's extra-index-url, "
                "or delete the lock file to choose again.",
            )
        raise Error(
            f"The index no longer lists {file.filename}.",
            "Use a mirror that has it, or delete the lock file to choose again.",
        )

    def choose(self, name: str, version: str, python: str, kind: str) -> File:
        if is_floating(version):
            releases = files.candidates(name, version, self.versions(name), self.pre)
            attempt = partial(self.choose, name, python=python, kind=kind)
            if found := files.newest_usable(version, releases, attempt):
                return found
        else:
            version = find_version(name, version, self.versions(name, yanked=True), "PyPI")
            if package := self.find(name, version, python, kind):
                return self._file(name, version, package)
        raise ImpossibleError(f"{name} {version} has no {kind} for Python {python}")

    def _file(self, name: str, version: str, package: DistributionPackage) -> File:
        sha256 = package.digests.get("sha256") or self._hash(package)
        name = canonicalize_name(name)
        return File(PYPI, name, version, package.filename, sha256, package.size or 0)

    def find(self, name: str, version: str, python: str, kind: str) -> DistributionPackage | None:
        """Return the release's wheel, or its sdist, for this Python. The main index leads."""
        packages = {
            package.filename: package
            for package in reversed(self._releases(name).get(version, []))
            if package.package_type == kind and _allows(package.requires_python, python)
        }
        if kind == "sdist":
            return packages[min(packages)] if packages else None
        # Most wheels are for other systems, and parsing their names is the slow part.
        likely = [name for name in packages if "linux" in name or "any" in name]
        return packages.get(best_wheel(likely, wheel_tags(python)) or "") if likely else None

    def _releases(self, name: str) -> dict[str | None, list[DistributionPackage]]:
        """Return the package's files by version. Each index is asked only once."""
        name = canonicalize_name(name)
        if name not in self._pages:
            releases: dict[str | None, list[DistributionPackage]] = {}
            refusals = self._refusals[name] = []
            for index in self.indexes:
                try:
                    page = PyPISimple(index, session=self.session).get_project_page(name)
                except NoSuchProjectError:
                    continue
                except (OSError, UnsupportedContentTypeError, ValueError) as error:
                    # PyTorch's index, like any on S3, answers 403 for a package that it lacks.
                    if _is_forbidden(error) and len(refusals) + 1 < len(self.indexes):
                        refusals.append(redact(urljoin(index, "/")))
                        continue
                    raise unreachable(f"the releases of {name}", error) from None
                for package in page.packages:
                    releases.setdefault(package.version, []).append(package)
            self._pages[name] = releases
        return self._pages[name]

    def _hash(self, package: DistributionPackage) -> str:
        """Download a file to hash it, because some mirrors publish no SHA-256."""
        sha256 = hashlib.sha256()
        try:
            for chunk in self.session.chunks(package.url):
                sha256.update(chunk)
        except requests.RequestException as error:
            raise unreachable(package.filename, error) from None
        return sha256.hexdigest()


def _is_forbidden(error: Exception) -> bool:
    response = error.response if isinstance(error, requests.HTTPError) else None
    return response is not None and response.status_code == 403


@cache
def _allows(requires_python: str | None, python: str) -> bool:
    # A cell that names 3.11 gets the newest 3.11.
    full = python if python.count(".") == 2 else f"{python}.99"
    try:
        return SpecifierSet(requires_python or "").contains(full)
    except InvalidSpecifier:
        return True
