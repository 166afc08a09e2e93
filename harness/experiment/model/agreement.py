"""Compare what a model answers for the outputs of two pipelines, image by image."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from harness.results.predictions import Agreement

# A row of probabilities for each image.
Probabilities = NDArray[np.float32]
_Z = 1.96


def agreement(own: Probabilities, other: Probabilities, labels: Sequence[int | None]) -> Agreement:
    """`labels` has the right answer for each image where it is known, and may be empty."""
    ours, theirs = own.argmax(axis=1), other.argmax(axis=1)
    changed = int((ours != theirs).sum())
    low, high = _wilson(changed, len(own))
    known = [(place, label) for place, label in enumerate(labels) if label is not None]
    right = [(ours[place] == label, theirs[place] == label) for place, label in known]
    gained, lost = right.count((True, False)), right.count((False, True))
    change = _paired_change(gained, lost, len(known)) if known else (None, None, None)
    return {
        "images": len(own),
        "top1_changed": changed / len(own),
        "top1_changed_low": low,
        "top1_changed_high": high,
        "probability_shift": float(np.abs(own - other).sum(axis=1).mean() / 2),
        "labelled": len(known),
        "accuracy": sum(bool(ours) for ours, _ in right) / len(known) if known else None,
        "accuracy_change": change[0],
        "accuracy_change_low": change[1],
        "accuracy_change_high": change[2],
    }


def accuracy(own: Probabilities, labels: Sequence[int | None]) -> float:
    right, total = _count_right(own, labels)
    return right / total


def labels_fit(own: Probabilities, labels: Sequence[int | None]) -> bool:
    """Tell whether the model is clearly right more often than not, as it is on its own classes."""
    right, total = _count_right(own, labels)
    return total > 0 and _wilson(right, total)[0] > 0.5


def _count_right(own: Probabilities, labels: Sequence[int | None]) -> tuple[int, int]:
    answers = own.argmax(axis=1).tolist()
    known = [answers[place] == label for place, label in enumerate(labels) if label is not None]
    return sum(known), len(known)


def _wilson(count: int, total: int) -> tuple[float, float]:
    from scipy.stats import binomtest  # Slow to import.

    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return float(low), float(high)


def _paired_change(gained: int, lost: int, total: int) -> tuple[float, float, float]:
    """Return the change in accuracy, with Bonett and Price's 95% interval for paired shares."""
    up, down = (gained + 1) / (total + 2), (lost + 1) / (total + 2)
    reach = _Z * math.sqrt((up + down - (up - down) ** 2) / (total + 2))
    return (gained - lost) / total, max(-1, up - down - reach), min(1, up - down + reach)
