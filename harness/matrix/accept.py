"""Read the `accept` key: known changes that pass a gate."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from harness.matrix.nodes import Node


@dataclass(frozen=True)
class Accepted:
    cell: str = "*"
    case: str = "*"
    reason: str = ""

    def covers(self, cell_ids: Iterable[str], case: str | None) -> bool:
        """Tell whether this accepts the case, or with None the cell. A suite covers its cases."""
        cases = (self.case, f"{self.case.rstrip('/')}/*")
        return any(_matches(name, self.cell) for name in cell_ids) and (
            any(_matches(case, glob) for glob in cases) if case else self.case == "*"
        )


def read_accepted(node: Node) -> Accepted:
    entries = node.mapping("an `accept` entry", ("cell", "case", "reason"))
    given = {key: value.text(key).strip() for key, value in entries.items() if not value.is_null}
    if not given.get("cell") and not given.get("case"):
        raise node.error(
            "this `accept` entry names no cell and no case, so it would accept everything.",
            "Write it as in  {cell: '*pillow13*', case: 'shards/*', reason: TEXT}",
        )
    return Accepted(**given)


def _matches(name: str, glob: str) -> bool:
    return name == glob or fnmatchcase(name, glob)
