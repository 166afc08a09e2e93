"""Define the axes of a matrix: one record for each in `AXES`. To add an axis, add a record.

Any other key of a cell's axes is the name of a package. `axes_of` gives the axes of some cells.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

from packaging.version import InvalidVersion, Version

from harness.environment import floating
from harness.environment.floating import LATEST as LATEST
from harness.environment.names import JPEGS, PILLOWS, TORCHES
from harness.environment.pythons import USUAL_PYTHON, parse_python
from harness.errors import InputError, suggest
from harness.matrix import sources
from harness.platforms import cell_platform
from harness.suites.options import ByName

BUNDLED = "bundled"
NONE = "none"
# The ending of a torch that comes from PyPI.
FROM_PYPI = "+pypi"
# The value of a package that a cell does not choose. It may still come as a dependency.
DEFAULT = "default"
# The keys of a cell that is the user's own: a Docker image, a requirements file, or a venv.
IMAGE, REQUIREMENTS, ENVIRONMENT = "image", "requirements", "environment"
# Among what a proof must find, this stands before a package that such a file pins.
PINNED = "pinned "

_ALIASES = {"jpeg": "ijg", "libjpeg": "ijg", "turbo": "libjpeg-turbo"}
_IN_IDS = {"pillow-simd": "simd", "libjpeg-turbo": "turbo"}
_IJG_VERSION = r"\d+[a-z]"

# The value of each axis, by its name.
AxisValues = Mapping[str, str]


class Form(Enum):
    """How the values of an axis are written."""

    WORD = auto()  # default
    VERSION = auto()  # 2.13.0, latest, >=2.6
    PACKAGE = auto()  # pillow==12.1.1, pillow>=11


@dataclass(frozen=True)
class Axis:
    name: str
    help: str
    form: Form = Form.WORD
    examples: tuple[str, ...] = ()
    # The PyPI package that is installed at the value's version. The proof checks that version.
    pypi: str = ""
    # The environment variable that is set to the value.
    variable: str = ""
    # The packages that the axis chooses, if they need more than `pypi` to be installed.
    packages: tuple[str, ...] = ()
    # Replaces the usual parser of the form.
    parser: Callable[["Axis", str], str] | None = None
    # The value that chooses nothing. Ids leave it out, so a new axis changes no existing id.
    unset: str = NONE
    always_in_id: bool = False
    # What stands before the value in an id. None means the name of the axis.
    prefix: str | None = None
    # These two get the values of the earlier axes. Where an axis does not apply, it is unset.
    default: Callable[[AxisValues], str] | None = None
    applies: Callable[[AxisValues], bool] = lambda _: True
    # The axis that this one is a detail of.
    leader: str = ""
    # What a failed proof calls it, if not by its name.
    title: str = ""

    def parse_pattern(self, text: str) -> str:
        """Parse a value of `exclude` or `baseline`, where a package needs no version."""
        usual = {Form.WORD: _word, Form.VERSION: _release, Form.PACKAGE: _package}
        return (self.parser or usual[self.form])(self, text.strip())

    def parse(self, text: str) -> str:
        """Return the one spelling of a value. A package with no version is its newest release."""
        value = self.parse_pattern(text)
        lacks_version = self.form is Form.PACKAGE and value in self.packages
        return f"{value}=={LATEST}" if lacks_version else value

    def split(self, value: str) -> tuple[str, str]:
        """Return a value's name and version. Either may be empty."""
        if self.form is Form.PACKAGE:
            return split(value)
        return (value, "") if self.form is Form.WORD else ("", value)

    def without_version(self, value: str) -> str | None:
        """Return a value's name, or None if the axis has no versions."""
        return None if self.form is Form.WORD else self.split(value)[0]

    def is_chosen(self, values: AxisValues) -> bool:
        return values[self.name] not in (self.unset, values.get(self.leader))

    def word(self, value: str) -> str:
        """Return the value as a cell's id spells it."""
        name, version = self.split(value)
        if version == NONE:
            return f"no{self.name}"
        if version.startswith("@"):
            version = f".{sources.word(version[2:])}"
        elif floating.is_floating(version):
            version = f".{floating.word(version)}"
        name = _IN_IDS.get(name, name) if self.packages else name
        return (self.name if self.prefix is None else self.prefix) + name + version

    def requirement(self, value: str) -> str:
        """Return the PyPI requirement for a value of an axis that has `pypi`."""
        if value.startswith(LATEST):
            return self.pypi
        return self.pypi + floating.specifier(value)


def split(value: str) -> tuple[str, str]:
    """Split `pillow==12.1.1` into name and version, and `pillow>=11` into name and range."""
    name = re.split("[<>=!~ ]", value)[0]
    version = value[len(name) :]
    if sources.location(value):
        return name, version.lstrip()
    return name, version if floating.is_range(version[2:]) or "==" not in version else version[2:]


def _word(axis: Axis, text: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,63}", text):
        raise InputError(
            f"{text!r} cannot be a value of {axis.name}, because it becomes part of a cell's id.",
            "Use up to 64 letters, digits, dots, dashes and underscores.",
        )
    return text


