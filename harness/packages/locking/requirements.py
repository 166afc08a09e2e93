"""A cell's extra PyPI requirements, solved by uv around what the stack already has."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from uv import find_uv_bin

from harness.errors import ImpossibleError, NoSuchVersionError
from harness.matrix.axes import AXES
from harness.packages.cache import Cache
from harness.packages.files import File, find_version
from harness.packages.indexes.http import unreachable
from harness.packages.indexes.pypi import GLIBC_MINOR, PyPI
from harness.packages.indexes.settings import redact


def check_exists(pypi: PyPI, text: str) -> None:
    requirement = Requirement(text)
    versions = pypi.versions(requirement.name, yanked=True)
    if not versions:
        raise NoSuchVersionError(f"PyPI has no package {requirement.name}.", "Check its name.")
    if not any(requirement.specifier.filter(versions, prereleases=True)):
        for clause in requirement.specifier:
            find_version(requirement.name, clause.version.removesuffix(".*"), versions, "PyPI")
        raise NoSuchVersionError(f"No release fits {text}.", f"The newest is {versions[-1]}.")


def solve(
    pypi: PyPI,
    cache: Cache,
    requirements: Sequence[str],
    python: str,
    stack: Mapping[str, str],
    preferred: Sequence[File] = (),
) -> list[File]:
    """The wheels to lay over a stack that holds these versions."""
    named = {Requirement(text).name for text in requirements}
    # torch is built against the stack's NumPy, so beside it only the user's word may replace that.
    held = [f"numpy=={stack['numpy']}"] if "numpy" not in named else []
    exact = python if python.count(".") == 2 else stack["python"]
    try:
        pins = _compile(pypi, cache, requirements, held, preferred, exact)
    except ImpossibleError:
        if not held or "pytorch" in stack:
            raise
        pins = _compile(pypi, cache, requirements, (), preferred, exact)
    return [
        pypi.wheel(name, version, python)
        for name, _, version in (pin.partition("==") for pin in pins if pin not in held)
    ]


def solve_stack(
    pypi: PyPI, cache: Cache, requirements: Sequence[str], python: str, preferred: Sequence[File]
) -> list[File]:
    """torch's own wheels, with all that they need but Pillow."""
    pins = _compile(pypi, cache, requirements, (), preferred, python, excluded=["pillow"])
    return [pypi.wheel(*pin.partition("==")[::2], python) for pin in pins]


def _compile(
    pypi: PyPI,
    cache: Cache,
    requirements: Sequence[str],
    held: Sequence[str],
    preferred: Sequence[File],
    python: str,
    excluded: Iterable[str] = (*AXES["pillow"].packages, *AXES["torch"].packages),
) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        lists = {"in": requirements, "constraints": held, "excludes": excluded}
        # uv keeps the pins that it finds in its output file, where it can.
        lists["out"] = [f"{file.name}=={file.version}" for file in preferred]
        for name, lines in lists.items():
            Path(folder, f"{name}.txt").write_text("\n".join(lines), encoding="utf-8")
        command = [
            *(find_uv_bin(), "pip", "compile", "in.txt", "--quiet", "--no-config", "--color=never"),
            *("--constraints=constraints.txt", "--excludes=excludes.txt", "--only-binary=:all:"),
            *("--no-header", "--no-annotate", "--no-python-downloads", "--output-file=out.txt"),
            *(["--prerelease=allow"] if pypi.pre else []),
            f"--python-version={python}",
            f"--python-platform=x86_64-manylinux_2_{GLIBC_MINOR}",
            f"--cache-dir={cache.folder('uv')}",
        ]
        done = subprocess.run(
            command, cwd=folder, env=_environment(pypi), capture_output=True, text=True, check=False
        )
        solved = Path(folder, "out.txt").read_text(encoding="utf-8")
    if done.returncode:
        message = " ".join(redact(done.stderr).translate(dict.fromkeys(map(ord, "×╰─▶│"))).split())  # noqa: RUF001
        if "No solution found" in message:
            raise ImpossibleError(f"the packages do not fit Python {python}: {message}")
        raise unreachable("the packages' metadata", message)
    return [line.split()[0] for line in solved.splitlines() if "==" in line]


def _environment(pypi: PyPI) -> dict[str, str]:
    """pip's settings, in uv's words. Addresses may hold passwords, so they are not arguments."""
    source = pypi.source
    env = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    env |= {"UV_DEFAULT_INDEX": pypi.indexes[0], "UV_INDEX_STRATEGY": "unsafe-best-match"}
    env |= {f"{scheme.upper()}_PROXY": proxy for scheme, proxy in source.proxies.items()}
    if source.extra_urls:
        env["UV_INDEX"] = " ".join(source.extra_urls)
    if source.trusted_hosts:
        env["UV_INSECURE_HOST"] = " ".join(source.trusted_hosts)
    if isinstance(source.verify, str):
        env["SSL_CERT_FILE"] = source.verify
    return env
