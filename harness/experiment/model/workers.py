"""Collect the outputs of pipelines from their cells, and give them to a model in another."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.engines.target import Mount
from harness.measure.inputs import Inputs
from harness.measure.pool import WorkerPool
from harness.measure.worker import START_SECONDS, Runtime, Worker
from harness.probe.protocol.cases import BLOB, INSPECT
from harness.probe.protocol.failures import Failure, Skip
from harness.probe.protocol.outputs import ArrayInfo
from harness.progress import Advance
from harness.results.predictions import Preprocessing
from harness.results.run import ResultKey
from harness.suites import Case

# The time limit grows by this much with each image that a model is given.
SECONDS_AN_IMAGE = 5


def collect(
    runtime: Runtime, cases: Sequence[Case], inputs: Inputs, store: Path, advance: Advance
) -> dict[ResultKey, list[ArrayInfo] | str]:
    """Return each case's results, or why there are none. `store` gets their pixels."""
    found: dict[ResultKey, list[ArrayInfo] | str] = {}

    def run_cases(worker: Worker) -> None:
        for case in cases:
            spec = inputs.describe(case, runtime.target)
            spec["params"] = {"suite": spec["suite"], "params": spec["params"]}
            spec["suite"] = "model_inputs"
            worker.fork(case.id)
            try:
                (stage,) = worker.ask(case.id, INSPECT, spec, START_SECONDS)["stages"]
                for path in (store / array["sha256"] for array in stage["arrays"]):
                    if not path.exists():
                        path.write_bytes(worker.ask(case.id, BLOB, path.name, START_SECONDS))
                found[runtime.id, case.id] = stage["arrays"]
            except (Failure, Skip) as error:
                found[runtime.id, case.id] = f"it did not run on the model's images: {error}"
            worker.end_children()
            advance(1)

    def ended(cell: str, reason: str) -> None:
        found.update({(cell, case.id): reason for case in cases if (cell, case.id) not in found})

    preload = list(dict.fromkeys(module for case in cases for module in case.preload))
    with WorkerPool(ended) as pool:
        pool.start([replace(runtime, proved=True)], preload, inputs.mounts(cases), run_cases)
    return found


class Prediction(NamedTuple):
    # A row for each image that the model was given.
    probabilities: NDArray[np.float32]
    # The model's output for each class folder, and whether the folders have the model's names.
    classes: list[int]
    named: bool
    # For a timm model: its own preprocessing, and its probabilities for the originals after it.
    preprocessing: Preprocessing | None
    own: NDArray[np.float32] | None


def predict(
    runtime: Runtime,
    model: Case,
    folder: Path,
    images: Sequence[ArrayInfo],
    store: Path,
    originals: Path | None,
) -> Prediction:
    """Give the images in `store` to the model. Raise a `Failure` if it fails."""
    inputs = Inputs([model], {model.id: folder})
    folders = {"store": store, "originals": originals}
    mounts = [Mount(name, path) for name, path in folders.items() if path]
    spec = inputs.describe(model, runtime.target)
    inside = {mount.name: runtime.target.inside(mount) for mount in mounts}
    spec["params"] = {**spec["params"], "images": images, **inside}
    found: dict[str, NDArray[Any]] = {}
    facts: dict[str, Any] = {}

    def run_model(worker: Worker) -> None:
        worker.fork(model.id, fresh=True)
        limit = START_SECONDS + SECONDS_AN_IMAGE * len(images)
        try:
            for stage in worker.ask(model.id, INSPECT, spec, limit)["stages"]:
                if stage["name"] == "facts":
                    facts.update(json.loads(stage["text"]))
                    continue
                (array,) = stage["arrays"]
                data = zlib.decompress(worker.ask(model.id, BLOB, array["sha256"], START_SECONDS))
                found[stage["name"]] = np.frombuffer(data, array["kept_as"]).reshape(array["shape"])
        except Skip as skip:
            raise Failure(str(skip)) from None

    def ended(_: str, reason: str) -> None:
        raise Failure(reason)

    with WorkerPool(ended) as pool:
        pool.start([runtime], (), [*inputs.mounts([model]), *mounts], run_model)
    return Prediction(
        found["probabilities"],
        found["classes"].tolist(),
        facts["named"],
        facts.get("preprocessing"),
        found.get("own"),
    )
