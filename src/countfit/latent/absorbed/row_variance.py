"""What the errors of absorbed effects add to a row's leverage, and to the variance of its prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from countfit.design.matrix import Matrix
from countfit.design.rows import Block
from countfit.errors import OptionError
from countfit.latent.absorbed import Codes
from countfit.latent.absorbed.levels import Factors
from countfit.latent.absorbed.optimum import AbsorbedOptimum, linearized_at
from countfit.latent.absorbed.system import DENSE_ON_REQUEST, System
from countfit.latent.base import RowVariance
from countfit.latent.state import FitState
from countfit.numerics.types import Array, PerRow
from countfit.solver.leverage import Leverage, leverage_weights
from countfit.warning import warn

# Beyond a dense inverse, the variance of each row's effects takes a solution of its own.
MOST_SOLVED_ROWS = 100
TOO_MANY_LEVELS = f"the absorbed factors have more than {DENSE_ON_REQUEST:,} levels besides those of the largest"


@dataclass(frozen=True, eq=False)
class AbsorbedLeverage(Leverage):
    """The hat values of the columns with the effects projected out, plus those of the effects' own `system`."""

    system: System

    @classmethod
    def of(cls, fit: FitState, optimum: AbsorbedOptimum) -> "AbsorbedLeverage":
        if optimum.finite.levels.remainder > DENSE_ON_REQUEST:
            raise OptionError(
                f'Leverage can\'t be computed, as {TOO_MANY_LEVELS}. Use plain residuals, and cov="HC1" or cluster=.'
            )
        system, slopes = optimum.projected(leverage_weights)
        within = Leverage.at(fit.rows, linearized_at(fit.likelihood, optimum.effects, fit.free, slopes), fit.free)
        return cls(within.likelihood, within.inverse, within.by_slot, system)

    def between(self, block: Block, matrices: Sequence[Matrix], k: int, j: int) -> Array:
        within = super().between(block, matrices, k, j)
        return within if k or j else within + self.system.variance(self.system.levels.factors.codes(block.groups))


def absorbed_row_variance(
    from_coefficients: RowVariance,
    factors: Factors,
    system: System | None,
    scale: float,
    block: Block,
    slopes: Mapping[int, PerRow],
    in_variance: Array | None,
) -> Array:
    """The `RowVariance` that is the coefficients' part, plus `scale` times the effects' own variance."""
    variance = from_coefficients(block, slopes, in_variance)
    if 0 not in slopes:
        return variance
    return variance + scale * slopes[0] ** 2 * _effects_variance(system, factors.codes(block.groups))


def _effects_variance(system: System | None, codes: Codes) -> Array:
    if system is None:
        reason = "the fit was too large for its model file to hold them. Load it with its data"
    elif system.levels.remainder <= DENSE_ON_REQUEST:
        return system.variance(codes)
    elif len(codes[0]) <= MOST_SOLVED_ROWS:
        return system.variance_by_solving(codes)
    else:
        reason = f"{TOO_MANY_LEVELS}. Ask for at most {MOST_SOLVED_ROWS} rows at a time"
    warn(f"Standard errors and intervals are NaN: {reason}.")
    return np.full(len(codes[0]), np.nan)
