"""Poisson responses that keep the total of each level of the largest absorbed factor.

Given its total, a level's counts don't depend on its effect. Free draws would instead carry the error of the
estimated effects, which with few rows per level shifts the reference of a check.
"""

import numpy as np

from countfit.design.rows import MemoryRows
from countfit.engine.absorbed.panel import Panel
from countfit.model.estimate import Estimate
from countfit.numerics.types import Array


def draw_given_totals(estimate: Estimate, rows: MemoryRows, rng: np.random.Generator) -> Array:
    """Each level's total is split between two halves of its rows, and so on down to single rows."""
    levels, family = Panel.of(rows).levels, estimate.family
    order, starts, _ = levels.sorted
    means = estimate.collect(lambda block, eta: family.mu(block.outcome, eta), rows)
    shares = np.append(0.0, np.cumsum((means / np.maximum(levels.totals(means), 1e-300)[levels.codes[0]])[order]))
    low, high = starts[:-1].astype(np.intp), starts[1:].astype(np.intp)
    totals, drawn = np.rint(levels.totals(rows.outcome().y)[: len(low)]).astype(np.int64), np.zeros(rows.count)
    while len(totals):
        single, several = high - low == 1, (high - low > 1) & (totals > 0)
        drawn[order[low[single]]] = totals[single]
        low, high, totals = low[several], high[several], totals[several]
        middle = (low + high) // 2
        first = rng.binomial(totals, (shares[middle] - shares[low]) / (shares[high] - shares[low]))
        low, high, totals = np.append(low, middle), np.append(middle, high), np.append(first, totals - first)
    return drawn
