"""The table of estimates that every result shares."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from countfit.numerics.reference import Df, critical_value, p_value
from countfit.numerics.types import Array

COLUMNS = pd.Index(["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"])


def wald_table(estimates: Array, errors: Array, index: pd.Index, *arguments: Any, **options: Any) -> pd.DataFrame:
    """Takes the further arguments of `wald_columns`."""
    return pd.DataFrame(wald_columns(estimates, errors, *arguments, **options).T, index, COLUMNS.view(), copy=False)


@np.errstate(all="ignore")
def wald_columns(
    estimates: Array,
    errors: Array,
    df: Df,
    level: float = 0.95,
    alternative: str = "two-sided",
    exp: bool = False,
    bounds: tuple[Array, Array] | None = None,
) -> Array:
    """`COLUMNS`, as (6, n). Tests are against zero. `bounds` replace the Wald interval; `exp` follows the tests."""
    statistic = estimates / errors
    p = p_value(statistic, df, alternative)
    if bounds is None:
        reach = critical_value(level, df, alternative) * errors
        bounds = (
            estimates - (errors * np.inf if alternative == "less" else reach),
            estimates + (errors * np.inf if alternative == "greater" else reach),
        )
    values = np.array([estimates, errors, statistic, p, *bounds])
    if exp:
        values[[0, 4, 5]] = np.exp(values[[0, 4, 5]])
        values[1] *= values[0]
    return values


def labels(names: Sequence[str]) -> pd.Index:
    """An index of its own for each result, without building one each time."""
    return _index(tuple(names)).view()


@lru_cache(maxsize=64)
def _index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names, dtype=str)
