"""Plots of the data before any model: each column's distribution, and the response against a predictor."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from countfit.errors import OptionError
from countfit.numerics.types import Array
from countfit.plots import marks, style
from countfit.plots.binning import binned, quantiles
from countfit.plots.expressions import AxisVariable
from countfit.plots.observations import Observations
from countfit.plots.series import series_of

MOST_BARS = 60
MOST_LEVELS = 30
MOST_PANELS = 12
PANEL_SIZE = (2.9, 2.3)


def response(ax: Axes, sample: Observations) -> None:
    """Draw the distribution of the response."""
    node = sample.spec.response
    levels = sample.estimate.design.response_levels
    assert node is not None
    name = sample.response if node.is_call("cbind") else node.label
    _distribution(ax, AxisVariable(name, sample.outcome.y, levels), sample, "The response")


def predictor(ax: Axes, sample: Observations, name: str) -> None:
    """Draw the distribution of a column or an expression."""
    _distribution(ax, sample.variable(name), sample, f"Distribution of {style.short(name)}")


def predictors(sample: Observations, names: Sequence[str]) -> Figure:
    """A figure with a panel for the distribution of each named column; by default, of each predictor."""
    every = list(names) or sample.predictors()
    if not every:
        raise OptionError("The model has no predictor columns. Name other columns, or use response().")
    if len(names) > MOST_PANELS:
        raise OptionError(f"A figure has room for {MOST_PANELS} columns, not {len(names):,}. Draw them in several.")
    shown = every[:MOST_PANELS]
    figure, axes = style.panel_grid(len(shown), len(every), "predictors", PANEL_SIZE)
    for ax, name in zip(axes, shown, strict=True):
        _distribution(ax, sample.variable(name), sample, "")
    return figure


def scatter(ax: Axes, sample: Observations, x: str | None, by: str | None) -> None:
    """Draw the response, or the rate, against `x`, with a smoother for each group."""
    variable = sample.predictor(x, but=by)
    series = series_of(sample, by)
    entries = []
    note = ""
    shifts = marks.shifts(len(series))
    if not sample.family.categories:
        note = marks.clouds(ax, variable, sample.rates, sample.freq, [one.rows for one in series], shifts)
    for j, (one, shift) in enumerate(zip(series, shifts, strict=True)):
        across = variable.take(one.rows)
        look = style.look(j)
        freq = sample.freq[one.rows]
        rate = one.of(sample.rates)
        line = marks.trend(ax, across, rate, (sample.weight * sample.size)[one.rows], freq, look, shift)
        entries.append((line, one.label or ("Smoothed mean" if variable.levels is None else "Mean")))
    marks.horizontal_axis(ax, variable)
    what = ""
    if len(series) > 1:
        what = "Lines are smoothed means." if variable.levels is None else "Bold marks are means."
    title = f"The data against {style.short(variable.name)}"
    style.finish(ax, title, variable.name, sample.rate, entries, sample.note(what, note, x=variable))


def _distribution(ax: Axes, variable: AxisVariable, sample: Observations, title: str) -> None:
    """Draw a bar for each level of the variable, or a histogram of its numbers."""
    known = ~np.isnan(variable.values)
    variable = variable.take(known)
    freq = sample.freq[known]
    note = _level_bars(ax, variable, freq) if variable.levels is not None else _histogram(ax, variable, freq)
    style.whole_ticks(ax.yaxis)
    style.finish(ax, title, variable.name, "Observations", note=sample.note(note))


def _level_bars(ax: Axes, variable: AxisVariable, freq: Array) -> str:
    """Draw a bar for each level, and return a note if only the most common have room."""
    assert variable.levels is not None
    totals = binned(variable, freq).total(freq)
    shown = np.arange(len(totals)) if len(totals) <= MOST_LEVELS else np.argsort(-totals, kind="stable")[:MOST_LEVELS]
    marks.bars(ax, np.arange(len(shown)), totals[shown], 0.7, style.COLOURS[0])
    marks.horizontal_axis(ax, AxisVariable(variable.name, shown, tuple(variable.levels[j] for j in shown)))
    return f"The {len(shown)} most common of {len(totals):,} levels." if len(shown) < len(totals) else ""


def _histogram(ax: Axes, variable: AxisVariable, freq: Array) -> str:
    """Draw a histogram with bars of a round width, and return a note on any values that are off the scale."""
    values = variable.values
    total = freq.sum()
    low = values.min()
    high = values.max()
    # A few far values would squeeze all the others into one bar.
    inner = quantiles(values, freq, [0.005, 0.995])
    if 0 < 3 * (spread := inner[1] - inner[0]) < high - low:
        near = values[(values >= inner[0] - spread / 2) & (values <= inner[1] + spread / 2)]
        low = near.min()
        high = near.max()
    number = int(np.clip(2.5 * total ** (1 / 3) + 2, 5, MOST_BARS))
    if np.array_equal(values, np.rint(values)):
        width = 1 if high - low < min(MOST_BARS, 2 * total) else style.round_step((high - low + 1) / number, whole=True)
        start = low // width * width - 0.5
    else:
        width = style.round_step((high - low) / number or 1)
        start = low // width * width
    inside = (values >= low) & (values <= high)
    heights = np.bincount(np.maximum((values[inside] - start) // width, 0).astype(np.intp), freq[inside])
    marks.bars(ax, start + width * (np.arange(len(heights)) + 0.5), heights, 0.88 * width, style.COLOURS[0])
    marks.horizontal_axis(ax, variable)
    if inside.all():
        return ""
    extremes = "" if variable.is_date else f"; the range is {values.min():,.6g} to {values.max():,.6g}"
    return f"Off the scale: {freq[~inside].sum():,.0f} of {total:,.0f}{extremes}."
