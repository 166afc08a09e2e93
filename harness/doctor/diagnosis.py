"""Inspect an environment, and return what it loads and its problems as one report."""

import os
import shlex
from collections.abc import Iterator, Sequence

from harness.analysis.document.build import loaded
from harness.doctor.findings import DoctorReport, Finding, Note, Problem
from harness.doctor.imports import check_imports
from harness.doctor.interpreter import Interpreter, choose_interpreter
from harness.doctor.jpeg import check_jpeg
from harness.doctor.pairing import check_pairing
from harness.doctor.pillow import check_pillow
from harness.doctor.trials import Environment, inspect
from harness.errors import Error
from harness.probe.protocol import DECODE
from harness.progress import Progress

_CHECKS = (check_pillow, check_jpeg, check_imports, check_pairing)


def diagnose(
    python: str | None,
    image: str | None,
    imports: Sequence[str],
    timeout: float,
    progress: Progress,
) -> DoctorReport:
    if not hasattr(os, "fork"):
        raise Error("doctor does not run on Windows.", "Run it in WSL 2.")
    interpreter = choose_interpreter(python, image, timeout)
    env, libraries = None, loaded({})
    if not interpreter.startup_error:
        with progress.task(f"Inspecting {interpreter.target.name}"):
            env = inspect(interpreter.target, imports, timeout)
        libraries = loaded({**env.main.proof, "python": env.survey["python"]})
        libraries["decode_error"] = env.main.error(DECODE)
    findings = list(_findings(interpreter, env))
    return DoctorReport(
        image=image,
        executable=env.survey["executable"] if env else None,
        variables=env.survey["variables"] if env else {},
        loaded=libraries,
        problems=[finding for finding in findings if isinstance(finding, Problem)],
        notes=[finding for finding in findings if isinstance(finding, Note)],
    )


def _findings(interpreter: Interpreter, env: Environment | None) -> Iterator[Finding]:
    if env:
        yield from (finding for check in _CHECKS for finding in check(env))
    else:
        yield Problem(
            "startup-fails",
            f"Python starts only with -E -S. Without them it {interpreter.startup_error}",
            "Look at PYTHONHOME and PYTHONPATH, at sitecustomize.py, and at the .pth files in "
            "site-packages. `python -v -c pass` shows how far it gets.",
        )
    if interpreter.entrypoint:
        yield Note(
            "unchecked",
            f"The image's entrypoint ({shlex.join(interpreter.entrypoint)}) was not run. If it "
            "activates an environment, name that environment's interpreter with --python.",
        )
