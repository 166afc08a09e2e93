"""Check which package owns `PIL`, and how Pillow-SIMD was built."""

from collections.abc import Iterator

from harness.commands.doctor.findings import DoctorFinding, Fix, Note, Problem
from harness.commands.doctor.trials import FORK, PILLOW, Inspection


def build_fork(env: Inspection) -> str:
    """Return the command that rebuilds Pillow-SIMD. pip's cache would ignore the new flags."""
    flags = 'CC="cc -mavx2" ' if env.survey["avx2"] else ""
    name = f"{FORK}=={env.fork['version']}" if env.fork else FORK
    return f"{flags}{env.pip} install --force-reinstall --no-cache-dir {name}"


def remove_both_and_build_fork(env: Inspection) -> list[str]:
    return [f"{env.pip} uninstall -y pillow {FORK}", build_fork(env)]


def check_pillow(env: Inspection) -> Iterator[DoctorFinding]:
    if PILLOW in env.main.absent:
        yield _missing(env)
        return
    yield from _ownership(env)
    proof = env.main.proof
    if proof.get("distribution") != FORK or proof.get("simd") in (None, "avx2"):
        return
    if env.survey["avx2"]:
        has = "only SSE4" if proof["simd"] == "sse4" else "no SIMD"
        yield Problem(
            "no-avx2",
            f"Pillow-SIMD's resize code has {has} instructions, and this CPU has AVX2.",
            Fix(
                "Build it for AVX2, if every machine that will run it has that:", [build_fork(env)]
            ),
        )
    elif env.survey["avx2"] is None:
        yield Note("unchecked", "Pillow-SIMD lacks AVX2. The CPU's features could not be read.")


def _missing(env: Inspection) -> Problem:
    listed = " and ".join(d["name"] for d in env.survey["distributions"])
    if listed:
        command = build_fork(env) if env.fork else f"{env.pip} install --force-reinstall pillow"
        return Problem(
            "pillow-missing",
            f"{listed} is listed as installed, but PIL is gone. Pillow and Pillow-SIMD share "
            "their files, so removing one removes those of the other.",
            Fix("Install it again:", [command]),
        )
    return Problem(
        "pillow-missing",
        f"{env.survey['executable']} has no Pillow.",
        Fix(
            "If you train with another interpreter, name it with --python. Otherwise:",
            [f"{env.pip} install pillow"],
        ),
    )


def _ownership(env: Inspection) -> Iterator[DoctorFinding]:
    fork, proof = env.fork, env.main.proof
    if fork is None:
        return
    plain = [d for d in env.survey["distributions"] if d["name"] != FORK]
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
        Fix(
            "Remove both, then install one. Install Pillow-SIMD last, because torchvision and "
            "other packages that require pillow install it again:",
            remove_both_and_build_fork(env),
        ),
    )
