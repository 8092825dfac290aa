"""Fit a family to some rows: set the aliased columns aside, find starts, and climb from each."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import islice
from typing import TypeVar

import numpy as np

from countfit.design.design import Design
from countfit.design.memory import MemoryRows
from countfit.design.rows import Block, Rows
from countfit.errors import ConvergenceError
from countfit.families import Family
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver import accumulate, newton, starts
from countfit.solver.aliasing import identify, is_well_conditioned
from countfit.solver.boundary import climb_within
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum, Scales
from countfit.solver.recession import RecessionCone
from countfit.solver.separation import column_sizes
from countfit.solver.subspace import Subspace

Found = TypeVar("Found", bound=Optimum)

# An information on log(theta) below this leaves room for a higher maximum; none was seen above half of it.
VAGUE = 5.0
# The information is that of the last step but one. At this step, it no longer shows which sample led there.
SAMPLED_TOLERANCE = 1e-8
NEARLY_POISSON = 25.0


@dataclass(frozen=True, eq=False)
class Solver:
    """What every fit of one family to the same rows shares, so that refits start cheaply.

    `subspace` spans the coefficients that aren't aliased. `aliased` are the others' positions, and the flat
    directions of `aliases` are those that change no row.
    """

    subsamples: list[Rows]
    family: Family
    subspace: Subspace
    aliased: Array
    aliases: RecessionCone
    scales: Scales
    levels: list[float]
    unit: float

    @classmethod
    @np.errstate(all="ignore")
    def prepare(cls, rows: Rows, family: Family) -> "Solver":
        subsamples = starts.samples(rows)
        weights = partial(_mattering, family)
        subspace = Subspace.whole(rows.design)
        aliases = RecessionCone.none(rows.design.size)
        aliased = np.zeros(0, np.intp)
        # Columns that a sample can tell apart need no pass over all the rows.
        for level in range(len(subsamples)):
            matrix = accumulate.gram(scaling_sample := subsamples[level], subspace, weights)
            if is_well_conditioned(scaling_sample, subspace, matrix):
                break
            if level == 0 and len(subsamples) > 1 and isinstance(rows, MemoryRows):
                subsamples = starts.with_rare_rows(
                    subsamples, rows, identify(scaling_sample, subspace, weights, matrix)[1]
                )
                if is_well_conditioned(
                    scaling_sample := subsamples[0], subspace, accumulate.gram(scaling_sample, subspace, weights)
                ):
                    break
        else:
            subspace, null, aliased = identify(rows, subspace, weights, matrix)
            aliases = (
                aliases.extended(null_directions=null, sizes=column_sizes(rows, rows.design)) if len(null) else aliases
            )
        obs, offsets = starts.pooled_outcome(subsamples[0])
        scales = Scales.of(scaling_sample, family, obs)
        if len(subsamples) > 1:
            scales = replace(scales, tolerance=SAMPLED_TOLERANCE)
        unit = starts.typical_size(family, obs)
        return cls(subsamples, family, subspace, aliased, aliases, scales, starts.constants(family, obs, offsets), unit)

    @property
    def rows(self) -> Rows:
        return self.subsamples[-1]

    @cached_property
    def plain(self) -> "Solver":
        """Without the penalty or the random effects that a subclass adds."""
        return Solver(**{field.name: getattr(self, field.name) for field in fields(Solver)})

    @property
    def unpenalized(self) -> "Solver":
        return self

    @cached_property
    def reach(self) -> Array:
        """How far a unit change in each coordinate of `subspace` can move a predictor."""
        return np.asarray(accumulate.reach(self.scales.scaling_sample, self.subspace).max(axis=0))

    @np.errstate(all="ignore")
    def solve(
        self, subspace: Subspace | None = None, start: Array | None = None, scoring: bool = False, explore: bool = True
    ) -> Optimum:
        """The supremum over `subspace`, a subspace of this one's. A warm `start` is a z in it.

        A family with local maxima tries its own starts as well, unless `explore` is off. With `scoring`,
        Fisher's steps lead the way, and Newton's only settle the last digits.
        """
        subspace = self.subspace if subspace is None else subspace
        likelihood = self.likelihood_on(subspace)
        found: list[Optimum] = []
        if start is not None:
            with suppress(ConvergenceError):
                start = starts.inside_domain(self.rows, likelihood, start, self.scales)
                found.append(self._climb(likelihood, start, scoring))
            if found and not (explore and self.family.starting_models()):
                return found[0]
        flat = self.flat_start(likelihood)
        points = starts.candidates(self.subsamples, likelihood, flat, self.scales)
        for free in points if points[-1] is flat else [*points, flat]:
            if free is flat and free is not points[-1] and found:
                break
            try:
                found.append(self._climb(likelihood, free, scoring))
            except ConvergenceError:
                if free is flat and not found:
                    raise
        for free in self._extra_starts(subspace, max(found, key=lambda optimum: optimum.value)):
            with suppress(ConvergenceError):
                found.append(self._climb(likelihood, free, scoring))
        return self._highest(found)

    def likelihood_on(self, subspace: Subspace) -> Likelihood:
        """Before any limit is taken."""
        return Likelihood(self.family, subspace, RecessionCone.none(subspace.design.size), self.unit)

    def flat_start(self, likelihood: Likelihood) -> Array:
        """Constant predictors, or a valid point near them."""
        flat = starts.flat_start(self.scales.scaling_sample, likelihood, self.levels)
        return starts.inside_domain(self.rows, likelihood, flat, self.scales)

    def _highest(self, found: list[Found]) -> Found:
        """Of maxima that differ only by rounding, the first."""
        highest = max(optimum.value for optimum in found)
        return next(optimum for optimum in found if optimum.value >= highest - 1e-7 * self.scales.loglik_scale)

    def _extra_starts(self, subspace: Subspace, best: Optimum) -> Iterator[Array]:
        """Starts near the other maxima that an ordinary one is known to hide."""
        design = subspace.design
        family = self.family
        reached = best.likelihood.subspace
        if best.likelihood.has_limit:
            return
        is_mixture = family.has_zero_part and family.starting_models()
        if subspace is self.subspace and len(self.subsamples) == 1 and is_mixture and not design.layouts[-1].constant:
            # In few rows, a mixture often has another maximum at which its zero part rises more sharply.
            point = best.point.copy()
            point[design.spans[-1]] *= 3
            yield subspace.coordinates(point)
        if (k := vanishing_dispersion(design, family)) is None or reached is not subspace:
            return
        # A few huge counts can hold up a peak at no overdispersion, beyond a valley from a vague one.
        axis = subspace.columns == design.spans[k].start
        if best.information.diagonal()[axis].min(initial=np.inf) < VAGUE * self.scales.weight:
            held = subspace.select(~axis).moved_to(subspace.point(np.where(axis, NEARLY_POISSON, 0.0)))
            with suppress(ConvergenceError):
                rival = self._climb(replace(best.likelihood, subspace=held), best.free[~axis], False)
                if rival.value > best.value:
                    yield subspace.coordinates(rival.point)

    def _climb(self, likelihood: Likelihood, free: Array, scoring: bool) -> Optimum:
        steps = 0
        if scoring:
            objective = partial(likelihood.evaluate, self.rows, expected=True)
            for now in islice(newton.iterates(objective, start := free, self.scales.scaling(likelihood)), 25):
                if now.blocked or now.converged or now.persisted >= 3:
                    break
                free = now.free
                steps = steps + 1
            # One step takes a level of zeros right onto the edge of a bounded link, where no climb can start.
            free = starts.inside_domain(self.rows, likelihood, free, self.scales, start)
        optimum = climb_within(self.rows, likelihood, free, self.scales)
        return replace(optimum, iterations=optimum.iterations + steps) if steps else optimum


def vanishing_dispersion(design: Design, family: Family) -> int | None:
    """The constant predictor, if there is one, whose upper limit is a simpler family."""
    return next((k for k in design.constant_dispersions if design.size > 1 and family.boundary(k, 1)), None)


def _mattering(family: Family, block: Block, eta: list[PerRow]) -> Jet:
    return {(k, k): 1.0 * margin.matters for k, margin in enumerate(family.margins(block.outcome))}
