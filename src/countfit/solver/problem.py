"""The problem of fitting a family to some rows: its aliased columns, its starts, and the highest maximum."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar, final

import numpy as np

from countfit.caching import cached_property
from countfit.design.rows import Block, MemoryRows, Rows
from countfit.errors import ConvergenceError
from countfit.families import Family
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver import accumulate, newton, starts
from countfit.solver.aliasing import identify, is_well_conditioned
from countfit.solver.boundary import supremum_from
from countfit.solver.extra_starts import ExtraStarts
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import Visit, run_until
from countfit.solver.newton_run import Optimum, Scales
from countfit.solver.objective import PenaltyTerms, objective_of
from countfit.solver.recession import RecessionCone
from countfit.solver.rough_maxima import candidates
from countfit.solver.separation import column_sizes
from countfit.solver.stopping import ScoringDone
from countfit.solver.subspace import Subspace
from countfit.solver.tolerances import SAME_MAXIMUM, SAMPLED_TOLERANCE

Found = TypeVar("Found", bound=Optimum)


@final
@dataclass(frozen=True, eq=False)
class Problem:
    """The setup that every fit of one family to the same rows shares, so that refits start cheaply.

    `subspace` spans the coefficients that aren't aliased. `aliased` are the others' positions, and the null
    directions of `aliases` are those that change no row. `levels` are the constant predictors to start from.
    """

    subsamples: list[Rows]
    family: Family
    subspace: Subspace
    aliased: Array
    aliases: RecessionCone
    scales: Scales
    levels: list[float]
    unit: float
    penalty: PenaltyTerms | None = None

    @classmethod
    @np.errstate(all="ignore")
    def prepare(
        cls, rows: Rows, family: Family, penalty: PenaltyTerms | None = None, within: Subspace | None = None
    ) -> "Problem":
        """Find the aliased columns and the typical sizes, of the coefficients `within` a subspace or of all.

        A penalized coefficient is never aliased.
        """
        design = rows.design
        subsamples = starts.samples(rows)
        weights = partial(_informative_rows, family)
        subspace = Subspace.whole(design) if within is None else within
        if penalty is not None:
            subspace = subspace.select(~penalty.penalized)
        aliases = RecessionCone.none(design.size)
        aliased = np.zeros(0, np.intp)
        # Columns that a sample can tell apart need no pass over all the rows.
        for level in range(len(subsamples)):
            sample = subsamples[level]
            matrix = accumulate.gram(sample, subspace, weights)
            if is_well_conditioned(sample, subspace, matrix):
                break
            if level == 0 and len(subsamples) > 1 and isinstance(rows, MemoryRows):
                subsamples = starts.with_rare_rows(subsamples, rows, identify(sample, subspace, weights, matrix)[1])
                sample = subsamples[0]
                if is_well_conditioned(sample, subspace, accumulate.gram(sample, subspace, weights)):
                    break
        else:
            columns = subspace.columns
            subspace, null, dropped = identify(rows, subspace, weights, matrix)
            aliased = columns[dropped]
            if len(null):
                aliases = aliases.extended(null_directions=null, sizes=column_sizes(rows, design))
        if penalty is not None:
            subspace = subspace.joined(np.eye(design.size)[penalty.penalized])
            sample = rows
        obs, offsets = starts.pooled_outcome(subsamples[0])
        scales = Scales.of(sample, family, obs)
        if len(subsamples) > 1:
            scales = replace(scales, tolerance=SAMPLED_TOLERANCE)
        levels = starts.constants(family, obs, offsets)
        return cls(
            subsamples, family, subspace, aliased, aliases, scales, levels, starts.typical_size(family, obs), penalty
        )

    @property
    def rows(self) -> Rows:
        return self.subsamples[-1]

    @property
    def unpenalized(self) -> "Problem":
        return replace(self, penalty=None)

    @cached_property
    def sensitivity(self) -> Array:
        """How far a unit change in each coordinate of `subspace` can move a predictor."""
        return np.asarray(accumulate.largest_column_values(self.scales.scaling_sample, self.subspace).max(axis=0))

    @np.errstate(all="ignore")
    def solve(
        self, subspace: Subspace | None = None, start: Array | None = None, scoring: bool = False, explore: bool = True
    ) -> Optimum:
        """The supremum over `subspace`, which lies in the problem's own. A warm `start` is in its coordinates.

        A family with local maxima tries its own starts as well, unless `explore` is off. With `scoring`, Fisher's
        steps lead the way, and Newton's only settle the last digits.
        """
        subspace = self.subspace if subspace is None else subspace
        likelihood = self.likelihood_on(subspace)
        found: list[Optimum] = []
        if start is not None:
            with suppress(ConvergenceError):
                start = starts.inside_domain(self.rows, likelihood, start, self.scales)
                found.append(self._supremum_from(likelihood, start, scoring))
            if found and not (explore and self.family.multimodal):
                return found[0]
        constant = self.constant_start(likelihood)
        points = candidates(self.subsamples, likelihood, constant, self.scales)
        for free in points:
            try:
                found.append(self._supremum_from(likelihood, free, scoring))
            except ConvergenceError:
                if free is constant and not found:
                    raise
        if not found:
            found.append(self._supremum_from(likelihood, constant, scoring))
        for extra_start in self._extra_starts(likelihood):
            if (start := extra_start(self.highest(found))) is not None:
                with suppress(ConvergenceError):
                    found.append(self._supremum_from(likelihood, start, scoring))
        return self.highest(found)

    def cross_products(self) -> Array:
        """X'X of each predictor's columns in `subspace`, with the rows' own weights and no working weights."""
        alike: Jet = {(k, k): 1.0 for k in range(len(self.family.parts))}
        return accumulate.gram(self.rows, self.subspace, lambda block, eta: alike, weighted=True)

    def likelihood_on(self, subspace: Subspace) -> Likelihood:
        """The likelihood over this subspace, before any limit is taken."""
        return Likelihood(self.family, subspace, RecessionCone.none(subspace.design.size), self.unit)

    def constant_start(self, likelihood: Likelihood) -> Array:
        """The start with constant predictors, or a valid point near it."""
        constant = starts.constant_start(self.scales.scaling_sample, likelihood, self.levels)
        return starts.inside_domain(self.rows, likelihood, constant, self.scales)

    def highest(self, found: list[Found]) -> Found:
        """The highest maximum; of those that differ only by rounding, the first."""
        if len(found) == 1:
            return found[0]
        top = max(optimum.value for optimum in found)
        return next(optimum for optimum in found if optimum.value >= top - SAME_MAXIMUM * self.scales.loglik_scale)

    def _extra_starts(self, likelihood: Likelihood) -> list[Callable[[Optimum], Array | None]]:
        """The ways from a maximum to a start for a higher one. They concern a zero part or a dispersion."""
        if len(self.levels) == 1:
            return []
        extra = ExtraStarts(self.rows, likelihood, self.scales, self.penalty)
        is_small_and_whole = len(self.subsamples) == 1 and likelihood.subspace is self.subspace
        first = [extra.sharper_zero_part] if is_small_and_whole else []
        return [*first, extra.step_in_zero_part, extra.no_overdispersion]

    def _supremum_from(self, likelihood: Likelihood, start: Array, scoring: bool) -> Optimum:
        """The supremum that is reached from one start, by way of Fisher scoring if `scoring` is on."""
        if not scoring:
            return supremum_from(self.rows, likelihood, start, self.scales, self.penalty)
        objective = objective_of(self.rows, likelihood, self.penalty, expected=True)
        run = run_until(ScoringDone(), newton.iterates(objective, start, self.scales.scaling(likelihood)))
        visits = [Visit(likelihood.subspace, free, value, "fisher") for free, value in run.path]
        # One step takes a level of zeros right onto the edge of a bounded link, where Newton's method can't start.
        free = starts.inside_domain(self.rows, likelihood, visits[-1].free if visits else start, self.scales, start)
        optimum = supremum_from(self.rows, likelihood, free, self.scales, self.penalty)
        # Newton's method starts at the last of Fisher's points.
        return replace(optimum, visits=(*visits[:-1], *optimum.visits))


def _informative_rows(family: Family, block: Block, eta: list[PerRow]) -> Jet:
    """Unit weights for the rows whose likelihood depends on each predictor."""
    return {(k, k): 1.0 * margin.matters for k, margin in enumerate(family.margins(block.outcome))}
