"""The plots of a fit's smooths on the scale of the link: curves in their bands, and surfaces as contours."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.figure import Figure

from countfit.arguments import require_level
from countfit.design.smooths.terms import SmoothTerm, smooth_terms, terms_labelled
from countfit.errors import OptionError, listing, suggestion
from countfit.formula.smooths import by_of
from countfit.model.fitted import FittedModel
from countfit.model.smooths.table import denominator_df, smooth_rows
from countfit.model.smooths.values import smooth_values
from countfit.numerals import number
from countfit.numerics.reference import critical_value
from countfit.numerics.types import Array
from countfit.plots import marks, style
from countfit.plots.expressions import AxisVariable

MOST_PANELS = 12
PANEL_SIZE = (3.7, 3.0)
CURVE_POINTS = 200
SURFACE_POINTS = 60
# The rug, and the points under a surface, are those of at most about this many rows.
SHOWN_ROWS = 2_000
# A surface is left grey farther than this from every row, with each variable's range as the unit. mgcv's is the same.
TOO_FAR = 0.1
SHADES = LinearSegmentedColormap.from_list("", ["#5fa3d0", "#ffffff", "#e8925a"])


def chosen_smooths(estimate: FittedModel, names: Sequence[str]) -> list[SmoothTerm]:
    """The smooths with these labels or of these columns; by default, all. "s(x)" includes each level's in `by=`."""
    terms = smooth_terms(estimate.design, estimate.family)
    if not terms:
        raise OptionError("This fit has no smooths. Add one to the formula, as in s(x); for any term, use curve().")
    chosen: dict[str, SmoothTerm] = {}
    for name in names:
        if not isinstance(name, str):
            raise OptionError(f'Name each smooth by its label or its column, as in smooth("s(x)", "z"), not {name!r}.')
        found = terms_labelled(terms, name) or [term for term in terms if name in term.node.names]
        if not found:
            raise OptionError(f"The fit has no smooth {name!r}. {suggestion(name, [term.label for term in terms])}")
        chosen |= {term.label: term for term in found}
    return list(chosen.values()) or terms


def panels(estimate: FittedModel, terms: Sequence[SmoothTerm], level: float) -> Figure:
    """A figure with a panel for each of these smooths. The curves of one call's levels share a vertical scale."""
    shown = terms[:MOST_PANELS]
    figure, grid = style.panel_grid(len(shown), len(terms), "smooths", PANEL_SIZE)
    curves: dict[tuple[int, str], list[Axes]] = {}
    for ax, term in zip(grid, shown, strict=True):
        smooth(ax, estimate, term, level)
        if len(term.node.arguments) == 1:
            curves.setdefault((term.predictor, term.node.key), []).append(ax)
    for axes in curves.values():
        limits = np.array([ax.get_ylim() for ax in axes])
        for ax in axes:
            ax.set_ylim(limits.min(), limits.max())
    return figure


def smooth(ax: Axes, estimate: FittedModel, term: SmoothTerm, level: float) -> None:
    """Draw one smooth: a curve in its confidence band over a rug, or the contours of a surface over its points."""
    require_level(level)
    seen = _covariates(estimate, term)
    across, *others = _axes(estimate, term, seen)
    title = f"{style.short(term.label, 30)}, edf {smooth_rows(estimate)[term.label].edf:.1f}"
    if np.isinf(estimate.coefficients[term.positions]).any():
        ax.set(xlim=term.basis.limits[0], yticks=[])
        note = "It has no finite estimate, as the fit is at a limit there."
    elif others:
        note = _surface(ax, estimate, term, seen)
        marks.number_ticks(ax.yaxis, others[0])
    else:
        note = _curve(ax, estimate, term, seen[0], level)
    marks.horizontal_axis(ax, across)
    style.finish(ax, title, across.name, others[0].name if others else _scale(estimate, term), note=note)


