"""Short cuts over the log-likelihood near an ordinary maximum.

Each gives up, with None, at any sign of a limit or a boundary, and the caller then refits in full.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from countfit.design.rows import Rows, blas_held
from countfit.errors import ConvergenceError
from countfit.model.fitted import FittedModel
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver import newton, starts
from countfit.solver.constrained import start_under
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import run_until
from countfit.solver.newton_run import Optimum
from countfit.solver.problem import Problem
from countfit.solver.stopping import AccurateRatio, OrdinaryMaximum, SmallStep

MOST_STEPS = 12
# Beyond this many times the scale, the solver's values have lost the digits that a difference needs.
LARGEST_VALUE = 1e8
# The error that is allowed in a chi-square statistic.
ACCURACY = 1e-8
# The same as a share of a large statistic; and of one from which another, nearly as large, may be subtracted.
SHARE_ALONE = 1e-7
SHARE_IN_DIFFERENCE = 2e-11
# A sample shows how the likelihood bends only over a move whose chi-square is this many times its noise.
CLEAR_MOVE = 2.0


@dataclass(frozen=True, eq=False)
class LikelihoodSurface:
    estimate: FittedModel
    rows: Rows
    problem: Problem
    optimum: Optimum
    inverse: Array

    @classmethod
    def of(cls, estimate: FittedModel) -> Self | None:
        """None unless the maximum is an ordinary one, of a plain sum over the rows."""
        problem = estimate.problem
        optimum = estimate.optimum
        if estimate.has_latent_effects or not estimate.is_interior or estimate.penalty:
            return None
        factor = linear.cholesky(optimum.information)
        if factor is None or not abs(optimum.value) < LARGEST_VALUE * estimate.scale:
            return None
        return cls(estimate, problem.rows, problem, optimum, linear.inverse(factor))

    @np.errstate(all="ignore")
    def drop(self, contrast_matrix: Array, targets: Array, alone: bool) -> float | None:
        """The rise in `misfit` under the hypothesis. A value converges sooner than the estimates behind it do."""
        share = SHARE_ALONE if alone else SHARE_IN_DIFFERENCE
        estimate = self.estimate
        problem = self.problem
        inner = estimate.design.from_user(contrast_matrix)
        if estimate.family.multimodal or (start := start_under(self.optimum, inner, targets)) is None:
            return None
        with blas_held(self.rows):
            subspace = problem.subspace.restricted(inner, targets, problem.sensitivity)
            likelihood = replace(estimate.likelihood, subspace=subspace)
            objective = partial(likelihood.evaluate, self.rows)
            gauge = problem.scales.scaling(likelihood)
            free = subspace.coordinates(start + self._bend(likelihood, gauge, inner, targets))
            rule = AccurateRatio(self.optimum.value, ACCURACY * estimate.scale, share)
            last = run_until(rule, newton.iterates(objective, free, gauge)).accepted
        return None if last is None else rule.statistic(last)

    def _bend(
        self, likelihood: Likelihood, gauge: newton.StepScaling, contrast_matrix: Array, targets: Array
    ) -> Array | float:
        """How far the restricted maximum lies from the quadratic's, as a sample of the rows shows it.

        The sample's own error is in both, and so cancels. This saves a pass or two over all the rows.
        """
        if (found := self._on_sample) is None:
            return 0.0
        sample, peak = found
        foreseen = start_under(peak, contrast_matrix, targets)
        subspace = likelihood.subspace
        if foreseen is None:
            return 0.0
        move = peak.likelihood.subspace.coordinates(foreseen) - peak.free
        if not move @ peak.information @ move > CLEAR_MOVE * len(move) * self.estimate.scale:
            return 0.0
        steps = newton.iterates(partial(likelihood.evaluate, sample), subspace.coordinates(foreseen), gauge)
        last = run_until(SmallStep(0.02), steps).accepted
        return 0.0 if last is None else subspace.point(last.free + last.step) - foreseen

    @cached_property
    def _on_sample(self) -> tuple[Rows, Optimum] | None:
        """The largest sample, with the peak of its quadratic about the estimates."""
        if len(self.problem.subsamples) == 1 or self.estimate.likelihood.bounds:
            return None
        sample = self.problem.subsamples[-2]
        optimum = self.optimum
        _, gradient, information = optimum.likelihood.evaluate(sample, optimum.free)
        if (factor := linear.cholesky(information)) is None:
            return None
        return sample, replace(optimum, free=optimum.free + linear.solve(factor, gradient), information=information)

    @np.errstate(all="ignore")
    def maximum(self, rows: Rows) -> Array | None:
        """The user's coefficients on a resample of the rows."""
        likelihood = self.estimate.likelihood
        if likelihood.family.multimodal:
            return None
        with blas_held(rows):
            steps = newton.iterates(partial(likelihood.evaluate, rows), self.optimum.free, self._scaling)
            last = run_until(OrdinaryMaximum(), steps).accepted
            if last is None or last.factor is None:
                return None
            # A direction that the resample says nothing of has a curvature of mere rounding.
            if linear.condition_estimate(last.factor, self.optimum.information.diagonal()) > 1e4 * self._amplification:
                return None
            return self.estimate.design.to_user(likelihood.subspace.point(last.free + last.step))

    @cached_property
    @np.errstate(all="ignore")
    def gap_to_rival(self) -> float:
        """The least rise in `misfit` at another maximum that the family's starts lead to."""
        problem = self.problem
        gaps = [np.inf]
        likelihood = replace(self.estimate.likelihood, subspace=problem.subspace)
        with blas_held(self.rows):
            for start in starts.candidates(
                problem.subsamples, likelihood, problem.constant_start(likelihood), problem.scales
            ):
                with suppress(ConvergenceError):
                    gaps.append(2 * (self.optimum.value - problem.solve(start=start, explore=False).value))
        return min(gap for gap in gaps if abs(gap) > 1e-5)

    @cached_property
    def _scaling(self) -> newton.StepScaling:
        return self.problem.scales.scaling(self.estimate.likelihood)

    @cached_property
    def _amplification(self) -> float:
        return float((self.inverse.diagonal() * self.optimum.information.diagonal()).max(initial=1.0))

    @np.errstate(all="ignore")
    def bound(self, functional: Array, side: int, drop: float) -> float | None:
        """The furthest that a function of the coefficients gets, on this side, for this rise in `misfit`.

        As in Venzon and Moolgavkar's method, each step goes to that point of the local quadratic.
        """
        likelihood = self.estimate.likelihood
        inner = self.estimate.design.from_user(functional)
        slopes = likelihood.subspace.to_free(inner)
        target = self.optimum.value - drop / 2
        along = self.inverse @ slopes
        free = self.optimum.free + side * np.sqrt(drop / (slopes @ along)) * along
        with blas_held(self.rows):
            for _ in range(MOST_STEPS):
                value, gradient, information = likelihood.evaluate(self.rows, free)
                if (factor := linear.cholesky(information)) is None:
                    return None
                uphill = linear.solve(factor, gradient)
                along = linear.solve(factor, slopes)
                room = 2 * (value - target) + gradient @ uphill
                if not 0 < room < np.inf:
                    return None
                step = uphill + side * np.sqrt(room / (slopes @ along)) * along
                free = free + step
                if step @ information @ step < ACCURACY * drop:
                    return float(inner @ likelihood.subspace.point(free))
        return None
