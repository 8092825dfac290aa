"""The autocorrelations of the residuals."""

import numpy as np
from matplotlib.axes import Axes

from countfit.arguments import require_level
from countfit.checking.autocorrelation import Autocorrelations, autocorrelations, searched_autocorrelations
from countfit.checking.unweighted import unweighted
from countfit.model.fitted import FittedModel
from countfit.numerics.reference import critical_value
from countfit.plots import marks, style


def acf(
    ax: Axes, estimate: FittedModel, time: str | None, by: str | None, lags: int | None, level: float, seed: int | None
) -> None:
    """Draw each lag's autocorrelation, over the band in which that of independent rows would lie."""
    require_level(level)
    _draw(ax, autocorrelations(unweighted(estimate), time, by, lags, seed), level)


def searched_acf(ax: Axes, estimate: FittedModel, level: float) -> None:
    """Draw the same for the series that a report's check of independence found."""
    _draw(ax, searched_autocorrelations(unweighted(estimate)), level)


def _draw(ax: Axes, found: Autocorrelations, level: float) -> None:
    values, draws, words = found
    at = np.arange(1, len(values) + 1)
    centre = np.nanmean(draws, axis=0)
    margin = critical_value(level, len(draws) - 1) * np.nanstd(draws, axis=0, ddof=1)
    edges = np.repeat(at, 2) + np.tile([-0.5, 0.5], len(at))
    low, high = (np.repeat(centre + side * margin, 2) for side in (-1, 1))
    band = marks.band(ax, edges, low, high)
    style.reference_line(ax)
    ax.vlines(at, 0.0, values, color=style.INK, linewidth=1.2)
    (points,) = ax.plot(at, values, "o", color=style.INK, markersize=4)
    ax.set_xlim(0.5, len(at) + 0.5)
    style.whole_ticks(ax.xaxis)
    entries = [(points, "Pearson residuals"), (band, f"{100 * level:g}% range at each lag, for independent rows")]
    style.finish(ax, "Autocorrelation of the residuals", f"Lag {words}", "Autocorrelation", entries)
