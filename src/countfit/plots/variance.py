"""How the variance grows with the mean, against the laws that the families assume."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from countfit.errors import ConvergenceError, DataError, OptionError
from countfit.model.fitting import fit_model
from countfit.model.options import Options
from countfit.numerals import size_phrase
from countfit.numerics.types import Array
from countfit.plots import style
from countfit.plots.binning import binned, tied
from countfit.plots.observations import Observations, Variable

Law = Callable[[Array], Array]


@np.errstate(all="ignore")
def variance(ax: Axes, seen: Observations, by: str | None, bins: int | None) -> None:
    estimate = seen.estimate
    family = seen.family
    if family.categories or (family.response == "proportion" and estimate.largest_count <= 1):
        raise OptionError("The mean of a single categorical response fixes its variance. Check the mean with curve().")
    if estimate.df_resid <= 0:
        raise OptionError("The model fits every row exactly, so no variance is left to plot. Take out some terms.")
    x = Variable("", tied(seen.mean)) if by is None else seen.variable(by)
    groups = binned(x, seen.freq, bins)
    free = estimate.free_share
    mean = groups.average(seen.y, seen.weight)
    # About each row's own fitted mean, so that differences between the rows of a group don't count as noise.
    spread = groups.ratio(seen.weight * (seen.y - seen.mean) ** 2, seen.freq) / free
    kept = (groups.total(seen.freq) > 1) & ((mean > 0) | (family.mean_range[0] < 0))
    if not kept.any():
        raise OptionError("No group has two rows and a mean above zero. Give fewer bins=, or another by=.")
    laws = _count_laws(seen, free) if family.response == "count" else {}
    mean = mean[kept]
    spread = spread[kept]
    on_log = mean.min() > 0 and spread.min() > 0 and (mean.max() > 15 * mean.min() or spread.min() > 30 * mean.max())
    grid = np.geomspace(mean.min() / 1.3, mean.max() * 1.3, 80) if on_log else np.linspace(0, mean.max() * 1.08, 80)
    points = ax.plot(mean, spread, zorder=5, **style.look(0).dots(color=style.INK))[0]
    entries: list[style.Entry] = [(points, "Groups of rows")]
    entries += [
        (ax.plot(grid, law(grid), **style.look(j).line())[0], name) for j, (name, law) in enumerate(laws.items())
    ]
    if not any(np.allclose(seen.variance, law(seen.mean), rtol=1e-3) for law in laws.values()):
        fitted = groups.average(seen.mean, seen.weight)[kept]
        implied = groups.average(seen.variance, seen.freq)[kept]
        look = style.look(len(laws))
        order = np.argsort(fitted)
        entries.append((ax.plot(fitted[order], implied[order], **look.joined_dots())[0], "This model"))
    if on_log:
        style.log_scale(ax, "x")
        style.log_scale(ax, "y")
    else:
        ax.set_ylim(0, min(ax.get_ylim()[1], 2 * spread.max() + abs(mean).max()) * 1.03)
    how = "their fitted mean" if by is None else style.short(by)
    note = seen.note(f"Rows are grouped by {how}.")
    across, up = (name + " (log scale)" * bool(on_log) for name in (f"Mean of {seen.response}", "Variance"))
    style.finish(ax, "Variance against mean", across, up, entries, note)


def _count_laws(seen: Observations, free: float) -> dict[str, Law]:
    """Each family's best law at the fit's own means."""
    data = {"y": seen.y, "mu": seen.mean}
    options: dict[str, Any] = {"exposure": "mu", "weights": seen.outcome.weight, "freq": seen.outcome.freq}
    laws: dict[str, Law] = {"Poisson": lambda mu: mu}
    with suppress(ConvergenceError, DataError):
        scale = (fit_model("y ~ 0", data, Options(**options)).pearson_chi2 or 0.0) / (free * seen.freq.sum())
        laws[f"Quasi, scale {size_phrase(scale)}"] = lambda mu: scale * mu
        alpha = fit_model("y ~ 0", data, Options(family="negbin", **options)).parameters["alpha"][0]
        laws[f"Neg. binomial, alpha {size_phrase(alpha) if alpha else 0}"] = lambda mu: mu + alpha * mu * mu
    return laws
