"""The problem of fitting a family to some rows: its aliased columns, its starts, and the highest maximum."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar, final

import numpy as np

from countfit.design.design import Design
from countfit.design.rows import Block, MemoryRows, Rows
from countfit.errors import ConvergenceError
from countfit.families import Family
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver import accumulate, newton, starts
from countfit.solver.aliasing import identify, is_well_conditioned
from countfit.solver.boundary import supremum_from
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import Visit, run_until
from countfit.solver.newton_run import Optimum, Scales
from countfit.solver.objective import PenaltyTerms, objective_of
from countfit.solver.recession import RecessionCone
from countfit.solver.separation import column_sizes
from countfit.solver.stopping import ScoringDone
from countfit.solver.subspace import Subspace
from countfit.solver.tolerances import SAME_MAXIMUM, SAMPLED_TOLERANCE, VAGUE_DISPERSION

Found = TypeVar("Found", bound=Optimum)

# A log(theta) at which the overdispersion is too small to matter.
NEARLY_POISSON = 25.0
# An extra start multiplies a mixture's zero part by this.
SHARPENING = 3.0
# A zero part is steep if its slopes move its predictor by this much, which makes some row all but certain.
STEEP_ZERO_PART = 10.0
# A start near a step is followed only if its log-likelihood is within this of the maximum's.
STEP_SHORTFALL = 10.0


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
        points = starts.candidates(self.subsamples, likelihood, constant, self.scales)
        for free in points if points[-1] is constant else [*points, constant]:
            if free is constant and free is not points[-1] and found:
                break
            try:
                found.append(self._supremum_from(likelihood, free, scoring))
            except ConvergenceError:
                if free is constant and not found:
                    raise
        # An ordinary maximum is known to hide others of these kinds.
        for extra_start in (self._sharper_zero_part, self._step_in_zero_part, self._no_overdispersion):
            if (start := extra_start(subspace, self.highest(found))) is not None:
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

    def _sharper_zero_part(self, subspace: Subspace, best: Optimum) -> Array | None:
        """A start for a mixture of few rows, which often has another maximum where its zero part rises more sharply."""
        design = subspace.design
        if not self._models_inflation or best.likelihood.has_limit:
            return None
        if subspace is not self.subspace or len(self.subsamples) > 1:
            return None
        point = best.point.copy()
        point[design.spans[-1]] *= SHARPENING
        return subspace.coordinates(point)

    def _step_in_zero_part(self, subspace: Subspace, best: Optimum) -> Array | None:
        """A start for a mixture whose zero part is steep already, since a step can lie beyond a valley from there."""
        span = subspace.design.spans[-1]
        if not (self._models_inflation and subspace.design.layouts[-1].has_intercept):
            return None
        extent = np.abs(best.point * self.subspace.direction(self.sensitivity))[span][1:].sum()
        if extent < STEEP_ZERO_PART or (point := starts.near_step(self.rows, best.point)) is None:
            return None
        free = subspace.coordinates(point)
        # A hypothesis on the zero part rules the step out.
        if not np.allclose(subspace.point(free), point):
            return None
        value = objective_of(self.rows, self.likelihood_on(subspace), self.penalty)(free).value
        return free if value > best.value - STEP_SHORTFALL * self.scales.weight else None

    def _no_overdispersion(self, subspace: Subspace, best: Optimum) -> Array | None:
        """A start at no overdispersion, where a few huge counts can hold up a peak beyond a valley from a vague one."""
        design = subspace.design
        k = vanishing_dispersion(design, self.family)
        if k is None or best.likelihood.has_limit or best.likelihood.subspace is not subspace:
            return None
        axis = subspace.columns == design.spans[k].start
        if best.information.diagonal()[axis].min(initial=np.inf) < VAGUE_DISPERSION * self.scales.weight:
            held = subspace.select(~axis).moved_to(subspace.point(np.where(axis, NEARLY_POISSON, 0.0)))
            with suppress(ConvergenceError):
                rival = self._supremum_from(replace(best.likelihood, subspace=held), best.free[~axis], False)
                if rival.value > best.value:
                    return subspace.coordinates(rival.point)
        return None

    @property
    def _models_inflation(self) -> bool:
        """Whether the family is a mixture with structural zeros, whose chance differs among the rows."""
        return self.family.has_zero_part and self.family.multimodal and not self.subspace.design.layouts[-1].constant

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


def vanishing_dispersion(design: Design, family: Family) -> int | None:
    """The constant predictor, if there is one, whose upper limit is a simpler family."""
    is_candidate = design.size > 1 and len(family.extra) == 1
    return next((k for k in design.constant_dispersions if is_candidate and family.boundary(k, 1)), None)


def _informative_rows(family: Family, block: Block, eta: list[PerRow]) -> Jet:
    """Unit weights for the rows whose likelihood depends on each predictor."""
    return {(k, k): 1.0 * margin.matters for k, margin in enumerate(family.margins(block.outcome))}
