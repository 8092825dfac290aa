"""Conversion of Arrow columns into the DataFrame that every reader returns."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.details import NO_DETAILS, FileDetails
from countfit.data.types import EXACT_IN_A_FLOAT

# Python objects before pandas 3.
_TEXT = pd.Series([""]).dtype
# Times whose offset from UTC varies, as with summer time. Arrow's own type has one zone for a whole column.
ON_OWN_CLOCKS = pa.struct([("clock", pa.timestamp("us")), ("moment", pa.timestamp("us"))])


def to_array(values: pa.ChunkedArray) -> Any:
    """An array for a DataFrame: of NumPy's types where they hold the values exactly, and otherwise of pandas' own."""
    if values.null_count == len(values):
        return np.full(len(values), np.nan)
    if values.type == ON_OWN_CLOCKS:
        return _with_own_offsets(*clocks_and_moments(values))
    if pa.types.is_decimal(values.type):
        return _from_decimals(values)
    if values.null_count and values.type == pa.bool_():
        return pd.BooleanDtype().__from_arrow__(values)
    if values.null_count and values.type in (pa.int64(), pa.uint64()) and _is_long(values):
        return (pd.Int64Dtype() if values.type == pa.int64() else pd.UInt64Dtype()).__from_arrow__(values)
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return np.require(values.to_numpy(), requirements="W")
    if values.type == pa.string() and isinstance(_TEXT, pd.StringDtype):
        return _TEXT.__from_arrow__(values)
    if pa.types.is_dictionary(values.type) and pa.types.is_unsigned_integer(values.type.index_type):
        # polars writes unsigned codes, which older versions of pyarrow can't give to pandas.
        values = values.cast(pa.dictionary(pa.int32(), values.type.value_type, values.type.ordered))
    # Through a table, text reaches pandas without a Python object for each cell, and arrays are writable.
    return pa.table({"values": values}).to_pandas(date_as_object=False, use_threads=False)["values"].array


def has_unordered_categories(field: pa.Field) -> bool:
    """Whether the field is a polars Categorical, whose levels are stored as they came.

    polars itself sorts them as text.
    """
    return any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ())


def clocks_and_moments(values: pa.Array | pa.ChunkedArray) -> list[Any]:
    """The wall-clock times and the moments in UTC of an array of the type `ON_OWN_CLOCKS`."""
    return [pc.struct_field(values, field.name).to_numpy(zero_copy_only=False) for field in ON_OWN_CLOCKS]


def _with_own_offsets(clocks: Any, moments: Any) -> pd.Series:
    """The times as Python's datetimes, each with its own offset, since pandas too has one zone for a whole column."""
    times = np.full(len(clocks), pd.NaT, dtype=object)
    offsets = clocks - moments
    for offset in np.unique(offsets[~np.isnat(offsets)]):
        rows = offsets == offset
        times[rows] = pd.DatetimeIndex(clocks[rows]).tz_localize(datetime.timezone(offset.item())).to_pydatetime()
    return pd.Series(times, dtype=object)


def _from_decimals(values: pa.ChunkedArray) -> Any:
    """Decimals as the nearest floats, which Arrow gives only from text. Those without places become integers."""
    if values.type.scale != 0:
        return to_array(values.cast(pa.string()).cast(pa.float64()))
    try:
        return to_array(values.cast(pa.int64()))
    except pa.ArrowInvalid:  # too long for 64 bits
        return np.array([None if each is None else int(each) for each in values.to_pylist()], dtype=object)


def _is_long(integers: pa.ChunkedArray) -> bool:
    return any(abs(end) >= EXACT_IN_A_FLOAT for end in pc.min_max(integers).as_py().values())


def to_frame(
    columns: Mapping[str, Any],
    rows: int,
    header: Sequence[str],
    problems: Mapping[str, str] | None = None,
    details: FileDetails = NO_DETAILS,
) -> pd.DataFrame:
    """The DataFrame of these columns, with the file's header, problems and details in its `attrs`."""
    frame = pd.DataFrame(dict(columns), index=pd.RangeIndex(rows), copy=False)
    frame.attrs.update(header=[name for name in header if name], problems=dict(problems or {}), details=details)
    return frame
