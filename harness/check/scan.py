"""Run every check on the files, and return one report."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from harness import words
from harness.check import across
from harness.check.files import FileList, check_file
from harness.check.findings import NOTES, PROBLEMS, CheckReport, Findings
from harness.check.images import Checker, CheckerPool, Encoded, check_images
from harness.check.shard import ShardSummary, is_from_macos, read_shard
from harness.data.decoder import Decoder
from harness.data.pillow import host_pillow
from harness.engines import host
from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.progress import Progress

if TYPE_CHECKING:
    from harness.check.cells import Cells

FORMAT = 1


def check(files: FileList, decode: bool, cells: "Cells | None", progress: Progress) -> CheckReport:
    findings, samples, summaries = Findings(), 0, []
    findings.add([*files.unreadable, *(cells.findings if cells else ())])
    with ExitStack() as stack:
        add = None
        if decode:
            add = stack.enter_context(CheckerPool(_checkers(cells, stack, progress), findings)).add
        for summary in _read_shards(files.shards, add, stack, progress) if files.shards else ():
            findings.add(summary.findings)
            summary.findings = []
            summaries.append(summary)
        if count := sum(1 for _ in files.images()):
            with progress.task(f"Checking {words.count(count, 'image')}", count) as advance:
                for root, key in files.images():
                    findings.add(check_file(root, key, add))
                    samples += not is_from_macos(key)
                    advance(1)
    findings.add(across.missing_fields(summaries))
    findings.add(across.repeated_keys(summaries))
    report = CheckReport(
        format=FORMAT,
        samples=samples + sum(summary.samples for summary in summaries),
        shards=len(files.shards),
        decoded=decode,
        problems=findings.rows(PROBLEMS),
        notes=findings.rows(NOTES),
        counts=dict(sorted(findings.counts.items())),
    )
    return {**report, "cells": list(cells.runtimes)} if cells else report


def _checkers(cells: "Cells | None", stack: ExitStack, progress: Progress) -> list[Checker]:
    pillow = host_pillow(Downloads(Cache.default(progress.say), progress))

    def on_host() -> Checker:
        return partial(check_images, stack.enter_context(Decoder.on_host(pillow)))

    return cells.checkers(on_host, stack) if cells else [on_host() for _ in host.cpus()]


def _read_shards(
    shards: Sequence[str],
    decode: Callable[[Encoded], None] | None,
    stack: ExitStack,
    progress: Progress,
) -> Iterator[ShardSummary]:
    """Read the shards in order. If nothing is decoded, use all cores to read them."""
    sizes = [os.path.getsize(shard) if os.path.isfile(shard) else 0 for shard in shards]
    ready, left = None, 0
    if not decode and (count := min(len(shards), len(host.cpus()))) > 1:
        # Fork before the progress bar starts its thread.
        pool = stack.enter_context(multiprocessing.Pool(count, _reset_signals))
        ready = pool.imap(read_shard, shards)

    def on_image(image: Encoded) -> None:
        nonlocal left
        advance(step := min(left, len(image.data)))
        left -= step
        if decode:
            decode(image)

    title = f"Checking {words.count(len(shards), 'shard')}"
    with progress.task(title, sum(sizes) or None) as advance:
        for shard, size in zip(shards, sizes, strict=True):
            left = size
            yield next(ready) if ready else read_shard(shard, on_image if decode else None)
            advance(left)


def _reset_signals() -> None:
    """Leave Ctrl-C to the parent, which then ends its workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
