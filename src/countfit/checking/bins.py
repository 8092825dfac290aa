"""Bins of a fit's rows, by a column of the data or by their fitted means."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.columns import Column, Factor, as_numbers, from_numbers
from countfit.data.conversion import as_column
from countfit.design.rows import Block, MemoryRows, Rows
from countfit.errors import OptionError
from countfit.families import Eta, Family
from countfit.model.fitted import FittedModel
from countfit.numerics.types import Array

MOST_BINS = 200
SAMPLED_ROWS = 200_000
# Equal rows can differ in the last digit of their fitted means, and must not be parted by it. So a cut this close to
# the next value, relatively, is dropped, and each cut is raised by a smaller share.
SAME_CUT = 1e-11
CUT_MARGIN = 1e-12


@dataclass(frozen=True)
class Bins:
    """A division of a fit's rows into bins.

    `codes(block, eta)` gives each row's place among `labels`, the last of which is for a missing value.

    `rows` are the fit's, with the column that is binned.
    """

    labels: pd.Index
    codes: Callable[[Block, Eta], Array]
    rows: Rows


def bins_of(estimate: FittedModel, by: str, bins: Any) -> Bins:
    """The bins by the column `by`, or by "fitted" means. A factor's levels are its bins.

    `bins` are interior cut points, or a number of bins with about equal rows; ten by default.
    """
    if not isinstance(by, str):
        raise OptionError(f'by must be one column\'s name, or "fitted", not {by!r}.')
    is_column = by != "fitted" or by in estimate.trained.data
    rows = estimate.rows.reading([by]) if is_column and by in estimate.trained.data else estimate.rows
    sample = rows.sample(SAMPLED_ROWS)
    values_in: Callable[[Block, Eta], Column] = partial(_fitted, estimate.family)
    kind = "f"
    if is_column:
        values_in = partial(_column, by)
        if isinstance(column := estimate.rows.example_of(by), Factor):
            if bins is not None:
                raise OptionError(f"{by!r} is a factor, whose levels are the bins. Leave out bins.")
            _require_few(len(column.levels))
            codes = partial(_levels, by, pd.Index(column.keys))
            return Bins(pd.Index([*column.levels, "missing"], name=by), codes, rows)
        kind = column.dtype.kind
    if bins is None or isinstance(bins, Integral):
        cuts = _quantile_cuts(estimate, sample, values_in, 10 if bins is None else int(bins))
    else:
        cuts = given_cuts(bins, kind)
    shown = _texts(cuts, kind)
    inner = [f"({low}, {high}]" for low, high in pairwise(shown)]
    labels = [f"<= {shown[0]}", *inner, f"> {shown[-1]}"] if shown else ["all"]
    return Bins(pd.Index([*labels, "missing"], name=by), partial(_intervals, values_in, cuts), rows)


def _column(name: str, block: Block, eta: Eta) -> Column:
    """A column's values in one block, as a factor or as numbers."""
    assert block.source is not None
    table, rows = block.source
    column = table[name][rows]
    return column if isinstance(column, Factor) else as_numbers(column)


def _fitted(family: Family, block: Block, eta: Eta) -> Array:
    """Each row's fitted mean. For a multinomial it is the chance of any level but the first."""
    mean = family.mean(block.outcome, eta)[()]
    return np.asarray(1 - mean[0] if family.categories else np.broadcast_to(mean, len(block)))


def _levels(name: str, keys: pd.Index, block: Block, eta: Eta) -> Array:
    """Each row's place among a factor's `keys`. A missing value comes last."""
    column = _column(name, block, eta)
    assert isinstance(column, Factor)
    return np.append(keys.get_indexer(pd.Index(column.keys)), -1)[column.codes] % (len(keys) + 1)


def _intervals(values_in: Callable[[Block, Eta], Any], cuts: Array, block: Block, eta: Eta) -> Array:
    values = values_in(block, eta)
    return np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values))


def _quantile_cuts(
    estimate: FittedModel, sample: MemoryRows, values_in: Callable[[Block, Eta], Any], count: int
) -> Array:
    """The cut points that put about equal numbers of the sample's rows in each of `count` bins."""
    if count < 2:
        raise OptionError(f"bins must be a list of cut points, or a number of bins from 2, not {count}.")
    _require_few(count)
    values = estimate.collect(values_in, sample)
    known = np.isfinite(values)
    values = values[known]
    weights = sample.outcome().copies[known]
    if len(cuts := np.unique(values)) > count:
        shares = np.arange(1, count + 1) / count
        cuts = np.unique(np.quantile(values, shares, weights=weights, method="inverted_cdf"))
    cuts = cuts[:-1][np.diff(cuts) > SAME_CUT * np.abs(cuts[:-1])]
    return cuts + CUT_MARGIN * np.abs(cuts)


def given_cuts(bins: Any, kind: str) -> Array:
    """The user's cut points as numbers. For dates and durations, they may be such values or numbers of days."""
    try:
        if kind in "Mm" and np.asarray(bins).dtype.kind not in "iuf":
            times = (pd.to_datetime if kind == "M" else pd.to_timedelta)(pd.Series(list(bins)))
            bins = as_numbers(np.asarray(as_column(times, "bins")))
        cuts = np.asarray(bins, dtype=float)
    except (TypeError, ValueError):
        cuts = np.zeros(0)
    if cuts.ndim != 1 or not len(cuts) or not np.isfinite(cuts).all() or not (np.diff(cuts) > 0).all():
        raise OptionError("bins must be finite cut points in rising order, as in bins=[24, 26, 28], or a number.")
    _require_few(len(cuts) + 1)
    return cuts


def _require_few(count: int) -> None:
    if count > MOST_BINS:
        raise OptionError(f"That makes {count:,} bins; the limit is {MOST_BINS}. Use fewer, or another column.")


def _texts(cuts: Array, kind: str) -> list[str]:
    """The cut points as text, with enough digits to tell them apart."""
    if kind in "Mm":
        times: Any = pd.Index(from_numbers(cuts, kind))
        choices = (times.round(unit).astype(str).tolist() for unit in ("s", "10ms", "us"))
    else:
        choices = ([f"{cut:.{digits}g}" for cut in cuts] for digits in range(5, 18))
    return max(choices, key=lambda texts: len(set(texts)))
