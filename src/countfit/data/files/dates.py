"""Dates written as text."""

import datetime
import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.files.cells import CellError, all_match, first_match
from countfit.data.files.frames import ON_OWN_CLOCKS

_ISO = "ISO8601"
_ZONE = r"(?:Z|[-+]\d\d(?::?\d\d)?)"
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_ISO_TIME = r"[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?"

_DAYS = {
    **{rf"\d{{4}}\{mark}\d\d?\{mark}\d\d?": [f"%Y{mark}%m{mark}%d"] for mark in "/.-"},
    **{rf"\d\d?\{mark}\d\d?\{mark}\d{{4}}": [f"%d{mark}%m{mark}%Y", f"%m{mark}%d{mark}%Y"] for mark in "/.-"},
    r"\d\d?/\d\d?/\d\d": ["%d/%m/%y", "%m/%d/%y"],
    r"\d\d? [A-Za-z]{3,9} \d{4}": ["%d %b %Y", "%d %B %Y"],
    r"\d\d?-[A-Za-z]{3}-\d{4}": ["%d-%b-%Y"],
    r"\d\d?-[A-Za-z]{3}-\d\d": ["%d-%b-%y"],
    r"\d\d[A-Za-z]{3}\d{4}": ["%d%b%Y"],
    r"[A-Za-z]{3,9} \d\d?, \d{4}": ["%b %d, %Y", "%B %d, %Y"],
}
_TIMES = {
    "": "",
    r" \d\d?:\d\d": " %H:%M",
    r" \d\d?:\d\d:\d\d": " %H:%M:%S",
    r" \d\d?:\d\d [AP]M": " %I:%M %p",
    r" \d\d?:\d\d:\d\d [AP]M": " %I:%M:%S %p",
}


def choose_date_format(distinct: pa.Array) -> str | None:
    """The one format under which all these cells are dates, if there is one."""
    if all_match(distinct, f"{_ISO_DATE}(?:{_ISO_TIME})?") or all_match(distinct, _ISO_DATE + _ISO_TIME + _ZONE):
        return _only_reading(distinct, [_ISO])
    first = distinct[0].as_py()
    for day, formats in _DAYS.items():
        if not re.match(day, first):
            continue
        for time, clock in _TIMES.items():
            if all_match(distinct, day + time):
                return _only_reading(distinct, [day_format + clock for day_format in formats])
    return None


def to_dates(cells: pa.Array, date_format: str) -> pa.Array:
    """The cells as timestamps.

    Null where a cell isn't such a date. Times with several offsets from UTC are of the type `ON_OWN_CLOCKS`.
    """
    moments = _parsed(cells, date_format)
    if date_format != _ISO or first_match(cells.drop_null()[:1], _ISO_DATE + _ISO_TIME + _ZONE) is None:
        return moments
    parts = pc.extract_regex(cells, f"^(?P<clock>{_ISO_DATE}{_ISO_TIME})(?P<offset>{_ZONE})$")
    zones = {_zone_of(offset) for offset in pc.unique(pc.struct_field(parts, "offset")).drop_null().to_pylist()}
    if len(zones) == 1:
        return moments.cast(pa.timestamp("us", zones.pop()))
    clocks = _parsed(pc.struct_field(parts, "clock"), date_format)
    return pa.StructArray.from_arrays([clocks, moments], fields=list(ON_OWN_CLOCKS), mask=clocks.is_null())


def _parsed(cells: pa.Array, date_format: str) -> pa.Array:
    """The cells as timestamps without a zone: in UTC, where a cell has an offset."""
    dates = pd.to_datetime(cells.to_pandas(), format=date_format, errors="coerce", utc=True)
    return pa.array(dates).cast(pa.timestamp("us"), safe=False)


def _zone_of(offset: str) -> str:
    """Arrow's name for Z, +01, +0100 or +01:00."""
    digits = offset[1:].replace(":", "").ljust(4, "0")
    return "UTC" if digits == "0000" else f"{offset[0]}{digits[:2]}:{digits[2:]}"


def _only_reading(distinct: pa.Array, formats: list[str]) -> str | None:
    """The format that reads every cell; None if most cells aren't dates.

    Raises `CellError` for a stray cell, and where two formats give different dates.
    """
    readings = {date_format: to_dates(distinct, date_format) for date_format in formats}
    complete = [date_format for date_format, dates in readings.items() if not dates.null_count]
    if not complete:
        nearest = min(readings.values(), key=lambda dates: dates.null_count)
        if 2 * nearest.null_count > len(distinct):
            return None
        cell = distinct.filter(nearest.is_null())[0].as_py()
        raise CellError(cell, "is not a date like the others. Correct it, or write all dates as 2024-01-31.")
    first = readings[complete[0]]
    last = readings[complete[-1]]
    if first is not last and len(differing := distinct.filter(pc.not_equal(first, last))):
        raise CellError(
            differing[0].as_py(),
            "is an ambiguous date: nothing in the column shows whether the day or the month comes first. "
            "Write the dates as 2024-01-31.",
        )
    if "%y" in complete[0]:
        _refuse_future(distinct, first)
    return complete[0]


def _refuse_future(distinct: pa.Array, dates: pa.Array) -> None:
    """Refuse a year of two digits that lands in the future.

    A year of two digits is taken to be from 1969 to 2068, which puts a birth in 1965 in the future.
    """
    ahead = distinct.filter(pc.greater(pc.year(dates), datetime.date.today().year))
    if len(ahead):
        raise CellError(
            ahead[0].as_py(), "has a year of two digits, which could be in either century. Write all four digits."
        )
