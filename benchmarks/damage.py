"""Measure how many damaged JPEGs `check` finds, and how many sound ones it calls damaged."""

import io
import json
import random
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from benchmarks.common import IMGMATRIX, ROOT, Scorecard, timed
from harness.data.encode import PHOTOGRAPHS
from harness.engines.build.layers import write_prefix
from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.packages.lock.file import read_lock
from harness.packages.lock.parts import CORPUS
from harness.progress import Progress

SOUND, DAMAGED, STRAY = 1000, 200, 200
# A file counts as damaged if this share of its pixels is off by more than this many levels.
WRONG_SHARE, WRONG_LEVELS = 0.1, 8
LIBJPEGS = ("ijg==9e", "libjpeg-turbo==2.1.4", "libjpeg-turbo==3.2.0")
Encoder = Callable[[Any, random.Random], bytes]


def by_pillow(image: Any, draw: random.Random) -> bytes:
    flags = {name: draw.random() < 0.3 for name in ("optimize", "progressive")}
    options = {"quality": draw.randint(30, 100), "subsampling": draw.randrange(3), **flags}
    options["restart_marker_rows"] = draw.choice([0, 0, 1, 4])
    encoded = io.BytesIO()
    image.convert(draw.choice(["RGB", "RGB", "L", "CMYK"])).save(encoded, "JPEG", **options)
    return encoded.getvalue()


def by_ffmpeg(image: Any, draw: random.Random) -> bytes:
    """Encode with FFmpeg, which shares no code with libjpeg."""
    codec: Any = av.CodecContext.create("mjpeg", "w")
    codec.width, codec.height = image.size
    codec.pix_fmt = draw.choice(["yuvj420p", "yuvj422p", "yuvj444p"])
    codec.qmin = codec.qmax = draw.randint(2, 12)
    codec.options = {"huffman": draw.choice(["default", "optimal"])}
    frame = av.VideoFrame.from_ndarray(np.asarray(image), "rgb24")
    return b"".join(map(bytes, [*codec.encode(frame), *codec.encode(None)]))


def by_cjpeg(prefix: Path) -> Encoder:
    def encode(image: Any, draw: random.Random) -> bytes:
        options = ["-quality", str(draw.randint(30, 100))]
        options += ["-sample", draw.choice(["1x1", "2x1", "1x2", "2x2", "2x2", "4x1"])]
        for option in ("-optimize", "-progressive", "-grayscale", "-restart 2"):
            options += option.split() if draw.random() < 0.2 else []
        image.save(plain := io.BytesIO(), "PPM")
        command = [str(prefix / "bin/cjpeg"), *options]
        return subprocess.check_output(command, input=plain.getvalue())

    return encode


def sound_files(photos: list[Any], encoders: list[Encoder], draw: random.Random) -> Iterator[bytes]:
    while True:
        for encode in encoders:
            photo = draw.choice(photos)
            width, height = (draw.randint(150, min(500, side)) for side in photo.size)
            left, top = draw.randint(0, photo.width - width), draw.randint(0, photo.height - height)
            yield encode(photo.crop((left, top, left + width, top + height)), draw)


def damage(data: bytes, draw: random.Random) -> bytes:
    """End the pixel data early, or make a hole in it: removed, zeroed or overwritten."""
    start = draw.randrange(data.index(b"\xff\xda") + 20, len(data) - 2)
    size = min(draw.choice([16, 128, 512, 2048, 4096]), len(data) - 2 - start)
    filling = draw.choice([None, b"", bytes(size), draw.randbytes(size).replace(b"\xff", b"\0")])
    return data[:start] + (b"\xff\xd9" if filling is None else filling + data[start + size :])


def add_stray_bytes(data: bytes, draw: random.Random) -> bytes:
    size = draw.randint(10, 200)
    stray = draw.choice([bytes(size), draw.randbytes(size).replace(b"\xff", b"\0")])
    place = draw.choice([data.index(b"\xff\xdb"), len(data) - 2, len(data) - 2])
    return data[:place] + stray + data[place:]


def is_silently_wrong(damaged: bytes, sound: bytes) -> bool:
    try:
        a, b = (np.asarray(Image.open(io.BytesIO(d)).convert("RGB"), int) for d in (damaged, sound))
    except OSError:
        return False
    return bool((np.abs(a - b).max(axis=2) > WRONG_LEVELS).mean() >= WRONG_SHARE)


def called_damaged(files: list[bytes], folder: Path) -> set[int]:
    folder.mkdir()
    for number, data in enumerate(files):
        (folder / f"{number}.jpg").write_bytes(data)
    report = json.loads(timed([*IMGMATRIX, "check", "--json", "."], folder, statuses=(0, 1)).output)
    return {int(Path(row["key"]).stem) for row in report["problems"]}


def measure(work: Path, card: Scorecard, draw: random.Random) -> None:
    downloads = Downloads(Cache.default(), Progress())
    parts = {
        str(k): files for k, files in read_lock(ROOT / "tests/cells/matrix.lock").parts.items()
    }
    prefixes = [work / f"libjpeg{number}" for number in range(len(LIBJPEGS))]
    for name, prefix in zip(LIBJPEGS, prefixes, strict=True):
        write_prefix(parts[f"jpeg {name}"], downloads, prefix, prefix)
    with zipfile.ZipFile(downloads.get(parts[str(CORPUS)][0])) as wheel:
        photos = [Image.open(wheel.open(f"skimage/data/{n}")).convert("RGB") for n in PHOTOGRAPHS]
    made = sound_files(photos, [by_pillow, by_ffmpeg, *map(by_cjpeg, prefixes)], draw)
    sound = [next(made) for _ in range(SOUND)]
    damaged: list[bytes] = []
    while len(damaged) < DAMAGED:
        if is_silently_wrong(changed := damage(whole := draw.choice(sound), draw), whole):
            damaged.append(changed)
    djpeg = [f"{prefixes[-1]}/bin/djpeg", "-scale", "1/8"]
    ran = (subprocess.run(djpeg, input=data, capture_output=True, check=False) for data in damaged)
    warned = {number for number, done in enumerate(ran) if done.returncode}
    found = called_damaged(damaged, work / "damaged")
    card.check(f"of {DAMAGED} damaged JPEGs: libjpeg warns of", len(warned), "")
    card.check("of those: missed", len(warned - found), "", most=0)
    card.check("of all the damaged: found", 100 * len(found) / DAMAGED, "%")
    wrongly = called_damaged(sound, work / "sound")
    card.check(f"of {SOUND} sound JPEGs: called damaged", len(wrongly), "", most=0)
    stray = [add_stray_bytes(data, draw) for data in sound[:STRAY]]
    wrongly = called_damaged(stray, work / "stray")
    card.check(f"of {STRAY} with harmless stray bytes: called damaged", len(wrongly), "")


def main(seed: str = "0") -> None:
    card = Scorecard()
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), card, random.Random(seed))
    card.finish()


if __name__ == "__main__":
    main(*sys.argv[1:])