def _release(axis: Axis, text: str) -> str:
    text = re.sub(rf"^(py)?{re.escape(axis.name)}\s*(==\s*|(?=[<>!~]))", "", text.lower())
    return NONE if text in (NONE, "null", "~") else _version(axis, axis.name, text)


def _package_release(axis: Axis, text: str) -> str:
    """Parse a value of `axes.packages`. A release keeps its digits, as 2024.1 does."""
    if text.lower() == DEFAULT:
        return DEFAULT
    version = _release(axis, text)
    written = re.search(r"(?<![\w.!-])\d+(\.\d+)?$", text)
    return written[0] if written and re.fullmatch(r"[\d.]+", version) else version


def _torch(axis: Axis, text: str) -> str:
    release, plus, build = text.lower().partition("+")
    version = _release(axis, release.strip())
    if plus and (plus + build != FROM_PYPI or version == NONE):
        raise InputError(
            f"'{text}' names a build of torch that imgmatrix cannot install.",
            f"Write {version} for conda-forge's CPU build, or add +pypi for PyPI's.",
        )
    return version + plus + build


def _simd(_: Axis, text: str) -> str:
    if text.lower() not in (*cell_platform().simd_levels, NONE):
        raise InputError(f"unknown simd '{text}'.", suggest(text, cell_platform().simd_levels))
    return text.lower()


def _pillow(axis: Axis, text: str) -> str:
    if re.match(r"[\d<>~!=].*post", text.lower()):
        raise InputError(
            f"'{text}' looks like a version of Pillow-SIMD, but a bare version means Pillow.",
            f"Write pillow-simd=={text.lstrip('<>~!= ')}.",
        )
    return sources.normalize(text, axis.packages) or _package(axis, text)


def _package(axis: Axis, text: str) -> str:
    text = text.lower()
    names = (*axis.packages, BUNDLED) if axis.packages == JPEGS else axis.packages
    if re.match(rf"\d|{LATEST}|[<>]|[~!=]=", text):
        # A version alone belongs to the first package, unless it is written as only IJG does.
        is_ijg = "ijg" in names and re.fullmatch(_IJG_VERSION, text.lstrip("<>~!= "))
        package = "ijg" if is_ijg else names[0]
        text = f"{package}=={text}" if text[0].isalnum() else package + text
    _, name, operator, version, _ = re.split(r"(?s)^([a-z_-]*)\s*([=<>!~@]*)\s*(.*)", text)
    name = _ALIASES.get(name, name.replace("_", "-"))
    if name not in names:
        raise InputError(f"unknown {axis.name} '{name or text}'.", suggest(name, names))
    if not operator and not version:
        return name
    if name == BUNDLED:
        raise InputError("bundled takes no version: the wheel decides.", "Write bundled alone.")
    if operator not in ("==", ">=", "<=", ">", "<", "!=", "~="):
        raise InputError(f"'{text}' is neither a release nor a range.", _how_to_write(axis, name))
    version = _version(axis, name, version if operator == "==" else operator + version)
    return name + floating.specifier(version)


def _version(axis: Axis, name: str, text: str) -> str:
    if floating.is_floating(text):
        return floating.normalize(text)
    if name == "ijg" and re.fullmatch(_IJG_VERSION, text, re.ASCII):
        return text
    try:
        if name != "ijg" and not (version := Version(text)).local:
            padded = version.base_version + ".0" * (3 - len(version.release))
            return str(version).replace(version.base_version, padded, 1)
    except InvalidVersion:
        pass
    raise InputError(f"'{text}' is not a version of {name}.", _how_to_write(axis, name))


def _how_to_write(axis: Axis, name: str) -> str:
    fitting = (text for text in axis.examples if axis.split(text)[0] in (name, ""))
    return f"Write one release, as in {next(fitting, '1.2.0')}, or a range, or {LATEST}."


def _is_fork(values: AxisValues) -> bool:
    return split(values["pillow"])[0] == "pillow-simd"


def _default_jpeg(values: AxisValues) -> str:
    compiled = _is_fork(values) or sources.location(values["pillow"])
    return f"libjpeg-turbo=={LATEST}" if compiled else BUNDLED


