"""A plain script around pasted recipes. It imports nothing of ours.

usage: pasted.py IMAGES RECIPE...
Each line of input has the number of a recipe. The script loads every image a few times with it,
with random crops, and prints the CPU seconds for one image.
"""

import runpy
import sys
import time
from pathlib import Path

import torch

LAPS = 8

torch.set_num_threads(1)  # As in a DataLoader's worker.
paths = sorted(map(str, Path(sys.argv[1]).iterdir())) * LAPS
loads = [runpy.run_path(recipe)["load"] for recipe in sys.argv[2:]]
for line in sys.stdin:
    load, start = loads[int(line)], time.process_time()
    for path in paths:
        load(path)
    print((time.process_time() - start) / len(paths), flush=True)
