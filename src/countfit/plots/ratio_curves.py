"""The plot of the mean along one variable, as a ratio to the mean at a reference value."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from countfit.arguments import require_level
from countfit.data.columns import as_numbers
from countfit.effects.axes import Axis, RawVariable, value_text
from countfit.effects.ratio import Change, compare, on_sample
from countfit.effects.variables import Variables
from countfit.errors import OptionError
from countfit.model.wald import exponentiated
from countfit.numerics.types import Array
from countfit.plots import marks, style
from countfit.plots.fitted_curves import CurveAxis, curve_axis
from countfit.plots.observations import Observations
from countfit.plots.series import Model, require_same_data
from countfit.warning import warn

GRID_POINTS = 120


def ratio_curve(ax: Axes, models: Sequence[Model], x: str | None, by: str | None, ref: Any, level: float) -> None:
    """Draw each model's ratio of the mean along `x` to that at `ref`, with its confidence band.

    There is a curve for each level of `by`, and of any factor that interacts with `x`.
    """
    require_level(level)
    require_same_data(models)
    if pd.api.types.is_list_like(ref):
        raise OptionError(f"ref must be one value of the variable, as in ref=20, not {ref!r}.")
    sample = Observations(models[0][1])
    axis = curve_axis(sample, x, by)
    fits = [on_sample(Variables(estimate)) for _, estimate in models]
    name = axis.column.name
    if not all(variables.terms_with(name) for variables in fits):
        raise OptionError(f"{name!r} must be a term of the mean, in each fit, to have a curve of ratios.")
    axis = max((axis.resolving(variables, GRID_POINTS) for variables in fits), key=lambda each: each.points)
    values, places, origin = _values(sample, axis, fits[0][name], ref)
    curves: list[tuple[str, Array]] = []
    is_averaged = False
    for (model, _), variables in zip(models, fits, strict=True):
        given = {axis.name: axis for axis in variables.levels([by] if by else [], {})}
        comparison, columns = compare(
            variables, Change(variables[name], None, given | {name: values}, "ratio", 1), level
        )
        is_averaged |= comparison.is_averaged
        position = [own for own, _ in comparison.labels].index(name)
        groups = [[f"{own} = {value_text(label)}" for label in labels] for own, labels in comparison.labels]
        shaped = exponentiated(columns)[[0, -2, -1]].reshape(3, *map(len, groups))
        del groups[position]
        bands = np.moveaxis(shaped, position + 1, -1).reshape(3, -1, len(places)).swapaxes(0, 1)
        labels = [", ".join([model, *group] if len(models) > 1 else group) for group in product(*groups)]
        curves += zip(labels, np.where(np.isfinite(bands) & (bands > 0), bands, np.nan), strict=True)
    style.require_few(len(curves), "curves")
    if all(np.isnan(band[0]).all() for _, band in curves):
        raise OptionError("These means have no finite, positive ratio to the one at ref. Choose another, or none.")
    at_levels = axis.shown.levels is not None
    entries = [
        (_draw(ax, places + (shift if at_levels else 0), band, style.look(j), at_levels), label)
        for j, ((label, band), shift) in enumerate(zip(curves, marks.shifts(len(curves)), strict=True))
    ]
    style.log_scale(ax, "y")
    style.reference_line(ax, 1.0)
    if not at_levels:
        ax.plot([origin], [1.0], zorder=6, **marks.hollow())
        marks.rug(ax, axis.shown.values)
    marks.horizontal_axis(ax, axis.shown)
    title = f"Ratio to {style.short(name, 18)} = {style.short(value_text(values.labels[0]), 18)}"
    if any(np.isfinite(band[1:]).any() for _, band in curves):
        title += f", with {100 * level:g}% {'intervals' if at_levels else 'band'}"
    note = "The means are averaged over the other predictors." if is_averaged else ""
    ratio = f"{sample.response}: ratio of {'rates' if sample.exposure else 'means'}"
    style.finish(ax, title, axis.shown.name, ratio, entries if len(entries) > 1 else [], note)


def _values(sample: Observations, axis: CurveAxis, raw: RawVariable, ref: Any) -> tuple[Axis, Array, float]:
    """The reference and then the values to compare with it, those values' places, and the reference's place."""
    try:
        first = raw.at(ref)
    except OptionError as error:
        raise OptionError(
            str(error).replace("at= must give it finite numbers", "ref must be a finite number")
        ) from None
    if (levels := axis.column.levels) is not None:
        return raw.at([ref, *levels]), np.arange(len(levels), dtype=float), np.nan
    if raw.kind != "numbers":
        raise OptionError(f"The model has {raw.name!r} only in steps. ratio({raw.name!r}) compares them.")
    origin = as_numbers(np.asarray(first.values))
    if not raw.seen.low <= origin[0] <= raw.seen.high:
        warn(f"ref is beyond the values of {raw.name!r} in the data, so every ratio rests on carrying the model there.")
    grid = np.union1d(axis.grid(np.arange(sample.rows.count)), origin)
    column = raw.column(np.append(origin, grid))
    return Axis(raw.name, column, [ref, *grid]), axis.places(sample, grid), axis.places(sample, origin)[0]


def _draw(ax: Axes, places: Array, band: Array, look: style.Look, at_levels: bool) -> Any:
    """Draw ratios in their band, or as dots with intervals, and return their handle for the legend."""
    ratios, low, high = band
    return (marks.intervals if at_levels else marks.banded)(ax, places, ratios, low, high, look)
