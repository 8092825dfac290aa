"""A column as the rest of the library sees it: a NumPy array, or a factor of integer codes."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from countfit.data import times
from countfit.data.types import (
    CATEGORY,
    NUMBER,
    TEXT,
    ColumnType,
    TypedArray,
    as_shown,
    at_precision,
    exact_values,
    type_of_dtype,
)
from countfit.numerics.types import Array

NO_BREAK_SPACE = re.compile("[\u00a0\u2007\u202f]")


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical column, as integer codes and their levels.

    Row i has the level `levels[codes[i]]`, or is missing where the code is -1.

    `declared` says that the user asked for categories, so that they aren't second-guessed, and `chosen_reference` that
    the first level was asked for by name. `type` is given where the levels don't show it, as for labels that have
    codes.
    """

    codes: Array
    levels: tuple[Any, ...]
    declared: bool = False
    chosen_reference: bool = False
    type: ColumnType | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> "Factor":
        return replace(self, codes=self.codes[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """The values as an array: the codes of labelled numbers, and the levels of any other factor."""
        return np.asarray(as_numbers(self) if is_amount(self) else self.to_pandas(), dtype=dtype)

    @cached_property
    def keys(self) -> list[str]:
        return level_keys(self.levels)

    def relevelled(self, positions: Sequence[int] | Array, levels: Sequence[Any]) -> "Factor":
        """The factor with other levels.

        Old level j becomes `levels[positions[j]]`, or missing where that position is -1.
        """
        lookup = np.full(len(positions) + 1, -1, np.min_scalar_type(-len(levels) - 1))
        lookup[:-1] = positions
        return Factor(lookup.take(self.codes), tuple(levels), self.declared, type=self.type)

    def to_pandas(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self.codes, pd.Index(self.levels))


Column: TypeAlias = Array | Factor


def type_of(column: Column) -> ColumnType:
    """The type of a column, as it carries it or as its dtype or levels show it."""
    if type(column) is np.ndarray:
        return type_of_dtype(column.dtype)
    if isinstance(column, Factor):
        return column.type or (TEXT if not column.levels or isinstance(column.levels[0], str) else CATEGORY)
    if isinstance(column, TypedArray):
        return column.type or type_of_dtype(column.dtype)
    return NUMBER  # a sparse matrix


def level_key(level: Any) -> str:
    """The text by which levels are matched: 65, 65.0 and "65" have the same, in training and in new data."""
    if isinstance(level, str):
        return level
    if isinstance(level, int | float | np.number | np.bool_) and float(level).is_integer():
        return str(int(level))
    return str(level)


def level_keys(levels: Sequence[Any]) -> list[str]:
    """The `level_key` of each level, found quickly where all are text or integers."""
    return list(map(str if set(map(type, levels)) <= {str, int} else level_key, levels))


def tidy(text: str) -> str:
    """The text trimmed, with ordinary spaces for no-break ones, and its accents composed."""
    return unicodedata.normalize("NFC", NO_BREAK_SPACE.sub(" ", text.strip()))


def sorted_levels(factor: Factor) -> Factor:
    """The same factor with its levels in sorted order."""
    levels = sorted(factor.levels)
    position = {level: j for j, level in enumerate(levels)}
    return factor.relevelled([position[level] for level in factor.levels], levels)


def is_amount(factor: Factor) -> bool:
    """Whether the factor is labelled numbers, and so can be computed with."""
    return factor.type is not None and factor.type.has_numeric_codes


def as_numbers(column: Column) -> Array:
    """The column as float64, with dates as days since 1970, durations as days, and labels as their codes."""
    if isinstance(column, Factor):
        codes = [type_of(column).code_of.get(level, level) for level in column.levels]
        return np.array([*(np.nan if isinstance(code, str) else code for code in codes), np.nan])[column.codes]
    if column.dtype.kind == "M":
        column = column - np.datetime64(0, "s")
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "D")
    return np.asarray(column, dtype=np.float64)


def from_numbers(numbers: Array, kind: str) -> Array:
    """The inverse of `as_numbers`, for a column whose dtype is of this kind."""
    return np.rint(numbers * 86_400e6).astype(f"{kind}8[us]") if kind in "Mm" else numbers


def as_factor(column: Column) -> Factor:
    """The column as declared categories; numbers and dates are sorted."""
    if isinstance(column, Factor):
        return Factor(column.codes, column.levels, declared=True, type=column.type)
    codes, levels = _coded_times(column) if column.dtype.kind in "Mm" else _coded_numbers(column)
    return Factor(codes.astype(np.min_scalar_type(-len(levels) - 1)), tuple(levels), declared=True)


def _coded_times(column: Array) -> tuple[Array, list[Any]]:
    """The codes and sorted levels of dates or durations."""
    period = type_of(column).period
    values = np.asarray(column)
    if period is not None:
        values = pd.DatetimeIndex(values).to_period(period).to_timestamp().to_numpy()
    codes, distinct = pd.factorize(values, sort=True)
    return codes, times.spelled(distinct, period)


def _coded_numbers(column: Array) -> tuple[Array, list[Any]]:
    """The codes and sorted levels of numbers. Whole numbers are integers, and float32's are as it shows them."""
    if (integers := exact_values(column)) is not None:
        codes = np.full(len(column), -1)
        known = ~np.isnan(column)
        codes[known], distinct = pd.factorize(integers[known], sort=True)
        return codes, distinct.tolist()
    precision = type_of(column).precision
    # pandas can hash float32, but not float16.
    is_ready = column.dtype == np.float32
    values = np.asarray(column) if precision is None or is_ready else at_precision(column, precision)
    codes, distinct = pd.factorize(values, sort=True)
    if distinct.dtype.kind == "f" and np.all((distinct == np.floor(distinct)) & (np.abs(distinct) < 2.0**63)):
        return codes, distinct.astype(np.int64).tolist()
    return codes, distinct.tolist() if precision is None else [as_shown(each, precision) for each in distinct.tolist()]


def missing_mask(column: Column) -> Array:
    return column.codes < 0 if isinstance(column, Factor) else pd.isna(column)


def is_blank(column: Column) -> bool:
    """Whether the column has no value at all, and so doesn't show what it would hold."""
    if isinstance(column, Factor):
        return not column.levels
    is_float = isinstance(column, np.ndarray) and column.dtype == np.float64
    return is_float and len(column) > 0 and np.isnan(column[0]) and bool(np.isnan(column).all())


def is_nested(inner: Array, outer: Array) -> bool:
    """Whether the rows of each `inner` code all have one `outer` code."""
    of_inner = np.zeros(int(inner.max()) + 1, outer.dtype)
    of_inner[inner] = outer
    return bool((of_inner[inner] == outer).all())
