"""Set the hooks in each Python of a command, before any of its own code runs."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from typing import Any, Callable

from ..loaders import seeding
from ..patching import start as patching
from ..protocol import failures
from ..timing.seeds import SEED, seed_all, when_imported
from . import epochs
from .mailbox import Mailbox
from .takeover import TAKEN, Takeover


def begin(folder: str) -> None:
    """This runs as `sitecustomize`. `folder` is the mailbox."""
    mailbox = Mailbox(folder)
    params = mailbox.read("params")
    _import_own_sitecustomize(folder)
    patching.before_start(params)
    if TAKEN in os.environ:
        return
    # Two starts must give the same batches, and two ranks must not. A spawned rank has no number.
    if "--multiprocessing-fork" not in sys.argv:
        seed = SEED + int(os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or 0)
        seed_all(seed)
        seeding.reseed(seed)
        seeding.seed_private_generators()
    sys.excepthook = functools.partial(_report_error, mailbox, sys.excepthook)
    takeover = Takeover(mailbox, params["command"], params["prefix"])
    when_imported("torch.utils.data.dataloader", takeover.hook_loaders)
    when_imported("torch.utils.data.distributed", lambda it: epochs.watch(it.DistributedSampler))
    when_imported("torch.autograd", takeover.hook_backward)
    when_imported("torch.optim.optimizer", takeover.hook_optimizers)


def _import_own_sitecustomize(folder: str) -> None:
    """Import the file that ours hides, if the environment has one."""
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except Exception:  # Python too starts without it.
        sys.modules["sitecustomize"] = ours


def _report_error(mailbox: Mailbox, show: Callable[..., object], *error: Any) -> None:
    show(*error)
    if not mailbox.read("raised"):
        line = failures.from_exception(error[1]).reason
        mailbox.write("raised", {"line": line, "position": os.path.getsize(mailbox.path("output"))})
