"""Rows that have a table's shape but aren't observations: units, totals and notes."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from countfit.data.files.cells import Batch, Place, matching
from countfit.data.files.header import is_value
from countfit.errors import DataError, listing

_TOTAL = r"(?:grand |sub-? ?)?totals?|totaal|totale|totalt|sum|summe|summa|gesamt|insgesamt|i alt|合計|合计|итого"
_SUMMARY = rf"(?i)\s*(?:{_TOTAL}|mean|average)\s*:?\s*"
_ANY_TOTAL = rf"(?i)\s*(?:(?:.* )?(?:{_TOTAL})(?:[ :].*)?|all(?: .*)?|both(?: .*)?|overall|mean|average)\s*"
_STRAY_VALUE = re.compile(r"[<>≤≥~#]|[-+]?\d+(?![\d/ ])|(?:n/?a|n\.a\.|nd|nan|null|-?inf\w*)$", re.IGNORECASE)
_FEWEST_TERMS = 3


def refuse_units_row(first: Batch, required: Sequence[int], place: Place) -> None:
    """Words in the first row, above columns that are otherwise numbers."""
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


def refuse_note(last: Batch, required: Sequence[int], place: str) -> None:
    """Words alone in the last row, below a column that is otherwise numbers or dates."""
    row = last.row(-1)
    filled = [position for position, cell in enumerate(row) if cell]
    if len(row) > 1 and len(filled) == 1 and filled[0] in required:
        cell = row[filled[0]]
        if not is_value(cell) and not _STRAY_VALUE.match(cell) and _all_values(last.columns[filled[0]][:-1][:3]):
            raise DataError(f"{place} looks like a note under the table ({_shown(row)}), not data. Delete it.")


def total_labels(batch: Batch) -> NDArray[np.intp]:
    """The rows in which the first column, or one of words, says "Total" or the like."""
    rows = [np.empty(0, dtype=np.intp)]
    for position, (cell, column) in enumerate(zip(batch.row(0), batch.columns, strict=True)):
        if is_value(cell) and (position > 0 or (pc.max(column).as_py() or "") < "A"):
            continue
        distinct = pc.unique(column)
        labels = distinct.filter(matching(distinct, _ANY_TOTAL))
        if len(labels):
            rows.append(np.flatnonzero(pc.is_in(column, labels)))
    return np.unique(np.concatenate(rows))


def refuse_totals(
    numbers: Mapping[str, NDArray[np.float64]],
    labelled: NDArray[np.intp],
    last_row: Sequence[str],
    rows: int,
    place: Place,
) -> None:
    """ "Total" can be a level, and a row can equal the sum above it by chance, so neither is enough."""

    def refusal(row: int, evidence: str) -> DataError:
        return DataError(f"{place(row)} looks like a totals row: {evidence}. Delete the rows of totals.")

    last = rows - 1
    label = next((cell for cell in last_row if re.fullmatch(_SUMMARY, cell)), None)
    if label and len(labelled) <= 1 and rows > 5:
        raise refusal(last, f"it is the last row, and the only one labelled {label!r}")
    if label:
        labelled = np.union1d(labelled, [last])
    for name, values in numbers.items():
        if len(labelled) and (row := _labelled_total(values, labelled)) is not None:
            raise refusal(row, f"its {name!r} is the sum of other rows")
    summed = [name for name, values in numbers.items() if _ends_in_sum(values)]
    others_blank = all(name in summed or np.isnan(values[-1]) for name, values in numbers.items())
    if summed and (len(summed) > 1 or not last_row[0] or (others_blank and rows > 10)):
        raise refusal(last, f"its {summed[0]!r} is the sum of the rows above")


def _labelled_total(values: NDArray[np.float64], labelled: NDArray[np.intp]) -> int | None:
    """The first labelled row that sums others, if most of the labelled rows do."""
    amounts = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    claimed = amounts[labelled]
    amounts[labelled] = 0
    # Sums of the runs of rows between labels, and how many rows contribute to each.
    sums, terms = (np.diff(np.cumsum(part)[[*labelled, -1]], prepend=0) for part in (amounts, amounts != 0))
    if terms.sum() >= 2 and np.isclose(claimed.sum(), sums.sum(), rtol=1e-6, atol=0) and sums.sum() >= 10:
        return int(labelled[0])
    fits = np.isclose(claimed, sums.sum(), rtol=1e-6, atol=0) & (terms.sum() >= _FEWEST_TERMS)
    for side in (slice(None, -1), slice(1, None)):
        fits |= np.isclose(claimed, sums[side], rtol=1e-6, atol=0) & (terms[side] >= 2) & (claimed >= 10)
    return int(labelled[fits][0]) if 2 * fits.sum() > len(fits) else None


def _ends_in_sum(values: NDArray[np.float64]) -> bool:
    above, claimed = values[:-1], float(values[-1])
    if not 10 <= claimed < np.inf or (above[:1000] > claimed).any():
        return False
    above = above[np.isfinite(above)].astype(float)
    return bool(np.count_nonzero(above) > _FEWEST_TERMS and np.isclose(above.sum(), claimed, rtol=1e-9))


def _all_values(cells: pa.ChunkedArray) -> bool:
    filled = [cell for cell in cells.to_pylist() if cell and cell.strip()]
    return bool(filled) and all(map(is_value, filled))


def _shown(row: Sequence[str]) -> str:
    return listing(repr(cell) for cell in row if cell)
