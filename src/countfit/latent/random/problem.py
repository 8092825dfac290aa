"""The problem of fitting a mixed model to some rows: its starts, and the highest maximum from them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace

import numpy as np

from countfit.errors import ConvergenceError
from countfit.latent.base import PROPAGATION
from countfit.latent.random.covariance_factors import CovarianceFactors
from countfit.latent.random.effects import RandomEffects
from countfit.latent.random.marginal import Integral, MarginalLikelihood
from countfit.latent.random.modes import GroupedBlock, Integrand
from countfit.latent.random.newton_run import FlatPeak, MixedNewtonRun, MixedOptimum, Position
from countfit.latent.random.sparse_series import RunawaySeries
from countfit.latent.random.starts import first_prior, with_likeliest_correlations, with_suited_variances
from countfit.latent.random.tolerances import NULL_FACTOR
from countfit.numerics.allocation import keeping_all_memory
from countfit.numerics.types import Array
from countfit.solver import starts
from countfit.solver.accumulate import Sums
from countfit.solver.likelihood import Likelihood
from countfit.solver.problem import Problem
from countfit.solver.profile_bound import AboutMaximum, QuasiNewton
from countfit.solver.subspace import Subspace

FIRST_DEVIATION = 0.5
# A start has no standardized effect beyond this, however far its variance was shrunk.
LARGEST_MODE = 8.0
# The modes behind a starting variance are found to this step in a predictor.
ROUGH_MODE = 0.2
# The arrays of more rows than this outgrow what the allocator keeps by itself.
MANY_ROWS = 100_000
# The points, by the number of random columns, for a fit that Laplace's approximation has failed.
RESCUE_POINTS = (15, 9, 5)


@dataclass(frozen=True, eq=False)
class MixedProblem:
    """A `Problem` for the `fixed` coefficients, with the rows' groups and the covariances to choose from.

    `points` is the number of quadrature points, 1 being Laplace's approximation. With `may_switch`, a finer one takes
    over where that has no maximum. Where it `is_refined`, Laplace's maximum is no guide to this one.
    """

    fixed: Problem
    grouped: GroupedBlock
    points: int
    covariance_factors: CovarianceFactors
    may_switch: bool = False
    is_refined: bool = False

    @classmethod
    def prepare(cls, fixed: Problem, grouped: GroupedBlock, points: int) -> "MixedProblem":
        return cls(fixed, grouped, points, CovarianceFactors.whole(grouped.structure))

    @np.errstate(all="ignore")
    def solve(
        self, subspace: Subspace | None, start: Array | None, explore: bool, near: RandomEffects | None = None
    ) -> MixedOptimum:
        """The supremum of the marginal likelihood. A `start` takes its effects from `near`, if that is given."""
        subspace = self.fixed.subspace if subspace is None else subspace
        with self.holding_memory():
            try:
                return self.fixed.highest(self._maxima(subspace, start, explore, near))
            except (FlatPeak, RunawaySeries) as failure:
                if not self.may_switch or (rescued := self._rescued(subspace, failure)) is None:
                    raise
                return rescued

    def holding_memory(self) -> AbstractContextManager[None]:
        """A context for work on all the rows, in which a large fit doesn't fault its arrays in again and again."""
        return keeping_all_memory() if self.grouped.z_matrix.rows > MANY_ROWS else nullcontext()

    def _maxima(
        self, subspace: Subspace, start: Array | None, explore: bool, near: RandomEffects | None
    ) -> list[MixedOptimum]:
        """The maximum from the first start that has one, or to `explore` a mixture, those from all the starts."""
        likelihood = self.fixed.likelihood_on(subspace)
        run = MixedNewtonRun(
            self.fixed.rows, self.grouped, self.fixed.scales, subspace, self.covariance_factors, self.fixed.penalty
        )
        tries_all = explore and self.fixed.family.multimodal
        found: list[MixedOptimum] = []
        if start is not None:
            given = self.with_effects(likelihood, start) if near is None else self.warm_start(likelihood, start, near)
            with suppress(ConvergenceError):
                found.append(self._from(run, given))
        failures = []
        cold_starts = self._cold(likelihood)
        while (tries_all or not found) and (position := next(cold_starts, None)):
            try:
                found.append(self._from(run, position))
            except ConvergenceError as error:
                failures.append(error)
        if not found:
            raise failures[0]
        return found

    def _rescued(self, subspace: Subspace, failure: ConvergenceError) -> MixedOptimum | None:
        """The maximum under a finer approximation than Laplace's, which has none; None if no other serves."""
        structure = self.grouped.structure
        columns = len(structure.names)
        if isinstance(failure, FlatPeak) and structure.takes_quadrature and columns <= len(RESCUE_POINTS):
            return replace(self, points=RESCUE_POINTS[columns - 1], may_switch=False).solve(subspace, None, False)
        if isinstance(failure, RunawaySeries) and self.takes_propagation:
            with suppress(ConvergenceError):
                return replace(self, points=PROPAGATION, may_switch=False).solve(subspace, None, False)
        return None

    @property
    def takes_propagation(self) -> bool:
        """Whether a row's log-likelihood is a sum over the predictors that have effects, so that each has a site."""
        return len(self.grouped.structure.predictors) == 1 or self.fixed.family.zeros_skip_counts

    def integral(self, optimum: MixedOptimum) -> Integral:
        """The integral over the effects at this maximum, with its scores."""
        found = self.integral_or_none(optimum)
        assert found is not None
        return found

    def integral_or_none(self, optimum: MixedOptimum) -> Integral | None:
        """The `integral` at the maximum of another approximation, where this one may have no value."""
        return self._marginal(optimum).integral(optimum.x)

    def about(self, optimum: MixedOptimum) -> AboutMaximum:
        """The marginal likelihood near this maximum, at which no variance is zero."""
        marginal = self._marginal(optimum)

        def sums_at(move: Array) -> Sums | None:
            x = optimum.x + move
            found = marginal.integral(x, optimum.modes_after(move))
            return None if found is None else Sums(*marginal.penalized(found, x), optimum.joint)

        return QuasiNewton(sums_at, optimum.joint)

    def _marginal(self, optimum: MixedOptimum) -> MarginalLikelihood:
        grouped = replace(self.grouped, non_adaptive=optimum.non_adaptive)
        likelihood = optimum.likelihood.without_effects
        factors = optimum.covariance_factors
        return MarginalLikelihood(grouped, likelihood, factors, self.points, np.zeros(0), optimum.effects.modes)

    def _from(self, run: MixedNewtonRun, position: Position) -> MixedOptimum:
        """The maximum from one start, by way of Laplace's approximation if quadrature is asked for."""
        if self.points > 1 and not self.is_refined:
            with suppress(ConvergenceError):
                position = run.near_maximum(position)
        return run.optimum(position, self.points)

    def warm_start(self, likelihood: Likelihood, free: Array, near: RandomEffects) -> Position:
        """The start at these coefficients, with the variances and the effects of a nearby fit."""
        coordinates = self.covariance_factors.start(near.root, near.prior)
        inverse = np.linalg.pinv(self.covariance_factors.at(coordinates), NULL_FACTOR)
        u = np.clip(near.structure.apply(inverse, near.values), -LARGEST_MODE, LARGEST_MODE)
        return Position(likelihood, free, coordinates, u)

    def _cold(self, likelihood: Likelihood) -> Iterator[Position]:
        """Yield the start from the fit without random effects, and then that from constant predictors."""
        with suppress(ConvergenceError):
            fixed = self.fixed.solve(likelihood.subspace)
            # Separation in one predictor holds whatever the effects. Other limits, such as alpha = 0, may not.
            if not fixed.likelihood.limit or len(self.fixed.family.parts) == 1:
                yield self.with_effects(fixed.likelihood, fixed.free)
        yield self.with_effects(
            likelihood, starts.constant_start(self.fixed.scales.scaling_sample, likelihood, self.fixed.levels)
        )

    def with_effects(self, likelihood: Likelihood, free: Array) -> Position:
        """The start at these coefficients, with variances and modes to suit them."""
        structure = self.grouped.structure
        deviations = np.full(len(structure.names), FIRST_DEVIATION)
        u = np.zeros(structure.size)
        matrices = likelihood.subspace.extend(self.grouped.block)
        integrand = Integrand(self.grouped, likelihood, matrices, free, np.diag(deviations), first_prior(structure))
        for attempt in range(2):
            if (mode := integrand.mode(u, ROUGH_MODE)) is None:
                break
            if structure.series and attempt:
                integrand, u = with_likeliest_correlations(mode)
            else:
                integrand, u = with_suited_variances(integrand, mode.u + mode.step, mode.factor)
        return Position(likelihood, free, self.covariance_factors.start(integrand.root, integrand.prior), u)
