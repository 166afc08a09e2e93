"""Say what moved between two environments."""

from collections.abc import Mapping, Sequence
from typing import NotRequired, Protocol, TypedDict


class Move(TypedDict):
    """One thing that differs: a package, a loaded library, or a fact about a wheel."""

    #: The name of the package, library or fact.
    name: str
    #: Its earlier version. It is null if the environment does not have it.
    before: str | None
    #: Its later version, or null.
    after: str | None
    #: Only between two locked cells: true for a dependency, false for what the user chose.
    underneath: NotRequired[bool]


class CellVersions(Protocol):
    """The locked versions of a cell, by the name of the package."""

    @property
    def releases(self) -> Mapping[str, str]:
        """The packages that the user chose."""

    @property
    def packages(self) -> Mapping[str, str]:
        """All packages, under the names that their index gives them."""


def moves(before: Mapping[str, str | None], after: Mapping[str, str | None]) -> list[Move]:
    """List what differs, in the order of `before`. What only `after` has comes last."""
    return [
        {"name": name, "before": before.get(name), "after": after.get(name)}
        for name in {**before, **after}
        if before.get(name) != after.get(name)
    ]


def cell_moves(before: CellVersions, after: CellVersions) -> list[Move]:
    """List the moves of the packages that the user chose, and then those of their dependencies."""
    chosen = moves(before.releases, after.releases)
    rows: list[Move] = [{**move, "underneath": False} for move in chosen]
    for move in moves(before.packages, after.packages):
        # conda-forge calls torch pytorch.
        as_chosen = {**move, "name": "torch"} if move["name"] == "pytorch" else move
        if move not in chosen and as_chosen not in chosen:
            rows.append({**move, "underneath": True})
    return rows


def describe_move(name: str, before: str | None, after: str | None) -> str:
    return f"{name} {before or 'none'} -> {after or 'none'}"


def in_words(rows: Sequence[Move], most: int = 4) -> str:
    """Name up to `most` moves and count the rest. What the user chose is named first."""
    if not rows:
        return "other builds of the same releases"
    chosen = [row for row in rows if not row.get("underneath")]
    named = (chosen or rows)[:most]
    text = ", ".join(describe_move(row["name"], row["before"], row["after"]) for row in named)
    if len(rows) > len(named):
        text += f" and {len(rows) - len(named)} more"
    return text
