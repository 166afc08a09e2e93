"""Tell stray bytes from damage, where libjpeg finishes a scan before the end of its data.

libjpeg gives the same warning for both. But an encoder fills the last byte of a scan with ones, and
what is left over after damage is the real end of the scan, which consists of whole blocks. No
library exposes the position in bits, so this file follows the Huffman codes without decoding them.
"""

from __future__ import annotations

import re
from typing import Iterator, List, NamedTuple, Tuple

SEQUENTIAL = (0xC0, 0xC1)
SOS, _DHT, _DRI = 0xDA, 0xC4, 0xDD
# For each 16 bits: how many bits the code that they begin with takes, with its value; its symbol.
_Table = List[Tuple[int, int]]
_LONG_RUN = 16


class Segment(NamedTuple):
    marker: int
    body: bytes
    # What lies between it and the next segment. After a scan's header, that is the pixel data.
    rest: bytes


def ends_properly(segments: list[Segment]) -> bool:
    """Tell whether the pixel data is whole. False unless it is a sequential JPEG of one scan."""
    bodies = {segment.marker: segment.body for segment in segments}
    frame = next((bodies[marker] for marker in SEQUENTIAL if marker in bodies), None)
    scans = [segment for segment in segments if segment.marker == SOS]
    if not frame or len(scans) != 1:
        return False
    tables = dict(pair for each in segments if each.marker == _DHT for pair in _tables(each.body))
    factors = [divmod(byte, 16) for byte in frame[7::3]] if frame[5] > 1 else [(1, 1)]
    choices = [divmod(byte, 16) for byte in scans[0].body[2:-3:2]]
    if not all(dc in tables and 16 + ac in tables for dc, ac in choices):
        return False
    # The blocks of one MCU, which is the unit that a scan repeats.
    blocks = [
        (tables[dc], tables[16 + ac])
        for (across, down), (dc, ac) in zip(factors, choices)
        for _ in range(across * down)
    ]
    height, width = int.from_bytes(frame[1:3], "big"), int.from_bytes(frame[3:5], "big")
    widest, tallest = (8 * max(each) for each in zip(*factors))
    total = -(-width // widest) * -(-height // tallest)
    interval = int.from_bytes(bodies.get(_DRI, b""), "big") or total
    counts = [min(interval, total - done) for done in range(0, total, interval)]
    # libjpeg expects the restart markers to count from 0 to 7, again and again.
    parts = re.split(rb"\xff+([\xd0-\xd7])", scans[0].rest)
    runs, markers = parts[::2], parts[1::2][: len(counts) - 1]
    if markers != [bytes([0xD0 + number % 8]) for number in range(len(counts) - 1)]:
        return False
    return all(_is_whole(run, count, blocks) for run, count in zip(runs, counts))


def _tables(body: bytes) -> Iterator[tuple[int, _Table]]:
    while len(body) > 16:
        lengths = [n for n, count in enumerate(body[1:17], 1) for _ in range(count)]
        table: _Table = []
        for length, symbol in zip(lengths, body[17:]):
            table += [(length + (symbol & 15), symbol)] * (1 << (16 - length))
        yield body[0], table
        body = body[17 + len(lengths) :]


def _is_whole(run: bytes, count: int, blocks: list[tuple[_Table, _Table]]) -> bool:
    data = run.replace(b"\xff\0", b"\xff")
    ends = list(_unit_ends(data, blocks))
    if len(ends) < count:
        return False

    def is_padded(bit: int) -> bool:
        ones = (1 << (-bit % 8)) - 1
        return data[(bit - 1) // 8] & ones == ones

    used = -(-ends[count - 1] // 8)
    if used == len(data):
        return True
    if len(set(data[used:])) == 1:
        # A run of equal bytes that begins well inside the scan has overwritten its end.
        is_damage = data[:used].endswith(data[-1:] * _LONG_RUN)
    else:
        is_damage = 8 * len(data) - ends[-1] < 8 and is_padded(ends[-1])
    return is_padded(ends[count - 1]) and not is_damage


def _unit_ends(data: bytes, blocks: list[tuple[_Table, _Table]]) -> Iterator[int]:
    """Yield the position in bits after each MCU, until the data ends or is not valid."""
    size, bit = 8 * len(data), 0
    data += b"\xff\xff\xff"
    while True:
        for table, ac in blocks:
            filled = 0
            while filled < 64:
                at = bit >> 3
                code = (data[at] << 16 | data[at + 1] << 8 | data[at + 2]) >> (8 - bit % 8) & 0xFFFF
                if code >= len(table):
                    return
                length, symbol = table[code]
                bit += length
                if bit > size:
                    return
                if filled and not symbol:
                    break  # The rest of the block is zero.
                filled += 1 + (symbol >> 4)
                table = ac
            if filled > 64:
                return
        yield bit
