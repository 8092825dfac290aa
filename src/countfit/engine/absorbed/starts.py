"""Where the absorbed fit sets out: coefficients from some of the levels, and effects that match the totals."""

from itertools import islice

import numpy as np

from countfit.design.rows import Block
from countfit.engine.absorbed import compiled
from countfit.engine.absorbed.climb import Climb
from countfit.engine.absorbed.levels import by_row
from countfit.engine.absorbed.panel import Panel
from countfit.engine.climb import Scales
from countfit.engine.problem import Likelihood
from countfit.families.outcome import product
from countfit.numerics.types import Array

PILOT_ROWS = 20_000
PILOT_STEPS = 8
SWEEPS = 2


def pilot_rows(panel: Panel) -> Array | None:
    """All rows of some levels of the largest factor; None if so few could say little about the coefficients."""
    levels = panel.levels
    wanted = max(PILOT_ROWS, 60 * (levels.remainder + panel.rows.design.size))
    if (stride := levels.count // wanted) < 5 or levels.factors.sizes[0] < 5 * stride:
        return None
    chosen = np.zeros(levels.factors.sizes[0], dtype=bool)
    chosen[stride // 2 :: stride] = True
    rows = np.flatnonzero(chosen.take(levels.codes[0]))
    return rows if len(rows) < levels.count // 3 else None


def piloted(pilot: Panel, likelihood: Likelihood, z: Array, level: float, scales: Scales) -> Array:
    """The pilot's estimate, to within its own error; or z, if it doesn't settle."""
    climb = Climb(pilot, likelihood, scales)
    for now in islice(climb.iterates(z, starting_effects(pilot, likelihood, z, level)), PILOT_STEPS):
        step = climb.split(now.step)[0]
        if now.factor is not None and np.abs(step * climb.gauge.limited).max(initial=0.0) < 0.15:
            return climb.split(now.z)[0] + step
    return z


def starting_effects(panel: Panel, likelihood: Likelihood, z: Array, level: float, warm: Array | None = None) -> Array:
    """`level` is a typical predictor, and `warm` are effects that are known to be near."""
    levels = panel.levels
    family = likelihood.family
    effects = np.zeros(levels.factors.size) if warm is None else warm.copy()
    first = levels.factors.spans[0]

    def predictor(block: Block) -> Array:
        eta = likelihood.predictors(block, z)[0]
        return np.broadcast_to(eta, len(block)) if warm is None else by_row(panel.codes(block), warm) + eta

    if not family.link.multiplies:
        if warm is None:
            effects[first] = (
                level - (levels.totals(panel.blocks.collect(predictor)) / np.maximum(levels.totals(), 1))[first]
            )
        return effects
    means = panel.blocks.collect(predictor)
    obs = panel.rows.outcome()
    effects[first] -= (highest := means.max())
    means = product(product(np.exp(means - highest, out=means), obs.exposure), obs.multiplier)
    totals = levels.totals(product(obs.y, obs.multiplier))
    for codes in levels.codes * SWEEPS if levels.remainder else levels.codes:
        compiled().match_totals(codes, totals, means, effects)
    return effects
