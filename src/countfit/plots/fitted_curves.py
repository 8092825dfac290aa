"""The curve of the fitted mean as one variable moves, averaged over rows that keep their other values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from countfit.data.columns import Column, as_numbers, from_numbers
from countfit.data.table import Table
from countfit.design.rows import Block
from countfit.effects.averages import Averages, Counterfactuals, MeanFunction
from countfit.effects.cycles import bends
from countfit.effects.variables import Variables
from countfit.effects.variants import repeated
from countfit.errors import OptionError
from countfit.families import Eta
from countfit.formula.syntax import Node, column_node
from countfit.model.fitted import FittedModel
from countfit.model.predict import from_link_scale, unbounding_link
from countfit.model.weak_prior import with_limit_intervals
from countfit.numerics.reference import critical_value
from countfit.numerics.types import Array
from countfit.plots.binning import tied
from countfit.plots.expressions import AxisVariable
from countfit.plots.observations import Observations, in_proportion

AVERAGED_ROWS = 4_000
GRID_POINTS = 41
POINTS_PER_BEND = 8
MOST_POINTS = 1_000
MOST_LEVELS = 100


@dataclass(frozen=True)
class FittedCurve:
    """The fitted values at the places `at` along an axis.

    `rate` is the pooled rate and `low` to `high` its interval, each (response levels, places). `eta` is the average
    of the first linear predictor, without the exposure. It jumps just before the positions in `steps`.
    """

    at: Array
    rate: Array
    low: Array
    high: Array
    eta: Array
    steps: tuple[int, ...] = ()
    note: str = ""

    @classmethod
    def joined(cls, curves: Sequence["FittedCurve"]) -> "FittedCurve":
        """These curves over separate ranges as one, with a step between each two."""
        curves = sorted(curves, key=lambda fitted: fitted.at.min(initial=np.inf))
        columns = zip(
            *((fitted.at, fitted.rate, fitted.low, fitted.high, fitted.eta) for fitted in curves), strict=True
        )
        at, rate, low, high, eta = (np.concatenate(each, axis=-1) for each in columns)
        return cls(at, rate, low, high, eta, tuple(np.cumsum([len(fitted.at) for fitted in curves[:-1]]).tolist()))

    def broken(self, values: Array) -> Array:
        """These values along the curve, with a NaN at each step, where a line through them then breaks."""
        return np.insert(values.astype(float), list(self.steps), np.nan) if self.steps else values


@dataclass(frozen=True)
class CurveSegment:
    """Values of a column `at` which to predict, the `rows` to average over, and other columns to set in all of them."""

    at: Array
    rows: Array
    setting: Mapping[str, Column] = field(default_factory=dict)


@dataclass(frozen=True)
class CurveAxis:
    """The horizontal axis of a curve: the predictor `column` that moves, and the variable `shown` for it.

    The two are the same, unless the axis is an `expression` of the column, such as log(x).
    """

    column: AxisVariable
    shown: AxisVariable
    expression: Node | None = None
    points: int = GRID_POINTS

    def resolving(self, variables: Variables, least: int = GRID_POINTS) -> "CurveAxis":
        """The same axis, with enough points to follow every bend that this fit's curve can take."""
        raw = variables.all.get(self.column.name)
        turns = bends(variables, raw, raw.seen.high - raw.seen.low) if raw and raw.kind == "numbers" else 0
        return replace(self, points=int(np.clip(POINTS_PER_BEND * turns, least, MOST_POINTS)))

    def grid(self, rows: Array) -> Array:
        """The column's values at which to predict for these rows.

        They are the levels that occur; or even steps along the axis, with finer ones at the low end, where a
        logarithm bends.
        """
        rows = rows[~np.isnan(self.shown.values[rows])]
        values = self.column.values[rows]
        if self.column.levels is not None or not len(values):
            return np.unique(values)
        shown = self.shown.values[rows]
        steps = np.append(np.linspace(0, 1, self.points), [0.002, 0.006, 0.014])
        places = np.unique(np.minimum(shown.min() + steps * np.ptp(shown), shown.max()))
        if self.expression is None:
            return places
        order = np.argsort(shown)
        if _is_monotone(values, shown):
            return np.asarray(np.interp(places, shown[order], values[order]))
        # An expression such as x^2 has no inverse to interpolate, so the grid is the rows nearest to the steps.
        return np.asarray(values[order][np.unique(np.searchsorted(shown[order], places))])

    def places(self, sample: Observations, grid: Array) -> Array:
        """The places on the axis of these values of the column."""
        if self.expression is None:
            return grid
        table = Table([self.column.name], len(grid), lambda _: from_numbers(grid, self.column.kind))
        return as_numbers(np.asarray(sample.reader.values(self.expression, table)))


