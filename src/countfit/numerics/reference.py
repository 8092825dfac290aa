"""The distributions that statistics are referred to. `df` is None where the scale is known."""

from typing import TypeAlias, get_args

import numpy as np
from scipy import special

from countfit.arguments import require_level
from countfit.choices import Alternative
from countfit.errors import require_choice
from countfit.numerics.types import PerRow

ALTERNATIVES = get_args(Alternative)

# The degrees of freedom of t: one number for all statistics, one for each, or None for the normal distribution.
Df: TypeAlias = PerRow | None


def upper_tail(z: PerRow, df: Df) -> PerRow:
    """Return the upper tail of the normal distribution, or of Student's t."""
    return special.ndtr(-z) if df is None else special.stdtr(df, -z)


def p_value(z: PerRow, df: Df, alternative: str = "two-sided") -> PerRow:
    """Return the p-value of a z or t statistic."""
    if alternative == "two-sided":
        return 2 * upper_tail(np.abs(z), df)
    require_choice("alternative", alternative, ALTERNATIVES)
    return upper_tail(z if alternative == "greater" else -z, df)


def critical_value(level: float, df: Df, alternative: str = "two-sided") -> PerRow:
    """Return how many standard errors an interval reaches."""
    outside = (1 - require_level(level)) / (2 if alternative == "two-sided" else 1)
    return -float(special.ndtri(outside)) if df is None else -special.stdtrit(df, outside)


def chi_square_tail(value: PerRow, df: float, scale_df: float | None = None, upper: bool = True) -> PerRow:
    """Return a tail of chi-square; or of F at value / df, where the scale was estimated on `scale_df`."""
    if scale_df is None:
        return (special.chdtrc if upper else special.chdtr)(df, value)
    return (special.fdtrc if upper else special.fdtr)(df, scale_df, value / df)
