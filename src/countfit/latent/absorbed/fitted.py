"""The absorbed effects of a fitted model. Its design has no intercept, and the effects take its place."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from countfit.caching import known_or_computed
from countfit.data.columns import is_nested
from countfit.design.rows import Block, MemoryRows, blas_held
from countfit.families.residuals import flushed
from countfit.families.totals import is_poisson
from countfit.latent.absorbed.drawing import draw_given_totals, has_rough_effects
from countfit.latent.absorbed.effects import AbsorbedEffects
from countfit.latent.absorbed.levels import Factors, Levels, by_row
from countfit.latent.absorbed.modification import Modification, ModificationAt, can_modify
from countfit.latent.absorbed.notes import absorbed_notes, has_short_levels, observations_per_level
from countfit.latent.absorbed.optimum import AbsorbedOptimum, Projection, linearized_at
from countfit.latent.absorbed.problem import AbsorbedProblem
from countfit.latent.absorbed.profile_likelihood import ProfileLikelihood
from countfit.latent.absorbed.redundancy import Rank, random_shift, rank_of
from countfit.latent.absorbed.reporting import by_factor, reported_effects
from countfit.latent.absorbed.row_variance import AbsorbedLeverage, absorbed_row_variance
from countfit.latent.absorbed.saving import FROM_ROWS, write_absorbed
from countfit.latent.absorbed.solve import common_effect
from countfit.latent.absorbed.system import CGTolerance, System
from countfit.latent.absorbed.tolerances import VARIANCE_ACCURACY
from countfit.latent.base import IncidentalBias, Latent, RowVariance
from countfit.latent.state import FitState
from countfit.notes import Note
from countfit.numerics.types import Array
from countfit.solver import statistics
from countfit.solver.accumulate import Sums
from countfit.solver.constrained import score_terms
from countfit.solver.leverage import Leverage, leverage_weights
from countfit.solver.likelihood import Likelihood
from countfit.solver.profile_bound import AboutMaximum, QuasiNewton
from countfit.solver.recession import RecessionCone, moved_both_ways
from countfit.solver.scores import RowScores, Scores

# A variance is the squared norm that conjugate gradients converge in, so this is its relative error.
FOR_VARIANCES = CGTolerance(1e-13, floor=1e-24)


@dataclass(frozen=True, eq=False)
class Absorbed(Latent):
    """Fixed effects that were fitted beside the coefficients.

    A fit has the problem that it `solved`, with the maximum; a loaded model has what is `known` from its file.
    With `expected`, the effects follow the coefficients as the expected information says. With a `modification`,
    the maximum is that of the modified profile likelihood.
    """

    section = "absorbed"
    aliasing = "is a combination of the absorbed factors and earlier columns (one that is constant within levels, say)"

    effects: AbsorbedEffects
    solved: tuple[AbsorbedProblem, AbsorbedOptimum] | None = None
    expected: bool = False
    known: Mapping[str, Any] = field(default_factory=dict)
    modification: Modification | None = None

    @property
    def problem(self) -> AbsorbedProblem:
        assert self.solved is not None
        return self.solved[0]

    @property
    def optimum(self) -> AbsorbedOptimum:
        assert self.solved is not None
        return self.solved[1]

    # The fit as a whole

    @known_or_computed
    def rank(self) -> Rank:
        return self.problem.rank

    @property
    def parameter_count(self) -> int:
        return self.rank.value

    @property
    def df_taken(self) -> int:
        return self.rank.value

    @property
    def finite_rank(self) -> int:
        return self.optimum.finite_rank

    def incidental_bias(self, fit: FitState) -> IncidentalBias | None:
        optimum = self.optimum
        if not can_modify(fit.family) or not optimum.finite.rows.count:
            return None

        def gradient(scale: float) -> Array:
            return self.modified_here(Modification.at(optimum, scale)).gradient

        return IncidentalBias(optimum.finite.rows.outcome(), observations_per_level(optimum), gradient)

    def rank_across(self, fit: FitState, clusters: Sequence[str]) -> int:
        """The number of free effects, where all the factors that are nested in one of these groupings count as one."""
        levels = self.problem.every
        assert isinstance(fit.rows, MemoryRows)
        groups = fit.rows.group_codes()
        nested = [key for key in levels.factors.keys if any(is_nested(groups[key], groups[c]) for c in clusters)]
        if not nested:
            return self.rank.value
        sizes = dict(zip(levels.factors.keys, levels.factors.sizes, strict=True))
        factors = Factors(tuple(nested), tuple(sizes[key] for key in nested))
        return self.rank.value - rank_of(Levels(factors, factors.codes(groups))).value + 1

    def df_left(self, fit: FitState) -> float:
        """The rows at a limit are left out. They add nothing to X2, so counting them would hide overdispersion."""
        if self.solved is None:
            return float(self.known.get("df_left", fit.df_resid))
        count = fit.rows.count
        finite = self.optimum.finite
        left = 0.0
        if finite.rows.count == count:
            left = fit.df_resid
        elif finite.rows.count:
            coefficients = len(fit.free) - int(np.isfinite(fit.coefficients[fit.constants]).sum())
            left = self._finite_nobs - coefficients - self.optimum.finite_rank
        return max(left, min(fit.df_resid, 1.0))

    def varying_nobs(self, fit: FitState) -> float:
        return max(self._finite_nobs, 1.0)

    @cached_property
    def _finite_nobs(self) -> float:
        rows = self.optimum.finite.rows
        return float(rows.outcome().copies.sum()) if rows.count else 0.0

    @property
    def has_infinite_effects(self) -> bool:
        return self.effects.any_separated or bool(self.effects.directions.any())

    def is_interior(self, fit: FitState) -> bool:
        """Infinite effects leave the coefficients an ordinary maximum."""
        return not fit.likelihood.limit.directions.any()

    def null_deviance(self, fit: FitState) -> float | None:
        """The deviance of one effect for all rows, as without `absorb`."""
        subspace = statistics.null_subspace(fit.likelihood, fit.free)
        factors = self.effects.factors
        values = np.zeros(factors.size)
        with blas_held(fit.rows):
            values[factors.spans[0]] = common_effect(fit.problem, subspace)
        effects = AbsorbedEffects(factors, values, np.zeros(factors.size), np.zeros((0, factors.size)))
        null = replace(fit.likelihood, subspace=subspace, limit=RecessionCone.none(fit.design.size), effects=effects)
        return float(flushed(statistics.deviance(fit.rows, null, np.zeros(0))))

    def notes(self, fit: FitState) -> list[Note]:
        return absorbed_notes(fit, self.problem, self.optimum)

    def write(self, fit: FitState) -> dict[str, Any]:
        known = {name: getattr(self, name) for name in FROM_ROWS}
        return write_absorbed(fit.design, self.effects, known | {"df_left": fit.df_left})

    def absorbed_effects(self, fit: FitState) -> dict[str, pd.Series]:
        return by_factor(fit.design, self.reported)

    @known_or_computed
    def reported(self) -> Array:
        """(L,): the effects as `absorbed_effects` documents them."""
        return reported_effects(self.optimum.likelihood.subspace.design, self.optimum, self.problem.kept.grouped.levels)

    # Uncertainty

    @cached_property
    def projection(self) -> Projection:
        if not self.expected:
            return self.optimum.projection
        return self.optimum.projected(lambda likelihood, block, eta: likelihood.terms(block, eta, expected=True))

    @known_or_computed
    def slopes(self) -> Array:
        """(F, L): as the free coefficients move, the best effects move by minus their product with this."""
        return self.projection.slopes

    @known_or_computed
    def system(self) -> System | None:
        """The effects' own equations; None in a model file that was too large to hold them."""
        return self.projection.system

    def linearized(self, fit: FitState) -> Likelihood:
        return linearized_at(fit.likelihood, self.effects, fit.free, self.slopes)

    def effects_fitted_to(self, weights: Array) -> Callable[[Array], Array]:
        levels = self.problem.every
        system = System(levels, weights)

        def fitted(weighted: Array) -> Array:
            squares = np.divide(weighted**2, weights, out=np.zeros(weighted.shape), where=weights > 0).sum(axis=1)
            tolerances = [CGTolerance(VARIANCE_ACCURACY, total) for total in squares]
            effects = system.solve(np.array([levels.totals(each) for each in weighted]), tolerances)[0]
            return np.array([by_row(levels.codes, each) for each in effects])

        return fitted

    def information_without(self, key: str, cluster: int) -> Array | None:
        finite = self.optimum.finite
        others = np.flatnonzero(finite.rows.group_codes()[key] != cluster)
        return self.optimum.information_on(finite.take(others), leverage_weights) if len(others) else None

    def unrestricted_score(self, fit: FitState) -> tuple[Array, Array]:
        optimum = self.optimum
        shifts = self.problem.kept.grouped.shifts
        _, gradient, information = optimum.freed_sums(fit.problem.subspace, shifts, score_terms)
        if self.modification is None or not optimum.finite.rows.count:
            return gradient, information
        grouped, likelihood, free = optimum.freed(fit.problem.subspace, shifts)
        complement = optimum.complement(grouped, likelihood, free, Likelihood.terms)
        projection = Projection(complement.system, complement.slopes)
        effects = self.effects.values + grouped.shift(optimum.point)
        term = ModificationAt(self.modification, grouped, likelihood, free, effects, projection)
        return gradient + term.gradient, information + term.information

    def about_maximum(self, fit: FitState) -> AboutMaximum | None:
        optimum = self.optimum
        if not optimum.finite.rows.count or not self.is_interior(fit):
            return None
        profile = ProfileLikelihood.near(optimum, self.modification, fit.problem.scales)

        def sums_at(move: Array) -> Sums | None:
            found = profile.at(optimum.free + move, order=1)
            return None if found is None else found.sums

        return sums_at if self.modification is None else QuasiNewton(sums_at, optimum.information)

    def modified_here(self, modification: Modification) -> ModificationAt:
        """A modification at this maximum, with its first derivatives."""
        optimum = self.optimum
        grouped = replace(optimum.finite, shifts=None)
        return ModificationAt(
            modification, grouped, optimum.ordinary, optimum.free, self.effects.values, optimum.projection, order=1
        )

    def scores(self, fit: FitState) -> Scores:
        """The rows' scores, with their parts in any modification, without which they wouldn't sum to zero."""
        if self.modification is None:
            return super().scores(fit)
        return RowScores(fit.rows, fit.linearized, fit.free, self._modification_slopes)

    @cached_property
    def _modification_slopes(self) -> Array:
        """(K, rows): the derivatives of the modification in each row's predictors."""
        assert self.modification is not None
        likelihood = self.optimum.likelihood
        is_finite = self.problem.coefficients.rows.collect(
            lambda block: np.broadcast_to(likelihood.divergence_rate(block)[0] == 0, len(block))
        )
        slopes = np.zeros((len(likelihood.family.parts), len(is_finite)))
        for (k,), slope in self.modified_here(self.modification).row_slopes.items():
            slopes[k, is_finite] = slope
        return slopes

    def leverage(self, fit: FitState) -> Leverage:
        return AbsorbedLeverage.of(fit, self.optimum)

    def row_variance(self, fit: FitState) -> RowVariance:
        return partial(
            absorbed_row_variance,
            super().row_variance(fit),
            self.effects.factors,
            self.system,
            self._effects_scale(fit),
        )

    def _effects_scale(self, fit: FitState) -> float:
        """What multiplies the effects' own variance. A sandwich can't estimate it, as their scores sum to zero."""
        if not fit.is_robust or fit.scale_is_estimated:
            return fit.scale
        df = fit.df_left if fit.options.correct else fit.df_resid
        return fit.pearson_chi2 / df if fit.pearson_chi2 is not None and df > 0 else np.nan

    @property
    def gradient_size(self) -> int:
        return self.effects.factors.size

    def variances(self, fit: FitState, in_free: Array, in_effects: Array) -> Array:
        if not in_effects.any():
            return super().variances(fit, in_free, in_effects)
        assert self.system is not None
        # The effects follow the coefficients, and have an error of their own besides.
        own = self.system.solve(np.ascontiguousarray(in_effects), [FOR_VARIANCES] * len(in_free))[1].diagonal()
        followed = super().variances(fit, in_free - in_effects @ self.slopes.T, in_effects)
        return np.asarray(followed + self._effects_scale(fit) * own)

    # New rows

    @known_or_computed
    def alias_effects(self) -> Array:
        return self.problem.alias_effects

    @known_or_computed
    def non_estimable_shift(self) -> Array:
        """(L,): effects that move just the rows whose sum of effects the data don't fix."""
        return random_shift(self.optimum.finite.levels)

    def non_estimable(self, fit: FitState, block: Block) -> Array:
        limit = fit.likelihood.limit
        aliases = fit.aliases
        codes = self.effects.factors.codes(block.groups)
        coefficients = np.vstack([limit.directions, aliases.null_directions, -aliases.null_directions])
        # A part that has vanished from the model adds a direction, in which the effects stand still.
        still = [np.zeros(self.effects.factors.size)] * (len(limit.directions) - len(self.effects.directions))
        effects = [*self.effects.directions, *still, *self.alias_effects, *-self.alias_effects]
        found = moved_both_ways(fit.design, block, coefficients, lambda some: by_row(codes, np.array(effects[some])))
        side = self.effects.side(codes)
        is_finite = fit.likelihood.divergence_rate(block)[0] == 0
        found[0] |= (np.abs(by_row(codes, self.non_estimable_shift)) > 1.0) & is_finite
        found[0] = np.where(side == 0, found[0], np.isnan(side))
        return found

    # Simulation

    def simulate_for_check(self, fit: FitState, rows: MemoryRows, rng: np.random.Generator) -> Array:
        if is_poisson(fit.family):
            return draw_given_totals(fit, rows, rng)
        return super().simulate_for_check(fit, rows, rng)

    def biases_checks(self, fit: FitState) -> bool:
        if is_poisson(fit.family):
            return False
        return has_short_levels(fit.family, self.optimum) or has_rough_effects(self.optimum, fit.nobs)

    def resampled_levels(self) -> dict[str, int]:
        """The levels of the largest factor, as repeated rows would overfit them."""
        factors = self.effects.factors
        return {factors.keys[0]: factors.sizes[0]}
