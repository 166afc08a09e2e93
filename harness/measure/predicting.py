"""Collect the outputs of pipelines from their cells, and give them to a model in another."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.engines.target import Mount
from harness.measure.inputs import Inputs
from harness.measure.pool import WorkerPool
from harness.measure.worker import START_SECONDS, Runtime, Worker
from harness.probe.protocol import BLOB, INSPECT, ArrayInfo, Failure, Skip
from harness.progress import Advance
from harness.results.run import Pair
from harness.suites import Case

# The time limit grows by this much with each image that a model is given.
SECONDS_AN_IMAGE = 5


def collect(
    runtime: Runtime, cases: Sequence[Case], inputs: Inputs, store: Path, advance: Advance
) -> dict[Pair, list[ArrayInfo] | str]:
    """Return each case's results, or why there are none. `store` gets their pixels."""
    found: dict[Pair, list[ArrayInfo] | str] = {}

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


def predict(
    runtime: Runtime, model: Case, folder: Path, images: Sequence[ArrayInfo], store: Path
) -> Mapping[str, NDArray[Any]]:
    """Return the arrays that the model's case keeps, by name. Raise a `Failure` if it fails."""
    inputs, mount = Inputs([model], {model.id: folder}), Mount("images", store)
    spec = inputs.describe(model, runtime.target)
    spec["params"] = {**spec["params"], "images": images, "store": runtime.target.inside(mount)}
    found: dict[str, NDArray[Any]] = {}

    def run_model(worker: Worker) -> None:
        worker.fork(model.id, fresh=True)
        limit = START_SECONDS + SECONDS_AN_IMAGE * len(images)
        try:
            for stage in worker.ask(model.id, INSPECT, spec, limit)["stages"]:
                (array,) = stage["arrays"]
                data = zlib.decompress(worker.ask(model.id, BLOB, array["sha256"], START_SECONDS))
                found[stage["name"]] = np.frombuffer(data, array["kept_as"]).reshape(array["shape"])
        except Skip as skip:
            raise Failure(str(skip)) from None

    def ended(_: str, reason: str) -> None:
        raise Failure(reason)

    with WorkerPool(ended) as pool:
        pool.start([runtime], (), [*inputs.mounts([model]), mount], run_model)
    return found
