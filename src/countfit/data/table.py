"""Named columns of equal length, converted on first use and guarded against later edits."""

import zlib
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from countfit.caching import cached_property
from countfit.data.columns import Column, Factor
from countfit.data.conversion import as_column
from countfit.data.details import NO_DETAILS
from countfit.data.types import exact_values
from countfit.errors import DataError, FormulaError, rows_phrase, suggestion
from countfit.numerics.types import Array

# Arrays that their owner could edit are copied up to this size, and checksummed beyond it.
COPIED_BYTES = 400_000
# A prime, so that no usual period in the data lines up with the grid that a checksum sums over.
_CHECKSUM_WIDTH = 1021

Data = TypeVar("Data")


class Table:
    """Named columns of equal length, each converted when it is first used.

    `fetch(name)` gives a column; `mutable` says that its owner could edit it in place.
    """

    holds_rows = True
    # Turns a label of the index into the row's name in a message, where the two differ.
    naming: Callable[[Any], str] | None = None
    # The path and sheet of the file that it is the whole of, for the code in a report.
    origin: tuple[str, str | None] | None = None
    details = NO_DETAILS
    # Columns that were left out when it was pickled. It still knows them, in order to say so.
    left_out: Sequence[str] = ()
    # Whether it is the training part of a cross-validation, whose levels were checked in the whole table.
    is_part = False
    _needed: Sequence[str] | None = None

    def __init__(
        self,
        names: Sequence[str],
        length: int,
        fetch: Callable[[str], Column],
        index: Callable[[], pd.Index] | None = None,
        mutable: bool = False,
    ) -> None:
        self.names = names
        self.length = length
        self._fetch = fetch
        self._index = index
        self._mutable = mutable
        # Columns that were checked together, as those of one matrix are.
        self.known_finite: frozenset[str] = frozenset()
        self._columns: dict[str, Column] = {}
        self._guarded: list[tuple[str, Array, int]] = []

    @staticmethod
    def of_column(name: str, column: Column) -> "Table":
        return Table([name], len(column), lambda _: column)

    def __contains__(self, name: object) -> bool:
        return name in self._name_set or name in self.left_out

    def __getitem__(self, name: str) -> Column:
        """The column of this name, converted and guarded the first time."""
        if (column := self._columns.get(name)) is None:
            if name not in self._name_set:
                self.require([name])
            column = self._fetch(name)
            if self._mutable:
                column = self.guard(name, column)
            self._columns[name] = column
        return column

    def __getstate__(self) -> dict[str, Any]:
        """The state for a pickle: the columns themselves, but only those that it is `needing`, or else has read."""
        self.verify()
        needed = set(self._columns if self._needed is None else self._needed)
        columns = {name: self[name] for name in self.names if name in needed}
        return {
            "names": list(columns),
            "left_out": [*self.left_out, *(name for name in self.names if name not in needed)],
            "_columns": columns,
            "_fetch": columns.__getitem__,
            "_index": None if self._index is None else self.index.copy,
            "_mutable": False,
            "_guarded": [],
            **{name: getattr(self, name) for name in ("length", "known_finite", "naming", "origin", "details")},
        }

    def __deepcopy__(self, memo: dict[int, Any]) -> "Table":
        """The table itself. Nothing changes it, so a copy of a fit can share it, with all of its columns."""
        return self

    def needing(self, names: Sequence[str]) -> "Table":
        """The same table, of which a pickle holds only these columns."""
        table = shallow_copy(self)
        table._needed = names
        return table

    @cached_property
    def index(self) -> pd.Index:
        return pd.RangeIndex(self.length) if self._index is None else self._index()

    def require(self, names: Iterable[str]) -> None:
        """Raise unless the table has all these columns."""
        for name in names:
            if name in self.left_out:
                raise DataError(
                    f"A pickled fit keeps only the columns that its model uses, and {name!r} isn't one. "
                    "Give it the data again, with fit.update(data=...)."
                )
            if name not in self._name_set:
                raise FormulaError(f"There is no column {name!r} in the data. {suggestion(name, self.names)}")

    def take(self, rows: Array | slice) -> "Table":
        """A table of these rows."""
        length = len(range(self.length)[rows]) if isinstance(rows, slice) else len(rows)
        return self._derived(self.names, length, lambda name: self[name][rows], lambda: self.index[rows])

    def copy_of_rows(self, rows: Array) -> "Table":
        """A table of these rows, whose columns are copies once they are read, and so need no checksums."""
        table = self.take(rows)
        table._guarded = []
        return table

    def without(self, hidden: Container[str]) -> "Table":
        """A table of all but these columns."""
        names = [name for name in self.names if name not in hidden]
        return self._derived(names, self.length, self.__getitem__, self._index)

    def with_columns(self, columns: Mapping[str, Column]) -> "Table":
        """A table with these columns added or replaced."""
        names = [*self.names, *(name for name in columns if name not in self._name_set)]
        table = self._derived(
            names,
            self.length,
            lambda name: columns[name] if name in columns else self[name],
            self._index,
        )
        table.known_finite = self.known_finite - columns.keys()
        return table

    def with_array(self, name: str, values: Any) -> "Table":
        """This table with a user's number, or values by row. A Series is aligned if the rows have labels."""
        if np.ndim(values) == 0:
            values = np.full(self.length, values)
        if isinstance(values, pd.Series) and self._index is not None and not values.index.equals(self.index):
            if values.index.is_unique and self.index.isin(values.index).all():
                values = values.reindex(self.index)
            elif not values.index.equals(pd.RangeIndex(len(values))):
                raise DataError(f"The index of {name} differs from the data's. Align it, or give a column name.")
        if np.ndim(values) != 1 or len(values) != self.length:
            raise DataError(f"{name} has the shape {np.shape(values)}, but the data have {self.length:,} rows.")
        return self.with_columns({name: self.guard(name, as_column(values, name))})

    def to_pandas(self, names: Iterable[str]) -> pd.DataFrame:
        return pd.DataFrame({name: _for_pandas(self[name]) for name in names}, index=self.index)

    def where(self, mask: Array) -> str:
        """The rows of `mask`, in words."""
        rows = np.flatnonzero(mask)
        return self.describe(self.index[rows[:5]], self.count(mask))

    def describe(self, labels: pd.Index, total: int) -> str:
        """A phrase for `total` rows, of which the first have these labels."""
        first = labels[:5].tolist()
        return rows_phrase(first if self.naming is None else list(map(self.naming, first)), total)

    def count(self, mask: Array) -> int:
        return int(np.count_nonzero(mask))

    def guard(self, name: str, column: Column) -> Column:
        """A column that its owner could edit, made safe: copied if it is small, and otherwise checksummed."""
        if isinstance(column, Factor):
            return replace(column, codes=column.codes.copy())
        if column.nbytes <= COPIED_BYTES:
            return column.copy()
        self._guarded.append((name, column, _checksum(column)))
        return column

    def verify(self) -> None:
        """Raise if a checksummed column has been edited.

        Results are computed on demand from the user's own arrays, so those must not have changed.
        """
        for name, column, checksum in self._guarded:
            if _checksum(column) != checksum:
                raise DataError(f"{name!r} has been edited since the model was fitted. Fit it again, or fit a copy.")

    @cached_property
    def _name_set(self) -> frozenset[str]:
        return frozenset(self.names)

    def _derived(
        self, names: Sequence[str], length: int, fetch: Callable[[str], Column], index: Callable[[], pd.Index] | None
    ) -> "Table":
        """A table made from this one, with its checksums, row names and file details."""
        table = Table(names, length, fetch, index)
        table._guarded = self._guarded
        table.naming = self.naming
        table.details = self.details
        table.is_part = self.is_part
        table.left_out = [name for name in self.left_out if name not in names]
        return table


