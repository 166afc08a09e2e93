"""Describe a setting: its name, the code that makes it, and what it does to the batches."""

from collections.abc import Iterator
from typing import NamedTuple

from harness import words
from harness.commands.tune.types import SettingRow
from harness.probe.protocol.loaders import USUAL_PREFETCH, LoaderFacts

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
    parts = [words.count(row["workers"], "persistent worker" if row["persistent"] else "worker")]
    if row["threads"]:
        threads = words.count(row["threads"], "thread")
        parts.append(f"{threads} each" if row["workers"] > 1 else threads)
    if row["prefetch"] not in (None, USUAL_PREFETCH):
        parts.append(f"prefetch {row['prefetch']}")
    if row["fast_images"]:
        parts.append("exact fast_images" if row["fast_images"] == "exact" else "fast_images")
    if row["malloc"]:
        parts.append("malloc")
    return ", ".join(parts)


def change_text(old: LoaderFacts, new: LoaderFacts, threads: int | None) -> str:
    parts = []
    if new["workers"] != old["workers"]:
        parts.append(f"{words.count(new['workers'], 'worker')} in place of {old['workers']}")
    if _becomes_persistent(old, new):
        parts.append("persistent workers")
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
    if _becomes_persistent(old, new):
        arguments.append("persistent_workers=True")
    if _prefetch_moves(old, new):
        arguments.append(f"prefetch_factor={new['prefetch']}")
    if arguments:
        lines.append(f"DataLoader(..., {', '.join(arguments)})")
    if threads:
        lines += thread_commands(new, threads)
    return lines


def thread_commands(facts: LoaderFacts, threads: int) -> list[str]:
    """Return the lines for a shell. DataLoader itself gives torch one thread in each worker."""
    lines = [f"export OMP_NUM_THREADS={threads}"]
    calls = []
    if facts["workers"] and threads > 1:
        calls.append(f"torch.set_num_threads({threads})")
    if facts["uses_opencv"]:
        calls.append(f"cv2.setNumThreads({threads})")
    if calls:
        where = "In the DataLoader's worker_init_fn" if facts["workers"] else "After your imports"
        lines.append(f"# {where}, call {' and '.join(calls)}")
    return lines


def change_notes(
    old: LoaderFacts, new: LoaderFacts, found: SettingEffect, ranks: int
) -> Iterator[str]:
    if found.order:
        yield "It changes the order of the samples."
    elif found.draws:
        order = "The order stays." if found.order is False else "The order may change too."
        yield f"It changes the random draws for a given seed. {order}"
    elif found.draws is None:
        yield "The batches differ in each run, so the random draws cannot be compared."
    else:
        yield "The order and the random draws stay."
    saved = _total_bytes(old) - _total_bytes(new)
    if new["workers"] < old["workers"] and saved > 0:
        yield f"It saves {words.memory(ranks * saved)} of memory."
    if new["shm_bytes"] > old["shm_bytes"] and ranks * new["shm_bytes"] > DOCKER_SHM_BYTES:
        size = words.memory(ranks * new["shm_bytes"])
        yield f"It needs {size} of /dev/shm. Docker gives 64 MiB unless you set --shm-size."


def _total_bytes(facts: LoaderFacts) -> int:
    return (facts["memory_bytes"] or 0) + facts["shm_bytes"]


def _becomes_persistent(old: LoaderFacts, new: LoaderFacts) -> bool:
    return new["workers_setup"]["persistent"] and not old["workers_setup"]["persistent"]


def _prefetch_moves(old: LoaderFacts, new: LoaderFacts) -> bool:
    return new["prefetch"] not in (None, old["prefetch"] or USUAL_PREFETCH)
