"""A cell: a value for every axis, an id, and whether it can exist."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from packaging.version import Version

from harness.matrix import floating, sources
from harness.matrix.axes import AS_IS, AXES, BUNDLED, LATEST, NONE, split

Variables = Mapping[str, str | None]

# Left alone, glibc settles by chance on thresholds that change a pipeline's time up to twofold.
PINNED_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}

# From each release on, the oldest Python that it runs on. This lets `list` answer without a
# network; whatever else cannot be installed is found by `lock`, and kept in the lock.
_PYTHON_FLOORS = {
    "pillow": {"11": "3.9", "12": "3.10", "13": "3.11"},
    "torch": {"2.5": "3.9", "2.9": "3.10"},
}
FORMER = "@former"
_SHORT_NAMES = {"pillow-simd": "simd", "libjpeg-turbo": "turbo"}


@dataclass(frozen=True)
class Cell:
    python: str
    torch: str
    pillow: str
    jpeg: str
    jpeg_headers: str
    simd: str
    env: str
    variables: Variables = field(default_factory=dict, compare=False)
    # It is no axis: only a search pins it. Empty, it is the newest that belongs to `torch`.
    torchvision: str = ""
    # The cell as it was before its lock moved.
    former: bool = False
    # The user's image that the stack is laid over.
    base_image: str = ""
    # The user's image that is the whole cell, and its interpreter if that had to be named.
    image: str = ""
    interpreter: str = ""

    @classmethod
    def of(
        cls, axes: Mapping[str, str], variables: Variables | None = None, base_image: str = ""
    ) -> "Cell":
        """The cell with these normalized values, and the default for each axis left out."""
        pillow = axes.get("pillow", f"pillow=={LATEST}")
        fork = split(pillow)[0] == "pillow-simd"
        compiled = fork or sources.location(pillow)
        jpeg = axes.get("jpeg", f"libjpeg-turbo=={LATEST}" if compiled else BUNDLED)
        return cls(
            python=axes.get("python", "3.11"),
            torch=axes.get("torch", NONE),
            pillow=pillow,
            jpeg=jpeg,
            jpeg_headers=axes.get("jpeg_headers", jpeg),
            simd=axes.get("simd", "avx2") if fork else NONE,
            env=axes.get("env", "default"),
            variables=variables or {},
            base_image=base_image,
        )

    @classmethod
    def of_image(cls, image: str, interpreter: str, env: str, variables: Variables) -> "Cell":
        own = cls.of({**dict.fromkeys(AXES, AS_IS), "env": env}, variables)
        return replace(own, simd=AS_IS, image=image, interpreter=interpreter)

    def with_values(
        self,
        values: Mapping[str, str],
        variables: Variables | None = None,
        torchvision: str | None = None,
    ) -> "Cell":
        """Return this cell with other values. Values that only follow from others follow again."""
        following = {"jpeg_headers": self.jpeg, "jpeg": BUNDLED, "simd": NONE}
        chosen = {axis: value for axis, value in self.axes.items() if following.get(axis) != value}
        variables = self.variables if variables is None else variables
        cell = Cell.of({**chosen, **values}, variables, self.base_image)
        vision = self.torchvision if torchvision is None else torchvision
        return replace(cell, torchvision=vision, former=self.former)

    @property
    def id(self) -> str:
        """It depends on this cell's axes alone, so no other change to the matrix moves it."""
        words = self._words()
        if self.image:
            words = list(filter(None, map(sources.plain, ("image", self.image, self.interpreter))))
        if self.env != "default":
            words.append(self.env)
        return "-".join(words) + (FORMER if self.former else "")

    def _words(self) -> list[str]:
        words = [_short("py", self.python), "notorch"]
        if self.torch != NONE:
            words[1] = _short("torch", self.torch)
        if self.torchvision:
            words.append(f"vision{self.torchvision}")
        words.append(_short(*split(self.pillow)))
        if self.simd != NONE:
            words.append(self.simd)
        words.append(_short(*split(self.jpeg)))
        if self.jpeg_headers != self.jpeg:
            words.append(f"headers.{_short(*split(self.jpeg_headers))}")
        return words

    @property
    def floats(self) -> bool:
        packages = (split(value)[1] for value in (self.pillow, self.jpeg, self.jpeg_headers))
        in_git = sources.location(self.pillow).startswith(sources.GIT)
        return in_git or any(map(floating.is_floating, (self.python, self.torch, *packages)))

    @property
    def axes(self) -> dict[str, str]:
        return {axis: getattr(self, axis) for axis in (*AXES, *["image"] * bool(self.image))}

    @property
    def environment(self) -> dict[str, str | None]:
        """The variables of the cell's processes. None unsets."""
        return {**PINNED_MALLOC, **self.variables}

    def matches(self, pattern: Mapping[str, str]) -> bool:
        return all(value in self.names(axis) for axis, value in pattern.items())

    def names(self, axis: str) -> set[str]:
        """What a pattern may call this cell's value: a package needs no version."""
        value = getattr(self, axis)
        return {value, split(value)[0]} if axis.startswith(("pillow", "jpeg")) else {value}

    def why_impossible(self) -> str | None:
        name, version = split(self.pillow)
        if self.image:
            return None
        if sources.location(self.pillow) and self.jpeg == BUNDLED:
            return "a source is compiled, so it has no bundled libjpeg"
        if name == "pillow-simd" and self.jpeg == BUNDLED:
            return "Pillow-SIMD has no wheels, so it has no bundled libjpeg"
        if name == "pillow-simd" and self.simd == NONE:
            return "Pillow-SIMD is always compiled for SSE4 or AVX2"
        if (self.jpeg == BUNDLED) != (self.jpeg_headers == BUNDLED):
            return "a wheel's bundled libjpeg and its headers cannot be chosen apart"
        return self._too_new("pillow", name, version) or self._too_new("torch", "torch", self.torch)

    def _too_new(self, family: str, name: str, version: str) -> str | None:
        named = version != NONE and not version.startswith("@")
        if not named or floating.is_floating(version) or floating.is_floating(self.python):
            return None
        release = Version(Version(version).base_version)
        # A release beyond the table may be a typing mistake, which `lock` can tell.
        if release.major > Version(list(_PYTHON_FLOORS[family])[-1]).major:
            return None
        for first, floor in reversed(_PYTHON_FLOORS[family].items()):
            if release >= Version(first) and Version(self.python) < Version(floor):
                return f"{name} {version} needs Python {floor} or newer"
        return None


def _short(name: str, version: str) -> str:
    ending = f".{floating.word(version)}" if floating.is_floating(version) else version
    if version.startswith("@"):
        ending = f".{sources.word(version[2:])}"
    return _SHORT_NAMES.get(name, name) + ending
