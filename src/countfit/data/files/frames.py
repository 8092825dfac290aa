"""Arrow columns to the DataFrame that every reader returns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Python objects before pandas 3.
_TEXT = pd.Series([""]).dtype


def to_array(values: pa.ChunkedArray) -> Any:
    """For a frame: NumPy's types where they hold the values exactly, and pandas' own where they don't."""
    if values.null_count == len(values):
        return np.full(len(values), np.nan)
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.float64())
    if values.null_count and values.type == pa.bool_():
        return pd.BooleanDtype().__from_arrow__(values)
    if values.null_count and values.type == pa.int64() and pc.max(values).as_py() > 2**53:
        return pd.Int64Dtype().__from_arrow__(values)
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return np.require(values.to_numpy(), requirements="W")
    if values.type == pa.string() and isinstance(_TEXT, pd.StringDtype):
        return _TEXT.__from_arrow__(values)
    # Through a table, text reaches pandas without a Python object for each cell, and arrays are writable.
    return pa.table({"values": values}).to_pandas(date_as_object=False, use_threads=False)["values"].array


def to_frame(
    columns: Mapping[str, Any], rows: int, header: Sequence[str], problems: Mapping[str, str] | None = None
) -> pd.DataFrame:
    frame = pd.DataFrame(dict(columns), index=pd.RangeIndex(rows), copy=False)
    frame.attrs.update(header=[name for name in header if name], problems=dict(problems or {}))
    return frame
