"""Several files in a format that can only be read whole, such as Excel or Stata."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Self

import pandas as pd

from countfit.data.details import FileDetails
from countfit.data.large.files import Files, Run, Stamp
from countfit.data.large.piece import DataPiece
from countfit.data.table import Table, shallow_copy


class WholeFiles(Files):
    """Files that have each been loaded whole, as large data with a piece for each."""

    def __init__(self, stamps: Sequence[Stamp], tables: Sequence[Table]) -> None:
        super().__init__(stamps, [table.names for table in tables])
        self._tables = tables
        guesses = {file: guess for table in tables for file, guess in table.details.guesses.items()}
        serial_dates = {name: number for table in tables for name, number in table.details.serial_dates.items()}
        self.details = FileDetails(guesses, self._two_spellings, serial_dates)
        *self.file_rows.starts, self._length = accumulate((table.length for table in tables), initial=0)

    def _two_spellings(self, name: str) -> tuple[str, str] | None:
        finders = filter(None, (table.details.two_spellings for table in self._tables))
        return next(filter(None, (find(name) for find in finders)), None)

    def needing(self, names: Sequence[str]) -> Self:
        other = shallow_copy(self)
        other._tables = [table.needing(names) for table in self._tables]
        return other

    def prepare(self, columns: list[str]) -> int:
        return self._length

    def is_small(self, columns: Iterable[str]) -> bool:
        """Always true, as the files are in memory already."""
        return True

    def open_runs(self, columns: list[str]) -> list[Run]:
        files = zip(self._tables, self.file_rows.starts, strict=True)
        return [partial(_read, table, columns, start) for table, start in files]


def _read(table: Table, columns: list[str], start: int) -> Iterator[DataPiece]:
    yield DataPiece({name: table[name] for name in columns}, pd.RangeIndex(start, start + table.length), start)
