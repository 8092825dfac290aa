"""What a column is, beyond its values: its kind, precision, time zone, period and value labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from countfit.numerics.types import Array

Code: TypeAlias = int | float | str

# How a message names each kind. "category" is a categorical whose levels aren't text, and "labelled" a column in
# which every value has a label. "unrecorded" stands for any column of a model file in format 1.
KINDS = {
    "number": "numbers",
    "date": "dates",
    "duration": "durations",
    "text": "text",
    "category": "categories",
    "labelled": "labelled codes",
    "unrecorded": "values",
}
# Floats with fewer digits than the 64-bit ones in which models are computed.
PRECISIONS = ("float16", "float32")
# Up to here a 64-bit float holds every whole number.
EXACT_IN_A_FLOAT = 2**53


@dataclass(frozen=True)
class ColumnType:
    """The type of a column. A fit records one for each column that it reads, and reads new data by it.

    `zone` names a time zone, such as "Europe/Berlin"; a mere offset from UTC isn't one. `period` is pandas' name
    for the length of a period, such as "M". `labels` pairs codes with their labels, as Stata, SPSS and SAS do,
    and `missing_codes` are those of the codes that seem to stand for a missing answer.
    """

    kind: str
    precision: str | None = None
    zone: str | None = None
    period: str | None = None
    labels: tuple[tuple[Code, str], ...] = ()
    missing_codes: tuple[Code, ...] = ()

    @cached_property
    def label_of(self) -> dict[Code, str]:
        return dict(self.labels)

    @cached_property
    def code_of(self) -> dict[str, Code]:
        return {label: code for code, label in self.labels}

    @property
    def has_numeric_codes(self) -> bool:
        return bool(self.labels) and not isinstance(self.labels[0][0], str)


NUMBER = ColumnType("number")
DATE = ColumnType("date")
DURATION = ColumnType("duration")
TEXT = ColumnType("text")
CATEGORY = ColumnType("category")
UNRECORDED = ColumnType("unrecorded")

_BY_DTYPE = {
    "M": DATE,
    "m": DURATION,
    **{np.dtype(precision).char: ColumnType("number", precision) for precision in PRECISIONS},
}


def type_of_dtype(dtype: np.dtype[Any]) -> ColumnType:
    return _BY_DTYPE.get(dtype.char, NUMBER)


class TypedArray(np.ndarray[Any, Any]):
    """An array with a `type` that its dtype doesn't show. Selecting rows keeps that, and arithmetic drops it.

    The array holds what a model computes with. Where that isn't all of a value, `exact` has the rest: the integers
    that a float has rounded, or the moments in UTC of dates on their own clock.
    """

    type: ColumnType | None = None
    exact: Array | None = None

    @classmethod
    def of(cls, values: Array, column_type: ColumnType | None, exact: Array | None = None) -> "TypedArray":
        typed = values.view(cls)
        typed.type = column_type
        typed.exact = exact
        return typed

    def __getitem__(self, rows: Any) -> Any:
        """These rows, with their type and exact values."""
        values = np.asarray(self)[rows]
        if not isinstance(values, np.ndarray):
            return values
        exact = None if self.exact is None else self.exact[rows]
        # Integers are floats only for the sake of the missing ones.
        if exact is not None and exact.dtype.kind in "iu" and not np.isnan(values).any():
            return exact
        return TypedArray.of(values, self.type, exact)

    def copy(self, order: Any = "C") -> "TypedArray":
        return TypedArray.of(np.array(self, order=order), self.type, None if self.exact is None else self.exact.copy())

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return TypedArray.of, (np.asarray(self), self.type, self.exact)


def exact_values(values: Any) -> Any:
    """The `exact` values of a `TypedArray` that has them, and None for anything else."""
    return values.exact if isinstance(values, TypedArray) else None


def at_precision(values: Any, precision: str) -> Any:
    """Numbers rounded to this precision, as 64-bit floats. Whole numbers that it would round are left alone."""
    values = np.asarray(values, dtype=np.float64)
    with np.errstate(over="ignore"):
        rounded = values.astype(precision)
    return np.where(np.abs(values) < 2.0 ** (np.finfo(precision).nmant + 1), rounded, values)[()]


def as_shown(value: float, precision: str) -> float:
    """The decimal that a number of this precision shows: 0.1, and not 0.10000000149."""
    return value if value.is_integer() else float(str(np.dtype(precision).type(value)))
