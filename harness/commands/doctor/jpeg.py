"""Check the libjpeg that Pillow loads, and that Pillow can decode with it."""

from collections.abc import Iterator
from itertools import takewhile

from harness.commands.doctor.findings import DoctorFinding, Fix, Note, Problem
from harness.commands.doctor.pillow import build_fork
from harness.commands.doctor.trials import FORK, PILLOW, ImportTrial, Inspection
from harness.probe.protocol.checkup import DECODE
from harness.probe.protocol.proof import PROVE, Proof

_SYSTEM = ("/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/")


def check_jpeg(env: Inspection) -> Iterator[DoctorFinding]:
    trial = env.main
    if PILLOW not in trial.passed:
        return
    proof, library = trial.proof, trial.proof.get("jpeg")
    mismatch = list(_headers(env, proof, library)) if library else []
    yield from mismatch
    if error := trial.error(DECODE):
        caused = any(isinstance(finding, Problem) for finding in mismatch)
        crash = trial.failed[DECODE].signal if DECODE in trial.failed else None
        yield Problem(
            "decode-fails",
            f"Pillow cannot decode and resize a valid JPEG: {error}.{hidden_error_note(trial)}",
            Fix("Fix the libjpeg first. See above.") if caused else _rebuild(env, crash),
            trial.details(DECODE),
        )
    if library:
        yield from _simd(env, proof, library)
    elif "jpeg" not in proof:
        why = trial.error(PROVE) or proof["errors"].get("pillow")
        what = "its SIMD" if "simd" in proof else "its SIMD, or Pillow's own"
        yield Note(
            "unchecked",
            f"Not checked: which libjpeg Pillow loads, its headers, {what}. That needs Linux's "
            f"/proc and ELF files ({why}).",
        )
    elif not error:
        yield Note("unchecked", "Pillow's libjpeg is of an unknown kind, so it was not checked.")


def hidden_error_note(trial: ImportTrial) -> str:
    """Return a warning if LOAD_TRUNCATED_IMAGES hid the decoding error in this trial."""
    decode = trial.decoded
    if not decode or not decode["hidden_as"]:
        return ""
    outcome = f"the same JPEG decodes to a {decode['hidden_as']} image, with no error."
    if decode["tolerant"]:
        return f" Something here sets ImageFile.LOAD_TRUNCATED_IMAGES, and with that {outcome}"
    return f" Do not set ImageFile.LOAD_TRUNCATED_IMAGES: with it, {outcome}"


def _headers(env: Inspection, proof: Proof, library: str) -> Iterator[DoctorFinding]:
    headers = proof["jpeg_headers"]
    if headers is None:
        yield Note("unchecked", "This Pillow does not report which headers it was built with.")
        return
    # mozjpeg's headers call themselves libjpeg-turbo, and IJG's omit the version's letter.
    flavour, _, version = library.replace("mozjpeg", "libjpeg-turbo").partition(" ")
    major = "".join(takewhile(str.isdigit, version)) if flavour == "ijg" else version
    if headers in (flavour, f"{flavour} {major}"):
        return
    message = (
        f"Pillow was compiled with the headers of {headers}, and loads {library} "
        f"from {proof['jpeg_file']}."
    )
    if headers.startswith(flavour) and _is_packaged(env, proof) and not env.main.error(DECODE):
        yield Note("jpeg-updated", f"{message} One package manager supplied both, so they match.")
    else:
        yield Problem(
            "jpeg-mismatch",
            f"{message} PIL.features reports the headers, and not the library.",
            _unload(env, proof) or _rebuild(env),
        )


def _is_packaged(env: Inspection, proof: Proof) -> bool:
    """Return whether conda or the system installed both. They update libjpeg compatibly."""
    files, survey = (proof["pillow_file"], proof["jpeg_file"]), env.survey
    folder = files[0].rpartition("/PIL/")[0]
    installer = next((d["installer"] for d in survey["distributions"] if d["folder"] == folder), "")
    if installer == "conda" or (
        proof["distribution"] != FORK and proof["pillow"] in survey["conda_pillow"]
    ):
        return all(file.startswith(f"{survey['base_prefix']}/") for file in files)
    return installer not in ("pip", "uv") and all(file.startswith(_SYSTEM) for file in files)


def _unload(env: Inspection, proof: Proof) -> Fix | None:
    """Return the fix, if an environment variable loads the library."""
    variables = env.survey["variables"]
    if "jpeg" in variables.get("LD_PRELOAD", "").lower():
        return Fix(f"Take the libjpeg out of LD_PRELOAD, which is {variables['LD_PRELOAD']}")
    folder = proof["jpeg_file"].rpartition("/")[0]
    if folder in variables.get("LD_LIBRARY_PATH", "").split(":"):
        return Fix(f"Take {folder} out of LD_LIBRARY_PATH.")
    return None


def _rebuild(env: Inspection, signal: str | None = None) -> Fix:
    if env.main.proof.get("distribution") == FORK:
        if signal == "SIGILL":
            return Fix("It has instructions that this CPU lacks. Build it here:", [build_fork(env)])
        return Fix(
            "Leave libjpeg-turbo as the environment's only libjpeg, with its headers (in conda it "
            "must replace the package `jpeg`), and rebuild Pillow-SIMD:",
            [build_fork(env)],
        )
    return Fix(
        "Install a current wheel, which brings its own libjpeg-turbo:",
        [f"{env.pip} install --upgrade --force-reinstall --only-binary :all: pillow"],
    )


def _simd(env: Inspection, proof: Proof, name: str) -> Iterator[Problem]:
    library = f"{name} ({proof['jpeg_file']})"
    if not proof["jpeg_simd"]:
        why = "has no SIMD code" if name.startswith("ijg") else "was built without SIMD"
        yield Problem(
            "jpeg-no-simd",
            f"Pillow's libjpeg, {library}, {why}, so it decodes more slowly than it could.",
            _unload(env, proof) or _rebuild(env),
        )
    elif env.survey["variables"].get("JSIMD_FORCENONE") == "1":
        yield Problem(
            "jpeg-no-simd",
            f"JSIMD_FORCENONE=1 turns off the SIMD code of {library}.",
            Fix("Unset JSIMD_FORCENONE. The pixels stay the same."),
        )
