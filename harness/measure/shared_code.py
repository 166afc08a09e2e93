"""Find the cells that run identical code for a case, so that only one of them is timed."""

import contextlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence

from harness.engines.local.existing import ExistingEnvironment
from harness.measure.worker import START_SECONDS, Runtime, Worker
from harness.packages.cache import Cache, digest, file_sha256, write_atomically
from harness.probe.protocol.cases import IDENTIFY, CodeFile, Executed, Identify
from harness.results.events import CaseEvent
from harness.results.kinds import Status
from harness.results.recorder import Recorder
from harness.results.run import ResultKey, Run
from harness.shipped import PACKAGE
from harness.suites import Case


def record_code(
    worker: Worker, recorder: Recorder, traces: Sequence[tuple[Case, Executed]]
) -> None:
    """Record the packages that each case executed, and a digest of its code if it may be shared."""
    runtime, run = worker.runtime, recorder.run
    alone = len(run.plan.cells + run.plan.formers) == 1
    shared = {case.id: own for case, own in traces if not alone and may_share(runtime, case, own)}
    known = _identify(
        worker,
        {path for _, own in traces for path in own["files"]},
        {path for own in shared.values() for path in own["files"]},
    )
    for case, executed in traces:
        files = {path: known[path] for path in executed["files"]}
        event = CaseEvent(event="case", cell=runtime.id, case=case.id, status=Status.OK)
        event["ran"] = sorted({name for file in files.values() for name in file["packages"]})
        event["code"] = code_digest(run, runtime, case.id, files) if case.id in shared else None
        recorder.record(event)


def _identify(
    worker: Worker, files: Collection[str], hashed: Collection[str]
) -> dict[str, CodeFile]:
    """Hashing torch takes seconds, so the hashes are kept for as long as the image is."""
    key = digest(worker.runtime.target.id, file_sha256(PACKAGE / "probe/timing/executed.py"))
    stored = Cache.default().folder("proofs") / key
    known: dict[str, CodeFile] = {}
    with contextlib.suppress(FileNotFoundError, ValueError):
        known = json.loads(stored.read_bytes())
    if new := [path for path in files if path not in known]:
        worker.fork("identify")
        how = Identify(files=new, hashed=[path for path in new if path in hashed])
        known |= worker.ask("identify", IDENTIFY, how, START_SECONDS)
        if how["hashed"]:
            kept = {path: file for path, file in known.items() if file["sha256"]}
            write_atomically(stored, json.dumps(kept).encode(), durable=False)
    return known


def may_share(runtime: Runtime, case: Case, executed: Executed) -> bool:
    """Tell whether a trace is enough to show that two cells run the same code.

    The user's own code may have a rare branch that the trace missed. The user's own image or
    environment may have variables or settings that we do not know.
    """
    is_known = bool(runtime.expected) and not isinstance(runtime.target, ExistingEnvironment)
    return executed["complete"] and case.script is None and is_known


def code_digest(run: Run, runtime: Runtime, case: str, files: Mapping[str, CodeFile]) -> str | None:
    """Identify all that decides a case's time: its code, its variables and its output."""
    hashes = [file["sha256"] for file in files.values()]
    if None in hashes:
        return None
    installed = (run.cells[runtime.id].get("proof") or {}).get("installed", {})
    # TorchScript compiles source that Python never executes, so the versions count too.
    versions = {name: installed.get(name) for file in files.values() for name in file["packages"]}
    variables = sorted(runtime.variables.items())
    output = run.stages((runtime.id, case))
    return digest(sorted(map(str, hashes)), sorted(versions.items()), variables, output)


def choose_shared(run: Run, case: str) -> Iterator[tuple[ResultKey, str]]:
    """Yield each pair that need not be timed, with the cell that is timed in its place."""
    codes = {cell: run.cases[cell, case].get("code") for cell in run.cells_with(case, formers=True)}
    for cell, former in run.plan.moved.items():
        # These two are compared with each other, so they must be timed side by side.
        if codes.get(cell) != codes.get(former):
            codes[cell] = codes[former] = None
    against = run.against(case)
    timed: dict[str, str] = {}
    # Prefer to time the cell that the others are compared with, and then one that has times.
    for cell in sorted(codes, key=lambda c: (c != against, not run.blocks.get((c, case)))):
        pair, code = (cell, case), codes[cell]
        if code and run.timed_as(pair) == pair:
            first = timed.setdefault(code, cell)
            if first != cell and not run.blocks.get(pair):
                yield pair, first
