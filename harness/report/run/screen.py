"""Make the one screen that the terminal, the Markdown and the HTML open with."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

from rich.cells import cell_len, chop_cells

from harness import words
from harness.analysis.document.groups import group_by
from harness.analysis.document.types import Document
from harness.report.run import advice, findings, gate_summary, model
from harness.report.run.sections import Item

WIDTH = 80
# Of 45 lines, two are left for the path of the HTML report.
HEIGHT = 43
TO_THE_REST = " `imgmatrix report --all` prints the rest."
MOST_CHARACTERS = 320


@dataclass
class Block:
    # The id of its section in the HTML report.
    name: str
    title: str
    items: list[Item]
    # Its share of the screen, where not everything fits.
    weight: int = 1
    # What the screen leaves out or shortens. The long reports show it.
    rest: list[Item] = field(default_factory=list)
    left_out: int = 0
    # This many items stay for as long as another block has more to give up.
    kept: int = 1

    @property
    def is_answer(self) -> bool:
        return self.name in ("gate", "answer")

    @property
    def shown(self) -> list[Item]:
        return self.items + [Item("", f"and {self.left_out} more")] * bool(self.left_out)


@dataclass(frozen=True)
class Screen:
    blocks: list[Block]
    facts: str

    @property
    def rest(self) -> list[tuple[str, list[Item]]]:
        """List what did not fit, under a title."""
        titles = {"gate": "The gate", "answer": "The advice"}
        blocks = (block for block in self.blocks if block.rest)
        return [(f"{titles.get(b.name, b.title)}, continued", b.rest) for b in blocks]


def screen(document: Document) -> Screen:
    answer = list(advice.details(document))
    blocks = [Block("answer", advice.headline(document), answer, 5, list(advice.more(document)))]
    blocks[0].kept = advice.essential(answer)
    # A change is judged, and nothing is chosen.
    if (against := document["against"]) and len(document["recommendation"]["ranking"]) < 2:
        blocks = []
    previous = against["ref"] if against else "the previous versions"
    if verdict := gate_summary.headline(document):
        gate = [Item(*line) for line in gate_summary.details(document)]
        blocks.insert(0, Block("gate", verdict, gate, 10))
    matter, others = findings.axes(document)
    early = findings.is_early(document)
    warnings = [Item("", warning["message"]) for warning in document["warnings"]]
    found = (
        Block("upgraded", f"Against {previous}", list(findings.upgrades(document))),
        Block("times", "Times", list(findings.times(document))),
        Block("matter", "What seems to matter" if early else "What matters", matter, 4),
        Block("same", f"No difference found{' so far' * early}", others, 3),
        Block("problems", "What did not run", list(findings.problems(document)), 2),
        Block("changed-output", "What changed the output", list(findings.changes(document)), 2),
        Block("model", model.title(document), list(model.items(document)), 5),
        Block("growth", "Memory that grows", list(findings.growth(document))),
        Block("warnings", "Warnings", warnings, 4),
    )
    blocks += (block for block in found if block.items)
    facts = words.clip(advice.facts(document), MOST_CHARACTERS)
    # An empty line follows each answer, and another comes before the facts.
    empty = 1 + sum(block.is_answer for block in blocks)
    _fit(blocks, HEIGHT - empty - len(wrap(facts + TO_THE_REST, WIDTH)))
    return Screen(blocks, facts)


def wrap(text: str, width: int) -> list[str]:
    lines = words.printable(text).expandtabs().split("\n")
    wrapped = (own for line in lines for own in textwrap.wrap(line, width, break_on_hyphens=False))
    # Some characters fill two columns.
    return [p for own in wrapped for p in ([own] if own.isascii() else chop_cells(own, width))]


def layout(items: list[Item], width: int) -> Iterator[tuple[str, str]]:
    """Yield the margin and the text of each line. What users type is never wrapped."""
    indent = 2 + max((cell_len(item.label) + 2 for item in items if item.label), default=0)
    for item in items:
        # Without labels, only the indent tells where an item goes on.
        later = indent if indent > 2 else 4
        for number, line in enumerate(wrap(item.text, width - later)):
            yield " " * later if number else f"  {item.label}".ljust(indent), line
        typed = [own for line in item.typed for own in words.printable(line).split("\n")]
        typed = [own for line in typed for own in _continued(line, width)]
        # Lines that would wrap under the indent start further left, if that is enough.
        room = width - max(map(cell_len, typed), default=0)
        yield from ((" " * (room if 0 <= room < later else later), own) for own in typed)


def _continued(line: str, width: int) -> list[str]:
    """Continue a long pip command on a new line before each wheel's name."""
    if cell_len(line) <= width or not line.startswith("pip "):
        return [line]
    return re.sub(r" (?=[\w./+-]+\.whl\b)", " \\\\\n  ", line).split("\n")


def _fit(blocks: list[Block], height: int) -> None:
    """Shorten items, and then drop them, until all fit.

    What goes first is the last item of the block that is largest for its weight. The lines of the
    first step do not count as size, since the advice is of no use without them.
    """
    whole = {block.name: block.items for block in blocks}
    for block in blocks:
        block.title = _short(block.title)
        block.items = [item._replace(text=_short(item.text)) for item in block.items[:height]]
        block.left_out = len(whole[block.name]) - len(block.items)
    for block in reversed(blocks):
        if sum(map(_height, blocks)) > height:
            _shorten(block)
    while sum(map(_height, blocks)) > height and any(block.items for block in blocks):
        largest = max(
            (block for block in blocks if block.items),
            key=lambda b: (len(b.items) > b.kept, (_height(b) - len(b.items[0].typed)) / b.weight),
        )
        largest.items.pop()
        largest.left_out += 1
    for block in blocks:
        block.rest[:0] = (item for item in whole[block.name] if item not in block.items)


def _shorten(block: Block) -> None:
    topics = group_by(block.items, lambda item: item.topic or id(item))
    block.left_out += len(block.items) - len(topics)
    block.items = [i._replace(text=_short(i.brief or i.text)) for i, *_ in topics.values()]


def _short(text: str) -> str:
    return words.clip(" ".join(text.split()) if text.count("\n") > 2 else text, MOST_CHARACTERS)


def _height(block: Block) -> int:
    lines = (margin + text for margin, text in layout(block.shown, WIDTH))
    return len(wrap(block.title, WIDTH)) + sum(-(-cell_len(line) // WIDTH) for line in lines)
