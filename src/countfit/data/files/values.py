"""Conversion of text cells into values. A column's `Form` is chosen once, and converts any batch of its cells."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.columns import tidy
from countfit.data.files import numerals
from countfit.data.files.cells import (
    CellError,
    all_match,
    first_match,
    matches,
    matching,
    trimmed,
    without_missing_marks,
)
from countfit.data.files.dates import choose_date_format, to_dates
from countfit.data.types import EXACT_IN_A_FLOAT

_TRUE = ["true", "t", "wahr", "vrai", "verdadero", "vero", "waar"]
_FALSE = ["false", "f", "falsch", "faux", "falso", "onwaar"]
_SPREADSHEET_ERROR = r"#(?:N/A|NV|[A-Z/0]{3,}[!?]|#{3,})|Err:5\d\d"


@dataclass(frozen=True)
class Form:
    """How a column is written. Text has a `decimal` if it is mostly numbers, which are then respelled."""

    kind: Literal["number", "boolean", "date", "text"]
    decimal: str | None = None
    date_format: str = ""


def read_column(cells: pa.ChunkedArray, decimal: str | None) -> tuple[Form, pa.ChunkedArray]:
    """The form that fits every cell, and the values. `decimal` is the layout's. Raises `CellError`."""
    if decimal and (values := _numbers(cells, decimal)) is not None:
        return Form("number", decimal), values
    for form in (choose_form(pc.unique(cells), decimal), Form("text")):
        if (values := convert(cells, form)) is not None:
            break
    return form, values


def choose_form(distinct: pa.Array, decimal: str | None) -> Form:
    """The form of a column with these distinct cells. Raises `CellError` rather than guess."""
    words = trimmed(distinct).drop_null()
    _refuse_damage(words)
    if not len(words := without_missing_marks(words).drop_null()):
        return Form("number", decimal or ".")
    spelled = numerals.standardized(words)
    if mark := numerals.choose_decimal(spelled, decimal):
        return Form("text") if numerals.is_code(spelled) else Form("number", mark)
    numerals.refuse_accounting_signs(spelled)
    if _is_boolean(words):
        return Form("boolean")
    if date_format := choose_date_format(words):
        return Form("date", date_format=date_format)
    return Form("text", _decimal_of_most(spelled, decimal))


def convert(cells: pa.ChunkedArray, form: Form) -> pa.ChunkedArray | None:
    """The cells' values, or None if one doesn't fit the form. Numbers are int64 if all are, else float64."""
    if form.kind == "number":
        return _numbers(cells, form.decimal or ".")
    distinct = pc.unique(cells).drop_null()
    words = trimmed(distinct) if form.kind == "text" else without_missing_marks(trimmed(distinct))
    if form.kind == "boolean":
        lowered = pc.utf8_lower(words)
        known = pc.is_in(lowered, pa.array(_TRUE + _FALSE))
        values = pc.if_else(known, pc.is_in(lowered, pa.array(_TRUE)), None)
    elif form.kind == "date":
        values = to_dates(words, form.date_format)
    else:
        _refuse_damage(words)
        values = _texts(words, form.decimal)
        if values.equals(distinct):
            return cells
    if values.null_count > words.null_count:
        return None
    return values.take(pc.index_in(cells, distinct))


def _numbers(cells: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray | None:
    """The cells as numbers; None if one isn't a number, or they are codes too long for one."""
    chunks = []
    for chunk in cells.chunks:
        if (numbers := numerals.to_numbers(chunk, decimal)) is None:
            return None
        chunks.append(numbers)
    if all(chunk.type == pa.int64() for chunk in chunks):
        return pa.chunked_array(chunks, pa.int64())
    values = pa.chunked_array([chunk.cast(pa.float64(), safe=False) for chunk in chunks])
    if any(abs(end or 0) >= EXACT_IN_A_FLOAT for end in pc.min_max(values).as_py().values()):
        if pc.any(pc.is_nan(values)).as_py():  # long integers that only a NaN has made floats of
            return _numbers(pc.if_else(pc.is_nan(values), None, cells), decimal)
        spelled = numerals.standardized(pc.unique(cells)).drop_null()
        return None if numerals.is_code(without_missing_marks(spelled).drop_null()) else values
    return values


def _is_boolean(words: pa.Array) -> bool:
    """Whether these distinct words are all truth values."""
    if not all_match(words, f"(?i:{'|'.join(_TRUE + _FALSE)})"):
        return False
    # F alone is more likely to be "female", and t and f in lower case are as likely to be labels.
    letters = {word for word in words.to_pylist() if len(word) == 1}
    return not letters or (letters <= {"T", "F"} and len(words) > 1)


def _texts(words: pa.Array, decimal: str | None) -> pa.Array:
    """The words tidied. With a `decimal` mark, the numbers among them are respelled as Python writes them."""
    if decimal:
        spelled = numerals.standardized(words)
        is_number = matching(spelled, numerals.number_pattern(decimal))
        words = pc.if_else(is_number, numerals.respelled(spelled, decimal), words)
    if pc.all(pc.string_is_ascii(words), min_count=0).as_py():
        return words
    # macOS stores an accent as a character of its own. That, or a no-break space, would split a level in two.
    return pa.array([word and tidy(word) for word in words.to_pylist()], pa.string())


def _decimal_of_most(spelled: pa.Array, usual: str | None) -> str | None:
    """The decimal mark of a text column, if most of its cells are numbers.

    With it, "1,5" and "<0,5" are seen downstream as numbers with a stray cell, and not as two labels.
    """
    found = {mark: matches(spelled, numerals.number_pattern(mark)) for mark in ".,"}
    numbers = found[max(found, key=lambda mark: (len(found[mark]), mark == usual))]
    if 2 * len(numbers) <= len(spelled) or numerals.is_code(numbers):
        return None
    return numerals.choose_decimal(numbers, usual)


def _refuse_damage(words: pa.Array) -> None:
    """Refuse a spreadsheet's error values, and characters that couldn't be decoded."""
    if cell := first_match(words, _SPREADSHEET_ERROR):
        raise CellError(cell, "is a spreadsheet error. Correct the cell, or empty it if the value is missing.")
    garbled = words.filter(pc.match_substring(words, "\ufffd"))
    if len(garbled):
        raise CellError(
            garbled[0].as_py(),
            "has a character that isn't in the encoding in which the file was read. Name the right one, as in "
            'encoding="cp1252"; or retype the cell, and save as UTF-8.',
        )
