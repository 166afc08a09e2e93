"""Turn the figures of a result or a comparison into the values of a table's row."""

from collections.abc import Sequence

from harness import words
from harness.analysis.document import phrases
from harness.analysis.document.types import Comparison
from harness.report.layout.blocks import Column, ColumnKind, RatioPlot, TableRow, Tone, Value
from harness.results.kinds import BROKEN, Basis, Status, Verdict

COMPARED_COLUMNS = (Column("ratio [95%]"), Column("verdict"), Column("pixels", ColumnKind.NUMBER))
SYMBOLS = {Verdict.FASTER: "▼", Verdict.SLOWER: "▲", Verdict.SAME: "=", Verdict.INCONCLUSIVE: "?"}
EMPTY = Value("")
_TONES: dict[Verdict | None, Tone] = {
    Verdict.FASTER: Tone.FASTER,
    Verdict.SLOWER: Tone.SLOWER,
    Verdict.INCONCLUSIVE: Tone.QUIET,
}


def compared(row: Comparison) -> tuple[Value, Value, Value]:
    """Give the values of COMPARED_COLUMNS."""
    tone, plot = _TONES.get(row["verdict"], Tone.PLAIN), None
    if row["ratio"] is not None:
        plot = RatioPlot(row["ratio"], row["ratio_low"], row["ratio_high"])
    pixel_tone = Tone.CHANGED if row["output_changed"] else Tone.PLAIN
    return (
        Value(phrases.ratio(row), row["ratio"], tone, plot=plot),
        Value(phrases.verdict(row), tone=tone, symbol=symbol(row)),
        Value(phrases.largest(row), row["max_abs_diff"], pixel_tone),
    )


def comparison_row(row: Comparison, values: Sequence[Value], priority: float = 0) -> TableRow:
    verdict = row["verdict"] or str(row.get("status", ""))
    return TableRow(values, priority, verdict, bool(row["output_changed"]))


def symbol(row: Comparison) -> str:
    if row["basis"] == Basis.SAME_CODE:
        return "≡"
    return SYMBOLS[row["verdict"]] if row["verdict"] else ""


def status_tone(status: Status) -> Tone:
    if status in BROKEN:
        return Tone.FAILED
    return Tone.QUIET if status == Status.SKIPPED else Tone.PLAIN


def status(status: Status) -> Value:
    return Value(status, tone=status_tone(status))


def time(seconds: float | None) -> Value:
    return Value(words.duration(seconds), seconds)


def note(text: str, number: float | None = None) -> Value:
    return Value(text, number, Tone.QUIET) if text else EMPTY
