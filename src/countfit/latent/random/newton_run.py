"""The maximization of the marginal likelihood from one start, out to any limit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from countfit.design.rows import Rows
from countfit.errors import ConvergenceError
from countfit.families import Eta
from countfit.latent.base import PROPAGATION
from countfit.latent.random.covariance_factors import CovarianceFactors
from countfit.latent.random.effects import GivenEffects, RandomEffects
from countfit.latent.random.factoring import widest
from countfit.latent.random.laplace import mode_motions
from countfit.latent.random.marginal import MarginalLikelihood
from countfit.latent.random.modes import GroupedBlock, Mode
from countfit.latent.random.sparse_series import refuse_runaway_series
from countfit.latent.random.tolerances import (
    PROPAGATION_GAIN,
    ROUGH_GAIN,
    ROUGH_STEP,
    ZERO_FACTOR_GAIN,
    ZERO_FACTOR_SIZE,
)
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver import newton
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import Phase, Visit, dense_limit_tolerance, maximize
from countfit.solver.newton import Iterate, StepScaling
from countfit.solver.newton_run import Optimum, Scales, coordinate_name, not_finite, rebase, still_moving
from countfit.solver.objective import PenaltyTerms
from countfit.solver.separation import take_limit
from countfit.solver.subspace import Subspace
from countfit.solver.tolerances import SADDLE_EIGENVALUE

# How far a unit change in the covariance factor moves a predictor: effects lie within about this many deviations.
FACTOR_SENSITIVITY = 4.0
# A conditional variance this many times the prior's is too flat a peak for nodes, and for Laplace's method.
TOO_FLAT_FOR_NODES = 2.0
TOO_FLAT_FOR_LAPLACE = 50.0
MOST_ITERATIONS = 150
# Only the prior tells a rise in one grouping from the same rise in another. Where a level's rows carry this many
# times the prior's information, rounding can swamp that.
OVERWHELMING_INFORMATION = 1e7


class FlatPeak(ConvergenceError):
    """The error that the effects' conditional density has too flat a peak to approximate.

    A zero-inflated level with only zeros can have two modes. Where they merge, Laplace's value has a pole.
    """

    def __init__(self, mode: Mode) -> None:
        has_one_grouping = mode.integrand.grouped.structure.takes_quadrature
        remedy = "quadrature=9 or more, or a hurdle family" if has_one_grouping else "a hurdle family"
        super().__init__(
            "Laplace's approximation has no maximum here: a group with only zeros is explained as well by a low "
            f"effect as by structural zeros. Use {remedy}."
        )
        self.mode = mode


class Position(NamedTuple):
    """A point of a mixed model: the free coefficients, the covariance factor's coordinates, and the modes `u`."""

    likelihood: Likelihood
    free: Array
    coordinates: Array
    u: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedOptimum(Optimum):
    """A maximum of the marginal likelihood.

    `joint` is the information in the free coefficients and the covariance factor's coordinates. `information` is that
    in the free coefficients, allowing for those coordinates.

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

    @property
    def x(self) -> Array:
        """The parameters of `joint`."""
        return np.concatenate([self.free, self.coordinates])

    def modes_after(self, move: Array) -> Array:
        """The modes after this move of those parameters, to first order. No variance may be zero."""
        effects = self.effects
        root = self.covariance_factors.at((self.x + move)[len(self.free) :])
        return effects.structure.apply(np.linalg.pinv(root), effects.values + move @ effects.motion)


@dataclass(frozen=True, eq=False)
class MixedNewtonRun:
    """The parts that all phases of one mixed fit share. `unrestricted` is the subspace before any limit was taken."""

    rows: Rows
    grouped: GroupedBlock
    scales: Scales
    unrestricted: Subspace
    covariance_factors: CovarianceFactors
    penalty: PenaltyTerms | None = None

    def optimum(self, position: Position, points: int) -> MixedOptimum:
        """The maximum from this start. With quadrature, levels whose peak is too flat are made non-adaptive."""
        try:
            return self._optimum_at(*self._maximized(position, points, 0.0))
        except FlatPeak as peak:
            if points == 1 or len(self.grouped.structure.groupings) > 1:
                raise
            before = self.grouped.non_adaptive
            rows = peak.mode.flat_rows() | (False if before is None else before)
            if rows.sum() == np.sum(0 if before is None else before):
                raise
        return replace(self, grouped=replace(self.grouped, non_adaptive=rows)).optimum(position, points)

    def near_maximum(self, position: Position) -> Position:
        """The point where Laplace's approximation, which is far quicker than quadrature, is about highest."""
        marginal, current, _ = self._maximized(position, 1, ROUGH_STEP)
        near = _position(marginal, current.free + current.step)
        factors = self.covariance_factors
        return near._replace(
            coordinates=factors.start(factors.at(near.coordinates), factors.prior_at(near.coordinates))
        )

    def given_modes(self, position: Position) -> Likelihood:
        """The likelihood of the rows with the effects held at their modes."""
        structure = self.grouped.structure
        values = structure.apply(self.covariance_factors.at(position.coordinates), position.u)
        prior = self.covariance_factors.prior_at(position.coordinates)
        return replace(position.likelihood, effects=GivenEffects(prior, values))

    def _maximized(
        self, position: Position, points: int, enough: float
    ) -> tuple[MarginalLikelihood, Iterate, tuple[Visit, ...]]:
        phase, current, visits = maximize(_MarginalPhase(self, position, points, enough), MOST_ITERATIONS)
        return phase.marginal, current, visits

    def _optimum_at(self, marginal: MarginalLikelihood, current: Iterate, visits: tuple[Visit, ...]) -> MixedOptimum:
        """The maximum after the last step, with its effects and its information."""
        assert marginal.best is not None
        mode = marginal.best.mode
        structure = self.grouped.structure
        joint = marginal.sums.information
        x = current.free + current.step
        count = len(marginal.likelihood.subspace)
        # Newton's method nears a zero of the root cubically, so what is left of one gains nothing.
        gains_nothing = x[count:] ** 2 * joint.diagonal()[count:] < ZERO_FACTOR_GAIN
        x[count:][gains_nothing & (np.abs(x[count:]) < ZERO_FACTOR_SIZE)] = 0.0
        end = _position(marginal, x)
        root = self.covariance_factors.at(end.coordinates)
        curvature = mode.factor.cells
        motion = marginal.motion
        eta = mode.eta
        gain = marginal.best.gain + (current.decrement - mode.integrand.prior.quadratic(mode.u)) / 2
        if (non_adaptive := self.grouped.non_adaptive) is not None:
            gain -= float(mode.integrand.jet(eta, 0)[()][non_adaptive].sum())
            whole = replace(marginal.integrand(x), grouped=replace(self.grouped, non_adaptive=None))
            if peak := whole.mode(end.u):
                end = end._replace(u=peak.u + peak.step)
                curvature = peak.factor.cells
                motion = mode_motions(peak, self.covariance_factors.directions)
        motion = np.array([structure.apply(root, change) for change in motion]).reshape(len(x), -1)
        for own, d_root in zip(motion[count:], self.covariance_factors.directions, strict=True):
            own += structure.apply(d_root, end.u)
        prior = self.covariance_factors.prior_at(end.coordinates)
        effects = RandomEffects(prior, root, end.u, self.grouped.z_matrix.pairs, curvature, motion)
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
            eta=marginal.likelihood.settle(self.grouped.block, eta),
            gain=gain,
            points=marginal.points,
            non_adaptive=non_adaptive,
        )


