"""Ask the user's own indexes which builds of torch they have, such as 2.6.0+cu124.

A cell runs PyPI's build. But the user installs theirs, so a package moves only to a release of
which they can get the same build.
"""

from collections.abc import Mapping
from functools import cached_property

from harness.environment.model import Environment
from harness.environment.versions import release_of, version_key
from harness.packages.lock.cell_files import for_gpu
from harness.packages.solve.refusals import torch_lines
from harness.packages.solve.resolver import Resolver


class Builds:
    def __init__(self, resolver: Resolver, file: Environment, python: str) -> None:
        self._start, self._file, self._python = resolver, file, python
        self._pinned = file.versions(python)
        self._names = {line.name for line in torch_lines(file)}

    @cached_property
    def resolver(self) -> Resolver:
        """Return the resolver that asks what pip would ask."""
        return self._start.with_indexes(self._file.indexes.with_torch())

    def label(self, name: str) -> str:
        """Return the label, with its plus, of the build that pip takes for the file's pin."""
        pinned = self._pinned.get(name)
        if name not in self._names or not pinned:
            return ""
        offered = self.resolver.pypi.versions(name, yanked=True)
        if "+" in pinned:
            builds = [pinned] if pinned in offered else []
        else:
            builds = [each for each in offered if _same(release_of(each), pinned)]
        build = max(builds, key=version_key, default="")
        return build.removeprefix(release_of(build))

    def limits(self, published: Mapping[str, list[str]]) -> list[str]:
        """Rule out each of these releases that the user's indexes lack in the file's build."""
        found = []
        for name, releases in published.items():
            label = self.label(name)
            lacking = [each for each in releases if not self._has(name, release_of(each) + label)]
            if lacking:
                found.append(name + ",".join(f"!={release_of(each)}" for each in lacking))
        return found

    def is_limited(self, name: str) -> bool:
        return bool(self._file.indexes.torch_url or self.label(name))

    def spelled(self, name: str, version: str) -> str:
        """Return the version for a pin. It has a label if the file's pin has one that exists."""
        label = self.label(name) if "+" in self._pinned.get(name, "") else ""
        return release_of(version) + label

    def hashes(self, name: str, version: str) -> list[str]:
        builds = {version, release_of(version) + self.label(name)}
        has_own = self._file.indexes.torch_url or name in self._names or for_gpu(name)
        index = self.resolver.pypi if has_own else self._start.pypi.with_file(self._file.indexes)
        return sorted({digest for build in builds for digest in index.hashes(name, build)})

    def gpu_pins(self, torch: str) -> dict[str, str]:
        """Return the packages that the user's build of this torch needs for a GPU."""
        pin = f"torch=={release_of(torch)}{self.label('torch')}"
        environment = Environment.of("torch", [pin], self.resolver.pypi.own)
        solved = self.resolver.solver.solve(environment, self._python)
        return {name: version for name, version in solved.items() if for_gpu(name)}

    def _has(self, name: str, version: str) -> bool:
        index = self.resolver.pypi
        if "+" in version:
            return index.find(name, version, self._python, "wheel") is not None
        return any(_same(release_of(each), version) for each in index.versions(name, yanked=True))


def _same(one: str, other: str) -> bool:
    return version_key(one) == version_key(other)
