"""Text files, parsed once. The used columns go to temporary files, from which the passes read."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, partial, reduce
from itertools import chain, islice
from operator import or_
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.columns import Column
from countfit.data.conversion import from_arrow
from countfit.data.details import FileDetails
from countfit.data.files import stray_rows
from countfit.data.files.assembly import cell_problem, row_of
from countfit.data.files.cells import CellBatch, CellError
from countfit.data.files.decoding import guesses
from countfit.data.files.layout import TextLayout, find_layout
from countfit.data.files.names import Request, select
from countfit.data.files.numerals import spelled_twice
from countfit.data.files.serial_dates import is_named_as_date, serial_number_in
from countfit.data.files.text import BLOCK_CHARACTERS, batches
from countfit.data.large.files import PIECE_ROWS, Files, Run, Stamp
from countfit.data.large.forms import converted
from countfit.data.large.lazy import Lazy
from countfit.data.large.piece import DataPiece
from countfit.data.large.spool import Spool, Store
from countfit.errors import DataError
from countfit.numerics.threads import ordered_map
from countfit.progress import tracked

BLOCKS_IN_A_PIECE = 8
ROW_NAMES = ""


@dataclass
class _TextFile:
    """One text file among those of the data.

    `positions` are the columns', by the user's name. `pieces` are this file's among those of all.
    """

    stamp: Stamp
    layout: TextLayout
    positions: dict[str, int]
    pieces: range = range(0)
    last: CellBatch | None = None


@dataclass
class _ParsedColumns:
    """The parsed text, by piece: each column's values, the rows' line numbers, and the rows labelled as totals."""

    values: dict[str, Spool]
    lines: Spool
    labelled: Spool
    starts: list[int] = field(default_factory=lambda: [0])


class TextFiles(Files):
    """Delimited or space-aligned text files as large data."""

    def __init__(self, stamps: Sequence[Stamp], wanted: Sequence[str]) -> None:
        self._files = [_inspect(stamp, wanted, len(stamps) == 1) for stamp in stamps]
        super().__init__(stamps, [[name for name in file.positions if name != ROW_NAMES] for file in self._files])
        self._wanted = [name for name in wanted if name in self]
        self._decimal = _common_decimal(self._files)
        self._values: dict[str, Spool] = {}
        self._starts = [0]
        guessed = [guesses(file.stamp.source, file.layout.encoding) for file in self._files]
        # Filled when the columns are parsed.
        self._serial_dates: dict[str, float] = {}
        self.details = FileDetails(reduce(or_, guessed), cache(self._two_spellings), self._serial_dates)

    def __getstate__(self) -> dict[str, Any]:
        """The state for a pickle, without the temporary files or any row. The text is parsed again when needed."""
        return vars(self) | {"_files": [replace(file, last=None) for file in self._files], "_values": {}}

    def prepare(self, columns: list[str]) -> int:
        """Parse those of the columns that are new, and count the rows. The first parse takes all the wanted ones."""
        is_first = not self._values
        if is_first:
            columns = [*self._wanted, *columns]
            if ROW_NAMES in self._files[0].positions:
                columns.append(ROW_NAMES)
            if not columns:  # any column will do to count the rows
                columns = list(self.names[:1])
        if new := [name for name in dict.fromkeys(columns) if name not in self._values]:
            self._parse(new, check_rows=is_first)
        return self._starts[-1]

    def open_runs(self, columns: list[str]) -> list[Run]:
        return [partial(self._read, columns, at) for at in range(len(self._starts) - 1)]

    def index(self) -> pd.Index:
        self.prepare([])
        first, *others = (self._index(at) for at in range(len(self._starts) - 1))
        return first.append(others)

    def _two_spellings(self, name: str) -> tuple[str, str] | None:
        """Two cells of a column of decimals that differ as text but not as numbers, found by reading it again."""
        if name not in self._values or all(piece.type != pa.float64() for piece in self._values[name]):
            return None
        return spelled_twice(
            batch.columns[file.positions[name]]
            for file in self._files
            for batch in batches(file.stamp.source, file.layout)
        )

    def _read(self, columns: list[str], at: int) -> Iterator[DataPiece]:
        values = Lazy(columns, lambda name: _as_column(self._values[name][at], name))
        yield DataPiece(values, self._index(at), self._starts[at])

    def _index(self, at: int) -> pd.Index:
        """The labels of a piece's rows: the file's row names, or else their positions."""
        if (names := self._values.get(ROW_NAMES)) is None:
            return pd.RangeIndex(*self._starts[at : at + 2])
        labels = names[at]
        return pd.Index((labels.dictionary_decode() if pa.types.is_dictionary(labels.type) else labels).to_pandas())

    def _parse(self, columns: list[str], check_rows: bool) -> None:
        """Read the files once, and keep the values of these columns. `check_rows` also looks for totals and notes."""
        # The cells as text have a file of their own, which goes when they have been converted.
        cells = Store()
        parsed = _ParsedColumns({name: Spool(cells) for name in columns}, Spool(cells), Spool(cells))
        size = sum(file.stamp.source.size for file in self._files)
        gzipped = any(file.stamp.source.gzipped for file in self._files)
        expected = None if gzipped else len(self._files) + size // (BLOCK_CHARACTERS * BLOCKS_IN_A_PIECE)
        spooling = chain.from_iterable(_spool(file, parsed, self._wanted) for file in self._files)
        for _ in tracked(spooling, expected, "Parsing"):
            pass
        if not len(parsed.lines):
            raise DataError(f"{self.stamps[0].source.name} has a header but no rows below it.")
        # Values too have a new file each time, so that forked processes never write to one that they share.
        results = ordered_map(partial(self._convert, parsed, Store()), columns)
        problems = [problem for problem in tracked(results, len(columns), "Converting") if problem]
        if check_rows:
            for file in self._files:
                _refuse_stray_rows(file, parsed, self._wanted)
        if problems:
            raise DataError(problems[0])
        self.file_rows.starts = [parsed.starts[file.pieces.start] for file in self._files]
        for name in self._wanted:
            if name in columns and is_named_as_date(name):
                parts = (part.to_numpy(zero_copy_only=False) for part in parsed.values[name])
                if (example := serial_number_in(parts)) is not None:
                    self._serial_dates[name] = example
        self._values |= parsed.values
        self._starts = parsed.starts

    def _convert(self, parsed: _ParsedColumns, store: Store, name: str) -> str | None:
        """Replace a column's cells by their values, or say why not."""
        try:
            parsed.values[name] = converted(parsed.values[name], self._decimal, store)
        except CellError as error:
            for file in self._files:
                for at in file.pieces:
                    if (row := row_of(error, parsed.values[name][at])) >= 0:
                        return cell_problem(error, name, _line(file, parsed.lines[at][row].as_py()))
            raise
        return None


