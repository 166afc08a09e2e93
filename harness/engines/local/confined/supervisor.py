"""The parent of a program. It ends every process that the program has started, however deep.

It does so when the program ends, and when its own standard input closes. That also happens when
the host is killed.
"""

import contextlib
import marshal
import os
import select
import signal
import sys
import time
from typing import NoReturn, NotRequired, TypedDict

from harness.engines.local.confined import attributes, kernel, landlock, namespace

NAMESPACE, LANDLOCK, NO_MECHANISM = "a mount namespace", "Landlock", "none"
CANNOT_START = 126
# A cell's program ends by itself when its input closes.
_GRACE_SECONDS = 2


class Confinement(TypedDict):
    mechanism: str
    # Real paths. The first is the working folder, which is deleted at the end.
    writable: list[str]
    # Real paths inside `writable` that stay read-only.
    protected: NotRequired[list[str]]
    hide_gpu: bool
    offline: bool
    # A namespace shows another path in the place of each. Landlock only keeps it from being read.
    replaced: dict[str, str]


class SupervisedProgram(TypedDict):
    environment: dict[str, str]
    # Without it the program is the user's own command: it keeps their terminal and gets no input.
    confinement: Confinement | None


def main(descriptor: str, *command: str) -> NoReturn:
    with open(int(descriptor), "rb") as file:
        job: SupervisedProgram = marshal.load(file)
    confinement, listener = job["confinement"], None
    has_orphans = _adopt_orphans()
    if confinement and confinement["mechanism"] != NO_MECHANISM:
        kernel.prctl(kernel.SET_NO_NEW_PRIVILEGES, 1)
        if confinement["mechanism"] == LANDLOCK:
            listener = attributes.listen()
    signals = _catch_signals()
    child = os.fork()
    if child == 0:
        _become(command, job, has_orphans)
    try:
        status = _wait(child, signals, listener, confinement)
    finally:
        _kill_all(child, has_orphans)
        if confinement:
            import shutil  # Slow to import.

            shutil.rmtree(confinement["writable"][0], ignore_errors=True)
    os._exit(status)


def _adopt_orphans() -> bool:
    """Tell whether they become our children. Only Linux does that, and not under every emulator."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            kernel.prctl(kernel.SET_CHILD_SUBREAPER, 1)
            return True
    return False


def _catch_signals() -> int:
    """Return a pipe from which the number of each signal can be read."""
    signals, sink = os.pipe()
    os.set_blocking(sink, False)
    signal.set_wakeup_fd(sink, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        # Under `nohup`, a hangup must still end nothing.
        if number == signal.SIGCHLD or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *details: None)
    return signals


def _become(command: tuple[str, ...], job: SupervisedProgram, has_orphans: bool) -> NoReturn:
    try:
        confinement = job["confinement"]
        # Orphans that we do not get are found by their group.
        if confinement or not has_orphans:
            os.setsid()
        if confinement:
            _confine(confinement)
        else:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execve(command[0], command, job["environment"])
    except Exception as error:
        print(f"cannot start {command[0]}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(CANNOT_START)


def _confine(confinement: Confinement) -> None:
    writable, hide_gpu = confinement["writable"], confinement["hide_gpu"]
    offline, replaced = confinement["offline"], confinement["replaced"]
    # When memory runs out, the kernel ends this program before any other of the user's.
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "wb") as score:
        score.write(b"1000")
    if confinement["mechanism"] == LANDLOCK:
        landlock.restrict(_with_shared_memory(writable), hide_gpu, offline, set(replaced))
    elif confinement["mechanism"] == NAMESPACE:
        protected = confinement.get("protected", [])
        # Only Landlock can protect what is mounted later.
        has_landlock = landlock.version() >= landlock.ALLOWS_MOVES
        namespace.enter(writable, protected, hide_gpu, offline, replaced, has_landlock)
        if has_landlock:
            landlock.restrict(
                [*writable, *namespace.TEMPORARY], hide_gpu, offline=False, unreadable=set()
            )
    os.chdir(writable[0])


def _with_shared_memory(writable: list[str]) -> list[str]:
    return [*writable, os.path.realpath("/dev/shm")]


def _wait(child: int, signals: int, listener: int | None, confinement: Confinement | None) -> int:
    """Return the program's exit status, or that of a killed one if it has to be stopped."""
    events, deadline = select.poll(), None
    events.register(0, select.POLLHUP)
    for descriptor in filter(None, (signals, listener)):
        events.register(descriptor, select.POLLIN)
    while deadline is None or time.monotonic() < deadline:
        ready = dict(events.poll(None if deadline is None else 100))
        if 0 in ready:
            events.unregister(0)
            deadline = time.monotonic() + (_GRACE_SECONDS if confinement else 0)
        if listener in ready and listener and confinement:
            attributes.answer(listener, _with_shared_memory(confinement["writable"]))
        if signals in ready:
            if set(os.read(signals, 4096)) != {signal.SIGCHLD}:
                break
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    status = os.waitstatus_to_exitcode(ended[1])
                    return status if status >= 0 else 128 - status
    return 128 + signal.SIGKILL


def _kill_all(child: int, has_orphans: bool) -> None:
    """Kill our children until there are none. Each one's own children then become ours."""
    if not has_orphans:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child, signal.SIGKILL)
        return
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-1, os.WNOHANG)
            for pid in _children():
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found
