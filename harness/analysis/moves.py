"""What differs between two locked states of a cell."""

from collections.abc import Mapping, Sequence

from harness.analysis.document.fields import Row
from harness.matrix.axes import split
from harness.results.run import PlannedCell


def moves(before: PlannedCell, after: PlannedCell) -> list[Row]:
    """The releases that a user chooses, and then what moved underneath them."""
    chosen = _differences(before.releases, after.releases, underneath=False)
    told = {(row["before"], row["after"], row["name"]) for row in chosen}
    told |= {(one, other, "pytorch") for one, other, name in told if name == "torch"}
    rest = _differences(before.packages, after.packages, underneath=True)
    return chosen + [row for row in rest if (row["before"], row["after"], row["name"]) not in told]


def successors(before: Sequence[PlannedCell], after: Sequence[PlannedCell]) -> dict[str, str]:
    """For each later cell, the earlier one with its id, or else with one other version."""
    old, new = ({cell.id for cell in cells} for cells in (before, after))
    gone, come = _by_kind(before, new), _by_kind(after, old)
    edited = {
        ids[0]: gone[kind][0]
        for kind, ids in come.items()
        if len(ids) == len(gone.get(kind, ())) == 1
    }
    return {cell.id: cell.id for cell in after if cell.id in old} | edited


def _by_kind(cells: Sequence[PlannedCell], but: set[str]) -> dict[tuple[str, ...], list[str]]:
    """Under each cell's axes with the version of one of them left out."""
    kinds: dict[tuple[str, ...], list[str]] = {}
    for cell in (cell for cell in cells if cell.id not in but):
        for free in (("python",), ("torch",), ("pillow",), ("jpeg", "jpeg_headers")):
            kind = (
                (split(value)[0] if len(free) > 1 or axis == "pillow" else "")
                if axis in free
                else value
                for axis, value in sorted(cell.axes.items())
            )
            kinds.setdefault((*free, *kind), []).append(cell.id)
    return kinds


def in_words(rows: Sequence[Row], most: int = 4) -> str:
    named = [row for row in rows if not row["underneath"]][:most] or rows[:most]
    text = ", ".join(
        f"{r['name']} {r['before'] or 'none'} -> {r['after'] or 'none'}" for r in named
    )
    more = len(rows) - len(named)
    return text + f" and {more} more" * bool(more) or "other builds of the same releases"


def _differences(one: Mapping[str, str], other: Mapping[str, str], underneath: bool) -> list[Row]:
    return [
        {"name": name, "before": one.get(name), "after": other.get(name), "underneath": underneath}
        for name in {**one, **other}
        if one.get(name) != other.get(name)
    ]
