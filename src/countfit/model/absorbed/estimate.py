"""An `FittedModel` whose mean also has absorbed effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from countfit.design.matrix import Matrix
from countfit.design.rows import Block, blas_held
from countfit.errors import OptionError
from countfit.latent.absorbed import Codes
from countfit.latent.absorbed.effects import AbsorbedEffects, AbsorbedLikelihood
from countfit.latent.absorbed.levels import by_row
from countfit.latent.absorbed.optimum import AbsorbedOptimum, Linearized, Projection
from countfit.latent.absorbed.redundancy import Rank, random_shift, rank_of
from countfit.latent.absorbed.solve import AbsorbedSolver
from countfit.latent.absorbed.system import DENSE_ON_REQUEST, System
from countfit.model.absorbed.reporting import by_factor, reported_effects
from countfit.model.estimate import FittedModel
from countfit.numerics.types import Array, PerRow
from countfit.solver import statistics
from countfit.solver.constrained import score_terms
from countfit.solver.leverage import Leverage, leverage_weights
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum
from countfit.solver.recession import RecessionCone, moved_both_ways
from countfit.solver.solve import Solver
from countfit.solver.subspace import Subspace
from countfit.warning import warn

# Beyond a dense inverse, the variance of each row's effects takes a solution of its own.
MOST_SOLVED_ROWS = 100
TOO_MANY_LEVELS = f"the absorbed factors have more than {DENSE_ON_REQUEST:,} levels besides those of the largest"


@dataclass(frozen=True, eq=False)
class AbsorbedEstimate(FittedModel):
    """The design has no intercept, and `likelihood.effects` take its place."""

    likelihood: AbsorbedLikelihood

    @property
    def effects(self) -> AbsorbedEffects:
        return self.likelihood.effects

    @property
    def solver(self) -> AbsorbedSolver:
        solver = self.trained.solver
        assert isinstance(solver, AbsorbedSolver)
        return solver

    @property
    def optimum(self) -> AbsorbedOptimum:
        optimum = self.trained.optimum
        assert isinstance(optimum, AbsorbedOptimum)
        return optimum

    def _solved(self, solver: Solver, subspace: Subspace, start: Array | None, explore: bool) -> Optimum:
        assert isinstance(solver, AbsorbedSolver)
        return solver.solve(subspace, start, last=self.optimum if subspace.design.size == self.design.size else None)

    @property
    def is_interior(self) -> bool:
        """Infinite effects leave the coefficients an ordinary maximum."""
        return not self.likelihood.limit.directions.any()

    def score_at(self, null: FittedModel) -> tuple[Array, Array]:
        assert isinstance(null, AbsorbedEstimate)
        return null.optimum.freed_sums(self.solver.subspace, self.solver.kept.grouped.shifts, score_terms)[1:]

    # The fit as a whole

    @cached_property
    def rank(self) -> Rank:
        return self.solver.rank

    @property
    def parameter_count(self) -> int:
        return super().parameter_count + self.rank.value

    @property
    def df_resid(self) -> float:
        return super().df_resid - self.rank.value

    @property
    def df_left(self) -> float:
        return max(self._finite_df, min(self.df_resid, 1.0))

    @property
    def free_share(self) -> float:
        return self.df_left / max(self._finite_nobs, 1.0)

    @cached_property
    def _finite_df(self) -> float:
        """Without the rows at a limit. They add nothing to X2, so counting them would hide overdispersion."""
        if (finite := self.optimum.finite).rows.count == self.rows.count:
            return self.df_resid
        coefficients = len(self.free) - int(np.isfinite(self.coefficients[self.constants]).sum())
        return self._finite_nobs - coefficients - rank_of(finite.levels).value if finite.rows.count else 0.0

    @cached_property
    def _finite_nobs(self) -> float:
        rows = self.optimum.finite.rows
        return float(rows.outcome().copies.sum()) if rows.count else 0.0

    @cached_property
    def null_deviance(self) -> float | None:
        """Of one effect for all rows, as without `absorb`."""
        subspace = statistics.null_basis(self.likelihood, self.free)
        factors = self.effects.factors
        values = np.zeros(factors.size)
        with blas_held(self.rows):
            values[factors.spans[0]] = self.solver.common_effect(subspace)
        effects = AbsorbedEffects(factors, values, np.zeros(factors.size), np.zeros((0, factors.size)))
        null = replace(self.likelihood, subspace=subspace, limit=RecessionCone.none(self.design.size), effects=effects)
        return float(statistics.flushed(statistics.deviance(self.rows, null, np.zeros(0))))

    # Variances

    @cached_property
    def projection(self) -> Projection:
        if self.options.information == "observed":
            return self.optimum.projection
        return self.optimum.projected(lambda likelihood, block, eta: likelihood.terms(block, eta, expected=True))

    @cached_property
    def slopes(self) -> Array:
        return self.projection.slopes

    @cached_property
    def system(self) -> System | None:
        """None in a model file that was too large to hold it."""
        return self.projection.system

    @cached_property
    def linearized(self) -> Likelihood:
        return Linearized.at(self.likelihood, self.free, self.slopes)

    @cached_property
    def effects_scale(self) -> float:
        """What multiplies the effects' own variance. A sandwich can't estimate it: their scores sum to zero."""
        if self.options.is_robust and not self.scale_is_estimated:
            return self.pearson_chi2 / self.df_resid if self.pearson_chi2 is not None and self.df_resid > 0 else np.nan
        return self.scale

    def variance_by_row(self, block: Block, slopes: Mapping[int, PerRow]) -> Array:
        variance = super().variance_by_row(block, slopes)
        if 0 not in slopes:
            return variance
        own = self._effects_variance(self.effects.factors.codes(block.groups))
        return variance + self.effects_scale * slopes[0] ** 2 * own

    def _effects_variance(self, codes: Codes) -> Array:
        if (system := self.system) is None:
            reason = "the fit was too large for its model file to hold them. Load it with its data"
        elif system.levels.remainder <= DENSE_ON_REQUEST:
            return system.variance(codes)
        elif len(codes[0]) <= MOST_SOLVED_ROWS:
            return system.variance_by_solving(codes)
        else:
            reason = f"{TOO_MANY_LEVELS}. Ask for at most {MOST_SOLVED_ROWS} rows at a time"
        warn(f"Standard errors and intervals are NaN: {reason}.")
        return np.full(len(codes[0]), np.nan)

    @cached_property
    def leverage(self) -> Leverage:
        if self.solver.every.remainder > DENSE_ON_REQUEST:
            raise OptionError(
                f'Leverage can\'t be computed, as {TOO_MANY_LEVELS}. Use plain residuals, and cov="HC1" or cluster=.'
            )
        system, slopes = self.optimum.projected(leverage_weights)
        within = Leverage.at(self.rows, Linearized.at(self.likelihood, self.free, slopes), self.free)
        return _AbsorbedLeverage(within.likelihood, within.inverse, within.by_slot, system)

    # What the data leave open

    @cached_property
    def alias_effects(self) -> Array:
        return self.solver.alias_effects

    @cached_property
    def non_estimable_shift(self) -> Array:
        """(L,): moves just the rows whose sum of effects the data don't fix, such as those that join two sets."""
        return random_shift(self.optimum.finite.levels)

    def undetermined(self, block: Block) -> Array:
        limit = self.likelihood.limit
        aliases = self.aliases
        codes = self.effects.factors.codes(block.groups)
        coefficients = np.vstack([limit.directions, aliases.null_directions, -aliases.null_directions])
        # A part that has vanished from the model adds a direction, in which the effects stand still.
        still = [np.zeros(self.effects.factors.size)] * (len(limit.directions) - len(self.effects.directions))
        effects = [*self.effects.directions, *still, *self.alias_effects, *-self.alias_effects]
        found = moved_both_ways(self.design, block, coefficients, lambda some: by_row(codes, np.array(effects[some])))
        side = self.effects.side(codes)
        found[0] |= (np.abs(by_row(codes, self.non_estimable_shift)) > 1.0) & (
            self.likelihood.divergence_rate(block)[0] == 0
        )
        found[0] = np.where(side == 0, found[0], np.isnan(side))
        return found

    def absorbed_effects(self) -> dict[str, pd.Series]:
        return by_factor(self.design, self.reported)

    @cached_property
    def reported(self) -> Array:
        """(L,): the effects as `absorbed_effects` documents them."""
        return reported_effects(self.design, self.optimum, self.solver.kept.grouped.levels)


@dataclass(frozen=True, eq=False)
class _AbsorbedLeverage(Leverage):
    system: System

    def between(self, block: Block, matrices: Sequence[Matrix], k: int, j: int) -> Array:
        within = super().between(block, matrices, k, j)
        return within if k or j else within + self.system.variance(self.system.levels.factors.codes(block.groups))
