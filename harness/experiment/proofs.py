"""Prove built cells without measuring them. A proof is reused for as long as its image is."""

from collections.abc import Sequence

from harness.experiment.builder import BuildResult
from harness.measure.pool import WorkerPool
from harness.measure.proofs import prove, stored_proof
from harness.measure.worker import Worker
from harness.packages.cache import Cache
from harness.progress import Progress
from harness.results.events import CellOutcome
from harness.results.kinds import Status


def prove_all(
    built: Sequence[BuildResult], cache: Cache, progress: Progress
) -> dict[str, CellOutcome]:
    """Return each cell's status, reason and proof."""
    outcomes = {b.cell.id: CellOutcome(status=b.status, reason=b.reason) for b in built}
    runtimes = [item.runtime for item in built if item.runtime]
    for runtime in runtimes:
        outcomes[runtime.id]["image"] = runtime.target.name
        outcomes[runtime.id] = stored_proof(runtime, cache) or outcomes[runtime.id]
    unproved = [runtime for runtime in runtimes if "proof" not in outcomes[runtime.id]]
    if not unproved:
        return outcomes

    def failed(cell: str, reason: str) -> None:
        outcomes[cell] |= {"status": Status.FAILED, "reason": reason}

    with (
        progress.task("Proving what each cell loads", len(unproved)) as advance,
        WorkerPool(failed) as pool,
    ):

        def prove_one(worker: Worker) -> None:
            outcomes[worker.runtime.id] = prove(worker, cache)
            pool.dismiss(worker.runtime.id)
            advance(1)

        pool.start(unproved, (), (), prove_one)
    return outcomes
