"""The plot of variance against mean, with the variance functions that the families assume."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from countfit.errors import ConvergenceError, DataError, OptionError, require_choice
from countfit.model.fitting import fit_model
from countfit.model.options import Options
from countfit.numerals import size_phrase
from countfit.numerics.types import Array
from countfit.plots import style
from countfit.plots.binning import BinChoice, RowGroups, are_cut_points, binned, tied, usual_bin_count
from countfit.plots.expressions import AxisVariable
from countfit.plots.observations import Observations

VarianceFunction = Callable[[Array], Array]
# A model whose variances are within this relative distance of a drawn curve gets no curve of its own.
SAME_VARIANCE = 1e-3
# The name by which `by` asks for the fitted mean, unless a column has it.
FITTED = "fitted"


@np.errstate(all="ignore")
def variance(
    ax: Axes, sample: Observations, by: str | Sequence[str] | None, bins: BinChoice | Mapping[str, BinChoice] | None
) -> None:
    """Draw the variances of groups of rows against their means."""
    estimate = sample.estimate
    family = sample.family
    if family.categories or (family.support == "trials" and estimate.largest_count <= 1):
        raise OptionError("The mean of a single categorical response fixes its variance. Check the mean with curve().")
    if estimate.df_resid <= 0:
        raise OptionError("The model fits every row exactly, so no variance is left to plot. Take out some terms.")
    variables = _grouping_variables(sample, by)
    groups = _groups(variables, sample.freq, bins)
    residual_share = estimate.free_share
    mean = groups.average(sample.y, sample.weight)
    # About each row's own fitted mean, so that differences between the rows of a group don't count as noise.
    spread = groups.ratio(sample.weight * (sample.y - sample.mean) ** 2, sample.freq) / residual_share
    kept = (groups.total(sample.freq) > 1) & ((mean > 0) | (family.mean_range[0] < 0))
    if not kept.any():
        raise OptionError("No group has two rows and a mean above zero. Give fewer bins=, or another by=.")
    laws = _count_laws(sample, residual_share) if family.support == "counts" else {}
    mean = mean[kept]
    spread = spread[kept]
    on_log = mean.min() > 0 and spread.min() > 0 and (mean.max() > 15 * mean.min() or spread.min() > 30 * mean.max())
    grid = np.geomspace(mean.min() / 1.3, mean.max() * 1.3, 80) if on_log else np.linspace(0, mean.max() * 1.08, 80)
    points = ax.plot(mean, spread, zorder=5, **style.look(0).dots(color=style.INK))[0]
    entries: list[style.Entry] = [(points, "Groups of rows")]
    entries += [
        (ax.plot(grid, law(grid), **style.look(j).line())[0], name) for j, (name, law) in enumerate(laws.items())
    ]
    if not any(np.allclose(sample.variance, law(sample.mean), rtol=SAME_VARIANCE) for law in laws.values()):
        fitted = groups.average(sample.mean, sample.weight)[kept]
        implied = groups.average(sample.variance, sample.freq)[kept]
        look = style.look(len(laws))
        order = np.argsort(fitted)
        entries.append((ax.plot(fitted[order], implied[order], **look.joined_dots())[0], "This model"))
    if on_log:
        style.log_scale(ax, "x")
        style.log_scale(ax, "y")
    else:
        ax.set_ylim(0, min(ax.get_ylim()[1], 2 * spread.max() + abs(mean).max()) * 1.03)
    how = "their fitted mean" if by is None else " and ".join(style.short(each.name) for each in variables)
    scale = " (log scale)" if on_log else ""
    note = sample.note(f"Rows are grouped by {how}.")
    style.finish(ax, "Variance against mean", f"Mean of {sample.response}{scale}", f"Variance{scale}", entries, note)


def _grouping_variables(sample: Observations, by: str | Sequence[str] | None) -> list[AxisVariable]:
    """The variables that `by` names; by default the fitted mean."""
    fitted = AxisVariable(FITTED, tied(sample.mean))
    if by is None:
        return [fitted]
    names: list[Any] = list(by) if isinstance(by, list | tuple) else [by]
    if not names:
        raise OptionError("by names no column. Leave it out to group the rows by their fitted mean.")
    is_column = sample.reader.is_column(FITTED)
    return [fitted if name == FITTED and not is_column else sample.variable(name) for name in names]


def _groups(variables: list[AxisVariable], freq: Array, bins: BinChoice | Mapping[str, BinChoice] | None) -> RowGroups:
    """The rows grouped by every combination of the variables' bins."""
    names = [each.name for each in variables]
    numeric = [each.name for each in variables if each.levels is None]
    if isinstance(bins, Mapping):
        for name in bins:
            require_choice("A key of bins", name, names)
        chosen = dict(bins)
    elif are_cut_points(bins) and len(numeric) > 1:
        raise OptionError(f"Say which column the cut points are for, as in bins={{{numeric[0]!r}: [...]}}.")
    else:
        chosen = {} if bins is None else dict.fromkeys(numeric or names, bins)
    # Several numeric variables share the usual number of groups between them.
    usual = max(2, round(usual_bin_count(freq) ** (1 / max(len(numeric), 1))))
    return reduce(RowGroups.crossed_with, (binned(each, freq, chosen.get(each.name, usual)) for each in variables))


def _count_laws(sample: Observations, residual_share: float) -> dict[str, VarianceFunction]:
    """The variance functions of three count families by their labels, each fitted at the model's own means."""
    data = {"y": sample.y, "mu": sample.mean}
    options: dict[str, Any] = {"exposure": "mu", "weights": sample.outcome.weight, "freq": sample.outcome.freq}
    laws: dict[str, VarianceFunction] = {"Poisson": lambda mu: mu}
    with suppress(ConvergenceError, DataError):
        scale = (fit_model("y ~ 0", data, Options(**options)).pearson_chi2 or 0.0) / (
            residual_share * sample.freq.sum()
        )
        laws[f"Quasi, scale {size_phrase(scale)}"] = lambda mu: scale * mu
        alpha = fit_model("y ~ 0", data, Options(family="negbin", **options)).parameters["alpha"][0]
        laws[f"Neg. binomial, alpha {size_phrase(alpha) if alpha else 0}"] = lambda mu: mu + alpha * mu * mu
    return laws
