"""From a start to the supremum of the marginal likelihood, out to any limit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from countfit.design.rows import Rows
from countfit.engine import newton
from countfit.engine.basis import Basis
from countfit.engine.climb import Optimum, Scales, coordinate_name, not_finite, rebase, still_moving
from countfit.engine.legs import Leg, ascend, stalled
from countfit.engine.newton import Gauge, Iterate
from countfit.engine.problem import Likelihood
from countfit.engine.separation import take_limit
from countfit.errors import ConvergenceError
from countfit.families import Eta
from countfit.mixed.effects import Conditional, Effects
from countfit.mixed.factoring import widest
from countfit.mixed.laplace import mode_motions
from countfit.mixed.modes import Grouped, Mode
from countfit.mixed.roots import Roots
from countfit.mixed.surface import Surface
from countfit.numerics import linear
from countfit.numerics.types import Array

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
    z: Array
    coordinates: Array
    u: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedOptimum(Optimum):
    """`joint` is the information in z and the root's coordinates, and `information` that in z, allowing for those.

    The marginal log-likelihood is that of the rows at the predictors `eta`, plus `gain`.
    """

    effects: Effects
    roots: Roots
    coordinates: Array
    joint: Array
    eta: Eta
    gain: float
    points: int
    unguided: Array | None


@dataclass(frozen=True, eq=False)
class Ascent:
    """`free` is the basis before any limit was taken."""

    rows: Rows
    grouped: Grouped
    scales: Scales
    free: Basis
    roots: Roots

    def climb(self, position: Position, points: int) -> MixedOptimum:
        try:
            return self._optimum(*self._approach(position, points, 0.0))
        except FlatPeak as peak:
            if points == 1:
                raise
            before = self.grouped.unguided
            rows = peak.mode.flat_rows() | (False if before is None else before)
            if rows.sum() == np.sum(0 if before is None else before):
                raise
        return replace(self, grouped=replace(self.grouped, unguided=rows)).climb(position, points)

    def near_maximum(self, position: Position) -> Position:
        """Where Laplace's approximation, which is far quicker than quadrature, is about highest."""
        surface, now, _ = self._approach(position, 1, 0.02)
        near = _position(surface, now.z + now.step)
        return near._replace(coordinates=self.roots.start(self.roots.at(near.coordinates)))

    def given_modes(self, position: Position) -> Conditional:
        structure = self.grouped.structure
        values = structure.apply(self.roots.at(position.coordinates), position.u)
        return Conditional.of(position.likelihood, structure, values)

    def _approach(self, position: Position, points: int, enough: float) -> tuple[Surface, Iterate, int]:
        leg, now, iterations = ascend(_Leg(self, position, points, enough), MOST_ITERATIONS)
        return leg.surface, now, iterations

    def _optimum(self, surface: Surface, now: Iterate, iterations: int) -> MixedOptimum:
        assert surface.best is not None
        mode = surface.best.mode
        structure = self.grouped.structure
        joint = surface.sums.information
        x = now.z + now.step
        count = len(surface.likelihood.basis)
        # Newton's method nears a zero of the root cubically, so what is left of one gains nothing.
        x[count:][(x[count:] ** 2 * joint.diagonal()[count:] < 1e-10) & (np.abs(x[count:]) < 1e-4)] = 0.0
        end = _position(surface, x)
        root = self.roots.at(end.coordinates)
        curvature = mode.factor.cells
        motion = surface.motion
        eta = mode.eta
        gain = surface.best.gain + (now.decrement - float(np.dot(mode.u, mode.u))) / 2
        if (unguided := self.grouped.unguided) is not None:
            gain -= float(mode.integrand.jet(eta, 0)[()][unguided].sum())
            whole = replace(surface.integrand(x), grouped=replace(self.grouped, unguided=None))
            if peak := whole.mode(end.u):
                end = end._replace(u=peak.u + peak.step)
                curvature = peak.factor.cells
                motion = mode_motions(peak, self.roots.directions)
        motion = np.array([structure.apply(root, change) for change in motion]).reshape(len(x), -1)
        for own, turn in zip(motion[count:], self.roots.directions, strict=True):
            own += structure.apply(turn, end.u)
        effects = Effects(structure, root, end.u, self.grouped.incidence.pairs, curvature, motion)
        corner = linear.cholesky(joint[count:, count:])
        assert corner is not None
        information = joint[:count, :count] - joint[:count, count:] @ linear.solve(corner, joint[count:, :count])
        return MixedOptimum(
            self.given_modes(end),
            end.z,
            now.sums.value + now.decrement / 2,
            information,
            iterations,
            effects=effects,
            roots=self.roots,
            coordinates=end.coordinates,
            joint=joint,
            eta=surface.likelihood.settle(self.grouped.block, [eta, *mode.integrand.fixed[1:]]),
            gain=gain,
            points=surface.points,
            unguided=unguided,
        )


