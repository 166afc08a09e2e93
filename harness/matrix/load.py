"""Read a matrix file."""

import math
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from harness.errors import InputError, suggest
from harness.matrix import nodes
from harness.matrix.accept import read_accepted
from harness.matrix.axes import axis_of_package
from harness.matrix.cells import Cell
from harness.matrix.data import read_data
from harness.matrix.expand import Grid
from harness.matrix.model import Matrix
from harness.matrix.sources import image_name
from harness.matrix.suites import read_suites

_KEYS = (
    *("axes", "include", "exclude", "baseline", "packages", "suites", "scripts"),
    *("threshold", "tolerance", "accept", "data", "base_image"),
)


def load(path: Path) -> Matrix:
    top = nodes.read(path).mapping(nodes.TOP, _KEYS)
    top = {key: node for key, node in top.items() if not node.is_null}

    def items(key: str) -> list[nodes.Node]:
        return top[key].items() if key in top else []

    base_image = top["base_image"].parse("base_image", image_name) if items("base_image") else ""
    grid = Grid(top.get("axes"), base_image)
    cells = grid.cells(items("include"), items("exclude"))
    packages = {node.parse("a package", parse_requirement): node for node in items("packages")}
    origins = grid.origins | {("packages", text): node.where for text, node in packages.items()}
    baseline = None
    if "baseline" in top:
        baseline = grid.baseline(top["baseline"], cells)
        origins["baseline", ""] = top["baseline"].where
    numbers = {"threshold": parse_threshold, "tolerance": parse_tolerance}
    limits = {key: top[key].parse(key, parser) for key, parser in numbers.items() if key in top}
    matrix = Matrix(
        path=path,
        cells=tuple(cells),
        named_baseline=baseline,
        packages=tuple(packages),
        suites=read_suites(top.get("suites")),
        scripts=_scripts(items("scripts"), path.parent),
        data=read_data(top["data"], path.parent) if "data" in top else None,
        threshold=limits.get("threshold", Matrix.threshold),
        tolerance=limits.get("tolerance", Matrix.tolerance),
        accept=tuple(map(read_accepted, items("accept"))),
        origins=origins,
    )
    return matrix.without(Cell.why_impossible)


def parse_threshold(text: str) -> float:
    percent = text.endswith("%")
    number = _number(text.removesuffix("%"))
    if not percent and 1 <= number < 100:
        raise InputError(
            f"the threshold '{text}' is ambiguous.", f"Write {text}% or {number / 100:g}."
        )
    share = number / 100 if percent else number
    if not 0 < share < math.inf or (share >= 1 and not percent):
        raise InputError(f"'{text}' is not a threshold.", "Write a share above 0, as in 5%.")
    return share


def parse_requirement(text: str) -> str:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise InputError(
            f"'{text}' is not a requirement.", "Write it as for pip, as in numpy==1.26.4."
        ) from None
    requirement.name = canonicalize_name(requirement.name)
    if requirement.url:
        raise InputError(
            f"{requirement.name} is given by URL, which a lock cannot hold.",
            "Name a release on the index.",
        )
    if axis := axis_of_package(requirement.name):
        raise InputError(
            f"{requirement.name} cannot be an extra package.", f"Choose it with the axis `{axis}`."
        )
    return str(requirement)


def parse_tolerance(text: str) -> float:
    levels = _number(text)
    if not 0 <= levels <= 255:
        raise InputError(f"'{text}' is not a tolerance.", "Write a number of levels, 0 to 255.")
    return levels


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _scripts(items: list[nodes.Node], folder: Path) -> tuple[Path, ...]:
    by_stem: dict[str, Path] = {}
    for node in items:
        text = node.text("a script")
        path = folder / Path(text).expanduser()
        if not path.is_file():
            others = sorted(other.name for other in path.parent.glob("*.py"))
            advice = suggest(path.name, others) if others else "Paths start at the matrix file."
            raise node.error(f"there is no script at {path}.", advice)
        path = path.absolute()
        if by_stem.setdefault(path.stem, path) != path:
            raise node.error(
                f"two scripts would both be the case script/{path.stem}.", "Rename one of them."
            )
    return tuple(by_stem.values())
