"""Give the variables that a user's environment has once it is activated."""

import contextlib
import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from harness.errors import BuildError

_SECONDS = 120
# What the scripts print must not mix with the variables.
_SOURCE_EACH = 'for script in "$@"; do . "$script" >&2; done; exec env -0'


def activated(program: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """Do what `activate` does for a venv or a conda environment, unless it is active already."""
    prefix, own = program.parent.parent, dict(variables)
    is_conda = (prefix / "conda-meta").is_dir()
    if not is_conda and not (prefix / "pyvenv.cfg").is_file():
        return own
    name = "CONDA_PREFIX" if is_conda else "VIRTUAL_ENV"
    if own.get(name) and os.path.realpath(own[name]) == os.path.realpath(prefix):
        return own
    own[name] = str(prefix)
    own["PATH"] = f"{program.parent}:{own.get('PATH', os.defpath)}"
    if not is_conda:
        return own
    own |= _conda_variables(prefix)
    scripts = sorted(prefix.glob("etc/conda/activate.d/*.sh"))
    return _after_scripts(scripts, own) if scripts else own


def _conda_variables(prefix: Path) -> dict[str, str]:
    """Read those that packages set, and then those of `conda env config vars set`."""
    found: dict[str, object] = {}
    for file in sorted(prefix.glob("etc/conda/env_vars.d/*.json")):
        with contextlib.suppress(OSError, ValueError):
            found |= json.loads(file.read_bytes())
    with contextlib.suppress(OSError, ValueError):
        found |= json.loads((prefix / "conda-meta/state").read_bytes()).get("env_vars", {})
    return {name: str(value) for name, value in found.items() if value != "***unset***"}


def _after_scripts(scripts: list[Path], variables: Mapping[str, str]) -> dict[str, str]:
    command = ["bash", "-c", _SOURCE_EACH, "bash", *map(str, scripts)]
    try:
        done = subprocess.run(
            command,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        problem = type(error).__name__
    else:
        pairs = (os.fsdecode(entry).partition("=") for entry in done.stdout.split(b"\0"))
        if found := {name: value for name, _, value in pairs if name}:
            return found
        problem = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    raise BuildError(
        f"the scripts in {scripts[0].parent} failed: {problem or 'one of them exits'}",
        "Activate the environment yourself, and run imgmatrix in it.",
    )
