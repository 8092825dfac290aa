"""Pieces of log-likelihoods, in forms that keep their digits for huge counts and near limits."""

from collections.abc import Callable

import numpy as np
from scipy.special import digamma, gammainc, gammaincc, gammaln, ndtr, zeta

from countfit.numerics.types import Array, PerRow

LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))
# Beyond this, differences of log-gamma functions cancel, and three terms of Stirling's series are exact.
LARGE_SHAPE = 300.0
# Beyond this, those three terms are more exact than lgamma(x) less its approximation.
STIRLING_SERIES = 50.0
# Below this, log1p(x) - x cancels, and five terms of its series are exact.
SMALL_CHANGE = 1e-3
# Above this shape, SciPy cuts the incomplete gamma function's series short from 4.5 standard deviations below the mean.
HUGE_GAMMA_SHAPE = 2e5
FAR_BELOW = 4.0

# From counts, shapes and an order to a function's value and derivatives.
Formula = Callable[[PerRow, PerRow, int], list[PerRow]]


@np.errstate(all="ignore")
def log1pmx(change: PerRow, ratio: PerRow) -> PerRow:
    """Return log(1 + change) - change, where `ratio` is 1 + change computed without cancellation."""
    series = _log1pmx_series(change)
    size = np.abs(change)
    return np.where(size < SMALL_CHANGE, series, np.where(size < 0.5, np.log1p(change), np.log(ratio)) - change)


@np.errstate(all="ignore")
def half_deviance(count: PerRow, mean: PerRow, excess: PerRow) -> PerRow:
    """Return count log(count / mean) - excess, where excess is count - mean. It is never negative."""
    change = -excess / count
    logarithm = np.where(np.abs(change) < 0.5, np.log1p(change), np.log(mean / count))
    return np.where(count > 0, np.maximum(count * (change - logarithm), 0.0), mean)


@np.errstate(all="ignore")
def stirling_error(x: PerRow) -> PerRow:
    """Return lgamma(x) less Stirling's approximation to it."""
    inverse = 1 / x
    series = inverse * (1 / 12 - inverse * inverse * (1 / 360 - inverse * inverse / 1260))
    is_large = np.greater(x, STIRLING_SERIES)
    if is_large.all():
        return series
    return np.where(is_large, series, gammaln(x) - (x - 0.5) * np.log(x) + x - LOG_ROOT_TWO_PI)


def trigamma(x: PerRow) -> PerRow:
    """Return the trigamma function of x > 0.

    On a long array, ten steps of the recurrence and then a series beat SciPy several times over.
    """
    if isinstance(x, float) or x.size < 300:
        return zeta(2, x)
    total = sum(1 / np.square(x + step) for step in range(10))
    inverse = 1 / (x + 10)
    square = inverse * inverse
    series = 0.0
    for bernoulli in (7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6):
        series = (series + bernoulli) * square
    return total + inverse * (1 + inverse / 2 + series)


@np.errstate(all="ignore")
def saturated_poisson(count: PerRow) -> PerRow:
    """Return log P(Y = count) for a Poisson variable whose mean is that count."""
    return np.where(count > 0, -0.5 * np.log(count) - LOG_ROOT_TWO_PI - stirling_error(count), 0.0)


@np.errstate(all="ignore")
def gamma_tail(shape: PerRow, x: PerRow, upper: bool) -> Array:
    """Return P(X <= x), or P(X > x), for a gamma variable of scale one.

    Far below the mean of a huge shape it is the first terms of Temme's uniform expansion (DLMF 8.12).
    """
    tail: Array = (gammaincc if upper else gammainc)(shape, x)
    if not np.any(shape > HUGE_GAMMA_SHAPE):
        return tail
    z = (x - shape) / np.sqrt(shape)
    deviance = half_deviance(shape, x, shape - x)
    root = -np.sqrt(2 * deviance)
    below = ndtr(root) - np.exp(-deviance - LOG_ROOT_TWO_PI) * (1 / z - 1 / root - shape**-1.5 / 540)
    return np.where((shape > HUGE_GAMMA_SHAPE) & (z < -FAR_BELOW), 1 - below if upper else below, tail)


def rising_excess(count: PerRow, shape: PerRow, order: int) -> list[PerRow]:
    """Return F(count + shape) - F(shape), for F(x) = lgamma(x) - x log x + x, and its derivatives in shape.

    This is what remains of the negative binomial's gamma functions once their large terms are taken out.
    """
    return _by_size_of_shape(_rising_direct, _rising_series, count, shape, order)


def log_rising(count: PerRow, shape: PerRow, order: int) -> list[PerRow]:
    """Return the sum of log(1 + j / shape) over the j below `count`, and its derivatives in log(shape).

    It is the logarithm of the rising factorial over shape^count, and keeps its digits as the shape grows.
    """
    return _by_size_of_shape(_log_rising_direct, _log_rising_series, count, shape, order)


