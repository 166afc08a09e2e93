"""Examine an environment, and give its proof and its problems as one document."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from harness.analysis.document.build import loaded
from harness.doctor.findings import Finding, Note, Problem
from harness.doctor.imports import check_imports
from harness.doctor.interpreter import Patient, find_patient
from harness.doctor.jpeg import check_jpeg
from harness.doctor.pairing import check_pairing
from harness.doctor.pillow import check_pillow
from harness.doctor.trials import Examination, examine
from harness.errors import Error, InputError
from harness.progress import Progress

_CHECKS = (check_pillow, check_jpeg, check_imports, check_pairing)


def diagnose(
    python: str | None,
    image: str | None,
    imports: Sequence[str],
    timeout: float,
    progress: Progress,
) -> dict[str, Any]:
    if not hasattr(os, "fork"):
        raise Error("doctor does not run on Windows.", "Run it in WSL 2.")
    patient = find_patient(python, image, timeout)
    found = Examination()
    if not patient.startup_fault:
        with progress.task(f"Examining {patient.target.name}"):
            found = examine(patient.target, imports, timeout)
        for trial in found.others:
            if trial.order[0] in trial.absent.intersection(imports):
                raise InputError(
                    f"{patient.target.name} has no module {trial.order[0]}.",
                    "Give --import a name that your code imports, as in --import tensorflow.",
                )
    findings = list(_findings(patient, found))
    return {
        "image": patient.image,
        "executable": found.survey.get("executable"),
        "variables": found.survey.get("variables", {}),
        "loaded": {
            **loaded({"python": found.survey.get("python"), **found.main.proof}),
            "decode_error": found.main.error("decode"),
        },
        "problems": [asdict(f) for f in findings if isinstance(f, Problem)],
        "notes": [asdict(f) for f in findings if isinstance(f, Note)],
    }


def _findings(patient: Patient, found: Examination) -> Iterator[Finding]:
    if patient.startup_fault:
        yield Problem(
            "startup-fails",
            f"Python starts only with -E -S. Without them it {patient.startup_fault}",
            "Look at PYTHONHOME and PYTHONPATH, at sitecustomize.py, and at the .pth files in "
            "site-packages. `python -v -c pass` shows how far it gets.",
        )
    else:
        for check in _CHECKS:
            yield from check(found)
    if patient.entrypoint:
        yield Note(
            "unchecked",
            f"The image's entrypoint ({shlex.join(patient.entrypoint)}) was not run. If it "
            "activates an environment, name that environment's interpreter with --python.",
        )
