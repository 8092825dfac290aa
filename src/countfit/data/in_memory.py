"""Tables from data that are already in memory: pandas, polars and Arrow frames, and dicts of arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from countfit.data import value_labels
from countfit.data.columns import Column, Factor, sorted_levels
from countfit.data.conversion import as_column, from_arrow, listed
from countfit.data.table import Table
from countfit.errors import DataError

# From pandas 3 on, an edit to a frame copies the data first, so a shallow copy never changes.
COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
# A Series for each column would take a tenth of a small fit. pandas has no public way round it.
_column_at = getattr(pd.DataFrame, "_get_column_array", lambda frame, position: frame.iloc[:, position])


def pandas_table(frame: pd.DataFrame, problems: Mapping[str, str] | None = None) -> Table:
    """The Table of a pandas DataFrame.

    `problems` has a message for each column of a file that couldn't be read.
    """
    if frame.columns.nlevels > 1:
        raise DataError(
            "The columns of the data have names in several levels (a MultiIndex). Give each one name, as with "
            'data.columns = ["_".join(map(str, name)) for name in data.columns].'
        )
    frame = frame.copy(deep=False)
    labels = frame.attrs.get(value_labels.ATTRIBUTE)
    types = value_labels.from_attribute(labels) if isinstance(labels, str) else {}
    names = list(map(str, listed(frame.columns)))
    positions = {name: j for j, name in enumerate(names)}

    def fetch(name: str) -> Column:
        if problems and name in problems:
            raise DataError(problems[name])
        if len(positions) < len(names) and names.count(name) > 1:
            raise DataError(f"The data have {names.count(name)} columns named {name!r}. Rename or drop the others.")
        column = as_column(_column_at(frame, positions[name]), name)
        return value_labels.with_labels(column, types[name]) if name in types else column

    return Table(names, len(frame), fetch, lambda: frame.index, mutable=not COPY_ON_WRITE)


def mapping_table(mapping: Mapping[Any, Any]) -> Table:
    """The Table of a dict of columns. A single value stands for all rows."""
    columns = {str(name): values for name, values in mapping.items()}
    lengths = {name: len(values) for name, values in columns.items() if pd.api.types.is_list_like(values)}
    length = max(lengths.values(), default=1 if columns else 0)
    if len(set(lengths.values())) > 1:
        short = min(lengths, key=lengths.__getitem__)
        long = max(lengths, key=lengths.__getitem__)
        raise DataError(
            f"The column {short!r} has {lengths[short]:,} values and {long!r} has {length:,}. "
            "Give every column one value per row."
        )
    indexes = [values.index for values in columns.values() if isinstance(values, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise DataError("The Series in the dict have different indexes. Align them in a DataFrame first.")

    def fetch(name: str) -> Column:
        return as_column(columns[name] if name in lengths else np.full(length, columns[name]), name)

    return Table(list(columns), length, fetch, (lambda: indexes[0]) if indexes else None, mutable=True)


def other_frame_table(data: Any) -> Table:
    """The Table of a polars, Arrow or other frame that narwhals knows."""
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            f"data can't be of type {type(data).__name__}. Pass a pandas, polars or Arrow table, a dict of "
            "arrays or a file's path; for a ready matrix, use cf.fit_arrays."
        )
    # A polars frame can have its columns replaced in place, but never edited.
    frame = frame.clone()

    def fetch(name: str) -> Column:
        """One column: plain numbers directly, and any other type through Arrow."""
        if frame.implementation.is_pyarrow():
            table = frame.to_native()
            return from_arrow(table.column(name), name, table.schema.field(name))
        series = frame.get_column(name)
        dtype = series.dtype
        if dtype.is_float() or (
            dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128) and not series.null_count()
        ):
            return series.to_numpy()
        if dtype in (nw.Int128, nw.UInt128, nw.Object):  # which Arrow doesn't have
            return as_column(pd.Series(series.to_list(), dtype=object), name)
        column = from_arrow(series.to_arrow(), name)
        if isinstance(column, Factor) and dtype == nw.Categorical and frame.implementation.is_polars():
            # These levels come in order of appearance; polars itself sorts them as text.
            return sorted_levels(column)
        return column

    # Both libraries use a NumPy array that they are given without copying it, so its owner can still edit it.
    return Table(frame.columns, len(frame), fetch, mutable=True)
