"""Collect a case's outputs, naming each array by its hash.

The host then asks only for the pixels that it has not yet seen from another cell.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import tempfile
from typing import IO, Any

from ..protocol.outputs import StageOutput
from .arrays import as_pixels
from .values import Describer, sha256

TEXT_CHARACTERS = 2000
# Beyond this, only the hashes of a script's arrays are kept.
MOST_SCRIPT_BYTES = 512 << 20


class Outputs:
    def __init__(self, of_script: bool = False) -> None:
        # A script's memory is measured while its outputs are collected, so they go to a file.
        self._store: IO[bytes] = tempfile.TemporaryFile(buffering=0) if of_script else io.BytesIO()  # noqa: SIM115
        self._room = MOST_SCRIPT_BYTES if of_script else float("inf")
        self._spans: dict[str, tuple[int, int]] = {}
        self._stages: dict[str, StageOutput] = {}
        self.kept_bytes = 0

    def stages(self) -> list[StageOutput]:
        return list(self._stages.values())

    def stage(self, name: str) -> StageOutput:
        return self._stages.setdefault(name, {"name": name, "arrays": []})

    def add_pixels(
        self, stage: str, image: Any, levels: tuple[float, float], layout: str | None = None
    ) -> None:
        """Keep an image as height x width x channels of 0-255 levels."""
        shape, kept_as, dtype, data = as_pixels(image, levels)
        self.stage(stage)["layout"] = layout
        self.stage(stage)["arrays"].append(
            {
                "sha256": self.keep(data),
                "shape": list(shape),
                "kept_as": kept_as,
                "dtype": dtype,
                "scale": 1.0,
            }
        )

    def add_value(self, stage: str, value: Any) -> None:
        """Keep a value beside the pixels of a stage, such as their labels."""
        describer = Describer(self.keep)
        text = describer.value(value)
        self.stage(stage)["arrays"] += describer.arrays
        self.stage(stage).update({"text": text[:TEXT_CHARACTERS], "text_sha256": sha256(text)})

    def keep(self, data: bytes) -> str:
        """Store the bytes if there is room, and return their hash."""
        digest = hashlib.sha256(data).hexdigest()
        if digest not in self._spans and self.kept_bytes + len(data) <= self._room:
            with contextlib.suppress(OSError):
                self._store.seek(self.kept_bytes)
                if self._store.write(data) == len(data):
                    self._spans[digest] = self.kept_bytes, len(data)
                    self.kept_bytes += len(data)
        return digest

    def blob(self, digest: str) -> bytes | None:
        if digest not in self._spans:
            return None
        start, size = self._spans[digest]
        self._store.seek(start)
        return self._store.read(size)
