"""Rows that have a table's shape but aren't observations: units, totals and notes."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from countfit.data.files.cells import CellBatch, Place, matches
from countfit.data.files.header import is_value
from countfit.errors import DataError, listing

_TOTAL = r"(?:grand |sub-? ?)?totals?|totaal|totale|totalt|sum|summe|summa|gesamt|insgesamt|i alt|合計|合计|итого"
_SUMMARY = rf"(?i)\s*(?:{_TOTAL}|mean|average)\s*:?\s*"
_ANY_TOTAL = rf"(?i)\s*(?:(?:.* )?(?:{_TOTAL})(?:[ :].*)?|all(?: .*)?|both(?: .*)?|overall|mean|average)\s*"
_STRAY_VALUE = re.compile(r"[<>≤≥~#]|[-+]?\d+(?![\d/ ])|(?:n/?a|n\.a\.|nd|nan|null|-?inf\w*)$", re.IGNORECASE)
# A row that is labelled as a total may have been rounded for display.
_LABELLED_TOTAL_TOLERANCE = 1e-6
# Without a label the sum is the only evidence, so it must match to within the rounding of floats.
_UNLABELLED_TOTAL_TOLERANCE = 1e-9
# Smaller sums, and sums of fewer rows, often equal a cell by chance.
_SMALLEST_TOTAL = 10
_FEWEST_TERMS = 3
# Further labelled rows count as plain ones, which bounds the memory.
_MOST_LABELLED = 200_000


def refuse_units_row(first: CellBatch, required: Sequence[int], place: Place) -> None:
    """Refuse a first row of words above columns that are otherwise numbers."""
    row = first.row(0)
    if any(map(is_value, row)):
        return
    for position in required:
        cell = row[position]
        if cell and not _STRAY_VALUE.match(cell) and _all_values(first.columns[position][1:50]):
            raise DataError(
                f"{place(0)} looks like a row of units or a second header ({_shown(row)}), not data. "
                "Delete it, or write NA for the values that are missing."
            )


def refuse_note(last: CellBatch, required: Sequence[int], place: str) -> None:
    """Refuse a last row that has only words, below a column that is otherwise numbers or dates."""
    row = last.row(-1)
    filled = [position for position, cell in enumerate(row) if cell]
    if len(row) > 1 and len(filled) == 1 and filled[0] in required:
        cell = row[filled[0]]
        if not is_value(cell) and not _STRAY_VALUE.match(cell) and _all_values(last.columns[filled[0]][:-1][:3]):
            raise DataError(f"{place} looks like a note under the table ({_shown(row)}), not data. Delete it.")


def total_labels(batch: CellBatch) -> NDArray[np.intp]:
    """The rows in which the first column, or one of words, says "Total" or the like."""
    rows = [np.empty(0, dtype=np.intp)]
    for position, (cell, column) in enumerate(zip(batch.row(0), batch.columns, strict=True)):
        if is_value(cell) and (position > 0 or (pc.max(column).as_py() or "") < "A"):
            continue
        labels = matches(pc.unique(column), _ANY_TOTAL)
        if len(labels):
            rows.append(np.flatnonzero(pc.is_in(column, labels)))
    return np.unique(np.concatenate(rows))


def ending(batch: CellBatch) -> CellBatch:
    """The few rows of a last batch that the checks look at: the first three and the last."""
    keep = np.arange(len(batch.lines)) < 3
    keep[-1] = True
    return batch.filter(keep)


class TotalsDetector:
    """The sums by which totals rows are recognised, gathered from one run of rows after another."""

    def __init__(self) -> None:
        self.rows = 0
        self.labelled: NDArray[np.intp] = np.empty(0, dtype=np.intp)
        self.columns: dict[str, _Sums] = defaultdict(_Sums)

    def add(self, numbers: Mapping[str, NDArray[np.float64]], labelled: NDArray[np.intp], rows: int) -> None:
        """Take in the numeric columns of the next `rows` rows.

        `labelled` are those of these rows that `total_labels` found.
        """
        labelled = labelled[: _MOST_LABELLED - len(self.labelled)]
        for name, values in numbers.items():
            self.columns[name].add(values, labelled)
        self.labelled = np.append(self.labelled, self.rows + labelled)
        self.rows += rows

    def refuse(self, last_row: Sequence[str], place: Place) -> None:
        """Raise if one of the rows is a totals row.

        "Total" can be a level, and a row can equal the sum above it by chance, so neither is enough.
        """

        def refusal(row: int, evidence: str) -> DataError:
            return DataError(f"{place(row)} looks like a totals row: {evidence}. Delete the rows of totals.")

        last = self.rows - 1
        labelled = self.labelled
        label = next((cell for cell in last_row if re.fullmatch(_SUMMARY, cell)), None)
        if label and len(labelled) <= 1 and self.rows > 5:
            raise refusal(last, f"it is the last row, and the only one labelled {label!r}")
        adds_last = bool(label) and last not in labelled[-1:]
        labelled = np.append(labelled, last) if adds_last else labelled
        for name, column in self.columns.items():
            if len(labelled) and (at := column.labelled_total(adds_last)) is not None:
                raise refusal(labelled[at], f"its {name!r} is the sum of other rows")
        summed = [name for name, column in self.columns.items() if column.ends_in_sum()]
        others_blank = all(name in summed or np.isnan(column.last) for name, column in self.columns.items())
        if summed and (len(summed) > 1 or not last_row[0] or (others_blank and self.rows > 10)):
            raise refusal(last, f"its {summed[0]!r} is the sum of the rows above")


class _Sums:
    """The running sums of one column.

    It has each labelled row's amount, and for each run of rows between those the sum and the number of terms.
    """

    def __init__(self) -> None:
        self.claimed: list[NDArray[np.float64]] = []
        self.runs: list[NDArray[np.float64]] = []
        self.open_run = np.zeros(2)
        self.first: NDArray[np.float64] = np.empty(0)
        self.last = np.nan

    def add(self, values: NDArray[np.float64], labelled: NDArray[np.intp]) -> None:
        """Take in the next values, of which those at the positions `labelled` are labelled as totals."""
        self.first = np.append(self.first, values[: 1000 - len(self.first)])
        self.last = float(values[-1])
        amounts = np.where(np.isfinite(values), values, 0.0)
        self.claimed.append(amounts[labelled])
        amounts[labelled] = 0
        if len(labelled):
            runs = np.array([np.diff(np.cumsum(part)[[*labelled, -1]], prepend=0) for part in (amounts, amounts != 0)])
        else:
            runs = np.array([[amounts.sum()], [np.count_nonzero(amounts)]])
        runs[:, 0] += self.open_run
        self.runs.append(runs[:, :-1])
        self.open_run = runs[:, -1]

    def labelled_total(self, with_last: bool) -> int | None:
        """The first of the labelled rows that sums others, if most of them do. `with_last` counts the last row too."""
        claimed = np.concatenate(self.claimed)
        runs = np.column_stack([*self.runs, self.open_run])
        if with_last:
            amount = self.last if np.isfinite(self.last) else 0.0
            runs[:, -1] -= amount, amount != 0
            claimed = np.append(claimed, amount)
            runs = np.column_stack([runs, [0, 0]])
        sums, terms = runs
        add_up = np.isclose(claimed.sum(), sums.sum(), rtol=_LABELLED_TOTAL_TOLERANCE, atol=0)
        if terms.sum() >= 2 and add_up and sums.sum() >= _SMALLEST_TOTAL:
            return 0
        fits = np.isclose(claimed, sums.sum(), rtol=_LABELLED_TOTAL_TOLERANCE, atol=0) & (terms.sum() >= _FEWEST_TERMS)
        for side in (slice(None, -1), slice(1, None)):
            is_subtotal = np.isclose(claimed, sums[side], rtol=_LABELLED_TOTAL_TOLERANCE, atol=0)
            fits |= is_subtotal & (terms[side] >= 2) & (claimed >= _SMALLEST_TOTAL)
        return int(fits.argmax()) if 2 * fits.sum() > len(fits) else None

    def ends_in_sum(self) -> bool:
        """Whether the last value is the sum of all the others."""
        if not _SMALLEST_TOTAL <= self.last < np.inf or (self.first > self.last).any():
            return False
        claimed = np.concatenate(self.claimed)
        total, terms = np.column_stack([*self.runs, self.open_run, [claimed.sum(), np.count_nonzero(claimed)]]).sum(1)
        return bool(
            terms - 1 > _FEWEST_TERMS and np.isclose(total - self.last, self.last, rtol=_UNLABELLED_TOTAL_TOLERANCE)
        )


def _all_values(cells: pa.ChunkedArray) -> bool:
    filled = [cell for cell in cells.to_pylist() if cell and cell.strip()]
    return bool(filled) and all(map(is_value, filled))


def _shown(row: Sequence[str]) -> str:
    return listing(repr(cell) for cell in row if cell)
