"""Summaries of many rows that the eye can follow: weighted quantiles, bins and a smoother."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from countfit.arguments import require_whole
from countfit.checking.bins import MOST_BINS, given_cuts
from countfit.errors import OptionError
from countfit.numerics.types import Array
from countfit.plots.expressions import AxisVariable

# A number of bins with about equally many rows, or interior cut points.
BinChoice: TypeAlias = int | Sequence[Any] | Array
# Rows with the same predictors can differ in the last bits of their fitted values, so only this many digits count.
TIED_DIGITS = 10
# The least weight of a cell in the smoother, so that the weights far from all data don't add up to zero.
LEAST_KERNEL_WEIGHT = 1e-300
# The least local variance of x, in squared bandwidths. Below it, the smoother's slope would be 0 / 0.
LEAST_LOCAL_VARIANCE = 1e-12


@dataclass(frozen=True)
class RowGroups:
    """A division of rows into `size` groups. `codes` gives each row's group, and `size` to a row that is in none."""

    codes: Array
    size: int

    def total(self, values: Array) -> Array:
        return np.bincount(self.codes, values, self.size + 1)[: self.size]

    @np.errstate(all="ignore")
    def ratio(self, above: Array, below: Array) -> Array:
        return self.total(above) / self.total(below)

    def average(self, values: Array, weights: Array) -> Array:
        return self.ratio(values * weights, weights)

    def crossed_with(self, other: "RowGroups") -> "RowGroups":
        """The groups of rows that agree in both divisions. Only combinations that occur are counted."""
        known = (self.codes < self.size) & (other.codes < other.size)
        pairs, places = np.unique((self.codes * other.size + other.codes)[known], return_inverse=True)
        codes = np.full(len(known), len(pairs))
        codes[known] = places
        return RowGroups(codes, len(pairs))


def quantiles(values: Array, weights: Array, shares: Array | list[float]) -> Array:
    """Weighted quantiles, which are values that occur, as if each row were repeated by its weight."""
    if weights.min() == weights.max():
        return np.asarray(np.quantile(values, shares, method="inverted_cdf"))
    return np.asarray(np.quantile(values, shares, weights=weights, method="inverted_cdf"))


def tied(values: Array) -> Array:
    """The values without their last bits, so that rows with the same predictors have equal fitted values."""
    fraction, exponent = np.frexp(values)
    return np.asarray(np.ldexp(np.round(fraction, TIED_DIGITS), exponent))


def are_cut_points(bins: BinChoice | None) -> bool:
    return bins is not None and not isinstance(bins, Number)


def usual_bin_count(freq: Array, least: int = 4) -> int:
    """The default number of bins, which grows as the cube root of the number of observations."""
    return int(np.clip(round(1.5 * freq.sum() ** (1 / 3)), least, 30))


def binned(x: AxisVariable, freq: Array, bins: BinChoice | None = None, least: int = 4) -> RowGroups:
    """The rows in bins of `x`, each closed on the right.

    Without cut points, there is a bin per level or distinct value where those are few, and otherwise the bins have
    about equally many rows.
    """
    known = ~np.isnan(x.values)
    if x.levels is not None:
        if are_cut_points(bins):
            raise OptionError(f"{x.name!r} has levels, which are its bins, so it takes no cut points. Leave out bins.")
        return RowGroups(np.where(known, x.values, len(x.levels)).astype(np.intp), len(x.levels))
    if are_cut_points(bins):
        cuts = given_cuts(bins, x.kind)
        return RowGroups(np.where(known, np.searchsorted(cuts, x.values), len(cuts) + 1), len(cuts) + 1)
    count = usual_bin_count(freq, least) if bins is None else require_whole("bins", bins, 1)
    if count > MOST_BINS:
        raise OptionError(f"bins must be at most {MOST_BINS}, not {count:,}.")
    if not known.any():
        return RowGroups(np.zeros(len(known), dtype=np.intp), 0)
    edges = np.unique(x.values[known])
    if len(edges) > count:
        edges = np.unique(quantiles(x.values[known], freq[known], np.arange(1, count + 1) / count))
    return RowGroups(np.where(known, np.searchsorted(edges, x.values), len(edges)), len(edges))


def smoothed(x: Array, y: Array, weights: Array, observations: float) -> tuple[Array, Array]:
    """The x and y of a local linear smoother with a normal kernel.

    Its bandwidth takes in a share of the rows that falls as they grow in number.
    Rows are first pooled in narrow cells, so the cost is linear.
    """
    cells = binned(AxisVariable("", x), weights, MOST_BINS)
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
        kernel = mass * np.exp(-(scaled**2) / 2) + LEAST_KERNEL_WEIGHT
        is_enough = kernel.sum(axis=1, keepdims=True) > share * mass.sum()
        low = np.where(is_enough, low, width)
        high = np.where(is_enough, width, high)
    kernel /= kernel.sum(axis=1, keepdims=True)
    centre = (kernel * scaled).sum(axis=1)
    spread = scaled - centre[:, None]
    slope = (kernel * spread) @ cy / np.maximum((kernel * spread**2).sum(axis=1), LEAST_LOCAL_VARIANCE)
    return grid, np.clip(kernel @ cy - slope * centre, y.min(), y.max())
