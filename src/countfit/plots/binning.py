"""Summaries of many rows that the eye can follow: weighted quantiles, bins and a smoother."""

from dataclasses import dataclass

import numpy as np

from countfit.arguments import require_whole
from countfit.errors import OptionError
from countfit.numerics.types import Array
from countfit.plots.observations import Variable

MOST_BINS = 200


@dataclass(frozen=True)
class Bins:
    """`codes` gives each row's bin, and `size` itself to a row that is in none."""

    codes: Array
    size: int

    def total(self, values: Array) -> Array:
        return np.bincount(self.codes, values, self.size + 1)[: self.size]

    @np.errstate(all="ignore")
    def ratio(self, above: Array, below: Array) -> Array:
        return self.total(above) / self.total(below)

    def average(self, values: Array, weights: Array) -> Array:
        return self.ratio(values * weights, weights)


def quantiles(values: Array, weights: Array, shares: Array | list[float]) -> Array:
    """Values that occur, as if each row were repeated by its weight."""
    if weights.min() == weights.max():
        return np.asarray(np.quantile(values, shares, method="inverted_cdf"))
    return np.asarray(np.quantile(values, shares, weights=weights, method="inverted_cdf"))


def tied(values: Array) -> Array:
    """Without their last bits, in which the fitted values of rows with the same predictors can differ."""
    fraction, exponent = np.frexp(values)
    return np.asarray(np.ldexp(np.round(fraction, 10), exponent))


def binned(x: Variable, freq: Array, bins: int | None = None, least: int = 4) -> Bins:
    """A bin per level or distinct value where those are few; otherwise bins of about equally many rows."""
    known = ~np.isnan(x.values)
    if x.levels is not None:
        return Bins(np.where(known, x.values, len(x.levels)).astype(np.intp), len(x.levels))
    if bins is None:
        bins = int(np.clip(round(1.5 * freq.sum() ** (1 / 3)), least, 30))
    elif require_whole("bins", bins, 1) > MOST_BINS:
        raise OptionError(f"bins must be at most {MOST_BINS}, not {bins:,}.")
    if not known.any():
        return Bins(np.zeros(len(known), dtype=np.intp), 0)
    edges = np.unique(x.values[known])
    if len(edges) > bins:
        edges = np.unique(quantiles(x.values[known], freq[known], np.arange(1, bins + 1) / bins))
    return Bins(np.where(known, np.searchsorted(edges, x.values), len(edges)), len(edges))


def smoothed(x: Array, y: Array, weights: Array, observations: float) -> tuple[Array, Array]:
    """A local linear fit with normal weights, over a share of the rows that falls as they grow in number.

    Rows are first pooled in narrow cells, so the cost is linear.
    """
    cells = binned(Variable("", x), weights, MOST_BINS)
    mass = cells.total(weights)
    cx = cells.average(x, weights)
    cy = cells.average(y, weights)
    if len(mass) < 5:
        return cx, cy
    grid = np.unique(np.concatenate([np.linspace(cx[0], cx[-1], 60), cx[:: len(cx) // 40 + 1]]))
    gaps = cx - grid[:, None]
    share = float(np.clip(1.3 * observations**-0.27, 0.025, 0.4))
    # By bisection, the width at each place that takes in this share of the weight.
    low = np.full((len(grid), 1), 0.6 * np.median(np.diff(cx)))
    high = np.full((len(grid), 1), np.ptp(cx))
    for _ in range(16):
        scaled = gaps / (width := np.sqrt(low) * np.sqrt(high))
        kernel = mass * np.exp(-(scaled**2) / 2) + 1e-300
        is_enough = kernel.sum(axis=1, keepdims=True) > share * mass.sum()
        low = np.where(is_enough, low, width)
        high = np.where(is_enough, width, high)
    kernel /= kernel.sum(axis=1, keepdims=True)
    centre = (kernel * scaled).sum(axis=1)
    spread = scaled - centre[:, None]
    slope = (kernel * spread) @ cy / np.maximum((kernel * spread**2).sum(axis=1), 1e-12)
    return grid, np.clip(kernel @ cy - slope * centre, y.min(), y.max())
