"""From a request to a line of environments that differ in one package's release alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from harness.errors import InputError
from harness.matrix.axes import BUNDLED, FROM_PYPI, LATEST, NONE, normalize, split
from harness.matrix.cells import Cell, Variables
from harness.matrix.load import parse_requirement
from harness.matrix.sources import location
from harness.packages.files import version_key
from harness.packages.indexes.releases import JPEGS, TORCHES, Releases
from harness.search.trials import Setup

PILLOWS = ("pillow", "pillow-simd")
_AXIS = {name: axis for axis, names in (("pillow", PILLOWS), ("jpeg", JPEGS)) for name in names}
_AXIS |= dict.fromkeys(TORCHES, "torch")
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


@dataclass
class Ground:
    """What every environment of the line has."""

    axes: dict[str, str] = field(default_factory=dict)
    variables: Variables = field(default_factory=dict)
    requirements: dict[str, str] = field(default_factory=dict)
    torchvision: str = ""
    base_image: str = ""

    @classmethod
    def of(cls, cell: Cell, requirements: Sequence[str]) -> "Ground":
        """Values that only follow from others are left out, so that they go on following."""
        axes = cell.axes
        following = {"jpeg_headers": cell.jpeg, "jpeg": BUNDLED, "simd": NONE}
        kept = {axis: value for axis, value in axes.items() if following.get(axis) != value}
        named = {Requirement(text).name: text for text in requirements}
        return cls(kept, cell.variables, named, base_image=cell.base_image)

    def add(self, text: str, package: str) -> None:
        """One `--with`. Those that name an axis set it."""
        try:
            name = package_name(Requirement(text).name)
        except InvalidRequirement:
            name = text.partition("==")[0].strip()  # IJG's 9e is no version to pip.
        if name == package or _AXIS.get(name, name) == _AXIS.get(package):
            raise InputError(
                f"--with {text} would hold still what the search over {package} moves.",
                "Leave it out.",
            )
        if name == "torchvision":
            self.torchvision = _torch_version(text)
            return
        if name == "torch":
            self.axes["torch"] = _torch_version(text)
        elif name in _AXIS:
            self.axes[_AXIS[name]] = normalize(_AXIS[name], text)
        else:
            self.requirements[name] = parse_requirement(text)


def _torch_version(text: str) -> str:
    _, pinned, version = text.partition("==")
    if not pinned and not text.strip().isalpha():
        raise InputError(f"'{text}' does not name one release.", "Pin it, as in torch==2.6.0.")
    return normalize("torch", version or LATEST)


class Line:
    def __init__(
        self, releases: Releases, package: str, ground: Ground, good: str, bad: str
    ) -> None:
        self._releases = releases
        self._ground = ground
        self.package = package
        self.good, self.bad = (releases.named(package, text.strip()) for text in (good, bad))
        if version_key(self.good) == version_key(self.bad):
            raise InputError(
                f"--good and --bad are both {package} {self.good}.", "Name two different releases."
            )
        by_key = {version_key(v): v for v in (*releases.published(package), self.good, self.bad)}
        backwards = version_key(self.good) > version_key(self.bad)
        self._all = [by_key[key] for key in sorted(by_key, reverse=backwards)]
        # From the good end to the bad.
        self.versions = self.span(self.good, self.bad)
        self._check_ground()
        self.python = ground.axes.get("python") or max(releases.pythons(), key=self._merit)

    def span(self, first: str, second: str) -> list[str]:
        start, end = sorted(map(self._all.index, (first, second)))
        return self._all[start : end + 1]

    def why_not(self, version: str) -> str | None:
        return self._why_not(version, self.python)

    def candidates(self) -> list[str]:
        """The releases that the indexes can supply, from the good end to the bad.

        An end that lies in a gap gives way to the nearest release beyond it, if there is one.
        """
        start, end = self._all.index(self.good), self._all.index(self.bad)
        usable = [index for index, version in enumerate(self._all) if not self.why_not(version)]
        start = max((index for index in usable if index <= start), default=start)
        end = min((index for index in usable if index >= end), default=end)
        return [self._all[index] for index in usable if start <= index <= end]

    def setup(self, version: str) -> Setup:
        ground, package = self._ground, self.package
        axes, torchvision = {**ground.axes, "python": self.python}, ""
        requirements = dict(ground.requirements)
        if package in TORCHES:
            axes["torch"], torchvision = self._releases.pair(package, version, self.python)
        elif ground.torchvision:
            torch, torchvision = self._releases.pair("torchvision", ground.torchvision, self.python)
            axes["torch"] = torch if axes.get("torch", NONE) in (NONE, LATEST) else axes["torch"]
        if package in (*PILLOWS, *JPEGS):
            axes[_AXIS[package]] = f"{package}=={version}"
        elif package not in TORCHES:
            requirement = Requirement(requirements.get(package, package))
            requirement.specifier = SpecifierSet(f"=={version}")
            requirements[package] = str(requirement)
            # Cells that are measured together need ids of their own.
            axes["env"] = f"{package}{version}"
        cell = replace(Cell.of(axes, ground.variables, ground.base_image), torchvision=torchvision)
        return Setup(version, cell, tuple(requirements.values()))

    @property
    def _compiled(self) -> bool:
        axes = self._ground.axes
        pillow = self.package if self.package in PILLOWS else split(axes.get("pillow", ""))[0]
        return (
            pillow == "pillow-simd" or self.package in JPEGS or axes.get("jpeg", BUNDLED) != BUNDLED
        )

    def _why_not(self, version: str, python: str) -> str | None:
        compiled = self.package in PILLOWS and self._compiled
        return self._releases.why_not(self.package, version, python, compiled)

    def _pins(self) -> list[tuple[str, str]]:
        """The releases that the ground names on its axes, from the usual indexes."""
        axes = {k: v for k, v in self._ground.axes.items() if k != _AXIS.get(self.package)}
        axes = {k: v for k, v in axes.items() if not location(v) and not v.endswith(FROM_PYPI)}
        pins = [split(axes[axis]) for axis in ("pillow", "jpeg") if axis in axes]
        pins += [("torch", axes["torch"])] if axes.get("torch", NONE) != NONE else []
        return pins + ([("torchvision", self._ground.torchvision)] * bool(self._ground.torchvision))

    def _check_ground(self) -> None:
        for name, version in self._pins():
            self._releases.named(name, version)

    def _merit(self, python: str) -> tuple[int, ...]:
        """Of the Pythons that can have all the rest, the one with most of the range."""
        usable = [version for version in self.versions if not self._why_not(version, python)]
        pillows = [version for name, version in self._pins() if name in PILLOWS]
        pillows = (usable if self.package in PILLOWS else pillows) if self._compiled else []
        # A source release names no newest Python, but Pillow's wheels show what it was made for.
        made_for = sum(
            not self._releases.why_not("pillow", version_key(version)[0].base_version, python)
            for version in pillows
        )
        ends = (self.good in usable) + (self.bad in usable)
        distance = abs(int(python.partition(".")[2]) - _USUAL_MINOR)
        return self._has_the_rest(python), len(usable), ends, made_for, -distance

    def _has_the_rest(self, python: str) -> bool:
        releases = self._releases
        wanted = [
            (
                name,
                releases.published(name) if version == LATEST else [releases.named(name, version)],
            )
            for name, version in self._pins()
        ]
        for name, text in self._ground.requirements.items():
            if name != self.package:
                wanted.append((name, releases.matching(Requirement(text))))
        return all(
            any(
                not releases.why_not(name, version, python, name in PILLOWS and self._compiled)
                for version in reversed(versions)
            )
            for name, versions in wanted
        )
