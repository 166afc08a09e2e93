"""Say what an upgrade moves, and which of that a case has run."""

from dataclasses import dataclass

from harness.gate.unchecked import packages_run
from harness.matrix.pins import Pins as Requirements
from harness.packages.files import version_key
from harness.packages.locking.refusals import changed_addresses
from harness.results.run import Run
from harness.search.sets import Pins, Step


@dataclass(frozen=True)
class Moved:
    # The packages that differ between the two cells as they do between the two files.
    in_cells: list[str]
    # The others: a git ref, a build for a GPU, or a line for another system.
    elsewhere: list[str]
    # False if packages only come, or only go. No case that works on both sides can need those.
    replaces: bool

    @classmethod
    def of(cls, whole: Step, old: Requirements, new: Requirements | None, python: str) -> "Moved":
        if new is None:
            return cls(whole.moved, [], bool(whole.moved))
        addresses = changed_addresses(old, new, python)
        in_cells = [name for name in whole.moved if name not in addresses]
        before, after = _uninstalled_pins(old, whole.before), _uninstalled_pins(new, whole.after)
        others = {name for name, _ in before ^ after} | addresses
        moved = others.union(in_cells)
        had, has = _names(old, whole.before) & moved, _names(new, whole.after) & moved
        return cls(in_cells, sorted(others.difference(in_cells)), bool(had and has))

    @property
    def names(self) -> list[str]:
        return [*self.in_cells, *self.elsewhere]

    def not_run(self, run: Run) -> list[str]:
        ran = packages_run(run, self.in_cells)
        return [*(name for name in self.in_cells if name not in ran), *self.elsewhere]


def _names(file: Requirements, installed: Pins) -> set[str]:
    asked = (line.name for line in file.lines if not line.is_constraint)
    return {*installed, *asked, *(each.name for each in file.addresses)}


def _uninstalled_pins(file: Requirements, installed: Pins) -> set[tuple[str, object]]:
    pins = (line for line in file.lines if line.version and not line.is_constraint)
    found = {(line.name, version_key(line.version or "")) for line in pins}
    return set(found - {(name, version_key(version)) for name, version in installed.items()})
