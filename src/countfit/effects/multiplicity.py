"""P-values and intervals that allow for many tests, such as all the pairs among several means."""

from collections.abc import Callable
from typing import get_args

import numpy as np
from scipy import special

from countfit.choices import Adjustment
from countfit.errors import OptionError, require_choice
from countfit.numerics.dunnett import LargestStatistic
from countfit.numerics.reference import Df, chi_square_tail, critical_value, p_value
from countfit.numerics.studentized import range_quantile, range_tail
from countfit.numerics.types import Array

ADJUSTMENTS = get_args(Adjustment)


def adjustment(name: str | None, has_reference: bool) -> str:
    """The standard name of an adjustment that a user asked for, in any case, or that of the default."""
    if name is None:
        return "dunnett" if has_reference else "tukey"
    name = name.lower() if isinstance(name, str) else name
    name = "fdr" if name == "bh" else name
    require_choice("adjust", name, ADJUSTMENTS)
    if name == "dunnett" and not has_reference:
        raise OptionError("Dunnett's method compares each level with one of them. Name that one as reference=.")
    return name


def adjusted(statistics: Array, means: int, adjust: str, df: Df, level: float) -> tuple[Array, Array]:
    """The adjusted p-values, and the critical values of the intervals. Each family of tests lies along axis 1.

    Each test may have its own degrees of freedom, as in Games and Howell's (1976) form of Tukey's method.
    """
    plain = critical_value(level, df)
    p = p_value(statistics, df)
    if adjust == "none" or means == 2 or np.all(df == 0):
        return p, np.array(plain)
    if adjust in ("tukey", "scheffe"):
        each_df = np.broadcast_to(np.inf if df is None else df, statistics.shape)
        p, critical = np.full((2, *statistics.shape), np.nan)
        for value in np.unique(each_df[each_df > 0]).tolist():
            own = each_df == value
            shared = None if value == np.inf else value
            p[own], critical[own] = _simultaneous(statistics[own], means, adjust, shared, level)
        return p, critical
    tests = np.maximum(np.isfinite(p).sum(axis=1, keepdims=True), 1)
    # Stepwise methods have no intervals of their own, and take Bonferroni's.
    each = level ** (1 / tests) if adjust == "sidak" else 1 - (1 - level) / tests
    critical = -special.ndtri((1 - each) / 2) if df is None else -special.stdtrit(df, (1 - each) / 2)
    if adjust == "sidak":
        return -np.expm1(tests * np.log1p(-p)), critical
    return np.minimum(p * tests if adjust == "bonferroni" else _stepwise(p, tests, adjust), 1.0), critical


def dunnett(
    statistics: Array, gradients: Array, covariance: Callable[[Array], Array], df: Df, level: float
) -> tuple[Array, Array]:
    """Dunnett's p-values and critical values, as `adjusted` gives them, from the tests' own correlations.

    `gradients` have one more axis than the statistics, and `covariance` gives that of any of them.
    """
    each_df = np.broadcast_to(np.inf if df is None else df, statistics.shape)
    p = np.array(p_value(statistics, df))
    critical = np.array(np.broadcast_to(critical_value(level, df), statistics.shape))
    for group, outcome in np.ndindex(len(p), p.shape[2]):
        tests = np.flatnonzero(np.isfinite(statistics[group, :, outcome]) & (each_df[group, :, outcome] > 0))
        if len(tests) < 2:
            continue
        matrix = covariance(gradients[group, tests, outcome])
        errors = np.sqrt(matrix.diagonal())
        largest = LargestStatistic.of(matrix / errors / errors[:, None])
        quantiles: dict[float | None, float] = {}
        for place in ((group, test, outcome) for test in tests):
            own = None if each_df[place] == np.inf else float(each_df[place])
            if own not in quantiles:
                quantiles[own] = largest.quantile(level, own)
            p[place] = largest.tail(abs(statistics[place]), own)
            critical[place] = quantiles[own]
    return p, critical


def _simultaneous(statistics: Array, means: int, adjust: str, df: float | None, level: float) -> tuple[Array, float]:
    """Tukey's or Scheffe's p-values and critical value, for tests that share their degrees of freedom."""
    if adjust == "tukey":
        root = np.sqrt(2)
        return range_tail(np.abs(statistics) * root, means, df), range_quantile(1 - level, means, df) / root
    rank = means - 1
    squared = special.chdtri(rank, 1 - level) if df is None else rank * special.fdtri(rank, df, level)
    return chi_square_tail(statistics**2, rank, df), np.sqrt(squared)


def discovery_rates(p: Array, any_dependence: bool) -> Array:
    """The false discovery rates of one family of tests, by Benjamini and Hochberg's method.

    With `any_dependence` it is Benjamini and Yekutieli's. SciPy has both, but importing its statistics takes as long
    as ten thousand fits.
    """
    allowance = (1 / np.arange(1, len(p) + 1)).sum() if any_dependence else 1.0
    return np.minimum(_stepwise(p[None, :, None], len(p), "fdr").ravel() * allowance, 1.0)


def _stepwise(p: Array, tests: Array | int, adjust: str) -> Array:
    """Holm's step-down or Benjamini and Hochberg's step-up p-values along axis 1, not yet capped at one."""
    order = np.argsort(p, axis=1)
    rising = np.take_along_axis(p, order, axis=1)
    rank = np.arange(p.shape[1])[:, None]
    if adjust == "holm":
        stepped = np.maximum.accumulate(rising * (tests - rank), axis=1)
    else:
        stepped = np.fmin.accumulate((rising * tests / (rank + 1))[:, ::-1], axis=1)[:, ::-1]
    return np.take_along_axis(stepped, np.argsort(order, axis=1), axis=1)
