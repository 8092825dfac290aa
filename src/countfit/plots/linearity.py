"""Whether a predictor acts as the formula says, on the scale of the link."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from countfit.data.columns import as_numbers
from countfit.data.table import Table
from countfit.effects.variables import Variables
from countfit.errors import OptionError
from countfit.families.outcome import product
from countfit.formula.evaluate import Evaluator
from countfit.numerics.reference import critical_value
from countfit.numerics.types import Array
from countfit.plots import marks, style
from countfit.plots.binning import binned
from countfit.plots.observations import Observations, Variable
from countfit.plots.paths import fitted_path, grid_over, movable


@np.errstate(all="ignore")
def linearity(ax: Axes, seen: Observations, x: str | None, bins: int | None, level: float) -> None:
    estimate = seen.estimate
    family = seen.family
    link = seen.family.link
    if family.categories:
        raise OptionError("A multinomial has a predictor for each level, and no one link scale. Use curve().")
    variable = movable(seen, x, None)
    reach = critical_value(level, estimate.df)
    if variable.levels is not None:
        raise OptionError(f"{variable.name!r} has levels and no slope, so there is no line to check. Use curve().")
    variables = Variables(estimate)
    groups = binned(variable, seen.freq, bins, least=7)
    path = fitted_path(seen, variables, variable, np.arange(seen.rows.count), grid_over(variable), reach)
    name, (grid, values) = _as_in_formula(seen, variables, variable, path.at)
    size = seen.weight * seen.size
    observed, expected = (groups.ratio(seen.weight * each, size) for each in (seen.y, seen.mean))
    error = np.sqrt(groups.total(seen.weight * seen.variance)) / groups.total(size)
    error /= np.abs(link.inverse(link(expected), 1)[1])
    # Each bin sits off the line by its own misfit, so that the other predictors don't blur the picture.
    at = groups.average(values, product(seen.weight, seen.mean if link.multiplies else None))
    on_line = np.interp(at, *np.array([grid, path.eta])[:, np.argsort(grid)])
    points = on_line + link(observed) - link(expected)
    drawn = ~np.isnan(points) & (np.abs(path.eta).max() < 100 or not estimate.likelihood.limit)
    if not drawn.any():
        raise OptionError("The linear predictor is infinite in some rows (see the fit's notes). Use curve().")
    line = ax.plot(grid, path.eta, **style.look(0).line())[0]
    finite = drawn & np.isfinite(points)
    grey = replace(style.look(0), colour=style.MUTED)
    low = points - reach * error
    high = points + reach * error
    dots = marks.intervals(ax, at[finite], points[finite], low[finite], high[finite], grey)
    for side, edge, arrow in zip((-np.inf, np.inf), ax.get_ylim(), "v^", strict=True):
        if (far := points == side).any():
            ax.plot(at[far], np.full(far.sum(), edge), **grey.dots(marker=arrow))
    marks.horizontal_axis(ax, replace(variable, values=values, is_date=variable.is_date and name == variable.name))
    adjusted = "Adjusted for the other predictors." * seen.has_others(variable.name)
    arrows = "Arrows are bins at infinity, as with no events." * bool(np.isinf(points).any())
    part = "Count part's linear predictor" if "zero" in estimate.design.roles else "Linear predictor"
    entries = [(line, "Model"), (dots, f"Bins, with {100 * level:g}% intervals")]
    style.finish(ax, f"Linearity on the {link.name} scale", name, part, entries, seen.note(adjusted, arrows))


def _as_in_formula(seen: Observations, variables: Variables, x: Variable, grid: Array) -> tuple[str, list[Array]]:
    """The grid and the rows on the scale where the model is a straight line, such as log(x), if there is one."""
    design = seen.estimate.design
    own = [node for node in seen.spec.sides["mean"].variables.values() if x.name in node.names]
    if len(own) == 1 and own[0].names == (x.name,) and own[0].kind != "name":
        variable = design.variables[own[0].key]
        evaluated = []
        if variable.levels is None and variable.suffixes == ("",):
            for values in (grid, x.values):
                table = Table([x.name], len(values), lambda _, v=values: variables[x.name].column(v))  # type: ignore[misc]
                evaluated.append(as_numbers(np.asarray(Evaluator(table, design.states).column(own[0]))).ravel())
            if np.isfinite(evaluated[0]).all():
                return own[0].label, evaluated
    return x.name, [grid, x.values]
