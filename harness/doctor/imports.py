"""Imports that die, and what depends on their order."""

from collections.abc import Iterator

from harness.doctor.findings import Finding, Note, Problem
from harness.doctor.jpeg import hidden_by_remedy
from harness.doctor.pairing import torchvision_mismatch
from harness.doctor.pillow import FORK, build_fork, pip
from harness.doctor.trials import LIBRARIES, PILLOW, TORCH, TORCHVISION, Examination, Trial

_DISTRIBUTIONS = {PILLOW: "pillow", "cv2": "opencv-python-headless"}


def check_imports(found: Examination) -> Iterator[Finding]:
    main = found.main
    for module in LIBRARIES:
        # Where it loads in another order, or the pair is wrong, that is the finding.
        elsewhere = any(module in trial.passed for trial in found.others)
        explained = elsewhere or (module == TORCHVISION and torchvision_mismatch(found))
        if module in main.failed and not explained:
            yield _dies(found, main, module)
    for trial in found.others:
        if trial.order[0] in trial.failed and trial.order[0] not in LIBRARIES:
            yield _dies(found, trial, trial.order[0])
        elif problem := _order(main, trial):
            yield problem
    if error := main.error("torchvision_decode"):
        yield Problem(
            "decode-fails",
            f"torchvision.io cannot decode a sound JPEG: {error}",
            _reinstall(found, TORCHVISION),
            main.failed["torchvision_decode"]["details"],
        )
    if TORCH in main.absent:
        yield Note("unchecked", "There is no torch here, so nothing about it was checked.")
    elif TORCHVISION not in {*main.passed, *main.failed, *main.absent}:
        yield Note("unchecked", "torchvision was not checked: it needs Pillow, NumPy and torch.")


def _dies(found: Examination, trial: Trial, module: str) -> Problem:
    error = str(trial.error(module))
    cure = _reinstall(found, module)
    if error.startswith("hung"):
        cure = f"If the disk or the machine is only slow, raise --timeout. Otherwise: {cure}"
    elif "SIGILL" in error:
        cure = f"It was built for instructions that this CPU lacks. {cure}"
    elif "cannot open shared object file" in error or "No module named" in error:
        cure = f"Install what it names. Or: {cure}"
    return Problem(
        "import-fails", f"`import {module}` fails: {error}", cure, trial.failed[module]["details"]
    )


def _reinstall(found: Examination, module: str) -> str:
    name = _DISTRIBUTIONS.get(module, module.partition(".")[0])
    version = found.survey["declared"].get(name, {}).get("version")
    command = f"{pip(found)} install --force-reinstall --no-deps {name}"
    command += f"=={version}" if version else ""
    if module == PILLOW and any(d["name"] == FORK for d in found.survey["distributions"]):
        command = build_fork(found)
    variables = [name for name in found.survey["variables"] if name.startswith(("LD_", "PYTHON"))]
    first = f"Try without {' and '.join(variables)}. If that does not help, i" if variables else "I"
    return f"{first}nstall it again:\n{command}"


def _order(main: Trial, other: Trial) -> Problem | None:
    before = [m for m in other.order[:-1] if m in other.passed or m in other.failed]
    differences = list(_differences(main, other))
    if not before or not differences:
        return None
    names = " and ".join(before)
    message = "; ".join(
        f"{what} {first} when PIL is imported first, and {last} after {names}"
        for what, first, last in differences
    )
    steps = main.failed.keys() | other.failed.keys() | {"decode"}
    worse_first = any(
        main.error(step) and step in other.passed and not other.error(step) for step in steps
    )
    order = f"{names} before PIL.Image" if worse_first else f"PIL.Image before {names}"
    culprit = main if worse_first else other
    return Problem(
        "import-order",
        f"The order of imports matters: {message}.{hidden_by_remedy(culprit)}",
        f"Import {order}, at the top of your entry script. For a lasting cure, install them from "
        "one source, so that they agree on their shared libraries.",
        next((reply["details"] for reply in culprit.failed.values()), None),
    )


def _differences(main: Trial, other: Trial) -> Iterator[tuple[str, str, str]]:
    """What differs, how it is with Pillow first, and how with Pillow last."""
    for key, what in (("jpeg", "Pillow loads"), ("torchvision_jpeg", "torchvision loads")):
        first, last = main.proof.get(key), other.proof.get(key)
        if first and last and first != last:
            yield what, first, f"{last} ({other.proof[f'{key}_file']})"
    steps = {module: f"`import {module}`" for module in LIBRARIES}
    steps |= {"decode": "decoding with Pillow", "torchvision_decode": "decoding with torchvision"}
    for step, what in steps.items():
        tried = all(step in trial.passed or step in trial.failed for trial in (main, other))
        errors = main.error(step), other.error(step)
        if tried and bool(errors[0]) != bool(errors[1]):
            first, last = (f"fails ({error})" if error else "works" for error in errors)
            yield what, first, last
