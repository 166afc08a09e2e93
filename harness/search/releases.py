"""Make a setup for each release in a range. The setups differ only in that one package."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from harness.errors import InputError
from harness.matrix.axes import AXES, BUNDLED, FROM_PYPI, LATEST, NONE, axis_of_package, split
from harness.matrix.cells import Cell, Variables
from harness.matrix.load import parse_requirement
from harness.matrix.sources import location
from harness.packages.files import version_key
from harness.packages.releases import JPEGS, TORCHES, Releases
from harness.search.trials import Setup

PILLOWS = AXES["pillow"].packages
# Of two Pythons that fit equally well, a search takes the one nearer to 3.11.
_USUAL_MINOR = 11


def package_name(text: str) -> str:
    try:
        name = canonicalize_name(text.strip(), validate=True)
    except ValueError:
        raise InputError(
            f"'{text}' is not the name of a package.",
            "Give the name alone, as in pillow, and its versions with --good and --bad.",
        ) from None
    return {"pytorch": "torch", "pil": "pillow"}.get(name, name)


def by_name(requirements: Iterable[str]) -> dict[str, str]:
    return {Requirement(text).name: text for text in requirements}


@dataclass
class BaseCell:
    """What all setups of a search share. An axis that is left out takes its default."""

    axes: dict[str, str] = field(default_factory=dict)
    variables: Variables = field(default_factory=dict)
    requirements: dict[str, str] = field(default_factory=dict)
    torchvision: str = ""
    base_image: str = ""

    @classmethod
    def of(cls, cell: Cell, requirements: Iterable[str]) -> "BaseCell":
        return cls(cell.chosen, cell.variables, by_name(requirements), base_image=cell.base_image)

    def add(self, text: str, package: str) -> None:
        """Apply one --with, in a search over `package`."""
        try:
            name = package_name(Requirement(text).name)
        except InvalidRequirement:
            name = text.partition("==")[0].strip()  # For pip, IJG's 9e is not a version.
        axis = axis_of_package(name)
        if name == package or (axis and axis == axis_of_package(package)):
            raise InputError(
                f"--with {text} pins what the search over {package} must change.",
                "Leave it out.",
            )
        if name == "torchvision":
            self.torchvision = _torch_version(text)
        elif axis:
            self.axes[axis] = _torch_version(text) if name == "torch" else AXES[axis].parse(text)
        else:
            self.requirements[name] = parse_requirement(text)

    def lacks_torch(self, package: str) -> bool:
        return self.axes.get("torch", NONE) == NONE and package not in TORCHES

    def pins(self, package: str) -> list[tuple[str, str]]:
        """List the releases on the axes that come from the usual indexes, except `package`."""
        pins = [("torchvision", self.torchvision)] if self.torchvision else []
        for key, value in self.axes.items():
            axis = AXES[key]
            name, version = axis.split(value)
            name = name or axis.pypi or key
            usual = value != axis.unset and not location(value) and not value.endswith(FROM_PYPI)
            if usual and axis_of_package(name) == key != axis_of_package(package):
                pins.append((name, version))
        return pins


def _torch_version(text: str) -> str:
    _, pinned, version = text.partition("==")
    if not pinned and not text.strip().isalpha():
        raise InputError(f"'{text}' does not name one release.", "Pin it, as in torch==2.6.0.")
    return AXES["torch"].parse(version or LATEST)


class ReleaseRange:
    """The releases of a package. Every list runs in the direction from good to bad."""

    def __init__(self, index: Releases, package: str, base: BaseCell, good: str, bad: str) -> None:
        self._index = index
        self._base = base
        self.package = package
        self.good, self.bad = (index.named(package, text.strip()) for text in (good, bad))
        if version_key(self.good) == version_key(self.bad):
            raise InputError(
                f"--good and --bad are both {package} {self.good}.", "Name two different releases."
            )
        self.backwards = version_key(self.good) > version_key(self.bad)
        by_key = {version_key(v): v for v in (*index.published(package), self.good, self.bad)}
        self.published = [by_key[key] for key in sorted(by_key, reverse=self.backwards)]
        self._start, self._end = map(self.published.index, (self.good, self.bad))
        self.versions = self.published[self._start : self._end + 1]
        self._pins = base.pins(package)
        for name, version in self._pins:
            index.named(name, version)  # It raises for a release that does not exist.
        self.python = base.axes.get("python") or max(index.pythons(), key=self._rank)

    def why_unavailable(self, version: str) -> str | None:
        return self._why_not(self.package, version, self.python)

    def setups(self) -> list[Setup]:
        """Make a setup for each release that the indexes have.

        If they lack an end, the nearest release outside the range takes its place.
        """
        usable = [
            n for n, version in enumerate(self.published) if not self.why_unavailable(version)
        ]
        start = max((n for n in usable if n <= self._start), default=self._start)
        end = min((n for n in usable if n >= self._end), default=self._end)
        return [self._setup(self.published[n]) for n in usable if start <= n <= end]

    def _setup(self, version: str) -> Setup:
        base, package = self._base, self.package
        values, torchvision, requirements = {"python": self.python}, "", dict(base.requirements)
        if package in TORCHES:
            values["torch"], torchvision = self._index.pair(package, version, self.python)
        elif axis := axis_of_package(package):
            values[axis] = version if AXES[axis].pypi else f"{package}=={version}"
        else:
            requirement = Requirement(requirements.get(package, package))
            requirement.specifier = SpecifierSet(f"=={version}")
            requirements[package] = str(requirement)
            # Cells that are measured together need different ids.
            values["env"] = f"{package}{version}"
        if base.torchvision:
            torch, torchvision = self._index.pair("torchvision", base.torchvision, self.python)
            if base.axes.get("torch", NONE) in (NONE, LATEST):
                values["torch"] = torch
        start = Cell.of(base.axes, base.variables, base.base_image)
        cell = start.with_values(values, torchvision=torchvision)
        return Setup(version, cell, tuple(requirements.values()))

    @property
    def _compiles_pillow(self) -> bool:
        axes = self._base.axes
        pillow = self.package if self.package in PILLOWS else split(axes.get("pillow", ""))[0]
        own_jpeg = self.package in JPEGS or axes.get("jpeg", BUNDLED) != BUNDLED
        return pillow == "pillow-simd" or own_jpeg

    def _why_not(self, name: str, version: str, python: str) -> str | None:
        return self._index.why_not(name, version, python, name in PILLOWS and self._compiles_pillow)

    def _rank(self, python: str) -> tuple[int, ...]:
        """Prefer a Python that fits the other packages, then one that fits the most releases."""
        usable = [v for v in self.versions if not self._why_not(self.package, v, python)]
        pinned = [version for name, version in self._pins if name in PILLOWS]
        compiled = (usable if self.package in PILLOWS else pinned) if self._compiles_pillow else []
        # An sdist names no newest Python, but Pillow's wheels show which ones it was made for.
        made_for = sum(
            not self._index.why_not("pillow", version_key(version)[0].base_version, python)
            for version in compiled
        )
        ends = (self.good in usable) + (self.bad in usable)
        distance = abs(int(python.partition(".")[2]) - _USUAL_MINOR)
        return self._fits_other_packages(python), len(usable), ends, made_for, -distance

    def _fits_other_packages(self, python: str) -> bool:
        index = self._index
        wanted = [
            (name, index.published(name) if version == LATEST else [index.named(name, version)])
            for name, version in self._pins
        ]
        for name, text in self._base.requirements.items():
            if name != self.package:
                wanted.append((name, index.matching(Requirement(text))))
        return all(
            any(not self._why_not(name, version, python) for version in reversed(versions))
            for name, versions in wanted
        )
