"""The chi-square distribution that is nearest to a negative binomial count's deviance.

With a large mean and a small alpha, a row's deviance is chi-square on one degree of freedom. Otherwise it is taken for
a multiple of chi-square on other degrees of freedom, with the same mean and variance, as in edgeR (Chen et al. 2025).
"""

from functools import cache

import numpy as np

from countfit.families import Outcome
from countfit.families.negbin import NegativeBinomial
from countfit.numerics.types import Array

# The moments are tabulated at these values. They hardly change above the largest mean, and vanish below the least.
LOG_MEANS = np.linspace(np.log(1e-3), np.log(200), 36)
ROOT_ALPHAS = np.linspace(0, 3, 13)
# The sums over counts reach this many standard deviations past the mean, and this many counts further.
DEVIATIONS = 30


def chi_square_equivalents(mu: Array, alpha: Array) -> tuple[Array, Array]:
    """The factor that makes each row's deviance like a chi-square, and that chi-square's degrees of freedom."""
    i, along_mean = _cells(np.log(mu), LOG_MEANS)
    j, along_alpha = _cells(np.sqrt(alpha), ROOT_ALPHAS)
    table = _table()
    below = table[:, i, j] + along_mean * (table[:, i + 1, j] - table[:, i, j])
    above = table[:, i, j + 1] + along_mean * (table[:, i + 1, j + 1] - table[:, i, j + 1])
    factor, df = below + along_alpha * (above - below)
    return factor, df


def _cells(values: Array, grid: Array) -> tuple[Array, Array]:
    """The interval of an even grid that each value is in, or is nearest to, and its share of the way along that."""
    place = np.clip(np.nan_to_num((values - grid[0]) / (grid[1] - grid[0])), 0, len(grid) - 1)
    cell = np.minimum(place.astype(np.intp), len(grid) - 2)
    return cell, place - cell


@cache
def _table() -> Array:
    """The factors and degrees of freedom (2, means, alphas), from sums over the counts."""
    table = np.empty((2, len(LOG_MEANS), len(ROOT_ALPHAS)))
    for j, alpha in enumerate(ROOT_ALPHAS**2):
        family = NegativeBinomial(theta=1 / alpha if alpha else np.inf)
        for i, mu in enumerate(np.exp(LOG_MEANS)):
            obs = Outcome(np.arange(mu + DEVIATIONS * (1 + np.sqrt(mu + alpha * mu * mu))))
            eta = [np.full(len(obs.y), LOG_MEANS[i])]
            chances = np.exp(family.loglik(obs, eta))
            deviances = family.deviance(obs, eta)
            mean = chances @ deviances
            factor = 2 * mean / (chances @ (deviances - mean) ** 2)
            table[:, i, j] = (factor, factor * mean)
    return table
