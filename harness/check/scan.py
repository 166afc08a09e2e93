"""The whole check: find the shards and the images, go through this part of them, and sum up."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from harness import words
from harness.check import across, images
from harness.check.findings import NOTES, PROBLEMS, Finding, Findings
from harness.check.folder import inspect_file
from harness.check.images import Encoded, Lane, Lanes
from harness.check.shard import Census, is_from_macos, survey
from harness.data import sources
from harness.data.decoder import Decoder
from harness.data.pillow import host_pillow
from harness.engines import host
from harness.errors import InputError
from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.probe.tar import UNREADABLE
from harness.progress import Advance, Progress

FORMAT = 1

# Given a way to start the host's decoder, it makes the lanes. The stack ends them.
MakeLanes = Callable[[Callable[[], Decoder], ExitStack, Findings], Sequence[Lane]]


@dataclass
class Inventory:
    shards: list[str] = field(default_factory=list)
    # By the folder that the user named, its images' paths in it, in one text for each subfolder.
    images: list[tuple[str, str]] = field(default_factory=list)
    unreadable: list[Finding] = field(default_factory=list)

    def files(self, part: tuple[int, int]) -> Iterator[tuple[str, str]]:
        everything = ((root, key) for root, keys in self.images for key in keys.split("\0"))
        return (file for n, file in enumerate(everything) if n % part[1] == part[0] - 1)


def take_inventory(paths: Sequence[str]) -> Inventory:
    found = Inventory()
    for path in paths:
        if os.path.isdir(path):
            for folder, listing in sources.walk(path):
                inside = "" if folder == path else os.path.relpath(folder, path) + os.sep
                if listing.error:
                    message = f"{folder} cannot be read: {listing.error}"
                    found.unreadable.append(Finding(path, inside or None, UNREADABLE, message))
                for key in (inside + name for name in listing.dangling):
                    message = f"{key} is a link that leads nowhere"
                    found.unreadable.append(Finding(path, key, UNREADABLE, message))
                names = listing.files
                found.shards += (os.path.join(folder, n) for n in names if sources.is_shard(n))
                if keys := "\0".join(inside + name for name in names if sources.is_image(name)):
                    found.images.append((path, keys))
        elif sources.is_image(path):
            found.images.append((os.path.dirname(path) or ".", os.path.basename(path)))
        else:
            found.shards.append(path)
    found.shards = list(dict.fromkeys(found.shards))
    if not found.shards and not found.images and not found.unreadable:
        raise InputError(
            f"{paths[0]} holds no image and no tar shard.",
            f"Images end in {', '.join(sources.IMAGE_FORMATS)}; shards in .tar, .tar.gz or .tgz.",
        )
    return found


def host_lanes(start: Callable[[], Decoder], stack: ExitStack, findings: Findings) -> list[Lane]:
    return [partial(images.describe, stack.enter_context(start())) for _ in host.cpus()]


def check(
    inventory: Inventory, part: tuple[int, int], make_lanes: MakeLanes | None, progress: Progress
) -> dict[str, Any]:
    """With no lanes, nothing is decoded."""
    findings, shards = Findings(), inventory.shards[part[0] - 1 :: part[1]]
    findings.add(inventory.unreadable if part[0] == 1 else ())
    sizes = [os.path.getsize(shard) if os.path.isfile(shard) else 0 for shard in shards]
    samples, censuses = 0, []
    with ExitStack() as stack:
        add = None
        if make_lanes:
            pillow = host_pillow(Downloads(Cache.default(progress.say), progress))
            lanes = make_lanes(partial(Decoder.on_host, pillow), stack, findings)
            add = stack.enter_context(Lanes(lanes, findings)).add
        if shards:
            # Begun before the progress is, since a process with threads must not fork.
            surveys = None if add else _side_by_side(shards, stack)
            with progress.task(
                f"Checking {words.count(len(shards), 'shard')}", sum(sizes) or None
            ) as advance:
                for number, shard in enumerate(shards):
                    meter = _Meter(sizes[number], advance, add)
                    census = next(surveys) if surveys else survey(shard, meter.add)
                    meter.finish()
                    findings.add(census.findings)
                    census.findings = []
                    censuses.append(census)
        if count := sum(1 for _ in inventory.files(part)):
            with progress.task(f"Checking {words.count(count, 'image')}", count) as advance:
                for root, key in inventory.files(part):
                    findings.add(inspect_file(root, key, add))
                    samples += not is_from_macos(key)
                    advance(1)
    findings.add(across.missing_fields(censuses))
    findings.add(across.repeated_keys(censuses))
    return {
        "format": FORMAT,
        "samples": samples + sum(census.samples for census in censuses),
        "shards": len(shards),
        "decoded": make_lanes is not None,
        "problems": findings.rows(PROBLEMS),
        "notes": findings.rows(NOTES),
        "counts": dict(sorted(findings.counts.items())),
    }


class _Meter:
    """Progress through one shard, by the images that pass."""

    def __init__(self, size: int, advance: Advance, then: Callable[[Encoded], None] | None) -> None:
        self._left, self._advance, self._then = size, advance, then

    def add(self, image: Encoded) -> None:
        step = min(self._left, len(image.data))
        self._left -= step
        self._advance(step)
        if self._then:
            self._then(image)

    def finish(self) -> None:
        self._advance(self._left)


def _side_by_side(shards: Sequence[str], stack: ExitStack) -> Iterator[Census]:
    count = min(len(shards), len(host.cpus()))
    if count < 2:
        return map(survey, shards)
    return stack.enter_context(multiprocessing.Pool(count, _leave_signals)).imap(survey, shards)


def _leave_signals() -> None:
    """Ctrl-C is for the parent, which then ends its workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
