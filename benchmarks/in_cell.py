"""The sampler beside torch's own, over a million indices. It runs in a cell with torch."""

import json
import time
from typing import Any

from multiscale import BatchSampler
from torch.utils import data

INDICES, BATCH, REPEATS = 1_000_000, 64, 7


def seconds(batches: Any) -> float:
    start = time.process_time()
    for _ in batches:
        pass
    return time.process_time() - start


def ratio(inner: Any) -> float:
    ours = BatchSampler(inner, BATCH, True, 1, range(320, 609, 32))
    theirs = data.BatchSampler(inner, BATCH, True)
    return sorted(seconds(ours) / seconds(theirs) for _ in range(REPEATS))[REPEATS // 2]


print(json.dumps({"RandomSampler": ratio(data.RandomSampler(range(INDICES)))}))
