"""The caterpillar plot: a mixed model's groups, in the order of their effects."""

import numpy as np
from matplotlib.axes import Axes

from countfit.errors import require_choice
from countfit.model.fitted import FittedModel
from countfit.numerics.reference import critical_value
from countfit.plots import style

NAMED_LEVELS = 40
MOST_LINES = 300


def caterpillar(
    ax: Axes, estimate: FittedModel, group: str | None, term: str | None, level: float, resize: bool
) -> None:
    """Draw one term's random effects in order, with intervals. With `resize`, the figure's height follows."""
    estimate.latent.require_random_effects("A caterpillar plot")
    critical = critical_value(level, None)
    modes = estimate.latent.level_effects("estimate")
    errors = estimate.latent.level_effects("std_error")
    group = next(iter(modes)) if group is None else group
    require_choice("group", group, modes)
    term = modes[group].columns[0] if term is None else term
    require_choice("term", term, modes[group].columns)
    order = np.argsort(modes[group][term].to_numpy(), kind="stable")
    ranks = np.unique(np.linspace(0, len(order) - 1, MOST_LINES).round().astype(np.intp))
    values = modes[group][term].to_numpy()[order[ranks]]
    margins = critical * errors[group][term].to_numpy()[order[ranks]]
    is_named = len(order) <= NAMED_LEVELS
    colour = style.COLOURS[0]
    at = ranks if is_named else ranks + 1
    lines = {"linewidth": 1.3} if is_named else {"linewidth": min(1.3, 150 / len(ranks)), "alpha": 0.55}
    ax.hlines(at, values - margins, values + margins, color=colour, **lines)  # type: ignore[arg-type]
    ax.plot(values, at, "o", color=colour, markersize=4.5 if is_named else 2.2, markeredgewidth=0, zorder=3)
    style.reference_line(ax, vertical=True)
    style.side_grid(ax)
    if is_named:
        if resize:
            style.set_height(ax, 1.4 + 0.17 * len(order))
        ax.set_ylim(-0.8, len(order) - 0.2)
        levels = [":".join(map(str, key)) if isinstance(key, tuple) else key for key in modes[group].index[order]]
        style.level_ticks(ax, levels, vertical=True, most=22)
    note = f"With {100 * level:g}% intervals."
    if len(ranks) < len(order):
        note += f" {len(ranks)} of {len(order):,} levels, evenly by rank."
    if not margins.any():
        note += " The variance is estimated as zero."
    x = f"Departure in {style.short(term)}, on the {estimate.family.link.name} scale"
    style.finish(ax, f"Random effects of {style.short(group)}", x, "" if is_named else "Rank", note=note)
