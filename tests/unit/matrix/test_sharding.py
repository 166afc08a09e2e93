"""How `run --shard` divides the cells."""

from hypothesis import given
from hypothesis import strategies as st

from harness.matrix.cells import Cell
from harness.matrix.sharding import anchors, shares


def cells_of(sizes):
    return [
        Cell.of({"torch": f"2.{stack}.0", "env": f"e{number}"})
        for number in range(max(sizes))
        for stack, size in enumerate(sizes)
        if number < size
    ]


@given(st.lists(st.integers(1, 12), min_size=1, max_size=6), st.integers(1, 9))
def test_each_cell_is_in_one_part_and_parts_are_even(sizes, count):
    baseline, *others = cells = cells_of(sizes)
    parts = shares(cells, baseline, count)
    assert len(parts) == count
    assert sorted(cell.id for part in parts for cell in part) == sorted(c.id for c in others)
    assert max(map(len, parts)) <= 1.35 * len(others) / count + 1.5
    assert sum(len({cell.torch for cell in part}) for part in parts) < len(sizes) + count


def test_a_stack_stays_on_one_runner():
    cells = cells_of([10, 11, 9, 10])
    assert [len({cell.torch for cell in part}) for part in shares(cells, cells[0], 4)] == [1] * 4


def test_a_baseline_without_torch_has_the_same_stand_in_everywhere():
    cells = [Cell.of({}), *cells_of([2, 2])]
    assert anchors(cells, cells[0]) == cells[:2]
