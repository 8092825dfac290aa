"""Estimated marginal means on a reference grid, as in emmeans, and comparisons of them in pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from countfit.arguments import require_level
from countfit.data.table import Table
from countfit.design.matrix import Matrix
from countfit.effects.averages import BOUNDLESS, Averages, Counterfactuals, MeanFunction, averaged
from countfit.effects.cells import Cells, cells_of
from countfit.effects.grid import CellWeights, Linear, check_size, crossed, linear_grid, shares
from countfit.effects.measures import (
    Labels,
    check_measure,
    comparison_table,
    described,
    index_of,
    link_measure,
    on_scale,
    outcome_labels,
    pair_label,
)
from countfit.effects.multiplicity import adjusted, adjustment
from countfit.effects.ratio import MOST_SCENARIOS, NAMES
from countfit.effects.uncertainty import gradient_of_linear
from countfit.effects.variables import Axis, Variables
from countfit.effects.variants import Variant, Variants
from countfit.errors import OptionError, listing
from countfit.families.residuals import flushed
from countfit.model.exposure import mean_is_proportional
from countfit.model.fitted import ESTIMATE_COLUMNS, FittedModel
from countfit.model.predict import from_link_scale, from_response_scale, rate_unit, unbounding_link
from countfit.model.wald import as_table, wald_columns
from countfit.model.weak_prior import with_limit_intervals
from countfit.numerics.reference import Df, critical_value
from countfit.numerics.types import Array
from countfit.progress import tracked
from countfit.warning import warn

MOST_COMPARED = 200
MOST_GRID_ROWS = 20_000_000
PIECE_ROWS = 20_000
Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Grid:
    """A reference grid, with a mean for each combination of the values in `kept`.

    Those in `averaged` have equal weights, and other numbers are at their means.

    Each mean is a rate `per` so many units of exposure.
    """

    variables: Variables
    kept: list[Axis]
    averaged: list[Axis]
    per: float
    given_cells: Cells | None = None

    @classmethod
    def of(cls, variables: Variables, by: Sequence[str], at: Mapping[str, Any] | None, per: float) -> "Grid":
        """The grid that keeps the variables in `by`, and averages over all other factors and the values in `at`."""
        listed = {raw.name: raw.axis for raw in variables.all.values() if raw.axis and variables.terms_with(raw.name)}
        listed |= variables.axes(at)
        kept: list[Axis] = []
        for raw in map(variables.__getitem__, by):
            if raw.name in (axis.name for axis in kept):
                raise OptionError(f"{raw.name!r} is named twice.")
            if (axis := listed.pop(raw.name, raw.axis)) is None:
                raise OptionError(
                    f"{raw.name!r} is numeric, and has no levels. Choose values, as in "
                    f'at={{"{raw.name}": [{raw.seen.low:.4g}, {raw.seen.high:.4g}]}}, or use ratio().'
                )
            kept.append(axis)
        return cls(variables, kept, list(listed.values()), per)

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

    @property
    def note(self) -> str:
        """The sentences that say what the means are averaged over, and what is held."""
        over = [axis.name for axis in self.averaged if len(axis) > 1]
        named = {axis.name for axis in (*self.kept, *self.averaged)}
        held = [name for name in self.fixed if name not in named and self.variables.terms_with(name)]
        averaging = f" Averaged with equal weights over {listing(over, 12)}." if over else ""
        if absorbed := self.variables.absorbed:
            averaging += f" Averaged over the rows' levels of {listing(sorted(absorbed))}."
        if self.cells.nested:
            averaging += f" Nested, and so averaged over the levels that occur: {'; '.join(self.cells.nested)}."
        if self.cells.left_out:
            averaging += f" {_left_out(self.cells)}"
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
        mean, slope = estimate.family.link.inverse(_settled(estimate, linear.estimated(estimate)[0]), 1)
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
            own = {axis.name: axis.values[j : j + 1] for axis, j in zip(self.kept, cell, strict=True)}
            table = crossed(self.averaged, self.fixed | own)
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


@np.errstate(all="ignore")
def means(
    estimate: FittedModel,
    by: Names = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    per: float | None = None,
) -> pd.DataFrame:
    """The table of estimated marginal means, with a row for each combination of the levels in `by`."""
    unit = rate_unit(per)
    require_level(level)
    grid = Grid.of(Variables(estimate, rates=per is not None), _names(by), at, 1.0)
    labels: list[Labels] = [(axis.name, axis.labels) for axis in grid.kept]
    columns = with_limit_intervals(estimate, lambda fit: _mean_columns(grid.under(fit), level))
    table = as_table(columns, index_of(labels + outcome_labels(estimate) or [(None, ["overall"])]))
    table[ESTIMATE_COLUMNS] *= unit
    table = table[np.repeat(grid.occurs, len(table) // len(grid.occurs))] if grid.cells.nested else table
    heading = "mean" if per is None and not grid.variables.exposure else f"mean per {unit:,.15g}"
    return described(estimate, table, heading, f"Estimated marginal means.{grid.note}")


def _mean_columns(grid: Grid, level: float) -> Array:
    """The `wald_columns` of the grid's means, with tests on the scale of the link."""
    estimate = grid.variables.estimate
    family = estimate.family
    if family.mean_is_linked and not grid.variables.absorbed:
        linear = grid.predictors()
        centre, error = (values.ravel() for values in linear.estimated(estimate))
        df = linear.df(estimate)
        columns = from_link_scale(family.parts[0], _settled(estimate, centre), error, critical_value(level, df))
        columns[0] = np.where(np.isinf(centre) & (columns[0] > 1), np.inf, flushed(columns[0]))
        columns[1:, np.isnan(error)] = np.nan
    else:
        averages = grid.means().at_limits(estimate)
        # The interval is made for the count, which has the family's range.
        size = np.repeat(grid.exposures, averages.values.shape[1])
        counts = averages.values.ravel() * size
        errors = averages.errors(estimate).ravel() * size
        df = averages.df(estimate)
        columns = from_response_scale(family, counts, errors, critical_value(level, df)) / size
        link = unbounding_link(family)
        centre = link(columns[0])
        error = columns[1] / link.inverse(centre, 1)[1]
    tests = wald_columns(centre, error, df)[2:4]
    return np.concatenate([columns[:2], tests, columns[2:]])


