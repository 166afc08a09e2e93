"""Check that each import works, and that the order of imports changes nothing."""

from collections.abc import Iterator

from harness.commands.doctor.findings import DoctorFinding, Fix, Note, Problem
from harness.commands.doctor.jpeg import hidden_error_note
from harness.commands.doctor.packages import needs_numpy_1
from harness.commands.doctor.pairing import torchvision_mismatch
from harness.commands.doctor.pillow import build_fork
from harness.commands.doctor.trials import (
    LIBRARIES,
    PILLOW,
    TORCH,
    TORCHVISION,
    ImportTrial,
    Inspection,
    TrialAction,
)
from harness.probe.protocol.checkup import DECODE, TORCHVISION_DECODE
from harness.probe.protocol.failures import FailureKind

_DISTRIBUTIONS = {PILLOW: "pillow", "cv2": "opencv-python-headless"}
_LINKER_ERROR = "cannot open shared object file"
_LIBJPEGS = (
    ("Pillow loads", "jpeg", "jpeg_file"),
    ("torchvision loads", "torchvision_jpeg", "torchvision_jpeg_file"),
)


def check_imports(env: Inspection) -> Iterator[DoctorFinding]:
    main = env.main
    for module in LIBRARIES:
        # Report the cause instead, if it is the import order or a wrong torchvision.
        elsewhere = any(module in trial.passed for trial in env.others)
        explained = elsewhere or (module == TORCHVISION and torchvision_mismatch(env))
        if module in main.failed and not explained:
            yield from _import_failure(env, main, module)
    for trial in env.others:
        if trial.order[0] in trial.failed and trial.order[0] not in LIBRARIES:
            yield from _import_failure(env, trial, trial.order[0])
        elif problem := _order(main, trial):
            yield problem
    if error := main.error(TORCHVISION_DECODE):
        yield Problem(
            "decode-fails",
            f"torchvision.io cannot decode a valid JPEG: {error}",
            _reinstall(env, TORCHVISION),
            main.details(TORCHVISION_DECODE),
        )
    if TORCH in main.absent:
        yield Note("unchecked", "torch is not installed, so it was not checked.")
    elif TORCHVISION not in {*main.passed, *main.failed, *main.absent}:
        yield Note("unchecked", "torchvision was not checked: it needs Pillow, NumPy and torch.")


def _import_failure(env: Inspection, trial: ImportTrial, module: str) -> Iterator[Problem]:
    failure, fix = trial.failed[module], _reinstall(env, module)
    if needs_numpy_1(env, failure):
        return  # `check_packages` reports the cause.
    first = ""
    if failure.kind is FailureKind.HUNG:
        first = "If the disk or the machine is only slow, raise --timeout. Otherwise: "
    elif failure.signal == "SIGILL":
        first = "It was built for instructions that this CPU lacks. "
    elif failure.kind is FailureKind.MISSING_MODULE or _LINKER_ERROR in failure.reason:
        first = "Install the missing library or module. Or: "
    message = f"`import {module}` fails: {failure.reason}"
    yield Problem("import-fails", message, Fix(first + fix.advice, fix.commands), failure.details)


def _reinstall(env: Inspection, module: str) -> Fix:
    top = module.partition(".")[0]
    name = _DISTRIBUTIONS.get(module, top)
    variables = [each for each in env.survey["variables"] if each.startswith(("LD_", "PYTHON"))]
    first = f"First try without {' and '.join(variables)}. " if variables else ""
    if declared := env.survey["declared"].get(name):
        name += f"=={declared['version']}"
    elif env.installation and (owner := env.installation["owners"].get(top)):
        name = f"{owner['name']}=={owner['version']}"
    elif module not in LIBRARIES:
        # On PyPI, the name of the user's own module belongs to a stranger.
        return Fix(f"{first}No installed package owns {top}, so mend it where it comes from.")
    command = f"{env.pip} install --force-reinstall --no-deps {name}"
    if module == PILLOW and env.fork:
        command = build_fork(env)
    return Fix(f"{first}Install it again:", [command])


def _order(main: ImportTrial, other: ImportTrial) -> Problem | None:
    before = [m for m in other.order[:-1] if other.tried(m)]
    differences = list(_differences(main, other))
    if not before or not differences:
        return None
    names = " and ".join(before)
    message = "; ".join(
        f"{what} {first} when PIL is imported first, and {last} after {names}"
        for what, first, last in differences
    )
    steps = main.failed.keys() | other.failed.keys() | {DECODE}
    worse_first = any(
        main.error(step) and step in other.passed and not other.error(step) for step in steps
    )
    order = f"{names} before PIL.Image" if worse_first else f"PIL.Image before {names}"
    failing = main if worse_first else other
    return Problem(
        "import-order",
        f"The order of imports matters: {message}.{hidden_error_note(failing)}",
        Fix(
            f"Import {order}, at the top of your entry script. To fix it for good, install them "
            "from one source, so that they agree on their shared libraries."
        ),
        next(map(failing.details, failing.failed), None),
    )


def _differences(main: ImportTrial, other: ImportTrial) -> Iterator[tuple[str, str, str]]:
    """Yield what differs, its state with Pillow first, and its state with Pillow last."""
    for what, key, file in _LIBJPEGS:
        first, last = main.proof.get(key), other.proof.get(key)
        if first and last and first != last:
            yield what, str(first), f"{last} ({other.proof.get(file)})"
    steps: dict[TrialAction, str] = {module: f"`import {module}`" for module in LIBRARIES}
    steps |= {DECODE: "decoding with Pillow", TORCHVISION_DECODE: "decoding with torchvision"}
    for step, what in steps.items():
        errors = main.error(step), other.error(step)
        if main.tried(step) and other.tried(step) and bool(errors[0]) != bool(errors[1]):
            first, last = (f"fails ({error})" if error else "works" for error in errors)
            yield what, first, last