def curve_axis(sample: Observations, x: str | None, by: str | None) -> CurveAxis:
    """The axis for `x`, which is a predictor of the model or an expression of one."""
    shown = sample.predictor(x, but=by)
    node = column_node(shown.name) if x is None else sample.reader.parsed(x)
    names = [name for name in node.names if sample.reader.is_column(name)]
    if len(names) > 1 or names[0] not in sample.predictors():
        raise OptionError(
            f"{shown.name!r} is not a predictor of the model, or an expression of just one, so there is no fitted "
            f"curve along it. Use residuals({shown.name!r}) to see whether it should be one."
        )
    column = shown if node.kind == "name" else sample.variable(names[0])
    if column.name == by:
        raise OptionError(f"x and by are both {by!r}. Leave out by=, or name another column.")
    if len(column.levels or ()) > MOST_LEVELS:
        raise OptionError(f"{column.name!r} has more than {MOST_LEVELS} levels, too many to draw. Use forest().")
    # The fit is known only at a factor's levels, so those are the axis however the factor is written.
    if node.kind == "name" or column.levels is not None:
        return CurveAxis(column, column)
    if shown.levels is not None or not _is_monotone(column.values, shown.values):
        raise OptionError(
            f"{shown.name} is no number that rises or falls steadily with {column.name!r}, so the fit has no single "
            f"curve along it. Plot against {column.name!r} itself."
        )
    return CurveAxis(column, shown, node)


def _is_monotone(x: Array, y: Array) -> bool:
    """Whether y, where it is known, rises strictly with x or falls strictly with it."""
    known = ~np.isnan(y)
    # Values of x that differ only by rounding may have the same y.
    _, first = np.unique(tied(x[known]), return_index=True)
    steps = np.diff(y[known][first])
    return len(steps) > 0 and bool((steps > 0).all() or (steps < 0).all())


@np.errstate(all="ignore")
def fitted_curve(
    sample: Observations, variables: Variables, axis: CurveAxis, segment: CurveSegment, level: float
) -> FittedCurve:
    """The curve along a segment of an axis. Its interval has this confidence level."""
    etas = []

    def band(fit: FittedModel) -> Array:
        columns, eta = _along(sample, variables.under(fit), axis.column, segment, level)
        etas.append(eta)
        return columns

    rate, _, low, high = sample.unit * with_limit_intervals(sample.estimate, band)
    return FittedCurve(axis.places(sample, segment.at), rate, low, high, etas[0])


def _along(
    sample: Observations, variables: Variables, x: AxisVariable, segment: CurveSegment, level: float
) -> tuple[Array, Array]:
    """The pooled rate with its error and interval (4, response levels, places), and the average first predictor."""
    estimate = variables.estimate
    # The data beside the curve have their groups' effects in them, so it keeps those too.
    function = replace(MeanFunction.of(variables), likelihood=estimate.likelihood)
    columns = _columns(sample, variables, x, segment.at)
    rows, weights = _representative_rows(sample, segment.rows)
    chosen = sample.rows.take(rows)

    def of_block(block: Block) -> tuple[Averages, Array]:
        """The block's total mean at each place, with its total exposure and its share of the mean predictor."""
        own = weights[block.start : block.start + len(block)]
        changeable = Counterfactuals(function, block)
        totals = []
        sums = []
        for column in columns:
            changes = {name: repeated(value, len(block)) for name, value in {**segment.setting, x.name: column}.items()}
            means = changeable.means(changes)
            eta: Eta = function.likelihood.predictors(means.block, estimate.free)
            # An offset that is the exposure moves too, if it is made from x.
            changed = replace(means.block, source=(changeable.table.with_columns(changes), slice(None)))
            exposure = sample.exposure.in_block(changed)
            offset = np.log(exposure) if sample.exposure.offsets else 0.0
            size = own * exposure
            totals.append(function.total(means, own))
            sums.append([size.sum(), (own * (eta[0] - offset)).sum() / weights.sum()])
        return Averages.stacked(totals), np.array(sums).T

    totals, (size, eta) = chosen.fold(of_block)
    rate = totals.values.T / size
    error = totals.at_limits(estimate).errors(estimate).T / size
    df = totals.df(estimate)
    critical = critical_value(level, df.reshape(totals.values.shape).T if isinstance(df, np.ndarray) else df)
    family = sample.family
    part = family.parts[0] if family.mean_is_linked else replace(family.parts[0], link=unbounding_link(family))
    centre = part.link(rate)
    _, _, low, high = from_link_scale(part, centre, error / np.abs(part.link.inverse(centre, 1)[1]), critical)
    low, high = np.where(np.isnan(error), np.nan, [low, high])
    return np.array([rate, error, low, high]), eta


def _columns(sample: Observations, variables: Variables, x: AxisVariable, at: Array) -> list[Column]:
    """A column of one value, in the predictor's own type, for each of these values of it."""
    if x.name not in variables.all:  # a rival model need not have it
        return [np.array([value]) for value in at]
    if x.levels is None:
        return [variables[x.name].column([value]) for value in at]
    column = sample.column(x.name)
    return [column[np.argmax(x.values == value, keepdims=True)] for value in at]


def _representative_rows(sample: Observations, rows: Array) -> tuple[Array, Array]:
    """A subset of the rows, small enough to predict many times, with weights under which it averages as all do."""
    if len(rows) <= AVERAGED_ROWS:
        return rows, sample.weight[rows]
    # Spread evenly over the fitted rates, they miss the average by far less than a random sample would.
    rows = rows[np.argsort(np.atleast_2d(sample.mean)[-1, rows] / sample.size[rows])]
    rows = rows[in_proportion((sample.weight * sample.size)[rows], AVERAGED_ROWS)]
    return rows, 1 / sample.size[rows]
