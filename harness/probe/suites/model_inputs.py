"""Run another suite's pipeline on many images, and keep only what a model would be given."""

from __future__ import annotations

import importlib
from typing import Mapping, TypedDict

from ..outputs.stages import Outputs
from ..protocol.cases import Inspected
from ..timing.pipeline import Pipeline
from ..timing.workload import Workload


class ModelInputsParams(TypedDict):
    suite: str
    params: Mapping[str, object]


def make(params: ModelInputsParams, folder: str) -> Workload:
    suite = importlib.import_module(f"{__package__}.{params['suite']}")
    return Results(suite.make(params["params"], folder))


class Results(Workload):
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def inspect(self, outputs: Outputs) -> Inspected:
        self._pipeline.keep_results(outputs)
        return {}
