"""The series of the Conway-Maxwell-Poisson distribution, summed outwards from its mean.

A term is written about a real `centre` r, as exp(tilt (k - r) - nu c(k)). Here c(k) is log(k! / r!) less its linear
part, (k - r) log(r + 1), and the tilt is log(lambda) - nu log(r + 1). So nothing large cancels at a large mean.
"""

import math

import numpy as np

from countfit.numerics.compiling import compiler
from countfit.numerics.special import LOG_ROOT_TWO_PI
from countfit.numerics.types import Array

# A series that needs more terms than this on one side, or has a larger term, belongs to a wrong lambda.
MOST_TERMS = 5_000
LARGEST_TERM = 1e250
# A side ends at a term that is this share of the variance's sum, and so changes no digit of it.
NEGLIGIBLE_TERM = 1e-17
# The bounds on log(lambda) can be attained, so the bracket is wider by this.
BRACKET_MARGIN = 1e-9
# The mean's error is measured against the lesser of the mean and the standard deviation. Halley's steps are taken
# from the first of these errors, and one from the second leaves only rounding. The third needs no step.
HALLEY_ERROR = 0.1
LAST_STEP_ERROR = 1e-6
ROUNDING_ERROR = 1e-14
# A variance below this share of the mean is that of a single count. A longer search would take it to zero.
LEAST_VARIANCE = 1e-13
# The search also ends when its bracket is two floats wide.
NARROWEST_BRACKET = 4e-16
MOST_STEPS = 200
# The search starts from an expansion if the mean is at least this many times both nu and 1 / nu.
LEAST_ASYMPTOTIC = 2.0
# From this mu nu, the distribution is a bell that has no mass near zero.
LEAST_BELL = 50.0
# Short of that, its tail is long if the mean is above the first of these and nu below the second.
LONG_TAIL_MEAN = 15.0
LONG_TAIL_NU = 0.2
# The nodes of a long tail start from the counts, within exp(-this) of them.
SPREAD_DELAY = 34.0
TABLED_FACTORIALS = 512
# From here, five terms of Stirling's series are exact.
LEAST_STIRLING = 16.0
# Below this ratio of a difference to a sum, six terms of the series of artanh are exact.
SMALL_RATIO = 0.05
# How a summation ends: with the sums, or with what is wrong with lambda.
SUMMED = 0
TOO_HIGH = 1
TOO_LOW = -1


@compiler(error_model="numpy")
def moments(mu: Array, nu: Array, centre: Array) -> Array:
    """Return the fields of `compoisson.Moments` as rows."""
    result = np.full((9, len(mu)), np.nan)
    log_factorials = np.array([math.lgamma(k + 1.0) for k in range(TABLED_FACTORIALS)])
    sums = np.empty(10)
    for i in range(len(mu)):
        if mu[i] > 0 and nu[i] >= 0:
            tilt = _solve(mu[i], nu[i], centre[i], log_factorials, sums)
            if not math.isnan(tilt):
                _finish(tilt, centre[i], sums, result[:, i])
    return result


@compiler(error_model="numpy")
def _solve(mu: float, nu: float, centre: float, log_factorials: Array, sums: Array) -> float:
    """Return the tilt that gives this mean, and leave its `sums`; NaN if none is found."""
    # The mean grows with the tilt, and these are the geometric's and the bound of Jensen's inequality.
    geometric = -math.log1p(1 / mu)
    low = geometric - nu * math.log1p(centre) - BRACKET_MARGIN
    high = nu * (math.log1p(mu) - math.log1p(centre)) + 2 * BRACKET_MARGIN
    tilt = high + geometric - 2 * BRACKET_MARGIN
    if mu * nu > LEAST_ASYMPTOTIC and mu > LEAST_ASYMPTOTIC * nu:
        # The mean's expansion in lambda^(1 / nu), inverted (Gaunt et al. 2019).
        root = mu + (nu - 1) / (2 * nu)
        tilt = nu * math.log((root + (1 - 1 / nu**2) / (24 * root) * (1 + 1 / (nu * root))) / (centre + 1))
    tilt = min(max(tilt, low), high)
    is_last = False
    for _ in range(MOST_STEPS):
        ending = _sum(mu, nu, centre, tilt, log_factorials, sums)
        if ending != SUMMED:
            if ending == TOO_HIGH:
                high = tilt
            else:
                low = tilt
            tilt = (low + high) / 2
            continue
        shift = sums[1] / sums[0]
        spread = sums[2] / sums[0]
        variance = spread - shift * shift
        # A distribution on two counts can have a variance far below its standard deviation.
        size = min(mu, variance, math.sqrt(variance))
        if is_last or abs(shift) <= ROUNDING_ERROR * size or high - low <= NARROWEST_BRACKET * abs(tilt):
            return tilt
        if spread <= LEAST_VARIANCE * mu:
            return tilt
        if shift > 0:
            high = tilt
        else:
            low = tilt
        if abs(shift) < HALLEY_ERROR * size:
            skew = sums[6] / sums[0] - 3 * shift * spread
            tilt -= shift / (variance - shift * skew / (2 * variance))
        else:
            tilt -= math.log1p(shift / mu) * (mu + shift) / variance
        is_last = abs(shift) < LAST_STEP_ERROR * size
        if not (is_last or low < tilt < high):
            tilt = (low + high) / 2
    return math.nan


