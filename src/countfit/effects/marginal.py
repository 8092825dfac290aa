"""Average marginal effects: how the mean changes with each variable, averaged over the rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from countfit.data.columns import as_numbers
from countfit.effects import forms
from countfit.effects.averages import Averages, Counterfactuals, Scenario, averaged, changed
from countfit.effects.axes import RawVariable
from countfit.effects.grid import columns_at
from countfit.effects.measures import described, link_measure, outcome_labels
from countfit.effects.overlap import Gap, gap_of
from countfit.effects.selection import chosen_rows, grouped
from countfit.effects.shifts import interpolated_means, shifted, shifts_of, slopes_from_shifts, uniform_shifts
from countfit.effects.stencil import stencil
from countfit.effects.variables import Names, Variables, name_list
from countfit.errors import OptionError
from countfit.formula.syntax import Node
from countfit.model.fitted import FittedModel
from countfit.model.predict import rate_unit
from countfit.model.wald import as_table, wald_columns
from countfit.model.weak_prior import with_limit_intervals
from countfit.numerics.types import Array


@np.errstate(all="ignore")
def effects(
    estimate: FittedModel,
    names: Names = None,
    by: Names = None,
    where: str | None = None,
    level: float = 0.95,
    per: float | None = None,
) -> pd.DataFrame:
    """The table of average marginal effects: a row for each number, and for each later level of a factor.

    A number with only two values is treated as a factor, since no row lies between them.
    """
    unit = rate_unit(per)
    variables = Variables(estimate, rates=per is not None)
    chosen = [raw for raw in variables.chosen(names) if _labels(raw)]
    if not chosen:
        raise OptionError("The model has no variable that could have an effect. For its mean, use means().")
    grouping = name_list(by)
    rows = chosen_rows(estimate.rows, where, grouping)
    groups = grouped(rows, grouping) if grouping else {(): rows}
    gaps = {raw.name: gap for raw in chosen if where is None and (gap := gap_of(variables, raw))}
    populations = {cell: variables if own is variables.rows else variables.over(own) for cell, own in groups.items()}
    parts = {cell: list(_parts(population, chosen, gaps)) for cell, population in populations.items()}
    keys = [(*cell, label) for cell, own in parts.items() for part in own for label in part.labels]
    if not keys:
        raise OptionError("No group has rows over which these levels can be compared. Choose rows with where=.")
    order = _in_order(keys, list(groups), [label for raw in chosen for label in _labels(raw)])

    def columns(fit: FittedModel) -> Array:
        found = []
        for part in (part for own in parts.values() for part in own):
            factor = 1.0 if per is None else unit / part.variables.mean_exposure
            found.append(_average_effects(part.variables.under(fit), part.chosen) * factor)
        result = Averages.joined(found)[order]
        return wald_columns(result.values.ravel(), result.errors(fit).ravel(), result.df(fit), level)

    table = as_table(with_limit_intervals(estimate, columns), _index([keys[j] for j in order], grouping, estimate))
    scale = "at the observed exposures" if per is None else f"per {unit:,.15g} units of exposure"
    sentences = [
        "The mean slope of a number, the mean step from the lower to the higher value of one that has only two, "
        f"or the mean difference from a factor's first level, {scale}.",
        f"It is over the rows where {where}." if where else "",
        *(gap.note("its effect is averaged", _compared_over(gap)) for gap in gaps.values()),
    ]
    return described(estimate, table, "average effect", " ".join(filter(None, sentences)))


class SameRows(NamedTuple):
    """Variables whose effects are averaged over the same rows, with the labels of those effects."""

    variables: Variables
    chosen: list[RawVariable]
    labels: list[str]


def _parts(variables: Variables, chosen: list[RawVariable], gaps: Mapping[str, Gap]) -> Iterator[SameRows]:
    """The effects in one group of rows. One that would be averaged over rows that the group lacks is left out."""
    if plain := [raw for raw in chosen if raw.name not in gaps]:
        yield SameRows(variables, plain, [label for raw in plain for label in _labels(raw)])
    for gap in gaps.values():
        levels = _compared_over(gap)
        for level in dict.fromkeys(levels):
            own = [0, *(j for j, over in enumerate(levels, 1) if over == level)]
            raw = replace(gap.raw, axis=gap.find.axis.take(own))
            if (narrower := gap.restricted(variables, level)).rows.count:
                yield SameRows(narrower, [raw], _labels(raw))


def _compared_over(gap: Gap) -> list[int | None]:
    """For each later level, the one over whose rows it is compared with the first."""
    return [gap.compared_over(level, 0) for level in range(1, len(gap.find.axis))]


def _in_order(keys: list[tuple[Any, ...]], cells: list[tuple[Any, ...]], labels: list[str]) -> Array:
    """The order of the table's rows: by group, and then by variable."""
    group = {cell: j for j, cell in enumerate(cells)}
    place = {label: j for j, label in enumerate(labels)}
    return np.lexsort(([place[key[-1]] for key in keys], [group[key[:-1]] for key in keys]))


def _index(keys: list[tuple[Any, ...]], grouping: list[str], estimate: FittedModel) -> pd.Index:
    """The index of these rows, each repeated for the levels of a multinomial response."""
    names: list[str | None] = [*grouping, None]
    for name, levels in outcome_labels(estimate):
        names.append(name)
        keys = [(*key, level) for key in keys for level in levels]
    return pd.MultiIndex.from_tuples(keys, names=names) if len(names) > 1 else pd.Index([key[0] for key in keys])


