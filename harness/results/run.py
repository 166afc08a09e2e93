"""A run: its plan, and the events that happened to it."""

import itertools
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.matrix.accept import Accepted
from harness.matrix.cells import FORMER
from harness.results.blocks import Blocks, BlockSeries

Event = dict[str, Any]
Pair = tuple[str, str]  # cell, case

OK, SKIPPED, FAILED, MISMATCH = "ok", "skipped", "failed", "mismatch"


@dataclass(frozen=True)
class PlannedCell:
    id: str
    axes: dict[str, str]
    variables: dict[str, str | None] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    # Of those, what a user chooses; and the id that the cell would have if nothing in it floated.
    releases: dict[str, str] = field(default_factory=dict)
    pinned: str = ""


@dataclass(frozen=True)
class PlannedCase:
    id: str
    family: str | None = None
    # It changes with the case's options, or with the text of its script.
    fingerprint: str = ""


@dataclass(frozen=True)
class Shard:
    """A run that is one part of a job. `cells` are the ids of all parts' cells."""

    index: int
    count: int
    cells: list[str]


@dataclass(frozen=True)
class Plan:
    created: str
    imgmatrix: str
    engine: str
    baseline: str
    cells: list[PlannedCell]
    cases: list[PlannedCase]
    threshold: float
    tolerance: float
    seed: int
    machine: dict[str, Any]
    # What was asked of the measuring, for a resumed run to go on in the same way.
    effort: dict[str, Any] = field(default_factory=dict)
    gate: list[str] = field(default_factory=list)
    accept: list[Accepted] = field(default_factory=list)
    upgrade: bool = False
    # A digest of the lock file that an upgrade began with, which alone it may replace.
    replaces: str = ""
    # In an upgrade, what each cell that moved was before.
    formers: list[PlannedCell] = field(default_factory=list)
    shard: Shard | None = None
    # Where the user's data is, and which samples of it were used.
    data: dict[str, Any] | None = None

    @property
    def moved(self) -> dict[str, str]:
        """The id of each cell that moved, and that of its former self."""
        return {former.id.removesuffix(FORMER): former.id for former in self.formers}


class Run:
    def __init__(self, folder: Path, plan: Plan) -> None:
        self.folder = folder
        self.plan = plan
        self.cells: dict[str, Event] = {}
        self.cases: dict[Pair, Event] = {}
        # In a merged run: a shared cell's stages on the runner of another cell, where they differ.
        self.stages_beside: dict[tuple[Pair, str], list[Event]] = {}
        self.blocks: dict[Pair, Blocks] = defaultdict(dict)
        self.rounds: list[Event] = []
        self.bisections: list[Event] = []
        # Every machine that took part: a run may be resumed elsewhere, or merged from several.
        self.machines = [plan.machine]
        self.fingerprints = {case.id: case.fingerprint for case in plan.cases}
        self.finished = False
        self._order = itertools.count()

    def apply(self, event: Event) -> None:
        """A later status replaces an earlier one, and keeps what that had found."""
        match event["event"]:
            case "block":
                own, place = (
                    self.blocks[event["cell"], event["case"]],
                    (event["round"], event["group"]),
                )
                if place not in own:
                    own[place] = BlockSeries()
                own[place].add(event, next(self._order))
            case "cell":
                self.cells.setdefault(event["cell"], {}).update(event)
            case "case":
                self.cases.setdefault((event["cell"], event["case"]), {}).update(event)
            case "beside":
                pair = event["cell"], event["case"]
                self.stages_beside |= {(pair, cell): event["stages"] for cell in event["cells"]}
            case "round":
                self.rounds.append(event)
            case "bisect":
                self.bisections.append(event)
            case "machine" if event["machine"] not in self.machines:
                self.machines.append(event["machine"])
            case "resume":
                self._reopen(event["fingerprints"])
            case "end":
                self.finished = True

    def _reopen(self, fingerprints: dict[str, str]) -> None:
        """What failed gets another try, and a case that was edited starts again."""
        edited = {case for case, now in fingerprints.items() if now != self.fingerprints[case]}
        self.fingerprints |= fingerprints
        self.cells = {cell: e for cell, e in self.cells.items() if e["status"] != FAILED}
        self.cases = {
            pair: event
            for pair, event in self.cases.items()
            if event["status"] != FAILED and pair[1] not in edited
        }
        for pair in [pair for pair in self.blocks if pair[1] in edited]:
            del self.blocks[pair]
        self.bisections = []
        self.finished = False

    @property
    def has_failures(self) -> bool:
        return any(e["status"] == FAILED for e in (*self.cells.values(), *self.cases.values()))

    def cell_status(self, cell: str) -> tuple[str, str | None]:
        event = self.cells.get(cell)
        if event is None:
            return SKIPPED, "the run ended before this cell was proved"
        return event["status"], event.get("reason")

    def case_status(self, cell: str, case: str) -> tuple[str, str | None]:
        """What a cell measured before it failed still counts."""
        status, reason = self.cell_status(cell)
        event = self.cases.get((cell, case))
        if event and status != MISMATCH:
            return event["status"], event.get("reason")
        if status == OK:
            return SKIPPED, "the run ended before this case"
        return (FAILED if status == FAILED else SKIPPED), reason

    def cells_with(self, case: str) -> list[str]:
        """The cells in which a case works."""
        return [cell.id for cell in self.plan.cells if self.case_status(cell.id, case)[0] == OK]

    def formers_with(self, case: str) -> list[str]:
        return [cell.id for cell in self.plan.formers if self.case_status(cell.id, case)[0] == OK]

    def against(self, case: str) -> str:
        """The baseline, or where the case does not work there, the first cell in which it does."""
        working = self.cells_with(case)
        return working[0] if working and self.plan.baseline not in working else self.plan.baseline

    def blob_path(self, sha256: str) -> Path:
        return self.folder / "outputs" / f"{Path(sha256).name}.zlib"

    def blob(self, sha256: str) -> bytes | None:
        """None if the run was copied without its outputs."""
        try:
            return zlib.decompress(self.blob_path(sha256).read_bytes())
        except FileNotFoundError:
            return None
        except zlib.error:
            raise InputError(
                f"{self.blob_path(sha256)} is damaged.", "Delete it to report without its pixels."
            ) from None
