"""Run a trial in one fresh process for each rank, and collect what they report."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import time
from multiprocessing.connection import Connection, Pipe
from typing import Any, Callable

from ..protocol import failures
from .records import Raised

# A rank that delivers nothing for this long has hung: if it is idle, and if it is busy.
IDLE_SECONDS, BUSY_SECONDS = 60.0, 600.0
# The share of a core below which its processes are idle.
IDLE_LOAD = 0.01

Send = Callable[[Any], None]
# A rank sends these words, a Failure, and its results.
BEAT, DONE = "beat", "done"


class Rank:
    """The process of one rank, seen from outside."""

    def __init__(self, pid: int, messages: Connection) -> None:
        self.pid, self.messages = pid, messages
        self.result: Any = None
        self.error: Raised | None = None
        self.is_done = self.has_begun = False
        self._heard = self._looked = time.monotonic()
        self._cpu = 0.0

    def receive(self) -> None:
        try:
            message = self.messages.recv()
        except (EOFError, OSError):
            self.check(has_died=True)
            return
        self._heard = self._looked = time.monotonic()
        if isinstance(message, dict):
            raise failures.Failure(**message)
        self.has_begun = True
        self.is_done = message == DONE
        if not isinstance(message, str):
            self.result = message

    def check(self, has_died: bool = False) -> None:
        """Note whether it has died or hung. Making the loader may take any time."""
        now, processes = time.monotonic(), _processes()
        if has_died or self.pid not in processes:
            code = 1
            with contextlib.suppress(ChildProcessError):
                status = os.waitpid(self.pid, 0)[1]
                code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            failure = failures.from_exit(code, False, "")
            if not self.has_begun:
                raise failure
            self.error, self.is_done = Raised(failure.reason, cause="crashed"), True
        elif self.has_begun and now - self._looked > IDLE_SECONDS / 2:
            cpu = sum(processes[pid][1] for pid in _family(self.pid, processes))
            is_idle = abs(cpu - self._cpu) < IDLE_LOAD * (now - self._looked)
            self._cpu, self._looked = cpu, now
            if now - self._heard > (IDLE_SECONDS if is_idle else BUSY_SECONDS):
                waited = f"no batch came for {now - self._heard:.0f} s"
                self.error, self.is_done = Raised(waited, cause="hung"), True

    def end(self) -> None:
        for pid in _family(self.pid, _processes()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self.pid, 0)
        self.messages.close()


def fork_rank(work: Callable[[Send], None]) -> Rank:
    ours, its = Pipe()
    if pid := os.fork():
        its.close()
        return Rank(pid, ours)
    try:
        ours.close()
        serve(its, work)
    finally:
        os._exit(1)


def serve(connection: Connection, work: Callable[[Send], None]) -> None:
    """Do a rank's work. Then wait to be ended, since other ranks may still talk to this one."""
    send = connection.send
    try:
        work(send)
        send(DONE)
    except BaseException as error:
        failure = error if isinstance(error, failures.Failure) else failures.from_exception(error)
        send({"reason": failure.reason, "details": failure.details, "kind": failure.kind})
    connection.poll(None)


def wait_for(ranks: list[Rank]) -> None:
    """Wait until each rank is done, has died or has hung, and then end them all."""
    try:
        while waiting := [rank for rank in ranks if not rank.is_done]:
            ready = select.select([rank.messages for rank in waiting], [], [], 1.0)[0]
            for rank in waiting:
                if rank.messages in ready:
                    rank.receive()
                elif not ready:
                    rank.check()
    finally:
        for rank in ranks:
            rank.end()


def _processes() -> dict[int, tuple[int, float]]:
    """Return the parent and the CPU time of each living process."""
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:
            state, parent, *others = file.read().rpartition(b")")[2].split()
            if state != b"Z":
                ticks = int(others[9]) + int(others[10])
                found[int(name)] = int(parent), ticks / os.sysconf("SC_CLK_TCK")
    return found


def _family(pid: int, processes: dict[int, tuple[int, float]]) -> list[int]:
    family = [pid] if pid in processes else []
    for member in family:
        family += [child for child, (parent, _) in processes.items() if parent == member]
    return family