def shallow_copy(data: Data) -> Data:
    """A copy that shares every attribute. `copy.copy` would keep only what a pickle of the data keeps."""
    other = object.__new__(type(data))
    for name, value in vars(data).items():
        setattr(other, name, value)
    return other


def _for_pandas(column: Column) -> Any:
    """The column as an array for a DataFrame, with long integers exact."""
    if isinstance(column, Factor):
        return column.to_pandas()
    if column.dtype.kind != "f" or (integers := exact_values(column)) is None or integers.dtype == object:
        return np.asarray(column)
    return pd.arrays.IntegerArray(integers, np.isnan(column))


def _checksum(array: Array) -> int:
    """A checksum from wrapping sums of the bits, down and across a grid, so that a swap or a sort shows too."""
    array = np.asarray(array)
    bits = array.view(f"u{array.itemsize}") if array.itemsize <= 8 else array.astype(float).view("u8")
    rest = bits[:0]
    if bits.ndim == 1:
        whole = len(bits) // _CHECKSUM_WIDTH * _CHECKSUM_WIDTH
        rest = bits[whole:]
        bits = bits[:whole].reshape(-1, _CHECKSUM_WIDTH)
    sums = [bits.sum(axis=axis, dtype=np.uint64) for axis in (0, 1)]
    return zlib.crc32(b"".join(part.tobytes() for part in (*sums, rest)))
