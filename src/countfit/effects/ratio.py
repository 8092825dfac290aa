"""How the mean changes with one raw variable, the others being held."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from countfit.arguments import is_between
from countfit.data.columns import Column
from countfit.data.table import Table
from countfit.effects import forms
from countfit.effects.averages import MOST_SCENARIOS, Averages, averaged, changed
from countfit.effects.axes import Axis, RawVariable
from countfit.effects.grid import check_size, columns_at
from countfit.effects.measures import (
    HEADINGS,
    Comparison,
    Labels,
    check_measure,
    comparison_table,
    described,
    link_measure,
    on_scale,
    outcome_labels,
    pair_label,
)
from countfit.effects.overlap import Gap, at_levels, gap_of, gaps_of, sharing_rows
from countfit.effects.plans import Plan, Rise, linear_change, plan_from, plan_of_levels, plan_of_rise
from countfit.effects.selection import chosen_rows
from countfit.effects.shapes import every_pair
from countfit.effects.variables import Variables
from countfit.errors import OptionError
from countfit.model.fitted import FittedModel
from countfit.model.weak_prior import with_limit_intervals
from countfit.numerics.types import Array

CURVE_ROWS = 5_000


@dataclass(frozen=True)
class Change:
    """What is compared: a `rise` in a number, or else each level against the first, with other variables `at` values.

    A difference is per `unit` of exposure. With `keeps_rows`, the user has chosen the rows to average over.
    With `in_pairs`, `every_pair` of the variable's own values in `at` is compared.
    """

    raw: RawVariable
    rise: Rise | None
    at: Mapping[str, Axis]
    measure: str
    unit: float
    keeps_rows: bool = False
    in_pairs: bool = False


def ratio(
    estimate: FittedModel,
    variable: str,
    by: float | None = None,
    times: float | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    measure: str = "ratio",
    per: float | None = None,
    where: str | None = None,
) -> pd.DataFrame:
    """The table of the ratio, difference or odds ratio of the means for a change in one variable."""
    unit = check_measure(estimate, measure, per)
    variables = Variables(estimate, rates=per is not None)
    raw = variables[variable]
    if not variables.terms_with(raw.name):
        raise OptionError(
            f"{raw.name!r} is no term of the mean: it is only in the exposure, the dispersion or the random effects."
        )
    if where is not None:
        variables = variables.over(chosen_rows(estimate.rows, where))
    change = Change(raw, _rise(raw, by, times), variables.axes(at), measure, unit, keeps_rows=where is not None)
    comparison, columns = compare(variables, change, level)
    heading = HEADINGS[measure]
    note = "It holds whatever the values of the other variables."
    if comparison.is_averaged:
        heading += " of average predictions"
        rows = f" over the rows where {where}" if where else "" if comparison.reasons else " over the rows"
        lead = f"It differs from row to row, so this is the {heading}{rows}."
        note = " ".join([lead, *comparison.reasons, "at= fixes values."])
    return described(estimate, comparison_table(columns, comparison.labels, measure), heading, note)


def on_sample(variables: Variables) -> Variables:
    """The same variables over few enough rows to average over at every point of a curve."""
    return variables if variables.rows.count <= CURVE_ROWS else variables.over(variables.rows.sample(CURVE_ROWS))


def compare(variables: Variables, change: Change, level: float) -> tuple[Comparison, Array]:
    """The `_comparison`, and its `columns` with the tests and intervals that the fit's corrections give."""
    own = _comparison(variables, change)

    def columns(fit: FittedModel) -> Array:
        if fit is variables.estimate:
            return own.columns(level)
        return _comparison(variables.under(fit), change).columns(level)

    return own, with_limit_intervals(variables.estimate, columns)


@np.errstate(all="ignore")
def _comparison(variables: Variables, change: Change) -> Comparison:
    """The comparison of the means for a change.

    The axes are those of `at`, the levels of what the variable interacts with, its own, and a multinomial's.
    """
    estimate = variables.estimate
    raw = change.raw
    rise = change.rise
    at = change.at
    measure = change.measure
    unit = change.unit
    partners = [other.axis for other in variables.partners(raw.name) if other.axis and other.name not in at]
    axes = [*(axis for name, axis in at.items() if name != raw.name), *partners]
    plan, own = _plan(raw, rise, at.get(raw.name), measure)
    if change.in_pairs:
        before, after = every_pair(len(at[raw.name]))
        plan = replace(plan, after=after, before=before)
        own = (raw.name, list(range(len(after))))
    labels: list[Labels] = [(axis.name, axis.labels) for axis in axes]
    labels += [own] if own[0] or not labels else []
    labels += outcome_labels(estimate, measure)
    form = None
    if rise is not None and not plan.values:
        form = forms.is_linear if rise.times == 1 else forms.is_logarithmic
    fixed = {axis.name for axis in axes}
    if measure == link_measure(variables) and variables.is_uniform(raw.name, form, fixed):
        linear = linear_change(variables, plan, axes)
        values, errors = linear.estimated(estimate)
        return Comparison(measure, labels, values * unit, errors * unit, linear.df(estimate), linear=linear)
    check_size([*axes, *filter(None, [plan.values])], 1, MOST_SCENARIOS)
    # A partner's range matters only where the rows keep their own values of it.
    own_gap = None if change.keeps_rows else gap_of(variables, raw, at)
    others = {} if change.keeps_rows else gaps_of(variables, axes, at)
    gaps = [*filter(None, [own_gap]), *others.values()]
    cases = list(_cases(plan, axes, own_gap, others))
    result = _averaged_changes(variables, change, plan, axes, gaps, cases)
    free = set(filter(variables.terms_with, variables.all)) - fixed - ({raw.name} if plan.values else set())
    rows = [
        " and ".join(gap.label(level) for gap, level in zip(gaps, case.levels, strict=True) if level is not None)
        for case in cases
    ]
    reasons = [gap.note("the average is", (case.levels[j] for case in cases)) for j, gap in enumerate(gaps)]
    errors = result.errors(estimate)
    df = result.df(estimate)
    return Comparison(measure, labels, result.values, errors, df, bool(free), None, rows, [*filter(None, reasons)])


