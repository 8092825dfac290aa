"""Quick routes to likelihood ratios and bootstrap refits, from a maximum.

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
from countfit.solver import newton
from countfit.solver.constrained import start_under
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import run_until
from countfit.solver.newton_run import Optimum
from countfit.solver.problem import Problem
from countfit.solver.rough_maxima import candidates
from countfit.solver.stopping import AccurateRatio, OrdinaryMaximum, SmallStep

# Beyond this many times the scale, the solver's values have lost the digits that a difference needs.
LARGEST_VALUE = 1e8
# The error that is allowed in a chi-square statistic.
ACCURACY = 1e-8
# The same as a share of a large statistic; and of one from which another, nearly as large, may be subtracted.
SHARE_ALONE = 1e-7
SHARE_IN_DIFFERENCE = 2e-11
# A sample shows a departure from the quadratic only over a move whose chi-square is this many times its noise.
CLEAR_MOVE = 2.0
# A fit to the sample is only a start, so it stops at a step of this size.
SAMPLE_STEP = 0.02
# A resample whose information is this many times worse conditioned than the fit's says nothing of some direction.
WORSE_CONDITION = 1e4
# Maxima whose values of minus twice the log-likelihood are this close are the same one.
SAME_MAXIMUM = 1e-5


@dataclass(frozen=True, eq=False)
class LikelihoodSurface:
    """A fit's log-likelihood about its maximum. `inverse` is the inverse of the observed information there."""

    estimate: FittedModel
    rows: Rows
    problem: Problem
    optimum: Optimum
    inverse: Array

    @classmethod
    def of(cls, estimate: FittedModel) -> Self | None:
        """The fit's surface. It is None unless the maximum is off every boundary, and of a plain sum over the rows."""
        problem = estimate.problem
        optimum = estimate.optimum
        if estimate.has_latent_effects or estimate.likelihood.active_tolerance or estimate.penalty:
            return None
        factor = linear.cholesky(optimum.information)
        if factor is None or not abs(optimum.value) < LARGEST_VALUE * estimate.scale:
            return None
        return cls(estimate, problem.rows, problem, optimum, linear.inverse(factor))

    @np.errstate(all="ignore")
    def drop(self, contrast_matrix: Array, targets: Array, alone: bool) -> float | None:
        """The rise in minus twice the log-likelihood under a hypothesis.

        It converges sooner than the estimates behind it do. `alone` says that no other will be taken from it.
        """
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
            scaling = problem.scales.scaling(likelihood)
            free = subspace.coordinates(start + self._departure(likelihood, scaling, inner, targets))
            rule = AccurateRatio(self.optimum.value, ACCURACY * estimate.scale, share)
            last = run_until(rule, newton.iterates(objective, free, scaling)).accepted
        return None if last is None else rule.statistic(last)

    def _departure(
        self, likelihood: Likelihood, scaling: newton.StepScaling, contrast_matrix: Array, targets: Array
    ) -> Array | float:
        """The step from the quadratic's restricted maximum to the likelihood's, as a sample of the rows shows it.

        The sample's own error is in both, and so cancels. This saves a pass or two over all the rows.
        """
        if (found := self._on_sample) is None:
            return 0.0
        sample, optimum = found
        predicted = start_under(optimum, contrast_matrix, targets)
        subspace = likelihood.subspace
        if predicted is None:
            return 0.0
        move = optimum.likelihood.subspace.coordinates(predicted) - optimum.free
        if not move @ optimum.information @ move > CLEAR_MOVE * len(move) * self.estimate.scale:
            return 0.0
        steps = newton.iterates(partial(likelihood.evaluate, sample), subspace.coordinates(predicted), scaling)
        last = run_until(SmallStep(SAMPLE_STEP), steps).accepted
        return 0.0 if last is None else subspace.point(last.free + last.step) - predicted

    @cached_property
    def _on_sample(self) -> tuple[Rows, Optimum] | None:
        """The largest sample of the rows, with the maximum of its quadratic about the estimates."""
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
        if likelihood.family.multimodal or likelihood.has_limit:
            return None
        with blas_held(rows):
            steps = newton.iterates(partial(likelihood.evaluate, rows), self.optimum.free, self._scaling)
            last = run_until(OrdinaryMaximum(), steps).accepted
            if last is None or last.factor is None:
                return None
            # A direction that the resample says nothing of has a curvature of mere rounding.
            condition = linear.condition_estimate(last.factor, self.optimum.information.diagonal())
            if condition > WORSE_CONDITION * self._condition:
                return None
            return self.estimate.design.to_user(likelihood.subspace.point(last.free + last.step))

    @cached_property
    @np.errstate(all="ignore")
    def drop_to_next_maximum(self) -> float:
        """The least rise in minus twice the log-likelihood at another maximum that the family's starts lead to."""
        problem = self.problem
        gaps = [np.inf]
        likelihood = problem.likelihood_on(problem.subspace)
        with blas_held(self.rows):
            for start in candidates(problem.subsamples, likelihood, problem.constant_start(likelihood), problem.scales):
                with suppress(ConvergenceError):
                    gaps.append(2 * (self.optimum.value - problem.solve(start=start, explore=False).value))
        return min(gap for gap in gaps if abs(gap) > SAME_MAXIMUM)

    @cached_property
    def _scaling(self) -> newton.StepScaling:
        return self.problem.scales.scaling(self.estimate.likelihood)

    @cached_property
    def _condition(self) -> float:
        """The largest variance inflation factor, which estimates the condition number of the fit's information."""
        return float((self.inverse.diagonal() * self.optimum.information.diagonal()).max(initial=1.0))
