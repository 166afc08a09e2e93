"""A plain script around pasted recipes. It imports nothing of ours.

usage: pasted.py IMAGES RECIPE
For each line of input, the script loads every image a few times, with random crops, and prints the
CPU seconds for one image. They include what the recipe's threads did since the line before.
"""

import runpy
import sys
import time
from pathlib import Path

import torch

LAPS = 10

torch.set_num_threads(1)  # As in a DataLoader's worker.
paths = sorted(map(str, Path(sys.argv[1]).iterdir())) * LAPS
load = runpy.run_path(sys.argv[2])["load"]
start = time.process_time()
for _ in sys.stdin:
    for path in paths:
        load(path)
    end = time.process_time()
    print((end - start) / len(paths), flush=True)
    start = end
