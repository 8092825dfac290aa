"""From a start to the supremum of the marginal likelihood, out to any limit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from countfit.design.rows import Rows
from countfit.errors import ConvergenceError
from countfit.families import Eta
from countfit.latent.random.covariance_factors import CovarianceFactors
from countfit.latent.random.effects import GivenEffects, RandomEffects
from countfit.latent.random.factoring import widest
from countfit.latent.random.laplace import mode_motions
from countfit.latent.random.marginal import MarginalLikelihood
from countfit.latent.random.modes import Grouped, Mode
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver import newton
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import Phase, Visit, dense_limit_tolerance, maximize
from countfit.solver.newton import Iterate, StepScaling
from countfit.solver.newton_run import Optimum, Scales, coordinate_name, not_finite, rebase, still_moving
from countfit.solver.separation import take_limit
from countfit.solver.subspace import Subspace

# How far a unit change in the root moves a predictor: effects lie within about this many deviations.
ROOT_REACH = 4.0
# A conditional variance this many times the prior's is too flat a peak for nodes, and for Laplace's method.
TOO_FLAT_FOR_NODES = 2.0
TOO_FLAT_FOR_LAPLACE = 50.0
MOST_ITERATIONS = 150


class FlatPeak(ConvergenceError):
    """A zero-inflated level with only zeros can have two modes. Where they merge, Laplace's value has a pole."""

    def __init__(self, mode: Mode) -> None:
        single = len(mode.integrand.grouped.structure.groupings) == 1
        super().__init__(
            "Laplace's approximation has no maximum here: a group with only zeros is explained as well by a low "
            "effect as by structural zeros. Use " + "quadrature=9 or more, or " * single + "a hurdle family."
        )
        self.mode = mode


class Position(NamedTuple):
    likelihood: Likelihood
    free: Array
    coordinates: Array
    u: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedOptimum(Optimum):
    """`joint` is the information in z and the root's coordinates, and `information` that in z, allowing for those.

    The marginal log-likelihood is that of the rows at the predictors `eta`, plus `gain`.
    """

    effects: RandomEffects
    covariance_factors: CovarianceFactors
    coordinates: Array
    joint: Array
    eta: Eta
    gain: float
    points: int
    non_adaptive: Array | None


@dataclass(frozen=True, eq=False)
class Ascent:
    """`unrestricted` is the basis before any limit was taken."""

    rows: Rows
    grouped: Grouped
    scales: Scales
    unrestricted: Subspace
    covariance_factors: CovarianceFactors

    def climb(self, position: Position, points: int) -> MixedOptimum:
        try:
            return self._optimum(*self._approach(position, points, 0.0))
        except FlatPeak as peak:
            if points == 1:
                raise
            before = self.grouped.non_adaptive
            rows = peak.mode.flat_rows() | (False if before is None else before)
            if rows.sum() == np.sum(0 if before is None else before):
                raise
        return replace(self, grouped=replace(self.grouped, non_adaptive=rows)).climb(position, points)

    def near_maximum(self, position: Position) -> Position:
        """Where Laplace's approximation, which is far quicker than quadrature, is about highest."""
        surface, current, _ = self._approach(position, 1, 0.02)
        near = _position(surface, current.free + current.step)
        return near._replace(coordinates=self.covariance_factors.start(self.covariance_factors.at(near.coordinates)))

    def given_modes(self, position: Position) -> Likelihood:
        structure = self.grouped.structure
        values = structure.apply(self.covariance_factors.at(position.coordinates), position.u)
        return replace(position.likelihood, effects=GivenEffects(structure, values))

    def _approach(
        self, position: Position, points: int, enough: float
    ) -> tuple[MarginalLikelihood, Iterate, tuple[Visit, ...]]:
        phase, current, visits = maximize(_MarginalPhase(self, position, points, enough), MOST_ITERATIONS)
        return phase.surface, current, visits

    def _optimum(self, surface: MarginalLikelihood, current: Iterate, visits: tuple[Visit, ...]) -> MixedOptimum:
        assert surface.best is not None
        mode = surface.best.mode
        structure = self.grouped.structure
        joint = surface.sums.information
        x = current.free + current.step
        count = len(surface.likelihood.subspace)
        # Newton's method nears a zero of the root cubically, so what is left of one gains nothing.
        x[count:][(x[count:] ** 2 * joint.diagonal()[count:] < 1e-10) & (np.abs(x[count:]) < 1e-4)] = 0.0
        end = _position(surface, x)
        root = self.covariance_factors.at(end.coordinates)
        curvature = mode.factor.cells
        motion = surface.motion
        eta = mode.eta
        gain = surface.best.gain + (current.decrement - float(np.dot(mode.u, mode.u))) / 2
        if (non_adaptive := self.grouped.non_adaptive) is not None:
            gain -= float(mode.integrand.jet(eta, 0)[()][non_adaptive].sum())
            whole = replace(surface.integrand(x), grouped=replace(self.grouped, non_adaptive=None))
            if peak := whole.mode(end.u):
                end = end._replace(u=peak.u + peak.step)
                curvature = peak.factor.cells
                motion = mode_motions(peak, self.covariance_factors.directions)
        motion = np.array([structure.apply(root, change) for change in motion]).reshape(len(x), -1)
        for own, turn in zip(motion[count:], self.covariance_factors.directions, strict=True):
            own += structure.apply(turn, end.u)
        effects = RandomEffects(structure, root, end.u, self.grouped.z_matrix.pairs, curvature, motion)
        corner = linear.cholesky(joint[count:, count:])
        assert corner is not None
        information = joint[:count, :count] - joint[:count, count:] @ linear.solve(corner, joint[count:, :count])
        return MixedOptimum(
            self.given_modes(end),
            end.free,
            current.sums.value + current.decrement / 2,
            information,
            visits,
            effects=effects,
            covariance_factors=self.covariance_factors,
            coordinates=end.coordinates,
            joint=joint,
            eta=surface.likelihood.settle(self.grouped.block, [eta, *mode.integrand.fixed[1:]]),
            gain=gain,
            points=surface.points,
            non_adaptive=non_adaptive,
        )


