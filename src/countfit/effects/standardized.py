"""Standardized rates and attributable events: the predicted events of a population, with some columns set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from countfit.arguments import require_level
from countfit.data.columns import as_numbers
from countfit.data.inputs import as_table as read_table
from countfit.design.rows import MemoryRows
from countfit.effects.averages import MOST_SCENARIOS, Averages, averaged, changed
from countfit.effects.axes import Axis
from countfit.effects.grid import check_size, columns_at
from countfit.effects.measures import described, index_of, index_of_means, on_scale, outcome_labels
from countfit.effects.overlap import Gap, at_levels, gaps_of, sharing_rows
from countfit.effects.selection import chosen_rows
from countfit.effects.shifts import means_with_values
from countfit.effects.variables import Variables
from countfit.effects.variants import repeated
from countfit.errors import DataError, OptionError, listing
from countfit.formula.evaluate import Evaluator
from countfit.formula.functions import CONSTANTS
from countfit.model.arrays import as_new_data
from countfit.model.fitted import ESTIMATE_COLUMNS, FittedModel
from countfit.model.predict import rate_unit, unbounding_link
from countfit.model.prediction_data import new_columns, prediction_data
from countfit.model.wald import as_table, wald_columns
from countfit.model.weak_prior import with_limit_intervals
from countfit.numerics.reference import critical_value
from countfit.numerics.types import Array

# The inputs of a fit by which a row counts in an average.
COUNTED_BY = ("freq", "trials", "weights", "sampling_weights")


@np.errstate(all="ignore")
def standardized_means(
    estimate: FittedModel,
    by: Sequence[str],
    over: Any,
    at: Mapping[str, Any] | None,
    where: str | None,
    level: float,
    per: float | None,
) -> pd.DataFrame:
    """The table of rates in one population, with a row for each combination of the levels in `by`."""
    unit = rate_unit(per)
    require_level(level)
    variables = Variables(estimate, rates=True)
    given = variables.axes(at)
    kept = variables.levels(by, given)
    axes = [*kept, *(axis for name, axis in given.items() if name not in {own.name for own in kept})]
    _check_settable(variables, axes)
    check_size(axes, 1, MOST_SCENARIOS)
    gaps = {}
    if not isinstance(over, str):
        rows, population = _population(variables, over, axes)
        variables = variables.over(chosen_rows(rows, where))
    elif over != "rows":
        raise OptionError(f'over must be "rows", or a table such as a standard population, not {over[:60]!r}.')
    elif where is not None:
        population = "the rows"
        variables = variables.over(chosen_rows(estimate.rows, where))
    else:
        population = "the rows"
        gaps = gaps_of(variables, axes, given)
    shown_over = {a.name: gaps[a.name].shown_over(gaps[a.name].levels_of(a.values)) for a in axes if a.name in gaps}

    def columns(fit: FittedModel) -> Array:
        rates = _rates(variables.under(fit), axes, gaps, shown_over).shaped(prod(map(len, kept)), -1)
        return _with_interval(fit, Averages(rates.values.mean(axis=1), rates.gradient.mean(axis=1)), level)

    index = index_of_means(estimate, kept)
    table = pd.DataFrame(unit * with_limit_intervals(estimate, columns).T, index, ESTIMATE_COLUMNS)
    setting = f", with {listing(axis.name for axis in axes)} set in every row" if axes else ""
    sentences = [f"Standardized over {population}{f' where {where}' if where else ''}{setting}."]
    sentences += [gaps[name].note("the means are taken", levels) for name, levels in shown_over.items()]
    heading = "standardized mean" if per is None and not variables.exposure else f"standardized rate per {unit:,.15g}"
    return described(estimate, table, heading, " ".join(filter(None, sentences)))


def _rates(
    variables: Variables, axes: Sequence[Axis], gaps: Mapping[str, Gap], shown_over: Mapping[str, list[int | None]]
) -> Averages:
    """The rate (cells, L) at each combination of the axes' values. `shown_over` has the rows of values in `gaps`."""
    cells = list(np.ndindex(*map(len, axes)))
    members = sharing_rows(
        [shown_over[axis.name][k] for axis, k in zip(axes, cell, strict=True) if axis.name in gaps] for cell in cells
    )
    parts = []
    for key, own in members.items():
        rows = at_levels(variables, zip(gaps.values(), key, strict=True))
        parts.append(means_with_values(rows, axes)[np.array(own)] * (1 / rows.mean_exposure))
    return Averages.in_order(parts, members.values())


