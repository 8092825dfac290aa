"""The reference grid of estimated marginal means (Searle, Speed and Milliken 1980), and the means on it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from countfit.data.table import Table
from countfit.design.matrix import Matrix
from countfit.effects.averages import BOUNDLESS, MOST_SCENARIOS, Averages, Counterfactuals, MeanFunction, averaged
from countfit.effects.axes import Axis
from countfit.effects.cells import Cells, cells_of
from countfit.effects.grid import CellWeights, Linear, check_size, crossed, linear_grid, shares
from countfit.effects.overlap import Gap, gap_of
from countfit.effects.uncertainty import gradient_of_linear
from countfit.effects.variables import Variables
from countfit.effects.variants import Variant, Variants
from countfit.errors import listing
from countfit.families.residuals import flushed
from countfit.model.exposure import mean_is_proportional
from countfit.model.fitted import FittedModel
from countfit.numerics.types import Array
from countfit.progress import tracked
from countfit.warning import warn

MOST_GRID_ROWS = 20_000_000
PIECE_ROWS = 20_000


@dataclass(frozen=True)
class Grid:
    """A reference grid, with a mean for each combination of the values in `kept`.

    Those in `averaged` have equal weights, and other numbers are at their means.

    Each mean is a rate `per` so many units of exposure. Where a variable has one of the `gaps`, its partners are at
    their means over the rows of one level, which `shown_over` has for each of its values.
    """

    variables: Variables
    kept: list[Axis]
    averaged: list[Axis]
    per: float
    given_cells: Cells | None = None
    gaps: Mapping[str, Gap] = field(default_factory=dict)
    shown_over: Mapping[str, list[int | None]] = field(default_factory=dict)

    @classmethod
    def of(cls, variables: Variables, by: Sequence[str], at: Mapping[str, Any] | None, per: float) -> "Grid":
        """The grid that keeps the variables in `by`, and averages over all other factors and the values in `at`."""
        listed = {raw.name: raw.axis for raw in variables.all.values() if raw.axis and variables.terms_with(raw.name)}
        given = variables.axes(at)
        kept = variables.levels(by, given)
        names = {axis.name for axis in kept}
        others = [axis for name, axis in (listed | given).items() if name not in names]
        gaps = {}
        shown_over = {}
        placed = set(given)
        for axis in (*kept, *others):
            # A partner of two such variables can follow only the first.
            if (gap := gap_of(variables, variables[axis.name], placed)) is not None:
                levels = gap.levels_of(axis.values)
                shown_over[axis.name] = gap.shown_over(levels) if axis.name in names else [*map(gap.own_rows, levels)]
                gaps[axis.name] = gap
                placed.update(gap.partners)
        return cls(variables, kept, others, per, gaps=gaps)._with_partners(shown_over)

    def over_levels(self, levels: Mapping[str, int | None]) -> "Grid":
        """The same grid, with the partners of each of these variables at their means over one level, or over all."""
        if not levels:
            return self
        changes = {name: [level] * len(self.shown_over[name]) for name, level in levels.items()}
        return replace(self, given_cells=self.cells)._with_partners({**self.shown_over, **changes})

    def _with_partners(self, shown_over: Mapping[str, list[int | None]]) -> "Grid":
        """The same grid, whose axes have as companions the means of their partners over these levels."""

        def accompanied(axis: Axis) -> Axis:
            if (gap := self.gaps.get(axis.name)) is None:
                return axis
            companions = {}
            for name, means in zip(gap.partners, gap.means, strict=True):
                raw = self.variables[name]
                companions[name] = raw.column([raw.seen.mean if j is None else means[j] for j in shown_over[axis.name]])
            return replace(axis, companions=companions)

        kept = list(map(accompanied, self.kept))
        return replace(self, kept=kept, averaged=list(map(accompanied, self.averaged)), shown_over=shown_over)

    def under(self, estimate: FittedModel) -> "Grid":
        """The same grid for another fit of the same design. It leaves out the same cells."""
        if estimate is self.variables.estimate:
            return self
        return replace(self, variables=self.variables.under(estimate), given_cells=self.cells)

    @cached_property
    def fixed(self) -> dict[str, Any]:
        """One value for every variable: a number's mean, or any one value of what the grid varies."""
        every = self.variables.all.items()
        fixed = {name: raw.column([raw.seen.mean]) if raw.axis is None else raw.example for name, raw in every}
        return fixed | {axis.name: axis.values[:1] for axis in (*self.kept, *self.averaged)}

    @cached_property
    def cells(self) -> Cells:
        """The weights of the cells, where some are nested or left out. Leaving one out gives a warning."""
        if self.given_cells is not None:
            return self.given_cells
        cells = cells_of(self.variables, self.kept, self.averaged)
        if cells.left_out:
            warn(_left_out(cells))
        return cells

    @cached_property
    def exposures(self) -> Array:
        """The exposure at which each kept cell's mean is taken.

        It is one, except that a truncated mean isn't proportional to the exposure, and so is taken at the mean
        exposure, or at the one in `at`.
        """
        exposure = self.variables.exposure
        cells = prod(map(len, self.kept))
        setting = [axis for axis in self.averaged if axis.name in exposure.names]
        if mean_is_proportional(self.variables.estimate.family):
            return np.ones(cells)
        is_set = any(axis.name in exposure.names for axis in (*self.kept, *setting))
        if not (is_set and self.fixed.keys() >= set(exposure.names)):
            return np.full(cells, self.variables.mean_exposure)
        return np.asarray(exposure.in_table(crossed([*self.kept, *setting], self.fixed)).reshape(cells, -1).mean(1))

    @property
    def occurs(self) -> Array:
        """Whether nesting allows each combination of `kept`."""
        found = np.ones([len(axis) for axis in self.kept], dtype=bool)
        for each in self.cells.weights:
            own = tuple(axis.name for axis in self.kept if axis.name in each.names)
            totals = each.values.sum(axis=tuple(range(len(own), len(each.names))))
            found &= CellWeights(own, totals > 0).along(self.kept)
        return found.ravel()

    def note(self, compared: Collection[str] = ()) -> str:
        """The sentences that say what the means are averaged over, and what is held. Some variables are `compared`."""
        over = [axis.name for axis in self.averaged if len(axis) > 1]
        named = {name for axis in (*self.kept, *self.averaged) for name in (axis.name, *axis.companions)}
        held = [name for name in self.fixed if name not in named and self.variables.terms_with(name)]
        averaging = f" Averaged with equal weights over {listing(over, 12)}." if over else ""
        if absorbed := self.variables.absorbed:
            averaging += f" Averaged over the rows' levels of {listing(sorted(absorbed))}."
        if self.cells.nested:
            averaging += f" Nested, and so averaged over the levels that occur: {'; '.join(self.cells.nested)}."
        if self.cells.left_out:
            averaging += f" {_left_out(self.cells)}"
        for name, gap in self.gaps.items():
            subject = f"the mean of {listing(gap.partners)} is taken"
            if name in compared and len(self.shown_over[name]) > 2:
                averaging += f" As {gap.finding}, {subject} over the rows of one level in each such pair."
            else:
                averaging += f" {gap.note(subject, self.shown_over[name])}".rstrip()
        return averaging + (f" At the mean of {listing(held, 12)}." if held else "")

    def predictors(self) -> Linear:
        """The average predictor, of shape (cells, 1), for a mean that has only one."""
        terms = [(0, term) for term in self.variables.terms[0]]
        grid = linear_grid(self.variables, terms, self.kept, self.averaged, self.fixed, self.cells.weights)
        return Linear(grid.weights.reshape(grid.offsets.size, 1, -1), grid.offsets.reshape(-1, 1))

    def means(self) -> Averages:
        """The means (cells, L). One with a single predictor is averaged on that scale, and any other on its own."""
        estimate = self.variables.estimate
        if not estimate.family.mean_is_linked:
            return self._over_whole_grid()
        linear = self.predictors()
        if self.variables.absorbed:
            cells = zip(estimate.design.from_user(linear.weights[:, 0]), linear.offsets[:, 0], strict=True)
            return averaged(self.variables, [partial(_with_absorbed, *cell) for cell in cells]) * self.per
        mean, slope = estimate.family.link.inverse(valid_predictor(estimate, linear.estimated(estimate)[0]), 1)
        gradient = flushed(slope)[..., None] * gradient_of_linear(estimate, linear.weights)
        return Averages(np.where(mean > BOUNDLESS, np.inf, flushed(mean)), gradient) * self.per

    def _over_whole_grid(self) -> Averages:
        """The means (cells, L), by predicting at every point of the grid and averaging the predictions."""
        function = MeanFunction.of(self.variables)
        check_size(self.kept, 1, MOST_SCENARIOS)
        check_size([*self.kept, *self.averaged], 1, MOST_GRID_ROWS)
        cells = list(np.ndindex(*map(len, self.kept)))
        weights = shares(self.cells.weights, self.kept, self.averaged)
        totals = []
        for cell, size in tracked(zip(cells, self.exposures, strict=True), len(cells), "Averaging"):
            fixed = dict(self.fixed)
            for axis, j in zip(self.kept, cell, strict=True):
                fixed |= axis.columns(slice(j, j + 1))
            table = crossed(self.averaged, fixed)
            counted = np.flatnonzero(weights[cell])
            pieces = np.array_split(counted, -(-len(counted) // PIECE_ROWS))
            first, *rest = (self._total(function, table.take(rows), weights[cell][rows], size) for rows in pieces)
            totals.append(sum(rest, first) * (self.per / size))
        return Averages.stacked(totals)

    def _total(self, function: MeanFunction, table: Table, weights: Array, size: float) -> Averages:
        """The weighted total of the means at these points of the grid, at an exposure of `size`."""
        variant = Variants(self.variables.exposure.design_at(size), table)({})
        # Where the exposure is an offset, the block has one already.
        variant.block.outcome.exposure = size / self.variables.exposure.in_block(variant.block)
        return function.total(function(variant), weights)


def _left_out(cells: Cells) -> str:
    """The sentence that names the levels left out of the averages."""
    return (
        f"The means leave out {listing(cells.left_out, 8)}, whose fitted mean is at its limit, as without events, "
        "and would take every average there."
    )


def _with_absorbed(weights: Array, offset: float, rows: Counterfactuals) -> Averages:
    """The total rate if each row had this predictor beside its own absorbed effects."""
    block = rows.block
    design = rows.function.likelihood.subspace.design
    shifted = weights if design.centres is None else weights - design.centres
    matrices = [Matrix(np.broadcast_to(row[:, None], (len(row), len(block)))) for row in design.to_slots(shifted)]
    offsets = [np.full(len(block), offset), *block.offsets[1:]]
    alike = replace(block, matrices=matrices, offsets=offsets, outcome=replace(block.outcome, exposure=None))
    return rows.total(rows.function(Variant(alike, {})))


def valid_predictor(estimate: FittedModel, eta: Array) -> Array:
    """The predictor with large finite values for infinite ones, and NaN where the link gives no mean."""
    part = estimate.family.parts[0]
    active_tolerance = estimate.likelihood.active_tolerance
    low, high = part.domain
    inside = np.where((eta < low - active_tolerance) | (eta > high + active_tolerance), np.nan, eta)
    inside = np.where(inside <= low + active_tolerance, low, np.where(inside >= high - active_tolerance, high, inside))
    others = [0.0] * (len(estimate.family.parts) - 1)
    return estimate.family.at_limit([inside, *others], [np.where(np.isinf(eta), eta, 0.0), *others])[0]
