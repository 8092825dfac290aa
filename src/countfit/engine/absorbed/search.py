"""From a start to the supremum of an absorbed likelihood, out to any limit of the mean or the dispersion."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from countfit.engine.absorbed.climb import Climb
from countfit.engine.absorbed.effects import AbsorbedLikelihood, Effects
from countfit.engine.absorbed.optimum import AbsorbedOptimum, Projection
from countfit.engine.absorbed.separation import Cone, Separation, separate
from countfit.engine.absorbed.system import System
from countfit.engine.accumulate import Sums
from countfit.engine.basis import Basis
from countfit.engine.climb import not_finite
from countfit.engine.legs import Leg, ascend
from countfit.engine.limits import Limit
from countfit.engine.newton import Iterate
from countfit.engine.problem import Likelihood
from countfit.engine.separation import column_sizes, take_limit
from countfit.errors import ConvergenceError
from countfit.numerics.types import Array

if TYPE_CHECKING:
    from countfit.engine.absorbed.solve import AbsorbedSolver

# Gains, in rows' log-likelihoods, below which steps that don't shrink are a drift towards some limit.
SEPARATING = 1e-4
DISPERSING = 1e-9
# The only iterate of a leg on which every row is at its limit.
NO_ROWS = Iterate(np.zeros(0), Sums(0.0, np.zeros(0), np.zeros((0, 0))), np.zeros(0), 0.0, 0.0, None)


def search(
    solver: "AbsorbedSolver", basis: Basis, separation: Separation, point: Array, effects: Array
) -> AbsorbedOptimum:
    leg, now, iterations = ascend(_Leg.on(solver, basis, separation, point, effects))
    panel = leg.separation.rest.panel
    if now is NO_ROWS:
        nothing = Projection(System.unweighted(panel.levels), np.zeros((0, len(effects))))
        return leg.optimum(0.0, np.zeros((0, 0)), nothing, iterations - 1)
    left = leg.climb.refined()
    projection = Projection.of(panel, leg.likelihood.basis, left)
    return leg.reached(now).optimum(now.sums.value + now.decrement / 2, left.sums.information, projection, iterations)


@dataclass(frozen=True, eq=False)
class _Leg(Leg):
    """On the rows that `separation` leaves. It starts at z, which is `point`; `free` is the basis before any limit."""

    solver: "AbsorbedSolver"
    free: Basis
    separation: Separation
    likelihood: Likelihood
    z: Array
    point: Array
    effects: Array

    @classmethod
    def on(cls, solver: "AbsorbedSolver", free: Basis, separation: Separation, point: Array, effects: Array) -> Self:
        basis = separation.rest.basis
        basis, z = (basis, point) if basis.plain else (basis.moved_to(point), np.zeros(len(basis)))
        return cls(solver, free, separation, solver.likelihood_on(basis), z, point, effects)

    @cached_property
    def climb(self) -> Climb:
        return Climb(self.separation.rest.panel, self.likelihood, self.solver.scales)

    def iterates(self) -> Iterator[Iterate]:
        panel = self.separation.rest.panel
        if not panel.rows.count:
            return iter([NO_ROWS])
        return self.climb.iterates(self.z, self.effects + panel.shift(self.point))

    def suffices(self, now: Iterate) -> bool:
        return now is NO_ROWS

    def closeness(self, now: Iterate, delicate: bool) -> float:
        # Beside very heavy rows, a drift is lost in rounding while it still gains much.
        small = max(SEPARATING * self.climb.gauge.tick, 1e-10 * self.climb.gathered.by_level[0].sum())
        return SEPARATING if now.converged or (now.persisted >= 2 and now.decrement < small) else 0.0

    def next_look(self, now: Iterate) -> float:
        return max(super().next_look(now), min(now.decrement, DISPERSING * self.climb.gauge.tick))

    def to_limit(self, now: Iterate, closeness: float) -> Self | None:
        here = self.reached(now)
        return here._separated(self.climb, now) or here._dispersed(self.climb, now, closeness)

    def off_stationary(self, now: Iterate, is_suspect: bool) -> None:
        if now.factor is None:
            raise self.failure(now)

    def failure(self, last: Iterate | None) -> ConvergenceError:
        if last is None:
            return not_finite(self.solver.family)
        return ConvergenceError(
            f"The {self.solver.family.name} fit with absorbed effects didn't converge. The data may say too little "
            "about some levels; absorb fewer factors, merge sparse levels, or use a random effect."
        )

    def reached(self, now: Iterate) -> Self:
        z, effects = self.climb.split(now.z + now.step * now.converged)
        point = self.likelihood.basis.point(z)
        return replace(self, z=z, point=point, effects=effects - self.climb.panel.shift(point))

    def _separated(self, climb: Climb, now: Iterate) -> Self | None:
        """Rows whose weight is all but gone are suspects, also at convergence: rounding may hide their drift."""
        solver = self.solver
        known = self.separation
        weights = climb.gathered.weights
        faint = weights < max(100 * now.decrement, 1e-7 * climb.gauge.tick, 1e-9 * weights.max())
        if not faint.any():
            return None
        suspects = np.zeros(len(known.rows), dtype=bool)
        suspects[~known.rows] = faint
        step, effects = climb.split(now.step)
        step = self.likelihood.basis.direction(step)
        travel = np.array([step, self.point]), np.array([effects - climb.panel.shift(step), self.effects])
        found = separate(solver.kept.panel, self.free, solver.sides, known, suspects & (solver.sides != 0), travel)
        return None if found is None else self.on(solver, self.free, found, self.point, self.effects)

    def _dispersed(self, climb: Climb, now: Iterate, closeness: float) -> Self | None:
        """A limit of the dispersion leaves the mean alone, so the ordinary search finds it with the effects held."""
        if not self.solver.family.extra or now.decrement > DISPERSING * climb.gauge.tick:
            return None
        mean, further = _by_part(self.likelihood.basis)
        faded = np.abs(now.sums.information.diagonal()) < 1e-8 * climb.gauge.tick * climb.gauge.limited**2
        if not len(further) or (now.converged and not faded.any()):
            return None
        held = self._with_effects(replace(self.likelihood, basis=further.moved_to(self.point)))
        free = _by_part(self.separation.rest.basis)[1]
        rows = climb.panel.rows
        found = take_limit(rows, held, np.zeros(len(further)), free, closeness, self.solver.scales.row_tick)
        if found is None:
            return None
        basis = mean.joined(found.basis.direction(np.eye(len(found.basis)))).moved_to(found.basis.origin)
        likelihood = replace(self.likelihood, basis=basis, limit=found.limit)
        return replace(self, likelihood=likelihood, z=np.zeros(len(basis)), point=basis.origin)

    def _with_effects(self, likelihood: Likelihood, directions: Array | None = None) -> AbsorbedLikelihood:
        if directions is None:
            directions = np.zeros((len(likelihood.limit.directions), len(self.effects)))
        effects = Effects(self.solver.every.factors, self.effects, self.solver.gone, directions)
        return AbsorbedLikelihood(
            likelihood.family, likelihood.basis, likelihood.limit, likelihood.unit, effects=effects
        )

    def optimum(self, value: float, information: Array, projection: Projection, iterations: int) -> AbsorbedOptimum:
        solver = self.solver
        (_, rest, cone) = self.separation
        likelihood = self.likelihood
        limit = likelihood.limit
        directions = None
        if cone is None and len(rest.null):
            cone = Cone(rest, rest.panel.take(np.zeros(0, np.intp)), solver.sides[:0], self.effects[None])
        if cone is not None or solver.gone.any():
            # Directions of the dispersion are added to the first, and those of the mean follow.
            moves, directions = (
                cone.directions() if cone else (np.zeros((1, len(self.point))), np.zeros((1, len(self.effects))))
            )
            moves[0] += limit.directions[:1].sum(axis=0)
            directions = np.vstack([directions, np.zeros((len(limit.directions[1:]), len(self.effects)))])
            sizes = column_sizes(solver.rows, self.free.design) if cone else limit.sizes
            limit = Limit(np.vstack([moves, limit.directions[1:]]), limit.flat, sizes)
        absorbed = self._with_effects(replace(likelihood, limit=limit), directions)
        return AbsorbedOptimum(
            likelihood=absorbed,
            z=self.z,
            value=value,
            information=information,
            iterations=iterations,
            projection=projection,
            finite=rest.panel,
            ordinary=likelihood,
        )


def _by_part(basis: Basis) -> tuple[Basis, Basis]:
    """The directions that move the mean, and the others."""
    moves_mean = np.abs(basis.direction(np.eye(len(basis)))[:, basis.design.spans[0]]).sum(axis=1) > 0
    return basis.select(moves_mean), basis.select(~moves_mean)
