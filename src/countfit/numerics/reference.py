"""The distributions that statistics are referred to. `df` is None where the scale is known."""

from numbers import Real

import numpy as np
from scipy import special

from countfit.errors import OptionError, require_choice
from countfit.numerics.types import PerRow

ALTERNATIVES = ("two-sided", "greater", "less")


def upper_tail(z: PerRow, df: float | None) -> PerRow:
    """Of the normal, or of Student's t."""
    return special.ndtr(-z) if df is None else special.stdtr(df, -z)


def p_value(z: PerRow, df: float | None, alternative: str = "two-sided") -> PerRow:
    if alternative == "two-sided":
        return 2 * upper_tail(np.abs(z), df)
    require_choice("alternative", alternative, ALTERNATIVES)
    return upper_tail(z if alternative == "greater" else -z, df)


def require_level(level: float) -> float:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise OptionError(f"level must lie between 0 and 1, as in level=0.95, and not be {level!r}.")
    return level


def critical_value(level: float, df: float | None, alternative: str = "two-sided") -> float:
    """How many standard errors an interval reaches."""
    outside = (1 - require_level(level)) / (2 if alternative == "two-sided" else 1)
    return -float(special.ndtri(outside) if df is None else special.stdtrit(df, outside))
