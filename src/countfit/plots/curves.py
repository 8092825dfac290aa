"""The plot of the fitted curve and its confidence band, over the data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from countfit.effects.axes import Axis, value_text
from countfit.effects.variables import Variables
from countfit.errors import OptionError, require_choice
from countfit.model.fitted import FittedModel
from countfit.model.predict import unbounding_link
from countfit.numerics.types import Array
from countfit.plots import marks, style
from countfit.plots.binning import BinChoice, binned
from countfit.plots.expressions import AxisVariable
from countfit.plots.fitted_curves import CurveAxis, FittedCurve, curve_axis
from countfit.plots.observations import Observations
from countfit.plots.series import Model, Series, require_same_data, series_of
from countfit.plots.stepped_curves import counterfactual_curve, observed_curve

# Up to this many rows, they are drawn one by one unless the user says otherwise.
RAW_ROWS = 300


def curve(
    ax: Axes,
    models: Sequence[Model],
    x: str | None,
    by: str | None,
    data: str,
    bins: BinChoice | None,
    level: float,
    counterfactual: Mapping[str, Any] | None = None,
) -> None:
    """Draw each model's fitted mean along `x`, with its confidence band, over the data."""
    require_same_data(models)
    sample = Observations(models[0][1])
    axis = curve_axis(sample, x, by)
    variable = axis.shown
    series = series_of(sample, by)
    data = _form_of_data(sample, data, prefer_bins=bins is not None or bool(by and variable.levels))
    if len(series) > 1 and len(models) > len(style.DASHES):
        raise OptionError(f"Beside groups, a plot can tell {len(style.DASHES)} models apart. Choose fewer.")
    at_levels = variable.levels is not None
    has_others = sample.has_others(axis.column.name, by)
    values = _counterfactual_values(sample, counterfactual, is_alone=len(models) == 1 and not at_levels)
    curves = [_curves(sample, estimate, axis, series, level, list(values)) for _, estimate in models]
    # At a level, the groups and models stand side by side, and the data to the left of their fit.
    places = np.zeros((len(series), len(models)))
    aside = 0.0
    if at_levels:
        places = marks.shifts(places.size).reshape(places.shape)
        if data != "none":
            aside = 0.13 / len(series) * (2 if len(models) > 1 else 1)
    note = ""
    handles = {}
    if data == "raw":
        groups = [one.rows for one in series]
        note = marks.clouds(ax, variable, sample.rates, sample.freq, groups, places.mean(axis=1) - aside)
    for g, one in enumerate(series if data == "binned" else []):
        at, means = _bin_means(sample, variable.take(one.rows), one, bins, curves[0][g] if has_others else None)
        ax.plot(at + places[g].mean() - aside, means, zorder=6, **marks.hollow(*marks.group_marks(g, len(series))))
    heights = np.concatenate([ax.dataLim.intervaly, *(fitted.rate.ravel() for own in curves for fitted in own)])
    for (g, m), shift in np.ndenumerate(places):
        look = style.look(m if len(models) > 1 else g)
        look = replace(look, colour=style.COLOURS[g]) if len(series) > 1 else look
        handles[g, m] = _draw(ax, curves[m][g], series[g].level or 0, look, shift + aside, at_levels)
    supposed = _draw_counterfactual(ax, sample, axis, series, level, values) if values else []
    heights = np.concatenate([heights, *(np.asarray(line.get_ydata()) for line in supposed)])
    marks.horizontal_axis(ax, variable)
    _keep_in_view(ax, heights[np.isfinite(heights)])

    entries = [(handles[g, 0], one.label) for g, one in enumerate(series) if len(series) > 1]
    if len(models) > 1:
        for m, (name, _) in enumerate(models):
            entries.append((handles[0, m] if len(series) == 1 else marks.neutral(handles[0, m]), name))
    entries = entries or [(handles[0, 0], "Fitted mean")]
    if supposed:
        setting = ", ".join(f"{style.short(name, 14)} = {value_text(own.labels[0])}" for name, own in values.items())
        entries.append((supposed[0] if len(series) == 1 else marks.neutral(supposed[0]), f"If {setting}"))
    if data == "binned":
        entries.append((Line2D([], [], **marks.hollow()), "Observed mean" if at_levels else "Means of bins"))
    elif data == "raw" and len(series) == 1:
        entries.append((Line2D([], [], **style.look(0).dots(color=style.POINTS)), "Data"))
    subject = "Fit and means are adjusted for" if data == "binned" else "The fit is averaged over"
    title = f"Fit by {style.short(variable.name, 18)}"
    if has_errors := any(estimate.shrinkage is None for _, estimate in models):
        title += f", with {100 * level:g}% {'intervals' if at_levels else 'band'}"
    others = "groups and other terms" if sample.spec.random or sample.spec.absorbed else "other predictors"
    has_gaps = any((np.isfinite(fitted.rate) & np.isnan(fitted.low)).any() for own in curves for fitted in own)
    gaps = "Part of the fit has no standard error." if has_gaps and has_errors else ""
    averaging = curves[0][0].note or (f"{subject} the {others}." if has_others else "")
    note = sample.note(averaging, note, gaps, x=variable)
    style.finish(ax, title, variable.name, sample.rate, entries, note)


