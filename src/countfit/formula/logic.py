"""Comparisons and logic, as in R: true and false are 1 and 0, and NaN is "not known"."""

import operator
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.columns import Factor, as_factor, is_amount, level_key, missing_mask, type_of
from countfit.data.times import date_column
from countfit.data.types import EXACT_IN_A_FLOAT, PRECISIONS, at_precision, exact_values
from countfit.errors import listing
from countfit.formula.values import TextAsNumber, as_level, as_tuple, numbers
from countfit.numerics.types import Array

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
# Only the year-first spelling, as 01/02/2024 could be either of two days.
_DATE = re.compile(r"\d{4}(-\d\d(-\d\d([T ]\d\d.*)?)?)?")
# Up to this many values, a pass over the rows for each is quicker than finding the distinct ones.
_FEW_VALUES = 8


def both(left: Any, right: Any) -> Any:
    """Logical "and": false if either side is, whatever the other may be."""
    left = numbers(left)
    right = numbers(right)
    possible = (left != 0) & (right != 0)
    return _truth(possible, unknown=possible & (np.isnan(left) | np.isnan(right)))


def either(left: Any, right: Any) -> Any:
    """Logical "or": true if either side is, whatever the other may be."""
    left = numbers(left)
    right = numbers(right)
    certain = (left > 0) | (left < 0) | (right > 0) | (right < 0)
    return _truth(certain, unknown=~certain & (np.isnan(left) | np.isnan(right)))


def negation(value: Any) -> Any:
    """Logical "not"."""
    value = numbers(value)
    return _truth(value == 0, unknown=np.isnan(value))


def compare(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """The result of a comparison, which is missing where either side is."""
    # At most one side changes: quoted text, and only beside a column.
    left = _in_terms_of(right, left)
    right = _in_terms_of(left, right)
    if _is_text(left) or _is_text(right):
        return _compare_text(function, left, right)
    return _truth(function(*_comparable(left, right)), unknown=_is_missing(left) | _is_missing(right))


def is_in(column: Any, values: Any) -> Array:
    """R's `%in%`. As in R, a missing value is in the list only if that has NA."""
    if not isinstance(column, Factor | np.ndarray):
        raise TypeError("it needs one column")
    wanted = [value for value in as_tuple(values) if value == value]
    lists_missing = len(wanted) < len(as_tuple(values))
    if _is_text(column) or (len(wanted) > _FEW_VALUES and not any(isinstance(value, str) for value in wanted)):
        found = _among_levels(as_factor(column), wanted)
    else:
        found = np.zeros(len(column), dtype=bool)
        for value in wanted:
            found |= _equals(column, _in_terms_of(column, value))
    return np.where(missing_mask(column), lists_missing, found).astype(np.float64)


def _truth(is_true: Any, unknown: Any) -> Any:
    """Truth values as 1 and 0, with NaN where they are `unknown`."""
    result = np.array(is_true, dtype=np.float64)
    np.copyto(result, np.nan, where=unknown)
    return result[()]


def _equals(column: Any, value: Any) -> Any:
    """Where the column equals one value, which is false where it is missing."""
    if isinstance(value, str):
        return _among_levels(as_factor(column), [value]) == 1
    return operator.eq(*_comparable(column, value))


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, Factor) and not is_amount(value))


def _is_missing(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return np.isnan(numbers(value))
    # This is true of a missing date too.
    return np.isnan(value) if value.dtype.kind in "fMm" else np.False_


def _in_terms_of(column: Any, value: Any) -> Any:
    """Quoted text as the date, the duration or the code that it stands for beside this column."""
    if not isinstance(value, str) or not isinstance(column, Factor | np.ndarray):
        return value
    column_type = type_of(column)
    if column_type.has_numeric_codes:
        if (code := column_type.code_of.get(as_level(value))) is None:
            labels = listing((f"{label!r} ({code})" for code, label in column_type.labels), 12)
            raise ValueError(f"there is no label {value!r}. The labels are {labels}")
        return code
    if column_type.kind == "date":
        return _date(value, column)
    return _duration(value) if column_type.kind == "duration" else value


def _date(text: str, column: Any) -> Array:
    """A quoted date as a column of one row, to be compared with this column."""
    period = type_of(column).period
    try:
        if not _DATE.fullmatch(text) and not (period and re.fullmatch(r"\d{4}-?Q[1-4]", text)):
            raise ValueError
        moment = pd.Period(text, period).start_time if "Q" in text else pd.Timestamp(text)
    except ValueError:
        raise ValueError("a date must be written as '2024-01-31'") from None
    if moment.tz is not None and exact_values(column) is None:
        raise ValueError("the column has no time zone, so write the date without one")
    return date_column(pd.Series([moment]))


def _duration(text: str) -> Array:
    """A quoted duration as a column of one row."""
    try:
        # pandas would take a bare number for nanoseconds.
        if not re.search("[a-z:]", text, re.IGNORECASE):
            raise ValueError
        return np.array([pd.Timedelta(text).to_timedelta64()])
    except ValueError:
        raise ValueError("a duration must be a number of days, or be written as '36 hours'") from None


def _comparable(left: Any, right: Any) -> tuple[Any, Any]:
    """Both sides in the form that loses nothing: integers exactly, and floats at the lower of their precisions."""
    types = [type_of(side) for side in (left, right) if isinstance(side, np.ndarray)]
    if len(types) == 2 and types[0].kind == types[1].kind != "number":
        in_utc = exact_values(left), exact_values(right)
        return (np.asarray(left), np.asarray(right)) if any(each is None for each in in_utc) else in_utc
    if precisions := [each.precision for each in types if each.precision]:
        lowest = min(precisions, key=PRECISIONS.index)
        return at_precision(numbers(left), lowest), at_precision(numbers(right), lowest)
    integers = exact_integers(left), exact_integers(right)
    return (numbers(left), numbers(right)) if integers[0] is None or integers[1] is None else integers


def exact_integers(value: Any) -> Any:
    """A column that is stored as integers, or a whole number, as such. None for anything else."""
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "iu":
            return value
        return exact_values(value) if value.dtype.kind == "f" else None
    if isinstance(value, float) and value.is_integer() and abs(value) < EXACT_IN_A_FLOAT:
        return int(value)
    return value if isinstance(value, int) else None


def _compare_text(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """The result of == or != between a column and a level. Text can't be compared in any other way."""
    is_column_on_right = isinstance(right, Factor | np.ndarray)
    column = right if is_column_on_right else left
    value = left if is_column_on_right else right
    is_matching = function in (operator.eq, operator.ne)
    if not is_matching or isinstance(value, Factor | np.ndarray) or not isinstance(column, Factor | np.ndarray):
        texts = [side for side in (left, right) if isinstance(side, Factor) and _is_text(side)]
        raise TextAsNumber(texts[0]) if texts else TypeError("it compares numbers with text")
    same = _among_levels(as_factor(column), as_tuple(value)) if value == value else np.full(len(column), np.nan)
    return same if function is operator.eq else 1 - same


def _among_levels(factor: Factor, values: Any) -> Array:
    """Whether each row's level is among the values, as 1 or 0, and NaN where it is missing."""
    wanted = {level_key(as_level(value, factor)) for value in values}
    return np.array([*(float(key in wanted) for key in factor.keys), np.nan])[factor.codes]


LOGIC: dict[str, Callable[..., Any]] = {
    **{symbol: partial(compare, function) for symbol, function in COMPARISONS.items()},
    **dict.fromkeys(("&", "&&"), both),
    **dict.fromkeys(("|", "||"), either),
    "!": negation,
    "%in%": is_in,
}