@dataclass(eq=False)
class _MarginalPhase(Phase):
    """The `Phase` of a mixed model. It stops at convergence, or where the step is below `enough`."""

    run: MixedNewtonRun
    start: Position
    points: int
    enough: float

    def __post_init__(self) -> None:
        run = self.run
        likelihood = self.start.likelihood
        self.scaling = joint_scaling(run.scales, likelihood, run.covariance_factors)
        self.marginal = MarginalLikelihood(
            run.grouped,
            likelihood,
            run.covariance_factors,
            self.points,
            self.scaling.sensitivity,
            self.start.u,
            run.penalty,
        )

    def iterates(self) -> Iterator[Iterate]:
        """Newton's iterates of the marginal likelihood. They end in `FlatPeak` where the approximation fails."""
        for current in newton.iterates(
            self.marginal, np.concatenate([self.start.free, self.start.coordinates]), self.scaling
        ):
            if peak := self._flat_peak(TOO_FLAT_FOR_NODES if self.enough or self.points > 1 else TOO_FLAT_FOR_LAPLACE):
                raise peak
            refuse_runaway_series(self._mode)
            current.converged |= self._is_within_noise(current)
            yield current

    @property
    def _mode(self) -> Mode:
        assert self.marginal.best is not None
        return self.marginal.best.mode

    def _is_within_noise(self, current: Iterate) -> bool:
        """Whether less is left to gain than this approximation can show."""
        noise = self._mode.integrand.prior.rounding
        if self.points == PROPAGATION and current.size < ROUGH_STEP:
            noise = max(noise, PROPAGATION_GAIN)
        return current.factor is not None and current.decrement < noise

    def visit(self, current: Iterate) -> Visit:
        subspace = self.start.likelihood.subspace
        return Visit(subspace, current.free[: len(subspace)], current.sums.value)

    def suffices(self, current: Iterate) -> bool:
        return (
            bool(self.enough)
            and (current.size < self.enough or current.decrement < ROUGH_GAIN * self.scaling.loglik_scale)
            and current.size < 2
        )

    def limit_tolerance(self, current: Iterate, ill_conditioned: bool) -> float:
        return dense_limit_tolerance(current, self.scaling, False, ill_conditioned)

    def to_limit(self, current: Iterate, limit_tolerance: float) -> Self | None:
        """The next phase, at the limit. A row that is there at the modes is there for any effects."""
        run = self.run
        here = _position(self.marginal, current.free)
        limit = take_limit(
            run.rows,
            run.given_modes(here),
            here.free,
            run.unrestricted,
            limit_tolerance,
            run.scales.row_loglik_scale,
        )
        if limit is None:
            return None
        return replace(self, start=here._replace(likelihood=limit.without_effects, free=np.zeros(len(limit.subspace))))

    def rebased(self, current: Iterate) -> Self | None:
        here = _position(self.marginal, current.free)
        if (better := rebase(self.run.rows, self.run.given_modes(here), here.free)) is None:
            return None
        likelihood = replace(here.likelihood, subspace=better[0].subspace)
        return replace(self, start=here._replace(likelihood=likelihood, free=better[1]))

    def off_stationary(self, current: Iterate, is_suspect: bool) -> Self | None:
        """The next phase, off a saddle; None if the exact information shows a maximum."""
        information = self.marginal.refreshed().information
        if linear.cholesky(information) is not None:
            return None
        values, vectors = linear.scaled_spectrum(information, np.abs(information.diagonal()))
        if not values[0] < -SADDLE_EIGENVALUE:
            raise self.failure(current)
        return replace(self, start=_position(self.marginal, current.free + self.scaling.stretched(vectors[0], 0.2)))

    def failure(self, last: Iterate | None) -> ConvergenceError:
        """The error for a fit that didn't converge, which names a flat peak or the estimate that moved most."""
        likelihood = self.start.likelihood
        family = likelihood.family
        count = len(likelihood.subspace)
        if peak := self._flat_peak(1.2):
            return peak
        if last is None:
            return not_finite(family, "mixed ")
        if self._overwhelms_prior():
            return ConvergenceError(
                f"The mixed {family.name} fit didn't converge: the rows fix the effects too precisely to tell the "
                'groupings apart, as counts in the millions do. Use absorb= with cluster=, or for counts "negbin".'
            )
        if (worst := self.scaling.furthest(last.step)) < count:
            return still_moving(family, coordinate_name(likelihood, worst), "mixed ")
        if (angle := worst - count - self.run.covariance_factors.entries) >= 0:
            series = list(self.run.grouped.structure.series.values())[angle]
            return still_moving(family, f"the correlation of {series.column_labels[0]!r}", "mixed ")
        column = np.abs(self.run.covariance_factors.directions[worst - count]).sum(axis=1).argmax()
        return still_moving(family, f"the variance of {self.run.grouped.structure.names[column]!r}", "mixed ")

    def _overwhelms_prior(self) -> bool:
        count = len(self.run.grouped.structure.groupings)
        return count > 1 and any(cells.max() > OVERWHELMING_INFORMATION for cells in self._mode.factor.cells[:count])

    def _flat_peak(self, limit: float) -> FlatPeak | None:
        """The error to raise if a conditional variance is over `limit` times the prior's; otherwise None."""
        best = self.marginal.best
        structure = self.run.grouped.structure
        if best and self.start.likelihood.family.multimodal and widest(best.mode.factor, structure) > limit:
            return FlatPeak(best.mode)
        return None


def joint_scaling(scales: Scales, likelihood: Likelihood, covariance_factors: CovarianceFactors) -> StepScaling:
    """The scaling of steps in the free coefficients and the covariance factor's coordinates."""
    fixed = scales.scaling(likelihood)
    random = np.full(len(covariance_factors), FACTOR_SENSITIVITY)
    return StepScaling(
        np.concatenate([fixed.sensitivity, random]), np.concatenate([fixed.cap_units, random]), fixed.loglik_scale
    )


def _position(marginal: MarginalLikelihood, x: Array) -> Position:
    count = len(marginal.likelihood.subspace)
    return Position(marginal.likelihood, x[:count], x[count:], marginal.modes_near(x))
