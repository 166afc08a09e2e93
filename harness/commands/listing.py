"""Put the answer of `list` into blocks. Each id stays on one line, for grep and for scripts."""

from collections.abc import Mapping, Sequence

from harness.matrix.cells import Cell
from harness.report.layout.blocks import Block, Code, Column, Paragraph, Section, Table, text_row
from harness.suites import Case

_RUNS_OF_TIER = ("--quick and the default run", "the default run", "--full")


def case_blocks(cases: Sequence[Case]) -> list[Block]:
    rows = [text_row(case.id, _RUNS_OF_TIER[case.tier]) for case in cases]
    return [Table([Column(""), Column("")], rows, one_line=True)]


def cell_blocks(
    cells: Sequence[Cell], baseline: Cell | None, impossible: Mapping[Cell, str]
) -> list[Block]:
    ids = [f"{cell.id}  (baseline)" if cell == baseline else cell.id for cell in cells]
    blocks: list[Block] = [Code(ids)]
    if impossible:
        reasons = [
            Section(cell.id, [Paragraph(reason, one_line=True)])
            for cell, reason in impossible.items()
        ]
        blocks.append(Section("These cannot exist:", reasons))
    return blocks
