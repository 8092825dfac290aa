"""Firth's penalty: half the log-determinant of the expected information, for any family that has one."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.engine import newton, starts
from countfit.engine.accumulate import Sums, accumulate
from countfit.engine.basis import Basis
from countfit.engine.climb import Optimum
from countfit.engine.problem import Likelihood
from countfit.engine.solve import Solver
from countfit.errors import ConvergenceError, OptionError
from countfit.families import Family
from countfit.model import statistics
from countfit.model.leverage import covariance_by_row
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

DIFFERENCE_STEP = 1e-4
# The penalty's curvature is only learned along the way, so the last step is less exact than Newton's.
STRICTNESS = 100.0


@dataclass(frozen=True, eq=False)
class FirthSolver(Solver):
    """Under a hypothesis the penalty is still the whole model's, so that penalized likelihoods can be compared.

    An optimum's `value` includes its `penalty`, and its `information` is the expected one, without the penalty.
    """

    @property
    def unpenalized(self) -> Solver:
        return self.plain

    @np.errstate(all="ignore")
    def solve(
        self, basis: Basis | None = None, start: Array | None = None, scoring: bool = False, explore: bool = True
    ) -> Optimum:
        if self.family.parts[0].bounded:
            raise OptionError(
                f"Under the {self.family.link.name} link the mean can reach its limit, where Firth's penalty has no "
                f"bound. Use the {self.family.links[0]} link, or leave out the penalty."
            )
        basis = self.basis if basis is None else basis
        likelihood = self.likelihood_on(basis)
        found = [] if start is None else self._maxima(likelihood, [start])
        # The penalty isn't concave, so that a small sample can have several maxima in any family.
        if not found or explore:
            flat = starts.flat_start(self.scales.glance, likelihood, self.levels)
            found += self._maxima(likelihood, starts.candidates(self.chain, likelihood, flat, self.scales))
        if not found:
            raise ConvergenceError(
                f"The penalized {self.family.name} fit didn't converge. The data may say too little about a term or "
                "a part of the model; take it out, or use a simpler family."
            )
        return max(found, key=lambda optimum: optimum.value)

    def _maxima(self, likelihood: Likelihood, points: list[Array]) -> list[Optimum]:
        gauge = self.scales.gauge(likelihood)
        gauge = replace(gauge, reach=gauge.reach * STRICTNESS)
        found = []
        for z in points:
            objective = _Penalized(self.rows, likelihood, self.basis, self._weight)
            try:
                z = newton.maximize(objective, z, gauge).z
            except ConvergenceError:
                continue
            value, _, information = objective.exact(z)
            found.append(Optimum(likelihood, z, value, information, objective.passes - 1, objective.penalty))
        return found

    @cached_property
    def _weight(self) -> float:
        """A likelihood that is computed at a scale of one must be met by a penalty that is times the scale."""
        if not self.family.free_scale:
            return 1.0
        optimum = self.unpenalized.solve()
        return statistics.mean_deviance(self.rows, optimum.likelihood, optimum.z)


class _Penalized:
    """The objective over `likelihood.basis`, which lies in `whole`.

    Its information is the expected one, plus a correction that BFGS learns from the gradients seen so far.
    """

    def __init__(self, rows: Rows, likelihood: Likelihood, whole: Basis, weight: float) -> None:
        self.rows = rows
        self.likelihood = likelihood
        self.whole = whole
        self.weight = weight
        size = len(likelihood.basis)
        directions = likelihood.basis.direction(np.eye(size))
        self.into_whole = np.array([whole.coordinates(whole.origin + each) for each in directions])
        self.into_whole = self.into_whole.reshape(size, len(whole))
        self.correction = np.zeros((size, size))
        self.penalty = 0.0
        self.passes = 0
        self.last: tuple[Array, Array] | None = None

    def __call__(self, z: Array) -> Sums:
        value, gradient, information = self.exact(z)
        if not np.isfinite(value + gradient.sum()):
            return Sums(-np.inf, gradient, information)
        curvature = information + self.correction
        if linear.cholesky(curvature) is None:
            curvature = information
        if self.last is not None:
            updated = linear.bfgs_update(curvature, z - self.last[0], self.last[1] - gradient, 0.05)
            curvature = curvature if updated is None else updated
        self.last = (z, gradient)
        self.correction = curvature - information
        return Sums(value, gradient, curvature)

    def exact(self, z: Array) -> Sums:
        """With the expected information. It takes two passes: one for that, and one for the gradient."""
        family = self.likelihood.family
        whole = self.whole
        at = whole.coordinates(self.likelihood.basis.point(z))
        self.passes += 1
        information = accumulate(self.rows, whole, at, lambda block, eta: family.fisher(block.outcome, eta)).information
        own = self.into_whole @ information @ self.into_whole.T
        if (factor := linear.cholesky(information)) is None:
            return Sums(-np.inf, np.zeros(len(z)), own)
        self.penalty = self.weight * float(np.log(factor.diagonal()).sum())
        terms = partial(_adjusted_terms, family, whole, whole.spread(self.weight * linear.inverse(factor)))
        value, gradient, _ = accumulate(self.rows, whole, at, terms, order=1)
        return Sums(value + self.penalty, self.into_whole @ gradient, own)


def _adjusted_terms(
    family: Family, basis: Basis, inverse: dict[tuple[int, int], Array], block: Block, eta: list[PerRow]
) -> Jet:
    """The row's log-likelihood, and its score plus half the trace of (inverse information) (its slope in eta)."""
    obs = block.outcome
    matrices = basis.extend(block)
    jet = family.derivatives(obs, eta, 1)
    spreads = {(k, j): covariance_by_row(matrices[k], matrices[j], part) for (k, j), part in inverse.items()}
    for k, part in enumerate(family.parts):
        step = DIFFERENCE_STEP * (np.abs(eta[k]) if part.link.has_units else 1.0)
        below, above = (family.fisher(obs, [*eta[:k], eta[k] + side * step, *eta[k + 1 :]]) for side in (-1, 1))
        trace = sum((1 + (i != j)) * spreads[i, j] * (below[i, j] - above[i, j]) for i, j in above)
        jet[(k,)] = jet[(k,)] + trace / (4 * step)
    return jet
