"""The marginal likelihood as a function of x: the free coefficients, and then the covariance factor's coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from countfit.design.matrix import Matrix
from countfit.latent.base import PROPAGATION
from countfit.latent.random.covariance_factors import CovarianceFactors
from countfit.latent.random.laplace import Laplace
from countfit.latent.random.modes import GroupedBlock, Integrand
from countfit.latent.random.partial_quadrature import PartialQuadrature
from countfit.latent.random.propagation import Propagation
from countfit.latent.random.quadrature import Quadrature
from countfit.latent.random.vanishing_scale import scale_barrier
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver.accumulate import Sums
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton import rounding
from countfit.solver.objective import PenaltyTerms

Integral: TypeAlias = Laplace | Quadrature | PartialQuadrature | Propagation

# Within this distance of the last exact Hessian, in the predictors, the gradients keep it up to date.
NEARBY = 0.3
MOST_UPDATES = 5


@dataclass(eq=False)
class MarginalLikelihood:
    """The objective of a mixed model: called with x, it returns the value, the gradient and the information.

    It remembers the highest point so far, and starts each search for the modes from there. `u` are the modes to start
    from, and `sensitivity` is as in `StepScaling`. Any `penalty` on the coefficients is added.
    """

    grouped: GroupedBlock
    likelihood: Likelihood
    covariance_factors: CovarianceFactors
    points: int
    sensitivity: Array
    u: Array
    penalty: PenaltyTerms | None = None
    x: Array = field(init=False)
    sums: Sums = field(init=False)
    motion: Array = field(init=False)
    best: Integral | None = None
    updates: int = 0

    def __call__(self, x: Array) -> Sums:
        """The sums at x. The information is exact, or updated by BFGS near the last exact one."""
        found = self.integral(x)
        if found is None or not np.isfinite(found.gain + found.gradient.sum()):
            return Sums(-np.inf, np.zeros(len(x)), np.eye(len(x)))
        value, gradient = self.penalized(found, x)
        if self.best is not None and value < self.sums.value - rounding(value):
            return Sums(value, gradient, self.sums.information)
        information = None
        if self.best is not None:
            information = self._updated(x - self.x, self.sums.gradient - gradient)
        elif self.points != 1 and self.penalty is None:
            # Laplace's is far quicker, and near enough for a first step.
            information, self.motion = Laplace(found.mode, self.covariance_factors.directions).curvature()
            information = None if linear.cholesky(information) is None else information
        self.best = found
        self.x = x
        self.u = found.mode.u + found.mode.step
        self.updates = self.updates + 1
        self.sums = Sums(value, gradient, np.zeros(0) if information is None else information)
        return self.refreshed() if information is None else self.sums

    def penalized(self, found: Integral, x: Array) -> tuple[float, Array]:
        """The value and the gradient of this integral at x, with the penalties."""
        subspace = self.likelihood.subspace
        count = len(subspace)
        strength, centre = self.covariance_factors.ridge
        distance = x[count:] - centre
        value = found.mode.value + found.gain - np.dot(strength * distance, distance) / 2
        gradient = found.gradient - np.concatenate([np.zeros(count), strength * distance])
        for penalty in self._penalties:
            added = penalty.at(subspace.point(x[:count]))
            value += added.value
            gradient[:count] += subspace.to_free(added.gradient)
        return value, gradient

    def refreshed(self) -> Sums:
        """The sums at the highest point, with the exact information."""
        assert self.best is not None
        if self.updates:
            takes_laplace = self.grouped.nearly_normal and self.points != 1
            source = Laplace(self.best.mode, self.covariance_factors.directions) if takes_laplace else self.best
            information, self.motion = source.curvature()
            count = len(self.likelihood.subspace)
            information[count:, count:] += np.diag(self.covariance_factors.ridge[0])
            for penalty in self._penalties:
                subspace = self.likelihood.subspace
                added = penalty.at(subspace.point(self.x[:count])).information
                information[:count, :count] += subspace.to_free(subspace.to_free(added).T)
            self.sums = self.sums._replace(information=information)
            self.updates = 0
        return self.sums

    def integrand(self, x: Array) -> Integrand:
        count = len(self.likelihood.subspace)
        root = self.covariance_factors.at(x[count:])
        prior = self.covariance_factors.prior_at(x[count:])
        return Integrand(self.grouped, self.likelihood, self._matrices, x[:count], root, prior)

    def integral(self, x: Array, u: Array | None = None) -> Integral | None:
        """The integral over the effects at x; None if they have no mode. The search for that starts at any `u`."""
        integrand = self.integrand(x)
        mode = integrand.mode(self.modes_near(x) if u is None else u) or integrand.mode(np.zeros(len(self.u)))
        if mode is None:
            return None
        directions = self.covariance_factors.directions
        if self.points == 1:
            return Laplace(mode, directions)
        if self.points == PROPAGATION:
            return Propagation.at(mode, directions, self.best if isinstance(self.best, Propagation) else None)
        if len(self.grouped.structure.groupings) == 1:
            return Quadrature(mode, directions, self.points)
        offset = self.best.offset if isinstance(self.best, PartialQuadrature) else None
        return PartialQuadrature.at(mode, directions, self.points, offset)

    def modes_near(self, x: Array) -> Array:
        """The modes at x, extrapolated by their derivatives at the highest point."""
        return self.u if self.best is None else self.u + np.dot(x - self.x, self.motion)

    @cached_property
    def _penalties(self) -> list[PenaltyTerms]:
        return [each for each in (self.penalty, scale_barrier(self.grouped, self.likelihood)) if each is not None]

    @cached_property
    def _matrices(self) -> Sequence[Matrix]:
        return self.likelihood.subspace.extend(self.grouped.block)

    def _updated(self, step: Array, fall: Array) -> Array | None:
        """The information after a BFGS update, or None where it must be computed afresh."""
        information = self.sums.information
        size = (np.abs(step) * self.sensitivity).max(initial=0.0)
        if size > NEARBY or self.updates >= MOST_UPDATES or linear.cholesky(information) is None:
            return None
        return linear.bfgs_update(information, step, fall, 0.5, 2.0)
