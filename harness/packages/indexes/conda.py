"""Releases and solves on conda-forge, or on the user's mirror of it."""

import asyncio
import json
import os
import re
from collections.abc import Coroutine, Sequence
from functools import cached_property
from typing import Any, TypeVar

import rattler
from rattler.exceptions import GatewayError, SolverError

from harness.errors import ImpossibleError
from harness.packages.cache import Cache
from harness.packages.files import File, version_key
from harness.packages.indexes.http import Session, unreachable
from harness.packages.indexes.pypi import GLIBC_MINOR
from harness.packages.indexes.settings import CHANNEL, conda_source

T = TypeVar("T")
OLDEST_MINOR = 8
_PLATFORMS = (rattler.Subdir("linux-64"), rattler.Subdir("noarch"))


class Conda:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._found: dict[tuple[str, ...], list[rattler.RepoDataRecord]] = {}
        self._source = conda_source()
        self.session = Session(self._source)
        self._channel = rattler.Channel(self._source.urls[0] if self._source.urls else CHANNEL)

    def url(self, file: File) -> str:
        base = self._source.urls[0] if self._source.urls else self._channel.base_url
        return f"{base.rstrip('/')}/{file.source.partition('/')[2]}/{file.filename}"

    def versions(self, name: str) -> list[str]:
        return sorted({str(record.version) for record in self._records(name)}, key=version_key)

    def pythons(self) -> list[str]:
        """The minor versions that have had a final release, and that cells can run."""
        final = (version_key(version)[0] for version in self.versions("python"))
        minors = {v.minor for v in final if v.major == 3 and not v.is_prerelease}
        return [f"3.{minor}" for minor in sorted(minors) if minor >= OLDEST_MINOR]

    def cpu_builds(self, name: str, python: str) -> dict[str, list[list[str]]]:
        """By version, the dependencies of each build for this Python that needs no GPU."""
        tag = "py" + "".join(python.split(".")[:2]) + r"(?!\d)"
        found: dict[str, list[list[str]]] = {}
        for record in self._records(name):
            if "cpu" in str(record.build) and re.search(tag, str(record.build)):
                found.setdefault(str(record.version), []).append(record.depends)
        return found

    def single(self, name: str, version: str) -> File:
        """The latest build of one release, without its dependencies."""
        builds = [record for record in self._records(name) if str(record.version) == version]
        return _file(max(builds, key=lambda record: (record.build_number, record.file_name)))

    def solve(
        self,
        specs: Sequence[str],
        without: str = "",
        glibc_minor: int = GLIBC_MINOR,
        preferred: Sequence[File] = (),
    ) -> list[File]:
        """Everything that `specs` need, less one package and what only that one needs."""
        machine = {"__glibc": f"2.{glibc_minor}", "__linux": "4.18", "__unix": "0"}
        virtual = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in machine.items()
        ]
        ours = {file.filename: file.name for file in preferred if file.source.startswith(CHANNEL)}
        kept_still = (
            [r for r in self._records(*ours.values()) if r.file_name in ours] if ours else []
        )
        try:
            records = self._wait(
                rattler.solve(
                    [self._channel],
                    specs,
                    self._gateway,
                    _PLATFORMS,
                    locked_packages=kept_still,
                    virtual_packages=virtual,
                )
            )
        except SolverError as error:
            raise ImpossibleError(
                f"{CHANNEL} cannot solve {', '.join(specs)}", str(error)
            ) from None
        by_name = {record.name.normalized: record for record in records}
        by_name.pop(without, None)
        kept, pending = [], list(specs)
        while pending:
            if record := by_name.pop(re.split(r"[\s=<>!\[]", pending.pop())[0], None):
                kept.append(_file(record))
                pending += record.depends
        return sorted(kept, key=lambda file: file.name)

    def _records(self, *names: str) -> list[rattler.RepoDataRecord]:
        if names not in self._found:
            found = self._wait(
                self._gateway.query([self._channel], _PLATFORMS, names, recursive=False)
            )
            self._found[names] = [record for each in found for record in each if record.sha256]
        return self._found[names]

    def _wait(self, request: Coroutine[Any, Any, T]) -> T:
        try:
            return asyncio.run(request)
        except GatewayError as error:
            raise unreachable(f"the index of {CHANNEL}", error) from None

    @cached_property
    def _gateway(self) -> rattler.Gateway:
        source = self._source
        lines = [f"tls-no-verify = {json.dumps(source.verify is False)}", "[proxy-config]"]
        lines += [
            f"{k} = {json.dumps(v)}" for k, v in source.proxies.items() if k in ("http", "https")
        ]
        if isinstance(source.verify, str):
            # The variable is the only way to give rattler a certificate authority.
            os.environ["SSL_CERT_FILE"] = source.verify
        client = rattler.Client.from_config(rattler.Config.from_toml("\n".join(lines)))
        return rattler.Gateway(self._cache.folder("repodata"), client=client)


def _file(record: rattler.RepoDataRecord) -> File:
    return File(
        source=f"{CHANNEL}/{record.subdir}",
        name=record.name.normalized,
        version=str(record.version),
        filename=record.file_name,
        sha256=(record.sha256 or b"").hex(),
        size=record.size or 0,
    )
