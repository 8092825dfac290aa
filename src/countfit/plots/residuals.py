"""Plots of single rows: residuals, their quantiles, and influence."""

from itertools import accumulate

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from countfit.arguments import generator
from countfit.checking.influence import INFLUENTIAL
from countfit.checking.influence import influence as influence_table
from countfit.checking.residuals import behind_quantiles, default_kind
from countfit.checking.residuals import residuals as residuals_by_row
from countfit.design.memory import MemoryRows
from countfit.errors import OptionError
from countfit.model.estimate import FittedModel
from countfit.numerics.reference import critical_value
from countfit.numerics.types import Array
from countfit.plots import marks, style
from countfit.plots.binning import tied
from countfit.plots.observations import Observations, Variable

SIMULATIONS = 1_999
# Of many rows, a QQ plot shows the outermost in each tail, and some evenly spaced between them.
TAIL_POINTS = 50
MIDDLE_POINTS = 200
LABELLED_ROWS = 3
# The rows' order, even in data that have a column named "order".
ORDER = "<row order>"


def residuals(ax: Axes, seen: Observations, x: str | None, kind: str | None, seed: int | None) -> None:
    seen = seen.one_by_one
    kind, values = _residuals(seen, kind, seed)
    if x is None:
        # Against means at other random effects than its own, a residual would show a false trend.
        if kind == "quantile" and seen.spec.random:
            seen = Observations(behind_quantiles(seen.estimate, generator(seed)), seen.rows)
        variable = _fitted(seen)
        against = "fitted values"
    elif x == ORDER or (x == "order" and x not in seen.rows.frame.table):
        positions = np.arange(seen.rows.count) if seen.rows.positions is None else seen.rows.positions
        variable = Variable("Position in the data", positions + 1.0)
        against = "row order"
    else:
        variable = seen.variable(x)
        against = style.short(x)
    on_log = x is None and seen.family.response == "count" and _spans_decades(variable.values)
    if on_log:
        # Rows fitted at a limit of zero have no place on this scale, and no residual to judge.
        logs = np.log10(np.where(variable.values > 0, variable.values, np.nan))
        variable = Variable(f"{variable.name} (log scale)", logs)
    note = marks.cloud(ax, variable, values, seen.freq)
    line = marks.trend(ax, variable, values, seen.freq, seen.freq, style.look(0))
    style.reference_line(ax)
    if on_log:
        style.as_logarithms(ax.xaxis)
    else:
        marks.horizontal_axis(ax, variable)
    entries = [(line, "Smoothed mean" if variable.levels is None else "Mean")]
    y = f"{kind.capitalize()} residual"
    style.finish(ax, f"Residuals against {against}", variable.name, y, entries, seen.note(note))


def qq(ax: Axes, seen: Observations, level: float, seed: int | None) -> None:
    critical_value(level, None)
    seen = seen.one_by_one
    _, values = _residuals(seen, "quantile", seed)
    values = np.sort(values[~np.isnan(values)])
    if len(values) < 2:
        raise OptionError("There are too few residuals for a QQ plot: the model fits its rows exactly.")
    ranks = _shown_ranks(len(values))
    expected = special.ndtri((ranks - 0.375) / (len(values) + 0.25))
    observed = values[ranks - 1]
    low, high = envelope(ranks, len(values), level, generator(seed))
    band = ax.fill_between(expected, low, high, color=style.COLOURS[0], alpha=0.18, linewidth=0)
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=style.COLOURS[0], linewidth=1.0)
    outside = (observed < low) | (observed > high)
    size = 4.5 if len(ranks) < 60 else 3.0
    entries: list[style.Entry] = [(band, f"{100 * level:g}% envelope")]
    ax.plot(expected[~outside], observed[~outside], "o", color=style.MUTED, markersize=size, markeredgewidth=0)
    if outside.any():
        stray = style.look(1).dots(marker="D", markersize=0.9 * size, markeredgewidth=0)
        entries.append((ax.plot(expected[outside], observed[outside], **stray)[0], "Outside it"))
    style.finish(ax, "QQ plot of the residuals", "Normal quantile", "Quantile residual", entries, seen.note())


