"""Cells that have been split but not yet converted: what text files and sheets have in common."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MISSING = ("", "NA", ".")
_MISSING = pc.SetLookupOptions(pa.array(MISSING))
# These are missing among numbers, dates and truth values. Among words they are words, as "n/a" may be an answer.
_MISSING_MARKS = pc.SetLookupOptions(pa.array(["n/a", "n.a.", "n.a", "na", "nan", "nat", "null", "<na>", "\\n"]))
_NULL = pa.scalar(None, pa.string())
# Arrow compiles a pattern anew for every call, so Python's `re` rules out what it can among this many cells.
FEW_CELLS = 50

Place = Callable[[int], str]
"""Says where a row is, such as "visits.csv, line 7"."""


@dataclass(frozen=True)
class CellBatch:
    """Rows of text cells, null where missing, with each row's line number counted from 1."""

    columns: list[pa.ChunkedArray]
    lines: range | NDArray[np.int64]

    def row(self, at: int) -> list[str]:
        """The cells of one row, trimmed, with "" where one is missing."""
        return [(column[at].as_py() or "").strip() for column in self.columns]

    def starting_at(self, line: int) -> "CellBatch":
        """The same rows, with `line` added to each line number."""
        lines = self.lines
        moved = range(line + lines.start, line + lines.stop) if isinstance(lines, range) else line + lines
        return CellBatch(self.columns, moved)

    def filter(self, keep: NDArray[np.bool_]) -> "CellBatch":
        mask = pa.array(keep)
        return CellBatch([column.filter(mask) for column in self.columns], np.asarray(self.lines)[keep])


def trimmed(cells: pa.Array) -> pa.Array:
    """Cells without surrounding spaces, null where missing."""
    cells = pc.utf8_trim(cells, " \t\r\n\0\u00a0\u2009\u202f\u3000\u200b\ufeff")
    return pc.if_else(pc.is_in(cells, options=_MISSING), _NULL, cells)


def without_missing_marks(words: pa.Array) -> pa.Array:
    """Trimmed cells, null where they say that a number or a date is missing."""
    return pc.if_else(pc.is_in(pc.ascii_lower(words), options=_MISSING_MARKS), _NULL, words)


def matching(cells: pa.Array, pattern: str) -> pa.Array:
    """A mask of the cells that match the whole pattern."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    """The cells that match the whole pattern."""
    if len(cells) <= FEW_CELLS and not any(_first_tried(cells, pattern)):
        return cells[:0]
    return cells.filter(matching(cells, pattern))


def first_match(cells: pa.Array, pattern: str) -> str | None:
    """The first cell that matches the whole pattern, if any does."""
    found = matches(cells, pattern)
    return found[0].as_py() if len(found) else None


def all_match(cells: pa.Array, pattern: str) -> bool:
    """Whether every cell that isn't null matches the whole pattern."""
    return all(_first_tried(cells, pattern)) and pc.all(matching(cells, pattern), min_count=0).as_py()


def _first_tried(cells: pa.Array, pattern: str) -> Iterator[bool]:
    """Whether each of the first few cells matches, by Python's `re`.

    A long cell counts as a match, and is left to Arrow, which never backtracks.
    """
    fits = re.compile(pattern).fullmatch
    return (len(cell) > 100 or bool(fits(cell)) for cell in cells[:FEW_CELLS].to_pylist() if cell is not None)


class CellError(Exception):
    """A cell that can't be read with certainty. `cause` continues the sentence "'cell' in column 'x' ..."."""

    def __init__(self, cell: str, cause: str) -> None:
        super().__init__(f"{cell!r} {cause}")
        self.cell = cell
        self.cause = cause
