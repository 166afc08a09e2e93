"""Decode images in batches on all cores, and report those that fail or need care."""

import queue
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import NamedTuple

from harness.commands.check.findings import (
    DEEP_COLOUR_FIX,
    UNKNOWN_RANGE_FIX,
    DataFinding,
    Findings,
)
from harness.data.decoder import DecodingProcess
from harness.data.sources import IMAGE_FORMATS, extension
from harness.probe.protocol.decoding import ImageInfo, Undecoded

BATCH_IMAGES, BATCH_BYTES = 32, 2 << 20
_MODES = {
    "cmyk": ("CMYK",),
    "grey": ("L", "LA", "1"),
    "palette": ("P", "PA"),
    "alpha": ("RGBA", "LA", "PA"),
}
_JPEG_STATES = {
    "damaged": ("damaged-jpeg", "decodes, but its pixel data is damaged"),
    "stray-bytes": ("stray-bytes", "has bytes that belong to nothing"),
    "unchecked": ("unchecked-jpeg", "could not be checked for damage"),
}


class Encoded(NamedTuple):
    shard: str
    key: str
    name: str
    data: bytes

    def finding(self, kind: str, message: str, cure: str = "") -> DataFinding:
        return DataFinding(self.shard, self.key, kind, f"{self.name}{message}", cure)


Checker = Callable[[Sequence[Encoded]], list[DataFinding]]


class CheckerPool(AbstractContextManager["CheckerPool"]):
    """Collects images into batches, and gives each batch to a checker that is free."""

    def __init__(self, checkers: Sequence[Checker], findings: Findings) -> None:
        self._free: queue.SimpleQueue[Checker] = queue.SimpleQueue()
        for checker in checkers:
            self._free.put(checker)
        self._findings = findings
        self._pool = ThreadPoolExecutor(len(checkers))
        self._most_waiting = 3 * len(checkers)
        self._waiting: deque[Future[list[DataFinding]]] = deque()
        self._batch: list[Encoded] = []
        self._bytes = 0

    def __exit__(self, failure: object, *details: object) -> None:
        try:
            if failure is None:
                self._send(most_waiting=0)
        finally:
            self._pool.shutdown(wait=False, cancel_futures=True)

    def add(self, image: Encoded) -> None:
        self._batch.append(image)
        self._bytes += len(image.data)
        if len(self._batch) >= BATCH_IMAGES or self._bytes >= BATCH_BYTES:
            # Do not queue very large images: they would fill the memory.
            self._send(self._most_waiting if self._bytes < 16 * BATCH_BYTES else 1)

    def _send(self, most_waiting: int) -> None:
        if self._batch:
            self._waiting.append(self._pool.submit(self._work, self._batch))
        self._batch, self._bytes = [], 0
        while len(self._waiting) > most_waiting:
            self._findings.add(self._waiting.popleft().result())

    def _work(self, batch: Sequence[Encoded]) -> list[DataFinding]:
        checker = self._free.get()
        try:
            return checker(batch)
        finally:
            self._free.put(checker)


def check_images(decoder: DecodingProcess, batch: Sequence[Encoded]) -> list[DataFinding]:
    answers = decoder.describe([image.data for image in batch])
    return [
        image.finding(*found)
        for image, answer in zip(batch, answers, strict=True)
        for found in _problems(image, answer)
    ]


def _problems(image: Encoded, answer: ImageInfo | Undecoded) -> Iterator[tuple[str, ...]]:
    if "error" in answer:
        yield "too-many-pixels" if answer["refused"] else "undecodable", f": {answer['error']}"
        return
    state, warning = answer["jpeg"]
    if state in _JPEG_STATES:
        kind, text = _JPEG_STATES[state]
        yield kind, f" {text} ({warning})"
    if answer["long_text"]:
        yield "long-text", " has more text or colour profile than Pillow's MAX_TEXT_CHUNK allows"
    for kind, modes in _MODES.items():
        if answer["mode"] in modes:
            yield kind, f" decodes to mode {answer['mode']}, not RGB"
    if answer["keyed"] and not answer["deep"]:
        yield "alpha", " has a transparent colour"
    if answer["deep"]:
        yield "16-bit", f" has more than 8 bits per channel, in mode {answer['mode']}", _fix(answer)
    if answer["orientation"] in range(2, 9):
        yield "exif-rotation", f" has the EXIF orientation {answer['orientation']}"
    if answer["format"] not in IMAGE_FORMATS[extension(image.name)]:
        yield "wrong-extension", f" is a {answer['format']} file"
    if answer["progressive"]:
        yield "progressive", " is a progressive JPEG"


def _fix(deep: ImageInfo) -> str:
    """Choose the fix for an image of more than 8 bits. Empty means the one for 16-bit grey."""
    # Pillow scales a deep PGM to 16 bits, and holds it in 32.
    if deep["mode"].startswith("I;16") or (deep["mode"], deep["format"]) == ("I", "PPM"):
        return ""
    return UNKNOWN_RANGE_FIX if deep["mode"] in ("I", "F") else DEEP_COLOUR_FIX
