"""List the packages that differ between two locked states of a cell."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from harness.matrix.axes import Axis, Form, axes_of
from harness.results.plan import PlannedCell


class Move(TypedDict):
    name: str
    before: str | None
    after: str | None
    underneath: bool  # True for a dependency, False for a package that the user chose.


def moves(before: PlannedCell, after: PlannedCell) -> list[Move]:
    """List the packages that the user chose first, and then their dependencies."""
    chosen = _differences(before.releases, after.releases, underneath=False)
    listed = {(row["before"], row["after"], row["name"]) for row in chosen}
    listed |= {(one, other, "pytorch") for one, other, name in listed if name == "torch"}
    rest = _differences(before.packages, after.packages, underneath=True)
    return chosen + [
        row for row in rest if (row["before"], row["after"], row["name"]) not in listed
    ]


def successors(before: Sequence[PlannedCell], after: Sequence[PlannedCell]) -> dict[str, str]:
    """Map each later cell to the earlier one with the same id, or with one other version."""
    old, new = ({cell.id for cell in cells} for cells in (before, after))
    axes = list(axes_of(*(cell.axes for cell in (*before, *after))).values())
    removed, added = _by_kind(before, new, axes), _by_kind(after, old, axes)
    edited = {
        ids[0]: removed[kind][0]
        for kind, ids in added.items()
        if len(ids) == len(removed.get(kind, ())) == 1
    }
    return {cell.id: cell.id for cell in after if cell.id in old} | edited


def _by_kind(
    cells: Sequence[PlannedCell], but: set[str], known: list[Axis]
) -> dict[tuple[str, ...], list[str]]:
    """Group the cells by their axes, with the version of one axis left out at a time."""
    kinds: dict[tuple[str, ...], list[str]] = {}
    versioned = [axis for axis in known if axis.form is not Form.WORD]
    for cell in (cell for cell in cells if cell.id not in but):
        axes = {axis.name: axis.unset for axis in known} | cell.axes
        for free in (axis.name for axis in versioned if not axis.leader):
            loose = (axis for axis in versioned if free in (axis.name, axis.leader))
            kind = axes | {axis.name: axis.without_version(axes[axis.name]) or "" for axis in loose}
            kinds.setdefault((free, *(kind[name] for name in sorted(kind))), []).append(cell.id)
    return kinds


def in_words(rows: Sequence[Move], most: int = 4) -> str:
    named = [row for row in rows if not row["underneath"]][:most] or rows[:most]
    text = ", ".join(
        f"{r['name']} {r['before'] or 'none'} -> {r['after'] or 'none'}" for r in named
    )
    more = len(rows) - len(named)
    return text + f" and {more} more" * bool(more) or "other builds of the same releases"


def _differences(one: Mapping[str, str], other: Mapping[str, str], underneath: bool) -> list[Move]:
    return [
        {"name": name, "before": one.get(name), "after": other.get(name), "underneath": underneath}
        for name in {**one, **other}
        if one.get(name) != other.get(name)
    ]
