"""Run in a cell with torch: print the sizes that a loader's timed blocks get, by its workers."""

import json

from harness.probe.suites import multiscale

found = {}
for workers in range(5):
    loader = multiscale.Loader(["scene_420.jpg"], 1, workers, fixed=False)
    plan = loader.warm(0, 0.005)
    for _ in range(plan["dropped_blocks"]):
        loader.block()
    check, sizes = multiscale.check_batch, []
    multiscale.check_batch = lambda _, asked, sizes=sizes: sizes.extend(asked)
    for _ in range(2 * plan["cycle"]):
        loader.block()
    multiscale.check_batch, found[workers] = check, sizes
print(json.dumps(found))
