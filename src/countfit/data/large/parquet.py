"""Parquet files, read again for every pass, a few row groups at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from countfit.data.columns import Column
from countfit.data.conversion import from_arrow, is_arrow_text_type
from countfit.data.files.names import Request, select
from countfit.data.files.typed import arrow_stream, stored_names
from countfit.data.large.files import PIECE_CELLS, PIECE_ROWS, Files, Run, Stamp
from countfit.data.large.lazy import Lazy
from countfit.data.large.piece import DataPiece
from countfit.errors import DataError

# Without a buffer, pyarrow reads all of a row group's column at once, however long it is.
BUFFER_BYTES = 2**20
# A footer with more entries takes longer to parse than a run takes to read, so it is kept.
KEPT_FOOTER_ENTRIES = 2_000


@dataclass(frozen=True)
class _InspectedFile:
    """What a Parquet file's footer says.

    `fields` are by the user's name for them, and `groups` has each row group's length.
    """

    stamp: Stamp
    fields: dict[str, pa.Field]
    groups: list[int]
    footer: Any


class ParquetFiles(Files):
    """Parquet files as large data."""

    has_portable_runs = True

    def __init__(self, stamps: Sequence[Stamp], wanted: Sequence[str]) -> None:
        self._files = [_inspect(stamp, wanted) for stamp in stamps]
        super().__init__(stamps, [list(file.fields) for file in self._files])
        *self.file_rows.starts, self._length = accumulate((sum(file.groups) for file in self._files), initial=0)

    def prepare(self, columns: list[str]) -> int:
        for name in columns:
            _require_same_kind(self._files, name)
        return self._length

    def open_runs(self, columns: list[str]) -> list[Run]:
        """Runs of whole row groups, each with about a piece's number of rows or more."""
        size = max(1, min(PIECE_ROWS, PIECE_CELLS // max(len(columns), 1)))
        runs: list[Run] = []
        for file, start in zip(self._files, self.file_rows.starts, strict=True):
            fields = {name: file.fields[name] for name in columns}
            groups = []
            rows = 0
            for group, length in enumerate(file.groups):
                groups.append(group)
                rows += length
                if rows >= size or (rows and group == len(file.groups) - 1):
                    runs.append(_RowGroupRun(file.stamp, file.footer, fields, groups, start, rows, size))
                    groups = []
                    start = start + rows
                    rows = 0
        if not runs:
            raise DataError(f"No row can be used: {self.stamps[0].source.name} is empty.")
        return runs


@dataclass(frozen=True)
class _RowGroupRun:
    """Row groups of one file, with `rows` rows from position `start`, in pieces of at most `size`."""

    stamp: Stamp
    footer: Any
    fields: dict[str, pa.Field]
    groups: list[int]
    start: int
    rows: int
    size: int

    def __call__(self) -> Iterator[DataPiece]:
        """The pieces of these row groups. A column is converted only when it is asked for."""
        stored = [field.name for field in self.fields.values()]
        text = [field.name for field in self.fields.values() if is_arrow_text_type(field.type)]
        pieces = -(-self.rows // self.size)
        at = self.start
        with _opened(self.stamp, metadata=self.footer, read_dictionary=text) as file:
            for batch in file.iter_batches(-(-self.rows // pieces), self.groups, stored, use_threads=False):
                columns = Lazy(self.fields, partial(self._column, batch))
                yield DataPiece(columns, pd.RangeIndex(at, at + batch.num_rows), at)
                at += batch.num_rows
            if at != self.start + self.rows:
                raise OSError(f"it has {at - self.start:,} rows where its footer promises {self.rows:,}")

    def _column(self, batch: pa.RecordBatch, name: str) -> Column:
        field = self.fields[name]
        return from_arrow(batch.column(field.name), name, field)


def unpacked_size(stamp: Stamp) -> int:
    """About how many bytes all the values take in memory."""
    with _opened(stamp) as file:
        footer = file.metadata
    stored = sum(footer.row_group(j).total_byte_size for j in range(footer.num_row_groups))
    return int(max(stored, 8 * footer.num_rows * footer.num_columns))


@contextmanager
def _opened(stamp: Stamp, **options: Any) -> Iterator[parquet.ParquetFile]:
    """The file opened by pyarrow. Afterwards it is checked for changes, which would explain any error."""
    try:
        with arrow_stream(stamp.source) as stream:
            yield parquet.ParquetFile(stream, buffer_size=BUFFER_BYTES, pre_buffer=False, **options)
    finally:
        stamp.verify()


def _inspect(stamp: Stamp, wanted: Sequence[str]) -> _InspectedFile:
    """A file's columns and row groups, from its footer."""
    with _opened(stamp) as file:
        schema = file.schema_arrow
        footer = file.metadata
    stored = stored_names(schema)
    repeats = Counter(stored)
    selected = select([name.strip() for name in stored], Request(tuple(wanted), everything=True), stamp.source.name)
    fields = {c.name: schema.field(stored[c.position]) for c in selected if repeats[stored[c.position]] == 1}
    groups = [footer.row_group(j).num_rows for j in range(footer.num_row_groups)]
    is_long = footer.num_row_groups * footer.num_columns > KEPT_FOOTER_ENTRIES and footer.num_row_groups > 1
    return _InspectedFile(stamp, fields, groups, footer if is_long else None)


def _require_same_kind(files: Sequence[_InspectedFile], name: str) -> None:
    """Refuse a column that holds different kinds of value in different files."""
    kinds: dict[str, str] = {}
    for file in files:
        if not pa.types.is_null(kind := file.fields[name].type):
            kinds.setdefault(_kind(kind), file.stamp.source.name)
    if len(kinds) > 1:
        (usual, first), (odd, path), *_ = kinds.items()
        raise DataError(f"In {path} the column {name!r} holds {odd}, but in {first} {usual}. Give it one type.")


def _kind(kind: pa.DataType) -> str:
    """The word for an Arrow type in a message. Types with the same word can be joined."""
    types = pa.types
    if types.is_dictionary(kind):
        return _kind(kind.value_type)
    if is_arrow_text_type(kind) or types.is_binary(kind) or types.is_large_binary(kind):
        return "text"
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind) or types.is_boolean(kind):
        return "numbers"
    if types.is_timestamp(kind) or types.is_date(kind):
        return "dates"
    return "durations" if types.is_duration(kind) else str(kind)
