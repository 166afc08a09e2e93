"""Student's t distribution. SciPy takes a second to import, so import it at the first use."""

from functools import lru_cache


def below(freedom: float, t: float) -> float:
    """Return the chance of a value below `t`."""
    from scipy.special import stdtr

    return float(stdtr(freedom, t))


@lru_cache(4096)
def quantile(freedom: float, chance: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, chance))
