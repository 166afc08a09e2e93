"""Read what a project's build files say that it needs. None of its code runs."""

import ast
import configparser
import tomllib
from collections.abc import Iterable, Mapping
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any, NamedTuple

from harness.errors import InputError
from harness.matrix.lines import Line

PYPROJECT, SETUP_PY, SETUP_CFG = "pyproject.toml", "setup.py", "setup.cfg"


class Needs(NamedTuple):
    name: str
    # As in a wheel's Requires-Dist. None means that only running the project's code can tell.
    requires: tuple[str, ...] | None
    pythons: str
    file: Path


class _ComputedError(Exception):
    """The build backend computes the value."""


def read_needs(folder: Path, with_extras: bool) -> Needs:
    file = folder / PYPROJECT
    try:
        pyproject = tomllib.loads(file.read_text("utf-8-sig")) if file.exists() else {}
        table = pyproject.get("project", {})
        try:
            values = _declared(folder, pyproject, with_extras)
            requires: tuple[str, ...] | None = _requires_dist(values)
        except _ComputedError:
            values, requires = {}, _from_last_build(folder)
        name = table.get("name") or values.get("name") or ""
        pythons = table.get("requires-python") or values.get("python_requires") or ""
    except (OSError, ValueError, TypeError, AttributeError, configparser.Error) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot read the project in {folder}: {cause}.", "Correct it.") from None
    if not table:
        file = next((folder / n for n in (SETUP_PY, SETUP_CFG) if (folder / n).exists()), file)
    return Needs(str(name), requires, str(pythons), file)


def _declared(folder: Path, pyproject: Mapping[str, Any], with_extras: bool) -> dict[str, Any]:
    """Return the project's needs under the names that setup() gives them."""
    table = pyproject.get("project")
    backend = pyproject.get("build-system", {}).get("build-backend", "setuptools")
    in_files = pyproject.get("tool", {}).get("setuptools", {}).get("dynamic", {})
    keys = {"dependencies": "install_requires"}
    if with_extras:
        keys["optional-dependencies"] = "extras_require"

    def from_setup() -> dict[str, Any]:
        if not backend.startswith("setuptools"):
            raise _ComputedError
        return _setup_cfg(folder) | _setup_py(folder, {"name", "python_requires", *keys.values()})

    if table is None:
        return from_setup()
    values = {}
    for key, keyword in keys.items():
        if key not in table.get("dynamic", ()):
            values[keyword] = table.get(key)
        elif key not in in_files:
            values[keyword] = from_setup().get(keyword)
        elif key == "dependencies":
            values[keyword] = _read(folder, in_files[key]["file"])
        else:
            values[keyword] = {x: _read(folder, own["file"]) for x, own in in_files[key].items()}
    return values


def _setup_cfg(folder: Path) -> dict[str, Any]:
    parser = configparser.ConfigParser(interpolation=None, delimiters=("=",))
    parser.read(folder / SETUP_CFG, "utf-8")
    if not parser.has_section("options") and not parser.has_section("options.extras_require"):
        return {}

    def listed(text: str) -> str:
        if text.startswith("file:"):
            return _read(folder, text.removeprefix("file:").split(","))
        return text if "\n" in text else text.replace(";", "\n")

    extras = "options.extras_require"
    groups = parser[extras] if parser.has_section(extras) else {}
    return {
        "name": parser.get("metadata", "name", fallback=""),
        "python_requires": parser.get("options", "python_requires", fallback=""),
        "install_requires": listed(parser.get("options", "install_requires", fallback="")),
        "extras_require": {extra: listed(groups[extra]) for extra in groups},
    }


def _setup_py(folder: Path, wanted: set[str]) -> dict[str, Any]:
    """Return the arguments of setup(), if they are literals or names that hold nothing else."""
    if not (folder / SETUP_PY).exists():
        return {}
    try:
        tree = ast.parse((folder / SETUP_PY).read_bytes())
    except SyntaxError:
        raise _ComputedError from None
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    calls = [call for call in calls if ast.unparse(call.func) in ("setup", "setuptools.setup")]
    if len(calls) != 1 or any(each.arg in (None, "pbr") for each in calls[0].keywords):
        raise _ComputedError
    values = {}
    for keyword in calls[0].keywords:
        if keyword.arg in wanted:
            try:
                values[keyword.arg] = ast.literal_eval(_assigned(keyword.value, tree))
            except ValueError:
                if keyword.arg in ("install_requires", "extras_require"):
                    raise _ComputedError from None
    return values


def _assigned(node: ast.expr, tree: ast.Module) -> ast.expr:
    """Return the value of a name that is set once and used once. Any other use could change it."""
    if not isinstance(node, ast.Name):
        return node
    uses = [each for each in ast.walk(tree) if isinstance(each, ast.Name) and each.id == node.id]
    for statement in tree.body:
        if isinstance(statement, ast.Assign) and statement.targets[0] in uses and len(uses) == 2:
            return statement.value
    return node


def _from_last_build(folder: Path) -> tuple[str, ...] | None:
    """Return what `pip install -e` left in the project's egg-info, unless it is out of date."""
    found = [*folder.glob("*.egg-info/PKG-INFO"), *folder.glob("src/*.egg-info/PKG-INFO")]
    inputs = [folder / name for name in (PYPROJECT, SETUP_PY, SETUP_CFG)]
    edited = max(path.stat().st_mtime for path in inputs if path.exists())
    if len(found) != 1 or found[0].stat().st_mtime < edited:
        return None
    return tuple(PathDistribution(found[0].parent).requires or ())


def _read(folder: Path, names: str | Iterable[str]) -> str:
    files = [names] if isinstance(names, str) else names
    return "\n".join((folder / name.strip()).read_text("utf-8") for name in files)


def _requires_dist(values: Mapping[str, Any]) -> tuple[str, ...]:
    found = _listed(values.get("install_requires"))
    for key, texts in (values.get("extras_require") or {}).items():
        extra, _, condition = key.partition(":")
        for line in map(Line.of, _listed(texts)):
            tests = (line.requirement.marker, condition, extra and f'extra == "{extra}"')
            found.append(f"{line.bare} ; " + " and ".join(f"({test})" for test in tests if test))
    return tuple(found)


def _listed(value: str | Iterable[str] | None) -> list[str]:
    lines = value.splitlines() if isinstance(value, str) else value or ()
    texts = (f" {line}".partition(" #")[0].strip() for line in lines)
    return [text for text in texts if text]
