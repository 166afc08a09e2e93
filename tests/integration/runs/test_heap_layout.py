"""The heap's layout, in real processes with glibc's malloc."""

import json
import os
import platform
import subprocess
import sys

import pytest
from support import ROOT

from harness.matrix.cells import PINNED_MALLOC

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")

PROGRAM = """
import ctypes, json, random, sys
from harness.probe.timing.heap import SHIFTS, Heap
random.seed(sys.argv[1])
litter = random.sample([bytes(random.randint(600, 9000)) for _ in range(400)], 200)
heap, libc = Heap(), ctypes.CDLL(None)
libc.calloc.restype = libc.memalign.restype = libc.sbrk.restype = ctypes.c_void_p
places, ends = [0] * 400, [0] * 400
for number in range(400):
    heap.lay_out(number // 2, SHIFTS[number % 2])
    row = libc.calloc(1, 2000)
    blocks = row, libc.memalign(64, 3 << 20), libc.memalign(64, 5 << 20)
    for block in blocks:
        libc.free(ctypes.c_void_p(block))
    places[number], ends[number] = row % 4096, libc.sbrk(0)
print(json.dumps([places, ends[-1] - ends[20]]))
"""


def observe(litter):
    env = {**os.environ, **PINNED_MALLOC, "PYTHONPATH": str(ROOT)}
    return json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM, litter], env=env))


def test_a_buffer_lies_alike_in_unlike_processes_and_at_both_alignments():
    (places, growth), (others, _) = observe("a"), observe("b")
    assert sum(a == b for a, b in zip(places, others, strict=True)) >= 0.95 * len(places)
    twins = list(zip(places[::2], places[1::2], strict=True))
    assert sum((a - b) % 32 == 16 for a, b in twins) >= 0.95 * len(twins)
    assert len(set(places)) > 100
    assert growth < 40 << 20
