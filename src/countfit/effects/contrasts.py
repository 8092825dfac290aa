"""Comparisons of marginal means: all pairs, or each level against a reference."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from countfit.arguments import require_level
from countfit.data.columns import level_key
from countfit.effects.averages import Averages
from countfit.effects.axes import Axis
from countfit.effects.grid import AT_A_TIME, Linear
from countfit.effects.measures import (
    HEADINGS,
    Labels,
    check_measure,
    comparison_table,
    described,
    link_measure,
    on_scale,
    outcome_labels,
    pair_label,
)
from countfit.effects.multiplicity import adjusted, adjustment, dunnett
from countfit.effects.overlap import sharing_rows
from countfit.effects.reference_grid import Grid
from countfit.effects.uncertainty import covariance_of, gradient_of_linear
from countfit.effects.variables import Names, Variables, name_list
from countfit.errors import OptionError, suggestion
from countfit.model.fitted import FittedModel
from countfit.model.weak_prior import with_limit_intervals
from countfit.numerics.types import Array

MOST_COMPARED = 200


@dataclass(frozen=True)
class ComparedPairs:
    """The means that are compared, `first` against `second`, among the `count` in each group of a grid."""

    first: Array
    second: Array
    count: int


@np.errstate(all="ignore")
def contrasts(
    estimate: FittedModel,
    by: Names,
    adjust: str | None = None,
    within: Names = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    measure: str | None = None,
    per: float | None = None,
    reference: Any = None,
) -> pd.DataFrame:
    """The table of comparisons between marginal means, separately for each level of `within`."""
    if measure is None:
        measure = "difference" if estimate.family.link.measure == "difference" else "ratio"
    unit = check_measure(estimate, measure, per)
    require_level(level)
    method = adjustment(adjust, has_reference=reference is not None)
    outer = len(name_list(within))
    grid = Grid.of(Variables(estimate, rates=per is not None), [*name_list(within), *name_list(by)], at, unit)
    compared = grid.kept[outer:]
    count = prod(map(len, compared))
    if not 2 <= count <= MOST_COMPARED:
        raise OptionError(
            f"contrasts() compares from 2 to {MOST_COMPARED} means, and by={by!r} gives {count:,}. "
            "Choose levels with at=, or compare each with the first by ratio()."
        )
    cells = [" ".join(map(str, cell)) for cell in product(*(axis.labels for axis in compared))]
    if reference is None:
        first, second = np.triu_indices(count, 1)
        pairs = ComparedPairs(first, second, count)
    else:
        base = _position(reference, compared, cells)
        pairs = ComparedPairs(np.delete(np.arange(count), base), np.full(count - 1, base), count)
    names = [pair_label(cells[a], cells[b], measure) for a, b in zip(pairs.first, pairs.second, strict=True)]
    labels: list[Labels] = [(axis.name, axis.labels) for axis in grid.kept[:outer]]
    labels += [(":".join(axis.name for axis in compared), names), *outcome_labels(estimate, measure)]
    grids = list(_grids(grid, compared, pairs))
    order = np.argsort(np.concatenate([chosen for _, chosen in grids]))

    def columns(fit: FittedModel) -> Array:
        parts = [
            part
            for own, chosen in grids
            for part in _compared(own.under(fit), pairs, chosen, measure, method == "dunnett")
        ]
        values, errors, each_df, gradient = (
            np.concatenate(each, axis=1)[:, order] for each in zip(*parts, strict=True)
        )
        df = fit.df.usual if fit.df.own is None else each_df
        statistics = values / errors
        if method == "dunnett":
            p_values, critical = dunnett(statistics, gradient, lambda own: covariance_of(fit, own), df, level)
        else:
            p_values, critical = adjusted(statistics, count, method, df, level)
        margin = critical * errors
        return np.array([values, errors, statistics, p_values, values - margin, values + margin]).reshape(6, -1)

    table = comparison_table(with_limit_intervals(estimate, columns), labels, measure)
    subject = "The earlier level against the later" if reference is None else f"Each level against {cells[base]}"
    note = f"{subject}, with {method!r} adjustment of p-values and intervals."
    return described(estimate, table, HEADINGS[measure], note + grid.note([axis.name for axis in compared]))


def _position(reference: Any, axes: Sequence[Axis], cells: list[str]) -> int:
    """The place among the cells of the reference, which is a level, or a level of each of several variables."""
    levels = list(reference) if pd.api.types.is_list_like(reference) else [reference]
    keys = [" ".join(map(level_key, cell)) for cell in product(*(axis.labels for axis in axes))]
    wanted = " ".join(map(level_key, levels))
    for names in (keys, cells):
        if wanted in names:
            return names.index(wanted)
    name = ":".join(axis.name for axis in axes)
    raise OptionError(f"{name!r} has no level {reference!r} to be the reference. {suggestion(wanted, cells)}")


def _grids(grid: Grid, compared: Sequence[Axis], pairs: ComparedPairs) -> Iterator[tuple[Grid, Array]]:
    """The grids on which the comparisons are made, each with the positions of its pairs.

    There is only one, unless some levels that are compared have a partner in separate ranges.
    """
    shape = [len(axis) for axis in compared]
    ends = zip(compared, np.unravel_index(pairs.first, shape), np.unravel_index(pairs.second, shape), strict=True)
    over = {}
    for axis, first, second in ends:
        if (gap := grid.gaps.get(axis.name)) is not None and len(axis) > 2:
            levels = gap.levels_of(axis.values)
            over[axis.name] = [
                gap.own_rows(a) if a == b else gap.compared_over(a, b)
                for a, b in zip(levels[first], levels[second], strict=True)
            ]
    members = sharing_rows([levels[j] for levels in over.values()] for j in range(len(pairs.first)))
    for key, chosen in members.items():
        yield grid.over_levels(dict(zip(over, key, strict=True))), np.array(chosen)


def _compared(
    grid: Grid, pairs: ComparedPairs, chosen: Array, measure: str, with_gradients: bool
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """The chosen comparisons (groups, pairs, L) with their errors, degrees of freedom and gradients, some at a time.

    The gradients have a further axis, which is empty unless they are asked for.
    """
    estimate = grid.variables.estimate
    means: Linear | Averages
    if estimate.family.mean_is_linked and measure == link_measure(grid.variables):
        flat = grid.predictors()
        offsets = flat.offsets.reshape(-1, pairs.count, 1)
        means = Linear(flat.weights.reshape(*offsets.shape, -1), offsets)
    else:
        means = on_scale(estimate, grid.means().shaped(prod(map(len, grid.kept)) // pairs.count, pairs.count), measure)
    for start in range(0, len(chosen), AT_A_TIME):
        first = pairs.first[chosen[start : start + AT_A_TIME]]
        second = pairs.second[chosen[start : start + AT_A_TIME]]
        if isinstance(means, Linear):
            contrast = means[:, first] - means[:, second]
            values, errors = (grid.per * each for each in contrast.estimated(estimate))
            df = contrast.df(estimate)
            gradient = gradient_of_linear(estimate, contrast.weights) if with_gradients else contrast.weights
        else:
            change = means[:, first] - means[:, second]
            values = change.values
            errors = change.errors(estimate)
            df = change.df(estimate)
            gradient = change.gradient
        each_df = df.reshape(values.shape) if isinstance(df, np.ndarray) else np.full(values.shape, np.nan)
        yield values, errors, each_df, gradient if with_gradients else np.empty((*values.shape, 0))
