"""Estimated marginal means on a reference grid, as in emmeans, and comparisons of them in pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.table import Table
from countfit.design.matrix import Matrix
from countfit.effects.averages import BOUNDLESS, Averages, Counterfactuals, MeanFunction, averaged
from countfit.effects.grid import Linear, check_size, crossed, linear_grid
from countfit.effects.measures import (
    Labels,
    check_measure,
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
from countfit.model.estimate import Estimate
from countfit.model.predict import COLUMNS, from_link_scale, from_response_scale, rate_unit, unbounding_link
from countfit.model.statistics import flushed
from countfit.model.wald import wald_table
from countfit.numerics.reference import critical_value
from countfit.numerics.types import Array
from countfit.progress import tracked

MOST_COMPARED = 200
MOST_GRID_ROWS = 20_000_000
PIECE_ROWS = 20_000
Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Grid:
    """A mean for each combination of `kept`, with equal weight on those of `averaged`, and numbers at their means.

    Each is for this `exposure`.
    """

    variables: Variables
    kept: list[Axis]
    averaged: list[Axis]
    exposure: float

    @classmethod
    def of(cls, variables: Variables, by: Sequence[str], at: Mapping[str, Any] | None, exposure: float) -> "Grid":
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
        return cls(variables, kept, list(listed.values()), exposure)

    @cached_property
    def fixed(self) -> dict[str, Any]:
        every = self.variables.all.items()
        fixed = {name: raw.column([raw.seen.mean]) if raw.axis is None else raw.example for name, raw in every}
        return fixed | {axis.name: axis.values[:1] for axis in (*self.kept, *self.averaged)}

    @property
    def note(self) -> str:
        over = [axis.name for axis in self.averaged if len(axis) > 1]
        named = {axis.name for axis in (*self.kept, *self.averaged)}
        held = [name for name in self.fixed if name not in named and self.variables.terms_with(name)]
        averaging = f" Averaged with equal weights over {listing(over, 12)}." if over else ""
        if absorbed := self.variables.absorbed:
            averaging += f" Averaged over the rows' levels of {listing(sorted(absorbed))}."
        return averaging + (f" At the mean of {listing(held, 12)}." if held else "")

    def predictors(self) -> Linear:
        """(cells, 1): the average predictor, where the mean has one."""
        terms = [(0, term) for term in self.variables.terms[0]]
        grid = linear_grid(self.variables, terms, self.kept, self.averaged, self.fixed)
        return Linear(grid.weights.reshape(grid.offsets.size, 1, -1), grid.offsets.reshape(-1, 1))

    def means(self) -> Averages:
        """(cells, L). A mean with one predictor is averaged on its scale; any other, on the mean's own."""
        estimate = self.variables.estimate
        if not estimate.family.mean_is_linked:
            return self._over_whole_grid()
        linear = self.predictors()
        if self.variables.absorbed:
            cells = zip(estimate.design.from_user(linear.weights[:, 0]), linear.offsets[:, 0], strict=True)
            return averaged(self.variables, [partial(_with_absorbed, *cell) for cell in cells]) * self.exposure
        mean, slope = estimate.family.link.inverse(_settled(estimate, linear.estimated(estimate)[0]), 1)
        gradient = flushed(slope)[..., None] * gradient_of_linear(estimate, linear.weights)
        return Averages(np.where(mean > BOUNDLESS, np.inf, flushed(mean)), gradient) * self.exposure

    def _over_whole_grid(self) -> Averages:
        function = MeanFunction.of(self.variables)
        check_size(self.kept, 1, MOST_SCENARIOS)
        check_size([*self.kept, *self.averaged], 1, MOST_GRID_ROWS)
        cells = list(np.ndindex(*map(len, self.kept)))
        totals = []
        for cell in tracked(cells, len(cells), "Averaging"):
            own = {axis.name: axis.values[j : j + 1] for axis, j in zip(self.kept, cell, strict=True)}
            table = crossed(self.averaged, self.fixed | own)
            pieces = (table.take(slice(start, start + PIECE_ROWS)) for start in range(0, table.length, PIECE_ROWS))
            first, *rest = (self._total(function, piece) for piece in pieces)
            totals.append(sum(rest, first) * (1 / table.length))
        return Averages.stacked(totals)

    def _total(self, function: MeanFunction, table: Table) -> Averages:
        # A truncated mean isn't proportional to the exposure, so it can't be scaled afterwards.
        variant = Variants(self.variables.estimate.design, table)({})
        variant.block.outcome.exposure = np.full(table.length, self.exposure)
        return function.total(function(variant), None)


