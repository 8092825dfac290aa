"""The two tail probabilities of a statistic, and the name of the reference that gave them."""

from typing import NamedTuple

import numpy as np
from scipy import special

from countfit.numerics.reference import chi_square_tail


class Tails(NamedTuple):
    upper: float
    lower: float
    method: str


NO_TEST = Tails(np.nan, np.nan, "none")


class Cumulants(NamedTuple):
    mean: float
    variance: float
    third: float

    @property
    def skewness(self) -> float:
        return self.third / self.variance**1.5 if self.variance > 1e-100 else 0.0

    def tails(self, value: float, step: float = 0.0) -> Tails:
        """By the shifted gamma distribution with these cumulants. `step` is that of a statistic that counts.

        A few rare rows can supply all the skewness, so neither tail is taken as thinner than the normal's.
        """
        deviation = np.sqrt(max(self.variance, 1e-100))
        upper = _upper_tail((value - self.mean - step / 2) / deviation, self.skewness)
        return Tails(upper, _upper_tail((self.mean - value - step / 2) / deviation, -self.skewness), "moments")


def chi_square(value: float, df: float, denominator_df: float | None = None) -> Tails:
    """With `denominator_df`, value / df is referred to F."""
    upper, lower = (float(chi_square_tail(value, df, denominator_df, upper)) for upper in (True, False))
    return Tails(upper, lower, "chi2" if denominator_df is None else "F")


def _upper_tail(z: float, skewness: float) -> float:
    normal = float(special.ndtr(-z))
    if abs(skewness) < 1e-4:
        return normal
    shape = 4 / skewness**2
    at = max(shape + 2 * z / skewness, 0.0)
    return max(normal, float((special.gammaincc if skewness > 0 else special.gammainc)(shape, at)))