@dataclass(eq=False)
class _MarginalPhase(Phase):
    """It stops at convergence, or where the step is below `enough`."""

    ascent: Ascent
    start: Position
    points: int
    enough: float

    def __post_init__(self) -> None:
        ascent = self.ascent
        likelihood = self.start.likelihood
        fixed = ascent.scales.scaling(likelihood)
        random = np.full(len(ascent.covariance_factors), ROOT_REACH)
        self.scaling = StepScaling(
            np.concatenate([fixed.sensitivity, random]), np.concatenate([fixed.cap_units, random]), fixed.loglik_scale
        )
        self.surface = MarginalLikelihood(
            ascent.grouped, likelihood, ascent.covariance_factors, self.points, self.scaling.sensitivity, self.start.u
        )

    def iterates(self) -> Iterator[Iterate]:
        for current in newton.iterates(
            self.surface, np.concatenate([self.start.free, self.start.coordinates]), self.scaling
        ):
            if peak := self._flat_peak(TOO_FLAT_FOR_NODES if self.enough or self.points > 1 else TOO_FLAT_FOR_LAPLACE):
                raise peak
            yield current

    def visit(self, current: Iterate) -> Visit:
        subspace = self.start.likelihood.subspace
        return Visit(subspace, current.free[: len(subspace)], current.sums.value)

    def suffices(self, current: Iterate) -> bool:
        return (
            bool(self.enough)
            and (current.size < self.enough or current.decrement < 1e-3 * self.scaling.loglik_scale)
            and current.size < 2
        )

    def limit_tolerance(self, current: Iterate, ill_conditioned: bool) -> float:
        return dense_limit_tolerance(current, self.scaling, False, ill_conditioned)

    def to_limit(self, current: Iterate, limit_tolerance: float) -> Self | None:
        """A row that is at its limit at the modes is there for any effects, so the engine's search applies."""
        ascent = self.ascent
        here = _position(self.surface, current.free)
        limit = take_limit(
            ascent.rows,
            ascent.given_modes(here),
            here.free,
            ascent.unrestricted,
            limit_tolerance,
            ascent.scales.row_loglik_scale,
        )
        if limit is None:
            return None
        return replace(self, start=here._replace(likelihood=limit.without_effects, free=np.zeros(len(limit.subspace))))

    def rebased(self, current: Iterate) -> Self | None:
        here = _position(self.surface, current.free)
        if (better := rebase(self.ascent.rows, self.ascent.given_modes(here), here.free)) is None:
            return None
        likelihood = replace(here.likelihood, subspace=better[0].subspace)
        return replace(self, start=here._replace(likelihood=likelihood, free=better[1]))

    def off_stationary(self, current: Iterate, is_suspect: bool) -> Self | None:
        information = self.surface.refreshed().information
        if linear.cholesky(information) is not None:
            return None
        values, vectors = linear.scaled_spectrum(information, np.abs(information.diagonal()))
        if not values[0] < -1e-7:
            raise self.failure(current)
        return replace(self, start=_position(self.surface, current.free + self.scaling.stretched(vectors[0], 0.2)))

    def failure(self, last: Iterate | None) -> ConvergenceError:
        likelihood = self.start.likelihood
        family = likelihood.family
        count = len(likelihood.subspace)
        if peak := self._flat_peak(1.2):
            return peak
        if last is None:
            return not_finite(family, "mixed ")
        if (worst := self.scaling.furthest(last.step)) < count:
            return still_moving(family, coordinate_name(likelihood, worst), "mixed ")
        column = np.abs(self.ascent.covariance_factors.directions[worst - count]).sum(axis=1).argmax()
        return still_moving(family, f"the variance of {self.ascent.grouped.structure.names[column]!r}", "mixed ")

    def _flat_peak(self, limit: float) -> FlatPeak | None:
        best = self.surface.best
        structure = self.ascent.grouped.structure
        if best and self.start.likelihood.family.starting_models() and widest(best.mode.factor, structure) > limit:
            return FlatPeak(best.mode)
        return None


def _position(surface: MarginalLikelihood, x: Array) -> Position:
    count = len(surface.likelihood.subspace)
    return Position(surface.likelihood, x[:count], x[count:], surface.modes_near(x))
