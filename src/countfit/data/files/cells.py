"""Cells that have been split but not yet converted: what text files and sheets have in common."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MISSING = ("", "NA", ".")

Place = Callable[[int], str]
"""Says where a row is, such as "visits.csv, line 7"."""


@dataclass(frozen=True)
class Batch:
    """Rows of text cells, null where missing, with each row's line number counted from 1."""

    columns: list[pa.ChunkedArray]
    lines: range | NDArray[np.int64]

    def row(self, at: int) -> list[str]:
        return [(column[at].as_py() or "").strip() for column in self.columns]

    def starting_at(self, line: int) -> "Batch":
        lines = self.lines
        moved = range(line + lines.start, line + lines.stop) if isinstance(lines, range) else line + lines
        return Batch(self.columns, moved)

    def filter(self, keep: NDArray[np.bool_]) -> "Batch":
        mask = pa.array(keep)
        return Batch([column.filter(mask) for column in self.columns], np.asarray(self.lines)[keep])


def trimmed(cells: pa.Array) -> pa.Array:
    """Cells without surrounding spaces, null where missing."""
    cells = pc.utf8_trim(cells, " \t\r\n\0\u00a0\u2009\u202f\u3000\u200b\ufeff")
    return pc.if_else(pc.is_in(cells, pa.array(MISSING)), pa.scalar(None, cells.type), cells)


def matching(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def all_match(cells: pa.Array, pattern: str) -> bool:
    # Most columns that fail do so at once, and the first few cells spare a scan of the rest.
    return all(pc.all(matching(part, pattern), min_count=0).as_py() for part in (cells[:20], cells))


def first_match(cells: pa.Array, pattern: str) -> str | None:
    found = cells.filter(matching(cells, pattern))
    return found[0].as_py() if len(found) else None


class CellError(Exception):
    """A cell that can't be read with certainty. `cause` continues the sentence "'cell' in column 'x' ..."."""

    def __init__(self, cell: str, cause: str) -> None:
        super().__init__(f"{cell!r} {cause}")
        self.cell, self.cause = cell, cause