def _curve(ax: Axes, estimate: FittedModel, term: SmoothTerm, seen: Array, level: float) -> str:
    """Draw a smooth of one variable, and return its note."""
    low, high = term.basis.limits[0]
    at = np.linspace(low, high, CURVE_POINTS)
    values, errors = smooth_values(estimate, term, at[None])
    margin = errors * critical_value(level, denominator_df(estimate, term.positions))
    marks.banded(ax, at, values, values - margin, values + margin, style.look(0))
    style.reference_line(ax)
    marks.rug(ax, seen)
    return f"With {100 * level:g}% band." if np.isfinite(margin).any() else "It has no standard error."


def _surface(ax: Axes, estimate: FittedModel, term: SmoothTerm, seen: Array) -> str:
    """Draw a smooth along its first two variables, with any others at the middle of their ranges. Return its note."""
    limits = term.basis.limits
    x, y = np.meshgrid(*(np.linspace(low, high, SURFACE_POINTS) for low, high in limits[:2]))
    middles = limits[2:].mean(axis=1)
    points = np.array([x.ravel(), y.ravel(), *(np.full(x.size, middle) for middle in middles)])
    values, errors = smooth_values(estimate, term, points)
    is_near = _is_near(points[:2], seen[:2], np.ptp(limits[:2], axis=1))
    heights = np.ma.masked_array(values, ~is_near).reshape(x.shape)
    ax.grid(False)
    if np.ptp(values[is_near]) > 0:
        # White is the shade of zero, so where there is no value needs another.
        ax.set_facecolor(style.BARS)
        filled = ax.contourf(x, y, heights, 8, cmap=SHADES, norm=CenteredNorm(), zorder=1)
        lines = ax.contour(x, y, heights, filled.levels, colors=style.INK, linewidths=0.7, zorder=3)
        ax.clabel(lines, fontsize=style.SMALL - 1, fmt=lambda height: f"{round(height, 12):g}".replace("-", "\u2212"))
    ax.plot(*seen[:2], ".", color=style.POINTS, markersize=2.5, markeredgewidth=0, alpha=0.5, zorder=2)
    held = [
        f"{style.short(node.label, 14)} = {number(middle, 3)}"
        for node, middle in zip(term.node.arguments[2:], middles, strict=True)
    ]
    note = _scale(estimate, term) + (f", at {listing(held)}." if held else ".")
    if not is_near.all():
        note += " Grey is far from the data."
    if np.isfinite(near := errors[is_near]).all():
        note += f" Standard errors {number(near.min(), 2)} to {number(near.max(), 2)}."
    return note


def _is_near(points: Array, seen: Array, ranges: Array) -> Array:
    """Whether each point has a row within `TOO_FAR`. Where the rows are unknown, all do."""
    if not seen.size:
        return np.ones(points.shape[1], dtype=bool)
    places, rows = ([1, 1j] @ (each / ranges[:, None]) for each in (points, seen))
    return np.concatenate([np.abs(part[:, None] - rows).min(axis=1) for part in np.array_split(places, 20)]) <= TOO_FAR


def _covariates(estimate: FittedModel, term: SmoothTerm) -> Array:
    """The smooth's variables (variables, m) in a sample of its own rows. A loaded model has no rows."""
    if estimate.training is None:
        return np.zeros((len(term.node.arguments), 0))
    rows = estimate.rows.sample(SHOWN_ROWS)
    values: Array = rows.variable(term.node)
    by = by_of(term.node)
    return values if by is None or term.level is None else values[:, rows.variable(by) == term.level]


def _axes(estimate: FittedModel, term: SmoothTerm, seen: Array) -> list[AxisVariable]:
    """Each of the smooth's variables, for its axis."""
    dates = {name for name, fitted in estimate.design.types.items() if fitted.kind == "date"}
    return [
        AxisVariable(node.label, np.append(ends, x), kind="M" if node.kind == "name" and node.value in dates else "f")
        for node, ends, x in zip(term.node.arguments, term.basis.limits, seen, strict=True)
    ]


def _scale(estimate: FittedModel, term: SmoothTerm) -> str:
    """What the smooth's values are."""
    link = estimate.family.parts[term.predictor].link.name
    by = by_of(term.node)
    what = "Effect" if by is None or term.level is not None else f"Slope of {style.short(by.label, 14)}"
    return what if link == "identity" else f"{what} on the {link} scale"
