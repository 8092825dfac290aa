"""The plot of a profile log-likelihood, with what each of the three tests measures on it."""

from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from countfit.arguments import is_between, require_level
from countfit.errors import ConvergenceError, DataError, OptionError
from countfit.inference.names import named_parameters
from countfit.inference.profile import profile_curve
from countfit.inference.profile_search import profile_of
from countfit.inference.testing import run_test
from countfit.model.fitted import FittedModel
from countfit.numerals import p_phrase, size_phrase
from countfit.numerics.reference import critical_value
from countfit.numerics.types import Array
from countfit.plots import style

POINTS = 25
# The step, as a share of the axis, of the central difference that gives the profile's slope at the null.
SLOPE_STEP = 1e-3


def profile(ax: Axes, estimate: FittedModel, name: str | None, null: float | None, level: float) -> None:
    """Draw a parameter's profile log-likelihood; for a coefficient, with the tests of the value `null`."""
    require_level(level)
    if null is not None and not is_between(null):
        raise OptionError(f"null must be a finite number, or None for no tests, not {null!r}.")
    curve = profile_curve(estimate, name or _first_effect(estimate), level=max(level, 0.999), points=POINTS)
    name = str(curve.index.name)
    rescaled = profile_of(estimate, named_parameters(estimate).find(name)[1], None).rescaling
    critical = critical_value(level, rescaled.df_resid)
    values = curve.index.to_numpy()
    heights = -curve["statistic"].to_numpy() / 2
    is_tested = null is not None and name in [estimate.names[j] for j in estimate.shown]
    entries: list[style.Entry] = []
    if null is not None and is_tested:
        span = max(values.max(), null) - min(values.min(), null)
        near = null + span * np.array([-0.07, -SLOPE_STEP, 0, SLOPE_STEP, 0.07])
        more = np.concatenate([near, np.linspace(null, np.clip(null, values.min(), values.max()), 16)[1:-1]])
        further = -profile_curve(estimate, name, list(more))["statistic"].to_numpy() / 2
        values, first = np.unique(np.concatenate([more, values]), return_index=True)
        heights = np.concatenate([further, heights])[first]
    drawn = np.isfinite(heights)
    entries.append((ax.plot(values[drawn], heights[drawn], color=style.INK, linewidth=1.8)[0], "Profile"))
    cut = ax.axhline(-(critical**2) / 2, color=style.POINTS, linewidth=0.9, linestyle=style.DASHES[2])
    entries.append((cut, f"{100 * level:g}% limit"))
    bottom = min(heights[drawn].min(initial=0), -(critical**2) / 2)
    if null is not None and is_tested:
        slope = (further[3] - further[1]) / (near[3] - near[1]) if np.isfinite(further[1:4]).all() else np.nan
        entries += _tests(ax, estimate, name, near, further[2], slope, values)
    ax.set_ylim(1.04 * bottom, -0.07 * bottom)
    note = f"The tests are of {style.short(name)} = {null:g}." if is_tested else ""
    height = "Relative log-likelihood" if rescaled.mean == 1 else "Relative log-likelihood, rescaled"
    style.finish(ax, "Profile log-likelihood", name, height, entries, note)


def _tests(
    ax: Axes, estimate: FittedModel, name: str, near: Array, height: float, slope: float, values: Array
) -> list[style.Entry]:
    """Draw what the likelihood-ratio, Wald and score tests each measure, and return their legend entries.

    `near` are five values centred on the null, where the profile has this `height` and `slope`. Wald's parabola is
    drawn over the range of `values`.
    """
    j = estimate.names.index(name)
    null = float(near[2])
    centre = estimate.coefficients[j]
    error = estimate.errors[j]
    ends = near[[0, -1]] + 0.5 * (near[[0, -1]] - null)
    strokes: dict[str, tuple[str, Any, Any]] = {
        "lr": ("LR: the drop", [null, null], [height, 0]),
        "wald": ("Wald: the distance", [null, centre], [0, 0]),
        "score": ("Score: the slope", ends, height + slope * (ends - null)),
    }
    entries: list[style.Entry] = []
    for series, (method, (label, x, y)) in enumerate(strokes.items()):
        with suppress(ConvergenceError, DataError, OptionError):
            test = run_test(estimate, f"{name} = {null!r}", method)
            if np.isfinite([*x, *y, test.statistic]).all():
                line = ax.plot(x, y, color=style.COLOURS[series], linewidth=2.4, solid_capstyle="butt", zorder=4)[0]
                symbol = "\u03c7\u00b2" if test.df_resid is None else "F"
                entries.append((line, f"{label}, {symbol} = {size_phrase(test.statistic)}, {p_phrase(test.p_value)}"))
    if error > 0:
        grid = np.linspace(values[0], values[-1], 200)
        parabola = ax.plot(grid, -(((grid - centre) / error) ** 2) / 2, **style.look(1).line(linewidth=1.1))
        entries.insert(0, (parabola[0], "Wald's parabola"))
    return entries


def _first_effect(estimate: FittedModel) -> str:
    """The name of the first coefficient that is no intercept, or else of the first intercept."""
    names = [estimate.names[j] for j in estimate.shown if j not in estimate.aliased]
    if not names:
        raise OptionError("The model has no coefficient to profile.")
    intercepts = {estimate.names[j] for j in estimate.design.intercepts if j is not None}
    return next((name for name in names if name not in intercepts), names[0])
