"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from countfit.data.files.names import folded
from countfit.errors import DataError

Row = Sequence[str]

SAMPLE_ROWS = 300

_VALUE = re.compile(r"[-+\u2212]?[.,]?\d[-+\d.,:/ eE]*|true|false", re.IGNORECASE)
_MOST_HEADING_ROWS = 4


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a truth value rather than a word."""
    return _VALUE.fullmatch(cell.strip()) is not None


def extent(row: Row) -> int:
    """The number of cells up to the last that isn't blank."""
    size = len(row)
    while size and not row[size - 1].strip():
        size -= 1
    return size


def uncommented(row: Row) -> list[str]:
    """A header without the "# " that NumPy and gnuplot put before it."""
    return [row[0].removeprefix("# "), *row[1:]]


def count_matches(row: Row, wanted: Sequence[str]) -> int:
    """How many of the wanted names the row has, in any letter case."""
    names = {folded(name) for name in wanted} - {"true", "false"}
    return len(names.intersection(map(folded, uncommented(row)))) if names else 0


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> int:
    """The position of the header among `rows`, none of which is empty."""
    by_shape = _header_by_shape(rows)
    if not wanted:
        return by_shape
    best = by_shape
    best_score = (count_matches(rows[by_shape], wanted), _filled(rows[by_shape]))
    for position, row in enumerate(rows):
        matches = count_matches(row, wanted)
        # One match may be a level that is spelled like the name, or a word in the title.
        plausible = matches > 1 or (_filled(row) >= _filled(rows[by_shape]) and not any(map(is_value, row)))
        if matches and plausible and (matches, _filled(row)) > best_score:
            best = position
            best_score = (matches, _filled(row))
        if best_score[0] == len(wanted) and position >= by_shape:
            break
    return best


def require_names(row: Row, wanted: Sequence[str], place: str) -> None:
    """Refuse to take a row of data for the header, which would lose it."""
    values = [cell.strip() for cell in row if is_value(cell)]
    are_years = len(values) > 1 and all(re.fullmatch(r"(?:19|20)\d\d", value) for value in values)
    if 2 * len(values) >= _filled(row) and not are_years and not count_matches(row, wanted):
        raise DataError(f"{place} holds values where column names are expected. Add a header row above it.")


def _filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def _header_by_shape(rows: Sequence[Row]) -> int:
    """The position of the header, judged only by how many cells each row fills and which of them are values.

    Titles fill few cells. Of the rows of words that top the table, the header is the fullest.
    """
    filled = list(map(_filled, rows))
    counts = Counter(filled[len(rows) // 2 :])
    usual = max(counts, key=lambda count: (counts[count], count))
    wide = [
        at
        for at, row in enumerate(rows)
        if (2 * filled[at] > usual or (usual == 2 and len(row) == 2 and not row[0].strip()))
        and not (row[0].startswith("#") and row[0].strip() != "#")
        and not row[0].rstrip().endswith(":")
    ]
    if not wide:
        return 0
    # Details such as "Rows,300" may be wide too, but a full row of words follows them.
    below = list(dropwhile(lambda at: filled[at] == 2 < usual and is_value(rows[at][1]), wide))
    if below and filled[below[0]] >= usual and not any(map(is_value, rows[below[0]])):
        wide = below
    first = wide[0]
    words = list(takewhile(lambda at: not any(map(is_value, rows[at])), wide[: _MOST_HEADING_ROWS + 1]))
    if not words and first > 0 and len(rows[first - 1]) == len(rows[first]) == filled[first - 1]:
        return first - 1
    if 0 < len(words) < min(len(wide), _MOST_HEADING_ROWS + 1):
        # The first cell may be blank in a header, above row names.
        return max(words, key=lambda at: _filled(rows[at][1:]))
    return first
