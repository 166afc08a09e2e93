"""Run a program from a folder of the cache, as a plain process."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from harness.engines.host import tool_error
from harness.engines.process import Process
from harness.engines.target import CELL_VARIABLES, Launch, Mount
from harness.errors import InputError


class LocalProcess(Process):
    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], folder: Path | None = None
    ) -> None:
        super().__init__()
        self._scratch = tempfile.mkdtemp(prefix="imgmatrix-")
        try:
            self._popen = subprocess.Popen(
                command,
                cwd=folder or self._scratch,
                env={"HOME": self._scratch, "TMPDIR": self._scratch, **environment},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            shutil.rmtree(self._scratch)
            raise tool_error(f"cannot start {command[0]}: ", str(error.strerror)) from None
        assert self._popen.stdin
        self._stdin = self._popen.stdin
        self._errors_read = _start_reader(self._popen.stderr, self._got_errors, lambda: None)
        _start_reader(self._popen.stdout, self._got_output, self._got_end)

    def write(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._stdin.write(data) :]
        except ValueError:
            raise BrokenPipeError from None

    def wait(self, timeout: float) -> int | None:
        try:
            status = self._popen.wait(timeout)
        except subprocess.TimeoutExpired:
            return None
        self._errors_read.join(0.5)
        return status if status >= 0 else 128 - status

    def close(self) -> None:
        self._stdin.close()
        if self.wait(2) is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._popen.pid, signal.SIGKILL)
            self._popen.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)


def _start_reader(
    stream: IO[bytes] | None, got: Callable[[bytes], None], end: Callable[[], None]
) -> threading.Thread:
    def run() -> None:
        assert stream
        with stream:
            while data := stream.read(1 << 16):
                got(data)
        end()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


@dataclass(frozen=True)
class Prefix:
    """A target that is a folder with `bin/python`."""

    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def name(self) -> str:
        return str(self.folder / "bin/python")

    def inside(self, mount: Mount) -> str:
        return str(mount.path.absolute())

    def start(self, launch: Launch) -> Process:
        return LocalProcess([self.name, *launch.args], launch.environment(self._variables()))

    def shell(self, launch: Launch) -> int:
        kept = {name: os.environ[name] for name in ("HOME", "TERM") if name in os.environ}
        try:
            return subprocess.call(launch.args, env=launch.environment(kept | self._variables()))
        except OSError as error:
            cause = f"Cannot run {launch.args[0]}: {error.strerror}."
            raise InputError(cause, "Name a program of the cell, such as python.") from None

    def _variables(self) -> dict[str, str]:
        return {**CELL_VARIABLES, "PATH": f"{self.folder / 'bin'}:/usr/bin:/bin"}
