"""Arrow columns to the DataFrame that every reader returns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def to_series(values: pa.ChunkedArray) -> pd.Series:
    """NumPy's types where they hold the values exactly, and pandas' nullable ones where they don't."""
    if values.null_count == len(values):
        return pd.Series(np.full(len(values), np.nan))
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.float64())
    nullable = {}
    if values.null_count and values.type == pa.bool_():
        nullable[pa.bool_()] = pd.BooleanDtype()
    if values.null_count and values.type == pa.int64() and pc.max(values).as_py() > 2**53:
        nullable[pa.int64()] = pd.Int64Dtype()
    # Through a table, text reaches pandas without a Python object for each cell, and arrays are writable.
    table = pa.table({"values": values})
    return table.to_pandas(types_mapper=nullable.get, date_as_object=False, use_threads=False)["values"]


def to_frame(
    columns: Mapping[str, Any], rows: int, header: Sequence[str], problems: Mapping[str, str] | None = None
) -> pd.DataFrame:
    frame = pd.DataFrame(dict(columns), index=pd.RangeIndex(rows), copy=False)
    frame.attrs.update(header=[name for name in header if name], problems=dict(problems or {}))
    return frame
