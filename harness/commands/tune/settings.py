"""Describe a setting: its name, the code that makes it, and what it does to the batches."""

from collections.abc import Iterator
from typing import NamedTuple

from harness import words
from harness.commands.tune.search import DEFAULT_PREFETCH, total_bytes
from harness.commands.tune.types import SettingRow
from harness.probe.protocol.loaders import LoaderFacts

DOCKER_SHM_BYTES = 64 << 20


class SettingEffect(NamedTuple):
    """Whether the order and the random draws change. None if that cannot be told."""

    order: bool | None
    draws: bool | None


def effect(own: LoaderFacts, other: LoaderFacts, repeatable: bool) -> SettingEffect:
    """Compare the first batches of two settings, which had the same seeds."""

    def differ(ours: list[str], theirs: list[str]) -> bool:
        return any(a != b for a, b in zip(ours, theirs, strict=False))

    if not differ(own["values"], other["values"]) and not differ(own["order"], other["order"]):
        return SettingEffect(False, False)
    if own["style"] == "indexed" and not differ(own["order"], other["order"]):
        return SettingEffect(False, True if repeatable else None)
    if not repeatable:
        return SettingEffect(None, None)
    # A stream has no indices. Its workers take turns, so their number decides the order.
    if own["style"] == "indexed" or max(1, own["workers"]) != max(1, other["workers"]):
        return SettingEffect(True, None)
    return SettingEffect(None, True)


def effect_text(order: bool | None, draws: bool | None) -> str:
    if order:
        return "other order"
    if order is None:
        return "other draws or order" if draws else "cannot tell"
    return {True: "other draws", False: "same batches", None: "same order"}[draws]


def name(row: SettingRow) -> str:
    parts = [words.count(row["workers"], "worker")]
    if row["threads"]:
        threads = words.count(row["threads"], "thread")
        parts.append(f"{threads} each" if row["workers"] > 1 else threads)
    if row["prefetch"] not in (None, DEFAULT_PREFETCH):
        parts.append(f"prefetch {row['prefetch']}")
    return ", ".join(parts)


def change_text(old: LoaderFacts, new: LoaderFacts, threads: int | None) -> str:
    parts = []
    if new["workers"] != old["workers"]:
        parts.append(f"{words.count(new['workers'], 'worker')} in place of {old['workers']}")
    if threads:
        count = words.count(threads, "thread")
        parts.append(f"{count} in each worker" if new["workers"] else count)
    if _prefetch_moves(old, new):
        parts.append(f"a queue of {new['prefetch']} batches for each worker")
    return f"Use {' and '.join(parts)}"


def code(old: LoaderFacts, new: LoaderFacts, threads: int | None) -> list[str]:
    lines, arguments = [], []
    if new["workers"] != old["workers"]:
        arguments.append(f"num_workers={new['workers']}")
    if old["workers"] and not new["workers"]:
        lines.append("# Leave out prefetch_factor and persistent_workers.")
    if _prefetch_moves(old, new):
        arguments.append(f"prefetch_factor={new['prefetch']}")
    if threads:
        calls = []
        if new["style"]:
            calls.append(f"torch.set_num_threads({threads})")
        if new["uses_opencv"]:
            calls.append(f"cv2.setNumThreads({threads})")
        lines.append(f"# Start Python with OMP_NUM_THREADS={threads}.")
        if new["workers"]:
            lines.append("def set_threads(worker):  # Call your own worker_init_fn here too.")
            calls = [f"    {call}" for call in calls]
            arguments.append("worker_init_fn=set_threads")
        lines += calls
    if arguments:
        lines.append(f"DataLoader(..., {', '.join(arguments)})")
    return lines


def change_notes(old: LoaderFacts, new: LoaderFacts, found: SettingEffect) -> Iterator[str]:
    if found.order:
        yield "It changes the order of the samples."
    elif found.draws:
        order = "The order stays." if found.order is False else "The order may change too."
        yield f"It changes the random draws for a given seed. {order}"
    elif found.draws is None:
        yield "The batches differ in each run, so the random draws cannot be compared."
    else:
        yield "The order and the random draws stay."
    before, after = total_bytes(old), total_bytes(new)
    if new["workers"] < old["workers"] and after < before:
        yield f"It saves {words.memory(before - after)} of memory."
    if new["shm_bytes"] > max(old["shm_bytes"], DOCKER_SHM_BYTES):
        size = words.memory(new["shm_bytes"])
        yield f"It needs {size} of /dev/shm. Docker gives 64 MiB unless you set --shm-size."


def _prefetch_moves(old: LoaderFacts, new: LoaderFacts) -> bool:
    return new["prefetch"] not in (None, old["prefetch"] or DEFAULT_PREFETCH)
