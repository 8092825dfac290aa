"""The fitted mean as one variable moves, averaged over rows that keep their other values."""

from dataclasses import dataclass, replace

import numpy as np

from countfit.data.columns import Column
from countfit.design.rows import Block
from countfit.effects.averages import Averages, Counterfactuals, MeanFunction
from countfit.effects.variables import Variables
from countfit.effects.variants import repeated
from countfit.errors import OptionError
from countfit.families import Eta
from countfit.families.outcome import product
from countfit.model.predict import from_link_scale, unbounding_link
from countfit.numerics.types import Array
from countfit.plots.observations import Observations, Variable, in_proportion

AVERAGED_ROWS = 4_000
GRID_POINTS = 41
MOST_LEVELS = 100


@dataclass(frozen=True)
class Path:
    """At each of `at`: the pooled rate with its interval, each (L, points); and the first linear predictor."""

    at: Array
    rate: Array
    low: Array
    high: Array
    eta: Array


def movable(seen: Observations, x: str | None, by: str | None) -> Variable:
    """The predictor to draw a path along."""
    variable = seen.predictor(x, but=by)
    if variable.name not in seen.predictors():
        raise OptionError(
            f"{variable.name!r} is not a predictor of the model, so there is no fitted curve along it. "
            f"Use residuals({variable.name!r}) to see whether it should be one."
        )
    if variable.name == by:
        raise OptionError(f"x and by are both {by!r}. Leave out by=, or name another column.")
    if len(variable.levels or ()) > MOST_LEVELS:
        raise OptionError(f"{variable.name!r} has more than {MOST_LEVELS} levels, too many to draw. Use forest().")
    return variable


def grid_over(x: Variable) -> Array:
    """The levels that occur; or even steps, with finer ones at the low end, where a logarithm bends."""
    values = x.values[~np.isnan(x.values)]
    if x.levels is not None or not len(values):
        return np.unique(values)
    steps = np.append(np.linspace(0, 1, GRID_POINTS), [0.002, 0.006, 0.014])
    return np.unique(np.minimum(values.min() + steps * np.ptp(values), values.max()))


@np.errstate(all="ignore")
def fitted_path(seen: Observations, variables: Variables, x: Variable, rows: Array, at: Array, reach: float) -> Path:
    """`x` is over all rows; `rows` are those to average."""
    estimate = seen.estimate
    # The data beside the path have their groups' effects in them, so it keeps those too.
    function = replace(MeanFunction.of(variables), likelihood=estimate.likelihood)
    columns = _columns(seen, variables, x, at)
    rows, weights = _stand_ins(seen, rows)
    chosen = seen.rows.take(rows)

    def of_block(block: Block) -> tuple[Averages, Array]:
        own = weights[block.start : block.start + len(block)]
        changeable = Counterfactuals(function, block)
        totals = []
        sums = []
        for column in columns:
            means = changeable.means({x.name: repeated(column, len(block))})
            eta: Eta = function.likelihood.predictors(means.block, estimate.free)
            offset = means.block.offsets[0] if seen.offset_is_exposure else 0.0
            size = product(own, seen.size_of(means.block, eta))
            totals.append(function.total(means, own))
            sums.append([size.sum(), (own * (eta[0] - offset)).sum() / weights.sum()])
        return Averages.stacked(totals), np.array(sums).T

    totals, (size, eta) = chosen.fold(of_block)
    rate = totals.values.T / size
    error = totals.at_limits(estimate).errors(estimate).T / size
    family = seen.family
    part = family.parts[0] if family.mean_is_linked else replace(family.parts[0], link=unbounding_link(family))
    centre = part.link(rate)
    _, _, low, high = from_link_scale(part, centre, error / np.abs(part.link.inverse(centre, 1)[1]), reach)
    low, high = np.where(np.isnan(error), np.nan, [low, high])
    return Path(at, seen.unit * rate, seen.unit * low, seen.unit * high, eta)


def _columns(seen: Observations, variables: Variables, x: Variable, at: Array) -> list[Column]:
    """Each place on the axis as a column of one value."""
    if x.name not in variables.all:  # a rival model need not have it
        return [np.array([value]) for value in at]
    if x.levels is None:
        return [variables[x.name].column([value]) for value in at]
    column = seen.column(x.name)
    return [column[np.argmax(x.values == value, keepdims=True)] for value in at]


def _stand_ins(seen: Observations, rows: Array) -> tuple[Array, Array]:
    """Few enough rows to predict many times over, with weights under which they average as all would."""
    if len(rows) <= AVERAGED_ROWS:
        return rows, seen.weight[rows]
    # Spread evenly over the fitted rates, they miss the average by far less than a random sample would.
    rows = rows[np.argsort(np.atleast_2d(seen.mean)[-1, rows] / seen.size[rows])]
    rows = rows[in_proportion((seen.weight * seen.size)[rows], AVERAGED_ROWS)]
    return rows, 1 / seen.size[rows]
