"""From a start to the supremum of an absorbed likelihood, out to any limit of the mean or the dispersion."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from countfit.engine import newton
from countfit.engine.absorbed.climb import Climb
from countfit.engine.absorbed.effects import AbsorbedLikelihood, Effects
from countfit.engine.absorbed.optimum import AbsorbedOptimum, Projection
from countfit.engine.absorbed.separation import Cone, Separation, separate
from countfit.engine.absorbed.system import System
from countfit.engine.basis import Basis
from countfit.engine.climb import not_finite
from countfit.engine.limits import Limit
from countfit.engine.newton import Iterate
from countfit.engine.problem import Likelihood
from countfit.engine.separation import column_sizes, take_limit
from countfit.errors import ConvergenceError
from countfit.numerics.types import Array

if TYPE_CHECKING:
    from countfit.engine.absorbed.solve import AbsorbedSolver

# Gains, in rows' log-likelihoods, below which steps that don't shrink are a drift towards some limit.
SEPARATING, DISPERSING = 1e-4, 1e-9


class Search:
    """One solution. Each time that it finds a limit, it climbs again on what that leaves."""

    likelihood: Likelihood
    z: Array

    def __init__(
        self, solver: "AbsorbedSolver", basis: Basis, separation: Separation, point: Array, effects: Array
    ) -> None:
        self.solver, self.basis, self.point, self.effects, self.iterations = solver, basis, point, effects, 0
        self._begin(separation)

    def run(self) -> AbsorbedOptimum:
        while (panel := self.separation.rest.panel).rows.count:
            basis, last, next_look = self.likelihood.basis, None, np.inf
            climb = Climb(panel, self.likelihood, self.solver.scales)
            for now in climb.iterates(self.z, self.effects + panel.shift(self.point)):
                last, self.iterations, gain = now, self.iterations + 1, now.decrement / climb.gauge.tick
                if self.iterations > newton.MOST_ITERATIONS:
                    raise self._failure(climb, now)
                # Beside very heavy rows, a drift is lost in rounding while it still gains much.
                small = max(SEPARATING, 1e-10 * climb.gathered.by_level[0].sum() / climb.gauge.tick)
                if not (now.converged or (now.persisted >= 2 and gain < min(small, next_look))):
                    continue
                self.z, effects = climb.split(now.z + now.step * now.converged)
                self.point = basis.point(self.z)
                self.effects, next_look = effects - panel.shift(self.point), max(gain * 1e-3, min(gain, DISPERSING))
                if self._separated(climb, now) or self._dispersed(climb, now, gain):
                    break
                if now.converged:
                    if now.factor is None:
                        raise self._failure(climb, now)
                    left = climb.refined()
                    value = now.sums.value + now.decrement / 2
                    return self._optimum(value, left.sums.information, Projection.of(panel, basis, left))
            else:
                raise self._failure(climb, last)
        nothing = Projection(System.unweighted(panel.levels), np.zeros((0, len(self.effects))))
        return self._optimum(0.0, np.zeros((0, 0)), nothing)

    def _begin(self, separation: Separation) -> None:
        self.separation, basis = separation, separation.rest.basis
        if basis.plain:
            self.z = self.point
        else:
            basis, self.z = basis.moved_to(self.point), np.zeros(len(basis))
        self.likelihood = self.solver.likelihood_on(basis)

    def _separated(self, climb: Climb, now: Iterate) -> bool:
        """Rows whose weight is all but gone are suspects, also at convergence: rounding may hide their drift."""
        solver, known, weights = self.solver, self.separation, climb.gathered.weights
        faint = weights < max(100 * now.decrement, 1e-7 * climb.gauge.tick, 1e-9 * weights.max())
        if not faint.any():
            return False
        suspects = np.zeros(len(known.rows), dtype=bool)
        suspects[~known.rows] = faint
        step, effects = climb.split(now.step)
        step = self.likelihood.basis.direction(step)
        travel = np.array([step, self.point]), np.array([effects - climb.panel.shift(step), self.effects])
        found = separate(solver.kept.panel, self.basis, solver.sides, known, suspects & (solver.sides != 0), travel)
        if found is not None:
            self._begin(found)
        return found is not None

    def _dispersed(self, climb: Climb, now: Iterate, gain: float) -> bool:
        """A limit of the dispersion leaves the mean alone, so the ordinary search finds it with the effects held."""
        if not self.solver.family.extra or gain > DISPERSING:
            return False
        mean, further = _by_part(self.likelihood.basis)
        faded = np.abs(now.sums.information.diagonal()) < 1e-8 * climb.gauge.tick * climb.gauge.limited**2
        if not len(further) or (now.converged and not faded.any()):
            return False
        held = self._with_effects(replace(self.likelihood, basis=further.moved_to(self.point)))
        free, rows = _by_part(self.separation.rest.basis)[1], climb.panel.rows
        found = take_limit(rows, held, np.zeros(len(further)), free, 1e-4, self.solver.scales.row_tick)
        if found is not None:
            self.point = found.basis.origin
            basis = mean.joined(found.basis.direction(np.eye(len(found.basis)))).moved_to(self.point)
            self.likelihood, self.z = replace(self.likelihood, basis=basis, limit=found.limit), np.zeros(len(basis))
        return found is not None

    def _with_effects(self, likelihood: Likelihood, directions: Array | None = None) -> AbsorbedLikelihood:
        if directions is None:
            directions = np.zeros((len(likelihood.limit.directions), len(self.effects)))
        effects = Effects(self.solver.every.factors, self.effects, self.solver.gone, directions)
        return AbsorbedLikelihood(
            likelihood.family, likelihood.basis, likelihood.limit, likelihood.unit, effects=effects
        )

    def _optimum(self, value: float, information: Array, projection: Projection) -> AbsorbedOptimum:
        solver, (_, rest, cone), likelihood = self.solver, self.separation, self.likelihood
        limit, directions = likelihood.limit, None
        if cone is None and len(rest.null):
            cone = Cone(rest, rest.panel.take(np.zeros(0, np.intp)), solver.sides[:0], self.effects[None])
        if cone is not None or solver.gone.any():
            # Directions of the dispersion are added to the first, and those of the mean follow.
            moves, directions = (
                cone.directions() if cone else (np.zeros((1, len(self.point))), np.zeros((1, len(self.effects))))
            )
            moves[0] += limit.directions[:1].sum(axis=0)
            directions = np.vstack([directions, np.zeros((len(limit.directions[1:]), len(self.effects)))])
            sizes = column_sizes(solver.rows, self.basis.design) if cone else limit.sizes
            limit = Limit(np.vstack([moves, limit.directions[1:]]), limit.flat, sizes)
        absorbed = self._with_effects(replace(likelihood, limit=limit), directions)
        return AbsorbedOptimum(
            likelihood=absorbed,
            z=self.z,
            value=value,
            information=information,
            iterations=self.iterations,
            projection=projection,
            finite=rest.panel,
            ordinary=likelihood,
        )

    def _failure(self, climb: Climb, last: Iterate | None) -> ConvergenceError:
        name = self.solver.family.name
        if last is None:
            return not_finite(self.solver.family)
        return ConvergenceError(
            f"The {name} fit with absorbed effects didn't converge. The data may say too little about some levels; "
            "absorb fewer factors, merge sparse levels, or use a random effect."
        )


def _by_part(basis: Basis) -> tuple[Basis, Basis]:
    """The directions that move the mean, and the others."""
    moves_mean = np.abs(basis.direction(np.eye(len(basis)))[:, basis.design.spans[0]]).sum(axis=1) > 0
    return basis.select(moves_mean), basis.select(~moves_mean)
