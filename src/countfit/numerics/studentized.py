"""The studentized range, by the trapezoid rule, which converges very fast on smooth bell-shaped integrands.

SciPy's takes milliseconds for each value, and loses the far tail.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from countfit.numerics.special import LOG_ROOT_TWO_PI
from countfit.numerics.types import Array

# The nodes reach 8.4 standard deviations, past which a normal density is below rounding.
NORMAL_STEP = 0.2
NORMAL_NODES = np.arange(-42, 43) * NORMAL_STEP
# So many pairs of a range and a scale are computed at a time, which bounds the memory.
CELLS = 20_000
# Stands for an infinite range, and is safe to square.
LARGEST_RANGE = 1e100


def range_tail(q: Array, means: int, df: float | None) -> Array:
    """Return the chance that the range of `means` standard normals, over a scale estimated on `df`, exceeds q."""
    flat = np.minimum(np.ravel(q), LARGEST_RANGE)
    size = max(CELLS // (1 if df is None else len(_log_scales(df))), 1)
    with np.errstate(all="ignore"):
        parts = [_tail(flat[start : start + size], means, df) for start in range(0, len(flat), size)]
    return np.minimum(np.concatenate(parts), 1.0).reshape(np.shape(q))


@lru_cache(maxsize=64)
def range_quantile(tail: float, means: int, df: float | None) -> float:
    """Return the q with this `range_tail`. It lies between the values for one pair and for Bonferroni's bound."""
    shares = np.array([tail / 2, tail / (means * (means - 1))])
    low, high = -np.sqrt(2) * (special.ndtri(shares) if df is None else special.stdtrit(df, shares))
    for _ in range(40):
        middle = (low + high) / 2
        if range_tail(np.array(middle), means, df) > tail:
            low = middle
        else:
            high = middle
    return float(low)


def _tail(q: Array, means: int, df: float | None) -> Array:
    """Return `range_tail`, as an integral over the estimate of the scale."""
    if df is None:
        return _normal_tail(q, means)
    nodes = _log_scales(df)
    # A large range comes mostly from a small estimate of the scale, so the nodes move there.
    logs = nodes - 0.5 * np.log1p(q * q / (2 * df))[:, None]
    weights = np.exp(_log_density(logs, df))
    total = np.exp(_log_density(nodes, df)).sum()
    return (weights * _normal_tail(q[:, None] * np.exp(logs), means)).sum(axis=1) / total


def _normal_tail(q: Array, means: int) -> Array:
    """Return the tail at a known scale: the chance that not all the values lie within q below the largest, z."""
    z = q[..., None] / 2 + NORMAL_NODES
    below = special.ndtr(z)
    outside = -np.expm1((means - 1) * np.log1p(-np.minimum(special.ndtr(z - q[..., None]) / below, 1.0)))
    return means * NORMAL_STEP * (np.exp(-z * z / 2 - LOG_ROOT_TWO_PI) * below ** (means - 1) * outside).sum(axis=-1)


def _log_scales(df: float) -> Array:
    """Return the nodes for the logarithm of the scale's estimate."""
    width = 1 / np.sqrt(2 * df)
    return np.arange(-7 * width - 25 / df, 7 * width + 4 / (df + 1), min(width / 1.5, 0.06))


def _log_density(log_scale: Array, df: float) -> Array:
    """Return the log-density of the logarithm of sqrt(chi-square / df), but for a constant."""
    return df * (log_scale - np.expm1(2 * log_scale) / 2)
