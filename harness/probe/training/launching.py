"""Start a training command, and wait until each of its ranks is held at its first batch."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from typing import Any, Mapping

from .. import OWN_FILES
from ..protocol import failures
from ..protocol.failures import Failure, FailureKind
from ..protocol.loaders import USERS_TMPDIR, CommandSpec
from .mailbox import Mailbox, RankReport

TAIL_BYTES = 3000
POLL_SECONDS = 0.05
# Python imports this file at its start. That reaches every rank, whichever launcher starts it.
_SITECUSTOMIZE = """\
import importlib, sys, types

package = sys.modules[{package!r}] = types.ModuleType({package!r})
package.__path__ = [{source!r}]
importlib.import_module({startup!r}).begin({folder!r})
"""


def launch(params: Mapping[str, Any], patience: float) -> Mailbox:
    """Return the way to the held ranks. Fail after `patience` seconds with no batch or step."""
    command: CommandSpec = params["command"]
    mailbox = Mailbox(tempfile.mkdtemp(prefix="command-"))
    # The arguments and variables may hold secrets, so they go into no file.
    public = {**command, "launcher": [], "arguments": [], "variables": {}}
    mailbox.write("params", {**params, "command": public, "prefix": os.path.realpath(sys.prefix)})
    with open(mailbox.path("sitecustomize.py"), "w") as stream:
        package, startup = __name__.partition(".")[0], f"{__package__}.startup"
        source, folder = OWN_FILES.rstrip(os.sep), mailbox.folder
        stream.write(
            _SITECUSTOMIZE.format(package=package, source=source, startup=startup, folder=folder)
        )
    if not os.path.isdir(command["folder"]):
        raise Failure("this cell cannot see its folder.")
    # Nothing would keep such a script from training.
    if "PYTHONPATH" not in command["variables"] and not importlib.util.find_spec("torch"):
        raise Failure(
            f"it was not started, since {sys.executable} has no torch, and so no DataLoader to "
            "take. Activate the environment that you train in, or name a function as FILE:NAME."
        )
    with open(mailbox.path("output"), "ab") as output:
        process = subprocess.Popen(
            [sys.executable, *_launcher(command), *command["arguments"]],
            cwd=command["folder"],
            env=_variables(command, mailbox.folder),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        reports = _await_ranks(process, mailbox, patience)
    except BaseException:
        _kill([process.pid, *_descendants(process.pid)])
        raise
    # The forks have all that is needed. This frees the GPU and the launcher's port, and runs no
    # `finally` of the script. Its other processes stay, since a dataset may use a Manager.
    _kill(_with_ancestors([report["pid"] for report in reports], process.pid))
    process.wait()
    return mailbox


def _launcher(command: CommandSpec) -> list[str]:
    """Return the command's own launcher, or torchrun if it has none and ranks are asked for."""
    if command["launcher"] or command["ranks"] == 1:
        return command["launcher"]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    options = [f"--nproc_per_node={command['ranks']}", f"--master_port={port}"]
    return ["-m", "torch.distributed.run", *options, "--no_python", sys.executable]


def _variables(command: CommandSpec, first_on_path: str) -> dict[str, str]:
    merged: dict[str, str | None] = dict(os.environ)
    merged["TMPDIR"] = merged.pop(USERS_TMPDIR, None) or merged.get("TMPDIR")
    merged.update(command["variables"], PYTHONUNBUFFERED="1")
    # A cell may lay packages over the user's, so its own path stays.
    paths = [first_on_path, os.environ.get("PYTHONPATH"), command["variables"].get("PYTHONPATH")]
    merged["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return {name: value for name, value in merged.items() if value is not None}


def _await_ranks(
    process: subprocess.Popen[bytes], mailbox: Mailbox, patience: float
) -> list[RankReport]:
    progress, deadline = None, 0.0
    while True:
        status = process.poll()
        if refusal := mailbox.read("refusal"):
            raise Failure(refusal, _tail(mailbox))
        reports = mailbox.reports()
        if reports and len(reports) >= reports[0]["ranks"]:
            return reports
        if status is not None:
            raise _ended(status, mailbox)
        if progress != (now := (mailbox.read("steps"), len(reports))):
            progress, deadline = now, time.monotonic() + patience
        if time.monotonic() > deadline:
            who = "some of its ranks" if reports else "it"
            reason = f"{who} read no training batch in {patience:g} s (--timeout allows longer)."
            raise Failure(reason + _passed_over(mailbox), _tail(mailbox), FailureKind.HUNG)
        time.sleep(POLL_SECONDS)


def _ended(status: int, mailbox: Mailbox) -> Failure:
    # A launcher's own traceback follows that of the rank, and is longer.
    raised = mailbox.read("raised") if status else None
    tail = _tail(mailbox, until=raised["position"] if raised else None)
    end = failures.from_exit(status, False, tail)
    if raised and raised["line"].startswith("EOFError: EOF when reading"):
        reason = "it asks for input, and gets none here. Give the answer as an argument."
    elif raised:
        reason = raised["line"]
    elif mailbox.read("steps"):
        reason = f"it {end.reason} before its steps were timed. Give fewer --steps."
    elif passed_over := _passed_over(mailbox):
        reason = f"it {end.reason}, and trained on no loader.{passed_over}"
    else:
        reason = f"it {end.reason} before it read a batch from a torch DataLoader."
    return Failure(reason, tail, FailureKind.RAISED if raised else end.kind, end.signal)


def _passed_over(mailbox: Mailbox) -> str:
    return f" {text}" if (text := mailbox.read("choices")) else ""


def _tail(mailbox: Mailbox, until: int | None = None) -> str:
    with open(mailbox.path("output"), "rb") as output:
        end = until or output.seek(0, os.SEEK_END)
        start = output.seek(max(0, end - TAIL_BYTES))
        text = output.read(end - start).decode(errors="replace")
    # A part of a line could hold a part of a secret, which would not be recognized.
    return (text.partition("\n")[2] if start else text).strip()


def _parents() -> dict[int, int]:
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            found[int(name)] = int(file.read().rpartition(b")")[2].split()[1])
    return found


def _descendants(root: int) -> list[int]:
    parents, found = _parents(), [root]
    for pid in found:  # The list grows as it is read.
        found += [child for child, parent in parents.items() if parent == pid]
    return found[1:]


def _with_ancestors(pids: list[int], root: int) -> list[int]:
    parents, inside = _parents(), set(_descendants(root))
    found = {root, *pids}
    for pid in pids:
        while (pid := parents.get(pid, root)) in inside:
            found.add(pid)
    return list(found)


def _kill(pids: list[int]) -> None:
    """Stop them all first, so that none of them reacts to the end of another."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
