"""Read and transform one image at a time."""

from __future__ import annotations

import os
from typing import TypedDict

from ..catalog.decoders import DECODERS, file_reader, pil_reader
from ..catalog.libraries import require
from ..catalog.pipelines import PIPELINES
from ..catalog.stages import Stage
from ..timing.pipeline import Pipeline
from ..timing.workload import Workload

THUMBNAIL = (320, 200)
BILINEAR = 2


class TransformsParams(TypedDict, total=False):
    # A pipeline, `decode-` and a decoder, `resize` or `draft`. Only a pipeline has the other keys.
    name: str
    size: int
    threads: int


def make(params: TransformsParams, folder: str) -> Workload:
    paths = [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    name = params["name"]
    thumbnail = Stage("resize", lambda image: image.resize(THUMBNAIL, BILINEAR))
    # The corpus has its large image raw as well, so that every cell resizes the same pixels.
    raw = [path for path in paths if path.endswith("large.ppm")]
    if name == "resize":
        return Pipeline(list(map(pil_reader(), raw or paths)), [thumbnail])
    if name == "draft":
        stages = [Stage("decode", pil_reader(THUMBNAIL)), thumbnail]
        return Pipeline([path for path in paths if path not in raw], stages)
    pipeline = PIPELINES.get(name)
    decoder = pipeline.decoder if pipeline else DECODERS[name.partition("decode-")[2]]
    stages = [Stage("decode", file_reader(decoder))]
    if pipeline or decoder.needs_torch:
        require("torch").set_num_threads(params.get("threads", 1))
    if pipeline:
        stages += pipeline.stages([params["size"], params["size"]])
    return Pipeline(paths, stages)
