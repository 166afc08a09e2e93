"""Tell whether numbers are equal, but for the rounding of floats."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The step from 1 to the next number of each type.
_STEPS = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
# A few operations in another order stay within this many steps.
MOST_STEPS = 16
# Values that are this many times larger than all the rest are of another kind.
FAR_LARGER = 100


def same_but_for_rounding(own: ArrayLike, other: ArrayLike, dtype: str) -> bool:
    """Compare two arrays of one shape. Any type but a float must be equal."""
    if np.array_equal(own, other, equal_nan=True):
        return True
    if dtype not in _STEPS:
        return False
    ours, theirs = np.asarray(own, np.float64), np.asarray(other, np.float64)
    finite = np.isfinite(ours) & np.isfinite(theirs)
    if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return False
    ours, theirs, step = ours[finite], theirs[finite], _STEPS[dtype]
    sizes = np.maximum(np.abs(ours), np.abs(theirs))
    with np.errstate(over="ignore"):
        gaps = np.abs(ours - theirs)
    # Ids and counts are not rounded, as long as the type holds every whole number.
    whole = (ours == np.rint(ours)) & (theirs == np.rint(theirs)) & (sizes * step <= 2)
    if gaps[whole].any():
        return False
    if dtype in ("float16", "bfloat16"):
        # They are computed in float32 and rounded once, so only the last bit may differ.
        last_bit = step * 2.0 ** (np.frexp(sizes)[1] - 1)
        return bool((gaps <= np.maximum(last_bit, _allowed(sizes, "float32"))).all())
    return bool((gaps <= _allowed(sizes, dtype)).all())


def _allowed(sizes: NDArray[np.float64], dtype: str) -> NDArray[np.float64]:
    """Return how much rounding may change each value.

    A value near 0 may be the difference of larger values, so it is allowed a typical value's error.
    """
    return MOST_STEPS * _STEPS[dtype] * np.maximum(sizes, _typical(sizes))


def _typical(sizes: NDArray[np.float64]) -> float:
    """Return the median size, or less if it would hide a change in the smaller values."""
    ordered = np.sort(sizes[sizes > 0])
    # Leave out what lies beyond a gap, such as a fill value of 1e9.
    gaps = np.flatnonzero((ordered[1:] > 1) & (ordered[1:] / FAR_LARGER > ordered[:-1]))
    last = gaps[0] if gaps.size else ordered.size - 1
    median, lowest_tenth = ordered[last // 2], ordered[last // 10]
    # The two are equal for values that are spread evenly around 0.
    return float(min(median, 5 * lowest_tenth))
