"""Plots of single rows: residuals, their quantiles, and influence."""

from itertools import accumulate

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from countfit.arguments import generator, require_level
from countfit.checking.influence import INFLUENTIAL
from countfit.checking.influence import influence as influence_table
from countfit.checking.residuals import behind_quantiles, default_kind
from countfit.checking.residuals import residuals as residuals_by_row
from countfit.design.rows import MemoryRows
from countfit.errors import OptionError
from countfit.model.fitted import FittedModel
from countfit.numerics.types import Array
from countfit.plots import marks, style
from countfit.plots.binning import tied
from countfit.plots.expressions import AxisVariable
from countfit.plots.observations import Observations

SIMULATIONS = 1_999
# Of many rows, a QQ plot shows the outermost in each tail, and some evenly spaced between them.
TAIL_POINTS = 50
MIDDLE_POINTS = 200
LABELLED_ROWS = 3
# The rows' order, even in data that have a column named "order".
ORDER = "<row order>"
# The choices of x that are no column, with their names in a title.
SPECIAL_X = {"fitted": "fitted values", "link": "the linear predictor", "order": "row order", ORDER: "row order"}


def residuals(
    ax: Axes, sample: Observations, x: str | None, kind: str | None, seed: int | None, standardized: bool = False
) -> None:
    """Draw residuals against the fitted mean, the linear predictor, the rows' order, a column or an expression."""
    sample = sample.one_by_one
    kind, values = _residuals(sample, kind, standardized, seed)
    # A column that is named like one of the special choices takes precedence.
    special_x = SPECIAL_X.get(x) if isinstance(x, str) and x not in sample.rows.frame.table else None
    if x is None or special_x in ("fitted values", "the linear predictor"):
        # Against means at other random effects than its own, a residual would show a false trend.
        if kind == "quantile" and sample.spec.random:
            sample = Observations(behind_quantiles(sample.estimate, generator(seed)), sample.rows)
        against = special_x or "fitted values"
        variable = _fitted(sample) if against == "fitted values" else _linear_predictor(sample)
    elif special_x == "row order":
        positions = np.arange(sample.rows.count) if sample.rows.positions is None else sample.rows.positions
        variable = AxisVariable("Position in the data", positions + 1.0)
        against = special_x
    else:
        variable = sample.variable(x)
        against = style.short(variable.name)
    is_fitted = x is None or special_x == "fitted values"
    on_log = is_fitted and sample.family.support == "counts" and _spans_decades(variable.values)
    if on_log:
        # Rows fitted at a limit of zero have no place on this scale, and no residual to judge.
        logs = np.log10(np.where(variable.values > 0, variable.values, np.nan))
        variable = AxisVariable(f"{variable.name} (log scale)", logs)
    note = marks.cloud(ax, variable, values, sample.freq)
    line = marks.trend(ax, variable, values, sample.freq, sample.freq, style.look(0))
    style.reference_line(ax)
    if on_log:
        style.as_logarithms(ax.xaxis)
    else:
        marks.horizontal_axis(ax, variable)
    entries = [(line, "Smoothed mean" if variable.levels is None else "Mean")]
    note = sample.note(note, x=None if is_fitted else variable)
    style.finish(ax, f"Residuals against {against}", variable.name, _axis_label(kind, standardized), entries, note)


def qq(
    ax: Axes, sample: Observations, kind: str | None, level: float, seed: int | None, standardized: bool = False
) -> None:
    """Draw ordered residuals against normal quantiles.

    Only quantile residuals are normal under a true model, so only they get an envelope. Other kinds get a line.
    """
    require_level(level)
    sample = sample.one_by_one
    kind, values = _residuals(sample, kind, standardized, seed)
    if kind == "deviance" and sample.family.categories:
        raise OptionError("A multinomial's deviance residuals have no sign, so aren't normal. Use kind=\"quantile\".")
    values = np.sort(values[~np.isnan(values)])
    if len(values) < 2:
        raise OptionError("There are too few residuals for a QQ plot: the model fits its rows exactly.")
    ranks = _shown_ranks(len(values))
    # Blom's (1958) plotting positions.
    expected = special.ndtri((ranks - 0.375) / (len(values) + 0.25))
    observed = values[ranks - 1]
    ends = expected[[0, -1]]
    entries: list[style.Entry] = []
    outside = np.zeros(len(ranks), dtype=bool)
    note = ""
    if kind == "quantile":
        low, high = envelope(ranks, len(values), level, generator(seed))
        band = marks.band(ax, expected, low, high)
        ax.plot(ends, ends, color=style.COLOURS[0], linewidth=1.0)
        entries.append((band, f"{100 * level:g}% envelope"))
        outside = (observed < low) | (observed > high)
    else:
        heights = ends if standardized else _through_quartiles(values, ends)
        line = ax.plot(ends, heights, color=style.COLOURS[0], linewidth=1.0)[0]
        entries.append((line, "Standard normal" if standardized else "Line through the quartiles"))
        if not sample.family.is_continuous:
            note = "At small counts these residuals aren't normal, even under a true model."
    size = 4.5 if len(ranks) < 60 else 3.0
    ax.plot(expected[~outside], observed[~outside], "o", color=style.MUTED, markersize=size, markeredgewidth=0)
    if outside.any():
        stray = style.look(1).dots(marker="D", markersize=0.9 * size, markeredgewidth=0)
        entries.append((ax.plot(expected[outside], observed[outside], **stray)[0], "Outside it"))
    y = _axis_label(kind, standardized)
    style.finish(ax, "QQ plot of the residuals", "Normal quantile", y, entries, sample.note(note))


