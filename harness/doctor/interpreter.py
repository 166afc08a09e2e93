"""Find the interpreter to examine, and make sure that it is a Python that the probe runs on."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.engines.python_check import TooOldError, check_python
from harness.engines.target import Target
from harness.errors import BuildError, InputError


@dataclass(frozen=True)
class Patient:
    target: Target
    image: str | None = None
    entrypoint: Sequence[str] = ()
    # How it ends, if it starts only without its site packages and PYTHON variables.
    startup_fault: str | None = None


def find_patient(python: str | None, image: str | None, timeout: float) -> Patient:
    targets: Sequence[Target]
    entrypoint: Sequence[str]
    if image is None:
        from harness.engines.local.interpreter import find_interpreter

        targets, entrypoint = [find_interpreter(python)], ()
    else:
        from harness.engines.docker.user_image import find_pythons

        targets = images = find_pythons(image, python)
        entrypoint = images[0].entrypoint
    reasons = []
    for target in targets:
        try:
            fault = check_python(target, [], timeout)
            if fault is None or check_python(target, ["-E", "-S"], timeout) is None:
                return Patient(target, image, entrypoint, fault)
            reasons.append(f"it {fault}")
        except (BuildError, TooOldError) as error:
            reasons.append(error.cause)
    if image is None:
        raise InputError(
            f"{targets[0].name} does not run as Python 3.8 or newer: {reasons[0]}",
            "Name the interpreter that you train with, as in --python .venv/bin/python.",
        )
    raise InputError(
        f"No Python 3.8 or newer starts in {image}: {reasons[0]}",
        f"Name its interpreter, as in --image {image} --python /opt/conda/bin/python.",
    )
