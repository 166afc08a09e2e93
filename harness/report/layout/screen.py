"""Fit lists of items on one screen of a terminal. Markdown and HTML open with the same items."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from harness import words
from harness.report.layout import terminal
from harness.report.layout.blocks import Block, Item, Items, Screen, Section

# Of 45 lines, two are left for the path of the HTML report.
HEIGHT = 43
MOST_CHARACTERS = 320


@dataclass
class ScreenPart:
    """A list of items that asks for room on the screen. The most important items come first."""

    # The heading of the list, with no blocks of its own.
    heading: Section
    items: list[Item]
    # Its share of the screen, where not everything fits.
    weight: int = 1
    # This many items stay for as long as another part has more to give up.
    kept: int = 1


@dataclass
class FittedPart:
    part: ScreenPart
    shown: list[Item] = field(default_factory=list)
    left_out: int = 0

    @property
    def section(self) -> Section:
        items = list(self.shown)
        if self.left_out:
            items.append(Item("", f"and {self.left_out} more"))
        heading = self.part.heading
        return replace(heading, title=_short(heading.title), blocks=[Items(items)] if items else [])

    @property
    def rest(self) -> list[Item]:
        """List the items that the screen leaves out or shortens."""
        return [item for item in self.part.items if item not in self.shown]


def fit(parts: Sequence[ScreenPart], footer: Block) -> list[FittedPart]:
    """Shorten items, and then drop them, until the parts and the footer fit."""
    fitted = []
    for part in parts:
        shown = [replace(item, text=_short(item.text)) for item in part.items[:HEIGHT]]
        fitted.append(FittedPart(part, shown, len(part.items) - len(shown)))
    heights = [_height(each) for each in fitted]
    # The footer and the empty lines take the same room whatever is dropped.
    room = HEIGHT - (terminal.screen_height(screen(fitted, footer).content) - sum(heights))

    for number in reversed(range(len(fitted))):
        if sum(heights) > room:
            _shorten(fitted[number])
            heights[number] = _height(fitted[number])
    while sum(heights) > room and any(each.shown for each in fitted):
        not_empty = [number for number, each in enumerate(fitted) if each.shown]
        largest = max(not_empty, key=lambda number: _size(fitted[number], heights[number]))
        fitted[largest].shown.pop()
        fitted[largest].left_out += 1
        heights[largest] = _height(fitted[largest])
    return fitted


def screen(fitted: Sequence[FittedPart], footer: Block) -> Screen:
    return Screen([*(each.section for each in fitted), footer])


def _size(fitted: FittedPart, height: int) -> tuple[bool, float]:
    """Rank a part by how much it can give up.

    The code of its first item does not count, since advice is of no use without it.
    """
    has_spare_items = len(fitted.shown) > fitted.part.kept
    return has_spare_items, (height - len(fitted.shown[0].code)) / fitted.part.weight


def _shorten(fitted: FittedPart) -> None:
    """Keep the first item of each topic, with its brief text."""
    topics, kept = set(), []
    for item in fitted.shown:
        if item.topic and item.topic in topics:
            fitted.left_out += 1
        else:
            topics.add(item.topic)
            kept.append(replace(item, text=_short(item.brief or item.text)))
    fitted.shown = kept


def _short(text: str) -> str:
    if text.count("\n") > 2:
        text = " ".join(text.split())
    return words.clip(text, MOST_CHARACTERS)


def _height(fitted: FittedPart) -> int:
    return terminal.screen_height([fitted.section])
