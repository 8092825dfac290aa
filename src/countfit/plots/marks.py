"""The marks that plots are made of: points, smoothers, intervals and bars, legible for ten rows or a million."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from countfit.labels import width_of
from countfit.numerics.types import Array
from countfit.plots import style
from countfit.plots.binning import binned, smoothed
from countfit.plots.expressions import AxisVariable

# Beyond this many distinct points, they are counted in cells and drawn as one image.
MOST_POINTS = 3_000
CELLS = (130, 80)
RUG_MARKS = 400


def cloud(
    ax: Axes, x: AxisVariable, y: Array, freq: Array, colour: str = style.POINTS, marker: str = "o", shift: float = 0.0
) -> str:
    """Draw every row, outliers too, and return a sentence on how to read the marks, where one is needed."""
    shown = np.isfinite(x.values) & np.isfinite(y)
    across = x.values[shown] if x.levels is None else x.values[shown] + shift
    y = y[shown]
    freq = freq[shown]
    if not len(y):
        return ""
    points = across + 1j * y
    jitter = 0.0
    if x.levels is not None:
        jitter = 0.05 if shift else 0.1
    if len(np.unique(points[: 10 * MOST_POINTS])) <= MOST_POINTS:
        distinct, which = np.unique(points, return_inverse=True)
        if len(distinct) <= MOST_POINTS:
            return _dots(ax, distinct, np.bincount(which, freq), jitter, colour, marker)
    _density(ax, across, y, freq, x.levels is not None)
    return "Darker cells hold more rows."


def clouds(ax: Axes, x: AxisVariable, y: Array, freq: Array, groups: Sequence[Array], shifts: Array) -> str:
    """Draw a `cloud` in its own colour for each group of rows; or one grey cloud, where the colours would only mix."""
    firsts = (rows[: 10 * MOST_POINTS] for rows in groups)
    if len(groups) > 1 and sum(len(np.unique(x.values[r] + 1j * y[r])) for r in firsts) > MOST_POINTS:
        return cloud(ax, x, y, freq)
    return max(
        cloud(ax, x.take(rows), y[rows], freq[rows], *group_marks(j, len(groups)), shift=shifts[j])
        for j, rows in enumerate(groups)
    )


def trend(ax: Axes, x: AxisVariable, y: Array, weights: Array, freq: Array, look: style.Look, shift: float = 0) -> Any:
    """Draw a smoother, or over levels each one's mean, and return its handle for the legend."""
    known = np.isfinite(x.values) & np.isfinite(y)
    x = x.take(known)
    y = y[known]
    weights = weights[known]
    if x.levels is not None:
        means = binned(x, weights).average(y, weights)
        marks = look.dots(markersize=7, markeredgecolor="white", markeredgewidth=0.6, zorder=4)
        return ax.plot(np.arange(len(means)) + shift, means, **marks)[0]
    across = x.values
    up = y
    if known.any():
        across, up = smoothed(x.values, y, weights, freq[known].sum())
    ax.plot(across, up, color="white", linewidth=3.4, alpha=0.8, zorder=3.9)
    return ax.plot(across, up, zorder=4, **look.line())[0]


def intervals(ax: Axes, at: Array, values: Array, low: Array, high: Array, look: style.Look) -> Any:
    """Draw values as dots with upright intervals, and return their handle for the legend."""
    ax.vlines(at, low, high, color=look.colour, linewidth=1.3, zorder=4)
    return ax.plot(at, values, zorder=5, **look.dots())[0]


def banded(ax: Axes, at: Array, values: Array, low: Array, high: Array, look: style.Look) -> Any:
    """Draw values as a line in its band, and return its handle for the legend."""
    ax.fill_between(at, low, high, color=look.colour, alpha=0.16, linewidth=0, zorder=3)
    return ax.plot(at, values, zorder=4, **look.line())[0]


def band(ax: Axes, at: Array, low: Array, high: Array) -> Any:
    """Shade the range between two limits, and return its handle for the legend."""
    return ax.fill_between(at, low, high, color=style.COLOURS[0], alpha=0.18, linewidth=0)


def rug(ax: Axes, values: Array) -> None:
    """Mark along the bottom where the rows lie. Values too close to tell apart share a mark."""
    if len(values := values[np.isfinite(values)]):
        ax.set_ymargin(0.08)
        _, first = np.unique(np.rint((values - values.min()) * (RUG_MARKS / (np.ptp(values) or 1))), return_index=True)
        settings: dict[str, Any] = {"marker": 2, "markersize": 5, "markeredgewidth": 0.6, "color": style.POINTS}
        ax.add_artist(
            Line2D(
                values[first], np.zeros(len(first)), linestyle="none", transform=ax.get_xaxis_transform(), **settings
            )
        )


def bars(ax: Axes, at: Array, heights: Array, width: float, colour: str, bottom: Array | None = None) -> Patch:
    """Draw bars, and return a handle for the legend. They are one artist, which draws far faster than one each."""
    low = np.zeros(len(at)) if bottom is None else bottom
    left = at - width / 2
    right = at + width / 2
    high = low + heights
    corners = np.array([[left, low], [left, high], [right, high], [right, low]]).transpose(2, 0, 1)
    collection = PolyCollection(list(corners), facecolors=colour, linewidths=0, zorder=2)
    if bottom is None:
        collection.sticky_edges.y.append(0)
    ax.add_collection(collection)
    ax.autoscale_view()
    return Patch(color=colour)


