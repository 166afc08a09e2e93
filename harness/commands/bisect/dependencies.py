"""Find out whether the package or something that moved with it is the cause of a change."""

from collections.abc import Sequence
from dataclasses import replace

from harness.environment.names import TORCHES
from harness.matrix.axes import AXES, FROM_PYPI
from harness.matrix.cells import Cell
from harness.packages.cache import digest
from harness.packages.lock.cell_files import CellFiles
from harness.packages.releases import Releases
from harness.search.judges import Judge
from harness.search.sets import (
    Moves,
    PinnedVersions,
    SetChange,
    SetResult,
    SetSearch,
    applied,
    between,
    name_of,
)
from harness.search.trials import Setup, SetupPair, TrialRunner

PYTHON = "python"
_PILLOWS = AXES["pillow"].packages


def find_cause(
    judge: Judge, pair: SetupPair, package: str, index: Releases, deadline: float
) -> tuple[SetResult | None, list[str]]:
    """Search what else differs in the pair. Return a finding if the package is not the cause."""
    mixes = Mixes(judge.trials, pair, package, index)
    if mixes.step.moved in ([], [package]):
        return None, []
    search = SetSearch(judge, mixes, deadline)
    step = search.reduce(mixes.step, suspect=package)
    if package not in step.moved:
        return (search.finding(step) if search.confirms(step) else None), search.notes
    if others := ", ".join(name for name in step.moved if name != package):
        return None, [f"The cause may also be {others}, which could not be tested apart from it."]
    cleared = ", ".join(name for name in mixes.step.moved if name != package)
    return None, [f"These moved too, and were cleared: {cleared}."]


class Mixes:
    """The environments that take some packages from one setup, and the rest from another."""

    def __init__(self, trials: TrialRunner, pair: SetupPair, package: str, index: Releases) -> None:
        self._trials, self._pair, self._package, self._index = trials, pair, package, index
        self.step = SetChange(*map(self._pins, pair))

    def setup(self, pins: PinnedVersions) -> Setup:
        if pins in self.step:
            return self._pair[self.step.index(pins)]
        # The searched package may be more than a pin, so it comes with its own cell.
        side = int(pins[self._package] != self.step.before[self._package])
        own, cell = self.step[side], self._pair[side].cell
        moved = {name: pins.get(name) for name in SetChange(own, pins).moved}
        label = f"mix{digest(sorted(pins.items()))[:8]}"
        values = {name: value for name, value in cell.chosen.items() if name in AXES}
        values |= {PYTHON: pins[PYTHON], "env": label}
        for name in moved.keys() & _PILLOWS:
            values["pillow"] = f"{name}=={pins[name]}"
        if torch := moved.get("torch"):
            values["torch"] = torch + FROM_PYPI * cell.torch.endswith(FROM_PYPI)
        vision = "" if torch else cell.torchvision
        cell = replace(Cell.of(values, cell.variables, cell.base_image), torchvision=vision)
        wheels = {name: pins[name] for name in pins.keys() - {PYTHON, *TORCHES, *_PILLOWS}}
        if self._package not in {"numpy", *self._packages(side)}:
            wheels.pop(self._package, None)
        if not {"numpy", PYTHON, "torch"} & moved.keys() and "numpy" not in self._packages(side):
            wheels.pop("numpy", None)  # The stack has it, perhaps in another build.
        requirements = tuple(f"{name}=={version}" for name, version in wheels.items())
        return Setup(name_of(self._pair[side].name, own, pins), cell, requirements, exact=True)

    def solve(self, step: SetChange, moves: Moves) -> PinnedVersions | None:
        """Ask no solver: a package often pins its dependencies, and they must be tried apart."""
        return applied(step.before, moves)

    force = solve

    def releases(self, name: str, first: str, last: str) -> Sequence[str]:
        if name == self._package:
            return first, last
        known = self._index.pythons() if name == PYTHON else self._index.published(name)
        return between(known, first, last)

    def yanked(self, name: str) -> Sequence[str]:
        return () if name in (self._package, PYTHON) else self._index.yanked(name)

    def _pins(self, setup: Setup) -> PinnedVersions:
        recipe = self._trials.built[setup.name].recipe
        pins = {self._package: setup.name.split()[0]}
        if not isinstance(recipe, CellFiles):
            return pins
        versions = recipe.versions
        names = {"numpy", recipe.pillow_file.name, *(file.name for file in recipe.packages)}
        found = {name: versions[name] for name in names if name in versions}
        # torch and torchvision never run apart, so one name stands for both.
        if "pytorch" in versions and self._package not in TORCHES:
            found["torch"] = versions["pytorch"]
        return {PYTHON: recipe.python, **found, **pins}

    def _packages(self, side: int) -> set[str]:
        recipe = self._trials.built[self._pair[side].name].recipe
        return {file.name for file in recipe.packages} if isinstance(recipe, CellFiles) else set()
