"""Where the absorbed fit sets out: coefficients from some of the levels, and effects that match the totals."""

import numpy as np

from countfit.design.rows import Block
from countfit.families.outcome import product
from countfit.latent.absorbed import compiled
from countfit.latent.absorbed.grouped_rows import GroupedRows
from countfit.latent.absorbed.levels import by_row
from countfit.latent.absorbed.newton_run import AbsorbedNewtonRun
from countfit.numerics.types import Array
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import run_until
from countfit.solver.newton_run import Scales
from countfit.solver.stopping import SmallCoefficientStep

PILOT_ROWS = 20_000
PILOT_STEPS = 8
SWEEPS = 2


def pilot_rows(grouped: GroupedRows) -> Array | None:
    """All rows of some levels of the largest factor; None if so few could say little about the coefficients."""
    levels = grouped.levels
    wanted = max(PILOT_ROWS, 60 * (levels.remainder + grouped.rows.design.size))
    if (stride := levels.count // wanted) < 5 or levels.factors.sizes[0] < 5 * stride:
        return None
    chosen = np.zeros(levels.factors.sizes[0], dtype=bool)
    chosen[stride // 2 :: stride] = True
    rows = np.flatnonzero(chosen.take(levels.codes[0]))
    return rows if len(rows) < levels.count // 3 else None


def piloted(pilot: GroupedRows, likelihood: Likelihood, free: Array, level: float, scales: Scales) -> Array:
    """The pilot's estimate, to within its own error; or z, if it doesn't settle."""
    climb = AbsorbedNewtonRun(pilot, likelihood, scales)
    iterates = climb.iterates(free, starting_effects(pilot, likelihood, free, level))
    last = run_until(SmallCoefficientStep(climb.scaling, 0.15, PILOT_STEPS), iterates).accepted
    return free if last is None else climb.split(last.free)[0] + climb.split(last.step)[0]


def starting_effects(
    grouped: GroupedRows, likelihood: Likelihood, free: Array, level: float, warm: Array | None = None
) -> Array:
    """`level` is a typical predictor, and `warm` are effects that are known to be near."""
    levels = grouped.levels
    family = likelihood.family
    effects = np.zeros(levels.factors.size) if warm is None else warm.copy()
    first = levels.factors.spans[0]

    def predictor(block: Block) -> Array:
        eta = likelihood.predictors(block, free)[0]
        return np.broadcast_to(eta, len(block)) if warm is None else by_row(grouped.codes(block), warm) + eta

    if not family.link.multiplies:
        if warm is None:
            effects[first] = (
                level - (levels.totals(grouped.blocks.collect(predictor)) / np.maximum(levels.totals(), 1))[first]
            )
        return effects
    means = grouped.blocks.collect(predictor)
    obs = grouped.rows.outcome()
    effects[first] -= (highest := means.max())
    means = product(product(np.exp(means - highest, out=means), obs.exposure), obs.multiplier)
    totals = levels.totals(product(obs.y, obs.multiplier))
    for codes in levels.codes * SWEEPS if levels.remainder else levels.codes:
        compiled().match_totals(codes, totals, means, effects)
    return effects