def point_labels(ax: Axes, x: Array, y: Array, labels: Iterable[object]) -> None:
    """Put each label beside its point, on the side with room; above or below it where there is none."""
    left, right = ax.get_xlim()
    bottom, top = ax.get_ylim()
    places = list(zip((x - left) / (right - left), (y - bottom) / (top - bottom), strict=True))
    taken = [(across - 0.01, across + 0.01, up) for across, up in places]
    for at, height, (across, up), label in zip(x, y, places, labels, strict=True):
        text = style.short(label, 18)
        width = 0.024 * width_of(text)
        outward = -1 if up > 0.3 else 1
        for lift, side in product(outward * 0.08 * np.arange(6), (1, -1)):
            start, end = sorted([across + 0.02 * side, across + (0.025 + width) * side])
            if 0 < start < end < 1 and not any(
                a < end and start < b and abs(up + lift - u) < 0.06 for a, b, u in taken
            ):
                break
        taken.append((start, end, up + lift))
        ax.annotate(
            xy=(at, height),
            xytext=(across + side * (0.05 if lift else 0.02), up + lift),
            textcoords="axes fraction",
            ha="right" if side < 0 else "left",
            va="center",
            arrowprops={"arrowstyle": "-", "color": style.POINTS, "lw": 0.6, "shrinkA": 0} if lift else None,
            in_layout=False,
            zorder=6,
            **style.plain(text),
        )


def group_marks(group: int, groups: int) -> tuple[str, str]:
    """The colour and marker of a group's rows. Those of a single group are grey, so that lines stand out."""
    return (style.look(group).colour if groups > 1 else style.POINTS), style.look(group).marker


def horizontal_axis(ax: Axes, x: AxisVariable) -> None:
    """Give the horizontal axis the ticks that suit the variable: levels, dates or whole numbers."""
    if x.levels is not None:
        style.level_ticks(ax, x.levels)
        ax.set_xlim(-0.6, len(x.levels) - 0.4)
    else:
        number_ticks(ax.xaxis, x)


def number_ticks(axis: Axis, x: AxisVariable) -> None:
    """Give an axis ticks at dates or at whole numbers, if the variable has those."""
    if x.is_date:
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif np.array_equal(x.values[:1000], np.rint(x.values[:1000])):
        style.whole_ticks(axis)


def shifts(series: int, width: float = 0.6) -> Array:
    """Offsets that set several series side by side at one level."""
    return (np.arange(series) - (series - 1) / 2) * min(width / series, 0.22)


def hollow(colour: str = style.POINTS, marker: str = "o") -> dict[str, Any]:
    """The settings for means of bins."""
    edge = style.INK if colour == style.POINTS else colour
    return {"marker": marker, "markersize": 5.5, "markerfacecolor": "none", "color": edge, "linestyle": "none"}


def neutral(line: Line2D) -> Line2D:
    """A legend's handle for a line's dashes and marker, whatever its colour."""
    handle = Line2D([], [])
    handle.update_from(line)
    handle.set_color(style.INK)
    return handle


def _dots(ax: Axes, points: Array, counts: Array, jitter: float, colour: str, marker: str) -> str:
    """Draw distinct points, given as x + iy, with areas that grow with their counts. Return a note if those differ."""
    across = points.real
    crowd = len(points)
    if jitter:
        across = across + np.random.default_rng(0).uniform(-jitter, jitter, crowd)
    least = float(np.interp(np.log10(crowd), [1.5, 3.3], [22, 7]))
    areas = least + (counts - counts.min()) * min(least / counts.min(), 130 / counts.max())
    alpha = float(np.interp(np.log10(crowd), [1.5, 3.3], [0.8, 0.45]))
    # A few sizes, since points of one size share one shape in a vector file.
    sizes = np.round(2 * np.sqrt(areas)) / 2
    for size in np.unique(sizes):
        settings = {"color": colour, "alpha": alpha, "markersize": size, "markeredgewidth": 0}
        ax.plot(across[sizes == size], points.imag[sizes == size], marker, **settings)  # type: ignore[arg-type]
    return "Larger points hold more rows." if counts.max() > counts.min() else ""


def _density(ax: Axes, x: Array, y: Array, freq: Array, at_levels: bool) -> None:
    """Draw the rows as one image, whose cells are darker where they hold more rows."""
    column, across = _cells(x, CELLS[0], at_levels)
    row, up = _cells(y, CELLS[1], False)
    shape = (row.max() + 1, column.max() + 1)
    counts = np.bincount(row * shape[1] + column, freq, shape[0] * shape[1]).reshape(shape)
    shades = LinearSegmentedColormap.from_list("", [to_rgba(style.INK, 0.2), to_rgba(style.INK, 0.6)])
    image = ax.imshow(
        np.ma.masked_equal(counts, 0),
        shades,
        LogNorm(freq.min(), max(counts.max(), 2 * freq.min())),
        aspect="auto",
        interpolation="none",
        origin="lower",
        extent=(*across, *up),
        zorder=2,
    )
    image.sticky_edges.x.clear()
    image.sticky_edges.y.clear()
    ax.autoscale()


def _cells(values: Array, most: int, at_levels: bool) -> tuple[Array, tuple[float, float]]:
    """Each value's cell, and the outer edges. Whole numbers fall evenly in the cells, so that no stripes appear."""
    low = values.min()
    span = np.ptp(values)
    step = span / most or 1.0
    if at_levels or np.array_equal(values, np.rint(values)):
        step = np.ceil(step) if step > 0.5 else 1 / min(np.floor(1 / step), 3)
    cells = np.rint((values - low) / step).astype(np.intp)
    return cells, (low - step / 2, low + step * (cells.max() + 0.5))
