"""Stored runs whose true times and pixels are known."""

import hashlib
import itertools
import random
import zlib

import numpy as np

from harness.analysis.gate.regressions import gated_document
from harness.analysis.run import RunAnalysis
from harness.matrix.cells import Cell
from harness.results.plan import Plan, PlannedCase, PlannedCell
from harness.results.recorder import Recorder

PIL, V2, TENSOR = (f"transforms/{name}/500to224/t1" for name in ("pil", "v2-uint8", "read-image"))
FORK = {"pillow": "pillow-simd==12.1.1.post0", "jpeg": "libjpeg-turbo==3.2.0"}
WHEEL = "py3.11-torch2.13.0-pillow13.0.0-bundled"
IMAGE = np.random.default_rng(0).integers(40, 200, (24, 32, 3), dtype=np.uint8)
HOSTILE = "=SUM(A1) <script>window.injected=1</script>|x|\n# **y** [a](http://b) \x1b[31m@z `c`"


def document(run, threshold=None):
    return gated_document(RunAnalysis(run, threshold))


class Maker:
    """Name the cells, say what each case does in them, then `finish`. The first is the baseline."""

    def __init__(self, folder, rounds=4, turns=4, noise=0.004, engine="docker", **machine):
        self.created, self.seed = "2026-01-01T00:00:00+00:00", 1
        self.folder, self.rounds, self.turns, self.noise = folder, rounds, turns, noise
        self.engine, self.machine = engine, {"cpu": "Test CPU", "cores": 2, **machine}
        self.cells, self.cases, self.events, self.times, self.blobs = [], {}, [], {}, {}

    def cell(self, name, status="ok", reason=None, **axes):
        cell = Cell.of({"pillow": "pillow==12.1.1", **({} if axes else {"env": name}), **axes})
        distribution, _, version = cell.pillow.partition("==")
        releases = {distribution: version}
        self.cells.append(PlannedCell(name, cell.axes, cell.process_variables, releases, releases))
        proof = {
            "python": "3.11.9",
            "distribution": distribution,
            "pillow": version,
            "simd": cell.simd,
            "jpeg": cell.jpeg.replace("==", " "),
        }
        proof = None if status == "failed" else proof
        self.events.append(
            {"event": "cell", "cell": name, "status": status, "reason": reason, "proof": proof}
        )
        return self

    def time(self, cell, case, seconds, decode=0, resize=0, output=None):
        """`decode` and `resize` are the levels that each stage adds to every value."""
        last = IMAGE + np.uint8(decode + resize) if output is None else output
        stages = [self.stage("decode", IMAGE + np.uint8(decode)), self.stage("resize", last)]
        self.times[cell, case] = seconds
        return self.case(cell, case, "ok", stages=stages, peak_bytes=3 << 20)

    def shares(self, cell, case, timed_in):
        """Give a cell the same code and output as another, so that it is not timed."""
        place = {"cell": timed_in, "case": case}
        event = next(event for event in self.events if place.items() <= event.items())
        self.events.append({**event, "cell": cell, "timed_in": timed_in})
        return self

    def prints(self, cell, case, text):
        stage = {"name": "stdout", "arrays": [], "text": text, "text_sha256": text}
        return self.case(cell, case, "ok", stages=[stage], untimed=True)

    def case(self, cell, case, status, **fields):
        self.cases[case] = "500to224/t1" if case in (PIL, V2, TENSOR) else None
        self.events.append(
            {"event": "case", "cell": cell, "case": case, "status": status, **fields}
        )
        return self

    def stage(self, name, array, scale=1.0):
        sha256 = hashlib.sha256(array.tobytes()).hexdigest()
        self.blobs[sha256] = array.tobytes()
        kept = {"sha256": sha256, "shape": list(array.shape), "kept_as": array.dtype.str}
        arrays = [{**kept, "dtype": str(array.dtype), "scale": scale}]
        return {"name": name, "arrays": arrays, "layout": "channels-last"}

    def finish(self, complete=True, busy=0.0, groups=None):
        """`groups` lists the cells that take their turns together. The machine's speed drifts."""
        cases = [PlannedCase(*item) for item in self.cases.items()]
        plan = Plan(
            *(self.created, "0", self.engine, self.cells[0].id, self.cells, cases),
            *(0.05, 2, 0, self.machine),
        )
        recorder, draw = Recorder.begin(self.folder, plan, {}), random.Random(self.seed)
        for event in self.events:
            recorder.record(event)
        for sha256, data in self.blobs.items():
            recorder.keep_blob(sha256, zlib.compress(data))
        for number in range(self.rounds):
            for group, cells in enumerate(groups or [{cell.id for cell in self.cells}]):
                drift = draw.uniform(1, 1.5)
                for (cell, case), seconds in self.times.items():
                    spent = seconds * drift * draw.lognormvariate(0, self.noise)
                    place = {"cell": cell, "case": case, "round": number, "group": group}
                    for turn in range(self.turns if cell in cells else 0):
                        wall = 5 * spent * draw.lognormvariate(0, self.noise)
                        recorder.record(_block(turn, wall) | place)
            recorder.record({"event": "round", "round": number, "seconds": 1, "busy": busy})
        if complete:
            recorder.record({"event": "end"})
        return recorder.run


