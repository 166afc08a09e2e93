"""The state of a run, built from its plan and its events."""

import itertools
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from harness.errors import DamagedFileError
from harness.probe.protocol import StageOutput
from harness.results.blocks import Blocks, BlockSeries
from harness.results.events import BisectEvent, CaseEvent, CellEvent, CellOutcome, Event, RoundEvent
from harness.results.kinds import Status
from harness.results.plan import Plan as Plan  # SHIM
from harness.results.plan import PlannedCase as PlannedCase  # SHIM
from harness.results.plan import PlannedCell as PlannedCell  # SHIM
from harness.suites import same_work

Pair = tuple[str, str]  # cell, case
_NOT_PROVED = CellOutcome(status=Status.SKIPPED, reason="the run ended before this cell was proved")


class Outcome(NamedTuple):
    status: Status
    reason: str | None


class Run:
    def __init__(self, folder: Path, plan: Plan) -> None:
        self.folder = folder
        self.plan = plan
        self.cells: dict[str, CellEvent] = {}
        self.cases: dict[Pair, CaseEvent] = {}
        self.stages_beside: dict[tuple[Pair, str], list[StageOutput]] = {}
        self.blocks: dict[Pair, Blocks] = defaultdict(dict)
        self.rounds: list[RoundEvent] = []
        self.bisections: list[BisectEvent] = []
        # A run may be resumed on another machine, or merged from several.
        self.machines = [plan.machine]
        self.fingerprints = {case.id: case.fingerprint for case in plan.cases}
        self.finished = False
        self._order = itertools.count()

    def apply(self, event: Event) -> None:
        """Add one event. A later status replaces an earlier one, and keeps its other keys."""
        if event["event"] == "block":
            own, place = self.blocks[event["cell"], event["case"]], (event["round"], event["group"])
            if place not in own:
                own[place] = BlockSeries()
            own[place].add(event, next(self._order))
        elif event["event"] == "cell":
            self.cells[event["cell"]] = self.cells.get(event["cell"], event) | event
        elif event["event"] == "case":
            pair = event["cell"], event["case"]
            self.cases[pair] = self.cases.get(pair, event) | event
        elif event["event"] == "beside":
            pair = event["cell"], event["case"]
            self.stages_beside |= {(pair, cell): event["stages"] for cell in event["cells"]}
        elif event["event"] == "round":
            self.rounds.append(event)
        elif event["event"] == "bisect":
            self.bisections.append(event)
        elif event["event"] == "machine" and event["machine"] not in self.machines:
            self.machines.append(event["machine"])
        elif event["event"] == "resume":
            self._resume(event["fingerprints"])
        elif event["event"] == "end":
            self.finished = True

    def _resume(self, fingerprints: dict[str, str]) -> None:
        """Forget failures and edited cases, so that they are measured again."""
        edited = {c for c, now in fingerprints.items() if not same_work(self.fingerprints[c], now)}
        self.fingerprints |= fingerprints
        self.cells = {cell: e for cell, e in self.cells.items() if e["status"] != Status.FAILED}
        self.cases = {
            pair: event
            for pair, event in self.cases.items()
            if event["status"] != Status.FAILED and pair[1] not in edited
        }
        for pair in [pair for pair in self.blocks if pair[1] in edited]:
            del self.blocks[pair]
        self.bisections = []
        self.finished = False

    @property
    def outcomes(self) -> list[CellEvent | CaseEvent]:
        return [*self.cells.values(), *self.cases.values()]

    @property
    def has_failures(self) -> bool:
        return any(event["status"] == Status.FAILED for event in self.outcomes)

    def cell_outcome(self, cell: str) -> CellOutcome:
        return self.cells.get(cell, _NOT_PROVED)

    def cell_status(self, cell: str) -> Outcome:
        outcome = self.cell_outcome(cell)
        return Outcome(outcome["status"], outcome.get("reason"))

    def case_status(self, cell: str, case: str) -> Outcome:
        """Return the status of a case. What a cell measured before it failed still counts."""
        status, reason = self.cell_status(cell)
        event = self.cases.get((cell, case))
        if event and status != Status.MISMATCH:
            return Outcome(event["status"], event.get("reason"))
        if status == Status.OK:
            return Outcome(Status.SKIPPED, "the run ended before this case")
        return Outcome(status if status == Status.FAILED else Status.SKIPPED, reason)

    def works(self, cell: str, case: str) -> bool:
        return self.case_status(cell, case).status == Status.OK

    def cells_with(self, case: str, formers: bool = False) -> list[str]:
        """Return the cells in which a case works, and on request their former selves too."""
        cells = self.plan.cells + self.plan.formers if formers else self.plan.cells
        return [cell.id for cell in cells if self.works(cell.id, case)]

    def against(self, case: str) -> str:
        """Return the baseline or, if the case does not work there, the first cell where it does."""
        working = self.cells_with(case)
        return working[0] if working and self.plan.baseline not in working else self.plan.baseline

    def timed_as(self, pair: Pair) -> Pair:
        """Return the pair whose blocks give this pair's time: itself, unless it shares them."""
        other = self.cases[pair].get("timed_in") if pair in self.cases else None
        if other and not self.blocks.get(pair):
            found = self.cases.get((other, pair[1]))
            usable = found and found["status"] == self.cell_status(other).status == Status.OK
            if found and usable and found.get("code") == self.cases[pair].get("code"):
                return self.timed_as((other, pair[1]))
        return pair

    def stages(self, pair: Pair, beside: str = "") -> list[StageOutput]:
        """Return a case's output, as it was on the machine that measured the cell `beside`."""
        return self.stages_beside.get((pair, beside)) or self.cases[pair].get("stages", [])

    def blob_path(self, sha256: str) -> Path:
        return self.folder / "outputs" / f"{Path(sha256).name}.zlib"

    def blob(self, sha256: str) -> bytes | None:
        """Return the bytes of an array, or None if the run was copied without its outputs."""
        try:
            return zlib.decompress(self.blob_path(sha256).read_bytes())
        except FileNotFoundError:
            return None
        except zlib.error:
            raise DamagedFileError(
                f"{self.blob_path(sha256)} is damaged.", "Delete it to report without its pixels."
            ) from None
