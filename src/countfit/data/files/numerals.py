"""Numbers as people write them: either decimal mark, thousands separators, typographic signs."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.files.cells import (
    FEW_CELLS,
    CellError,
    all_match,
    first_match,
    matches,
    matching,
    trimmed,
    without_missing_marks,
)

_GAPS = " '\u2019"
_OTHER_MARK = {".": ",", ",": "."}


def plain_pattern(decimal: str) -> str:
    """The regular expression for a number with this decimal mark and no thousands separators."""
    mark = re.escape(decimal)
    return rf"[-+]?(?:(?:\d+{mark}?\d*|{mark}\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity|nan))"


def number_pattern(decimal: str) -> str:
    """The regular expression for any number with this decimal mark.

    Digits may be in groups of three or, as in India, of two and then three.
    """
    group = f"[{_OTHER_MARK[decimal]}{_GAPS}]"
    digits = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    return rf"{plain_pattern(decimal)}|[-+]?(?:{digits})(?:{re.escape(decimal)}\d*)?"


def usual_decimal(cells: Sequence[str], separator: str) -> str | None:
    """The decimal mark that a sample of a file shows, or that goes with its separator."""
    expected = "," if separator == ";" else "."
    other = _OTHER_MARK[expected]
    if other not in "".join(cells):
        return expected
    patterns = {mark: re.compile(number_pattern(mark)) for mark in ".,"}
    other_is_proven = False
    doubtful = set()
    for cell in {cell.strip() for cell in cells if ("." in cell or "," in cell) and len(cell) < 40}:
        fitting = [mark for mark, pattern in patterns.items() if pattern.fullmatch(cell)]
        if fitting == [expected]:
            return expected
        if len(fitting) == 1:
            other_is_proven = True
        elif fitting:
            doubtful.add("." if "." in cell else ",")
    if other_is_proven:
        return None if expected in doubtful else other
    return None if other in doubtful else expected


def standardized(cells: pa.Array) -> pa.Array:
    """Trimmed cells with ASCII for full-width digits, no-break spaces and the typographic minus."""
    cells = trimmed(cells)
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    cells = pc.replace_substring_regex(cells, "[\u00a0\u2009\u202f]", " ")
    cells = pc.replace_substring_regex(cells, "^[\u2212\u2013]", "-")
    # Only these: NFKC would also turn a footnote mark, as in 12², into a digit.
    return pc.if_else(matching(cells, "[\uff0b-\uff19]+"), pc.utf8_normalize(cells, "NFKC"), cells)


def choose_decimal(distinct: pa.Array, usual: str | None) -> str | None:
    """The decimal mark under which all these standardized cells are numbers, if there is one."""
    fitting = [mark for mark in ".," if all_match(distinct, number_pattern(mark))]
    if len(fitting) < 2:
        return fitting[0] if fitting else None
    doubtful = first_match(distinct, ".*[.,].*")
    if doubtful is not None and usual is None:
        raise CellError(
            doubtful,
            "may have a thousands separator or a decimal mark, and the file doesn't show which. "
            "Save the numbers without thousands separators, or with other than three decimals.",
        )
    return usual or "."


def refuse_accounting_signs(distinct: pa.Array) -> None:
    """Refuse negative numbers that are written as (3.5) or 3.5-."""
    signed = r"\([\d.,]+\)|[\d.,]+-"
    if all_match(distinct, rf"{signed}|[\d.,]+") and first_match(distinct, r"[\d.,]+") is not None:
        found = matches(distinct, signed)
        # A single "5-" is more likely the top class of a grouping.
        if len(found) > 1 or (first_match(found, r"\d+-") is None and len(found)):
            raise CellError(found[0].as_py(), "looks like a negative number. Write it with a leading minus.")


def is_code(distinct: pa.Array) -> bool:
    """Whether these digits are codes: a number would lose a leading zero, or more digits than an integer holds."""
    return first_match(distinct, r"0\d.*") is not None or (
        all_match(distinct, r"\d+") and _cast(distinct, pa.int64()) is None
    )


def spelled_twice(parts: Iterable[pa.ChunkedArray]) -> tuple[str, str] | None:
    """Two of these numbers that differ only in final zeros, as 1.1 and 1.10 do. 1 and 1.0 are taken to be alike."""
    first_spelling: dict[str, str] = {}
    for cells in parts:
        for cell in standardized(pc.unique(cells)).drop_null().to_pylist():
            if found := re.fullmatch(r"([-+]?\d+[.,]\d+?)0*", cell):
                other = first_spelling.setdefault(found[1], cell)
                if other != cell:
                    return min(other, cell), max(other, cell)
    return None


def respelled(cells: pa.Array, decimal: str) -> pa.Array:
    """Standardized numbers as Python writes them."""
    cells = pc.replace_substring_regex(cells, f"^\\+|[{_OTHER_MARK[decimal]}{_GAPS}]", "")
    return pc.replace_substring(cells, ",", ".")


def to_numbers(cells: pa.Array, decimal: str) -> pa.Array | None:
    """The cells as integers if all are, and otherwise as floats; None unless all of them are numbers."""
    if decimal == ".":
        numbers = _plain_numbers(cells)
    else:
        has_point = pc.any(pc.match_substring(cells, "."), min_count=0).as_py()
        numbers = None if has_point else _plain_numbers(pc.replace_substring(cells, ",", "."))
    if numbers is not None:
        return numbers
    for part in (cells[:FEW_CELLS], cells):  # words show at once
        if not all_match(spelled := without_missing_marks(standardized(part)), number_pattern(decimal)):
            return None
    return _plain_numbers(respelled(spelled, decimal))


def _plain_numbers(cells: pa.Array) -> pa.Array | None:
    """The cells as numbers if Arrow can cast them and none has a leading zero; otherwise None."""
    if _has_leading_zero(cells):
        return None
    integers = _cast(cells, pa.int64())
    return _cast(cells, pa.float64()) if integers is None else integers


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """The cells cast to this type, or None if one can't be."""
    with suppress(pa.ArrowInvalid):
        pc.cast(cells[:50], kind)  # a cast that fails is slow, as it goes on to word every failure
        return pc.cast(cells, kind)
    return None


def _has_leading_zero(cells: pa.Array) -> bool:
    """Whether a cell starts like 007 or 0x1F. On the raw buffers, since every number passes through here."""
    _, offset_buffer, data_buffer = cells.buffers()
    if not len(cells) or data_buffer is None or not data_buffer.size:
        return False
    offsets = np.frombuffer(offset_buffer, np.int32, len(cells) + 1, 4 * cells.offset)
    data = np.frombuffer(data_buffer, np.uint8)
    starts = offsets[:-1]
    zero_first = (data.take(starts, mode="clip") == ord("0")) & (np.diff(offsets) > 1)
    second = data.take(starts.compress(zero_first) + 1)
    return bool((((second >= ord("0")) & (second <= ord("9"))) | (second | 32 == ord("x"))).any())
