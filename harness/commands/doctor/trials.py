"""Import the libraries in several orders, each in a fresh interpreter, and record what happens."""

import contextlib
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from uv import find_uv_bin

from harness.engines.target import Target
from harness.errors import Error, InputError
from harness.measure.pool import WorkerPool
from harness.measure.worker import Runtime, Worker
from harness.probe.protocol.checkup import (
    DECODE,
    INSTALLATION,
    LOAD,
    NUMPY_BRIDGE,
    OPERATORS,
    SURVEY,
    TORCHVISION_DECODE,
    DecodeCheck,
    Installation,
    Survey,
)
from harness.probe.protocol.failures import Failure, FailureKind
from harness.probe.protocol.messages import Request
from harness.probe.protocol.proof import PROVE, Proof

FORK = "pillow-simd"
PILLOW, NUMPY, TORCH, TORCHVISION = "PIL.Image", "numpy", "torch", "torchvision"
LIBRARIES = (PILLOW, NUMPY, TORCH, TORCHVISION)
# Like torch, these bring their own libjpeg and are often imported before Pillow.
_ALSO_TRIED = ("cv2",)

# A module to import, or a request to the probe.
TrialAction = str | Request[Any, Any]
# The steps after the imports. Each runs only if those that it needs have passed.
_NEEDS: dict[TrialAction, set[TrialAction]] = {
    DECODE: {PILLOW},
    NUMPY_BRIDGE: {NUMPY, TORCH},
    OPERATORS: {TORCH, TORCHVISION},
    TORCHVISION_DECODE: {TORCH, TORCHVISION, OPERATORS},
    PROVE: set(),
}


@dataclass
class ImportTrial:
    """Holds the results of one order of imports."""

    order: Sequence[str]
    passed: set[TrialAction] = field(default_factory=set)
    failed: dict[TrialAction, Failure] = field(default_factory=dict)
    absent: set[str] = field(default_factory=set)
    decoded: DecodeCheck | None = None
    proof: Proof = field(default_factory=Proof)

    @property
    def has_numpy_2(self) -> bool:
        return not (self.proof.get("numpy") or "1.").startswith("1.")

    def tried(self, step: TrialAction) -> bool:
        return step in self.passed or step in self.failed

    def error(self, step: TrialAction) -> str | None:
        if step in self.failed:
            return self.failed[step].reason
        return self.decoded["error"] if step is DECODE and self.decoded else None

    def details(self, step: TrialAction) -> str | None:
        return self.failed[step].details if step in self.failed else None


class Inspection:
    """Holds what was found. Pillow is imported first in `main`, and last in `others`."""

    def __init__(
        self,
        survey: Survey,
        main: ImportTrial,
        others: Sequence[ImportTrial],
        installation: Installation | None = None,
        is_image: bool = False,
    ) -> None:
        self.survey, self.main, self.others = survey, main, others
        self.installation, self.is_image = installation, is_image
        python = shlex.quote(survey["executable"])
        self.pip = f"{python} -m pip"
        if installation and not installation["has_pip"]:
            # uv makes environments without pip, and takes pip's options.
            uv = "uv" if is_image or shutil.which("uv") else shlex.quote(find_uv_bin())
            self.pip = f"UV_PYTHON={python} {uv} pip"
        self.fork = next((d for d in survey["distributions"] if d["name"] == FORK), None)


def inspect(target: Target, imports: Sequence[str], timeout: float, is_image: bool) -> Inspection:
    """Run the trials in two workers at once, because importing torch is slow."""
    extra = [name for name in dict.fromkeys((*_ALSO_TRIED, *imports)) if name not in LIBRARIES]
    main = ImportTrial(LIBRARIES)
    others = [
        ImportTrial((TORCH, TORCHVISION, PILLOW)),
        *(ImportTrial((name, PILLOW)) for name in extra),
    ]
    surveys: list[Survey] = []
    installation: Installation | None = None
    reasons: list[str] = []

    def work(worker: Worker) -> None:
        nonlocal installation
        try:
            if worker.runtime.id == "main":
                worker.fork("survey", checkup=True)
                surveys.append(worker.ask("survey", SURVEY, None, timeout))
                while not _run(worker, main, timeout):
                    pass
                worker.end_children()
                worker.fork("files", checkup=True)
                with contextlib.suppress(Failure):
                    installation = worker.ask("files", INSTALLATION, main.has_numpy_2, timeout)
            else:
                for trial in others:
                    _run(worker, trial, timeout)
        except Failure as failure:
            reasons.append(failure.reason)

    with WorkerPool(lambda _, reason: reasons.append(reason)) as pool:
        pool.start([Runtime(name, target) for name in ("main", "others")], (), (), work)
    if reasons:
        raise Error(
            f"Could not inspect {target.name}: {reasons[0]}",
            "Check that this Python can run one of your own scripts.",
        )
    for trial in others:
        if trial.order[0] in trial.absent.intersection(imports):
            raise InputError(
                f"{target.name} has no module {trial.order[0]}.",
                "Give --import a name that your code imports, as in --import tensorflow.",
            )
    return Inspection(surveys[0], main, others, installation, is_image)


def _run(worker: Worker, trial: ImportTrial, timeout: float) -> bool:
    """Run the steps that have not failed yet. Return False if one left the process unusable."""
    worker.end_children()
    worker.fork("trial", fresh=True, checkup=True)
    trial.passed, trial.decoded = set(), None
    for step in (*trial.order, *_NEEDS):
        if step in trial.failed or not _is_possible(step, trial):
            continue
        try:
            if step is PROVE:
                left_out = [name for name in LIBRARIES if name not in trial.passed]
                if not trial.decoded:
                    left_out.append(DECODE.name)
                trial.proof = worker.ask("trial", PROVE, left_out, timeout)
            elif step is DECODE:
                trial.decoded = worker.ask("trial", DECODE, None, timeout)
            elif isinstance(step, Request):
                worker.ask("trial", step, None, timeout)
            elif not worker.ask("trial", LOAD, step, timeout):
                trial.absent.add(step)
                if step == trial.order[0] and step != PILLOW:
                    break  # Without its first module, this order shows nothing new.
                continue
            trial.passed.add(step)
        except Failure as failure:
            trial.failed[step] = failure
            survived = failure.kind in (FailureKind.RAISED, FailureKind.MISSING_MODULE)
            if step in trial.order or not survived:
                return False
    return True


def _is_possible(step: TrialAction, trial: ImportTrial) -> bool:
    if step == TORCHVISION:
        # It imports the other three, so it would only repeat their failure.
        return not {PILLOW, NUMPY, TORCH} & trial.failed.keys() and PILLOW not in trial.absent
    return _NEEDS.get(step, set()) <= trial.passed
