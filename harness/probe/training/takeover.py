"""Wait in each Python of a command for the training loader's first batch, and stop the script."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import time
import weakref
from typing import Any, Callable, NoReturn

from ..loaders import hooks, origins
from ..protocol import failures
from ..protocol.loaders import CommandSpec, LoaderOrigin, SeenLoader
from . import choosing, epochs, holding
from .mailbox import Mailbox
from .reading import Reading, rank_and_ranks
from .saving import SaveGuard
from .steps import StepTimer

# It is set in the held ranks. A Python that they start is a DataLoader's worker.
TAKEN = "IMGMATRIX_LOADER_IS_TAKEN"
POLL_SECONDS = 0.2


class Takeover:
    def __init__(self, mailbox: Mailbox, command: CommandSpec, prefix: str) -> None:
        """`prefix` is the folder of the environment that was proved."""
        self._prefix = prefix
        self._mailbox, self._choice, self._steps = mailbox, command["choice"], command["steps"]
        self._guard = SaveGuard(os.stat(mailbox.path("params.json")).st_ctime)
        # The DataLoader of each iterator, and the ids of the iterators that have given a batch.
        self._loaders: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._begun: weakref.WeakSet[Any] = weakref.WeakSet()
        self._was_read: set[int] = set()
        self._has_optimizer = False
        # The lines at which an epoch has begun, each with its loader's lines.
        self._passed: set[object] = set()
        # What would be held for each loader, and the loader that gave the latest batch.
        self._candidates: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._latest: Any = None
        self._latest_has_ended = True
        self._taken: Any = None
        self._timer: StepTimer | None = None
        self._stopping = threading.Event()

    def hook_loaders(self, module: Any) -> None:
        origins.install(module)
        epochs.install(module)
        hooks.install(module)
        iterators = module._BaseDataLoaderIter
        start, next_batch = iterators.__init__, iterators.__next__

        def hooked_start(iterator: Any, loader: Any, *more: Any, **options: Any) -> None:
            self._loaders[iterator] = loader
            start(iterator, loader, *more, **options)

        def hooked_batch(iterator: Any) -> Any:
            if holding.HELD or module._utils.worker.get_worker_info():
                return next_batch(iterator)
            return self._next_batch(iterator, next_batch)

        iterators.__init__, iterators.__next__ = hooked_start, hooked_batch

    def hook_backward(self, module: Any) -> None:
        module.backward = self._before(module.backward, is_step=False)

    def hook_optimizers(self, module: Any) -> None:
        start, hooked = module.Optimizer.__init__, set()

        @functools.wraps(start)
        def hooked_start(optimizer: Any, *arguments: Any, **keywords: Any) -> None:
            start(optimizer, *arguments, **keywords)
            self._has_optimizer = True
            if (kind := type(optimizer)) not in hooked:
                hooked.add(kind)
                kind.step = self._before(kind.step, is_step=True)

        module.Optimizer.__init__ = hooked_start

    def _before(self, function: Callable[..., Any], is_step: bool) -> Callable[..., Any]:
        @functools.wraps(function)
        def hooked(*arguments: Any, **keywords: Any) -> Any:
            if not holding.HELD and not sys.modules["torch"].utils.data.get_worker_info():
                self._on_training(is_step)
            return function(*arguments, **keywords)

        return hooked

    def _next_batch(self, iterator: Any, next_batch: Callable[[Any], Any]) -> Any:
        loader = self._loaders[iterator]
        if self._taken is None and loader in origins.RECORDS:
            self._on_request(iterator, loader)
        hooks.WATCH.forget()  # It would keep the script's iterators, and so their workers.
        timer = self._timer if loader is self._taken else None
        if timer:
            timer.ask(iterator._num_yielded + 1)
            self._mailbox.write("steps", len(timer.times) + 1)
        if self._stopping.is_set() or (timer and timer.is_done):
            self._stop()
        try:
            batch = next_batch(iterator)
        except BaseException:
            # The epoch has ended, or a sample has raised. An audit finds that sample again.
            if timer or self._stopping.is_set():
                self._stop()
            self._latest_has_ended |= loader is self._latest
            if loader in origins.RECORDS:
                self._was_read.add(origins.RECORDS[loader]["number"])
            raise
        if timer:
            timer.give()
        return batch

    def _on_request(self, iterator: Any, loader: Any) -> None:
        if self._latest is None or sys.modules["torch"].is_grad_enabled():
            self._latest, self._latest_has_ended = loader, False
        # A persistent iterator serves every epoch.
        if iterator in self._begun and iterator._num_yielded:
            return
        self._begun.add(iterator)
        seen = origins.RECORDS[loader]
        self._candidates[loader] = Reading(loader, is_in_its_loop=not choosing.is_read_aside())
        if self._choice and choosing.is_named(seen, self._choice):
            self._take(loader)
        elif self._is_next_epoch(seen) or choosing.is_the_one(
            loader, self._was_read, self._has_optimizer
        ):
            if not self._choice:
                self._take(loader)
            elif (named := self._named()) is not None:
                self._take(named)
        self._mailbox.write("choices", choosing.list_choices())

    def _is_next_epoch(self, seen: SeenLoader) -> bool:
        """Tell whether the script comes back to a loop that it was let through."""
        if not sys.modules["torch"].is_grad_enabled():
            return False
        calls = [(frame.f_code.co_filename, frame.f_lineno) for frame in origins.callers()]
        place = (str(seen["stack"]), *calls)
        is_known = place in self._passed
        self._passed.add(place)
        return is_known

    def _on_training(self, is_step: bool) -> None:
        if self._stopping.is_set():
            self._stop()
        # A backward pass outside any epoch only tries the model.
        if self._taken is not None or (self._latest_has_ended and not is_step):
            return
        loader = self._named() if self._choice else self._latest
        if loader is not None:
            self._take(loader)
            return
        if self._choice:
            reason = f"it began to train before it made the loader {self._choice}."
        else:
            reason = "it began to train, and had read no torch DataLoader."
        advice = "Name a function that returns its batches, as FILE:NAME."
        self._refuse(f"{reason} {choosing.list_choices() if origins.SEEN else advice}")

    def _refuse(self, reason: str) -> NoReturn:
        self._mailbox.write("refusal", reason)
        _sleep_forever()

    def _named(self) -> Any:
        for loader, seen in list(origins.RECORDS.items()):
            if self._choice and choosing.is_named(seen, self._choice):
                return loader
        return None

    def _take(self, loader: Any) -> None:
        """Stop the script now, or after its steps."""
        if os.path.realpath(sys.prefix) != self._prefix:
            self._refuse(
                "it starts its script with another Python than its own. Begin the "
                f"command with that one: {sys.executable}"
            )
        reading = self._candidates.get(loader)
        self._taken = loader
        held = reading or Reading(loader, is_in_its_loop=False)
        threading.Thread(target=self._hold, args=[held], daemon=True).start()
        if not self._steps or reading is None:
            self._stop()
        self._timer = StepTimer(self._steps, _length(loader))
        self._guard.stop_at_a_save(self._stop)

    def _stop(self) -> NoReturn:
        self._stopping.set()
        _sleep_forever()

    def _hold(self, reading: Reading) -> None:
        # If one rank stops at a save, the others wait for it in a collective, and never get here.
        while not self._stopping.wait(POLL_SECONDS):
            if self._mailbox.read("stopped"):
                self._stopping.set()
        try:
            if self._timer and not self._timer.is_done:
                self._mailbox.write("stopped", True)
            for iterator, loader in list(self._loaders.items()):
                hooks.WATCH.started[iterator] = loader
            hooks.WATCH.stop()
            os.environ[TAKEN] = "1"
            holding.hold(self._held(reading))
        except BaseException as error:
            self._mailbox.write(
                "refusal", f"its loader cannot be taken: {failures.one_line(error)}"
            )

    def _held(self, reading: Reading) -> holding.HeldLoader:
        loader, seen = self._taken, origins.RECORDS[self._taken]
        rank, ranks = (0, 1) if reading.serves_all_ranks else rank_and_ranks()
        main = getattr(sys.modules["__main__"], "__file__", None) or sys.argv[0]
        origin: LoaderOrigin = {
            "entry": os.path.realpath(main),
            "taken": seen,
            "others": [other for other in origins.SEEN if other is not seen],
            "ranks": ranks,
            "steps": self._timer.result() if self._timer else None,
        }
        batches = reading.batches(loader)
        return holding.HeldLoader(batches, origin, rank, reading.sets_epoch, self._mailbox)


def _length(loader: Any) -> int | None:
    with contextlib.suppress(TypeError, NotImplementedError):
        return len(loader)
    return None


def _sleep_forever() -> NoReturn:
    """Wait to be killed. An exception would run the script's `finally`, which may save."""
    while True:
        with contextlib.suppress(BaseException):
            time.sleep(3600)
