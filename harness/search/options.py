"""What a search looks for, and in which workload."""

import ast
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.engines import host
from harness.errors import InputError, suggest
from harness.matrix.cases import Case, Tier, all_cases, script_case
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.matrix.selection import select_cases
from harness.matrix.suites import read_suites
from harness.packages.cache import digest, file_sha256
from harness.probe.program import Program

ERROR, OUTPUT, TIME, MEMORY = "error", "output", "time", "memory"
_MOST_NEIGHBOURS = 2000


@dataclass(frozen=True)
class Limits:
    threshold: float = Matrix.threshold
    # In 0-255 levels. A search counts any change in a pixel.
    tolerance: float = 0
    # Seconds for one comparison of times; None for what `run` would take.
    budget: float | None = None
    timeout: float = 60

    @property
    def arguments(self) -> list[str]:
        """The options that ask for these limits."""
        usual, words = Limits(), []
        if self.threshold != usual.threshold:
            words += ["--threshold", f"{100 * self.threshold:g}%"]
        for name, unit in (("tolerance", ""), ("budget", "s"), ("timeout", "s")):
            if getattr(self, name) != getattr(usual, name):
                words += [f"--{name}", f"{getattr(self, name):g}{unit}"]
        return words


def choose_cases(script: Path | None, glob: str | None, matrix: Matrix | None) -> list[Case]:
    """The script, or the cases that match, or else those of the matrix's default run."""
    if script and glob:
        raise InputError("--script and --case contradict each other.", "Give one of them.")
    if script and not script.is_file():
        others = sorted(other.name for other in script.parent.glob("*.py"))
        advice = suggest(script.name, others) if others else "Name a Python file."
        raise InputError(f"There is no script at {script}.", advice)
    if script:
        return [script_case(script.resolve())]
    matrix = matrix or Matrix(Path(), (), suites=read_suites(None))
    return select_cases(all_cases(matrix, len(host.cpus())), [glob] if glob else [], Tier.DEFAULT)


def require_built(cell: Cell) -> None:
    if cell.image:
        raise InputError(
            f"{cell.id} is an image as it is, so nothing in it can be changed for a search.",
            f"`imgmatrix doctor --image {cell.image}` shows what it has. Add a cell with that.",
        )


def script_of(case: Case) -> Path | None:
    return Path(case.params["path"]) if case.suite == "script" else None


def can_be_timed(case: Case) -> bool:
    script = script_of(case)
    try:
        return script is None or Program(str(script)).has_run
    except (SyntaxError, ValueError):
        return True  # The cell's Python may be newer than ours, and is the one to say.


def only_timed(cases: Sequence[Case]) -> list[Case]:
    if timed := list(filter(can_be_timed, cases)):
        return timed
    raise InputError(
        f"{script_of(cases[0])} defines no run(), so it has nothing to time.",
        "Move the work to be timed into a top-level `def run():` with no arguments.",
    )


def needs_torch(case: Case) -> bool:
    """A script does if it imports torch at its top level, where it cannot do without."""
    script = script_of(case)
    if script is None:
        return case.needs_torch
    try:
        body = ast.parse(script.read_bytes()).body
    except (SyntaxError, ValueError):
        return False
    names = [alias.name for node in body if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in body if isinstance(node, ast.ImportFrom)]
    return any(name.partition(".")[0] in ("torch", "torchvision") for name in names)


def fingerprint(case: Case) -> str:
    """It changes when a script does, or a file beside it that it imports or names.

    Other neighbours do not count: the log of the search itself may be one of them.
    """
    script = script_of(case)
    if script is None:
        return digest(case.id, case.params, case.images, repr(case.data))
    found: dict[str, Any] = {}
    pending, others = [script], set(script.parent.iterdir()) - {script}
    while pending:
        path = pending.pop()
        if path.is_file() and (path == script or path.suffix == ".py") and os.access(path, os.R_OK):
            found[path.name] = file_sha256(path)
            text = path.read_text(encoding="utf-8", errors="replace")
            named = {other for other in others if _is_named(other, text)}
            others -= named
            pending += named
        else:
            inside = itertools.islice(path.rglob("*"), _MOST_NEIGHBOURS)
            stats = (each.stat() for each in (path, *inside) if each.is_file())
            found[path.name] = sorted((stat.st_size, stat.st_mtime_ns) for stat in stats)
    return digest(str(script), found)


def _is_named(path: Path, text: str) -> bool:
    name = path.stem if path.suffix == ".py" else path.name
    by_glob = bool(path.suffix) and f"*{path.suffix}" in text
    return by_glob or bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))
