"""Keep a rank as it was at its first batch, and fork it for each setting and each audit."""

from __future__ import annotations

import contextlib
import fcntl
import multiprocessing
import os
import signal
import socket
import stat
import sys
import tempfile
import traceback
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, Callable, NoReturn

from ..protocol.loaders import LoaderOrigin
from .mailbox import Mailbox, RankReport

# The major number of /dev/null, /dev/urandom and their like.
_NULL_MAJOR = 1


@dataclass
class HeldLoader:
    # What yields the batches: a DataLoader, or an object that holds one.
    batches: Any
    origin: LoaderOrigin
    rank: int
    # Tells whether the script calls `set_epoch` of a sampler or a dataset.
    sets_epoch: Callable[[object], bool]
    # It reaches the other ranks.
    mailbox: Mailbox


# In a held rank and its forks, this has the loader. Anywhere else it is empty.
HELD: list[HeldLoader] = []


def hold(held: HeldLoader) -> None:
    """Fork the process that stays. Call this from a new thread.

    OpenMP hangs in a fork, but only for a thread that has used it before. That thread is also free
    of the script's `no_grad` and `autocast`.
    """
    report = RankReport(pid=os.getpid(), ranks=held.origin["ranks"])
    if os.fork():
        return
    try:
        os.setsid()
        HELD.append(held)
        _leave_the_script(os.path.dirname(held.mailbox.folder))
        listener = held.mailbox.listen(held.rank)
        held.mailbox.write(f"held-{held.rank}", report)
        while True:
            with listener.accept() as connection, contextlib.suppress(EOFError, ConnectionError):
                _fork(connection, *connection.recv())
    except BaseException:
        held.mailbox.write("refusal", f"it could not be held: {traceback.format_exc()}")
    finally:
        os._exit(1)


def _leave_the_script(scratch: str) -> None:
    # A script's handler may save a checkpoint.
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)) and number != signal.SIGCHLD:
            signal.signal(number, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    # These processes are children of the script's own process, and not of this one.
    multiprocessing.process._children.clear()  # type: ignore[attr-defined]
    multiprocessing.process._parent_process = None  # type: ignore[attr-defined]
    if server := sys.modules.get("multiprocessing.forkserver"):
        server._forkserver._forkserver_pid = None
    # A fork is killed, and leaves its files. This folder goes when the cell ends.
    tempfile.tempdir = scratch
    # The next start of the command needs the same ports, and the memory of the same GPU.
    with open(os.devnull) as nothing:
        for descriptor, mode in _descriptors().items():
            is_device = stat.S_ISCHR(mode) and os.major(os.fstat(descriptor).st_rdev) != _NULL_MAJOR
            if is_device or (stat.S_ISSOCK(mode) and _listens_on_a_port(descriptor)):
                os.dup2(nothing.fileno(), descriptor, inheritable=False)


def _descriptors() -> dict[int, int]:
    """Return the kind of each open file."""
    found = {}
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            found[descriptor] = os.fstat(descriptor).st_mode
    return found


def _listens_on_a_port(descriptor: int) -> bool:
    with socket.socket(fileno=os.dup(descriptor)) as found:
        is_network = found.family in (socket.AF_INET, socket.AF_INET6)
        return is_network and bool(found.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN))


def _fork(connection: Connection, function: Callable[..., object], arguments: Any) -> None:
    """Fork twice, so that the cell's worker adopts the process and learns how it ends."""
    if between := os.fork():
        os.waitpid(between, 0)
        return
    try:
        between = os.getpid()
        if not os.fork():
            _run(between, connection, function, arguments)
    finally:
        os._exit(0)


def _run(
    between: int, connection: Connection, function: Callable[..., object], arguments: Any
) -> NoReturn:
    try:
        os.setpgid(0, 0)
        _own_file_positions()
        while os.getppid() == between:
            os.sched_yield()
        connection.send(os.getpid())
        function(connection, *arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _own_file_positions() -> None:
    """Open each file that is being read again, so that no other fork moves its position.

    This fork's own workers still share it, as they do in training.
    """
    for descriptor, mode in _descriptors().items():
        if stat.S_ISREG(mode) and descriptor > 2:
            with contextlib.suppress(OSError):
                flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
                if flags & os.O_ACCMODE != os.O_WRONLY:
                    flags &= os.O_ACCMODE | os.O_APPEND
                    own = os.open(f"/proc/self/fd/{descriptor}", flags)
                    os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
                    os.dup2(own, descriptor, os.get_inheritable(descriptor))
                    os.close(own)
