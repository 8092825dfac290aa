"""Starts near the other maxima that an ordinary one is known to hide. Each comes from the best maximum so far."""

from dataclasses import dataclass, replace

import numpy as np

from countfit.design.design import Design
from countfit.design.rows import Block, Rows
from countfit.errors import ConvergenceError
from countfit.families import Family
from countfit.numerics.types import Array
from countfit.solver.accumulate import largest_column_values
from countfit.solver.boundary import supremum_from
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum, Scales
from countfit.solver.objective import PenaltyTerms, objective_of
from countfit.solver.subspace import Subspace
from countfit.solver.tolerances import VAGUE_DISPERSION

# A log(theta) at which the overdispersion is too small to matter.
NEARLY_POISSON = 25.0
# A sharper zero part is this multiple of the fitted one.
SHARPENING = 3.0
# A zero part is steep if its slopes move its predictor by this much, which makes some row all but certain.
STEEP_ZERO_PART = 10.0
# In a start near a step, the zero part's predictor rises by this much between the two rows on either side.
STEP_RISE = 10.0
# That start is followed only if its log-likelihood is within this of the maximum's.
STEP_SHORTFALL = 10.0


@dataclass(frozen=True, eq=False)
class ExtraStarts:
    """The starts for a `likelihood` that is at no limit. Each is None where it doesn't apply."""

    rows: Rows
    likelihood: Likelihood
    scales: Scales
    penalty: PenaltyTerms | None

    def sharper_zero_part(self, best: Optimum) -> Array | None:
        """A start for a mixture of few rows, which often has another maximum where its zero part rises more sharply."""
        if not self._models_inflation or best.likelihood.has_limit:
            return None
        subspace = self.likelihood.subspace
        point = best.point.copy()
        point[subspace.design.spans[-1]] *= SHARPENING
        return subspace.coordinates(point)

    def step_in_zero_part(self, best: Optimum) -> Array | None:
        """A start for a mixture whose zero part is steep already, since a step can lie beyond a valley from there."""
        subspace = self.likelihood.subspace
        design = subspace.design
        if not (self._models_inflation and design.layouts[-1].has_intercept):
            return None
        largest = largest_column_values(self.scales.scaling_sample, Subspace.whole(design))[-1]
        extent = np.abs(best.point * largest)[design.spans[-1]][1:].sum()
        if extent < STEEP_ZERO_PART or (point := _near_step(self.rows, best.point)) is None:
            return None
        free = subspace.coordinates(point)
        # A hypothesis on the zero part rules the step out.
        if not np.allclose(subspace.point(free), point):
            return None
        value = objective_of(self.rows, self.likelihood, self.penalty)(free).value
        return free if value > best.value - STEP_SHORTFALL * self.scales.weight else None

    def no_overdispersion(self, best: Optimum) -> Array | None:
        """A start at no overdispersion, where a few huge counts can hold up a peak beyond a valley from a vague one."""
        subspace = self.likelihood.subspace
        k = vanishing_dispersion(subspace.design, self.likelihood.family)
        if k is None or best.likelihood.has_limit or best.likelihood.subspace is not subspace:
            return None
        axis = subspace.columns == subspace.design.spans[k].start
        if not min(best.information.diagonal()[axis].tolist(), default=np.inf) < VAGUE_DISPERSION * self.scales.weight:
            return None
        held = subspace.select(~axis).moved_to(subspace.point(np.where(axis, NEARLY_POISSON, 0.0)))
        try:
            rival = supremum_from(
                self.rows, replace(best.likelihood, subspace=held), best.free[~axis], self.scales, self.penalty
            )
        except ConvergenceError:
            return None
        return subspace.coordinates(rival.point) if rival.value > best.value else None

    @property
    def _models_inflation(self) -> bool:
        """Whether the family is a mixture with structural zeros, whose chance differs among the rows."""
        family = self.likelihood.family
        return family.has_zero_part and family.multimodal and not self.likelihood.subspace.design.layouts[-1].constant


def vanishing_dispersion(design: Design, family: Family) -> int | None:
    """The constant predictor, if there is one, whose upper limit is a simpler family."""
    is_candidate = design.size > 1 and len(family.extra) == 1
    return next((k for k in design.constant_dispersions if is_candidate and family.boundary(k, 1)), None)


def _near_step(rows: Rows, point: Array) -> Array | None:
    """The point with its zero part turned into nearly a step, just beyond the last row with a positive count.

    The rows keep their order in the zero part's predictor. None if no row lies beyond.
    """
    design = rows.design
    placed = design.to_slots(point)[-1]

    def last_positive(block: Block) -> float:
        return float(np.max(block.matrices[-1].times(placed), where=block.outcome.y > 0, initial=-np.inf))

    def first_beyond(block: Block) -> float:
        predictor = block.matrices[-1].times(placed)
        return float(np.min(predictor, where=predictor > below, initial=np.inf))

    below = rows.fold(last_positive, max)
    gap = rows.fold(first_beyond, min) - below
    if not np.isfinite(gap):
        return None
    span = design.spans[-1]
    stepped = point.copy()
    stepped[span.start] -= below + gap / 2
    stepped[span] *= STEP_RISE / gap
    return stepped