def _as_column(values: pa.Array, name: str) -> Column:
    """The column for a spooled piece. Text is coded only to save room in the temporary file."""
    return from_arrow(values, name, pa.field(name, pa.string()) if pa.types.is_dictionary(values.type) else None)


def _inspect(stamp: Stamp, wanted: Sequence[str], keep_row_names: bool) -> _TextFile:
    """A file's layout and the positions of its columns.

    Unnamed columns are judged by the first rows, as the whole file would judge them.
    """
    source = stamp.source
    layout = find_layout(source, wanted)
    positions = {c.name: c.position for c in select(layout.names, Request(tuple(wanted), True), source.name)}
    if unnamed := [name for name, position in positions.items() if not layout.names[position]]:
        with closing(batches(source, layout)) as reader:  # type: ignore[type-var]
            first = next(reader, None)
        for name in unnamed if first else ():
            cells = first.columns[positions[name]]  # type: ignore[union-attr]
            names_rows = positions[name] == 0 and pc.count_distinct(cells).as_py() == len(cells)
            if names_rows or cells.null_count == len(cells):
                del positions[name]
            if names_rows and keep_row_names:
                positions[ROW_NAMES] = 0
    return _TextFile(stamp, layout, positions)


def _common_decimal(files: Sequence[_TextFile]) -> str | None:
    """The decimal mark that all files show. If they differ, each column's own cells must show it."""
    marks = {file.layout.decimal: file for file in reversed(files) if file.layout.decimal}
    if len({file.layout.separator for file in marks.values()}) > 1:
        raise DataError(
            f"{marks[','].stamp.source.name} writes a decimal comma and {marks['.'].stamp.source.name} a point. "
            "Save the files alike, or narrow the pattern."
        )
    return next(iter(marks)) if len(marks) == 1 else None


def _spool(file: _TextFile, parsed: _ParsedColumns, wanted: Sequence[str]) -> Iterator[None]:
    """Add the file's cells to `parsed`, pausing after each piece."""
    first = len(parsed.lines)
    reader = batches(file.stamp.source, file.layout, BLOCK_CHARACTERS)
    for batch in reader:
        if len(parsed.lines) == first:
            required = [file.positions[name] for name in wanted]
            stray_rows.refuse_units_row(batch, required, partial(_line_in_batch, file, batch))
        group = [batch, *islice(reader, min(BLOCKS_IN_A_PIECE - 1, PIECE_ROWS // len(batch.lines)))]
        for name, spool in parsed.values.items():
            spool.append(
                pa.concat_arrays([chunk for each in group for chunk in each.columns[file.positions[name]].chunks])
            )
        starts = np.cumsum([0, *(len(each.lines) for each in group)])
        parsed.lines.append(pa.array(np.concatenate([_line_numbers(each) for each in group])))
        labelled = [start + stray_rows.total_labels(each) for start, each in zip(starts, group, strict=False)]
        parsed.labelled.append(pa.array(np.concatenate(labelled)))
        parsed.starts.append(parsed.starts[-1] + int(starts[-1]))
        file.last = stray_rows.ending(group[-1])
        yield
    file.pieces = range(first, len(parsed.lines))
    file.stamp.verify()


def _refuse_stray_rows(file: _TextFile, parsed: _ParsedColumns, wanted: Sequence[str]) -> None:
    """Refuse a totals row or a closing note in one file, as reading it whole would."""
    if file.last is None:
        return
    first = parsed.starts[file.pieces.start]
    starts = np.array(parsed.starts)

    def place(row: int) -> str:
        at = int(np.searchsorted(starts, first + row, "right")) - 1
        return _line(file, parsed.lines[at][first + row - starts[at]].as_py())

    totals = stray_rows.TotalsDetector()
    for at in file.pieces:
        columns = {name: parsed.values[name][at] for name in wanted}
        numbers = {
            n: c.to_numpy(zero_copy_only=False) for n, c in columns.items() if c.type in (pa.int64(), pa.float64())
        }
        totals.add(numbers, np.asarray(parsed.labelled[at]), starts[at + 1] - starts[at])
    totals.refuse(file.last.row(-1), place)
    stray_rows.refuse_note(file.last, [file.positions[name] for name in wanted], _line_in_batch(file, file.last, -1))


def _line_numbers(batch: CellBatch) -> np.ndarray:
    lines = batch.lines
    return np.arange(lines.start, lines.stop) if isinstance(lines, range) else lines


def _line_in_batch(file: _TextFile, batch: CellBatch, row: int) -> str:
    return _line(file, batch.lines[row])


def _line(file: _TextFile, number: int) -> str:
    return f"{file.stamp.source.name}, line {number}"
