"""Make scripts and loaders that do 25% more work after their edit, or the same work."""

import itertools

from benchmarks.planted.edits import Edit

JPEG = """
ENCODED = io.BytesIO()
photo(256, 192).save(ENCODED, "JPEG")

def decode():
    return Image.open(io.BytesIO(ENCODED.getvalue())).convert("RGB")
"""
# One unit of a script's work.
UNITS = {
    "decode": "decode()",
    "resize": "decode().resize((160, 160), Image.BILINEAR)",
    "normalize": "(np.asarray(decode(), 'float32') / 255 - 0.45) / 0.22",
    "threads": "list(POOL.map(lambda _: decode().resize((160, 160)), range(2)))[0]",
    "storage": "time.sleep(0.0005) or decode()",
}
# The units in call number N. Each gives a mean of 5 after the edit, and of 4 before it.
MORE_UNITS = {
    "always": "4 + AFTER",
    "one_call_in_4": "4 + 4 * (AFTER and N % 4 == 0)",
    "one_call_in_12": "4 + 12 * (AFTER and N % 12 == 0)",
    "one_call_in_30": "4 + 30 * (AFTER and N % 30 == 0)",
}
# Lines that run at import after a harmless edit. They move what follows in memory.
HARMLESS = {
    "imports": "import argparse, csv, logging",
    "table": "NAMES = {number: f'class {number}' for number in range(1000)}",
    "buffer": "SCRATCH = bytearray(300_001)",
    "function": "def unused(image): return image.rotate(90)",
    "pattern": "import re; SUFFIX = re.compile(r'[.](jpe?g|png)$', re.I)",
    "plugins": "Image.init()",
    "lookup": "GAMMA = (np.arange(256) / 255) ** 2.2",
    "nothing": "pass",
}
SCRIPT = """
import itertools
from concurrent.futures import ThreadPoolExecutor
if AFTER:
    {lines}
POOL, CALLS = ThreadPoolExecutor(2), itertools.count(1)

def run():
    N = next(CALLS)
    for _ in range({count}):
        result = {unit}
    return result
"""

DATASETS = """
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info
if AFTER:
    {lines}

def sample(index, side=96, wait=0.0):
    for _ in range({count}):
        if wait:
            time.sleep(wait)
        image = decode().resize((side, side), Image.BILINEAR)
    return torch.from_numpy(np.array(image)), index % 10

class Photos(Dataset):
    def __init__(self, length=20_000, load=sample):
        self.length, self.load = length, load
    def __len__(self):
        return self.length
    def __getitem__(self, index):
        return self.load(index)

class Stream(IterableDataset):
    def __iter__(self):
        worker = get_worker_info()
        start, step = (worker.id, worker.num_workers) if worker else (0, 1)
        return map(sample, range(start, 20_000, step))

def detection(index):
    image, label = sample(index, 500 + index % 7 * 50)
    return image, torch.tensor([[0, 0, 10 + label, 20]] * (1 + label))

def {name}():
    return DataLoader({arguments})
"""
LOADERS = {
    "two_workers": "Photos(), 32, num_workers=2",
    "one_worker": "Photos(), 32, num_workers=1",
    "four_workers": "Photos(), 32, num_workers=4",
    "shuffled": "Photos(), 64, shuffle=True, num_workers=2",
    "persistent": "Photos(), 32, num_workers=2, persistent_workers=True",
    "prefetching": "Photos(), 16, num_workers=2, prefetch_factor=8",
    "short_epoch": "Photos(1500), 32, num_workers=2",
    "stream": "Stream(), 32, num_workers=2",
    "waiting": "Photos(load=lambda index: sample(index, wait=0.001)), 16, num_workers=2",
    "detection_lists": "Photos(load=detection), 4, num_workers=2, collate_fn=list",
}


def _script(unit: str, edit: str) -> Edit:
    count, lines = MORE_UNITS.get(edit, "4"), HARMLESS.get(edit, "pass")
    body = JPEG + SCRIPT.format(lines=lines, count=count, unit=UNITS[unit])
    return Edit(f"{unit}_{edit}", "slower" if edit in MORE_UNITS else None, body)


def _loader(kind: str, edit: str, slower: bool) -> Edit:
    name = f"{kind}_{edit}_slower" if slower else f"{kind}_{edit}"
    count = MORE_UNITS["always"] if slower else "4"
    body = DATASETS.format(lines=HARMLESS[edit], count=count, name=name, arguments=LOADERS[kind])
    return Edit(name, "slower" if slower else None, JPEG + body, is_loader=True)


_LOADER_EDITS = list(itertools.product(("imports", "table"), LOADERS))
SLOWER_SCRIPTS = [_script(unit, edit) for edit in MORE_UNITS for unit in UNITS]
HARMLESS_SCRIPTS = [_script(unit, edit) for edit in HARMLESS for unit in UNITS]
SLOWER_LOADERS = [_loader(kind, edit, slower=True) for edit, kind in _LOADER_EDITS]
HARMLESS_LOADERS = [_loader(kind, edit, slower=False) for edit, kind in _LOADER_EDITS]
