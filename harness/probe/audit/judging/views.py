"""The ways to tell a stream's samples apart: by what was decoded, by one field, or by all."""

from __future__ import annotations

from typing import Any, Sequence

from ..fingerprints import is_data
from ..records import Sample

# Any other view is the number of a field.
SOURCE, WHOLE = -1, -2
# A view with so many values names samples, and not classes, whatever its share of duplicates.
MANY_VALUES = 2000


def views_of(*runs: Sequence[Sample]) -> list[int]:
    """Return the views that all these samples have, the source first."""
    samples = [sample for run in runs for sample in run]
    fields = list(range(min((len(sample.fields) for sample in samples), default=0)))
    return [SOURCE, *fields] if samples and all(sample.source for sample in samples) else fields


def seen(samples: Sequence[Sample], view: int) -> list[Any]:
    if view == SOURCE:
        return [sample.source for sample in samples]
    if view == WHOLE:
        return [sample.fields for sample in samples]
    return [sample.fields[view] for sample in samples]


def is_naming(values: Sequence[Any]) -> bool:
    return len(set(values)) >= min(MANY_VALUES, max(8, len(values) / 2))


def is_content(values: Sequence[int], view: int) -> bool:
    return view == SOURCE or is_data(values[0])


def is_lively(values: Sequence[Any]) -> bool:
    """Tell whether it changes so often that two orders are not equal by chance."""
    return sum(one != other for one, other in zip(values, values[1:])) >= 8


def paired(one: Sequence[Sample], other: Sequence[Sample], by_name: bool = True) -> tuple[int, int]:
    """Find the same samples in two runs. Return how many there are, and how many have changed."""
    best = 0, 0
    for view in views_of(one, other):
        first, second = seen(one, view), seen(other, view)
        count = min(len(first), len(second))
        if first[:count] == second[:count] and is_lively(first[:count]):
            pairs = list(zip(one, other))
        elif by_name and len(set(first)) == len(first) >= 8:
            named = dict(zip(first, one))
            pairs = [(named[name], each) for name, each in zip(second, other) if name in named]
        else:
            continue
        changed = sum(_has_changed(a, b) for a, b in pairs)
        best = max(best, (len(pairs), changed))
    return best


def _has_changed(one: Sample, other: Sample) -> bool:
    return any(a != b and is_data(a) for a, b in zip(one.fields, other.fields))
