"""Put the answer of `tune` into the blocks of one screen."""

from collections.abc import Iterator

from harness import words
from harness.analysis.document import phrases
from harness.analysis.document.groups import group_by
from harness.analysis.document.types import Document
from harness.analysis.timing.fields import RatioFields
from harness.commands.tune import settings
from harness.commands.tune.types import ChangeRow, SettingRow, Tuning
from harness.report.layout.blocks import (
    BarPlot,
    Block,
    Column,
    ColumnKind,
    Item,
    Items,
    Screen,
    Section,
    Table,
    TableRow,
    Tone,
    Value,
    answer,
    plain_items,
)
from harness.results.kinds import Verdict

MOST_STEPS, MOST_CELLS = 9, 4
MOST_NAME_CHARACTERS = 34
# Of the run's warnings, these say that the rates may be wrong.
_WARNINGS = ("load", "cpu-quota", "emulation")
_STEP_COLUMNS = (
    Column(""),
    Column("", ColumnKind.NUMBER),
    Column("", ColumnKind.NUMBER),
    Column(""),
)
_SETTING_COLUMNS = (
    Column("Setting"),
    Column("samples/s", ColumnKind.NUMBER),
    Column("memory", ColumnKind.NUMBER),
    Column("/dev/shm", ColumnKind.NUMBER),
    Column("batches"),
    Column("cell", ColumnKind.NOTE),
)


def blocks(document: Document, tuning: Tuning) -> list[Block]:
    content = [
        answer(_headline(tuning)),
        _steps(tuning),
        *_settings(tuning),
        _notes(document, tuning),
        _changes(tuning),
    ]
    return [Screen(content)]


def _headline(tuning: Tuning) -> str:
    given, best = tuning["given"], tuning["best"]
    text = (
        f"{tuning['loader']} gives {words.amount(given['per_second'])} samples/s as written, "
        f"with {settings.name(given)}."
    )
    if best == given:
        return text
    where = "" if best["cell"] == given["cell"] else f" in {best['cell']}"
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


def _steps(tuning: Tuning) -> Section:
    steps = [(step["name"], step["seconds"]) for step in tuning["steps"]]
    total = sum(seconds for _, seconds in steps)
    title = f"One sample takes {words.duration(total)} in one process"
    if tuning["waiting"] >= 0.1:
        title += f", of which it waits {words.percent(tuning['waiting'])}"
    if len(steps) > MOST_STEPS:
        small = sorted(steps, key=lambda step: -step[1])[MOST_STEPS - 1 :]
        rest = (f"{len(small)} smaller steps", sum(seconds for _, seconds in small))
        steps = [*(step for step in steps if step not in small), rest]
    rows = []
    for name, seconds in steps:
        share = seconds / (total or 1)
        figures = Value(words.duration(seconds)), Value(f"{share:.0%}")
        bar = Value("", plot=BarPlot([("", share)]))
        rows.append(TableRow([Value(name[:MOST_NAME_CHARACTERS]), *figures, bar]))
    return Section(title, [Table(_STEP_COLUMNS, rows)])


def _settings(tuning: Tuning) -> Iterator[Block]:
    own = [row for row in tuning["tried"] if row["cell"] == tuning["given"]["cell"]]
    others = [row for row in tuning["tried"] if row not in own]
    others.sort(key=lambda row: (row != tuning["best"], -(row["per_second"] or 0)))
    listed = [row for row in own if not row["brief"]] + others[:MOST_CELLS]
    yield Table(_SETTING_COLUMNS, [_row(tuning, row) for row in listed if row["per_second"]])

    remarks = []
    brief = (row for row in own if row["per_second"] and row["brief"])
    for batches, rows in group_by(brief, _batches).items():
        remarks.append(f"Tried once ({batches}): {'; '.join(map(_brief, rows))}.")
    failed = (row for row in tuning["tried"] if row["reason"])
    for reason, rows in group_by(failed, lambda row: words.clip(str(row["reason"]), 160)).items():
        names = [settings.name(row) if row in own else row["cell"] for row in rows]
        remarks.append(f"Could not run with {words.some(names)}: {reason}")
    if unlisted := [row for row in others[MOST_CELLS:] if row["per_second"]]:
        remarks.append(f"The report has {words.count(len(unlisted), 'slower cell')}.")
    yield plain_items(remarks)


def _brief(row: SettingRow) -> str:
    return f"{words.amount(row['per_second'])} with {settings.name(row)}"


def _batches(row: SettingRow) -> str:
    return settings.effect_text(row["order_changed"], row["draws_changed"])


def _row(tuning: Tuning, row: SettingRow) -> TableRow:
    if row == tuning["given"]:
        batches, where = "as written", ""
    elif row["cell"] == tuning["given"]["cell"]:
        batches, where = _batches(row), ""
    else:
        batches, where = "", f"in {row['cell']}"
    is_best = row == tuning["best"]
    tone = Tone.FASTER if is_best else Tone.PLAIN
    name = Value(settings.name(row), tone=tone, badge="best" if is_best else "")
    shared_memory = words.memory(row["shm_bytes"]) if row["shm_bytes"] else "-"
    figures = words.amount(row["per_second"]), words.memory(row["memory_bytes"]), shared_memory
    return TableRow([name, *(Value(text, tone=tone) for text in (*figures, batches, where))])


def _notes(document: Document, tuning: Tuning) -> Section:
    cell = next(cell for cell in document["cells"] if cell["id"] == tuning["given"]["cell"])
    cores = words.count(document["machine"].get("cores", 0), "core")
    warnings = [each["message"] for each in document["warnings"] if each["kind"] in _WARNINGS]
    facts = f"Measured on {cores}, without a training step, with {phrases.loaded(cell['loaded'])}."
    return Section("Notes", [plain_items([*tuning["notes"], *warnings, facts])])


def _changes(tuning: Tuning) -> Section:
    items = [_change(number, change) for number, change in enumerate(tuning["changes"], 1)]
    if tuning["undecided"]:
        items.append(Item("", tuning["undecided"]))
    if tuning["changes"]:
        title = "Changes to make"
    elif tuning["undecided"]:
        title = "No setting has proved faster yet"
    else:
        title = "No setting was found to be faster."
    return Section(title, [Items(items)])


def _change(number: int, change: ChangeRow) -> Item:
    text = " ".join((f"{change['text']}: {_gain(change)}.", *change["notes"]))
    return Item(f"{number}.", text, change["lines"])
