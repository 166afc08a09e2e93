"""Stored runs of any size, with the blocks, stages and outputs that real ones have."""

import hashlib
import itertools
import random
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness.matrix.cells import Cell
from harness.probe.protocol.outputs import ArrayInfo, StageOutput
from harness.results.events import BlockEvent, CaseEvent, CellEvent
from harness.results.kinds import Status
from harness.results.plan import Machine, Plan, PlannedCase, PlannedCell
from harness.results.recorder import Recorder
from harness.results.run import Run

ROUNDS, TURNS, GROUP, FAMILY = 3, 16, 23, 5
STAGES = {"decode": 0.4, "resize": 0.5, "normalize": 0.1}
SHAPE = [3, 224, 224]
PILLOWS = 5


def created(night: int) -> str:
    return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=night)).isoformat()


def planned_cells(count: int) -> list[PlannedCell]:
    """A product of three axes, each cell with as many packages as a stack has."""
    packages = {f"library{number}": "1.0" for number in range(80)}
    cells = []
    for env, torch, pillow in itertools.islice(
        itertools.product(range(count), range(4), range(PILLOWS)), count
    ):
        axes = {"torch": f"2.{torch}.0", "pillow": f"pillow==9.{pillow}.0", "env": f"e{env}"}
        cell, releases = Cell.of(axes), {"pillow": f"9.{pillow}.0", "torch": axes["torch"]}
        cells.append(PlannedCell(cell.id, cell.axes, cell.process_variables, packages, releases))
    return cells


def write_run(folder: Path, cell_count: int, case_count: int) -> Run:
    draw, cells = random.Random(0), planned_cells(cell_count)
    cases = [
        PlannedCase(f"transforms/p{n}/f{n // FAMILY}", f"f{n // FAMILY}") for n in range(case_count)
    ]
    machine: Machine = {"id": "0", "cpu": "made up", "cores": 2}
    plan = Plan(created(0), "0", "docker", cells[0].id, cells, cases, 0.05, 2, 0, machine)
    with Recorder.begin(folder, plan, {}) as recorder:
        outputs = [_stages(recorder, level) for level in range(PILLOWS)]
        for number, cell in enumerate(cells):
            recorder.record(
                CellEvent(event="cell", cell=cell.id, status=Status.OK, proof={"pillow": "9.0.0"})
            )
            for case in cases:
                event = CaseEvent(event="case", cell=cell.id, case=case.id, status=Status.OK)
                recorder.record(
                    event | {"stages": outputs[number % PILLOWS], "peak_bytes": 1 << 20}
                )
        seconds = {(cell.id, case.id): draw.uniform(0.02, 0.04) for cell in cells for case in cases}
        groups = [[cells[0], *cells[n : n + GROUP]] for n in range(1, cell_count, GROUP)]
        for number in range(ROUNDS):
            for (index, group), first in itertools.product(
                enumerate(groups), range(0, case_count, FAMILY)
            ):
                pairs = [(c.id, case.id) for c in group for case in cases[first : first + FAMILY]]
                for turn in range(TURNS):
                    for cell_id, case_id in draw.sample(pairs, len(pairs)):
                        wall = seconds[cell_id, case_id] * draw.lognormvariate(0, 0.03)
                        recorder.record(_block(cell_id, case_id, (number, index, turn), wall))
            recorder.record({"event": "round", "round": number, "seconds": 1, "busy": 0})
        recorder.record({"event": "end"})
    return recorder.run


def _block(cell: str, case: str, place: tuple[int, int, int], wall: float) -> BlockEvent:
    return {
        "event": "block",
        "cell": cell,
        "case": case,
        "round": place[0],
        "group": place[1],
        "turn": place[2],
        "wall": wall,
        "cpu": wall,
        "faults": 0,
        "serial": True,
        "calls": 10,
        "stages": {name: share * wall for name, share in STAGES.items()},
    }


def _stages(recorder: Recorder, level: int) -> list[StageOutput]:
    stages: list[StageOutput] = []
    for name in STAGES:
        arrays = []
        for image in range(5):
            noise = random.Random(f"{name}{image}").randbytes(SHAPE[0] * SHAPE[1] * SHAPE[2])
            data = noise.translate(bytes(value // 2 + level for value in range(256)))
            sha256 = hashlib.sha256(data).hexdigest()
            recorder.keep_blob(sha256, zlib.compress(data, 1))
            arrays.append(
                ArrayInfo(sha256=sha256, shape=SHAPE, kept_as="|u1", dtype="uint8", scale=1)
            )
        stages.append({"name": name, "arrays": arrays, "layout": "contiguous"})
    return stages
