"""Find the interpreter to inspect, and check that the probe can run on it."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.engines.python_check import TooOldError, check_python
from harness.engines.target import Target
from harness.errors import BuildError, InputError


@dataclass(frozen=True)
class Interpreter:
    target: Target
    entrypoint: Sequence[str]
    # How it fails, if it starts only without its site packages and PYTHON variables.
    startup_error: str | None


def choose_interpreter(python: str | None, image: str | None, timeout: float) -> Interpreter:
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
            problem = check_python(target, [], timeout)
            if problem is None or check_python(target, ["-E", "-S"], timeout) is None:
                return Interpreter(target, entrypoint, problem)
            reasons.append(f"it {problem}")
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
