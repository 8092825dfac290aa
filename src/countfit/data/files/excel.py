"""Excel workbooks: choose the sheet, and read its cells as text so that they get a text file's checks."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.files import header as headers
from countfit.data.files.assembly import assemble
from countfit.data.files.cells import CellBatch, matching, trimmed
from countfit.data.files.names import Request, folded, tidy_name
from countfit.data.files.source import Source
from countfit.errors import DataError, OptionError, listing, suggestion
from countfit.extras import require

MOST_EMPTY_CELLS = 50_000_000
# More than a year is a date, and not a time in a format such as h:mm.
LONGEST_TIME_IN_DAYS = 366

_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?"}
_EARLY_MOMENT = r"1(?:8\d|9[0-4])\d-\d\d-\d\d \d\d:.*"
_DAY_ZERO = r"^1899-12-3[01] 00:00:00$"
_CELL_REFERENCE = re.compile(rb"""\sr=["']([A-Za-z]+)(\d+)["'][^<>/]*>""")


@dataclass(frozen=True)
class _Sheet:
    """A sheet's rows that aren't empty, the first of them as lists, and the header's place among those."""

    name: str
    cells: CellBatch
    sample: list[list[str]]
    header: int


def read_workbook(source: Source, request: Request, sheet: str | int | None) -> pd.DataFrame:
    """The requested columns of a workbook's table."""
    fastexcel = require("fastexcel", "excel", "Reading Excel files")
    content = source.read()
    try:
        if content.startswith(b"PK"):
            _check_size(content, source)
        book = fastexcel.read_excel(content)
        chosen = _choose_sheet(book, sheet, request.wanted, source.name)
        body = _exact_body(book, chosen)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise source.damaged("an Excel workbook without a password", error) from error
    file = f"{source.name}, sheet {chosen.name!r}"
    names = chosen.sample[chosen.header]
    headers.require_names(names, request.wanted, f"{file}, row {chosen.cells.lines[chosen.header]}")
    batches = [body] if len(body.lines) else []
    return assemble(batches.copy, [tidy_name(name) for name in names], request, None, file, "row", {})


def _choose_sheet(book: Any, sheet: str | int | None, wanted: Sequence[str], file: str) -> _Sheet:
    """The named sheet, or else the one with most of the wanted columns. A tie is an error.

    A visible sheet ranks above a hidden one, and a table above mere text.
    """
    names = book.sheet_names if sheet is None else [_sheet_name(book.sheet_names, sheet, file)]
    best: list[str] = []
    chosen = None
    best_merit = (-1, False, False)
    for name in names:
        loaded = _load(book, name, "string")
        if (found := _find_table(loaded, wanted)) is None:
            continue
        row = found.sample[found.header]
        body = found.sample[found.header + 1 :]
        is_table = sum(map(bool, row)) > 1 and any(headers.is_value(c) for cells in body for c in cells)
        merit = (headers.count_matches(row, wanted), loaded.visible == "visible", is_table)
        if merit > best_merit:
            chosen = found
            best_merit = merit
            best = []
        if merit == best_merit:
            best.append(name)
    if chosen is None:
        raise DataError(f"{file} has nothing in {listing(map(repr, names))}. Name a sheet that has data.")
    if len(best) > 1 and (best_merit[0] or not wanted):
        raise DataError(f"{file} has the data in several sheets: {listing(map(repr, best))}. Name one with `sheet`.")
    return chosen


def _sheet_name(names: list[str], sheet: str | int, file: str) -> str:
    """The name of the sheet that is given by its position, or by its name in any letter case."""
    if not isinstance(sheet, str) and 0 <= sheet < len(names):
        return names[sheet]
    for name in sorted(names, key=lambda name: name != sheet):
        if folded(name) == folded(str(sheet)):
            return name
    raise OptionError(f"{file} has no sheet {sheet!r}. {suggestion(str(sheet), names)}")


def _load(book: Any, name: str, dtype: str) -> Any:
    # skip_rows=0 keeps empty rows at the top, so that row numbers are the sheet's.
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _find_table(loaded: Any, wanted: Sequence[str]) -> _Sheet | None:
    """A sheet's cells as text, with its header located; None if the sheet is empty."""
    if not loaded.width or not loaded.height:
        return None
    table, errors = loaded.to_arrow_with_errors()
    columns = [column.cast(pa.string()) for column in table.columns]
    spelled: dict[int, list[str | None]] = {}
    for error in errors.errors if errors else ():
        row, position = error.offset_position
        if position not in spelled:
            spelled[position] = columns[position].to_pylist()
        spelled[position][row] = _spelled(error.detail)
    for position, column in spelled.items():
        columns[position] = pa.array(column, pa.string())
    filled = reduce(pc.or_, (pc.fill_null(pc.match_substring_regex(c, r"\S"), False) for c in columns))
    cells = CellBatch([pa.chunked_array([column]) for column in columns], range(1, table.num_rows + 1))
    cells = cells.filter(filled.to_numpy(zero_copy_only=False))
    first = [column[: headers.SAMPLE_ROWS].to_pylist() for column in cells.columns]
    sample = [[(cell or "").strip() for cell in row] for row in zip(*first, strict=True)]
    return _Sheet(loaded.name, cells, sample, headers.find_header(sample, wanted)) if sample else None


def _spelled(detail: str) -> str:
    """The text of a cell that fastexcel gives only a message for: an error, or an OpenDocument duration."""
    if duration := re.search(r'DurationIso\("(-?)PT(\d+)H(\d+)M([\d.]+)S"\)', detail):
        hours, minutes, seconds = map(float, duration.groups()[1:])
        return f"{duration[1]}{(hours + minutes / 60 + seconds / 3600) / 24:.17f}"
    kind = re.search(r"Error\((\w+)\)", detail)
    name = kind[1] if kind else "Value"
    return _ERRORS.get(name, f"#{name.upper()}!")


def _exact_body(book: Any, sheet: _Sheet) -> CellBatch:
    """The rows below the header, with stored numbers in full: as text, fastexcel keeps nine decimals."""
    body = sheet.cells.filter(np.arange(len(sheet.cells.lines)) > sheet.header)
    rows = pa.array(np.asarray(body.lines) - 1)
    floats = _load(book, sheet.name, "float").to_arrow().take(rows)
    # Read as truth values, text cells are null, which tells the number 7 from the text 007.
    truths = _load(book, sheet.name, "boolean").to_arrow().take(rows)
    durations = _durations(book, sheet.name, body, rows)
    columns = []
    for at, (text, number, truth) in enumerate(zip(body.columns, floats.columns, truths.columns, strict=True)):
        is_number = pc.and_(truth.is_valid(), pc.fill_null(matching(text, r"-?[\d.]+"), False))
        if at in durations:
            is_number = pc.or_(is_number, durations[at].is_valid())
            number = pc.coalesce(number, durations[at])
        exact = number.cast(pa.string())
        exact = pc.if_else(matching(text, r"-?[1-9]\d{9,14}"), text, exact)  # Arrow would give an exponent
        if 2 * pc.sum(is_number, min_count=0).as_py() > len(text) - trimmed(text).null_count:
            # A fourth decimal shows that the point in 1.234 separates no thousands.
            exact = pc.replace_substring_regex(exact, r"(\.\d{3})$", r"\10")
        cells = pc.if_else(is_number, exact, text)
        # Day 0 among dates stands for none. Spelled as Excel shows it, it is refused like any other invalid date.
        columns.append(pc.replace_substring_regex(cells, _DAY_ZERO, "1900-01-00 00:00:00"))
    return CellBatch(columns, body.lines)


def _durations(book: Any, name: str, body: CellBatch, rows: pa.Array) -> dict[int, pa.ChunkedArray]:
    """The numbers of days, by column, where cells hold a length of time or a time of day.

    As text, fastexcel makes dates of them.
    """
    # Such cells count from 1900 or 1904, so later dates are spared another reading of the sheet.
    firsts = {at: pc.index(matching(text, _EARLY_MOMENT), True).as_py() for at, text in enumerate(body.columns)}
    early = {at: rows[first].as_py() for at, first in firsts.items() if first >= 0}
    if not early:
        return {}
    loaded = _load(book, name, "duration")
    spans = loaded.to_arrow().take(rows)
    found = {}
    for at, row in early.items():
        days = pc.divide(spans[at].cast(pa.duration("ms")).cast(pa.int64()), 86_400_000.0)
        column = loaded.selected_columns[at].absolute_index
        cell = book.load_sheet(name, header_row=None, skip_rows=row, n_rows=1, use_columns=[column])
        # The format [h]:mm says that it is a duration. h:mm doesn't, but no date is below 1.
        if cell.selected_columns[0].dtype == "duration" or _are_times_of_day(days):
            found[at] = days
    return found


def _are_times_of_day(days: pa.ChunkedArray) -> bool:
    """Whether these numbers of days are times of day rather than dates.

    Dates with a zero for "none" among them are not, however many zeros there are.
    """
    return bool(pc.any(pc.less(days, 1)).as_py() and pc.max(days).as_py() < LONGEST_TIME_IN_DAYS)


def _check_size(content: bytes, source: Source) -> None:
    """Refuse a zip archive that is no workbook, unpacks too large, or has a vast and nearly empty sheet.

    fastexcel allocates the whole rectangle of a sheet, and ends the process if it can't.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        if not any(re.search(r"(?i)workbook[^/]*\.(xml|bin)$|^content\.xml$", member.filename) for member in members):
            raise DataError(f"{source.name} is a zip archive but not a workbook. Unpack it, or save as CSV.")
        source.check_unpacked_size(sum(member.file_size for member in members))
        for member in members:
            if not member.filename.endswith(".xml"):
                continue
            width = 0
            height = 0
            count = 0
            with archive.open(member) as stream:
                tail = b""
                while block := stream.read(2**22):
                    found = _CELL_REFERENCE.findall(tail + block)
                    tail = block[-200:]
                    if found:
                        letters, numbers = map(set, zip(*found, strict=True))
                        width = max(width, *map(_column_number, letters))
                        height = max(height, *(int(number[:12]) for number in numbers))
                        count += len(found)
            if width * height - count > MOST_EMPTY_CELLS:
                raise DataError(
                    f"{source.name} has a sheet of {height:,} rows and {width:,} columns that is nearly "
                    f"empty; the limit is {MOST_EMPTY_CELLS:,} empty cells. Delete those far from the table."
                )


def _column_number(letters: bytes) -> int:
    """The number of a sheet's column from its letters: A is 1, and AA is 27."""
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters[:8].upper(), 0)