def _block(turn, wall):
    stages = {"decode": wall / 4, "resize": wall * 0.75}
    totals = {"wall": wall, "cpu": wall, "calls": 5, "faults": 35, "serial": True}
    return {"event": "block", "turn": turn, **totals, "stages": stages}


def typical(folder, **options):
    """The fork wins within the tolerance, a twin ties, and the fastest of all changes pixels."""
    maker = Maker(folder, **options).cell("base").cell("fork", **FORK)
    maker.cell("twin", **FORK, env="twin").cell("ijg", jpeg="ijg==9e")
    for cell, seconds, resize in (("base", 0.010, 0), ("fork", 0.006, 1), ("twin", 0.0061, 1)):
        maker.time(cell, PIL, seconds, resize=resize)
        maker.time(cell, TENSOR, 0.003 if cell == "base" else 0.004, resize=30)
        maker.time(cell, "shards/stream-pil", 0.002)
    maker.time("ijg", PIL, 0.02, decode=9).time("ijg", TENSOR, 0.004, resize=30)
    return maker.time("ijg", "shards/stream-pil", 0.0005, decode=9)


def hostile(folder):
    """Every name and message that a user controls holds markup."""
    maker = Maker(folder, cpu=HOSTILE).cell("base").cell(HOSTILE, env=HOSTILE)
    maker.cell("broken", "failed", HOSTILE).cell("wide" + "宽" * 90)
    for cell, seconds in (("base", 0.01), (HOSTILE, 0.005), ("wide" + "宽" * 90, 0.01)):
        maker.time(cell, HOSTILE, seconds, resize=int(cell != "base"))
    return maker.case("base", "script/b", "failed", reason=f"-{HOSTILE}", details=HOSTILE).finish()


def default_matrix(folder, fork, v2):
    """Make the default cells, as noisy as real ones. `fork` and `v2` are shares of PIL's time."""
    maker = Maker(folder, rounds=6, turns=1, noise=0.012)
    maker.cell(WHEEL, torch="2.13.0", pillow="pillow==13.0.0").time(WHEEL, PIL, 0.004)
    maker.events[0]["proof"]["jpeg"] = "libjpeg-turbo 3.2.0"
    maker.time(WHEEL, V2, 0.004 * v2, resize=1)
    pillows = {"plain": ("pillow==12.1.1", 1), "simd": (FORK["pillow"], fork)}
    for torch, name, turbo in itertools.product(("2.1.2", "2.13.0"), pillows, ("2.1.4", "3.2.0")):
        cell, (pillow, share) = f"{torch}-{name}-{turbo}", pillows[name]
        maker.cell(cell, torch=torch, pillow=pillow, jpeg=f"libjpeg-turbo=={turbo}")
        maker.time(cell, PIL, 0.004 * share, resize=int(name == "simd"))
        if cell == "2.1.2-plain-2.1.4":
            maker.time(cell, V2, 0.005, resize=1)
        else:
            maker.shares(cell, V2, WHEEL if torch == "2.13.0" else "2.1.2-plain-2.1.4")
    maker.cell("ijg", torch="2.13.0", jpeg="ijg==9e").time("ijg", PIL, 0.0064, decode=17)
    return maker.shares("ijg", V2, WHEEL)
