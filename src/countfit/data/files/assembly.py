"""Conversion of batches of text cells into a checked DataFrame."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from countfit.data.details import FileDetails
from countfit.data.files import stray_rows
from countfit.data.files.cells import CellBatch, CellError, trimmed
from countfit.data.files.frames import to_array, to_frame
from countfit.data.files.names import Request, Selected, select
from countfit.data.files.numerals import spelled_twice, standardized
from countfit.data.files.serial_dates import is_named_as_date, serial_number_in
from countfit.data.files.values import read_column
from countfit.errors import DataError, listing
from countfit.numerics.threads import ordered_map

_ROWS_WORTH_THREADS = 50_000


@dataclass
class _KeptColumns:
    """The kept columns of all batches, and what is needed to say where a row came from."""

    origin: str
    chunks: dict[int, list[pa.Array]]
    lines: list[range | NDArray[np.int64]] = field(default_factory=list)
    labelled: list[NDArray[np.intp]] = field(default_factory=list)
    rows: int = 0

    def add(self, batch: CellBatch) -> None:
        """Append a batch's cells in the kept columns, its line numbers, and its rows labelled as totals."""
        for position, chunks in self.chunks.items():
            chunks.extend(batch.columns[position].chunks)
        self.lines.append(batch.lines)
        self.labelled.append(self.rows + stray_rows.total_labels(batch))
        self.rows += len(batch.lines)

    def place(self, row: int) -> str:
        """Where a row is in the file, such as "visits.csv, line 7"."""
        for lines in self.lines:
            if row < len(lines):
                break
            row -= len(lines)
        return f"{self.origin} {lines[row]}"


def assemble(
    batches: Callable[[], Iterable[CellBatch]],
    header: Sequence[str],
    request: Request,
    decimal: str | None,
    file: str,
    unit: str,
    guesses: Mapping[str, str],
) -> pd.DataFrame:
    """The DataFrame of the requested columns, once rows of units, totals and notes have been ruled out.

    `unit` is what the batches' line numbers count: "line" or "row". `guesses` are as in `FileDetails`.
    """
    selected = select(header, request, file)
    required = [column.position for column in selected if column.required]
    has_row_names = len(header) > 1 and not header[0]
    if has_row_names and not request.everything:
        selected.append(Selected(0, "", False))
    kept = _KeptColumns(f"{file}, {unit}", {column.position: [] for column in selected})
    for batch in batches():
        kept.add(batch)
        if len(kept.lines) == 1:
            stray_rows.refuse_units_row(batch, required, kept.place)
    if not kept.rows:
        raise DataError(f"{file} has a header ({listing(filter(None, header))}) but no rows below it.")

    problems: dict[str, str] = {}
    decimals: dict[str, int] = {}
    arrays = _convert_all(selected, kept, decimal, problems, decimals)

    @cache
    def two_spellings(name: str) -> tuple[str, str] | None:
        return spelled_twice(each.columns[decimals[name]] for each in batches()) if name in decimals else None

    used = [column.name for column in selected if column.required]
    numbers = {name: arrays[name] for name in used if arrays[name].dtype in (np.int64, np.float64)}
    totals = stray_rows.TotalsDetector()
    totals.add(numbers, np.concatenate(kept.labelled), kept.rows)
    totals.refuse(batch.row(-1), kept.place)
    stray_rows.refuse_note(batch, required, kept.place(kept.rows - 1))
    for name in used:
        if name in problems:
            raise DataError(problems[name])

    serial_dates = {}
    for name in filter(is_named_as_date, numbers):
        if (example := serial_number_in([numbers[name]])) is not None:
            serial_dates[name] = example

    row_names = None
    for column in selected:
        if not header[column.position]:
            values = pd.Series(arrays[column.name])
            if column.position == 0 and values.is_unique and not values.hasnans:
                row_names = pd.Index(values.array)
            if not column.name or values.isna().all() or (column.position == 0 and row_names is not None):
                del arrays[column.name]
    ordered_problems = {name: problems[name] for name in arrays if name in problems}
    details = FileDetails(guesses, two_spellings, serial_dates)
    frame = to_frame(arrays, kept.rows, header, ordered_problems, details)
    if row_names is not None:
        frame.index = row_names
    return frame


def row_of(error: CellError, cells: pa.Array) -> int:
    """The first row with the cell at fault, or -1."""
    row = pc.index(trimmed(cells), error.cell).as_py()
    return int(row if row >= 0 else pc.index(standardized(cells), error.cell).as_py())


def cell_problem(error: CellError, column: str, place: str) -> str:
    return f"{place}: {listing([repr(error.cell)])} in column {column!r} {error.cause}"


def _convert_all(
    selected: Sequence[Selected],
    kept: _KeptColumns,
    decimal: str | None,
    problems: dict[str, str],
    decimals: dict[str, int],
) -> dict[str, Any]:
    """The values of each selected column, by its name.

    A column that can't be read stays text, and its message is added to `problems`.

    The position of each column of decimal numbers is added to `decimals`.
    """

    def convert(column: Selected) -> Any:
        """One column's values. Its cells are released, to save memory."""
        cells = pa.chunked_array(kept.chunks.pop(column.position), pa.string())
        try:
            values = read_column(cells, decimal)[1]
        except CellError as error:
            values = trimmed(cells)
            problems[column.name] = cell_problem(error, column.name, kept.place(row_of(error, cells)))
        del cells
        if values.type == pa.float64():
            decimals[column.name] = column.position
        return to_array(values)

    names = [column.name for column in selected]
    mapped = map(convert, selected) if kept.rows < _ROWS_WORTH_THREADS else ordered_map(convert, selected)
    return dict(zip(names, mapped, strict=True))
