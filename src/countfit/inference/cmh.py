"""The Cochran-Mantel-Haenszel test of general association, given strata."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.columns import Factor, as_factor, as_numbers
from countfit.data.inputs import as_table
from countfit.data.table import Table
from countfit.errors import DataError, OptionError, counted
from countfit.inference.result import Test, referred
from countfit.numerics.linear import scaled_spectrum
from countfit.numerics.types import Array

MOST_DF = 2_500
MOST_CELLS = 100_000_000
# An eigenvalue of the scaled covariance below this is rounding, and adds no degree of freedom.
RANK_TOLERANCE = 1e-10


def cmh(data: Any, x: str, y: str, strata: str | Sequence[str], count: str | None = None) -> Test:
    """The Cochran-Mantel-Haenszel test that x and y are independent within every stratum.

    It has no continuity correction. Beyond 2 x 2 it is the test of general association.

    Parameters
    ----------
    data : DataFrame, dict of columns or path
        The table. Rows with a missing value are left out.
    x, y : str
        The two columns, whose values are taken as levels.
    strata : str or list of str
        The column, or the columns whose combinations are the strata.
    count : str, optional
        A column that says how many times each row occurs.

    Returns
    -------
    Test
        The chi-square `statistic`, with its `df` and `p_value`.

    Examples
    --------
    >>> import countfit as cf
    >>> test = cf.cmh(cf.datasets.load("articles"), "fem", "mar", strata="kid5")
    >>> round(test.statistic, 1), test.df
    (11.0, 1)
    """
    layers = list(strata) if isinstance(strata, list | tuple) else [strata]
    names: list[Any] = [x, y, *layers, *([] if count is None else [count])]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise OptionError("x, y, strata and count must be the names of different columns.")
    table = as_table(data, lambda: names, "cf.cmh")
    table.require(names)
    codes = np.array([as_factor(table[name]).codes for name in names[: 2 + len(layers)]], dtype=np.intp)
    counts = np.ones(table.length) if count is None else _counts(table, count)
    complete = (codes >= 0).all(axis=0) & ~np.isnan(counts)
    used = complete & (counts > 0)
    cells = _cross_table(codes[:, used], counts[used], (x, y))
    chi2, df = _general_association(cells)
    if not df:
        raise DataError(f"No stratum has two values of both {x!r} and {y!r}, so there is nothing to test.")
    missing = int(np.count_nonzero(~complete))
    note = f"{counted(missing, 'row')} with a missing value left out." if missing else ""
    title = f"Cochran-Mantel-Haenszel test of {x!r} and {y!r} given {', '.join(map(repr, layers)) or 'nothing'}"
    return Test(title, chi2, df, referred(chi2, df, None)[1], note=note)


def _counts(table: Table, name: str) -> Array:
    """The column of frequencies as numbers, which must be whole and not negative."""
    column = table[name]
    if isinstance(column, Factor):
        raise DataError(f"{name!r} must hold the number of times that each row occurs, but it is text.")
    counts = as_numbers(column).astype(float)
    if (bad := (counts < 0) | np.isinf(counts) | (counts > np.floor(counts))).any():
        raise DataError(f"{name!r} isn't a count in {table.where(bad)}. It must be a whole number from 0.")
    return counts


def _cross_table(codes: Array, counts: Array, names: tuple[str, str]) -> Array:
    """The table of counts, of shape (strata, levels of x, levels of y), for the levels that occur."""
    stratum = np.zeros(len(counts), dtype=np.intp)
    for layer in codes[2:]:
        stratum = pd.factorize(stratum * (layer.max(initial=0) + 1) + layer)[0]
    places = [stratum, pd.factorize(codes[0])[0], pd.factorize(codes[1])[0]]
    layers, rows, columns = shape = [int(place.max(initial=0)) + 1 for place in places]
    if (rows - 1) * (columns - 1) > MOST_DF or layers * (rows + columns) ** 2 > MOST_CELLS:
        raise DataError(
            f"{names[0]!r} has {rows:,} levels and {names[1]!r} has {columns:,}, in {layers:,} strata, which is too "
            "large a table. Cut numeric columns into a few classes."
        )
    return np.bincount(np.ravel_multi_index(places, shape), counts, layers * rows * columns).reshape(shape)


def _general_association(cells: Array) -> tuple[float, int]:
    """The statistic, and the rank of the hypergeometric covariance."""
    cells = cells[cells.sum(axis=(1, 2)) > 1]
    totals = cells.sum(axis=(1, 2))
    rows = cells.sum(axis=2)[:, :-1] / totals[:, None]
    columns = cells.sum(axis=1)[:, :-1] / totals[:, None]
    excess = (cells[:, :-1, :-1].sum(axis=0) - (rows.T * totals) @ columns).ravel()
    if not len(totals) or not excess.size:
        return np.nan, 0
    across, down = (p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :]) for p in (rows, columns))
    weighted = across * (totals**2 / (totals - 1))[:, None, None]
    covariance = np.tensordot(weighted, down, (0, 0)).transpose(0, 2, 1, 3).reshape(len(excess), -1)
    values, vectors = scaled_spectrum(covariance, covariance.diagonal())
    kept = values > RANK_TOLERANCE
    return float(((vectors[kept] @ excess) ** 2 / values[kept]).sum()), int(kept.sum())
