"""Parsing a text file of known layout, a block of lines at a time."""

import io
import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from countfit.data.files.assembly import assemble
from countfit.data.files.cells import MISSING, CellBatch
from countfit.data.files.decoding import guesses, open_text
from countfit.data.files.header import extent
from countfit.data.files.layout import TextLayout, find_layout, read_line
from countfit.data.files.names import Request
from countfit.data.files.source import Source
from countfit.data.files.splitting import SPACES, OpenQuoteError, cut, records
from countfit.errors import DataError, counted, listing
from countfit.numerics.threads import thread_count

BLOCK_CHARACTERS = 2**21

_Parsed = tuple[CellBatch, int]
"""A block's rows, with its lines numbered from 0, and how many lines it took."""


def read_text(source: Source, request: Request) -> pd.DataFrame:
    """The requested columns of a delimited or space-aligned file."""
    layout = find_layout(source, request.wanted)
    rows = partial(batches, source.anchored(), layout)
    return assemble(rows, layout.names, request, layout.decimal, source.name, "line", guesses(source, layout.encoding))


def batches(source: Source, layout: TextLayout, block_characters: int = BLOCK_CHARACTERS) -> Iterator[CellBatch]:
    """Every row below the header that isn't empty, as text cells. Holds only a few blocks at a time."""
    threads = thread_count()
    with open_text(source, layout.encoding) as text, ThreadPoolExecutor(threads) as pool:
        for _ in range(layout.skip):
            read_line(text, source.name)

        def parsed_ahead() -> Iterator[tuple[str, Callable[[], _Parsed | None]]]:
            """Each block of text, with a call that gives its parse. Threads work a few blocks ahead."""
            waiting: deque[tuple[str, Callable[[], _Parsed | None]]] = deque()
            while block := text.read(block_characters):
                block += read_line(text, source.name)
                parse = partial(_parse_regular, block, layout)
                # The first block is parsed here, so that a small file starts no thread.
                waiting.append((block, pool.submit(parse).result if waiting else parse))
                if len(waiting) > 2 * threads:
                    yield waiting.popleft()
            yield from waiting

        blocks = parsed_ahead()
        line = layout.skip + 1
        for block, regular in blocks:
            following = (later for later, _ in blocks)
            batch, line_count = regular() or _parse_any(block, following, layout, line, source)
            if len(batch.lines):
                yield batch.starting_at(line)
            line += line_count


def _parse_regular(block: str, layout: TextLayout) -> _Parsed | None:
    """A block parsed by pyarrow, if each of its lines is one row of the usual width; otherwise None."""
    separator = layout.separator
    if separator == SPACES or not separator.isascii():
        return None
    data = (block if block.endswith("\n") else block + "\n").encode()
    names = [str(position) for position in range(len(layout.names))]
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=MISSING,
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    rows = table.num_rows
    if '"' in block:
        if any(_quoted_after_space(column) for column in table.columns):
            return None
        ends_in_open_quote = not rows or (table.columns[-1][-1].as_py() or "").endswith("\n")
        if ends_in_open_quote or rows != np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")):
            return None
    batch = CellBatch(table.columns, range(rows))
    return _without_empty_rows(batch, block, separator), rows


def _quoted_after_space(column: pa.ChunkedArray) -> bool:
    """Whether a cell has a space before its quote. pyarrow takes the quotes in `1, "a"` for part of the text."""
    return pc.any(pc.starts_with(column, ' "'), min_count=0).as_py()


def _without_empty_rows(batch: CellBatch, block: str, separator: str) -> CellBatch:
    """The batch without the rows whose lines have only separators, quotes and spaces."""
    blank = np.ones(len(batch.lines), dtype=bool)
    for column in batch.columns:
        blank &= np.asarray(pc.fill_null(pc.utf8_is_space(column), True))
        if not blank.any():
            return batch
    # A row of NAs is null throughout as well, but it is a row.
    lines = block.split("\n")
    empty = re.compile(rf'[\s"{re.escape(separator)}]*')
    keep = np.ones(len(batch.lines), dtype=bool)
    keep[[at for at in np.flatnonzero(blank) if empty.fullmatch(lines[at])]] = False
    return batch.filter(keep)


def _parse_any(block: str, following: Iterator[str], layout: TextLayout, first_line: int, source: Source) -> _Parsed:
    """A block parsed in Python. A quoted cell that runs past it draws in the `following` blocks."""
    lines = io.StringIO(block).readlines()

    def all_lines() -> Iterator[str]:
        yield from lines
        for later in following:
            start = len(lines)
            lines.extend(io.StringIO(later))
            yield from lines[start:]

    width = len(layout.names)
    named = extent(layout.names)
    rows = []
    numbers = []
    try:
        for first, last, cells in records(all_lines(), layout.separator):
            if any(map(str.strip, cells)):
                if layout.spans:
                    cells = cut(lines[first], layout.spans) or cells
                if len(cells) != width:
                    if len(cells) < named or (len(cells) > width and extent(cells) > named):
                        raise _ragged(f"{source.name}, line {first_line + first}", cells, named)
                    cells = (cells + [""] * width)[:width]
                rows.append(cells)
                numbers.append(first)
            if last + 1 >= len(lines):
                break
    except OpenQuoteError as error:
        raise DataError(
            f"{source.name}, line {first_line + error.line} opens a quote that isn't closed, or has a cell "
            'of over 131,072 characters. Close the quote, and write a quote inside a quoted cell as "".'
        ) from error
    columns = [
        pa.chunked_array([[None if cell in MISSING else cell for cell in column]], pa.string())
        for column in zip(*rows, strict=True)
    ]
    return CellBatch(columns, np.array(numbers, dtype=np.int64)), len(lines)


def _ragged(place: str, cells: list[str], expected: int) -> DataError:
    """The error for a row with too few or too many cells."""
    remedy = (
        "If it is a note or a totals row, delete it; if it is cut short, complete it, with NA where missing."
        if len(cells) < expected
        else "Put quotes around cells that contain the separator, and remove thousands separators and notes."
    )
    return DataError(
        f"{place} has {counted(len(cells), 'cell')} ({listing(map(repr, cells))}) "
        f"where the header has {expected}. {remedy}"
    )
