"""The plot that shows whether a predictor acts as the formula says, on the scale of the link."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from countfit.effects.variables import Variables
from countfit.errors import OptionError
from countfit.families.outcome import product
from countfit.numerics.reference import critical_value
from countfit.plots import marks, style
from countfit.plots.binning import BinChoice, binned
from countfit.plots.expressions import AxisVariable
from countfit.plots.fitted_curves import CurveAxis, curve_axis
from countfit.plots.observations import Observations
from countfit.plots.stepped_curves import observed_curve


@np.errstate(all="ignore")
def linearity(ax: Axes, sample: Observations, x: str | None, bins: BinChoice | None, level: float) -> None:
    """Draw binned data on the link scale, against the model's line in `x`."""
    estimate = sample.estimate
    family = sample.family
    link = sample.family.link
    if family.categories:
        raise OptionError("A multinomial has a predictor for each level, and no one link scale. Use curve().")
    axis = curve_axis(sample, x, None)
    # A bin's interval rests on the model's variance and its scale, and on no coefficient's standard error.
    critical = critical_value(level, estimate.df.usual)
    if axis.column.levels is not None:
        raise OptionError(f"{axis.column.name!r} has levels and no slope, so there is no line to check. Use curve().")
    groups = binned(axis.shown, sample.freq, bins, least=7)
    if axis.expression is None:
        axis = _as_in_formula(sample, axis)
    variable = axis.shown
    fitted = observed_curve(sample, Variables(estimate), axis, np.arange(sample.rows.count), level)
    size = sample.weight * sample.size
    observed, expected = (groups.ratio(sample.weight * each, size) for each in (sample.y, sample.mean))
    error = np.sqrt(groups.total(sample.weight * sample.variance)) / groups.total(size)
    error /= np.abs(link.inverse(link(expected), 1)[1])
    # Each bin sits off the line by its own misfit, so that the other predictors don't blur the picture.
    at = groups.average(variable.values, product(sample.weight, sample.mean if link.multiplies else None))
    on_line = np.interp(at, fitted.at, fitted.eta)
    points = on_line + link(observed) - link(expected)
    drawn = ~np.isnan(points) & (np.abs(fitted.eta).max() < 100 or not estimate.likelihood.limit)
    if not drawn.any():
        raise OptionError("The linear predictor is infinite in some rows (see the fit's notes). Use curve().")
    line = ax.plot(fitted.broken(fitted.at), fitted.broken(fitted.eta), **style.look(0).line())[0]
    finite = drawn & np.isfinite(points)
    grey = replace(style.look(0), colour=style.MUTED)
    low = points - critical * error
    high = points + critical * error
    dots = marks.intervals(ax, at[finite], points[finite], low[finite], high[finite], grey)
    for side, edge, arrow in zip((-np.inf, np.inf), ax.get_ylim(), "v^", strict=True):
        if (far := points == side).any():
            ax.plot(at[far], np.full(far.sum(), edge), **grey.dots(marker=arrow))
    marks.horizontal_axis(ax, variable)
    adjusted = "Adjusted for the other predictors." if sample.has_others(axis.column.name) else ""
    arrows = "Arrows are bins at infinity, as with no events." if np.isinf(points).any() else ""
    entries = [(line, "Model"), (dots, f"Bins, with {100 * level:g}% intervals")]
    note = sample.note(adjusted, arrows, x=variable)
    style.finish(ax, f"Linearity on the {link.name} scale", variable.name, sample.linear_predictor_name, entries, note)


def _as_in_formula(sample: Observations, axis: CurveAxis) -> CurveAxis:
    """The axis on which the model is a straight line, such as log(x), if there is one; otherwise the given axis."""
    column = axis.column
    own = [node for node in sample.spec.sides["mean"].variables.values() if column.name in node.names]
    if len(own) != 1 or own[0].names != (column.name,) or own[0].kind == "name":
        return axis
    coded = sample.estimate.design.variables[own[0].key]
    if coded.levels is not None or coded.suffixes != ("",):
        return axis
    shown = AxisVariable.of_numbers(own[0].label, np.asarray(sample.reader.values(own[0])))
    return CurveAxis(column, shown, own[0])