def _with_interval(estimate: FittedModel, rates: Averages, level: float) -> Array:
    """The rates, their errors, and intervals that are made on the log scale, or the logit for a probability."""
    rates = rates.at_limits(estimate)
    values = rates.values.ravel()
    link = unbounding_link(estimate.family)
    centre = link(values)
    errors = np.where(np.isfinite(centre), rates.errors(estimate).ravel(), np.nan)
    margin = critical_value(level, rates.df(estimate)) * errors / link.inverse(centre, 1)[1]
    return np.array([values, errors, link.inverse(centre - margin)[0], link.inverse(centre + margin)[0]])


def _population(variables: Variables, data: Any, axes: Sequence[Axis]) -> tuple[MemoryRows, str]:
    """The rows of a user's table, which count by the fit's weights where it has their columns, and its description."""
    estimate = variables.estimate
    spec = estimate.design.spec
    counts = [[node] for name, node in spec.inputs.items() if name in COUNTED_BY]
    if spec.response is not None and spec.is_paired:
        counts.append(list(spec.response.arguments))
    wanted = [*new_columns(estimate, {}), *(name for nodes in counts for node in nodes for name in node.names)]
    table = read_table(as_new_data(estimate, data), lambda: wanted, "over=")
    if not table.length:
        raise DataError("The table in over= has no rows.")
    for name in variables.exposure.names:
        if name not in table and name not in CONSTANTS:
            raise DataError(f"The table in over= lacks {name!r}, the exposure by which its rows are weighted. Add it.")
    table = table.with_columns({axis.name: repeated(axis.values[:1], table.length) for axis in axes})
    rows = prediction_data(estimate, table).rows
    weights = np.ones(table.length)
    used = []
    evaluator = Evaluator(table, estimate.design.states)
    for nodes in counts:
        if all(name in table or name in CONSTANTS for node in nodes for name in node.names):
            weights = weights * sum(as_numbers(np.asarray(evaluator.column(node))) for node in nodes)
            used.append(" + ".join(node.label for node in nodes))
    if rows.count < table.length or not np.isfinite(weights).all():
        raise DataError("The table in over= has missing values, which would drop part of the population. Fill them in.")
    if weights.min() < 0 or not (weights @ rows.collect(variables.exposure.in_block)) > 0:
        raise DataError("The exposures and weights in over= must not be negative, nor all zero.")
    counting = f", weighted by {listing(used)}" if used else ""
    return rows.with_outcome(replace(rows.outcome(), weight=weights)), f"the table's rows{counting}"


def _check_settable(variables: Variables, axes: Sequence[Axis]) -> None:
    """Refuse to set a column that the exposure is made from, as the rows keep theirs."""
    offsets = {name for node in variables.exposure.offsets for name in node.names}
    if name := next((axis.name for axis in axes if axis.name in offsets), None):
        raise OptionError(f"{name!r} is in the offset, which is each row's own exposure here, so it can't be set.")


@np.errstate(all="ignore")
def attributable(estimate: FittedModel, values: Mapping[str, Any], where: str | None, level: float) -> pd.DataFrame:
    """The table of the fitted events less those with these values set, as a number and as a fraction."""
    require_level(level)
    variables = Variables(estimate, rates=True, own_groups=True)
    if not values:
        name = next(iter(variables.all), "x")
        raise OptionError(f"attributable() needs a column and the value to set it to, as in attributable({name}=0).")
    axes = list(variables.axes(values).values())
    _check_settable(variables, axes)
    for axis in axes:
        if len(axis) > 1:
            raise OptionError(f"attributable() sets {axis.name!r} to one value. For several, call it once for each.")
    if where is not None:
        variables = variables.over(chosen_rows(estimate.rows, where))
    scenarios = [changed(partial(columns_at, own, [0] * len(own))) for own in ([], axes)]

    # A fit scales a survey's weights to a mean of one, and the number is the population's.
    size = variables.total_weight * estimate.design.mean_sampling_weight

    def columns(fit: FittedModel) -> Array:
        means = averaged(variables.under(fit), scenarios)
        totals = on_scale(fit, means * size, "difference")
        logs = on_scale(fit, means, "ratio")
        both = Averages.stacked([totals[0] - totals[1], logs[0] - logs[1]])
        return wald_columns(both.values.ravel(), both.errors(fit).ravel(), both.df(fit), level)

    found = with_limit_intervals(estimate, columns)
    # The later half is of -log(1 - fraction).
    fractions = found[:, found.shape[1] // 2 :]
    fractions[1] *= np.exp(-fractions[0])
    fractions[[0, 4, 5]] = -np.expm1(-fractions[[0, 4, 5]])
    table = as_table(found, index_of([(None, ["number", "fraction"]), *outcome_labels(estimate)]))
    setting = listing(f"{axis.name} = {axis.labels[0]}" for axis in axes)
    note = (
        f"The fitted events{f' where {where}' if where else ''}, less those with {setting} in every row. "
        "That is the effect of the change only if the model holds all that confounds it."
    )
    return described(estimate, table, "attributable", note, own_groups=True)
