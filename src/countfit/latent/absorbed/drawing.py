"""Simulated responses for a check of an absorbed fit, drawn given the levels' totals.

Free draws carry the error of the estimated effects, which shifts the reference distribution. Given their total, a
level's Poisson counts don't depend on its effect. Other families have no such property.
"""

import numpy as np

from countfit.design.rows import MemoryRows
from countfit.latent.absorbed.grouped_rows import GroupedRows
from countfit.latent.absorbed.optimum import AbsorbedOptimum
from countfit.latent.absorbed.tolerances import TINY
from countfit.latent.state import FitState
from countfit.numerics.types import Array

# In simulations of negbin, gof kept its size up to about this, and at 5 rejected most true models.
MOST_SHIFT = 2.0


def has_rough_effects(optimum: AbsorbedOptimum, nobs: float) -> bool:
    """Whether the effects are so uncertain that free draws would shift a check's reference distribution.

    Each row's term shifts in proportion to its effects' variance, against a spread of about sqrt(rows) in all.
    """
    system = optimum.projection.system
    counts = system.levels.totals(optimum.finite.rows.outcome().freq)
    shift = (counts / np.maximum(system.levels.totals(system.weights), TINY)).sum()
    return bool(shift > MOST_SHIFT * np.sqrt(nobs))


def draw_given_totals(fit: FitState, rows: MemoryRows, rng: np.random.Generator) -> Array:
    """Poisson counts that have the observed total in each level of the largest factor.

    Each level's total is split between two halves of its rows, and so on down to single rows.
    """
    levels = GroupedRows.of(rows).levels
    family = fit.family
    order, starts, _ = levels.sorted
    means = fit.collect(lambda block, eta: family.mu(block.outcome, eta), rows)
    shares = np.append(0.0, np.cumsum((means / np.maximum(levels.totals(means), TINY)[levels.codes[0]])[order]))
    low = starts[:-1].astype(np.intp)
    high = starts[1:].astype(np.intp)
    totals = np.rint(levels.totals(rows.outcome().y)[: len(low)]).astype(np.int64)
    drawn = np.zeros(rows.count)
    while len(totals):
        single = high - low == 1
        several = (high - low > 1) & (totals > 0)
        drawn[order[low[single]]] = totals[single]
        low = low[several]
        high = high[several]
        totals = totals[several]
        middle = (low + high) // 2
        first = rng.binomial(totals, (shares[middle] - shares[low]) / (shares[high] - shares[low]))
        low = np.append(low, middle)
        high = np.append(middle, high)
        totals = np.append(first, totals - first)
    return drawn