@compiler(error_model="numpy")
def _sum(mu: float, nu: float, centre: float, tilt: float, log_factorials: Array, sums: Array) -> int:
    """Sum the terms times 1, d, dd, c, dc, cc, ddd, ddc and dcc, for d = k - mu; and last, those but zero's."""
    is_large = centre >= LEAST_STIRLING
    at_centre = _stirling_error(centre + 1) if is_large else math.lgamma(centre + 1)
    log_slope = math.log1p(centre)
    # A wide bell far from zero is summed exactly by every few terms, as in the trapezoid rule.
    stride = max(1.0, math.floor(math.sqrt(mu / nu) / 2)) if mu * nu > LEAST_BELL else 1.0
    # A long tail from near zero is summed from there, on nodes whose gaps grow by a factor of e in `easing` steps.
    has_long_tail = stride == 1 and mu > LONG_TAIL_MEAN and nu < LONG_TAIL_NU
    easing = 4 + 1.5 * math.sqrt(mu * nu)
    # Scalars stay in the processor's registers, as the entries of an array don't.
    s = sd = sdd = sc = sdc = scc = sddd = sddc = sdcc = positive = 0.0
    for direction in (stride, -stride):
        node = 0.0 if has_long_tail else math.floor(mu) + min(direction, 0.0)
        for count in range(MOST_TERMS + 1):
            if node < 0:
                break
            if count == MOST_TERMS:
                return TOO_HIGH
            spread = math.exp(node / easing - SPREAD_DELAY) if has_long_tail else 0.0
            k = node + spread
            width = 1 + spread / easing if has_long_tail else stride
            if is_large:
                c = _log_gamma_excess(k + 1, centre + 1) + _stirling_error(k + 1) - at_centre
            else:
                is_tabled = not has_long_tail and k < TABLED_FACTORIALS
                c = (log_factorials[int(k)] if is_tabled else math.lgamma(k + 1)) - at_centre - (k - centre) * log_slope
            term = width * math.exp(tilt * (k - centre) - nu * c)
            if not term < LARGEST_TERM:
                # The mass lies on the side where the terms overflow.
                return TOO_LOW if k < centre else TOO_HIGH
            d = k - mu
            td = term * d
            tc = term * c
            s += term
            positive += term if k > 0 else 0.0
            sd += td
            sdd += td * d
            sc += tc
            sdc += td * c
            scc += tc * c
            sddd += td * d * d
            sddc += td * d * c
            sdcc += td * c * c
            if count > 1 and d * direction > 1 and td * d <= NEGLIGIBLE_TERM * sdd:
                break
            node += direction
        if has_long_tail:
            break
    # An assignment to a slice would take seconds to compile.
    for place, total in enumerate((s, sd, sdd, sc, sdc, scc, sddd, sddc, sdcc, positive)):
        sums[place] = total
    return SUMMED


@compiler(error_model="numpy")
def _log_gamma_excess(x: float, at: float) -> float:
    """Return Stirling's approximation to lgamma(x) - lgamma(at) - (x - at) log(at), as in Loader (2000)."""
    ratio = (x - at) / (x + at)
    if abs(ratio) > SMALL_RATIO:
        return (x - 0.5) * math.log(x / at) - (x - at)
    square = ratio * ratio
    series = 0.0
    for power in (13, 11, 9, 7, 5, 3):
        series = (series + 1 / power) * square
    return ratio * (x - at - 1 + (2 * x - 1) * series)


@compiler(error_model="numpy")
def _stirling_error(x: float) -> float:
    """Return lgamma(x) less Stirling's approximation to it."""
    if x < LEAST_STIRLING:
        return math.lgamma(x) - (x - 0.5) * math.log(x) + x - LOG_ROOT_TWO_PI
    square = 1 / (x * x)
    return (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680 - square / 1188)))) / x


@compiler(error_model="numpy")
def _finish(tilt: float, centre: float, sums: Array, out: Array) -> None:
    """Write the fields of `compoisson.Moments` to `out`, from the raw sums."""
    _, _, dd, c, dc, cc, ddd, ddc, dcc, _ = sums / sums[0]
    slope = dc / dd
    centred_ddc = ddc - c * dd
    out[0] = tilt
    # About a centre of zero the first term is one, and the others may be far smaller.
    out[1] = math.log(sums[0]) if centre else math.log1p(sums[9])
    out[2] = dd
    out[3] = c
    out[4] = slope
    out[5] = ddd
    out[6] = centred_ddc - slope * ddd
    out[7] = dcc - 2 * c * dc - 2 * slope * centred_ddc + slope * slope * ddd
    out[8] = cc - c * c - slope * dc
