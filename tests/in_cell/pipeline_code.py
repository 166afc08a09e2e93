"""Run in a cell with torch: print whether each pipeline's code gives what its stages give."""

import json

from harness.probe.catalog.decoders import file_reader
from harness.probe.catalog.pipelines import MEAN, PIPELINES, STD

PATH, SIZE = "scene_420.jpg", [24, 32]

found = {}
for name, pipeline in PIPELINES.items():
    value = file_reader(pipeline.decoder)(PATH)
    for stage in pipeline.stages(SIZE):
        value = stage.apply(value)
    names = {"path": PATH, "size": SIZE, "mean": [MEAN] * 3, "std": [STD] * 3}
    exec(pipeline.code, names)
    found[name] = value.equal(names["tensor"])
print(json.dumps(found))
