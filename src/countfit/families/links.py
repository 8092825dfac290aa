"""Links between a mean and its linear predictor.

Likelihoods are written in log(mu) and log(1 - mu), which stay exact in the tails, so a link gives those
with their first three derivatives.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy import special

from countfit.numerics.special import LOG_ROOT_TWO_PI
from countfit.numerics.types import PerRow

Series = Sequence[PerRow]  # a value, then its successive derivatives in eta
# Stands for an infinite logarithm: exp(-FAR) = 1e-100 is nothing beside data, yet safe to square.
FAR = 230.0
# Stands for infinity under a link that isn't logarithmic.
HUGE = 1e100
# Below this rate, the cloglog's second derivative cancels, and two terms of its series are exact.
SMALL_RATE = 1e-4


class Link:
    """A link function. Calling it takes a mean to its linear predictor."""

    name: ClassVar[str]
    # The values of eta that stand for minus and plus infinity; None where there is no limit to reach.
    far: ClassVar[tuple[float | None, float | None]] = (None, None)
    # Whether eta carries the units of the response, so that only relative changes in it have a meaning.
    has_units: ClassVar[bool] = False
    # What a difference in eta says of two means: their "ratio", "difference" or "odds" ratio, if any.
    measure: ClassVar[str | None] = None
    # Whether the mean falls as eta rises, from a pole at zero.
    falls: ClassVar[bool] = False

    @property
    def multiplies(self) -> bool:
        """Whether adding to eta multiplies the mean, so that an offset is the logarithm of an exposure."""
        return self.measure == "ratio"

    def __call__(self, mu: PerRow) -> PerRow:
        raise NotImplementedError

    def inverse(self, eta: PerRow, order: int = 0) -> Series:
        """Return mu and its derivatives."""
        raise NotImplementedError

    def log_inverse(self, eta: PerRow, order: int) -> Series:
        """Return log(mu) and its derivatives."""
        return _logarithm(self.inverse(eta, order))

    def log_odds_parts(self, eta: PerRow, order: int) -> tuple[Series, Series]:
        """Return log(mu) and log(1 - mu), each with its derivatives."""
        mu, *derivatives = self.inverse(eta, order)
        return self.log_inverse(eta, order), _logarithm([1 - mu, *(-d for d in derivatives)])

    def domain(self, low: float, high: float) -> tuple[float, float]:
        """Return the range of eta that keeps the mean between `low` and `high`."""
        return -np.inf, np.inf


class Log(Link):
    """The link under which eta = log(mu)."""

    name = "log"
    measure = "ratio"
    far = (-FAR, FAR)

    def __call__(self, mu: PerRow) -> PerRow:
        return np.log(mu)

    def inverse(self, eta: PerRow, order: int = 0) -> Series:
        return [np.exp(eta)] * (order + 1)

    def log_inverse(self, eta: PerRow, order: int) -> Series:
        return (eta, 1.0, 0.0, 0.0)[: order + 1]

    def log_odds_parts(self, eta: PerRow, order: int) -> tuple[Series, Series]:
        return self.log_inverse(eta, order), _logarithm([-np.expm1(eta), *[-np.exp(eta)] * order])

    def domain(self, low: float, high: float) -> tuple[float, float]:
        return -np.inf, float(np.log(high))


class Power(Link):
    """A link with mu = eta ** exponent."""

    exponent: ClassVar[int]
    has_units = True

    def __call__(self, mu: PerRow) -> PerRow:
        return np.float_power(mu, 1 / self.exponent)

    def inverse(self, eta: PerRow, order: int = 0) -> Series:
        series = []
        factor = 1
        for power in range(self.exponent, self.exponent - order - 1, -1):
            series.append(factor * eta**power if factor else 0.0)
            factor *= power
        return series

    def log_inverse(self, eta: PerRow, order: int) -> Series:
        inverse = 1 / eta
        slope = self.exponent * inverse
        series = [self.exponent * np.log(eta), slope, -slope * inverse]
        return [*series, -2 * series[2] * inverse] if order >= 3 else series[: order + 1]


class Identity(Power):
    """The link under which eta = mu."""

    name = "identity"
    measure = "difference"
    exponent = 1

    def domain(self, low: float, high: float) -> tuple[float, float]:
        return low, high


class Sqrt(Power):
    """The link under which eta = sqrt(mu)."""

    name = "sqrt"
    exponent = 2

    def domain(self, low: float, high: float) -> tuple[float, float]:
        return 0.0, float(np.sqrt(high))


class Inverse(Power):
    """The link under which eta = 1 / mu."""

    name = "inverse"
    falls = True
    exponent = -1
    far = (-HUGE, HUGE)

    def domain(self, low: float, high: float) -> tuple[float, float]:
        return (0.0 if low == 0 else -np.inf), np.inf


class Probability(Link):
    """A link whose inverse is a distribution function."""

    def inverse(self, eta: PerRow, order: int = 0) -> Series:
        log_mu, *d = self.log_inverse(eta, order)
        mu = np.exp(log_mu)
        series = [mu]
        if order >= 1:
            series.append(mu * d[0])
        if order >= 2:
            series.append(mu * (d[1] + d[0] * d[0]))
        return series

    def log_inverse(self, eta: PerRow, order: int) -> Series:
        raise NotImplementedError

    def log_odds_parts(self, eta: PerRow, order: int) -> tuple[Series, Series]:
        mirrored = self.log_inverse(-eta, order)
        return self.log_inverse(eta, order), [-d if n % 2 else d for n, d in enumerate(mirrored)]


class Logit(Probability):
    """The link under which eta = log(mu / (1 - mu))."""

    name = "logit"
    measure = "odds"
    far = (-FAR, FAR)

    def __call__(self, mu: PerRow) -> PerRow:
        return special.logit(mu)

    def log_inverse(self, eta: PerRow, order: int) -> Series:
        return self.log_odds_parts(eta, order)[0]

    def log_odds_parts(self, eta: PerRow, order: int) -> tuple[Series, Series]:
        below = np.minimum(eta, 0.0)
        negated_above = below - eta
        shared = np.log1p(np.exp(below + negated_above))
        log_p = below - shared
        log_q = negated_above - shared
        if order == 0:
            return [log_p], [log_q]
        minus_p = -np.exp(log_p)
        q = np.exp(log_q)
        higher = [minus_p * q] if order >= 2 else []
        if order >= 3:
            higher.append(higher[0] * (q + minus_p))
        return [log_p, q, *higher], [log_q, minus_p, *higher]


class Probit(Probability):
    """The link under which mu is the normal distribution function of eta."""

    name = "probit"
    far = (-21.5, 21.5)

    def __call__(self, mu: PerRow) -> PerRow:
        return special.ndtri(mu)

    def log_inverse(self, eta: PerRow, order: int) -> Series:
        log_mu = special.log_ndtr(eta)
        if order == 0:
            return [log_mu]
        hazard = np.exp(-0.5 * eta * eta - LOG_ROOT_TWO_PI - log_mu)
        second = -hazard * (hazard + eta)
        return [log_mu, hazard, second, -second * (2 * hazard + eta) - hazard][: order + 1]


class Cauchit(Probability):
    """The link under which mu is the Cauchy distribution function of eta."""

    name = "cauchit"
    far = (-HUGE, HUGE)

    def __call__(self, mu: PerRow) -> PerRow:
        return np.tan(np.pi * (mu - 0.5))

    def log_inverse(self, eta: PerRow, order: int) -> Series:
        t = 1 / (1 + eta * eta)
        density = t / np.pi
        slope = -2 * eta * t
        series = [
            np.arctan2(1.0, -eta) / np.pi,
            density,
            density * slope,
            density * (2 * slope * slope - 2 * t),
        ]
        return _logarithm(series[: order + 1])


class Cloglog(Probability):
    """The link under which eta = log(-log(1 - mu))."""

    name = "cloglog"
    far = (-FAR, float(np.log(FAR)))

    def __call__(self, mu: PerRow) -> PerRow:
        return np.log(-np.log1p(-mu))

    def log_inverse(self, eta: PerRow, order: int) -> Series:
        # Past these points log(mu) is eta, or zero, to the last digit.
        rate = np.exp(np.clip(eta, -FAR, 6.5))
        first = rate / np.expm1(rate)
        bend = np.where(rate < SMALL_RATE, -rate * (1 / 2 + rate / 12), 1 - rate - first)
        log_mu = np.log(-np.expm1(-rate)) + np.minimum(eta + FAR, 0.0)
        second = first * bend
        return [log_mu, first, second, second * (bend - first) - first * rate][: order + 1]

    def log_odds_parts(self, eta: PerRow, order: int) -> tuple[Series, Series]:
        return self.log_inverse(eta, order), [-np.exp(np.minimum(eta, FAR))] * (order + 1)


def _logarithm(series: Series) -> Series:
    """Return the logarithm of a function with its derivatives, from the function's own."""
    value = series[0]
    r = [derivative / value for derivative in series[1:]]
    result = [np.log(value), *r[:1]]
    if len(r) >= 2:
        result.append(r[1] - r[0] * r[0])
    if len(r) >= 3:
        result.append(r[2] - r[0] * (3 * r[1] - 2 * r[0] * r[0]))
    return result


LINKS: dict[str, Link] = {
    link.name: link for link in (Log(), Identity(), Sqrt(), Inverse(), Logit(), Probit(), Cloglog(), Cauchit())
}