def _average_effects(variables: Variables, chosen: list[RawVariable]) -> Averages:
    """The effects (rows of the table, L) of these variables, at the observed exposures."""
    closed = {raw.name: shift for raw in chosen if (shift := _closed_shifts(variables, raw)) is not None}
    others = [raw for raw in chosen if raw.name not in closed]
    uniform = {raw.name: shift for raw in others if (shift := uniform_shifts(variables, raw)) is not None}
    known = _without_scenarios(variables, uniform)
    # The first scenario is the rows as they are.
    scenarios = [changed(lambda table: {})]
    spans = {}
    for raw in (raw for raw in chosen if raw.name not in known):
        own = _scenarios(variables, raw, uniform.get(raw.name), in_full=raw.name not in closed)
        spans[raw.name] = slice(len(scenarios), len(scenarios) + len(own))
        scenarios += own
    means = averaged(variables, scenarios).at_limits(variables.estimate)
    known |= {name: means[span] for name, span in spans.items()}
    parts = [
        _from_shifts(variables, raw, closed[raw.name], known[raw.name], means[0])
        if raw.name in closed
        else _from_scenarios(raw, known[raw.name])
        for raw in chosen
    ]
    return Averages.joined(parts)


def _labels(raw: RawVariable) -> list[str]:
    """The labels of a variable's rows in the table."""
    if raw.kind == "numbers" or raw.axis is None:
        return [raw.name]
    return [f"{raw.name}[T.{label}]" for label in raw.axis.labels[1:]]


def _closed_shifts(variables: Variables, raw: RawVariable) -> Averages | None:
    """What each level, or a unit of a number, adds to the predictor, if effects follow from that in closed form."""
    is_number = raw.axis is None
    if link_measure(variables) not in ("ratio", "difference"):
        return None
    if not variables.is_uniform(raw.name, forms.is_linear if is_number else None):
        return None
    shifts = shifts_of(variables, raw)
    return shifts if is_number or np.isfinite(shifts.values).all() else None


def _without_scenarios(variables: Variables, uniform: dict[str, Averages]) -> dict[str, Averages]:
    """The averages that `_scenarios` would give, for the variables whose uniform shifts offer a shorter way."""
    known = {}
    if numbers := [name for name in uniform if variables[name].axis is None]:
        slopes = slopes_from_shifts(variables, [uniform[name][0] for name in numbers])
        known = {name: slopes[j : j + 1] for j, name in enumerate(numbers)}
    for name in uniform.keys() - known.keys():
        axis = variables[name].axis
        if axis and (means := interpolated_means(variables, {name: axis.values[:1]}, uniform[name])) is not None:
            known[name] = means
    return known


def _scenarios(variables: Variables, raw: RawVariable, shifts: Averages | None, in_full: bool) -> list[Scenario]:
    """The scenarios that a variable's effects need: its slope, or the mean at each of its levels.

    Unless `in_full`, a number needs none and a factor only its first level, as the rest follows in closed form.
    """
    if raw.axis is None:
        used = {node.key: node for _, term in variables.terms_with(raw.name) for node in term.variables}
        nodes = [node for node in used.values() if raw.name in node.names]
        steps = [node for node in nodes if variables.is_step(node)]
        smooth = [node for node in nodes if node not in steps]
        return [partial(_slope, raw, smooth, steps)] if in_full else []
    values = raw.axis.values
    if shifts is not None:
        return [shifted({raw.name: values[:1]}, shifts[j - 1] if j else None) for j in range(len(values))]
    return [changed(partial(columns_at, [raw.axis], [j])) for j in range(len(values) if in_full else 1)]


def _from_scenarios(raw: RawVariable, means: Averages) -> Averages:
    """A variable's effects, from the averages of its `_scenarios`."""
    if raw.axis is not None:
        return means[1:] - means[:1]
    # With every row at its limit, a slope of zero says nothing of the step between them.
    is_undefined = np.isnan(means.gradient).any(axis=-1) & (means.values == 0)
    return Averages(np.where(is_undefined, np.nan, means.values), means.gradient)


def _from_shifts(
    variables: Variables, raw: RawVariable, shifts: Averages, at_first: Averages, observed: Averages
) -> Averages:
    """A variable's effects in closed form, from its shifts of the predictor.

    Where the mean is proportional to exp(eta), they are multiples of the average mean: the `observed` one for a
    number, and that `at_first` level for a factor.
    """
    if not variables.is_proportional:
        return shifts * variables.mean_exposure
    if raw.axis is None:
        factor = shifts.values
        slope = np.ones(1)
        base = observed
    else:
        factor = np.expm1(shifts.values)
        slope = np.exp(shifts.values)
        base = at_first[0]
    gradient = factor[..., None] * base.gradient + (slope * base.values)[..., None] * shifts.gradient
    return Averages(factor * base.values, gradient)


def _slope(raw: RawVariable, nodes: list[Node], steps: list[Node], rows: Counterfactuals) -> Averages:
    """The total derivative of the mean in a number, by central differences.

    A jump has no derivative, so the expressions in `steps` are held at their values, and alone they give NaN.
    """
    points = [raw.column(x) for x in stencil(raw, nodes, rows.table, rows.function.likelihood.subspace.design.states)]
    width: Array = as_numbers(np.asarray(points[1])) - as_numbers(np.asarray(points[0]))
    # A missing value that the formula fills in doesn't move.
    weights = np.where(np.isnan(width), 0.0, 1 / np.where((width > 0) & bool(nodes), width, np.nan))
    below, above = (rows.means({raw.name: point}, steps) for point in points)
    total = rows.total(above, weights) - rows.total(below, weights)
    if not above.divergence_rate:
        return total
    # Where a row passes to another limit within the step, the slope is infinite.
    crossing = np.not_equal(above.divergence_rate, below.divergence_rate).any(axis=0)
    jumps = (above.values - below.values)[:, crossing]
    return Averages(total.values + np.where(jumps == 0, 0.0, jumps * np.inf).sum(axis=1), total.gradient)
