"""Starting values with absorbed effects: coefficients from some of the levels, and effects that match the totals."""

import numpy as np

from countfit.design.rows import Block
from countfit.families.outcome import product
from countfit.latent.absorbed.grouped_rows import GroupedRows
from countfit.latent.absorbed.levels import by_row, compiled
from countfit.latent.absorbed.newton_run import AbsorbedNewtonRun
from countfit.numerics.types import Array
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import run_until
from countfit.solver.newton_run import Scales
from countfit.solver.stopping import SmallCoefficientStep

# The least size of the starting sample, and the most Newton steps on it.
SAMPLE_ROWS = 20_000
SAMPLE_STEPS = 8
# Rounds of proportional fitting over all the factors.
SWEEPS = 2


def sampled_rows(grouped: GroupedRows) -> Array | None:
    """The rows of a sample of the largest factor's levels; None if so few could say little about the coefficients."""
    levels = grouped.levels
    wanted = max(SAMPLE_ROWS, 60 * (levels.remainder + grouped.rows.design.size))
    if (stride := levels.count // wanted) < 5 or levels.factors.sizes[0] < 5 * stride:
        return None
    chosen = np.zeros(levels.factors.sizes[0], dtype=bool)
    chosen[stride // 2 :: stride] = True
    rows = np.flatnonzero(chosen.take(levels.codes[0]))
    return rows if len(rows) < levels.count // 3 else None


def start_from_sample(sample: GroupedRows, likelihood: Likelihood, free: Array, level: float, scales: Scales) -> Array:
    """The estimate on the sample, to within its own error; or `free`, if that doesn't converge."""
    run = AbsorbedNewtonRun(sample, likelihood, scales)
    iterates = run.iterates(free, starting_effects(sample, likelihood, free, level))
    last = run_until(SmallCoefficientStep(run.scaling, 0.15, SAMPLE_STEPS), iterates).accepted
    return free if last is None else run.split(last.free)[0] + run.split(last.step)[0]


def starting_effects(
    grouped: GroupedRows, likelihood: Likelihood, free: Array, level: float, warm: Array | None = None
) -> Array:
    """The effects to start from: under a log link, by iterative proportional fitting of the levels' totals.

    `level` is a typical predictor, and `warm` are effects that are known to be near.
    """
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
