"""Draws by rejection from a log-concave distribution of counts, which take about five probabilities each.

The line through two neighbouring log-probabilities lies above all the others. One such line on each side of the
mean gives an envelope of two geometric pieces (Devroye 1986, chapter 10).
"""

import numpy as np

from countfit.families.base import Eta, at_rows
from countfit.families.counts import CountFamily
from countfit.families.outcome import Outcome
from countfit.numerics.types import Array

# About three in four proposals are accepted. A row that is left after so many is drawn by inversion.
MOST_PROPOSALS = 40
# Stands for a slope of zero in a division.
LEAST_SLOPE = 1e-200


@np.errstate(all="ignore")
def rejection_draws(family: CountFamily, obs: Outcome, eta: Eta, rng: np.random.Generator) -> Array:
    """Return a random count for each row. The lines one standard deviation from the mean must be upper bounds."""
    log_probability = family.log_probability(obs, eta)
    every = np.arange(len(obs.y))
    mean, variance, _ = np.broadcast_arrays(family.mu(obs, eta), family.variance(obs, eta), obs.y)
    # The two pieces run down and up from the counts next to the mean. These arrays are (pieces, rows).
    direction = np.array([[-1.0], [1.0]])
    first = np.floor([mean, mean + 1])
    length = np.array([first[1], np.full(len(every), np.inf)])
    touching = np.maximum(first + direction * np.floor(np.sqrt(variance)), 1.0)
    at_touching = log_probability(every, touching)
    slope = log_probability(every, touching + direction) - at_touching
    slope[slope == 0] = -LEAST_SLOPE
    height = at_touching + slope * direction * (first - touching)
    span = np.expm1(slope * length)
    mass = np.exp(height) * span / np.expm1(slope)
    y = np.full(len(every), np.nan)
    rows = np.flatnonzero(np.isfinite(mass + slope).all(axis=0))
    for _ in range(MOST_PROPOSALS):
        if not len(rows):
            break
        of_piece, of_steps, of_acceptance = rng.random((3, len(rows)))
        piece = (of_piece * mass[:, rows].sum(axis=0) >= mass[0, rows]).astype(np.intp)
        steps = np.floor(np.log1p(of_steps * span[piece, rows]) / slope[piece, rows])
        counts = np.maximum(first[piece, rows] + direction[piece, 0] * steps, 0.0)
        envelope = height[piece, rows] + slope[piece, rows] * steps
        is_accepted = np.log(of_acceptance) < log_probability(rows, counts) - envelope
        y[rows[is_accepted]] = counts[is_accepted]
        rows = rows[~is_accepted]
    if len(rows := np.flatnonzero(np.isnan(y))):
        y[rows] = CountFamily.sample(family, *at_rows(obs, eta, rows), rng)
    return y
