"""List what a venv or a conda environment has installed, as `pip freeze` would."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from harness.environment.files.lines import Line
from harness.environment.names import CHOSEN_BY_AXES
from harness.errors import InputError
from harness.redaction import HIDDEN, redact, remember_addresses

_SECONDS = 60


@dataclass(frozen=True)
class Frozen:
    python: str
    # As `pip freeze` prints it.
    text: str


def interpreter_of(source: Path) -> Path | None:
    """Return the Python of an environment's folder, or the path itself if it is a Python."""
    if not source.is_dir():
        is_python = re.fullmatch(r"python[\d.]*", source.name) and os.access(source, os.X_OK)
        return source if is_python else None
    if not (source / "bin/python").exists():
        files = sorted(source.glob("requirements*.txt"))
        raise InputError(
            f"{source} is no virtual environment: it has no working bin/python.",
            f"Did you mean --from {files[0]}?" if files else "Name one, or a requirements file.",
        )
    return source / "bin/python"


def freeze(interpreter: Path) -> Frozen:
    """List what an interpreter has installed. It need not have pip."""
    python = str(interpreter.absolute())
    version = _output(
        [python, "-I", "-S", "-c", "import sys; print(*sys.version_info[:2], sep='.')"]
    )
    options = ["--python", python, "--no-config", "--color=never"]
    listed = json.loads(_output([find_uv_bin(), "pip", "list", "--format=json", *options]))
    releases = {Line.of(each["name"]).name: each["version"] for each in listed}
    is_conda = (interpreter.parent.parent / "conda-meta").is_dir()
    lines = []
    for line in _output([find_uv_bin(), "pip", "freeze", *options]).splitlines():
        name, from_folder, _ = line.partition(" @ file://")
        # conda's packages claim to come from a folder on the machine that built them.
        if from_folder and (is_conda or name in CHOSEN_BY_AXES):
            lines.append(f"{name}=={releases[name]}")
        elif "://" in line and "file://" not in line:
            remember_addresses(line)
            # Without a login, pip can still find one in .netrc.
            lines.append(redact(line).replace(f"://{HIDDEN}@", "://"))
        else:
            lines.append(line)
    return Frozen(version.strip(), "".join(f"{line}\n" for line in lines))


def _output(command: list[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    else:
        if not done.returncode:
            return done.stdout
        cause = done.stderr.strip()[-300:]
    raise InputError(
        f"Cannot list the environment's packages: {cause}",
        "Run `pip freeze > requirements.txt` in it, and give that file to --from.",
    )
