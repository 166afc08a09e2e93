"""Prove a cell: ask it what it loaded, and compare that with what it should have loaded."""

from harness.engines.probe import ProbeEndedError
from harness.measure.expectations import judge
from harness.measure.worker import START_SECONDS, Runtime, Worker
from harness.probe.protocol import PROVE, Failure, Proof
from harness.results.events import CellOutcome


def prove(worker: Worker) -> CellOutcome:
    worker.fork("proof")
    try:
        proof = worker.ask("proof", PROVE, [], START_SECONDS)
    except Failure as failure:
        cause = f"loading its libraries {failure.reason}"
        raise ProbeEndedError(cause, failure.details[-1000:]) from None
    worker.end_children()
    return check_proof(worker.runtime, proof)


def check_proof(runtime: Runtime, proof: Proof) -> CellOutcome:
    status, reason = judge(runtime.expected, proof)
    return CellOutcome(status=status, reason=reason, image=runtime.target.name, proof=proof)
