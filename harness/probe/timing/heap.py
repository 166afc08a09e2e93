"""Lay the heap out afresh before every block.

Where buffers fall in the heap changes a pipeline's time by up to a quarter. The layout follows
from paths and variables, so a new process repeats it, and identical cells would differ for good.
"""

from __future__ import annotations

import ctypes
import os
import random
from typing import Any

# malloc aligns to 16 bytes and AVX2 to 32, and a row of pixels at the wrong one of the two takes
# up to 40% longer to decode. Each layout is used at both, so that this is no matter of luck.
SHIFTS = (0, 16)

_PAGE = 4096
_HEADER = 8
# Up to this size, malloc and free go through a cache that calloc passes by.
_CACHED = 1032
_CACHE_DEPTH = 16
# Room for a block above the cached sizes at each end of a hole, wherever in a page that begins.
_SLACK = 2 * _PAGE
# Free places of this size stay free, or large buffers would push the heap up for ever.
_LARGE = 1 << 20
_TOUCHED_BYTES = 16 << 20
_MOST_BLOCKS = 20_000


class _Info(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_uint)
        for name in (
            *("arena", "ordblks", "smblks", "hblks", "hblkhd"),
            *("usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"),
        )
    ]


class _Blocks:
    def __init__(self) -> None:
        self.addresses: Any = (ctypes.c_void_p * _MOST_BLOCKS)()
        self.sizes = (ctypes.c_size_t * _MOST_BLOCKS)()
        self.count = 0

    def add(self, address: int | None, size: int) -> None:
        self.addresses[self.count], self.sizes[self.count] = address, size
        self.count += 1


class Heap:
    def __init__(self) -> None:
        self._libc = libc = ctypes.CDLL(None)
        self._malloc, self._calloc, self._free = libc.malloc, libc.calloc, libc.free
        self._malloc.argtypes, self._malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
        self._calloc.argtypes, self._calloc.restype = [ctypes.c_size_t] * 2, ctypes.c_void_p
        self._free.argtypes, self._free.restype = [ctypes.c_void_p], None
        libc.sbrk.argtypes, libc.sbrk.restype = [ctypes.c_ssize_t], ctypes.c_void_p
        # Made once: whatever Python freed after a layout would leave a hole that never moves.
        self._random = random.Random()
        self._held, self._holes = _Blocks(), _Blocks()
        self._touched = 0
        # Freeing a large block moves the thresholds of a malloc that is not pinned, and would
        # cure the very behaviour that such a cell is there to show.
        threshold = os.environ.get("MALLOC_MMAP_THRESHOLD_", "")
        self._pinned = threshold.isdigit() and int(threshold) > _TOUCHED_BYTES
        self._pinned &= _is_glibcs(self._malloc)
        if self._pinned:
            libc.mallinfo.restype = _Info
            self._fill_cache()
            # For good: these pages may be the worker's, and would be copied at the first write.
            self._plug_holes()
            self._held.count = self._holes.count = 0
            self._touched = self._top()

    def lay_out(self, seed: int, shift: int) -> None:
        """The same seed leaves the same small holes in any process, whatever it did before."""
        self._release(self._held)
        draw = self._random
        draw.seed(seed)
        if not self._pinned:
            for _ in range(draw.randint(8, 64)):
                size = int(2 ** draw.uniform(5, 12))
                self._held.add(self._malloc(size), size)
            return
        for _ in range(draw.randint(4, 32)):
            size = 16 * int(2 ** draw.uniform(6.1, 16)) + _SLACK - _HEADER
            self._holes.add(self._malloc(size), size)
        drawn = self._holes.count
        self._plug_holes()
        start = 0
        for index in range(self._holes.count):
            if index <= drawn:
                start = 32 * draw.randrange(_PAGE // 32) + shift
            if not self._continues(index, drawn):
                self._move_start(index, start, exact=index < drawn)
        self._held.add(self._malloc(_padding(self._top(), start)), 0)
        self._touch()
        self._release(self._holes)

    def _release(self, blocks: _Blocks) -> None:
        while blocks.count:
            blocks.count -= 1
            self._free(blocks.addresses[blocks.count])

    def _continues(self, index: int, first: int) -> bool:
        """Whether a large plug follows another in one hole."""
        addresses, sizes = self._holes.addresses, self._holes.sizes
        return any(
            addresses[n] + sizes[n] + _HEADER == addresses[index] for n in range(first, index)
        )

    def _move_start(self, index: int, start: int, exact: bool) -> None:
        """While no other place is free, blocks are cut from a freed one from its beginning."""
        block, size = self._holes.addresses[index], self._holes.sizes[index]
        before = _padding(block, start)
        own = size - _SLACK if exact else size - before - _HEADER
        self._free(block)
        self._held.add(self._malloc(before), before)
        self._holes.addresses[index], self._holes.sizes[index] = self._malloc(own), own
        if exact:
            self._held.add(self._malloc(_SLACK - before - 2 * _HEADER), 0)

    def _fill_cache(self) -> None:
        """With room in it, the cache would keep the scraps of each call, which split the holes."""
        for size in range(32 - _HEADER, _CACHED + 1, 16):
            for block in [self._malloc(size) for _ in range(_CACHE_DEPTH)]:
                self._free(block)

    def _touch(self) -> None:
        """So that a buffer which the layout has moved does not pay for fresh pages."""
        if self._top() + _TOUCHED_BYTES // 2 > self._touched:
            block = self._malloc(_TOUCHED_BYTES)
            self._touched = block + _TOUCHED_BYTES
            ctypes.memset(block, 1, _TOUCHED_BYTES)
            self._free(block)

    def _top(self) -> int:
        """Where the next block from the free end of the heap would lie."""
        return int(self._libc.sbrk(0) - self._libc.mallinfo().keepcost + 2 * _HEADER)

    def _plug_holes(self) -> None:
        """Take every free place below the top, by ever smaller blocks."""
        info, top = self._libc.mallinfo(), self._top()
        size = 1 << (info.fordblks - info.keepcost).bit_length()
        while size >= 32 and self._held.count + 2 * self._holes.count < _MOST_BLOCKS - 100:
            wanted = size - _HEADER
            block = self._malloc(wanted) if wanted > _CACHED else self._calloc(1, wanted)
            if block and block < top:
                (self._holes if size >= _LARGE else self._held).add(block, wanted)
                continue
            size //= 2
            if wanted > _CACHED:
                self._free(block)
            else:
                self._held.add(block, wanted)


def _is_glibcs(malloc: Any) -> bool:
    """A user's image may have musl, or preload jemalloc. Those get plain padding."""
    try:
        own = ctypes.CDLL("libc.so.6")
        addresses = {ctypes.cast(each, ctypes.c_void_p).value for each in (malloc, own.malloc)}
        return len(addresses) == 1 and hasattr(own, "mallinfo")
    except OSError:
        return False


def _padding(address: int, start: int) -> int:
    """The size of a block at this address after which the next lies at `start` in its page."""
    least = _CACHED + 2 * _HEADER + _HEADER
    return least + (start - address - least) % _PAGE - _HEADER
