"""Prove a cell: ask it what it loaded, and compare that with what it should have loaded."""

import json
from pathlib import Path

from harness.engines.probe import ProbeEndedError
from harness.measure.expectations import judge, varied_packages
from harness.measure.worker import START_SECONDS, Runtime, Worker
from harness.packages.cache import Cache, digest, file_sha256, write_atomically
from harness.probe.protocol.failures import Failure
from harness.probe.protocol.proof import FOREIGN, PROVE, Proof
from harness.results.events import CellOutcome
from harness.shipped import PACKAGE

_SOURCES = (
    "probe/proof/cuda.py",
    "probe/proof/libraries.py",
    "probe/proof/origins.py",
    "probe/formats/elf.py",
    "platforms.py",
)


def prove(worker: Worker, cache: Cache) -> CellOutcome:
    """Take a new proof. Store the first one in which every library loads."""
    worker.fork("proof")
    try:
        proof = worker.ask("proof", PROVE, [], START_SECONDS)
        if packages := varied_packages(worker.runtime.expected):
            proof["foreign"] = worker.ask("proof", FOREIGN, packages, START_SECONDS)
    except Failure as failure:
        cause = f"loading its libraries {failure.reason}"
        raise ProbeEndedError(cause, failure.details[-1000:]) from None
    worker.end_children()
    if not proof["errors"] and not stored_proof(worker.runtime, cache):
        write_atomically(_path(worker.runtime, cache), json.dumps(proof).encode(), durable=False)
    return _outcome(worker.runtime, proof)


def stored_proof(runtime: Runtime, cache: Cache) -> CellOutcome | None:
    """Return an earlier proof of the same image with the same variables."""
    try:
        return _outcome(runtime, json.loads(_path(runtime, cache).read_bytes()))
    except (FileNotFoundError, ValueError):
        return None


def _path(runtime: Runtime, cache: Cache) -> Path:
    probe = [file_sha256(PACKAGE / name) for name in _SOURCES]
    asked = dict(runtime.variables), varied_packages(runtime.expected)
    return cache.folder("proofs") / digest(runtime.target.id, asked, probe)


def _outcome(runtime: Runtime, proof: Proof) -> CellOutcome:
    status, reason = judge(runtime.expected, proof)
    return CellOutcome(status=status, reason=reason, image=runtime.target.name, proof=proof)
