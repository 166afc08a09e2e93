"""Decode each image in every cell, with each decoder, and find those on which they disagree."""

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import cache

import numpy as np
from numpy.typing import NDArray

from harness import words
from harness.check import images
from harness.check.findings import Finding
from harness.check.images import Encoded
from harness.data.decoder import Answer, Decoder

# A cell, and a decoder in it.
Voice = tuple[str, str]
_SPOKEN = {"pil": "PIL", "torchvision": "torchvision"}


class Panel:
    """One lane. Hashes are compared first, and pixels are fetched only where those differ."""

    def __init__(
        self, host: Decoder, cells: Mapping[str, Decoder], tolerance: float, pool: Executor
    ) -> None:
        """The first of the cells is the one that the others are compared with."""
        self._host = host
        self._cells = cells
        self._tolerance = tolerance
        self._pool = pool

    def __call__(self, batch: Sequence[Encoded]) -> list[Finding]:
        found = images.describe(self._host, batch)
        refused = {f[:2] for f in found if f.kind == "too-many-pixels"}
        reported = {f[:2] for f in found if f.kind == "undecodable"}
        batch = [image for image in batch if image[:2] not in refused]
        data = [image.data for image in batch]

        def ask(cell: str) -> dict[Voice, list[Answer]]:
            decoder = self._cells[cell]
            decoder.ready()
            return {(cell, name): decoder.ask(_request(name), data) for name in decoder.names}

        asked = self._pool.map(ask, self._cells)
        by_voice = {voice: answers for own in asked for voice, answers in own.items()}
        for number, image in enumerate(batch):
            answers = {voice: own[number] for voice, own in by_voice.items()}
            if any("error" not in answer for answer in answers.values()):
                found += self._disagreements(image, answers)
            elif answers and image[:2] not in reported:
                error = next(iter(answers.values()))["error"]
                found.append(image.finding("undecodable", f" fails in every cell: {error}"))
        return found

    def _disagreements(self, image: Encoded, answers: Mapping[Voice, Answer]) -> Iterator[Finding]:
        speaker = {answer.get("hash"): voice for voice, answer in answers.items()}

        @cache
        def pixels(digest: str) -> NDArray[np.int32] | None:
            cell, decoder = speaker[digest]
            (answer,) = self._cells[cell].ask(_request(decoder, whole=True), [image.data])
            if "error" in answer:
                return None
            return np.frombuffer(base64.b64decode(answer["base64"]), answer["dtype"]).astype("i4")

        def told(pairs: Mapping[str, tuple[Voice, Voice]]) -> dict[str, list[str]]:
            """By what is to be said, the cells of which it is true."""
            said: dict[str, list[str]] = {}
            for cell, (own, other) in pairs.items():
                if text := self._difference(answers[own], answers[other], pixels):
                    said.setdefault(text, []).append(cell)
            return said

        between = []
        for name, spoken in _SPOKEN.items():
            cells = [cell for cell, decoder in answers if decoder == name]
            pairs = {cell: ((cell, name), (cells[0], name)) for cell in cells[1:]}
            between += [
                f"against {cells[0]}, {spoken} in {words.some(own)} {text}"
                for text, own in told(pairs).items()
            ]
        pairs = {c: ((c, d), (c, "pil")) for c, d in answers if d == "torchvision"}
        within = [
            f"against PIL, torchvision in {words.some(own)} {text}"
            for text, own in told(pairs).items()
        ]
        for kind, texts in (("cells-disagree", between), ("decoders-disagree", within)):
            if texts:
                yield image.finding(kind, f": {'; '.join(texts)}")

    def _difference(
        self, own: Answer, other: Answer, pixels: Callable[[str], NDArray[np.int32] | None]
    ) -> str | None:
        if "error" in own:
            return None if "error" in other else f"fails: {own['error']}"
        if "error" in other:
            return f"decodes what fails there: {other['error']}"
        if own["shape"] != other["shape"] or own["dtype"] != other["dtype"]:
            forms = (f"{np.dtype(a['dtype'])} {tuple(a['shape'])}" for a in (own, other))
            return "gives {} and not {}".format(*forms)
        if own["hash"] == other["hash"]:
            return None
        ours, theirs = pixels(own["hash"]), pixels(other["hash"])
        if ours is None or theirs is None:
            return "gives other pixels, and one of the two failed at a second try"
        largest = int(np.abs(ours - theirs).max())
        return f"differs by up to {largest} levels" if largest > self._tolerance else None


def _request(decoder: str, whole: bool = False) -> Answer:
    return {"do": "pixels", "decoder": decoder, "whole": whole}
