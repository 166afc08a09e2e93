"""Format numbers and names for people."""

import re
from collections.abc import Sequence


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for size, unit in ((1, "s"), (1e-3, "ms"), (1e-6, "us")):
        if seconds >= 0.9995 * size:
            return f"{significant(seconds / size)} {unit}"
    return f"{significant(seconds / 1e-9)} ns"


def significant(value: float) -> str:
    if value >= 99.95:
        return f"{value:.0f}"
    return f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"


def memory(size: int | None) -> str:
    return "-" if size is None else f"{mebibytes(size)} MiB"


def mebibytes(size: int | None) -> str:
    if size is None:
        return "-"
    return f"{size / 2**20:.0f}" if size >= 10 * 2**20 else f"{size / 2**20:.1f}"


def levels(value: float | None) -> str:
    if value is None:
        return "-"
    if 0 < value < 0.01:
        return "<0.01"
    return f"{value:.0f}" if value >= 100 else f"{round(value, 2):.3g}"


def percent(value: float) -> str:
    return f"{100 * value:.{0 if abs(value) >= 0.0995 else 1}f}%".replace(".0%", "%")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def listed(names: Sequence[str]) -> str:
    """Join names as in "a, b and c"."""
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def amount(value: float | None) -> str:
    """Format a count that may be a fraction, or large."""
    if value is None:
        return "-"
    if value >= 99_999.5:
        return f"{value / 1e6:.1f}M" if value >= 999_500 else f"{value / 1e3:.0f}k"
    return f"{value:.0f}" if value >= 9.95 or value < 0.05 else f"{value:.1f}"


def share(value: float | None) -> str:
    if value is None:
        return "-"
    return "<0.1%" if 0 < value < 0.001 else percent(value)


def decibels(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f} dB"


def clip(text: str, most: int) -> str:
    """Shorten text in the middle, because a failure ends with its cause and its log's path."""
    return text if len(text) <= most else f"{text[: most // 3]} ... {text[-(most * 2 // 3) :]}"


def printable(text: str) -> str:
    """Escape control characters and lone surrogates, so that text is safe to print."""
    unsafe = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
    return re.sub(unsafe, lambda found: ascii(found[0])[1:-1], text)