def envelope(ranks: Array, count: int, level: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """The lower and upper bounds that hold all these order statistics at once in a share `level` of normal samples."""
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
    """Draw Cook's distance against leverage, and name the most influential rows."""
    if not isinstance(estimate.rows, MemoryRows):
        raise OptionError("This plot needs the rows in memory. For large data, take the largest of fit.influence().")
    table = influence_table(estimate, dfbetas=False)
    leverage = table["leverage"].to_numpy()
    distance = table["cooks_d"].to_numpy()
    if np.isnan(distance).all():
        raise OptionError(table.verdict)
    note = marks.cloud(ax, AxisVariable("", leverage), distance, estimate.rows.outcome().copies)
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


def _residuals(sample: Observations, kind: str | None, standardized: bool, seed: int | None) -> tuple[str, Array]:
    """The kind of the residuals to draw, and their values.

    The default is quantile residuals, which show no bands at small counts; failing those, the family's own kind.
    """
    try:
        values = residuals_by_row(
            sample.estimate, "quantile" if kind is None else kind, standardized, seed, sample.rows
        )
    except OptionError:
        if kind is not None:
            raise
        return _residuals(sample, default_kind(sample.family), standardized, seed)
    if values.ndim > 1:
        raise OptionError(f'A multinomial has a {kind} residual for each level. Use kind="quantile".')
    return kind or "quantile", values.to_numpy()


def _axis_label(kind: str, standardized: bool) -> str:
    if not standardized:
        return f"{kind.capitalize()} residual"
    return f"Standardized {'Pearson' if kind == 'pearson' else kind} residual"


def _through_quartiles(values: Array, at: Array) -> Array:
    """The heights, at these normal quantiles, of the line through the lower and upper quartile of a QQ plot."""
    lower, upper = np.quantile(values, [0.25, 0.75])
    return np.asarray((lower + upper) / 2 + at * (upper - lower) / (2 * special.ndtri(0.75)))


def _linear_predictor(sample: Observations) -> AxisVariable:
    if sample.family.categories:
        raise OptionError("A multinomial has a linear predictor for each level. Leave out x, or name a column.")
    return AxisVariable.of_numbers(sample.linear_predictor_name, tied(sample.linear_predictor))


def _fitted(sample: Observations) -> AxisVariable:
    """The fitted mean as a variable; for a multinomial, the probability of the first level."""
    if levels := sample.family.categories:
        return AxisVariable(f"Fitted probability of {style.short(levels[0])}", tied(sample.mean[0]))
    return AxisVariable("Fitted mean", tied(sample.mean))


def _spans_decades(means: Array) -> bool:
    """Whether the means are so skewed to the right that a log scale spreads them more evenly."""
    positive = means[(means > 0) & np.isfinite(means)]
    if not len(positive):
        return False
    low, middle, high = np.quantile(positive, [0.0, 0.5, 1.0])
    return bool(high > 4 * middle and middle / low < (high / middle) ** 4)


def _shown_ranks(count: int) -> Array:
    """The ranks, from one, of the order statistics that a QQ plot of this many residuals shows."""
    if count <= 2 * TAIL_POINTS + MIDDLE_POINTS:
        return np.arange(1, count + 1)
    edge = special.ndtri(TAIL_POINTS / count)
    between = np.rint(count * special.ndtr(np.linspace(edge, -edge, MIDDLE_POINTS)))
    tail = np.arange(1, TAIL_POINTS + 1)
    return np.unique(np.concatenate([tail, between, count + 1 - tail])).astype(np.intp)