def _with_absorbed(weights: Array, offset: float, rows: Counterfactuals) -> Averages:
    """The total rate if each row had this predictor beside its own absorbed effects."""
    block, design = rows.block, rows.function.likelihood.basis.design
    shifted = weights if design.centres is None else weights - design.centres
    matrices = [Matrix(np.broadcast_to(row[:, None], (len(row), len(block)))) for row in design.to_slots(shifted)]
    offsets = [np.full(len(block), offset), *block.offsets[1:]]
    alike = replace(block, matrices=matrices, offsets=offsets, outcome=replace(block.outcome, exposure=None))
    return rows.total(rows.function(Variant(alike, {})))


@np.errstate(all="ignore")
def means(
    estimate: Estimate,
    by: Names = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    per: float | None = None,
) -> pd.DataFrame:
    family, unit, reach = estimate.family, rate_unit(per), critical_value(level, estimate.df)
    grid = Grid.of(Variables(estimate), _names(by), at, unit)
    if family.mean_is_linked and not grid.variables.absorbed:
        centre, error = (values.ravel() for values in grid.predictors().estimated(estimate))
        columns = from_link_scale(family.parts[0], _settled(estimate, centre), error, reach)
        columns[0] = np.where(np.isinf(centre) & (columns[0] > 1), np.inf, flushed(columns[0]))
        columns[1:, np.isnan(error)] = np.nan
        columns *= unit
    else:
        averages = grid.means().at_limits(estimate)
        columns = from_response_scale(family, averages.values.ravel(), averages.errors(estimate).ravel(), reach)
        link = unbounding_link(family)
        centre = link(columns[0] / unit)
        error = columns[1] / unit / link.inverse(centre, 1)[1]
    labels: list[Labels] = [(axis.name, axis.labels) for axis in grid.kept]
    table = wald_table(centre, error, index_of(labels + outcome_labels(estimate) or [(None, ["overall"])]), estimate.df)
    table[COLUMNS] = columns.T
    heading = "mean" if per is None and "exposure" not in estimate.design.spec.inputs else f"mean per {unit:,.15g}"
    return described(estimate, table, heading, f"Estimated marginal means.{grid.note}")


@np.errstate(all="ignore")
def contrasts(
    estimate: Estimate,
    by: Names,
    adjust: str = "tukey",
    within: Names = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    measure: str | None = None,
    per: float | None = None,
) -> pd.DataFrame:
    if measure is None:
        measure = "difference" if estimate.family.link.measure == "difference" else "ratio"
    unit, adjust, outer = check_measure(estimate, measure, per), adjustment(adjust), len(_names(within))
    grid = Grid.of(Variables(estimate), [*_names(within), *_names(by)], at, unit)
    groups, count = prod(map(len, grid.kept[:outer])), prod(map(len, grid.kept[outer:]))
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
    values, errors = _pairs(grid, groups, count, measure)
    p_values, reach = adjusted(values / errors, count, adjust, estimate.df, level)
    bounds = (values - reach * errors).ravel(), (values + reach * errors).ravel()
    table = wald_table(
        values.ravel(), errors.ravel(), index_of(labels), estimate.df, exp=measure != "difference", bounds=bounds
    )
    table["p_value"] = p_values.ravel()
    note = f"The earlier level against the later, with {adjust!r} adjustment of p-values and intervals.{grid.note}"
    return described(estimate, table, NAMES[measure], note)


def _pairs(grid: Grid, groups: int, count: int, measure: str) -> tuple[Array, Array]:
    """Values and standard errors, of shape (groups, pairs, L)."""
    estimate = grid.variables.estimate
    if estimate.family.mean_is_linked and measure == link_measure(grid.variables):
        flat = grid.predictors()
        linear = Linear(flat.weights.reshape(groups, count, 1, -1), flat.offsets.reshape(groups, count, 1))
        each = ((linear[:, [j]] - linear[:, j + 1 :]).estimated(estimate) for j in range(count - 1))
        parts = [(values * grid.exposure, errors * grid.exposure) for values, errors in each]
    else:
        scaled = on_scale(estimate, grid.means().shaped(groups, count), measure)
        changes = (scaled[:, [j]] - scaled[:, j + 1 :] for j in range(count - 1))
        parts = [(change.values, change.errors(estimate)) for change in changes]
    values, errors = (np.concatenate(side, axis=1) for side in zip(*parts, strict=True))
    return values, errors


def _settled(estimate: Estimate, eta: Array) -> Array:
    """With the stand-ins for infinity, and NaN where the link gives no mean."""
    part, snap = estimate.family.parts[0], estimate.likelihood.snap
    low, high = part.domain
    inside = np.where((eta < low - snap) | (eta > high + snap), np.nan, eta)
    inside = np.where(inside <= low + snap, low, np.where(inside >= high - snap, high, inside))
    still = [0.0] * (len(estimate.family.parts) - 1)
    return estimate.family.at_limit([inside, *still], [np.where(np.isinf(eta), eta, 0.0), *still])[0]


def _names(names: Names) -> list[str]:
    return [] if names is None else list(names) if pd.api.types.is_list_like(names) else [str(names)]
