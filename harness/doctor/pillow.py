"""Checks of Pillow itself: who owns `PIL`, and how the fork was built."""

import shlex
from collections.abc import Iterator

from harness.doctor.findings import Finding, Note, Problem
from harness.doctor.trials import PILLOW, Examination

FORK = "pillow-simd"


def pip(found: Examination) -> str:
    return f"{shlex.quote(found.survey['executable'])} -m pip"


def build_fork(found: Examination) -> str:
    """pip's wheel cache ignores compiler flags, so it would hand back the last build."""
    flags = 'CC="cc -mavx2" ' if found.survey["avx2"] else ""
    pins = (f"{FORK}=={d['version']}" for d in found.survey["distributions"] if d["name"] == FORK)
    return f"{flags}{pip(found)} install --force-reinstall --no-cache-dir {next(pins, FORK)}"


def check_pillow(found: Examination) -> Iterator[Finding]:
    if PILLOW in found.main.absent:
        yield _missing(found)
        return
    yield from _ownership(found)
    proof = found.main.proof
    if proof.get("distribution") != FORK or proof.get("simd") in (None, "avx2"):
        return
    if found.survey["avx2"]:
        has = "only SSE4" if proof["simd"] == "sse4" else "no SIMD"
        yield Problem(
            "no-avx2",
            f"Pillow-SIMD's resize code holds {has} instructions, and this CPU has AVX2.",
            f"Build it for AVX2, if every machine that will run it has that:\n{build_fork(found)}",
        )
    elif found.survey["avx2"] is None:
        yield Note("unchecked", "Pillow-SIMD lacks AVX2. Whether the CPU has it could not be read.")


def _missing(found: Examination) -> Problem:
    listed = " and ".join(d["name"] for d in found.survey["distributions"])
    if listed:
        return Problem(
            "pillow-missing",
            f"{listed} is listed as installed, but PIL is gone. Pillow and Pillow-SIMD share "
            "their files, so removing one removes those of the other.",
            f"Install it again:\n{_reinstall(found)}",
        )
    return Problem(
        "pillow-missing",
        f"{found.survey['executable']} has no Pillow.",
        "If you train with another interpreter, name it with --python. Otherwise:\n"
        f"{pip(found)} install pillow",
    )


def _reinstall(found: Examination) -> str:
    if any(d["name"] == FORK for d in found.survey["distributions"]):
        return build_fork(found)
    return f"{pip(found)} install --force-reinstall pillow"


def _ownership(found: Examination) -> Iterator[Finding]:
    installed, proof = found.survey["distributions"], found.main.proof
    fork = next((d for d in installed if d["name"] == FORK), None)
    if fork is None:
        return
    plain = [d for d in installed if d["name"] != FORK]
    beside = [d for d in plain if d["folder"] == fork["folder"]]
    version = proof.get("pillow")
    folder = proof.get("pillow_file", "").rpartition("/PIL/")[0]
    if beside:
        runs = f"the code that runs is {proof.get('distribution') or 'PIL'} {version}"
        message = (
            f"pillow {beside[0]['version']} and {FORK} {fork['version']} are both installed in "
            f"{fork['folder']}, where they share PIL: {runs if version else 'it does not load'}."
        )
    elif version and proof.get("distribution") != FORK:
        how = "has overwritten it" if folder == fork["folder"] else f"in {folder} hides it"
        message = f"{FORK} {fork['version']} is in {fork['folder']}, but Pillow {version} {how}."
    else:
        return
    yield Problem(
        "pillow-overwritten",
        message,
        "Remove both, and install one. Whatever requires pillow, as torchvision does, brings "
        "it back, so install the fork last:\n"
        f"{pip(found)} uninstall -y pillow {FORK}\n{build_fork(found)}",
    )