def rising_excess_table(counts: Array, shape: float, order: int) -> list[Array]:
    """Return `rising_excess` of the counts 0, 1, 2 and so on, as running sums that need no gamma function."""
    if shape > LARGE_SHAPE:
        return _rising_series(counts, shape, order)
    ends = counts + shape
    x = ends[:-1]
    following = ends[1:]
    inverse = np.reciprocal(x)
    table = np.zeros((max(order, 2) + 1, len(counts)))
    growth = np.log1p(inverse)
    table[0, 1:] = 1 - following * growth
    table[1, 1:] = inverse - growth
    table[2, 1:] = -inverse / (x * following)
    if order >= 3:
        table[3, 1:] = -table[2, 1:] * (2 * inverse + 1 / following)
    table = np.add.accumulate(table, axis=1)
    return [table[n] for n in range(order + 1)]


def _by_size_of_shape(direct: Formula, series: Formula, count: PerRow, shape: PerRow, order: int) -> list[PerRow]:
    """Return the terms of `series` in the rows with a large shape, and of `direct` in the others."""
    if isinstance(shape, float) or not np.ndim(shape):
        return (series if shape > LARGE_SHAPE else direct)(count, shape, order)
    is_large = shape > LARGE_SHAPE
    if not is_large.any():
        return direct(count, shape, order)
    if is_large.all():
        return series(count, shape, order)
    count = np.broadcast_to(count, np.broadcast_shapes(np.shape(count), shape.shape))
    terms = np.empty((order + 1, *count.shape))
    for formula, rows in ((direct, ~is_large), (series, is_large)):
        terms[..., rows] = formula(count[..., rows], shape[rows], order)
    return list(terms)


def _log_rising_direct(count: PerRow, shape: PerRow, order: int) -> list[PerRow]:
    total = count + shape
    terms = [gammaln(total) - gammaln(shape) - count * np.log(shape)]
    if order >= 1:
        terms.append(shape * (digamma(total) - digamma(shape)) - count)
    if order >= 2:
        bend = shape * shape * (trigamma(total) - trigamma(shape)) + count
        terms.append(terms[1] + bend)
    if order >= 3:
        terms.append(terms[1] + 3 * bend + 2 * shape**3 * (zeta(3, shape) - zeta(3, total)) - 2 * count)
    return terms


def _log_rising_series(count: PerRow, shape: PerRow, order: int) -> list[PerRow]:
    excess = _rising_series(count, shape, order)
    total = count + shape
    ratio = count / shape
    logarithm = np.log1p(ratio)
    shortfall = np.where(np.abs(ratio) < SMALL_CHANGE, _log1pmx_series(ratio), logarithm - ratio)
    terms = [excess[0] + shape * shortfall + count * logarithm]
    if order >= 1:
        terms.append(shape * (excess[1] + shortfall))
    if order >= 2:
        bend = shape * shape * excess[2] + count * count / total
        terms.append(terms[1] + bend)
    if order >= 3:
        terms.append(terms[1] + 3 * bend + shape**3 * excess[3] - (count / total) ** 2 * (2 * total + shape))
    return terms


def _log1pmx_series(change: PerRow) -> PerRow:
    return change * change * (-1 / 2 + change * (1 / 3 + change * (-1 / 4 + change * (1 / 5 - change / 6))))


def _rising_direct(count: PerRow, shape: PerRow, order: int) -> list[PerRow]:
    """Return `rising_excess` from the gamma functions themselves."""
    total = count + shape
    growth = np.log(total / shape)
    terms = [gammaln(total) - gammaln(shape) - total * growth + count * (1 - np.log(shape))]
    if order >= 1:
        terms.append(digamma(total) - digamma(shape) - growth)
    if order >= 2:
        terms.append(trigamma(total) - trigamma(shape) + count / (total * shape))
    if order >= 3:
        terms.append(2 * (zeta(3, shape) - zeta(3, total)) + 1 / (total * total) - 1 / (shape * shape))
    return terms


def _rising_series(count: PerRow, shape: PerRow, order: int) -> list[PerRow]:
    """Return `rising_excess` from Stirling's series, for a large shape."""
    a = 1 / shape
    b = 1 / (count + shape)
    gap = count * a * b  # a - b, without the cancellation
    terms = [-0.5 * np.log1p(count * a) - gap / 12 + (a * a * a - b * b * b) / 360]
    if order >= 1:
        fourth = np.square(a * a) - np.square(b * b)
        terms.append(gap * (1 / 2 + (a + b) / 12) - fourth / 120)
    if order >= 2:
        squares = a * a + a * b + b * b
        terms.append(-gap * ((a + b) / 2 + squares / 6) + (a**5 - b**5) / 30)
    if order >= 3:
        terms.append(gap * squares + fourth / 2 - (a**6 - b**6) / 6)
    return terms
