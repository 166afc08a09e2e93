"""Import the libraries in several orders, each in a fresh interpreter, and record what happens."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.engines.target import Target
from harness.errors import Error
from harness.measure.pool import WorkerPool
from harness.measure.worker import Reply, Runtime, Worker

PILLOW, NUMPY, TORCH, TORCHVISION = LIBRARIES = ("PIL.Image", "numpy", "torch", "torchvision")
# Besides torch, what often comes before Pillow and brings a libjpeg of its own.
USUAL_SUSPECTS = ("cv2",)

# How the worker begins its reason when a process is gone.
_FATAL = ("crashed", "hung", "exited", "ran out")
# A step is a module to import, or one of the probe's. It is left out unless these have passed.
_NEEDS = {
    "decode": (PILLOW,),
    "numpy_bridge": (NUMPY, TORCH),
    "operators": (TORCH, TORCHVISION),
    "torchvision_decode": (TORCH, TORCHVISION, "operators"),
    "prove": (),
}


@dataclass
class Trial:
    order: Sequence[str]
    passed: dict[str, Reply] = field(default_factory=dict)
    # Each has `failed`, which is the reason, and `details`.
    failed: dict[str, Reply] = field(default_factory=dict)
    absent: set[str] = field(default_factory=set)

    @property
    def proof(self) -> Reply:
        return self.passed.get("prove", {})

    def error(self, step: str) -> str | None:
        reply = self.failed.get(step) or self.passed.get(step, {})
        return reply.get("failed") or reply.get("error")


@dataclass
class Examination:
    survey: dict[str, Any] = field(default_factory=dict)
    # Pillow comes first in the main trial, and last in the others.
    main: Trial = field(default_factory=lambda: Trial(LIBRARIES))
    others: list[Trial] = field(default_factory=list)


def examine(target: Target, imports: Sequence[str], timeout: float) -> Examination:
    """Importing torch is most of the time, so the two orders run side by side."""
    suspects = [
        name for name in dict.fromkeys((*USUAL_SUSPECTS, *imports)) if name not in LIBRARIES
    ]
    found = Examination()
    found.others = [Trial((TORCH, TORCHVISION, PILLOW)), *(Trial((s, PILLOW)) for s in suspects)]
    failures: list[str] = []

    def work(worker: Worker) -> None:
        if worker.runtime.id == "main":
            found.survey = worker.fork("survey", _call("survey"), timeout)
            while not _take_steps(worker, found.main, timeout):
                pass
        else:
            for trial in found.others:
                _take_steps(worker, trial, timeout, only_to_compare=True)

    with WorkerPool(lambda _, reason: failures.append(reason)) as pool:
        pool.start([Runtime(name, target) for name in ("main", "others")], (), (), work)
    if reason := next(iter(failures), found.survey.get("failed")):
        raise Error(
            f"Could not examine {target.name}: {reason}",
            "Check that this Python runs a script of your own.",
        )
    return found


def _take_steps(
    worker: Worker, trial: Trial, timeout: float, only_to_compare: bool = False
) -> bool:
    """False if a step spoilt the process. Another try goes on without that step."""
    worker.end_children()
    trial.passed.clear()
    started = False
    for step in (*trial.order, *_NEEDS):
        if step in trial.failed or not _is_possible(step, trial):
            continue
        if step in trial.order:
            call = _call("load", step)
        elif step == "prove":
            call = _call(step, [s for s in (*LIBRARIES, "decode") if s not in trial.passed])
        else:
            call = _call(step)
        if started:
            reply = worker.call("trial", call, timeout)
        else:
            reply, started = worker.fork("trial", call, timeout, fresh=True), True
        if reply.get("absent"):
            trial.absent.add(step)
            if only_to_compare and step == trial.order[0]:
                break
        elif "failed" not in reply:
            trial.passed[step] = reply
        else:
            trial.failed[step] = reply
            if step in trial.order or reply["failed"].startswith(_FATAL):
                return False
    return True


def _is_possible(step: str, trial: Trial) -> bool:
    if step == TORCHVISION:
        # It imports the other three, and would only fail or hang again for their reasons.
        return not {PILLOW, NUMPY, TORCH} & trial.failed.keys() and PILLOW not in trial.absent
    return all(need in trial.passed for need in _NEEDS.get(step, ()))


def _call(step: str, *arguments: object) -> Reply:
    return {"do": "checkup", "step": step, "arguments": arguments}
