"""From a start to the supremum of an absorbed likelihood, out to any limit of the mean or the dispersion."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from countfit.errors import ConvergenceError
from countfit.latent.absorbed.effects import AbsorbedEffects
from countfit.latent.absorbed.newton_run import AbsorbedNewtonRun
from countfit.latent.absorbed.optimum import AbsorbedOptimum, Projection
from countfit.latent.absorbed.problem import AbsorbedProblem
from countfit.latent.absorbed.separation import AbsorbedCone, Separation, separate
from countfit.latent.absorbed.system import System
from countfit.numerics.types import Array
from countfit.solver.accumulate import Sums
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import Phase, Visit, maximize
from countfit.solver.newton import Iterate
from countfit.solver.newton_run import not_finite
from countfit.solver.recession import RecessionCone
from countfit.solver.separation import column_sizes, limit_apart_from, take_limit
from countfit.solver.subspace import Subspace

# Gains, in rows' log-likelihoods, below which steps that don't shrink are a drift towards some limit.
SEPARATING = 1e-4
DISPERSING = 1e-9
# The only iterate of a leg on which every row is at its limit.
NO_ROWS = Iterate(np.zeros(0), Sums(0.0, np.zeros(0), np.zeros((0, 0))), np.zeros(0), 0.0, 0.0, None)


def search(
    absorbed: AbsorbedProblem, subspace: Subspace, separation: Separation, point: Array, effects: Array
) -> AbsorbedOptimum:
    phase, current, visits = maximize(_AbsorbedPhase.on(absorbed, subspace, separation, point, effects))
    grouped = phase.separation.rest.grouped
    if current is NO_ROWS:
        nothing = Projection(System.unweighted(grouped.levels), np.zeros((0, len(effects))))
        return phase.optimum(0.0, np.zeros((0, 0)), nothing, visits[:-1])
    left = phase.climb.refined()
    projection = Projection.of(grouped, phase.likelihood.subspace, left)
    return phase.reached(current).optimum(
        current.sums.value + current.decrement / 2, left.sums.information, projection, visits
    )


@dataclass(frozen=True, eq=False)
class _AbsorbedPhase(Phase):
    """On the rows that `separation` leaves. It starts at `point`; `unrestricted` precedes any limit."""

    absorbed: AbsorbedProblem
    unrestricted: Subspace
    separation: Separation
    likelihood: Likelihood
    free: Array
    point: Array
    effects: Array

    @classmethod
    def on(
        cls, absorbed: AbsorbedProblem, unrestricted: Subspace, separation: Separation, point: Array, effects: Array
    ) -> Self:
        subspace = separation.rest.subspace
        subspace, free = (subspace, point) if subspace.plain else (subspace.moved_to(point), np.zeros(len(subspace)))
        return cls(
            absorbed, unrestricted, separation, absorbed.coefficients.likelihood_on(subspace), free, point, effects
        )

    @cached_property
    def climb(self) -> AbsorbedNewtonRun:
        return AbsorbedNewtonRun(self.separation.rest.grouped, self.likelihood, self.absorbed.coefficients.scales)

    def iterates(self) -> Iterator[Iterate]:
        grouped = self.separation.rest.grouped
        if not grouped.rows.count:
            return iter([NO_ROWS])
        return self.climb.iterates(self.free, self.effects + grouped.shift(self.point))

    def visit(self, current: Iterate) -> Visit:
        subspace = self.likelihood.subspace
        return Visit(subspace, current.free[: len(subspace)].copy(), current.sums.value)

    def suffices(self, current: Iterate) -> bool:
        return current is NO_ROWS

    def limit_tolerance(self, current: Iterate, ill_conditioned: bool) -> float:
        # Beside very heavy rows, a drift is lost in rounding while it still gains much.
        small = max(SEPARATING * self.climb.scaling.loglik_scale, 1e-10 * self.climb.gathered.by_level[0].sum())
        return (
            SEPARATING if current.converged or (current.steps_not_shrinking >= 2 and current.decrement < small) else 0.0
        )

    def next_search(self, current: Iterate) -> float:
        return max(super().next_search(current), min(current.decrement, DISPERSING * self.climb.scaling.loglik_scale))

    def to_limit(self, current: Iterate, limit_tolerance: float) -> Self | None:
        here = self.reached(current)
        return here._separated(self.climb, current) or here._dispersed(self.climb, current, limit_tolerance)

    def off_stationary(self, current: Iterate, is_suspect: bool) -> None:
        if current.factor is None:
            raise self.failure(current)

    def failure(self, last: Iterate | None) -> ConvergenceError:
        if last is None:
            return not_finite(self.absorbed.coefficients.family)
        return ConvergenceError(
            f"The {self.likelihood.family.name} fit with absorbed effects didn't converge. The data may say too little "
            "about some levels; absorb fewer factors, merge sparse levels, or use a random effect."
        )

    def reached(self, current: Iterate) -> Self:
        free, effects = self.climb.split(current.free + current.step * current.converged)
        point = self.likelihood.subspace.point(free)
        return replace(self, free=free, point=point, effects=effects - self.climb.grouped.shift(point))

    def _separated(self, climb: AbsorbedNewtonRun, current: Iterate) -> Self | None:
        """Rows whose weight is all but gone are suspects, also at convergence: rounding may hide their drift."""
        absorbed = self.absorbed
        known = self.separation
        weights = climb.gathered.weights
        faint = weights < max(100 * current.decrement, 1e-7 * climb.scaling.loglik_scale, 1e-9 * weights.max())
        if not faint.any():
            return None
        suspects = np.zeros(len(known.rows), dtype=bool)
        suspects[~known.rows] = faint
        step, effects = climb.split(current.step)
        step = self.likelihood.subspace.direction(step)
        travel = np.array([step, self.point]), np.array([effects - climb.grouped.shift(step), self.effects])
        found = separate(
            absorbed.kept.grouped, self.unrestricted, absorbed.sides, known, suspects & (absorbed.sides != 0), travel
        )
        return None if found is None else self.on(absorbed, self.unrestricted, found, self.point, self.effects)

    def _dispersed(self, climb: AbsorbedNewtonRun, current: Iterate, limit_tolerance: float) -> Self | None:
        """A limit of the dispersion leaves the mean alone, so the ordinary search finds it with the effects held."""
        if not self.likelihood.family.extra or current.decrement > DISPERSING * climb.scaling.loglik_scale:
            return None
        faded = (
            np.abs(current.sums.information.diagonal()) < 1e-8 * climb.scaling.loglik_scale * climb.scaling.cap_units**2
        )
        if current.converged and not faded.any():
            return None
        design = self.likelihood.subspace.design
        of_mean = np.arange(design.size) < design.spans[0].stop
        scale = self.absorbed.coefficients.scales.row_loglik_scale
        look = partial(take_limit, climb.grouped.rows, limit_tolerance=limit_tolerance, loglik_scale=scale)
        held = replace(self.likelihood, effects=self._effects(self.likelihood.limit))
        if (found := limit_apart_from(of_mean, look, held, self.free, self.separation.rest.subspace)) is None:
            return None
        subspace = found.subspace
        return replace(self, likelihood=found.without_effects, free=np.zeros(len(subspace)), point=subspace.origin)

    def _effects(self, limit: RecessionCone, directions: Array | None = None) -> AbsorbedEffects:
        if directions is None:
            directions = np.zeros((len(limit.directions), len(self.effects)))
        return AbsorbedEffects(self.absorbed.every.factors, self.effects, self.absorbed.separated, directions)

    def optimum(
        self, value: float, information: Array, projection: Projection, visits: tuple[Visit, ...]
    ) -> AbsorbedOptimum:
        absorbed = self.absorbed
        (_, rest, cone) = self.separation
        likelihood = self.likelihood
        limit = likelihood.limit
        directions = None
        if cone is None and len(rest.null):
            cone = AbsorbedCone(rest, rest.grouped.take(np.zeros(0, np.intp)), absorbed.sides[:0], self.effects[None])
        if cone is not None or absorbed.separated.any():
            # Directions of the dispersion are added to the first, and those of the mean follow.
            moves, directions = (
                cone.directions() if cone else (np.zeros((1, len(self.point))), np.zeros((1, len(self.effects))))
            )
            moves[0] += limit.directions[:1].sum(axis=0)
            directions = np.vstack([directions, np.zeros((len(limit.directions[1:]), len(self.effects)))])
            sizes = column_sizes(absorbed.coefficients.rows, self.unrestricted.design) if cone else limit.sizes
            limit = RecessionCone(np.vstack([moves, limit.directions[1:]]), limit.null_directions, sizes)
        effects = self._effects(limit, directions)
        return AbsorbedOptimum(
            likelihood=replace(likelihood, limit=limit, effects=effects),
            effects=effects,
            free=self.free,
            value=value,
            information=information,
            visits=visits,
            projection=projection,
            finite=rest.grouped,
            ordinary=likelihood,
        )