@np.errstate(all="ignore")
def contrasts(
    estimate: FittedModel,
    by: Names,
    adjust: str = "tukey",
    within: Names = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    measure: str | None = None,
    per: float | None = None,
) -> pd.DataFrame:
    """The table of comparisons between all pairs of marginal means, separately for each level of `within`."""
    if measure is None:
        measure = "difference" if estimate.family.link.measure == "difference" else "ratio"
    unit = check_measure(estimate, measure, per)
    adjust = adjustment(adjust)
    outer = len(_names(within))
    grid = Grid.of(Variables(estimate, rates=per is not None), [*_names(within), *_names(by)], at, unit)
    groups = prod(map(len, grid.kept[:outer]))
    count = prod(map(len, grid.kept[outer:]))
    if not 2 <= count <= MOST_COMPARED:
        raise OptionError(
            f"contrasts() compares from 2 to {MOST_COMPARED} means, and by={by!r} gives {count:,}. "
            "Choose levels with at=, or compare each with the first by ratio()."
        )
    cells = [" ".join(map(str, cell)) for cell in product(*(axis.labels for axis in grid.kept[outer:]))]
    labels: list[Labels] = [(axis.name, axis.labels) for axis in grid.kept[:outer]]
    name = ":".join(axis.name for axis in grid.kept[outer:])
    labels += [
        (name, [pair_label(a, b, measure) for a, b in combinations(cells, 2)]),
        *outcome_labels(estimate, measure),
    ]

    def columns(fit: FittedModel) -> Array:
        values, errors, df = _pairs(grid.under(fit), groups, count, measure)
        statistics = values / errors
        p_values, critical = adjusted(statistics, count, adjust, df, level)
        reach = critical * errors
        return np.array([values, errors, statistics, p_values, values - reach, values + reach]).reshape(6, -1)

    table = comparison_table(with_limit_intervals(estimate, columns), labels, measure)
    note = f"The earlier level against the later, with {adjust!r} adjustment of p-values and intervals.{grid.note}"
    return described(estimate, table, NAMES[measure], note)


def _pairs(grid: Grid, groups: int, count: int, measure: str) -> tuple[Array, Array, Df]:
    """The comparisons (groups, pairs, L) of all pairs of means, with their standard errors and degrees of freedom."""
    estimate = grid.variables.estimate
    parts = []
    if estimate.family.mean_is_linked and measure == link_measure(grid.variables):
        flat = grid.predictors()
        linear = Linear(flat.weights.reshape(groups, count, 1, -1), flat.offsets.reshape(groups, count, 1))
        for j in range(count - 1):
            contrast = linear[:, [j]] - linear[:, j + 1 :]
            values, errors = contrast.estimated(estimate)
            parts.append((values * grid.per, errors * grid.per, contrast.df(estimate)))
    else:
        scaled = on_scale(estimate, grid.means().shaped(groups, count), measure)
        changes = (scaled[:, [j]] - scaled[:, j + 1 :] for j in range(count - 1))
        parts = [(change.values, change.errors(estimate), change.df(estimate)) for change in changes]
    values, errors = (np.concatenate([part[k] for part in parts], axis=1) for k in range(2))
    if estimate.df.own is None:
        return values, errors, estimate.df.usual
    return values, errors, np.concatenate([np.asarray(df).reshape(own.shape) for own, _, df in parts], axis=1)


def _settled(estimate: FittedModel, eta: Array) -> Array:
    """The predictor with finite stand-ins for infinite values, and NaN where the link gives no mean."""
    part = estimate.family.parts[0]
    active_tolerance = estimate.likelihood.active_tolerance
    low, high = part.domain
    inside = np.where((eta < low - active_tolerance) | (eta > high + active_tolerance), np.nan, eta)
    inside = np.where(inside <= low + active_tolerance, low, np.where(inside >= high - active_tolerance, high, inside))
    still = [0.0] * (len(estimate.family.parts) - 1)
    return estimate.family.at_limit([inside, *still], [np.where(np.isinf(eta), eta, 0.0), *still])[0]


def _names(names: Names) -> list[str]:
    return [] if names is None else list(names) if pd.api.types.is_list_like(names) else [str(names)]
