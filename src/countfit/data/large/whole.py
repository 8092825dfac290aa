"""Several files in a format that can only be read whole, such as Excel or Stata."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

import pandas as pd

from countfit.data.large.files import Files, Run, Stamp
from countfit.data.large.piece import Piece
from countfit.data.table import Table


class WholeFiles(Files):
    def __init__(self, stamps: Sequence[Stamp], tables: Sequence[Table]) -> None:
        super().__init__(stamps, [table.names for table in tables])
        self._tables = tables
        *self.file_rows.starts, self._length = accumulate((table.length for table in tables), initial=0)

    def prepare(self, columns: list[str]) -> int:
        return self._length

    def open_runs(self, columns: list[str]) -> list[Run]:
        files = zip(self._tables, self.file_rows.starts, strict=True)
        return [partial(_read, table, columns, start) for table, start in files]


def _read(table: Table, columns: list[str], start: int) -> Iterator[Piece]:
    yield Piece({name: table[name] for name in columns}, pd.RangeIndex(start, start + table.length), start)
