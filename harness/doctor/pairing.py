"""Whether torch, torchvision and NumPy belong together."""

from collections.abc import Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from harness.doctor.findings import Problem
from harness.doctor.pillow import pip
from harness.doctor.trials import NUMPY, TORCH, TORCHVISION, Examination
from harness.packages.files import version_key

_FIRST_FOR_NUMPY_2 = Version("2.3")


def check_pairing(found: Examination) -> Iterator[Problem]:
    trial = found.main
    if problem := torchvision_mismatch(found):
        yield problem
    if error := trial.error("numpy_bridge"):
        torch, numpy = _version(found, TORCH), _version(found, NUMPY)
        too_new = _release(numpy).major >= 2 and _release(torch) < _FIRST_FOR_NUMPY_2
        yield Problem(
            "numpy-mismatch",
            f"torch {torch} cannot exchange arrays with NumPy {numpy}, so ToTensor fails: {error}",
            f"NumPy 2 needs torch 2.3. Upgrade torch, or:\n{pip(found)} install 'numpy<2'"
            if too_new
            else f"Let pip choose a NumPy for this torch:\n{pip(found)} install --upgrade numpy",
            trial.failed["numpy_bridge"]["details"],
        )


def torchvision_mismatch(found: Examination) -> Problem | None:
    """Numbers alone prove nothing, since conda-forge rebuilds a torchvision for later torches."""
    trial = found.main
    torch, vision = _version(found, TORCH), _version(found, TORCHVISION)
    if not torch or not vision or TORCH not in trial.passed:
        return None
    pinned = _broken_pin(found, torch)
    step = next((step for step in (TORCHVISION, "operators") if step in trial.failed), None)
    if not pinned and not step:
        return None
    from harness.packages.locking.resolve import torchvision_series

    series = torchvision_series(str(_release(torch)))
    paired = _release(vision).release[:2] == Version(series).release
    if (
        step == TORCHVISION
        and paired
        and not pinned
        and "torchvision::" not in str(trial.error(step))
    ):
        return None  # Its import fails for a reason of its own.
    facts = [f"it requires torch{pinned}"] if pinned else []
    if step:
        what = "its import fails" if step == TORCHVISION else "its compiled operators fail"
        facts.append(f"{what} with {trial.error(step)}")
    return Problem(
        "torchvision-mismatch",
        f"torchvision {vision} was not built for torch {torch}: {', and '.join(facts)}",
        "Install the two in one command, from one index and for one CUDA version:\n"
        f"{pip(found)} install --force-reinstall "
        f"torch=={_release(torch)} 'torchvision=={series}.*'",
        trial.failed[step]["details"] if step else None,
    )


def _broken_pin(found: Examination, torch: str) -> str | None:
    for text in found.survey["declared"].get(TORCHVISION, {}).get("requires") or ():
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        if requirement.name == TORCH and not requirement.marker:
            # conda-forge's builds add a number of their own, as in 2.1.2.post104.
            spellings = (version_key(torch)[0], _release(torch))
            if not any(requirement.specifier.contains(v, prereleases=True) for v in spellings):
                return str(requirement.specifier)
    return None


def _version(found: Examination, name: str) -> str:
    declared = found.survey["declared"].get(name, {})
    return found.main.proof.get(name) or declared.get("version") or ""


def _release(version: str) -> Version:
    return Version(version_key(version)[0].base_version)
