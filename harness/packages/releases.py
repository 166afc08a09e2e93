"""List the releases of a package, and tell which of them can be installed for a Python."""

from contextlib import suppress

from packaging.requirements import Requirement
from packaging.version import Version

from harness.environment.names import JPEGS, TORCHES
from harness.environment.versions import is_prerelease, version_key, without_build
from harness.errors import ImpossibleError
from harness.matrix.axes import LATEST, axis_of_package
from harness.packages.files import find_version
from harness.packages.indexes.settings import CHANNEL
from harness.packages.solve import sdists
from harness.packages.solve.resolver import CONDA_NAMES, Resolver
from harness.packages.solve.torch_pairs import accepts, series_for, torchvision_requirement

PILLOWS = ("pillow", "pillow-simd")


class Releases:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._pypi = resolver.pypi
        self._conda = resolver.conda
        self._pairs: dict[str, list[tuple[str, str]]] = {}

    def published(self, name: str) -> list[str]:
        """List releases from old to new, without pre-releases and yanked releases."""
        final = {version_key(v): v for v in self._all(name, False) if not is_prerelease(name, v)}
        return [final[key] for key in sorted(final)]

    def yanked(self, name: str) -> list[str]:
        """List the releases that `published` leaves out because they were yanked."""
        kept = {version_key(without_build(version)) for version in self._all(name, False)}
        finals = (v for v in self._all(name, True) if not is_prerelease(name, v))
        return [v for v in finals if v == without_build(v) and version_key(v) not in kept]

    def named(self, name: str, version: str) -> str:
        """Return the index's own spelling of a release, which may be yanked or a pre-release."""
        known = self._all(name, yanked=True)
        if not known:
            raise self._pypi.no_such_package(name)
        if version == LATEST:
            return (self.published(name) or known)[-1]
        return find_version(name, version, known, CHANNEL if name in JPEGS else "PyPI")

    def matching(self, requirement: Requirement) -> list[str]:
        known = self._all(requirement.name, yanked=True)
        return list(requirement.specifier.filter(known, prereleases=True))

    def pythons(self) -> list[str]:
        return self._conda.pythons()

    def why_not(
        self, name: str, version: str, python: str, compiled: bool = False, pypi: bool = False
    ) -> str | None:
        """Say why a release cannot be installed. This does not solve, so a build may still fail.

        With `pypi`, torch and torchvision are PyPI's wheels, and not conda-forge's builds.
        """
        if name in TORCHES and pypi and version == LATEST:
            fits = any(self._pypi.find(name, v, python, "wheel") for v in self.published(name))
            return None if fits else f"{name} has no wheel for Python {python}"
        if name in TORCHES and not pypi:
            with suppress(ImpossibleError):
                self.pair(name, version, python)
                return None
            return _no_pair(name, version, python)
        kind = "sdist" if compiled else "wheel"
        if name in JPEGS or self._pypi.find(name, version, python, kind):
            return None
        if not axis_of_package(name) and sdists.usable(self._pypi, name, version, python):
            return None
        return f"{name} {version} has no {kind} for Python {python}"

    def pair(self, name: str, version: str, python: str, pypi: bool = False) -> tuple[str, str]:
        """Return the versions of torch and torchvision for a release of either.

        On PyPI, take the newest that fits. On conda-forge, first prefer two with the same last
        number, which were published together.
        """
        if pypi:
            exact = [] if version == LATEST else [f"{name}=={version}"]
            wanted = [*exact, "torch", torchvision_requirement()]
            return self._resolver.pair_of_wheels(wanted, python)
        side = TORCHES.index(name)
        pairs = [
            (Version(pair[0]), Version(pair[1]), pair)
            for pair in self._pairs_for(python)
            if version == LATEST or version_key(pair[side]) == version_key(version)
        ]
        if not pairs:
            raise ImpossibleError(_no_pair(name, version, python))
        return max(pairs, key=lambda p: (p[side], p[0].micro == p[1].micro, p[1 - side]))[2]

    def fit_each_other(self, torch: str, torchvision: str, python: str) -> bool:
        """Tell whether the metadata of PyPI's wheels allow this pair."""
        with suppress(ImpossibleError):
            wanted = [f"torch=={torch}", f"torchvision=={torchvision}"]
            return bool(self._resolver.pair_of_wheels(wanted, python))
        return False

    def _pairs_for(self, python: str) -> list[tuple[str, str]]:
        if python not in self._pairs:
            visions = self._conda.cpu_builds("torchvision", python)
            self._pairs[python] = [
                (torch, vision)
                for torch in self._conda.cpu_builds("pytorch", python)
                if (series := series_for(torch, self._conda))
                for vision, builds in visions.items()
                if vision.startswith(f"{series}.")
                and any(accepts(depends, torch) for depends in builds)
            ]
        return self._pairs[python]

    def _all(self, name: str, yanked: bool) -> list[str]:
        """List all releases. torch's come from PyPI, so that gaps in conda-forge are seen."""
        if name in JPEGS:
            return self._conda.versions(CONDA_NAMES[name])
        return self._pypi.versions(name, yanked)


def _no_pair(name: str, version: str, python: str) -> str:
    other = TORCHES[1 - TORCHES.index(name)]
    return f"{CHANNEL} has no CPU build of {name} {version} with its {other} for Python {python}"
