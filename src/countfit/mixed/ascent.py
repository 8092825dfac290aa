"""From a start to the supremum of the marginal likelihood, out to any limit."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from countfit.design.rows import Rows
from countfit.engine import newton
from countfit.engine.basis import Basis
from countfit.engine.climb import (
    MOST_REBASES,
    Optimum,
    Scales,
    coordinate_name,
    is_delicate,
    not_finite,
    rebase,
    stalled,
    still_moving,
)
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
TOO_FLAT_FOR_NODES, TOO_FLAT_FOR_LAPLACE = 2.0, 50.0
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

    def _approach(self, position: Position, points: int, enough: float) -> tuple[Surface, Iterate, int]:
        """Stop at convergence, or where the step is below `enough`."""
        iterations = rebases = 0
        while True:
            likelihood, gauge = position.likelihood, self._gauge(position.likelihood)
            surface = Surface(self.grouped, likelihood, self.roots, points, gauge.reach, position.u)
            moved, last, next_look = None, None, np.inf
            for now in newton.iterates(surface, np.concatenate([position.z, position.coordinates]), gauge):
                last, iterations = now, iterations + 1
                if iterations > MOST_ITERATIONS:
                    break
                _check_peak(surface, TOO_FLAT_FOR_NODES if enough or points > 1 else TOO_FLAT_FOR_LAPLACE)
                if enough and (now.size < enough or now.decrement < 1e-3 * gauge.tick) and now.size < 2:
                    return surface, now, iterations
                if not (now.converged or now.persisted >= 2 or now.factor is None):
                    continue
                delicate = is_delicate(now)
                closeness = stalled(now, gauge, False, delicate)
                if closeness and (now.converged or now.decrement < next_look):
                    next_look = now.decrement * 1e-3
                    if moved := self._limit(surface, now, closeness):
                        break
                if delicate and rebases < MOST_REBASES and (moved := self._rebased(surface, now)):
                    rebases += 1
                    break
                if now.converged:
                    information = surface.refreshed().information
                    if linear.cholesky(information) is not None:
                        return surface, now, iterations
                    moved = _off_saddle(surface, now, information, gauge)
                    break
            if moved is None:
                _check_peak(surface, 1.2)
                raise self._failure(likelihood, last, gauge)
            position = moved

    def _gauge(self, likelihood: Likelihood) -> Gauge:
        fixed, random = self.scales.gauge(likelihood), np.full(len(self.roots), ROOT_REACH)
        return Gauge(np.concatenate([fixed.reach, random]), np.concatenate([fixed.limited, random]), fixed.tick)

    def _given_modes(self, position: Position) -> Conditional:
        structure = self.grouped.structure
        values = structure.apply(self.roots.at(position.coordinates), position.u)
        return Conditional.of(position.likelihood, structure, values)

    def _limit(self, surface: Surface, now: Iterate, closeness: float) -> Position | None:
        """A row that is at its limit at the modes is there for any effects, so the engine's search applies."""
        here = _position(surface, now.z)
        limit = take_limit(self.rows, self._given_modes(here), here.z, self.free, closeness, self.scales.row_tick)
        if not isinstance(limit, Conditional):
            return None
        return here._replace(likelihood=limit.without_effects, z=np.zeros(len(limit.basis)))

    def _rebased(self, surface: Surface, now: Iterate) -> Position | None:
        here = _position(surface, now.z)
        if (better := rebase(self.rows, self._given_modes(here), here.z)) is None:
            return None
        return here._replace(likelihood=replace(here.likelihood, basis=better[0].basis), z=better[1])

    def _optimum(self, surface: Surface, now: Iterate, iterations: int) -> MixedOptimum:
        assert surface.best is not None
        mode, structure, joint = surface.best.mode, self.grouped.structure, surface.sums.information
        x, count = now.z + now.step, len(surface.likelihood.basis)
        # Newton's method nears a zero of the root cubically, so what is left of one gains nothing.
        x[count:][(x[count:] ** 2 * joint.diagonal()[count:] < 1e-10) & (np.abs(x[count:]) < 1e-4)] = 0.0
        end = _position(surface, x)
        root = self.roots.at(end.coordinates)
        curvature, motion, eta = mode.factor.cells, surface.motion, mode.eta
        gain = surface.best.gain + (now.decrement - float(np.dot(mode.u, mode.u))) / 2
        if (unguided := self.grouped.unguided) is not None:
            gain -= float(mode.integrand.jet(eta, 0)[()][unguided].sum())
            whole = replace(surface.integrand(x), grouped=replace(self.grouped, unguided=None))
            if peak := whole.mode(end.u):
                end, curvature = end._replace(u=peak.u + peak.step), peak.factor.cells
                motion = mode_motions(peak, self.roots.directions)
        motion = np.array([structure.apply(root, change) for change in motion]).reshape(len(x), -1)
        for own, turn in zip(motion[count:], self.roots.directions, strict=True):
            own += structure.apply(turn, end.u)
        effects = Effects(structure, root, end.u, self.grouped.incidence.pairs, curvature, motion)
        corner = linear.cholesky(joint[count:, count:])
        assert corner is not None
        information = joint[:count, :count] - joint[:count, count:] @ linear.solve(corner, joint[count:, :count])
        return MixedOptimum(
            self._given_modes(end),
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

    def _failure(self, likelihood: Likelihood, last: Iterate | None, gauge: Gauge) -> ConvergenceError:
        family, basis = likelihood.family, likelihood.basis
        if last is None:
            return not_finite(family, "mixed ")
        worst = int(np.argmax(np.abs(last.step) * gauge.reach))
        if worst < len(basis):
            return still_moving(family, coordinate_name(likelihood, worst), "mixed ")
        column = np.abs(self.roots.directions[worst - len(basis)]).sum(axis=1).argmax()
        return still_moving(family, f"the variance of {self.grouped.structure.names[column]!r}", "mixed ")


def _position(surface: Surface, x: Array) -> Position:
    count = len(surface.likelihood.basis)
    return Position(surface.likelihood, x[:count], x[count:], surface.modes_near(x))


def _check_peak(surface: Surface, limit: float) -> None:
    best, structure = surface.best, surface.grouped.structure
    if best and surface.likelihood.family.pilots() and widest(best.mode.factor, structure) > limit:
        raise FlatPeak(best.mode)


def _off_saddle(surface: Surface, now: Iterate, information: Array, gauge: Gauge) -> Position | None:
    values, vectors = linear.scaled_spectrum(information, np.abs(information.diagonal()))
    if not values[0] < -1e-7:
        return None
    return _position(surface, now.z + 0.2 * vectors[0] / np.abs(vectors[0] * gauge.reach).max())
