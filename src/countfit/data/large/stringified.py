"""Columns of Python objects, such as dates and decimals, which Dask's `from_pandas` turns into text."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pandas as pd

from countfit.data.columns import Column, Factor
from countfit.data.conversion import as_column

# By what pandas infers that the objects are.
_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("date", "datetime"), pd.Timestamp),
    **dict.fromkeys(("floating", "mixed-integer-float"), float),
    "timedelta": pd.Timedelta,
    "decimal": Decimal,
    "integer": int,
    "boolean": {"True": True, "False": False}.__getitem__,
}
# Enough to show what a column holds, since any value that doesn't parse leaves it text.
_EXAMINED_ROWS = 100_000


def stringified_columns(frame: Any) -> dict[str, str]:
    """What each column of a Dask frame held before it became text, by name.

    Only the pandas frames that it was made from can tell.
    """
    found = {}
    for step in frame.expr.walk():
        if type(step).__name__ != "FromPandas" or not step.operand("pyarrow_strings_enabled"):
            continue
        original = step.operand("frame").head(_EXAMINED_ROWS)
        for label, values in original.items() if original.ndim == 2 else ():
            if values.dtype == object and (kind := pd.api.types.infer_dtype(values.dropna())) in _PARSERS:
                found[str(label)] = kind
    return found


def restored(column: Column, kind: str | None, name: str) -> Column:
    """The column as it would be read from objects of this kind. Categories, and other text, stay as they are."""
    if kind is None or not isinstance(column, Factor) or column.declared:
        return column
    try:
        values = [*map(_PARSERS[kind], column.levels), None]
    except (ValueError, KeyError, ArithmeticError):
        return column
    return as_column(pd.Series(values, dtype=object), name)[column.codes]
