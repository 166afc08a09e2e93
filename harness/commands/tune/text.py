"""Put the answer of `tune` into the blocks of one screen."""

from collections.abc import Iterator

from harness import words
from harness.analysis.document import phrases
from harness.analysis.document.groups import group_by
from harness.analysis.document.types import Document
from harness.analysis.timing.fields import RatioFields
from harness.commands.tune import settings
from harness.commands.tune.types import ChangeRow, SettingRow, Tuning
from harness.commands.tune.waiting import wait_sentences
from harness.report.audit import finding_items
from harness.report.layout.blocks import (
    BarPlot,
    Block,
    Code,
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

MOST_STEPS, MOST_TRIES, MOST_NAMES = 9, 4, 3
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
    own = [finding for finding in tuning["findings"] if not finding["setting"]]
    others = [finding for finding in tuning["findings"] if finding["setting"]]
    content: list[Block] = [answer(" ".join(_headline(tuning, len(own))))]
    if own:
        content.append(Section("Findings, as it is written", [Items(finding_items(own))]))
    content += [_steps(tuning), *_settings(tuning), _notes(document, tuning)]
    if others:
        content.append(Section("Mend this, and tune again", [Items(finding_items(others))]))
    content.append(_changes(tuning))
    if tuning["commands"]:
        content.append(Section("To make them", [Code(tuning["commands"])]))
    return [Screen(content)]


def _headline(tuning: Tuning, findings: int) -> Iterator[str]:
    given, best = tuning["given"], tuning["best"]
    if tuning["stall"]:
        yield from wait_sentences(tuning)
    if findings:
        yield f"The loader is not right: it has {words.count(findings, 'finding')}."
    if not given["per_second"]:
        yield f"{tuning['loader']} fails as it is written."
        return
    name = "The loader" if tuning["starts"] else tuning["loader"]
    rate = words.amount(given["per_second"])
    yield f"{name} gives {rate} samples/s as written, with {settings.name(given)}."
    if tuning["changes"]:
        rate = words.amount(best["per_second"])
        yield f"With the changes it gives {rate}: {_gain(tuning['gain'])}."
    if len(tuning["findings"]) > findings:
        yield "A faster setting would break it, unless you apply the fix below."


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
    timed = [row for row in tuning["tried"] if row["per_second"] and not row["brief"]]
    yield Table(_SETTING_COLUMNS, [_row(tuning, row) for row in timed])

    def name(row: SettingRow) -> str:
        where = "" if row["cell"] == tuning["given"]["cell"] else f" in {row['cell']}"
        return settings.name(row) + where

    remarks = []
    if brief := [row for row in tuning["tried"] if row["per_second"] and row["brief"]]:
        brief.sort(key=lambda row: -(row["per_second"] or 0))
        rates = [f"{words.amount(row['per_second'])} with {name(row)}" for row in brief]
        more = f"; and {len(rates) - MOST_TRIES} slower" if len(rates) > MOST_TRIES else ""
        remarks.append(f"Tried briefly: {'; '.join(rates[:MOST_TRIES])}{more}.")
    refused = (row for row in tuning["tried"] if row["reason"])
    for reason, rows in group_by(refused, lambda row: words.clip(str(row["reason"]), 160)).items():
        remarks.append(f"Not with {'; '.join(map(name, rows[:MOST_NAMES]))}: {reason}")
    yield plain_items(remarks)


def _batches(row: SettingRow) -> str:
    return settings.effect_text(row["order_changed"], row["draws_changed"])


def _row(tuning: Tuning, row: SettingRow) -> TableRow:
    if row == tuning["given"]:
        batches, where = "as written", ""
    elif row["cell"] == tuning["given"]["cell"]:
        batches, where = "" if row["fast_images"] else _batches(row), ""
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
    conditions = [f"Measured on {words.count(tuning['cores'], 'core')}"]
    if tuning["ranks"] > 1:
        conditions[0] += f" for {tuning['ranks']} ranks (the rates are of one, the memory of all)"
    if tuning["step_seconds"]:
        conditions.append("beside a simulated step")
    else:
        conditions.append("without a training step (give --step-time or --steps)")
    warnings = [each["message"] for each in document["warnings"] if each["kind"] in _WARNINGS]
    facts = f"{', '.join(conditions)}, with {phrases.loaded(cell['loaded'])}."
    return Section("Notes", [plain_items([*tuning["notes"], *warnings, facts])])


def _changes(tuning: Tuning) -> Section:
    items = [_change(number, change) for number, change in enumerate(tuning["changes"], 1)]
    if tuning["undecided"]:
        items.append(Item("", tuning["undecided"]))
    if tuning["changes"]:
        title = "Changes to make"
    elif tuning["undecided"]:
        title = "No change has proved faster yet"
    elif tuning["findings"]:
        title = "There is nothing else to change."
    else:
        title = "There is nothing to change for speed."
    return Section(title, [Items(items)])


def _change(number: int, change: ChangeRow) -> Item:
    text = " ".join((f"{change['text']}: {_gain(change)}.", *change["notes"]))
    return Item(f"{number}.", text)