class ScenarioPair(NamedTuple):
    """One comparison: the cells of its two scenarios, and for each gap the level whose rows it is averaged over."""

    after: tuple[int, ...]
    before: tuple[int, ...]
    levels: tuple[int | None, ...]


def _cases(plan: Plan, axes: Sequence[Axis], own: Gap | None, others: Mapping[str, Gap]) -> Iterator[ScenarioPair]:
    """Every comparison, in the order of the table. The gaps are the variable's `own` and those of the axes."""
    over: list[list[int | None]] = [[] for _ in plan.after]
    if own is not None:
        levels = own.levels_of(plan.values.values) if plan.values else np.full(2, -1)
        for each, after, before in zip(over, levels[plan.after], levels[plan.before], strict=True):
            # A rise in a number with two values is like the step between them, wherever it starts and ends.
            is_step = plan.rise is not None and len(own.find.axis) == 2
            each.append(own.compared_over(1, 0) if is_step else own.compared_over(after, before))
    places = {j: others[axis.name].levels_of(axis.values) for j, axis in enumerate(axes) if axis.name in others}
    for cell in np.ndindex(*map(len, axes)):
        of_axes = [others[axes[j].name].own_rows(int(found[cell[j]])) for j, found in places.items()]
        for after, before, each in zip(plan.after.tolist(), plan.before.tolist(), over, strict=True):
            yield ScenarioPair((*cell, after), (*cell, before), (*each, *of_axes))


def _averaged_changes(
    variables: Variables,
    change: Change,
    plan: Plan,
    axes: Sequence[Axis],
    gaps: Sequence[Gap],
    cases: Sequence[ScenarioPair],
) -> Averages:
    """The change (cases, L) in the average prediction, on the scale where the measure is a difference."""
    members = sharing_rows(case.levels for case in cases)
    parts = []
    for levels, positions in members.items():
        rows = at_levels(variables, zip(gaps, levels, strict=True))
        own = [cases[j] for j in positions]
        cells = {cell: k for k, cell in enumerate(sorted({cell for case in own for cell in (case.before, case.after)}))}
        means = averaged(rows, [changed(partial(_columns, plan, axes, cell)) for cell in cells])
        factor = change.unit / rows.mean_exposure if change.measure == "difference" else 1.0
        scaled = on_scale(variables.estimate, means * factor, change.measure)
        parts.append(scaled[[cells[case.after] for case in own]] - scaled[[cells[case.before] for case in own]])
    return Averages.in_order(parts, members.values())


def _plan(raw: RawVariable, rise: Rise | None, given: Axis | None, measure: str) -> tuple[Plan, Labels]:
    """The plan for a rise or for a factor's levels, at any values `given` by the user, with its labels."""
    if rise is None:
        levels = given or raw.axis
        if levels is None or len(levels) < 2:
            raise OptionError(f"A comparison needs two levels of {raw.name!r}, and there is only one.")
        first, *others = levels.labels
        return plan_of_levels(raw, levels), (raw.name, [pair_label(other, first, measure) for other in others])
    plan = plan_of_rise(raw, rise)
    label = rise.label(raw.name)
    if given:
        return plan_from(plan, given), (f"{label} from", given.labels)
    if raw.is_indicator and rise == Rise(by=1):
        return plan_from(plan, raw.at(0)), (None, [label])
    return plan, (None, [label])


def _columns(plan: Plan, axes: Sequence[Axis], cell: tuple[int, ...], table: Table) -> dict[str, Column]:
    """The changed columns of a table in one scenario. `cell` has a position on each axis, and then in the plan."""
    columns = columns_at([*axes, plan.values], cell, table) if plan.values else columns_at(axes, cell[:-1], table)
    if plan.rise and not plan.values and cell[-1]:
        columns[plan.raw.name] = plan.rise.applied(plan.raw, table[plan.raw.name])
    return columns


def _rise(raw: RawVariable, by: Any, times: Any) -> Rise | None:
    """The rise that the user's by= or times= asks for: by one for a number, unless given, and None for a factor."""
    if by is None and times is None:
        return Rise(by=1.0) if raw.kind == "numbers" else None
    if raw.kind == "levels":
        raise OptionError(
            f"{raw.name!r} is a factor, which can't rise. Leave out by= and times= to compare its levels."
        )
    if by is not None and times is not None:
        raise OptionError("Give by= or times=, not both.")
    if times is None:
        if not is_between(by, -np.inf):
            raise OptionError(f"by must be a finite number, as in by=10, not {by!r}.")
        return Rise(by=float(by))
    if not is_between(times, 0.0):
        raise OptionError(f"times must be a positive number, as in times=1.1 for 10% more, not {times!r}.")
    if np.asarray(raw.seen.example).dtype.kind == "M":
        raise OptionError(f"{raw.name!r} holds dates, which can't be multiplied. Give by= in days.")
    return Rise(times=float(times))
