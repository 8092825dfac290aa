"""The two tail probabilities of a statistic, and the name of the reference that gave them."""

from typing import NamedTuple

import numpy as np
from scipy import special

from countfit.numerics.reference import chi_square_tail

# A variance this small is that of a constant. The floor keeps its power of 1.5 from underflowing.
LEAST_VARIANCE = 1e-100
# Below this skewness the gamma is as good as normal, and its shape too large to compute with.
LEAST_SKEWNESS = 1e-4


class Tails(NamedTuple):
    """The upper and lower tail probabilities of a statistic, and the `method` that gave them."""

    upper: float
    lower: float
    method: str


NO_TEST = Tails(np.nan, np.nan, "none")


class Cumulants(NamedTuple):
    """The first three cumulants of a statistic."""

    mean: float
    variance: float
    third: float

    @property
    def skewness(self) -> float:
        return self.third / self.variance**1.5 if self.variance > LEAST_VARIANCE else 0.0

    def tails(self, value: float, step: float = 0.0) -> Tails:
        """The tail probabilities of a value, by the shifted gamma distribution with these cumulants.

        `step` is the spacing of a discrete statistic, for a continuity correction.

        A few rare rows can supply all the skewness, so neither tail is taken as thinner than the normal's.
        """
        deviation = np.sqrt(max(self.variance, LEAST_VARIANCE))
        upper = _upper_tail((value - self.mean - step / 2) / deviation, self.skewness)
        return Tails(upper, _upper_tail((self.mean - value - step / 2) / deviation, -self.skewness), "moments")


def chi_square(value: float, df: float, denominator_df: float | None = None) -> Tails:
    """The tail probabilities by chi-square. With `denominator_df`, value / df is referred to F."""
    upper, lower = (float(chi_square_tail(value, df, denominator_df, upper)) for upper in (True, False))
    return Tails(upper, lower, "chi2" if denominator_df is None else "F")


def _upper_tail(z: float, skewness: float) -> float:
    """The upper tail at z of a standardized gamma with this skewness, or the normal's if that is larger."""
    normal = float(special.ndtr(-z))
    if abs(skewness) < LEAST_SKEWNESS:
        return normal
    shape = 4 / skewness**2
    at = max(shape + 2 * z / skewness, 0.0)
    return max(normal, float((special.gammaincc if skewness > 0 else special.gammainc)(shape, at)))
