"""Start a program under a supervisor, and find out how this kernel can confine it."""

import marshal
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import IO, Any, cast

from harness.engines.local.confined import kernel, landlock
from harness.engines.local.confined.supervisor import (
    LANDLOCK,
    NAMESPACE,
    NO_MECHANISM,
    Confinement,
    SupervisedProgram,
)
from harness.engines.target import Launch
from harness.errors import Error
from harness.shipped import PACKAGE

_SUPERVISOR = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from harness.engines.local.confined.supervisor import main; main(*sys.argv[2:])"
)
# It must be able to write and change its own file, and not the one that it is given.
_TRIAL = 'echo > own && chmod 600 own && ! (echo > "$1") 2>&- && ! chmod 600 "$1" 2>&-'


def supervised(
    command: Sequence[str],
    environment: Mapping[str, str],
    confinement: Confinement | None = None,
    folder: Path | None = None,
    errors: IO[bytes] | int = subprocess.PIPE,
    buffer_bytes: int = 0,
) -> "subprocess.Popen[bytes]":
    """Start the program. To end it and all that it has started, close its `stdin` and wait."""
    # The program's variables, such as LD_PRELOAD, must not reach the supervisor's Python.
    own = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    job = SupervisedProgram(environment=dict(environment), confinement=confinement)
    with tempfile.TemporaryFile() as file:
        file.write(marshal.dumps(cast(dict[str, Any], job)))
        file.seek(0)
        python = [sys.executable, "-I", "-S", "-c", _SUPERVISOR, str(PACKAGE.parent)]
        return subprocess.Popen(
            [*python, str(file.fileno()), *command],
            cwd=folder,
            env=own,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            bufsize=buffer_bytes,
            pass_fds=[file.fileno()],
            start_new_session=confinement is not None,
        )


def confinement_of(
    launch: Launch,
    scratch: str,
    hide_gpu: bool,
    replaced: Mapping[Path, Path],
    caches: Sequence[Path] = (),
    prefix: Path | None = None,
) -> Confinement:
    """Let the program write in `scratch` and in its writable mounts, as a container may.

    It may also write in `caches`, but not in its other mounts or its `prefix` if they lie there.
    """
    chosen = mechanism()
    writable = [Path(scratch)]
    for mount in launch.mounts:
        in_memory = kernel.is_inside(os.path.realpath(mount.path), os.path.realpath("/dev/shm"))
        if mount.writable or mount.has_pipes:
            writable.append(mount.path)
        elif chosen == LANDLOCK and in_memory:
            raise Error(
                f"A case could change {mount.path}. This system allows no mount namespace, and "
                "Landlock must leave /dev/shm writable for the workers of a DataLoader.",
                "Move it out of /dev/shm, or use --engine docker.",
            )
    read_only = [prefix, *(mount.path for mount in launch.mounts if mount.path not in writable)]
    opened, protected = _open_caches(caches, [path for path in read_only if path], chosen)
    return Confinement(
        mechanism=chosen,
        writable=[os.path.realpath(path) for path in writable] + opened,
        protected=protected,
        hide_gpu=hide_gpu,
        offline=launch.offline,
        replaced={str(path): str(other) for path, other in replaced.items()},
    )


def _open_caches(
    caches: Sequence[Path], read_only: Sequence[Path], chosen: str
) -> tuple[list[str], list[str]]:
    """Return the real paths to make writable, and those inside them that must stay read-only."""
    folders = list(dict.fromkeys(map(os.path.realpath, caches)))
    opened, protected = [], []
    for folder in folders:
        inside = {p for p in map(os.path.realpath, read_only) if kernel.is_inside(p, folder)}
        if chosen == LANDLOCK and inside:
            # Its rules can only allow, so each entry beside those paths gets one.
            beside = filter(os.path.isdir, landlock.all_but(inside))
            opened += [path for path in beside if kernel.is_inside(path, folder)]
        else:
            opened.append(folder)
            protected += sorted(inside)
    return opened, protected


def unconfined(scratch: str) -> Confinement:
    """Let the program do all that the user may. It still leaves no process behind."""
    return Confinement(
        mechanism=NO_MECHANISM, writable=[scratch], hide_gpu=False, offline=False, replaced={}
    )


@cache
def has_mechanism() -> bool:
    try:
        return bool(mechanism())
    except Error:
        return False


@cache
def mechanism() -> str:
    """Return the first mechanism that is seen to work. A kernel may have one and forbid it."""
    problems = []
    for name in (NAMESPACE, LANDLOCK):
        if (problem := why_unusable(name)) is None:
            return name
        problems.append(f"{name} ({problem})")
    raise Error(
        "The local engine cannot keep a case from changing your files: this system allows "
        f"neither {' nor '.join(problems)}.",
        "Use --engine docker, with Docker or Podman. Or use Linux 5.13 or newer with Landlock, "
        "or ask the administrator to allow user namespaces (sysctl user.max_user_namespaces).",
    )


def why_unusable(name: str) -> str | None:
    with tempfile.TemporaryDirectory(prefix="imgmatrix-") as folder:
        scratch, other = Path(folder, "scratch").resolve(), Path(folder, "other")
        scratch.mkdir()
        other.touch()
        trial = Confinement(
            mechanism=name, writable=[str(scratch)], hide_gpu=True, offline=False, replaced={}
        )
        command = ["/bin/sh", "-c", _TRIAL, "sh", str(other)]
        with supervised(command, {"PATH": os.environ.get("PATH", os.defpath)}, trial) as process:
            assert process.stderr
            said = process.stderr.read().decode(errors="replace").strip()
    if process.returncode == 0:
        return None
    return said.rpartition("\n")[2].rpartition("] ")[2] or "it let a write through"
