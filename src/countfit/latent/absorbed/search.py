"""From a start to the supremum of an absorbed likelihood, out to any limit of the mean or the dispersion."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from countfit.errors import ConvergenceError
from countfit.latent.absorbed.effects import AbsorbedEffects, AbsorbedLikelihood
from countfit.latent.absorbed.newton_run import AbsorbedNewtonRun
from countfit.latent.absorbed.optimum import AbsorbedOptimum, Projection
from countfit.latent.absorbed.separation import AbsorbedCone, Separation, separate
from countfit.latent.absorbed.system import System
from countfit.numerics.types import Array
from countfit.solver.accumulate import Sums
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import Phase, ascend
from countfit.solver.newton import Iterate
from countfit.solver.newton_run import not_finite
from countfit.solver.recession import RecessionCone
from countfit.solver.separation import column_sizes, take_limit
from countfit.solver.subspace import Subspace

if TYPE_CHECKING:
    from countfit.latent.absorbed.solve import AbsorbedSolver

# Gains, in rows' log-likelihoods, below which steps that don't shrink are a drift towards some limit.
SEPARATING = 1e-4
DISPERSING = 1e-9
# The only iterate of a leg on which every row is at its limit.
NO_ROWS = Iterate(np.zeros(0), Sums(0.0, np.zeros(0), np.zeros((0, 0))), np.zeros(0), 0.0, 0.0, None)


def search(
    solver: "AbsorbedSolver", subspace: Subspace, separation: Separation, point: Array, effects: Array
) -> AbsorbedOptimum:
    phase, now, iterations = ascend(_AbsorbedPhase.on(solver, subspace, separation, point, effects))
    grouped = phase.separation.rest.grouped
    if now is NO_ROWS:
        nothing = Projection(System.unweighted(grouped.levels), np.zeros((0, len(effects))))
        return phase.optimum(0.0, np.zeros((0, 0)), nothing, iterations - 1)
    left = phase.climb.refined()
    projection = Projection.of(grouped, phase.likelihood.subspace, left)
    return phase.reached(now).optimum(now.sums.value + now.decrement / 2, left.sums.information, projection, iterations)


@dataclass(frozen=True, eq=False)
class _AbsorbedPhase(Phase):
    """On the rows that `separation` leaves. It starts at `point`; `unrestricted` precedes any limit."""

    solver: "AbsorbedSolver"
    unrestricted: Subspace
    separation: Separation
    likelihood: Likelihood
    free: Array
    point: Array
    effects: Array

    @classmethod
    def on(
        cls, solver: "AbsorbedSolver", unrestricted: Subspace, separation: Separation, point: Array, effects: Array
    ) -> Self:
        subspace = separation.rest.subspace
        subspace, free = (subspace, point) if subspace.plain else (subspace.moved_to(point), np.zeros(len(subspace)))
        return cls(solver, unrestricted, separation, solver.likelihood_on(subspace), free, point, effects)

    @cached_property
    def climb(self) -> AbsorbedNewtonRun:
        return AbsorbedNewtonRun(self.separation.rest.grouped, self.likelihood, self.solver.scales)

    def iterates(self) -> Iterator[Iterate]:
        grouped = self.separation.rest.grouped
        if not grouped.rows.count:
            return iter([NO_ROWS])
        return self.climb.iterates(self.free, self.effects + grouped.shift(self.point))

    def suffices(self, now: Iterate) -> bool:
        return now is NO_ROWS

    def closeness(self, now: Iterate, ill_conditioned: bool) -> float:
        # Beside very heavy rows, a drift is lost in rounding while it still gains much.
        small = max(SEPARATING * self.climb.scaling.loglik_scale, 1e-10 * self.climb.gathered.by_level[0].sum())
        return SEPARATING if now.converged or (now.persisted >= 2 and now.decrement < small) else 0.0

    def next_look(self, now: Iterate) -> float:
        return max(super().next_look(now), min(now.decrement, DISPERSING * self.climb.scaling.loglik_scale))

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
        free, effects = self.climb.split(now.free + now.step * now.converged)
        point = self.likelihood.subspace.point(free)
        return replace(self, free=free, point=point, effects=effects - self.climb.grouped.shift(point))

    def _separated(self, climb: AbsorbedNewtonRun, now: Iterate) -> Self | None:
        """Rows whose weight is all but gone are suspects, also at convergence: rounding may hide their drift."""
        solver = self.solver
        known = self.separation
        weights = climb.gathered.weights
        faint = weights < max(100 * now.decrement, 1e-7 * climb.scaling.loglik_scale, 1e-9 * weights.max())
        if not faint.any():
            return None
        suspects = np.zeros(len(known.rows), dtype=bool)
        suspects[~known.rows] = faint
        step, effects = climb.split(now.step)
        step = self.likelihood.subspace.direction(step)
        travel = np.array([step, self.point]), np.array([effects - climb.grouped.shift(step), self.effects])
        found = separate(
            solver.kept.grouped, self.unrestricted, solver.sides, known, suspects & (solver.sides != 0), travel
        )
        return None if found is None else self.on(solver, self.unrestricted, found, self.point, self.effects)

    def _dispersed(self, climb: AbsorbedNewtonRun, now: Iterate, closeness: float) -> Self | None:
        """A limit of the dispersion leaves the mean alone, so the ordinary search finds it with the effects held."""
        if not self.solver.family.extra or now.decrement > DISPERSING * climb.scaling.loglik_scale:
            return None
        mean, further = _by_part(self.likelihood.subspace)
        faded = np.abs(now.sums.information.diagonal()) < 1e-8 * climb.scaling.loglik_scale * climb.scaling.limited**2
        if not len(further) or (now.converged and not faded.any()):
            return None
        held = self._with_effects(replace(self.likelihood, subspace=further.moved_to(self.point)))
        unrestricted = _by_part(self.separation.rest.subspace)[1]
        rows = climb.grouped.rows
        found = take_limit(
            rows, held, np.zeros(len(further)), unrestricted, closeness, self.solver.scales.row_loglik_scale
        )
        if found is None:
            return None
        subspace = mean.joined(found.subspace.direction(np.eye(len(found.subspace)))).moved_to(found.subspace.origin)
        likelihood = replace(self.likelihood, subspace=subspace, limit=found.limit)
        return replace(self, likelihood=likelihood, free=np.zeros(len(subspace)), point=subspace.origin)

    def _with_effects(self, likelihood: Likelihood, directions: Array | None = None) -> AbsorbedLikelihood:
        if directions is None:
            directions = np.zeros((len(likelihood.limit.directions), len(self.effects)))
        effects = AbsorbedEffects(self.solver.every.factors, self.effects, self.solver.separated, directions)
        return AbsorbedLikelihood(
            likelihood.family, likelihood.subspace, likelihood.limit, likelihood.unit, effects=effects
        )

    def optimum(self, value: float, information: Array, projection: Projection, iterations: int) -> AbsorbedOptimum:
        solver = self.solver
        (_, rest, cone) = self.separation
        likelihood = self.likelihood
        limit = likelihood.limit
        directions = None
        if cone is None and len(rest.null):
            cone = AbsorbedCone(rest, rest.grouped.take(np.zeros(0, np.intp)), solver.sides[:0], self.effects[None])
        if cone is not None or solver.separated.any():
            # Directions of the dispersion are added to the first, and those of the mean follow.
            moves, directions = (
                cone.directions() if cone else (np.zeros((1, len(self.point))), np.zeros((1, len(self.effects))))
            )
            moves[0] += limit.directions[:1].sum(axis=0)
            directions = np.vstack([directions, np.zeros((len(limit.directions[1:]), len(self.effects)))])
            sizes = column_sizes(solver.rows, self.unrestricted.design) if cone else limit.sizes
            limit = RecessionCone(np.vstack([moves, limit.directions[1:]]), limit.null_directions, sizes)
        absorbed = self._with_effects(replace(likelihood, limit=limit), directions)
        return AbsorbedOptimum(
            likelihood=absorbed,
            free=self.free,
            value=value,
            information=information,
            iterations=iterations,
            projection=projection,
            finite=rest.grouped,
            ordinary=likelihood,
        )


def _by_part(subspace: Subspace) -> tuple[Subspace, Subspace]:
    """The directions that move the mean, and the others."""
    moves_mean = np.abs(subspace.direction(np.eye(len(subspace)))[:, subspace.design.spans[0]]).sum(axis=1) > 0
    return subspace.select(moves_mean), subspace.select(~moves_mean)
