"""When a small-sample correction is worth making."""

import numpy as np

from countfit.numerics.reference import critical_value
from countfit.numerics.types import Array

# Below this widening of a 95% interval, a fit keeps the textbook's numbers, which then cover about 93% or more.
NOTICEABLE_WIDENING = 1.1


def matters(inflation: Array, df: Array, usual_df: float | None) -> Array:
    """Where this factor on the variance, with these degrees of freedom for the usual ones, widens an interval much.

    It does wherever either is NaN.
    """
    widening = np.sqrt(inflation) * critical_value(0.95, df) / critical_value(0.95, usual_df)
    return np.asarray(~(widening <= NOTICEABLE_WIDENING))