@dataclass(eq=False)
class _Leg(Leg):
    """It stops at convergence, or where the step is below `enough`."""

    ascent: Ascent
    start: Position
    points: int
    enough: float

    def __post_init__(self) -> None:
        ascent = self.ascent
        likelihood = self.start.likelihood
        fixed = ascent.scales.gauge(likelihood)
        random = np.full(len(ascent.roots), ROOT_REACH)
        self.gauge = Gauge(np.concatenate([fixed.reach, random]), np.concatenate([fixed.limited, random]), fixed.tick)
        self.surface = Surface(ascent.grouped, likelihood, ascent.roots, self.points, self.gauge.reach, self.start.u)

    def iterates(self) -> Iterator[Iterate]:
        for now in newton.iterates(self.surface, np.concatenate([self.start.z, self.start.coordinates]), self.gauge):
            if peak := self._flat_peak(TOO_FLAT_FOR_NODES if self.enough or self.points > 1 else TOO_FLAT_FOR_LAPLACE):
                raise peak
            yield now

    def suffices(self, now: Iterate) -> bool:
        return bool(self.enough) and (now.size < self.enough or now.decrement < 1e-3 * self.gauge.tick) and now.size < 2

    def closeness(self, now: Iterate, delicate: bool) -> float:
        return stalled(now, self.gauge, False, delicate)

    def to_limit(self, now: Iterate, closeness: float) -> Self | None:
        """A row that is at its limit at the modes is there for any effects, so the engine's search applies."""
        ascent = self.ascent
        here = _position(self.surface, now.z)
        limit = take_limit(
            ascent.rows, ascent.given_modes(here), here.z, ascent.free, closeness, ascent.scales.row_tick
        )
        if not isinstance(limit, Conditional):
            return None
        return replace(self, start=here._replace(likelihood=limit.without_effects, z=np.zeros(len(limit.basis))))

    def rebased(self, now: Iterate) -> Self | None:
        here = _position(self.surface, now.z)
        if (better := rebase(self.ascent.rows, self.ascent.given_modes(here), here.z)) is None:
            return None
        likelihood = replace(here.likelihood, basis=better[0].basis)
        return replace(self, start=here._replace(likelihood=likelihood, z=better[1]))

    def off_stationary(self, now: Iterate, is_suspect: bool) -> Self | None:
        information = self.surface.refreshed().information
        if linear.cholesky(information) is not None:
            return None
        values, vectors = linear.scaled_spectrum(information, np.abs(information.diagonal()))
        if not values[0] < -1e-7:
            raise self.failure(now)
        return replace(self, start=_position(self.surface, now.z + self.gauge.stretched(vectors[0], 0.2)))

    def failure(self, last: Iterate | None) -> ConvergenceError:
        likelihood = self.start.likelihood
        family = likelihood.family
        count = len(likelihood.basis)
        if peak := self._flat_peak(1.2):
            return peak
        if last is None:
            return not_finite(family, "mixed ")
        if (worst := self.gauge.furthest(last.step)) < count:
            return still_moving(family, coordinate_name(likelihood, worst), "mixed ")
        column = np.abs(self.ascent.roots.directions[worst - count]).sum(axis=1).argmax()
        return still_moving(family, f"the variance of {self.ascent.grouped.structure.names[column]!r}", "mixed ")

    def _flat_peak(self, limit: float) -> FlatPeak | None:
        best = self.surface.best
        structure = self.ascent.grouped.structure
        if best and self.start.likelihood.family.pilots() and widest(best.mode.factor, structure) > limit:
            return FlatPeak(best.mode)
        return None


def _position(surface: Surface, x: Array) -> Position:
    count = len(surface.likelihood.basis)
    return Position(surface.likelihood, x[:count], x[count:], surface.modes_near(x))