def envelope(ranks: Array, count: int, level: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Bounds that hold all these order statistics at once in a share `level` of simulated normal samples."""
    # The gaps between ordered uniforms are gamma variables over their sum, so the cost doesn't grow with the rows.
    gaps = np.diff(ranks, prepend=0, append=count + 1)
    sums = np.array(list(accumulate(rng.standard_gamma(gap, SIMULATIONS) for gap in gaps)))
    samples = sums[:-1] / sums[-1]
    ordered = np.sort(samples)
    # A new sample passes the bounds at some depth about as often as these reach them.
    missed: list[float] = []
    while not missed or missed[-1] < 1 - level:
        low = ordered[:, [len(missed)]]
        high = ordered[:, [-1 - len(missed)]]
        missed.append(((samples <= low) | (samples >= high)).any(axis=0).mean())
    outer = np.abs(np.array(missed) - (1 - level)).argmin()
    return special.ndtri(ordered[:, outer]), special.ndtri(ordered[:, -1 - outer])


def influence(ax: Axes, estimate: FittedModel) -> None:
    if not isinstance(estimate.rows, MemoryRows):
        raise OptionError("This plot needs the rows in memory. For large data, take the largest of fit.influence().")
    table = influence_table(estimate, dfbetas=False)
    leverage = table["leverage"].to_numpy()
    distance = table["cooks_d"].to_numpy()
    if np.isnan(distance).all():
        raise OptionError(table.verdict)
    note = marks.cloud(ax, Variable("", leverage), distance, estimate.rows.outcome().copies)
    top = np.argsort(-np.nan_to_num(distance, nan=-1.0), kind="stable")[:LABELLED_ROWS]
    top = top[distance[top] >= 0]
    look = style.look(1)
    entries: list[style.Entry] = [(ax.plot(leverage[top], distance[top], **look.dots())[0], "Most influential rows")]
    if distance[top[0]] > INFLUENTIAL / 2:
        line = ax.axhline(INFLUENTIAL, color=style.MUTED, linestyle=look.dashes, linewidth=1.0)
        entries.append((line, f"Worth a refit: {INFLUENTIAL}"))
    ax.update_datalim([(0, 0)])
    ax.margins(0.04, 0.08)
    marks.point_labels(ax, leverage[top], distance[top], table.index[top])
    style.finish(ax, "Influence of single rows", "Leverage", "Cook's distance", entries, note)


def _residuals(seen: Observations, kind: str | None, seed: int | None) -> tuple[str, Array]:
    """By default the quantile residuals, which show no bands at small counts; failing those, the family's own."""
    try:
        values = residuals_by_row(seen.estimate, kind or "quantile", seed=seed, rows=seen.rows)
    except OptionError:
        if kind is not None:
            raise
        return _residuals(seen, default_kind(seen.family), seed)
    if values.ndim > 1:
        raise OptionError(f'A multinomial has a {kind} residual for each level. Use kind="quantile" or "deviance".')
    return kind or "quantile", values.to_numpy()


def _fitted(seen: Observations) -> Variable:
    if levels := seen.family.categories:
        return Variable(f"Fitted probability of {style.short(levels[0])}", tied(seen.mean[0]))
    return Variable("Fitted mean", tied(seen.mean))


def _spans_decades(means: Array) -> bool:
    positive = means[means > 0]
    if not len(positive):
        return False
    low, middle, high = np.quantile(positive, [0.0, 0.5, 1.0])
    return bool(high > 4 * middle and middle / low < (high / middle) ** 4)


def _shown_ranks(count: int) -> Array:
    if count <= 2 * TAIL_POINTS + MIDDLE_POINTS:
        return np.arange(1, count + 1)
    reach = special.ndtri(TAIL_POINTS / count)
    between = np.rint(count * special.ndtr(np.linspace(reach, -reach, MIDDLE_POINTS)))
    tail = np.arange(1, TAIL_POINTS + 1)
    return np.unique(np.concatenate([tail, between, count + 1 - tail])).astype(np.intp)