def _form_of_data(sample: Observations, data: str, prefer_bins: bool) -> str:
    """The form in which the data are drawn, with "auto" resolved to "raw" or "binned"."""
    require_choice("data", data, ("auto", "raw", "binned", "none"))
    if data == "raw" and sample.family.categories:
        raise OptionError('A multinomial\'s single rows are only 0 or 1 for each level. Use data="binned".')
    if data != "auto":
        return data
    return "binned" if prefer_bins or sample.freq.sum() > RAW_ROWS or np.isin(sample.y, (0, 1)).all() else "raw"


def _counterfactual_values(sample: Observations, given: Mapping[str, Any] | None, is_alone: bool) -> dict[str, Axis]:
    """The value that the user's counterfactual= sets each column to."""
    if given is None:
        return {}
    if not (given and isinstance(given, Mapping)):
        raise OptionError(f'counterfactual must map columns to values, as in {{"law": 0}}, not be {given!r}.')
    if not is_alone:
        raise OptionError("A counterfactual goes with one fit's curve along a number. For levels, use means(over=).")
    return Variables(sample.estimate).axes(given)


def _draw_counterfactual(
    ax: Axes, sample: Observations, axis: CurveAxis, series: Sequence[Series], level: float, values: Mapping[str, Axis]
) -> list[Line2D]:
    """Draw each series' curve with these values set as a dotted line in its band, and return the lines."""
    variables = Variables(sample.estimate)
    lines = []
    for g, one in enumerate(series):
        if (fitted := counterfactual_curve(sample, variables, axis, one.rows, level, values)) is not None:
            look = replace(style.look(1), colour=style.COLOURS[g]) if len(series) > 1 else style.look(1)
            lines.append(_draw(ax, fitted, one.level or 0, look, 0.0, at_levels=False))
            lines[-1].set_linestyle(":")
    return lines


def _curves(
    first: Observations,
    estimate: FittedModel,
    axis: CurveAxis,
    series: Sequence[Series],
    level: float,
    stepped: list[str],
) -> list[FittedCurve]:
    """The curve of one model for each series, in the units of the first model's rate."""
    sample = first if estimate is first.estimate else Observations(estimate)
    if sample.rows.count != first.rows.count or not np.allclose(sample.size, first.size):
        raise OptionError("The fits differ in their rows or exposure, so their curves aren't on one scale.")
    variables = Variables(estimate)
    groups = series[:1] if sample.family.categories else series
    curves = [observed_curve(sample, variables, axis, one.rows, level, stepped) for one in groups]
    return curves * (len(series) // len(groups))


@np.errstate(all="ignore")
def _bin_means(
    sample: Observations, x: AxisVariable, one: Series, bins: BinChoice | None, fitted: FittedCurve | None
) -> tuple[Array, Array]:
    """The average x and the observed rate in each bin.

    With a `fitted` curve, the rates are adjusted: each lies as far off it as it does off its own rows' fitted rate.
    """
    groups = binned(x, sample.freq[one.rows], bins)
    weight = sample.weight[one.rows]
    size = weight * sample.size[one.rows] / sample.unit
    at = groups.average(x.values, size)
    observed = groups.ratio(weight * one.of(sample.y), size)
    if fitted is None:
        return at, observed
    link = unbounding_link(sample.family)
    expected = groups.ratio(weight * one.of(sample.mean), size)
    on_curve = link(np.interp(at, fitted.at, fitted.rate[one.level or 0]))
    adjusted = link.inverse(on_curve + link(observed) - link(expected))[0]
    return at, np.where(np.isfinite(link(observed)), adjusted, observed)


def _draw(ax: Axes, fitted: FittedCurve, level: int, look: style.Look, shift: float, at_levels: bool) -> Any:
    """Draw one curve as a line in its band, or as dots with intervals, and return its handle for the legend."""
    rate, low, high = (
        np.where(np.isfinite(v[level]), v[level], np.nan) for v in (fitted.rate, fitted.low, fitted.high)
    )
    if at_levels:
        return marks.intervals(ax, fitted.at + shift, rate, low, high, look)
    at, rate, low, high = map(fitted.broken, (fitted.at, rate, low, high))
    return marks.banded(ax, at, rate, low, high, look)


def _keep_in_view(ax: Axes, heights: Array) -> None:
    """Limit the vertical axis, so that a band that widens where there are no data doesn't flatten these heights."""
    if len(heights) and (room := max(np.ptp(heights), 0.5 * np.abs(heights).max())) > 0:
        bottom, top = ax.get_ylim()
        if top > heights.max() + room or bottom < heights.min() - room:
            low = max(ax.dataLim.y0, heights.min() - room)
            high = min(ax.dataLim.y1, heights.max() + room)
            margin = 0.04 * (high - low)
            ax.set_ylim(low - margin, high + margin if high == ax.dataLim.y1 else high)
