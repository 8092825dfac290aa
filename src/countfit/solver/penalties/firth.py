"""Firth's (1993) penalty: half the log-determinant of the expected information, for any family that has one."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.errors import ConvergenceError, OptionError
from countfit.families import Family
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver import starts, statistics
from countfit.solver.accumulate import Sums, accumulate
from countfit.solver.leverage import covariance_by_row
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import FiniteMaximum, maximize
from countfit.solver.newton_run import Optimum
from countfit.solver.penalties.base import Penalty
from countfit.solver.problem import Problem
from countfit.solver.rough_maxima import candidates
from countfit.solver.subspace import Subspace
from countfit.solver.tolerances import DIFFERENCE_STEP

# The penalty's curvature is only learned along the way, so the last step is less exact than Newton's.
STRICTNESS = 100.0
# BFGS ignores a step along which the curvature was below this share of what it predicted.
LEAST_CURVATURE_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Firth(Penalty):
    """Firth's (1993) bias-reducing penalty, times `weight`.

    Under a hypothesis the penalty is still the whole model's, so that penalized likelihoods can be compared.
    An optimum's `information` is the expected one, without the penalty.
    """

    label = "Firth's penalty"
    information = "the expected information, without Firth's penalty"
    weight: float = 1.0

    def prepare(self, rows: Rows, family: Family) -> tuple[Problem, Self]:
        """The problem without a penalty, and this penalty weighted by the scale if the family estimates one."""
        if family.parts[0].bounded:
            raise OptionError(
                f"Under the {family.link.name} link the mean can reach its limit, where Firth's penalty has no "
                f"bound. Use the {family.links[0]} link, or leave out the penalty."
            )
        problem = Problem.prepare(rows, family)
        if not family.free_scale:
            return problem, replace(self, weight=1.0)
        # The likelihood is computed at a scale of one, so the penalty is multiplied by the scale instead.
        optimum = problem.solve()
        with np.errstate(all="ignore"):
            return problem, replace(self, weight=statistics.mean_deviance(rows, optimum.likelihood, optimum.free))

    @np.errstate(all="ignore")
    def solve(
        self, problem: Problem, subspace: Subspace | None, start: Array | None, scoring: bool, explore: bool
    ) -> Optimum:
        """The highest penalized maximum, from the warm start and, with `explore`, from the family's own."""
        likelihood = problem.likelihood_on(problem.subspace if subspace is None else subspace)
        found = [] if start is None else self._maxima(problem, likelihood, [start])
        # The penalty isn't concave, so that a small sample can have several maxima in any family.
        if not found or explore:
            constant = starts.constant_start(problem.scales.scaling_sample, likelihood, problem.levels)
            points = candidates(problem.subsamples, likelihood, constant, problem.scales)
            found += self._maxima(problem, likelihood, points)
        if not found:
            raise ConvergenceError(
                f"The penalized {problem.family.name} fit didn't converge. The data may say too little about a term "
                "or a part of the model; take it out, or use a simpler family."
            )
        return max(found, key=lambda optimum: optimum.value)

    def _maxima(self, problem: Problem, likelihood: Likelihood, points: list[Array]) -> list[Optimum]:
        """The penalized maxima from those of these starts that converge."""
        scaling = problem.scales.scaling(likelihood)
        scaling = replace(scaling, sensitivity=scaling.sensitivity * STRICTNESS)
        found = []
        for start in points:
            objective = _Penalized(problem.rows, likelihood, problem.subspace, self.weight)
            try:
                _, last, visits = maximize(FiniteMaximum(objective, likelihood.subspace, start, scaling))
            except ConvergenceError:
                continue
            value, _, information = objective.exact(last.free)
            found.append(Optimum(likelihood, last.free, value, information, visits, objective.penalty))
        return found


class _Penalized:
    """The objective over `likelihood.subspace`, which lies in `whole`.

    Its information is the expected one, plus a correction that BFGS learns from the gradients seen so far.
    """

    def __init__(self, rows: Rows, likelihood: Likelihood, whole: Subspace, weight: float) -> None:
        self.rows = rows
        self.likelihood = likelihood
        self.whole = whole
        self.weight = weight
        size = len(likelihood.subspace)
        directions = likelihood.subspace.direction(np.eye(size))
        self.into_whole = np.array([whole.coordinates(whole.origin + each) for each in directions])
        self.into_whole = self.into_whole.reshape(size, len(whole))
        self.correction = np.zeros((size, size))
        self.penalty = 0.0
        self.last: tuple[Array, Array] | None = None

    def __call__(self, free: Array) -> Sums:
        """The penalized value and gradient, with the quasi-Newton information."""
        value, gradient, information = self.exact(free)
        if not np.isfinite(value + gradient.sum()):
            return Sums(-np.inf, gradient, information)
        curvature = information + self.correction
        if linear.cholesky(curvature) is None:
            curvature = information
        if self.last is not None:
            updated = linear.bfgs_update(curvature, free - self.last[0], self.last[1] - gradient, LEAST_CURVATURE_SHARE)
            curvature = curvature if updated is None else updated
        self.last = (free, gradient)
        self.correction = curvature - information
        return Sums(value, gradient, curvature)

    def exact(self, free: Array) -> Sums:
        """The penalized value and gradient, with the expected information. That takes one pass, and the gradient
        another.
        """
        family = self.likelihood.family
        whole = self.whole
        at = whole.coordinates(self.likelihood.subspace.point(free))
        information = accumulate(self.rows, whole, at, lambda block, eta: family.fisher(block.outcome, eta)).information
        own = self.into_whole @ information @ self.into_whole.T
        if (factor := linear.cholesky(information)) is None:
            return Sums(-np.inf, np.zeros(len(free)), own)
        self.penalty = self.weight * float(np.log(factor.diagonal()).sum())
        terms = partial(_adjusted_terms, family, whole, whole.spread(self.weight * linear.inverse(factor)))
        value, gradient, _ = accumulate(self.rows, whole, at, terms, order=1)
        return Sums(value + self.penalty, self.into_whole @ gradient, own)


def _adjusted_terms(
    family: Family, subspace: Subspace, inverse: dict[tuple[int, int], Array], block: Block, eta: list[PerRow]
) -> Jet:
    """The row's log-likelihood, and its score plus half the trace of (inverse information) (its slope in eta)."""
    obs = block.outcome
    matrices = subspace.extend(block)
    jet = family.derivatives(obs, eta, 1)
    spreads = {(k, j): covariance_by_row(matrices[k], matrices[j], part) for (k, j), part in inverse.items()}
    for k, part in enumerate(family.parts):
        step = DIFFERENCE_STEP * (np.abs(eta[k]) if part.link.has_units else 1.0)
        below, above = (family.fisher(obs, [*eta[:k], eta[k] + side * step, *eta[k + 1 :]]) for side in (-1, 1))
        trace = sum((1 + (i != j)) * spreads[i, j] * (below[i, j] - above[i, j]) for i, j in above)
        jet[(k,)] = jet[(k,)] + trace / (4 * step)
    return jet
