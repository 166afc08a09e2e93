"""Match the cells of a later matrix with those of an earlier one."""

from collections.abc import Sequence

from harness.matrix.axes import Axis, Form, axes_of
from harness.results.plan import PlannedCell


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
    cells: Sequence[PlannedCell], left_out: set[str], known: list[Axis]
) -> dict[tuple[str, ...], list[str]]:
    """Group the cells by their axes, with the version of one axis left out at a time."""
    kinds: dict[tuple[str, ...], list[str]] = {}
    versioned = [axis for axis in known if axis.form is not Form.WORD]
    for cell in cells:
        if cell.id in left_out:
            continue
        axes = {axis.name: axis.unset for axis in known} | cell.axes
        for free in (axis.name for axis in versioned if not axis.leader):
            loose = (axis for axis in versioned if free in (axis.name, axis.leader))
            kind = axes | {axis.name: axis.without_version(axes[axis.name]) or "" for axis in loose}
            kinds.setdefault((free, *(kind[name] for name in sorted(kind))), []).append(cell.id)
    return kinds
