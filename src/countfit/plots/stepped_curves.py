"""Curves that keep to where the data are: one along time steps where a law starts, and has a counterfactual."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from countfit.effects.axes import Axis
from countfit.effects.overlap import Gap, gap_in, gap_of
from countfit.effects.variables import Variables
from countfit.errors import OptionError
from countfit.numerics.types import Array
from countfit.plots.fitted_curves import CurveAxis, CurveSegment, FittedCurve, fitted_curve
from countfit.plots.observations import Observations


def observed_curve(
    sample: Observations,
    variables: Variables,
    axis: CurveAxis,
    rows: Array,
    level: float,
    stepped: Collection[str] = (),
) -> FittedCurve:
    """The curve over these rows, without values that never occur together.

    It steps with a partner whose levels lie in separate ranges of the axis, and so with any of the variables `stepped`.
    """
    name = axis.column.name
    axis = axis.resolving(variables)
    segments = [CurveSegment(axis.grid(rows), rows)]
    note = ""
    if name in variables.all and axis.column.levels is not None:
        if (gap := gap_of(variables, variables[name])) is not None:
            segments = _at_levels(sample, axis, gap, rows)
            note = gap.note("the fit is averaged", gap.shown_over(np.unique(_levels(sample, gap)[rows])))
    elif name in variables.all:
        others = [*(variables[other] for other in stepped if other in variables.all), *variables.partners(name)]
        if (gap := next(filter(None, (gap_in(variables, other, [name]) for other in others)), None)) is not None:
            segments = _steps(sample, axis, gap, rows)
    fitted = FittedCurve.joined([fitted_curve(sample, variables, axis, segment, level) for segment in segments])
    return replace(fitted, note=note)


def counterfactual_curve(
    sample: Observations, variables: Variables, axis: CurveAxis, rows: Array, level: float, values: Mapping[str, Axis]
) -> FittedCurve | None:
    """The curve with these values set, over the range of the rows that have others; None if there are no such rows."""
    if axis.column.name in values or any(len(each) > 1 for each in values.values()):
        raise OptionError('counterfactual= sets columns other than x to one value each, as in {"law": 0}.')
    table = sample.rows.used_table()
    differs = np.any([variables.level_finder(each)(table)[rows] < 0 for each in values.values()], axis=0)
    if not len(at := axis.resolving(variables).grid(rows[differs])):
        return None
    setting = {name: each.values for name, each in values.items()}
    return fitted_curve(sample, variables, axis, CurveSegment(at, rows, setting), level)


def _levels(sample: Observations, gap: Gap) -> Array:
    return gap.find(sample.rows.used_table())


def _steps(sample: Observations, axis: CurveAxis, gap: Gap, rows: Array) -> list[CurveSegment]:
    """A segment for each run of levels whose ranges overlap.

    A lone level is set in every row, so that the other columns are the same on both sides of a step.
    """
    levels = _levels(sample, gap)[rows]
    low = gap.ranges.low[0]
    order = np.argsort(low)
    starts = np.flatnonzero(low[order][1:] > np.maximum.accumulate(gap.ranges.high[0, order])[:-1]) + 1
    segments = []
    for run in np.split(order, starts):
        own = rows[np.isin(levels, run)]
        if len(at := axis.grid(own)):
            setting = {gap.raw.name: gap.find.axis.values[run]}
            segments.append(CurveSegment(at, rows, setting) if len(run) == 1 else CurveSegment(at, own))
    return segments or [CurveSegment(axis.grid(rows), rows)]


def _at_levels(sample: Observations, axis: CurveAxis, gap: Gap, rows: Array) -> list[CurveSegment]:
    """A segment for each level on the axis, over the rows that its mean is taken over."""
    levels = _levels(sample, gap)[rows]
    places, first = np.unique(axis.column.values[rows], return_index=True)
    return [
        CurveSegment(places[j : j + 1], rows if over is None else rows[levels == over])
        for j, over in enumerate(gap.shown_over(levels[first]))
    ]
