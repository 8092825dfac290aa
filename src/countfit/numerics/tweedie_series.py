"""The Tweedie distribution for 1 < power < 2, as sums over the number of gamma amounts that make up a response.

That number is Poisson, and each amount has the shape a = (2 - power) / (power - 1). The terms that matter at a
response y lie about the `peak` m = y^(2 - power) / (phi (2 - power)), as in Dunn and Smyth (2005). Each is written as a
deviance from there, so that nothing cancels however far into a tail y is.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from countfit.numerics import jets
from countfit.numerics.interpolation import Interpolant
from countfit.numerics.jets import Jet
from countfit.numerics.special import (
    LOG_ROOT_TWO_PI,
    gamma_tail,
    half_deviance,
    saturated_poisson,
    stirling_error,
    trigamma,
)
from countfit.numerics.types import Array, PerRow

# Terms whose logarithm is this far below the largest change no digit of a sum.
NEGLIGIBLE_LOG = 38.0
# Terms with a standard deviation over the first can be taken at this many to a deviation, with an error below 1e-15.
STRIDED_DEVIATION = 6.0
TERMS_PER_DEVIATION = 1.5
# Below this squared coefficient of variation, two terms of the saddlepoint expansion are as exact as the sum.
NEARLY_NORMAL = 2e-4
# Rows share their terms if the square roots of their peaks are within this of each other.
SHARED_ROOTS = 2.0
# So many terms at a time stay in the cache.
CELLS = 60_000
# Past this many amounts, floats skip whole numbers.
MOST_AMOUNTS = 1e15
# From so many rows with one power, it is quicker to interpolate their tails than to sum each.
MANY_TAILS = 1_000


def gamma_shape(power: float) -> float:
    """Return the shape of each amount."""
    return (2 - power) / (power - 1)


@np.errstate(all="ignore")
def saturated(log_peak: Array, shape: float, order: int) -> Jet:
    """Return log(y f(y)) for the density f whose mean is y, with its derivatives in log(m) and in the shape.

    Of the third derivatives, it has only that in log(m).
    """
    keys = [key for key in jets.keys(2, order) if len(key) < 3 or not any(key)]
    table = np.full((len(keys), len(log_peak)), np.nan)
    peak = np.exp(log_peak)
    # Near a power of one the density has a peak at each number of amounts, until those overlap.
    is_normal = (peak * shape / (1 + shape) > 1 / NEARLY_NORMAL) & (peak > 2 * (1 + shape))
    if is_normal.any():
        jet = _expansion(log_peak[is_normal], shape)
        table[:, is_normal] = [jet[key] for key in keys]
    rows = np.flatnonzero(~is_normal & np.isfinite(log_peak))
    cells = (np.sqrt(peak[rows]) / SHARED_ROOTS).astype(np.int64)
    ordered = np.argsort(cells, kind="stable")
    for shared in np.split(rows[ordered], np.flatnonzero(np.diff(cells[ordered])) + 1) if len(rows) else ():
        jet = _summed(log_peak[shared], shape, order)
        table[:, shared] = [jet[key] for key in keys]
    return dict(zip(keys, table, strict=True))


@np.errstate(all="ignore")
def tail(y: Array, rate: PerRow, unit: PerRow, shape: PerRow, upper: bool) -> Array:
    """Return P(Y <= y), or P(Y > y), for a Poisson number of amounts with this `rate`, each of gamma scale `unit`."""
    size, rate, shape = np.broadcast_arrays(np.maximum(y, 0.0) / unit, rate, shape)
    # At a response of zero, the two tails are exp(-rate) and the rest.
    log_odds = np.array(np.log(-np.expm1(-rate)) + rate)
    rows = np.flatnonzero(size != 0)
    if len(rows) >= MANY_TAILS and np.ptp(shape) == 0:
        centre, spread = _centre_and_spread(rate[rows], shape[0])
        log_odds[rows] = _log_odds_of_shape(shape[0])(np.log(rate[rows]), np.log(size[rows] / centre) / spread)[0]
    else:
        log_odds[rows] = _log_odds_above(size[rows], rate[rows], shape[rows])
    return np.where(y < 0, upper, special.expit(log_odds if upper else -log_odds))


@lru_cache(maxsize=4)
def _log_odds_of_shape(shape: float) -> Interpolant:
    """Return `_log_odds_above` as a function of log(rate) and of the standardized logarithm of the size."""

    def standardized(log_rate: Array, z: Array) -> Array:
        rate = np.exp(log_rate)
        centre, spread = _centre_and_spread(rate, shape)
        return _log_odds_above(centre * np.exp(z * spread), rate, np.full(len(z), shape))[None]

    return Interpolant(standardized, lambda log_odds: 1 + np.abs(log_odds), (2.0, 1.0))


def _centre_and_spread(rate: Array, shape: float) -> tuple[Array, Array]:
    """Return roughly the mean and the coefficient of variation of a positive response."""
    return shape * (1 + rate), np.sqrt((1 + 1 / shape) / (1 + 1 / shape + rate))


def _log_odds_above(size: Array, rate: Array, shape: Array) -> Array:
    """Return the log odds of a response above `size` units. The tail away from the mean is summed, for its digits."""
    peak = np.exp((np.log(rate) + shape * np.log(size / shape)) / (1 + shape))
    is_above = (peak > rate) | (rate < 1)
    centre = np.minimum(np.where(is_above, np.maximum(peak, rate), peak), MOST_AMOUNTS)
    first, last = _window(centre, centre, NEGLIGIBLE_LOG)
    stride = _stride(first, shape)
    outer = np.where(is_above, 0.0, np.exp(-rate))
    for upper in (True, False):
        rows = np.flatnonzero((is_above == upper) & (first <= last))
        count = first[rows]
        while len(rows):
            log_chance = saturated_poisson(count) - half_deviance(count, rate[rows], count - rate[rows])
            term = stride[rows] * np.exp(log_chance) * gamma_tail(count * shape[rows], size[rows], upper)
            outer[rows] += term
            is_spent = (count > centre[rows]) & (term < np.exp(-NEGLIGIBLE_LOG) * outer[rows])
            count = count + stride[rows]
            has_more = (count <= last[rows]) & ~is_spent
            rows = rows[has_more]
            count = count[has_more]
    log_odds = special.logit(np.where(np.isnan(centre), np.nan, np.minimum(outer, 1.0)))
    return np.where(is_above, log_odds, -log_odds)


def _window(least: PerRow, most: PerRow, drop: float) -> tuple[PerRow, PerRow]:
    """Return the counts beyond which half the Poisson deviance from any mean in this range is over `drop`."""
    first = np.maximum(np.floor(least - np.sqrt(2 * drop * least)), 1.0)
    return first, np.ceil(most + drop / 3 + np.sqrt(drop * drop / 9 + 2 * drop * most)) + 1


def _stride(first: PerRow, shape: PerRow) -> PerRow:
    """Return the spacing at which the terms from the count `first` onwards stand for all of them."""
    deviation = np.sqrt(first / (1 + shape))
    return np.where(deviation > STRIDED_DEVIATION, np.floor(deviation / TERMS_PER_DEVIATION), 1.0)


def _summed(log_peak: Array, shape: float, order: int) -> Jet:
    """Return `saturated` for rows whose peaks are so close that they need the same terms."""
    peak = np.exp(log_peak)
    sharpness = 1 + shape
    first, last = _window(peak.min(), peak.max(), NEGLIGIBLE_LOG / sharpness)
    stride = float(_stride(first, shape))
    counts = np.arange(first, last + stride, stride)
    centre = max(float(peak.mean()), 1.0)
    gaps = counts - centre
    deviances = half_deviance(counts, centre, gaps)
    shapes = counts * shape
    # A term's logarithm is its value for a peak at the centre, and a part that is linear in its count.
    at_centre = -sharpness * deviances - stirling_error(counts) - stirling_error(shapes)
    shift = log_peak - np.log(centre)
    own_deviance = centre * (np.expm1(shift) - shift)
    features = [np.ones(len(counts))]
    if order:
        slopes = -deviances - counts * (special.digamma(shapes) - np.log(shapes))
        curvatures = slopes * slopes - counts * counts * (trigamma(shapes) - 1 / shapes)
        features += [gaps, slopes, gaps * gaps, gaps * slopes, curvatures, gaps**3]
    sums = np.empty((len(features), len(peak)))
    highest = np.empty(len(peak))
    step = max(CELLS // len(counts), 1)
    for start in range(0, len(peak), step):
        rows = slice(start, start + step)
        logs = np.multiply.outer(sharpness * gaps, shift[rows])
        logs += at_centre[:, None]
        highest[rows] = logs.max(axis=0)
        logs -= highest[rows]
        # The floor keeps clear of the subnormal numbers, on which arithmetic is slow.
        sums[:, rows] = np.array(features) @ np.exp(np.maximum(logs, -4 * NEGLIGIBLE_LOG, out=logs), out=logs)
    constant = 0.5 * np.log(shape) - 2 * LOG_ROOT_TWO_PI + np.log(stride)
    jet: Jet = {(): np.log(sums[0]) + highest - sharpness * own_deviance + constant}
    if not order:
        return jet
    gap, slope, gap_square, cross, curvature, gap_cube = sums[1:] / sums[0]
    excess = gap - centre * np.expm1(shift)
    variance = gap_square - gap * gap
    covariance = cross - gap * slope
    jet[(0,)] = sharpness * excess
    jet[(1,)] = slope + gap * shift - own_deviance
    jet[0, 0] = sharpness * (sharpness * variance - peak)
    jet[0, 0, 0] = sharpness * (sharpness**2 * (gap_cube - gap * (gap * gap + 3 * variance)) - peak)
    jet[0, 1] = excess + sharpness * (covariance + shift * variance)
    jet[1, 1] = curvature - slope * slope + shift * (2 * covariance + shift * variance)
    return jet


def _expansion(log_peak: Array, shape: float) -> Jet:
    """Return `saturated` by the saddlepoint expansion, in x = phi y^(power - 2).

    It is -log(2 pi x) / 2 + p (p - 3) x / 24 - p (p - 1) (p - 2) (p - 3) x^2 / 48, here in terms of m and the shape.
    """
    inverse = np.exp(-log_peak)
    b = 1 / shape
    c = 1 / (1 + shape)
    # The two coefficients, of 1 / m and 1 / m^2, each with its derivatives in the shape.
    first = [-(2 + 2 * b + c) / 24, (2 * b * b + c * c) / 24, -(2 * b**3 + c**3) / 12]
    second = [-(2 * b + c * c) / 48, (b * b + c**3) / 24, -(2 * b**3 + 3 * c**4) / 24]
    one, two = ([each * inverse**power for each in series] for power, series in ((1, first), (2, second)))
    return {
        (): 0.5 * (log_peak + np.log(shape * c)) - LOG_ROOT_TWO_PI + one[0] + two[0],
        (0,): 0.5 - one[0] - 2 * two[0],
        (1,): 0.5 * b * c + one[1] + two[1],
        (0, 0): one[0] + 4 * two[0],
        (0, 0, 0): -one[0] - 8 * two[0],
        (0, 1): -one[1] - 2 * two[1],
        (1, 1): 0.5 * (c * c - b * b) + one[2] + two[2],
    }
