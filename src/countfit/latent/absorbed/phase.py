"""One run of Newton's method with absorbed effects, and the limits at which the next one starts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from countfit.errors import ConvergenceError
from countfit.latent.absorbed.effects import AbsorbedEffects
from countfit.latent.absorbed.modification import Modification
from countfit.latent.absorbed.newton_run import AbsorbedNewtonRun
from countfit.latent.absorbed.optimum import AbsorbedOptimum, Projection
from countfit.latent.absorbed.problem import AbsorbedProblem
from countfit.latent.absorbed.profile_likelihood import Profiled, ProfileLikelihood
from countfit.latent.absorbed.separation import AbsorbedCone, Separation, separate
from countfit.latent.absorbed.tolerances import (
    DISPERSION_GAIN,
    FADED_INFORMATION,
    FAINT_SHARE,
    FAINT_WEIGHT,
    HEAVY_ROW_ROUNDING,
    SEPARATION_GAIN,
)
from countfit.numerics.types import Array
from countfit.solver.accumulate import Sums
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import Phase, Visit
from countfit.solver.newton import Iterate
from countfit.solver.newton_run import not_finite
from countfit.solver.recession import RecessionCone
from countfit.solver.separation import column_sizes, limit_apart_from, take_limit
from countfit.solver.subspace import Subspace

# The only iterate of a phase in which every row is at its limit.
NO_ROWS = Iterate(np.zeros(0), Sums(0.0, np.zeros(0), np.zeros((0, 0))), np.zeros(0), 0.0, 0.0, None)


@dataclass(frozen=True, eq=False)
class AbsorbedPhase(Phase):
    """The `Phase` of an absorbed fit, on the rows that `separation` leaves.

    It starts at `point` and `effects`. `unrestricted` is the subspace before any limit was taken.
    """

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
        """The phase that starts at this point, in the subspace that the separation leaves."""
        subspace = separation.rest.subspace
        free = point
        if not subspace.plain:
            subspace = subspace.moved_to(point)
            free = np.zeros(len(subspace))
        return cls(
            absorbed, unrestricted, separation, absorbed.coefficients.likelihood_on(subspace), free, point, effects
        )

    @cached_property
    def run(self) -> AbsorbedNewtonRun:
        return AbsorbedNewtonRun(self.separation.rest.grouped, self.likelihood, self.absorbed.coefficients.scales)

    def iterates(self) -> Iterator[Iterate]:
        grouped = self.separation.rest.grouped
        if not grouped.rows.count:
            return iter([NO_ROWS])
        return self.run.iterates(self.free, self.effects + grouped.shift(self.point))

    def visit(self, current: Iterate) -> Visit:
        subspace = self.likelihood.subspace
        return Visit(subspace, current.free[: len(subspace)].copy(), current.sums.value)

    def suffices(self, current: Iterate) -> bool:
        return current is NO_ROWS

    def limit_tolerance(self, current: Iterate, ill_conditioned: bool) -> float:
        # Beside very heavy rows, a divergence is lost in rounding while it still gains much.
        small = max(
            SEPARATION_GAIN * self.run.scaling.loglik_scale, HEAVY_ROW_ROUNDING * self.run.level_sums.by_level[0].sum()
        )
        return (
            SEPARATION_GAIN
            if current.converged or (current.steps_not_shrinking >= 2 and current.decrement < small)
            else 0.0
        )

    def next_search(self, current: Iterate) -> float:
        return max(
            super().next_search(current), min(current.decrement, DISPERSION_GAIN * self.run.scaling.loglik_scale)
        )

    def to_limit(self, current: Iterate, limit_tolerance: float) -> Self | None:
        here = self.reached(current)
        separated = here._with_more_separated(self.run, current)
        return separated or here._with_dispersion_limit(self.run, current, limit_tolerance)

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
        """This phase, moved to the iterate."""
        return self.moved_to(*self.run.split(current.free + current.step * current.converged))

    def moved_to(self, free: Array, effects: Array) -> Self:
        """This phase at these coefficients, with effects that go with the shifted columns."""
        point = self.likelihood.subspace.point(free)
        return replace(self, free=free, point=point, effects=effects - self.separation.rest.grouped.shift(point))

    def modified_maximum(self, modification: Modification) -> tuple[Profiled, bool]:
        """The result of `ProfileLikelihood.maximum` from this phase's start."""
        grouped = self.separation.rest.grouped
        effects = self.effects + grouped.shift(self.point)
        scales = self.absorbed.coefficients.scales
        return ProfileLikelihood(modification, grouped, self.likelihood, scales, lambda _: effects).maximum(self.free)

    def off_dispersion_limit(self) -> Self:
        """The phase with the same means and no limit of the dispersion, at about twice the Poisson's variance."""
        rest = self.separation.rest
        design = rest.subspace.design
        obs = rest.grouped.rows.outcome()
        wanted = self.point.copy()
        wanted[design.spans[1]] = 0.0
        if design.intercepts[1] is not None:
            wanted[design.intercepts[1]] = np.log(obs.average(obs.y))
        subspace = rest.subspace.moved_to(self.point)
        point = subspace.point(subspace.coordinates(wanted))
        return self.on(self.absorbed, self.unrestricted, self.separation, point, self.effects)

    def _with_more_separated(self, run: AbsorbedNewtonRun, current: Iterate) -> Self | None:
        """The next phase, with more rows separated; None if there are none.

        Rows with almost no weight are suspects, also at convergence: rounding may hide their divergence.
        """
        absorbed = self.absorbed
        known = self.separation
        weights = run.level_sums.weights
        faint = weights < max(
            100 * current.decrement, FAINT_WEIGHT * run.scaling.loglik_scale, FAINT_SHARE * weights.max()
        )
        if not faint.any():
            return None
        suspects = np.zeros(len(known.rows), dtype=bool)
        suspects[~known.rows] = faint
        step, effects = run.split(current.step)
        step = self.likelihood.subspace.direction(step)
        directions = np.array([step, self.point]), np.array([effects - run.grouped.shift(step), self.effects])
        suspects &= absorbed.sides != 0
        found = separate(absorbed.kept.grouped, self.unrestricted, absorbed.sides, known, suspects, directions)
        return None if found is None else self.on(absorbed, self.unrestricted, found, self.point, self.effects)

    def _with_dispersion_limit(self, run: AbsorbedNewtonRun, current: Iterate, limit_tolerance: float) -> Self | None:
        """The next phase, with the dispersion at its limit; None if it isn't heading there."""
        if not self.likelihood.family.extra or current.decrement > DISPERSION_GAIN * run.scaling.loglik_scale:
            return None
        faded = (
            np.abs(current.sums.information.diagonal())
            < FADED_INFORMATION * run.scaling.loglik_scale * run.scaling.cap_units**2
        )
        if current.converged and not faded.any():
            return None
        return self.at_dispersion_limit(limit_tolerance)

    def at_dispersion_limit(self, limit_tolerance: float) -> Self | None:
        """The phase at the limit of the dispersion that this one's start is near; None if there is none.

        Such a limit leaves the mean alone, so the ordinary search finds it with the effects held.
        """
        design = self.likelihood.subspace.design
        of_mean = np.arange(design.size) < design.spans[0].stop
        scale = self.absorbed.coefficients.scales.row_loglik_scale
        rows = self.separation.rest.grouped.rows
        find_limit = partial(take_limit, rows, limit_tolerance=limit_tolerance, loglik_scale=scale)
        held = replace(self.likelihood, effects=self._effects(self.likelihood.limit))
        if (found := limit_apart_from(of_mean, find_limit, held, self.free, self.separation.rest.subspace)) is None:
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
        """The maximum at this phase's start, with the limits of the mean and of the dispersion in one cone."""
        absorbed = self.absorbed
        rest = self.separation.rest
        cone = self.separation.cone
        likelihood = self.likelihood
        limit = likelihood.limit
        directions = None
        if cone is None and len(rest.null):
            cone = AbsorbedCone(rest, rest.grouped.take(np.zeros(0, np.intp)), absorbed.sides[:0], self.effects[None])
        if cone is not None or absorbed.separated.any():
            # Directions of the dispersion are added to the first, and those of the mean follow.
            if cone is None:
                moves = np.zeros((1, len(self.point)))
                directions = np.zeros((1, len(self.effects)))
            else:
                moves, directions = cone.directions()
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
