"""Start the user's loader afresh in each rank of a trial."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import tempfile
from typing import Any, Callable, cast

from ..loaders.hooks import WATCH, pin_malloc
from ..loaders.source import BatchSource, find_function, import_file
from ..patching.start import choose_variant
from ..protocol.cases import CaseSpec
from ..protocol.failures import Failure
from ..protocol.loaders import Setting
from ..suites import loader
from ..timing.seeds import when_imported
from ..training.holding import HeldLoader
from . import entropy, objects, process_group, ranks, taps
from .epochs import EpochReader
from .ranks import Rank, Send
from .records import AuditTrial, Epoch, RankRecord, Task

# It gets the means to open the loader, its rank, and the means to report.
Work = Callable[[Callable[[], BatchSource], int, Send], None]


class Subject:
    """The loader of a case. This process only imports its libraries, and forks."""

    def __init__(self, case: CaseSpec) -> None:
        self._case = case
        self._params = params = cast("loader.LoaderParams", case["params"])
        self._script = os.path.join(os.getcwd(), os.path.basename(params["path"]))
        self._folders = (os.getcwd(), case["folder"], *params.get("python_path", ()))
        self._made: BatchSource | None = None
        self._needs_group = False
        # A training command has started its ranks itself, and they wait at their first batch.
        self.held: HeldLoader | None = None
        if "command" in params:
            self.held = loader.prepare(params, case["folder"], call=False).held
            return
        process_group.take_over()
        with contextlib.suppress(Exception, SystemExit):  # It fails again in a rank, which says so.
            loaded = loader.prepare(params, case["folder"], call=False)
            self._script = str(loaded.module.__file__)
            self._folders += (os.path.dirname(self._script),)
            self._made = loaded.source if loaded.source.is_made else None

    def run(self, trial: AuditTrial) -> list[RankRecord]:
        """Return what each rank delivered."""
        records = []
        for rank in self.start(trial, functools.partial(_read_epochs, trial)):
            record: RankRecord = rank.result or RankRecord()
            record.error = rank.error
            records.append(record)
        return records

    def start(self, trial: AuditTrial, work: Work) -> list[Rank]:
        """Do the work in each rank. One rank gets a process group only if it fails without."""
        if self.held:
            started = []
            for number in range(trial.ranks):
                in_rank = functools.partial(_in_held_rank, self._case, trial, work, number)
                started.append(Rank(*self.held.mailbox.fork_rank(number, ranks.serve, in_rank)))
            ranks.wait_for(started)
            return started
        has_group = trial.ranks > 1 or trial.has_group or self._needs_group
        try:
            return self._start(trial, work, has_group)
        except Failure as failure:
            if has_group or not process_group.is_missed(failure.reason):
                raise
        self._needs_group = True
        return self._start(trial, work, has_group=True)

    def _start(self, trial: AuditTrial, work: Work, has_group: bool) -> list[Rank]:
        def in_rank(rank: int, send: Send) -> None:
            _set_up(self._params, trial, rank)
            if has_group:
                process_group.join(rank, trial.ranks, os.path.join(folder, "store"))
            work(lambda: _with_patch(self._open(has_group), self._params), rank, send)

        with tempfile.TemporaryDirectory() as folder:
            started = [ranks.fork_rank(functools.partial(in_rank, n)) for n in range(trial.ranks)]
            ranks.wait_for(started)
        return started

    def _open(self, has_group: bool) -> BatchSource:
        """Import the user's own modules again, since they may read the rank or open files."""
        if self._made and not has_group:
            return self._made
        for name, module in list(sys.modules.items()):
            if self._is_users(module) and "fast_images" not in name and not name.endswith("main__"):
                del sys.modules[name]
        module, _ = import_file(self._script)
        name = self._params["name"]
        return BatchSource(name, find_function(module, name, self._params.get("data")))

    def _is_users(self, module: Any) -> bool:
        attributes = getattr(module, "__dict__", {})
        path = attributes.get("__file__")
        if path is None and type(attributes.get("__path__")).__name__ == "_NamespacePath":
            path = os.path.join(attributes["__path__"]._path[0], "__init__.py")
        folders = tuple(os.path.join(folder, "") for folder in self._folders)
        is_source = str(path).startswith(folders) and str(path).endswith(".py")
        return is_source and objects.is_users_file(path)


def _set_up(params: loader.LoaderParams, trial: AuditTrial, rank: int) -> None:
    entropy.start_rank(rank)
    setting = Setting(*params.get("setting", ()))
    WATCH.setting = setting if trial.workers is None else setting._replace(workers=trial.workers)
    if setting.malloc:
        pin_malloc()
    # OpenMP hangs in a fork of a process that has used it. A worker has one thread too.
    when_imported("torch", lambda torch: torch.set_num_threads(1))


def _in_held_rank(case: CaseSpec, trial: AuditTrial, work: Work, rank: int, send: Send) -> None:
    params = cast("loader.LoaderParams", case["params"])
    source = loader.prepare(params, case["folder"], call=False).source
    _set_up(params, trial, rank)
    work(lambda: _with_patch(source, params), rank, send)


def _with_patch(source: BatchSource, params: loader.LoaderParams) -> BatchSource:
    if "patched" in params:
        choose_variant(params["variant"])
    return source


def _read_epochs(
    trial: AuditTrial, open_source: Callable[[], BatchSource], rank: int, send: Send
) -> None:
    taps.TAPS.task = task = Task(trial, rank, epoch=0)
    when_imported("torch.utils.data.dataloader", taps.install)
    reader = EpochReader(open_source(), task, lambda: send(ranks.BEAT))
    send(reader.record)
    if trial.replays:
        send(RankRecord([Epoch(errors=reader.replay())]))
        return
    for record in reader.read():
        # The first two are sent at once, in case the next one hangs.
        if len(record.epochs) <= 2:
            send(record)
    if len(reader.record.epochs) > 2:
        send(reader.record)
