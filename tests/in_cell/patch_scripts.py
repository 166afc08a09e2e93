"""Run training scripts in a cell, each in a fork, and print what their first DataLoader has.

Its argument is a JSON list of command lines. Each script runs in its own top folder.
"""

import json
import os
import runpy
import sys
import traceback
from pathlib import Path

from torch.utils.data import DataLoader

from harness.probe.loaders import origins
from harness.probe.patching import start


def observe(words):
    folder, script = words[0].split("/", 1)
    root = str(Path(folder).absolute())
    os.chdir(folder)
    origins.install(sys.modules[DataLoader.__module__])
    start.before_start({"searched": True})
    sys.argv = [script, *words[1:]]
    sys.path[:0] = [root, str(Path("../site-packages").resolve())]

    def first_batch(loader):
        source = start.describe_source([loader], sys.modules["__main__"])
        values = [loader.num_workers, loader.prefetch_factor, loader.persistent_workers]
        print(json.dumps({"source": source, "values": values}), flush=True)
        os._exit(0)

    DataLoader.__iter__ = first_batch
    runpy.run_path(os.path.join(root, script), run_name="__main__")


for command in json.loads(sys.argv[1]):
    if not os.fork():
        try:
            observe(command)
        finally:
            print(json.dumps({"error": traceback.format_exc()}), flush=True)
            os._exit(0)
    os.wait()
