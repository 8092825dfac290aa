"""Files on this machine as large data, read by a pool of threads."""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.columns import Column
from countfit.data.files.source import Source
from countfit.data.large.joining import joined_column
from countfit.data.large.memory import require_memory
from countfit.data.large.piece import DataPiece
from countfit.data.large.source import Heading, LargeData, PieceTable
from countfit.data.table import Table
from countfit.errors import DataError, listing
from countfit.numerics.threads import ordered_map
from countfit.progress import tracked

# Reads a run of consecutive pieces. Runs are independent of each other.
Run = Callable[[], Iterator[DataPiece]]

# Loading takes about three times the size of the text or of the values, which keeps a fit well below 1 GB.
LOADED_BYTES = 128 * 2**20
# A piece should outweigh the cost of evaluating a formula, yet several must fit in memory at once.
PIECE_ROWS = 2**18
PIECE_CELLS = 2**21


@dataclass(frozen=True)
class Stamp:
    """A file's size and time when it was first opened."""

    source: Source
    state: tuple[int, int] | None

    @classmethod
    def of(cls, source: Source) -> "Stamp":
        if not isinstance(source.content, Path):
            return cls(source, None)
        source = source.anchored()
        return cls(source, _state(source))

    def verify(self) -> None:
        """Raise if the file has changed since it was first opened."""
        if self.state is not None and _state(self.source) != self.state:
            raise DataError(
                f"{self.source.name} has changed, or can't be reached, since it was first read. A large file is "
                "read again for each result, so leave it in place, and fit the model again."
            )


def _state(source: Source) -> tuple[int, int] | None:
    """A file's size and time of change; None if it can't be reached."""
    try:
        status = os.stat(source.content)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class FileRows:
    """The names of rows, by their positions in their own files. `starts` is filled as the files are read."""

    def __init__(self, paths: Sequence[str]) -> None:
        folder = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
        self.files = [os.path.relpath(path, folder) for path in paths]
        self.starts: list[int] = []

    def __call__(self, position: int) -> str:
        at = bisect_right(self.starts, position) - 1
        return f"{position - self.starts[at]} of {self.files[at]}"


class Files(LargeData):
    """One or more files with the same columns. A subclass reads one format."""

    # Whether another machine that sees the files can do a run.
    has_portable_runs = False

    def __init__(self, stamps: Sequence[Stamp], names: Sequence[Sequence[str]]) -> None:
        """Check that the files agree in their columns, of which `names` has a list for each."""
        self.stamps = stamps
        paths = [stamp.source.name for stamp in stamps]
        for path, own in zip(paths, names, strict=True):
            _require_same_columns(paths[0], names[0], path, own)
        self.file_rows = FileRows(paths)
        self.heading = Heading(names[0], self.file_rows if len(paths) > 1 else None)
        self._given: dict[str, Column] = {}

    def open_runs(self, columns: list[str]) -> list[Run]:
        """The runs that read these columns, all of which are in the files."""
        raise NotImplementedError

    def prepare(self, columns: list[str]) -> int:
        """Make these columns ready to be read, and count the rows."""
        raise NotImplementedError

    def count(self, columns: Iterable[str]) -> int:
        return self.prepare([name for name in self.stored(columns) if name not in self._given])

    def runs(self, columns: list[str]) -> list[Run]:
        """The runs that give these columns, including any that the user gave as arrays."""
        self.verify()
        self.count(columns)
        runs = self.open_runs([name for name in columns if name not in self._given])
        given = {name: self._given[name] for name in columns if name in self._given}
        return [_RunWithArrays(run, given) for run in runs] if given else runs

    def fold_pieces(
        self,
        columns: list[str],
        function: Callable[[DataPiece], Any],
        combine: Callable[[Any, Any], Any],
        shared: Sequence[object] = (),
    ) -> Any:
        """Apply `function` to the pieces, a run to each thread, and combine the results in row order."""
        runs = self.runs(columns)
        results = ordered_map(lambda run: reduce(combine, map(function, run())), runs)
        return reduce(combine, tracked(results, len(runs), "Passing over the rows"))

    def first(self, columns: Iterable[str]) -> PieceTable:
        return self.table(next(self.runs(self.stored(columns))[0]()).take(np.zeros(1, dtype=np.intp)))

    def tabulate(
        self, columns: Iterable[str], function: Callable[[PieceTable], Any], empty: Any, shared: Sequence[object] = ()
    ) -> Any:
        require_memory(self.count(columns), 1 + (empty.shape[1] if empty.ndim > 1 else 1), "A result for every row")
        return pd.concat(self.fold(columns, lambda table: [function(table)], list.__iadd__) or [empty])

    def loaded(self, columns: Iterable[str], purpose: str) -> Table:
        """The files as a Table in memory, each of whose columns takes a pass when it is first used."""
        columns = self.stored(columns)
        length = self.count(columns)
        require_memory(length, len(columns), purpose)

        def fetch(name: str) -> Column:
            if name in self.heading.constants:
                return self.heading.constants[name][np.zeros(length, dtype=np.intp)]
            require_memory(length, 1, purpose)
            return joined_column(self.fold_pieces([name], lambda piece: [piece.columns[name]], list.__iadd__), name)

        table = Table(self.names, length, fetch, self.index)
        table.naming = self.heading.naming
        table.details = self.details
        return table

    def is_small(self, columns: Iterable[str]) -> bool:
        columns = self.stored(columns)
        return 8 * self.count(columns) * len(columns) <= LOADED_BYTES

    def index(self) -> pd.Index:
        return pd.RangeIndex(self.count(()))

    def verify(self) -> None:
        for stamp in self.stamps:
            stamp.verify()

    def add_column(self, name: str, values: Any) -> None:
        column = self.loaded((), name).with_array(name, values)[name]
        self._given = self._given | {name: column[np.arange(len(column))]}


@dataclass(frozen=True)
class _RunWithArrays:
    """A run, with columns that the user gave as arrays."""

    run: Run
    given: dict[str, Column]

    def __call__(self) -> Iterator[DataPiece]:
        for piece in self.run():
            rows = slice(piece.start, piece.start + len(piece))
            yield replace(piece, columns={**piece.columns, **{name: c[rows] for name, c in self.given.items()}})


def _require_same_columns(first: str, expected: Sequence[str], path: str, found: Sequence[str]) -> None:
    """Refuse a file whose columns differ from those of the first file."""
    lacking = sorted({*expected} - {*found})
    extra = sorted({*found} - {*expected})
    if lacking or extra:
        faults = [
            f"{verb} {listing(map(repr, names))}" for verb, names in (("lacks", lacking), ("adds", extra)) if names
        ]
        raise DataError(
            f"The columns of {path} differ from those of {first}: it {' and '.join(faults)}. "
            "Give the files the same columns, or narrow the pattern."
        )
