"""Dates written as text."""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.files.cells import CellError, all_match, first_match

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
        for time, clock in _TIMES.items() if re.match(day, first) else ():
            if all_match(distinct, day + time):
                return _only_reading(distinct, [day_format + clock for day_format in formats])
    return None


def to_dates(cells: pa.Array, date_format: str) -> pa.Array:
    """Null where a cell isn't such a date. Times with a zone are given in UTC."""
    zoned = date_format == _ISO and first_match(cells[:1], _ISO_DATE + _ISO_TIME + _ZONE) is not None
    dates = pd.to_datetime(cells.to_pandas(), format=date_format, errors="coerce", utc=True)
    return pa.array(dates).cast(pa.timestamp("us", "UTC" if zoned else None), safe=False)


def _only_reading(distinct: pa.Array, formats: list[str]) -> str | None:
    readings = {date_format: to_dates(distinct, date_format) for date_format in formats}
    complete = [date_format for date_format, dates in readings.items() if not dates.null_count]
    if not complete:
        nearest = min(readings.values(), key=lambda dates: dates.null_count)
        if 2 * nearest.null_count > len(distinct):
            return None
        cell = distinct.filter(nearest.is_null())[0].as_py()
        raise CellError(cell, "is not a date like the others. Correct it, or write all dates as 2024-01-31.")
    differing = distinct.filter(pc.not_equal(readings[complete[0]], readings[complete[-1]]))
    if len(differing):
        raise CellError(
            differing[0].as_py(),
            "is an ambiguous date: nothing in the column shows whether the day or the month comes first. "
            "Write the dates as 2024-01-31.",
        )
    return complete[0]