_RECORDS = (
    Axis(
        "python",
        "The version of Python, 3.8 or newer. The default is 3.11, or what fits a requirements "
        "file.",
        Form.VERSION,
        examples=("3.11", LATEST),
        parser=lambda _, text: parse_python(text),
        default=lambda _: USUAL_PYTHON,
        prefix="py",
        title="Python",
    ),
    Axis(
        "torch",
        "The version of torch: conda-forge's CPU build, or with +pypi the wheel from PyPI. "
        "torchvision and NumPy follow it. The default is none.",
        Form.VERSION,
        examples=("2.13.0", "2.13.0+pypi", LATEST, NONE),
        packages=TORCHES,
        parser=_torch,
        always_in_id=True,
    ),
    Axis(
        "pillow",
        "A release of Pillow or Pillow-SIMD, a checkout, or a git ref. "
        "The default is the newest Pillow.",
        Form.PACKAGE,
        examples=("pillow==12.1.1", "pillow-simd==12.1.1.post0", "pillow @ ../Pillow"),
        packages=PILLOWS,
        parser=_pillow,
        default=lambda _: f"pillow=={LATEST}",
        prefix="",
        title="Pillow",
    ),
    Axis(
        "jpeg",
        "The libjpeg that Pillow is compiled against, or bundled for Pillow's own wheel. "
        "The default is bundled, or the newest libjpeg-turbo if Pillow must be compiled.",
        Form.PACKAGE,
        examples=("libjpeg-turbo==3.2.0", "ijg==9e", BUNDLED),
        packages=JPEGS,
        unset=BUNDLED,
        default=_default_jpeg,
        always_in_id=True,
        prefix="",
        title="the libjpeg",
    ),
    Axis(
        "jpeg_headers",
        "The libjpeg whose headers Pillow is compiled with. The default is the value of jpeg.",
        Form.PACKAGE,
        examples=("libjpeg-turbo==3.2.0", "ijg==9e"),
        packages=JPEGS,
        default=lambda values: values["jpeg"],
        leader="jpeg",
        prefix="headers.",
        title="the headers of",
    ),
    Axis(
        "simd",
        "The instruction set that Pillow-SIMD is compiled for. Plain Pillow ignores it. "
        f"The default is {next(iter(cell_platform().simd_levels), NONE)}.",
        examples=tuple(cell_platform().simd_levels),
        parser=_simd,
        default=lambda _: next(iter(cell_platform().simd_levels), NONE),
        applies=_is_fork,
        leader="pillow",
        prefix="",
        title="SIMD",
    ),
    Axis(
        "env",
        "A named set of environment variables. null unsets a variable. "
        "The default is one empty set, named default.",
        unset="default",
        prefix="",
    ),
)
AXES = ByName("axis", {axis.name: axis for axis in _RECORDS})


_USERS_OWN = {
    REQUIREMENTS: Axis(REQUIREMENTS, "A requirements file of your own.", unset=""),
    ENVIRONMENT: Axis(ENVIRONMENT, "An environment that is already there.", unset=""),
}


@cache
def package_axis(name: str) -> Axis:
    text = f"The version of {name}, or none."
    return Axis(name, text, Form.VERSION, pypi=name, parser=_package_release, unset=DEFAULT)


def axis_named(key: str) -> Axis:
    """Return the axis behind a key of a cell's axes."""
    if key in AXES:
        return AXES[key]
    return _USERS_OWN.get(key) or package_axis(key)


def axes_of(*cells: AxisValues) -> dict[str, Axis]:
    """Return the built-in axes, and then those that only these cells have. An image is no axis."""
    own = sorted({key for values in cells for key in values} - {*AXES, IMAGE})
    return {key: axis_named(key) for key in (*AXES, *own)}


def parse_package_name(text: str) -> str:
    """Return the normalized name of a package that can be an axis of its own."""
    name = re.sub(r"[-_.]+", "-", text.lower())
    if not re.fullmatch(r"[a-z\d]([a-z\d-]{0,62}[a-z\d])?", name, re.ASCII):
        raise InputError(
            f"'{text}' is not the name of a package.", "Write it as in  numpy: [1.26.4, latest]"
        )
    axis = name if name in (*AXES, IMAGE, *_USERS_OWN) else axis_of_package(name)
    if axis:
        raise InputError(
            f"{name} cannot be varied as a package.", f"Choose it with the key `{axis}`."
        )
    return name


def normalize(axis: str, text: str) -> str:
    return AXES[axis].parse(text)


def with_defaults(given: AxisValues) -> dict[str, str]:
    """Return a value for every built-in axis, and for each package that is chosen."""
    packages = {
        name: value
        for name, value in sorted(given.items())
        if name not in AXES and re.match(rf"\d|[<>=!~]|{LATEST}|{NONE}|{DEFAULT}", value)
    }
    # Any other key is a mistake.
    given = {AXES[name].name: value for name, value in given.items() if name not in packages}
    values: ByName[str] = ByName("earlier axis", {})
    for name, axis in AXES.items():
        default = axis.default(values) if axis.default else axis.unset
        values[name] = given.get(name, default) if axis.applies(values) else axis.unset
    return dict(values) | {name: value for name, value in packages.items() if value != DEFAULT}


def axis_of_package(name: str) -> str | None:
    return next((axis.name for axis in AXES.values() if name in (*axis.packages, axis.pypi)), None)


def tied_axes(*cells: AxisValues) -> dict[str, str]:
    """Return the leader of each axis that cannot change by itself between these cells."""
    return {
        name: axis.leader
        for name, axis in AXES.items()
        if axis.leader
        and (
            not any(map(axis.is_chosen, cells))
            or any(v[name] == axis.unset or not AXES[axis.leader].is_chosen(v) for v in cells)
        )
    }
