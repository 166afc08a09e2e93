"""Prove built cells without measuring them. A proof is reused for as long as its image is."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

from harness.measure.pool import WorkerPool
from harness.measure.proving import check_proof, prove
from harness.measure.worker import Runtime, Worker
from harness.packages.cache import Cache, digest, file_sha256, write_atomically
from harness.progress import Progress
from harness.results.events import CellOutcome
from harness.results.kinds import Status
from harness.runner.builder import BuildResult
from harness.shipped import PACKAGE


def prove_all(
    built: Sequence[BuildResult], cache: Cache, progress: Progress
) -> dict[str, CellOutcome]:
    """Return each cell's status, reason and proof."""
    outcomes = {b.cell.id: CellOutcome(status=b.status, reason=b.reason) for b in built}
    probe = [
        file_sha256(PACKAGE / f"{name}.py") for name in ("probe/proof", "probe/elf", "platforms")
    ]

    def stored(runtime: Runtime) -> Path:
        return cache.folder("proofs") / digest(runtime.target.id, dict(runtime.variables), probe)

    runtimes = [item.runtime for item in built if item.runtime]
    for runtime in runtimes:
        outcomes[runtime.id]["image"] = runtime.target.name
        with contextlib.suppress(FileNotFoundError, ValueError):
            outcomes[runtime.id] |= check_proof(runtime, json.loads(stored(runtime).read_bytes()))
    unproved = [runtime for runtime in runtimes if "proof" not in outcomes[runtime.id]]
    if not unproved:
        return outcomes

    def failed(cell: str, reason: str) -> None:
        outcomes[cell] |= {"status": Status.FAILED, "reason": reason}

    with (
        progress.task("Proving what each cell loads", len(unproved)) as advance,
        WorkerPool(failed) as pool,
    ):

        def prove_and_store(worker: Worker) -> None:
            outcomes[worker.runtime.id] |= (proved := prove(worker))
            if (proof := proved["proof"]) and not proof["errors"]:
                write_atomically(stored(worker.runtime), json.dumps(proof).encode())
            pool.dismiss(worker.runtime.id)
            advance(1)

        pool.start(unproved, (), (), prove_and_store)
    return outcomes
