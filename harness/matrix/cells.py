"""A cell has a value for every axis. Its id, and whether it can exist, follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from packaging.version import Version

from harness.matrix import floating, sources
from harness.matrix.axes import AXES, BUNDLED, NONE, Axis, Values, split, with_defaults
from harness.platforms import cell_platform

Variables = Mapping[str, str | None]

# Otherwise glibc chooses these thresholds by chance, and a pipeline's time varies up to twofold.
PINNED_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
FORMER = "@former"
# The value of a user's image on each axis that installs something.
AS_IS = "as-is"
# The oldest Python for each release and those after it, so that `list` needs no network.
# `lock` finds whatever else cannot be installed, and stores that in the lock.
_OLDEST_PYTHON = {
    "pillow": {"11": "3.9", "12": "3.10", "13": "3.11"},
    "torch": {"2.5": "3.9", "2.9": "3.10"},
}


class _Value:
    """Read an axis as an attribute. Only the axes that the code names need one."""

    def __set_name__(self, owner: object, name: str) -> None:
        self._name = name

    def __get__(self, cell: "Cell", owner: object) -> str:
        return cell.axes[self._name]


@dataclass(frozen=True)
class Cell:
    values: tuple[tuple[str, str], ...]
    # The variables of its `env`.
    variables: Variables = field(default_factory=dict, compare=False)
    # Only a search pins it. Empty means the newest that belongs to `torch`.
    torchvision: str = ""
    # Whether this is the cell as it was before its lock changed.
    former: bool = False
    # The user's image that the stack is installed on.
    base_image: str = ""
    # The user's image that is the whole cell, and its interpreter if that had to be named.
    image: str = ""
    interpreter: str = ""

    python, torch, pillow, simd, env = _Value(), _Value(), _Value(), _Value(), _Value()
    jpeg, jpeg_headers = _Value(), _Value()

    @classmethod
    def of(cls, axes: Values, variables: Variables | None = None, base_image: str = "") -> "Cell":
        """Make the cell with these parsed values, and the default for each axis left out."""
        return cls(tuple(with_defaults(axes).items()), variables or {}, base_image=base_image)

    def as_image(self, image: str, interpreter: str) -> "Cell":
        """Return the user's image, run with this cell's variables."""
        values = tuple((name, value if fits_image(name) else AS_IS) for name, value in self.values)
        return Cell(values, self.variables, image=image, interpreter=interpreter)

    def with_values(
        self, values: Values, variables: Variables | None = None, torchvision: str | None = None
    ) -> "Cell":
        """Return this cell with other values. Axes that were not chosen take their new default."""
        return replace(
            self,
            values=tuple(with_defaults({**self.chosen, **values}).items()),
            variables=self.variables if variables is None else variables,
            torchvision=self.torchvision if torchvision is None else torchvision,
        )

    @cached_property
    def axes(self) -> dict[str, str]:
        return dict(self.values) | ({"image": self.image} if self.image else {})

    @property
    def chosen(self) -> dict[str, str]:
        """Return the values that are neither unset nor a copy of another axis."""
        return {name: value for name, value in self.values if AXES[name].is_chosen(self.axes)}

    def _set_by_axes(self) -> list[tuple[Axis, str]]:
        chosen = ((AXES[name], value) for name, value in self.chosen.items())
        return [(axis, value) for axis, value in chosen if not self.image or fits_image(axis.name)]

    @cached_property
    def id(self) -> str:
        """Build the id from this cell alone, so that no other edit of the matrix changes it."""
        shown = {axis.name: value for axis, value in self._set_by_axes()}
        image = ("image", self.image, self.interpreter) if self.image else ()
        words = list(filter(None, map(sources.plain, image)))
        order = list(AXES)
        for axis in sorted(AXES.values(), key=lambda a: order.index(AXES[a.leader or a.name].name)):
            if axis.name in shown or (axis.always_in_id and not self.image):
                words.append(axis.word(shown.get(axis.name, axis.unset)))
            if axis.name == "torch" and self.torchvision:
                words.append(f"vision{self.torchvision}")
        return "-".join(words) + (FORMER if self.former else "")

    @property
    def floats(self) -> bool:
        versions = (AXES[name].split(value)[1] for name, value in self.values)
        return any(floating.is_floating(v) or v.startswith(f"@ {sources.GIT}") for v in versions)

    @property
    def requirements(self) -> dict[str, str]:
        """Return the PyPI requirement of each axis that adds one."""
        return {a.name: a.requirement(value) for a, value in self._set_by_axes() if a.pypi}

    @property
    def environment(self) -> dict[str, str | None]:
        """Return the variables of the cell's processes. None unsets a variable."""
        own = {axis.variable: value for axis, value in self._set_by_axes() if axis.variable}
        return {**PINNED_MALLOC, **self.variables, **own}

    def matches(self, pattern: Values) -> bool:
        return all(value in self.names(axis) for axis, value in pattern.items())

    def names(self, key: str) -> set[str]:
        """Return the patterns that match this cell on one axis. A package needs no version."""
        value = self.axes.get(key, "")
        return {value} if key == "image" else {value, AXES[key].split(value)[0] or value}

    def why_impossible(self) -> str | None:
        name, version = split(self.pillow)
        if self.image:
            return None
        if sources.location(self.pillow) and self.jpeg == BUNDLED:
            return "a source is compiled, so it has no bundled libjpeg"
        if name == "pillow-simd" and self.jpeg == BUNDLED:
            return "Pillow-SIMD has no wheels, so it has no bundled libjpeg"
        if name == "pillow-simd" and self.simd == NONE:
            levels = " or ".join(map(str.upper, reversed(cell_platform().simd_levels)))
            return f"Pillow-SIMD is always compiled for {levels}"
        if (self.jpeg == BUNDLED) != (self.jpeg_headers == BUNDLED):
            return "a wheel's bundled libjpeg and its headers cannot be chosen apart"
        return self._too_new("pillow", name, version) or self._too_new("torch", "torch", self.torch)

    def _too_new(self, axis: str, name: str, version: str) -> str | None:
        if not version[0].isdigit() or floating.is_floating(self.python):
            return None
        release = Version(Version(version).base_version)
        # A release beyond the table may be a typing mistake. `lock` reports that.
        if release.major > Version(list(_OLDEST_PYTHON[axis])[-1]).major:
            return None
        for first, oldest in reversed(_OLDEST_PYTHON[axis].items()):
            if release >= Version(first) and Version(self.python) < Version(oldest):
                return f"{name} {version} needs Python {oldest} or newer"
        return None


def fits_image(axis: str) -> bool:
    """Tell whether the axis only sets variables, so that a user's image can have it."""
    return axis == "env" or bool(AXES[axis].variable)
