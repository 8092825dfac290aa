"""The tests and intervals of the coefficients of many models, as far as their results and batches give them."""

from typing import NamedTuple

import numpy as np

from countfit.model.many.fitting import FittedModels
from countfit.model.many.ratios import profile_all
from countfit.model.wald import wald_columns
from countfit.numerics.reference import critical_value, p_value
from countfit.numerics.types import Array


class TableColumns(NamedTuple):
    """The `values` (6, n) of `wald_columns` for each model's coefficients in turn, with the model that is each `owner`.

    Only a model's whole fit can give the rows that are `unfinished`, and the likelihood ratios of those `untested`.
    """

    values: Array
    owner: Array
    unfinished: Array
    untested: Array


@np.errstate(all="ignore")
def table_columns(fitted: FittedModels, level: float, alternative: str, method: str) -> TableColumns:
    """The tests and intervals by this method. With "lr", the statistic is the signed root of the likelihood ratio.

    Under the `limit` correction an infinite estimate has that too, with its profile bound.
    """
    results = fitted.results
    owner = np.repeat(np.arange(len(results)), [len(result.names) for result in results])
    estimates = np.concatenate([result.estimates for result in results])
    errors = np.concatenate([result.errors for result in results])
    df = np.concatenate([result.df for result in results])
    values = wald_columns(estimates, errors, None, level, alternative)
    is_t = df != np.inf
    values[:, is_t] = wald_columns(estimates[is_t], errors[is_t], df[is_t], level, alternative)
    is_stacked = np.array([result.is_stacked for result in results])[owner]
    has_limit = np.array([any(note.code == "limit" for note in result.corrections) for result in results])[owner]
    has_limit &= ~np.isnan(estimates)
    bounded = has_limit & is_stacked & np.isinf(estimates)
    wanted = ~np.isnan(estimates) if method == "lr" else bounded
    if (tested := wanted & is_stacked).any():
        # A one-sided interval that is open on the finite side has no bound to find.
        has_no_bound = estimates == {"less": np.inf, "greater": -np.inf}.get(alternative, np.nan)
        signs = np.where(bounded & ~has_no_bound, np.sign(estimates), 0.0)
        ratios, bounds = _profiles(fitted, owner, tested, signs, critical_value(level, df, alternative) ** 2)
        roots = np.sign(estimates[tested]) * np.sqrt(ratios[tested])
        values[2, tested] = roots
        values[3, tested] = p_value(roots, df[tested], alternative)
        values[4, bounded] = np.where(signs > 0, bounds, -np.inf)[bounded]
        values[5, bounded] = np.where(signs < 0, bounds, np.inf)[bounded]
    unfinished = (has_limit & ~is_stacked) | (bounded & np.isnan(values[2:]).any(axis=0))
    untested = wanted & (~is_stacked | np.isnan(values[2]))
    return TableColumns(values, owner, unfinished, untested)


def _profiles(fitted: FittedModels, owner: Array, tested: Array, signs: Array, targets: Array) -> tuple[Array, Array]:
    """The scaled likelihood ratios of the `tested` rows, and for those with `signs`, where that reaches `targets`."""
    fitted.models.verify()
    results = fitted.results
    column = np.arange(len(owner)) - np.searchsorted(owner, owner)
    scale = np.array([result.numbers.get("scale") for result in results], dtype=float)[owner]

    def by_model(values: Array) -> Array:
        table = np.zeros((len(results), column.max() + 1), dtype=values.dtype)
        table[owner, column] = values
        return table

    ratios, bounds = profile_all(fitted.batches(), by_model(tested), by_model(signs), by_model(scale * targets))
    return ratios[owner, column] / scale, bounds[owner, column]
