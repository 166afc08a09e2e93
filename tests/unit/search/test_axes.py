"""The cells that lie between two cells."""

import pytest

from harness.matrix.cells import Cell
from harness.search.axes import CellsBetween

FORK = {"pillow": "pillow-simd==9.0.0.post1"}
PLAIN = {"pillow": "pillow==9.0.0"}
TURBO = {"jpeg": "libjpeg-turbo==2.1.4"}
MIXED = {"jpeg": "ijg==9e", "jpeg_headers": "libjpeg-turbo==2.1.4"}


@pytest.mark.parametrize("working", [PLAIN, PLAIN | TURBO])
def test_simd_follows_pillow_and_the_mismatch_moves_whole(working):
    between = CellsBetween(Cell.of(working), Cell.of(FORK | MIXED))
    assert between.axes == ["pillow", "jpeg"]
    assert between.cell({"jpeg"}) == Cell.of(PLAIN | MIXED)
    assert between.cell({"pillow"}).simd == "avx2"
    assert between.others({"jpeg"}) == ["pillow", "simd"]


def test_headers_follow_the_library_unless_a_cell_has_them_apart():
    ijg = Cell.of(PLAIN | {"jpeg": "ijg==9e"})
    assert CellsBetween(Cell.of(FORK | TURBO), ijg).cell({"jpeg"}).jpeg_headers == "ijg==9e"
    assert CellsBetween(ijg, Cell.of(PLAIN | MIXED)).axes == ["jpeg_headers"]


def test_simd_is_an_axis_between_two_forks():
    assert CellsBetween(Cell.of(FORK), Cell.of(FORK | {"simd": "sse4"})).axes == ["simd"]
