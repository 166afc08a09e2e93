"""Take a sample of the user's data, and write it in the layout that the suites read."""

import hashlib
import io
import itertools
import json
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from harness.data import draw, sources
from harness.data.decoder import Decoder
from harness.data.draw import Drawn
from harness.errors import InputError
from harness.matrix.nodes import located
from harness.packages.cache import digest
from harness.probe import tar
from harness.probe.decoders import DECODERS
from harness.probe.protocol import ImageInfo, Undecoded
from harness.results.plan import DataRecord
from harness.suites import Data
from harness.suites.case import DATA_IMAGES, DATA_SHARDS

# A timed block reads the whole sample and must stay short, so large images make it smaller.
USUAL_SAMPLES, FEWEST_SAMPLES, USUAL_PIXELS = 24, 3, 16_000_000
# Some images are unusable, so up to this many times the wanted number are drawn.
_ATTEMPTS = 4
_AT_ONCE = 8

_Described = tuple[Drawn, ImageInfo | Undecoded]


@dataclass(frozen=True)
class Sample:
    folder: Path
    record: DataRecord


def take_sample(data: Data, decoder: Decoder, folder: Path) -> Sample:
    with located(data.where) if data.where else nullcontext():
        good, left_out = _choose(data, decoder)
    # A real reader of shards meets the broken samples too, so the shards suite keeps them.
    in_shards = good + [item for item, info in left_out if item.place.member and "error" in info]
    _write(good, in_shards, folder)
    hashes = [[hashlib.sha256(i.image).hexdigest() for i in items] for items in (good, in_shards)]
    record: DataRecord = {
        "paths": list(data.paths),
        "base": str(data.base.absolute()),
        "seed": data.seed,
        "asked": data.samples,
        "digest": digest(hashes),
        "samples": [
            {"shard": item.place.shard, "key": item.place.key, "sha256": sha256}
            for item, sha256 in zip(good, hashes[0], strict=True)
        ],
        "left_out": [
            {"shard": item.place.shard, "key": item.place.key, "reason": _why_unusable(info)}
            for item, info in left_out
        ],
    }
    return Sample(folder, record)


def _choose(data: Data, decoder: Decoder) -> tuple[list[Drawn], list[_Described]]:
    """Return the images to measure, and those that were drawn but left out."""
    wanted = data.samples or USUAL_SAMPLES
    places = draw.places(sources.expand(data.paths, data.base), data.seed)
    seen: list[_Described] = []

    def enough(items: Sequence[_Described]) -> bool:
        large = sum(info["pixels"] for _, info in items if "pixels" in info) >= USUAL_PIXELS
        return len(items) >= wanted or (large and not data.samples and len(items) >= FEWEST_SAMPLES)

    usable: list[_Described] = []
    for item in _describe(itertools.islice(places, _ATTEMPTS * wanted), decoder):
        seen.append(item)
        if not _why_unusable(item[1]):
            usable.append(item)
            if enough(usable):
                break
    decoded = [item for item in seen if "error" not in item[1]]
    if 2 * len(usable) < len(decoded):
        # Most of the data has an uncommon format, so measure that.
        count = next((n for n in range(len(decoded)) if enough(decoded[:n])), len(decoded))
        usable, seen = decoded[:count], [item for item in seen if "error" in item[1]]
    if not usable:
        first = f" {seen[0][0].place.key}: {_why_unusable(seen[0][1])}." if seen else ""
        raise InputError(
            f"No image that decodes was found in {', '.join(data.paths)}.{first}",
            "Name a folder of images, or tar shards with images. `imgmatrix check` lists problems.",
        )
    return [item for item, _ in usable], [item for item in seen if item not in usable]


def _describe(places: Iterator[draw.Place], decoder: Decoder) -> Iterator[_Described]:
    while batch := list(draw.read(list(itertools.islice(places, _AT_ONCE)))):
        yield from zip(batch, decoder.describe([item.image for item in batch]), strict=True)


def _why_unusable(info: ImageInfo | Undecoded) -> str:
    """Return why some cell could not do the same work on the image. Empty if all can."""
    if "error" in info:
        return info["error"]
    if any(d.formats and info["format"] not in d.formats for d in DECODERS.values()):
        return f"not every decoder reads {info['format']}"
    if info["mode"] == "CMYK" or info["deep"]:
        return f"not every decoder reads {'16-bit' if info['deep'] else 'CMYK'} images"
    return ""


def _write(images: Sequence[Drawn], samples: Sequence[Drawn], folder: Path) -> None:
    for name in (DATA_IMAGES, DATA_SHARDS):
        (folder / name).mkdir()
    for number, item in enumerate(images):
        ending = sources.extension(item.place.member or item.place.key)
        (folder / DATA_IMAGES / f"{number:04}.{ending}").write_bytes(item.image)
    packed = all(item.place.member and tar.compression(item.place.shard) for item in samples)
    path = folder / DATA_SHARDS / ("sample.tar.gz" if packed else "sample.tar")
    with tarfile.open(path, "w:gz" if packed else "w", format=tarfile.USTAR_FORMAT) as shard:
        for number, item in enumerate(samples):
            for field, content in (("cls", item.label), ("jpg", item.image)):
                member = tarfile.TarInfo(f"{number:07}.{field}")
                member.size = len(content)
                shard.addfile(member, io.BytesIO(content))
    origins = [[item.place.shard, item.place.key] for item in samples]
    (folder / DATA_SHARDS / "origins.json").write_text(json.dumps(origins))
    # A user's Docker image may run as another user, who must be able to read these.
    for path in folder.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
