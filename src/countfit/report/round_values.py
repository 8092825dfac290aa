"""Round values of a numeric variable, within its data, at which to describe a fit."""

from dataclasses import replace

import numpy as np

from countfit.data.columns import as_numbers
from countfit.design.rows import Rows
from countfit.effects.axes import Axis, RawVariable
from countfit.effects.cycles import bends
from countfit.effects.variables import Variables
from countfit.families.outcome import product
from countfit.formula.bases import Sample
from countfit.numerics.types import Array

SAMPLED_ROWS = 100_000
# A shape is judged at from so many points to so many, over all but this share of the rows at each end.
CURVE_POINTS = (45, 90)
POINTS_PER_BEND = 3
TAIL = 0.01
# Points are told apart down to this share of their range.
CLOSEST = 1e-9
# Days, hours, quarter hours, minutes and seconds.
PARTS_OF_A_DAY = np.array([1, 24, 96, 1_440, 86_400])


def typical_points(variables: Variables, raw: RawVariable, shares: list[float], among: Rows) -> Axis:
    """The variable's quantiles at these shares, rounded for reading but within its range in these rows."""
    values, counts = _values(raw, among)
    seen = raw.seen
    if among is not variables.rows:
        seen = replace(seen, low=np.fmin.reduce(values), high=np.fmax.reduce(values))
    points = np.array(Sample(values, counts).quantiles(np.array(shares)))
    if points[0] == points[-1]:
        points = np.array([seen.low, seen.high])
    if np.array_equal(values, np.rint(values)):
        points = np.rint(points)
    gaps = np.diff(np.unique(points))
    digits = 1 - int(np.floor(np.log10(gaps.min()))) if len(gaps) else 15
    rounded = np.round(points, digits)
    points = np.unique(np.where((rounded < seen.low) | (rounded > seen.high), points, rounded))
    column = raw.column(points)
    return Axis(raw.name, column, list(np.asarray(column)))


def curve_points(variables: Variables, raw: RawVariable, among: Rows, period: float | None) -> Axis:
    """Round values at which to judge a curve: over one period, or over all but the outermost of these rows."""
    values, counts = _values(raw, among)
    shares = np.linspace(TAIL, 1 - TAIL, CURVE_POINTS[0])
    quantiles = np.array(Sample(values, counts).quantiles(shares))
    low, high = quantiles[[0, -1]] if quantiles[0] < quantiles[-1] else (values.min(), values.max())
    if period is not None:
        low = raw.seen.low
        high = min(low + period, raw.seen.high)
    size = int(np.clip(POINTS_PER_BEND * bends(variables, raw, high - low), *CURVE_POINTS))
    if period is None and quantiles[0] < quantiles[-1]:
        # Midway between even steps in the values and in the ranks, a skewed variable has detail where its rows are.
        places = np.linspace(0, 1, len(quantiles)) + (quantiles - low) / (high - low)
        points = np.interp(np.linspace(0, 2, size), places, quantiles)
    else:
        points = np.linspace(low, high, CURVE_POINTS[1])
    points = _rounded(np.unique(points), raw, is_whole=np.array_equal(values, np.rint(values)))
    points = points[(points >= values.min()) & (points <= values.max()) & (points < low + (period or np.inf))]
    column = raw.column(points)
    return Axis(raw.name, column, list(np.asarray(column)))


def _rounded(points: Array, raw: RawVariable, is_whole: bool) -> Array:
    """Rising points, each rounded by less than half of its distance from the next. A time is rounded on the clock."""
    if len(points) < 2:
        return points
    # Among tied values, points may differ only by rounding error.
    gaps = np.maximum(np.gradient(points), CLOSEST * np.ptp(points))
    digits = -np.floor(np.log10(gaps)).astype(int)
    digits = np.minimum(digits, 0) if is_whole else digits
    rounded = np.array([round(point, own) for point, own in zip(points.tolist(), digits.tolist(), strict=True)])
    if np.asarray(raw.seen.example).dtype.kind in "Mm" and not is_whole:
        units = PARTS_OF_A_DAY[np.minimum(np.searchsorted(PARTS_OF_A_DAY, 1 / gaps), len(PARTS_OF_A_DAY) - 1)]
        rounded = np.rint(points * units) / units
    return np.unique(rounded) + 0.0


def _values(raw: RawVariable, among: Rows) -> tuple[Array, Array | None]:
    """The variable in a sample of these rows, and how many observations each row stands for."""
    rows = among.sample(SAMPLED_ROWS)
    obs = rows.outcome()
    values = rows.collect(lambda block: as_numbers(np.asarray(block.table()[raw.name])))
    return values, product(obs.freq, obs.trials)
