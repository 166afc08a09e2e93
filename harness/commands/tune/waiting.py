"""Say how long the GPU waits for data, and what it would take to end that."""

import math
from collections.abc import Iterator

from harness import words
from harness.commands.tune.search import MOSTLY_WAITS
from harness.commands.tune.trials import KEEPS_UP
from harness.commands.tune.types import Tuning


def wait_sentences(tuning: Tuning) -> Iterator[str]:
    stall, step = tuning["stall"], tuning["step_seconds"]
    assert stall
    assert step
    given, best = stall["given"], stall["best"]
    beside = f"a step of {words.duration(step)}"
    if given <= KEEPS_UP:
        yield f"The loader keeps up with {beside}: the GPU waits {given:.0%} of the time."
        return
    wait = words.duration(_wait(step, given))
    yield f"The GPU waits {wait} for data before {beside}: {given:.0%} of the time."
    if tuning["changes"]:
        if best <= KEEPS_UP:
            yield "The changes below end that."
            return
        yield f"The changes below cut that to {words.duration(_wait(step, best))} ({best:.0%})."
    yield _what_is_needed(tuning, slower=1 / (1 - best))


def _wait(step: float, stall: float) -> float:
    return step * stall / (1 - stall)


def _what_is_needed(tuning: Tuning, slower: float) -> str:
    """`slower` is how many times as long as the step the best loader takes for a batch."""
    workers, ranks, cores = max(1, tuning["best"]["workers"]), tuning["ranks"], tuning["cores"]
    if tuning["waiting"] >= MOSTLY_WAITS:
        needed = math.ceil(workers * slower)
        return f"It mostly waits for storage. To end it takes faster storage, or {needed} workers."
    needed = math.ceil(min(workers, cores / ranks) * slower)
    if needed * ranks <= cores:
        enough = f"About {words.count(needed, 'worker')} should end it"
        if tuning["undecided"] or any(finding["setting"] for finding in tuning["findings"]):
            return f"{enough}."
        return f"{enough}, but did not. The limit may be in the main process, or in storage."
    what = words.count(needed, "core")
    if ranks > 1:
        what += f" for each of {ranks} ranks"
    has = f"This machine has {words.count(cores, 'core')}."
    return f"To end it takes about {what}, with a worker on each. {has}"
