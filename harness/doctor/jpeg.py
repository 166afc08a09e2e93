"""Checks of the libjpeg that Pillow loads, and of decoding with it."""

from collections.abc import Iterator
from itertools import takewhile

from harness.doctor.findings import Finding, Note, Problem
from harness.doctor.pillow import FORK, build_fork, pip
from harness.doctor.trials import PILLOW, Examination, Trial
from harness.measure.worker import Reply

_SYSTEM = ("/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/")


def check_jpeg(found: Examination) -> Iterator[Finding]:
    trial = found.main
    if PILLOW not in trial.passed:
        return
    proof = trial.proof
    mismatch = list(_headers(found, proof)) if proof.get("jpeg") else []
    yield from mismatch
    if error := trial.error("decode"):
        caused = any(isinstance(finding, Problem) for finding in mismatch)
        yield Problem(
            "decode-fails",
            f"Pillow cannot decode and resize a sound JPEG: {error}.{hidden_by_remedy(trial)}",
            "Mend the libjpeg, as above." if caused else _rebuild(found, error),
            trial.failed.get("decode", {}).get("details"),
        )
    if proof.get("jpeg"):
        yield from _simd(found, proof)
    elif "jpeg" not in proof:
        why = trial.error("prove") or proof["errors"].get("pillow")
        what = "its SIMD" if "simd" in proof else "its SIMD, or Pillow's own"
        yield Note(
            "unchecked",
            f"Not checked: which libjpeg Pillow loads, its headers, {what}. That takes Linux's "
            f"/proc and ELF files ({why}).",
        )
    elif not error:
        yield Note("unchecked", "Pillow's libjpeg is of no known kind, so it was not checked.")


def hidden_by_remedy(trial: Trial) -> str:
    """A sentence on what LOAD_TRUNCATED_IMAGES did in this very trial, if it hid the error."""
    decode = trial.passed.get("decode", {})
    if not decode.get("hidden_as"):
        return ""
    outcome = f"the same JPEG decodes to a {decode['hidden_as']} image, with no error."
    if decode["tolerant"]:
        return f" Something here sets ImageFile.LOAD_TRUNCATED_IMAGES, and with that {outcome}"
    return f" Do not set ImageFile.LOAD_TRUNCATED_IMAGES: with it, {outcome}"


def _headers(found: Examination, proof: Reply) -> Iterator[Finding]:
    headers, library = proof["jpeg_headers"], proof["jpeg"]
    if headers is None:
        yield Note("unchecked", "This Pillow does not tell which headers it was compiled with.")
        return
    # mozjpeg's headers call themselves libjpeg-turbo, and IJG's tell no letter.
    flavour, _, version = library.replace("mozjpeg", "libjpeg-turbo").partition(" ")
    major = "".join(takewhile(str.isdigit, version)) if flavour == "ijg" else version
    if headers in (flavour, f"{flavour} {major}"):
        return
    message = (
        f"Pillow was compiled with the headers of {headers}, and loads {library} "
        f"from {proof['jpeg_file']}."
    )
    if (
        headers.startswith(flavour)
        and _is_packaged(found, proof)
        and not found.main.error("decode")
    ):
        yield Note("jpeg-updated", f"{message} One package manager supplied both, as a fit pair.")
    else:
        yield Problem(
            "jpeg-mismatch",
            f"{message} PIL.features reports the headers, and not the library.",
            _unload(found, proof) or _rebuild(found),
        )


def _is_packaged(found: Examination, proof: Reply) -> bool:
    """conda and Linux distributions update a library under its users, where its ABI allows."""
    files, survey = (proof["pillow_file"], proof["jpeg_file"]), found.survey
    folder = files[0].rpartition("/PIL/")[0]
    installer = next((d["installer"] for d in survey["distributions"] if d["folder"] == folder), "")
    if installer == "conda" or (
        proof["distribution"] != FORK and proof["pillow"] in survey["conda_pillow"]
    ):
        return all(file.startswith(f"{survey['base_prefix']}/") for file in files)
    return installer not in ("pip", "uv") and all(file.startswith(_SYSTEM) for file in files)


def _unload(found: Examination, proof: Reply) -> str | None:
    """The cure, if a variable brings the library in."""
    variables = found.survey["variables"]
    if "jpeg" in variables.get("LD_PRELOAD", "").lower():
        return f"Take the libjpeg out of LD_PRELOAD, which is {variables['LD_PRELOAD']}"
    folder = proof["jpeg_file"].rpartition("/")[0]
    if folder in variables.get("LD_LIBRARY_PATH", "").split(":"):
        return f"Take {folder} out of LD_LIBRARY_PATH."
    return None


def _rebuild(found: Examination, error: str = "") -> str:
    if found.main.proof.get("distribution") == FORK:
        if "SIGILL" in error:
            return f"It has instructions that this CPU lacks. Build it here:\n{build_fork(found)}"
        return (
            "Leave libjpeg-turbo as the environment's only libjpeg, with its headers (in conda it "
            f"must replace the package `jpeg`), and build the fork again:\n{build_fork(found)}"
        )
    return (
        "Install a current wheel, which brings its own libjpeg-turbo:\n"
        f"{pip(found)} install --upgrade --force-reinstall --only-binary :all: pillow"
    )


def _simd(found: Examination, proof: Reply) -> Iterator[Problem]:
    library = f"{proof['jpeg']} ({proof['jpeg_file']})"
    if not proof["jpeg_simd"]:
        why = "has no SIMD code" if proof["jpeg"].startswith("ijg") else "was built without SIMD"
        yield Problem(
            "jpeg-no-simd",
            f"Pillow's libjpeg, {library}, {why}, so it decodes more slowly than it could.",
            _unload(found, proof) or _rebuild(found),
        )
    elif found.survey["variables"].get("JSIMD_FORCENONE") == "1":
        yield Problem(
            "jpeg-no-simd",
            f"JSIMD_FORCENONE=1 turns off the SIMD code of {library}.",
            "Unset JSIMD_FORCENONE. The pixels stay the same.",
        )
