"""Empirical Bayes estimates of many variances, each shrunk towards their trend (Smyth 2004).

An estimate on d degrees of freedom is its true variance times chi-square over d. The true variances have an inverse
chi-square prior around the trend, so an estimate over the trend follows F, whose likelihood gives the prior.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from countfit.numerics.types import Array

# The prior degrees of freedom that are weighed: from variances with nothing in common to nearly equal ones.
PRIOR_DF = np.geomspace(0.25, 200, 21)
# The trend is linear between knots. It has two, and one more for each so many estimates.
ESTIMATES_PER_KNOT = 400
MOST_KNOTS = 8
# Equal counts give an estimate of zero, or below this share of a typical one. Chi-square never does, so a single such
# estimate would make the variances seem to have nothing in common. It is left out of the prior, and only shrunk.
LEAST_SHARE = 1e-8
# Newton's method for the log of the trend stops at a step this small. The ridge covers a knot without estimates.
TREND_TOLERANCE = 1e-6
TREND_RIDGE = 1e-9
MOST_STEPS = 50


class Shrunk(NamedTuple):
    """Each variance's posterior value, the trend at it, and the degrees of freedom that the prior adds to its own."""

    variances: Array
    trend: Array
    prior_df: Array


def shrink(variances: Array, df: Array, covariate: Array) -> Shrunk:
    """Shrink estimates on `df` degrees of freedom towards their trend in `covariate`. One with no df gets the trend."""
    has_df = df > 0
    positive = variances[has_df & (variances > 0)]
    least = LEAST_SHARE * (np.median(positive) if len(positive) else 1.0)
    known = has_df & (variances > least) if len(positive) else has_df
    floored = np.maximum(variances[known], least)
    count = min(2 + len(floored) // ESTIMATES_PER_KNOT, MOST_KNOTS)
    knots = np.unique(np.quantile(covariate[known], np.linspace(0, 1, count)))
    basis = np.array([np.interp(covariate, knots, unit) for unit in np.eye(len(knots))]).T
    log_trend, inverse_df = _prior_at_knots(np.log(floored), df[known], basis[known])
    trend = np.exp(basis @ log_trend)
    prior_df = 1 / (basis @ inverse_df)
    prior_df[known] *= _chance_of_belonging(floored / trend[known], df[known], prior_df[known])
    own = np.where(has_df, df * variances, 0.0)
    return Shrunk((own + prior_df * trend) / (df + prior_df), trend, prior_df)


def _prior_at_knots(logs: Array, df: Array, basis: Array) -> tuple[Array, Array]:
    """The log of the trend, and one over the prior degrees of freedom, at each knot.

    Both are averages over `PRIOR_DF`, weighted by the likelihood of the estimates near the knot. Small counts say
    little about their variances, and a single prior would carry that over to the large counts.
    """
    distinct, which = np.unique(df, return_inverse=True)
    trend = np.linalg.lstsq(basis, logs)[0]
    trends = []
    logliks = []
    for prior_df in PRIOR_DF:
        shifted = logs + np.log(df / prior_df)
        trend = _likeliest_trend(shifted, df, prior_df, basis, trend)
        odds = shifted - basis @ trend
        constant = special.betaln(distinct / 2, prior_df / 2)[which]
        logliks.append((df * odds / 2 - (df + prior_df) / 2 * np.logaddexp(0, odds) - constant) @ basis)
        trends.append(trend)
    # Beforehand, any spread of the log variances is as likely as another. That spread goes as 1 / sqrt(df).
    weights = special.softmax(np.array(logliks) - np.log(PRIOR_DF)[:, None] / 2, axis=0)
    return (weights * trends).sum(axis=0), (1 / PRIOR_DF) @ weights


def _likeliest_trend(shifted: Array, df: Array, prior_df: float, basis: Array, trend: Array) -> Array:
    """The log of the trend at the knots, by Newton's method from `trend`. The likelihood is concave in it."""
    ridge = TREND_RIDGE * np.eye(len(trend))
    reach = 1.0
    previous = np.zeros(len(trend))
    for _ in range(MOST_STEPS):
        share = special.expit(shifted - basis @ trend)
        gradient = ((df + prior_df) * share - df) @ basis
        information = (basis.T * ((df + prior_df) * share * (1 - share))) @ basis
        step = np.linalg.solve(information + ridge, gradient)
        if (length := np.abs(step).max()) < TREND_TOLERANCE:
            break
        # A step that turns back has overshot, so later ones are kept shorter.
        if step @ previous < 0:
            reach /= 2
        previous = step * min(1.0, reach / length)
        trend = trend + previous
    return trend


def _chance_of_belonging(ratios: Array, df: Array, prior_df: Array) -> Array:
    """The chance that each estimate, given as its ratio to the trend, is no outlier above it (Phipson et al. 2016).

    It is the share of estimates that the prior expects to be as large, over the share that are.
    """
    expected = special.fdtrc(df, prior_df, ratios)
    rising = np.argsort(-expected)
    observed = (np.arange(len(ratios), 0, -1) - 0.5) / len(ratios)
    chances = np.empty(len(ratios))
    chances[rising] = np.minimum.accumulate(np.minimum(expected[rising] / observed, 1.0))
    return chances
