"""Run a user's own file, in a new interpreter."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import warnings
from functools import partial
from typing import IO, TypedDict

from .. import failures, usage
from ..outputs import TEXT_CHARACTERS, Outputs
from ..pipeline import Pipeline
from ..program import Program, passing_exit
from ..protocol import Inspected
from ..workload import Stage, Workload

COPIED_BYTES = 32 << 20


class Params(TypedDict, total=False):
    path: str
    # By the name of each symbolic link beside the script, where its target is mounted.
    links: dict[str, str]


def make(params: Params, folder: str) -> Workload:
    path = _copy_inputs(folder, os.path.basename(params["path"]), params.get("links", {}))
    try:
        program = Program(path)
    except (SyntaxError, ValueError):
        return UntimedScript(path)  # Running it gives Python's own error message.
    return TimedScript(program) if program.has_run else UntimedScript(path)


def _copy_inputs(folder: str, script: str, links: dict[str, str]) -> str:
    """Fill the working folder with the script and its neighbours.

    Small files are copied, so that a script can overwrite one without changing the user's file.
    """
    room = COPIED_BYTES
    shutil.copyfile(os.path.join(folder, script), script)
    for name in sorted(set(os.listdir(folder)) - {script}):
        path = links.get(name) or os.path.join(folder, name)
        if os.path.isfile(path) and os.access(path, os.R_OK) and os.path.getsize(path) <= room:
            room -= os.path.getsize(path)
            shutil.copy(path, name)
        else:
            os.symlink(path, name)
    return os.path.abspath(script)


def _portable(text: str) -> str:
    """Replace the working folder by `.`, because its name differs in every cell."""
    return text.replace(os.getcwd(), ".")


class TimedScript(Pipeline):
    def __init__(self, program: Program) -> None:
        self._program = program
        if not sys.warnoptions:
            # Show these warnings, as Python does for `__main__`.
            warnings.filterwarnings("default", category=DeprecationWarning, module="__script__")
        self._run = run = partial(passing_exit, program.execute("__script__")["run"])
        super().__init__([None], [Stage("run", lambda _: run())])

    def inspect(self, outputs: Outputs) -> Inspected:
        value = self._run()
        peak_bytes = self._program.peak_bytes
        outputs.add_value("run", _portable(value) if isinstance(value, str) else value)
        return {"peak_bytes": peak_bytes}


class UntimedScript(Workload):
    """A script with no run(): it is run once, and is not timed."""

    def __init__(self, path: str) -> None:
        self._path = path

    def inspect(self, outputs: Outputs) -> Inspected:
        start = os.path.join(os.path.dirname(os.path.dirname(__file__)), "start.py")
        oom_kills = usage.oom_kills()
        with tempfile.TemporaryFile() as peak:
            process = subprocess.Popen(
                [sys.executable, start, "program", self._path, str(peak.fileno())],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[peak.fileno()],
            )
            assert process.stdout and process.stderr  # noqa: PT018
            printed, errors = PipeReader(process.stdout), PipeReader(process.stderr)
            code = process.wait()
            printed.join(5)
            errors.join(5)
            peak.seek(0)
            peak_bytes = int(peak.readline() or -1)
        if code:
            oom_killed = usage.oom_kills() > oom_kills
            raise failures.from_script(code, oom_killed, errors.tail, printed.tail)
        outputs.add_text("stdout", printed.head, printed.sha256.hexdigest())
        return {"peak_bytes": peak_bytes if peak_bytes >= 0 else None, "untimed": True}


class PipeReader(threading.Thread):
    """Reads a pipe to its end, and keeps only the hash, the head and the tail of its text."""

    def __init__(self, pipe: IO[bytes]) -> None:
        super().__init__(daemon=True)
        self._pipe = pipe
        self.sha256 = hashlib.sha256()
        self.head = self.tail = ""
        self.start()

    def run(self) -> None:
        for line in iter(lambda: self._pipe.readline(1 << 16), b""):
            text = _portable(line.decode(errors="backslashreplace"))
            self.sha256.update(text.encode())
            self.head += text[: TEXT_CHARACTERS - len(self.head)]
            self.tail = (self.tail + text)[-2 * TEXT_CHARACTERS :]
