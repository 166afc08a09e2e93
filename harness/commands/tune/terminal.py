"""Render the answer of `tune` as one screen."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from harness import words
from harness.analysis.document import phrases
from harness.analysis.document.groups import group_by
from harness.analysis.document.types import Document
from harness.analysis.timing.fields import RatioFields
from harness.commands.tune import settings
from harness.commands.tune.types import ChangeRow, SettingRow, Tuning
from harness.report.run import screen
from harness.report.run.sections import Item
from harness.results.kinds import Verdict

MOST_STEPS, MOST_CELLS, BAR = 9, 4, 24
# Of the run's warnings, these say that the rates may be wrong.
_WARNINGS = ("load", "cpu-quota", "emulation")

Lines = Iterator[Text]


def render(document: Document, tuning: Tuning) -> Lines:
    yield from _paragraph(_headline(tuning), "bold")
    yield from _section(_steps_title(tuning), _steps(tuning))
    yield from _section("", _settings(tuning))
    cell = next(cell for cell in document["cells"] if cell["id"] == tuning["given"]["cell"])
    cores = words.count(document["machine"].get("cores", 0), "core")
    notes = [
        *tuning["notes"],
        *(w["message"] for w in document["warnings"] if w["kind"] in _WARNINGS),
    ]
    facts = f"On {cores} with no training step, and {phrases.loaded(cell['loaded'])}."
    yield from _section("Notes", _items(Item("", note) for note in (*notes, facts)))
    changes = [item for each in enumerate(tuning["changes"], 1) for item in _change(*each)]
    undecided = [Item("", text) for text in [tuning["undecided"]] if text]
    title = "No change is proved yet" if undecided else "No setting was found to be faster."
    yield from _section("Changes to make" if changes else title, _items(changes + undecided))


def _headline(tuning: Tuning) -> str:
    given, best = tuning["given"], tuning["best"]
    text = (
        f"{tuning['loader']} gives {words.amount(given['per_second'])} samples/s as written, "
        f"with {settings.name(given)}."
    )
    if best == given:
        return text
    where = f" in {best['cell']}" * (best["cell"] != given["cell"])
    rate = f"{words.amount(best['per_second'])} samples/s"
    return f"{text} With {settings.name(best)}{where} it gives {rate}: {_gain(tuning['gain'])}."


def _gain(row: RatioFields) -> str:
    if not row["ratio"] or not row["ratio_low"] or not row["ratio_high"]:
        return "not measured"
    ratios = (row["ratio"], row["ratio_high"], row["ratio_low"])
    mean, low, high = (words.significant(1 / ratio) for ratio in ratios)
    if row["verdict"] != Verdict.FASTER and row["ratio_high"] >= 1:
        return f"no clear change in speed ({low} to {high} times)"
    return f"{mean} times as fast ({low} to {high})"


def _steps_title(tuning: Tuning) -> str:
    total = words.duration(sum(step["seconds"] for step in tuning["steps"]))
    waits = f", of which it waits {words.percent(tuning['waiting'])}" * (tuning["waiting"] >= 0.1)
    return f"One sample takes {total} in one process{waits}"


def _steps(tuning: Tuning) -> Lines:
    steps = [(step["name"], step["seconds"]) for step in tuning["steps"]]
    total = sum(seconds for _, seconds in steps) or 1
    if len(steps) > MOST_STEPS:
        small = sorted(steps, key=lambda step: -step[1])[MOST_STEPS - 1 :]
        rest = (f"{len(small)} smaller steps", sum(seconds for _, seconds in small))
        steps = [*(step for step in steps if step not in small), rest]
    for name, seconds in steps:
        name, share = words.printable(name)[:34], seconds / total
        figures = f"{words.duration(seconds):>8} {100 * share:3.0f}%"
        yield Text(f"  {name:<35}{figures}  {'#' * round(BAR * share)}".rstrip())


def _settings(tuning: Tuning) -> Lines:
    header = f"{'Setting':<34}{'samples/s':>9}{'memory':>10}{'/dev/shm':>10}  batches"
    yield Text(header, "bold")
    own = [row for row in tuning["tried"] if row["cell"] == tuning["given"]["cell"]]
    for row in own:
        if row["per_second"] and not row["brief"]:
            yield _row(tuning, row, settings.name(row))
    others = [row for row in tuning["tried"] if row not in own]
    ranked = sorted(others, key=lambda row: (row != tuning["best"], -(row["per_second"] or 0)))
    for row in (row for row in ranked[:MOST_CELLS] if row["per_second"]):
        yield from _paragraph(f"{row['cell']}:", indent="  ")
        yield _row(tuning, row, f"  {settings.name(row)}")
    brief = (row for row in own if row["per_second"] and row["brief"])
    items = [
        Item("", f"Tried once ({batches}): {'; '.join(map(_brief, rows))}.")
        for batches, rows in group_by(brief, _batches).items()
    ]
    failed: dict[str, list[str]] = {}
    for row in (row for row in tuning["tried"] if row["reason"]):
        name = settings.name(row) if row in own else row["cell"]
        failed.setdefault(words.clip(str(row["reason"]), 160), []).append(name)
    items += (Item("", f"Not with {words.some(names)}: {why}") for why, names in failed.items())
    if unlisted := sum(bool(row["per_second"]) for row in ranked[MOST_CELLS:]):
        items.append(Item("", f"The report has {words.count(unlisted, 'slower cell')}."))
    yield from _items(items)


def _brief(row: SettingRow) -> str:
    return f"{words.amount(row['per_second'])} with {settings.name(row)}"


def _batches(row: SettingRow) -> str:
    return settings.effect_text(row["order_changed"], row["draws_changed"])


def _row(tuning: Tuning, row: SettingRow, name: str) -> Text:
    batches = _batches(row) if row["cell"] == tuning["given"]["cell"] else ""
    shm = words.memory(row["shm_bytes"]) if row["shm_bytes"] else "-"
    figures = (
        f"{words.amount(row['per_second']):>7}{words.memory(row['memory_bytes']):>10}{shm:>10}"
    )
    is_best = row == tuning["best"]
    text = f"{'>' if is_best else ' '} {name:<34}{figures}  "
    text += "as written" if row == tuning["given"] else batches
    return Text(text.rstrip(), "green" if is_best else "")


def _change(number: int, change: ChangeRow) -> Iterator[Item]:
    text = " ".join((f"{change['text']}: {_gain(change)}.", *change["notes"]))
    yield Item(f"{number}.", text, change["lines"])


def _section(title: str, lines: Iterable[Text]) -> Lines:
    yield Text()
    yield from _paragraph(title, "bold")
    yield from lines


def _paragraph(text: str, style: str = "", indent: str = "") -> Lines:
    return (Text(indent + line, style) for line in screen.wrap(text, screen.WIDTH - len(indent)))


def _items(items: Iterable[Item]) -> Lines:
    return (Text(margin + text) for margin, text in screen.layout(list(items), screen.WIDTH))
