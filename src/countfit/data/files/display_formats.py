"""Dates and times in Stata, SAS and SPSS files, which are numbers that only their display format tells from others."""

import re
from typing import NamedTuple

import numpy as np

from countfit.data.files.cells import CellError
from countfit.numerics.types import Array

SECONDS_IN_A_DAY = 86_400
_FIRST_DAY = np.datetime64("0001-01-01")
_LAST_DAY = np.datetime64("9999-12-31")


class Clock(NamedTuple):
    """How a stored number stands for a time.

    The numbers count from `origin`, in steps of `seconds` or of `months`. Without an origin, they are lengths.
    """

    origin: str | None
    seconds: float = 0.0
    months: int = 0


_DAYS = Clock("1960-01-01", SECONDS_IN_A_DAY)
_LENGTH = Clock(None, 1)
# Stata's years have 52 weeks, of which the last is longer.
_STATA_WEEKS = Clock("1960-01-01", 7 * SECONDS_IN_A_DAY)
_STATA = {
    r"%-?t[cC](?:[Hh][Hh]|MM|mm|SS|ss|\.s+|[ap]m|[AP]M|[ap]\.m\.|[AP]\.M\.|[-_:. ])+": Clock(None, 0.001),
    r"%-?t[cC].*": Clock("1960-01-01", 0.001),
    r"%-?t?d.*": _DAYS,
    r"%-?tw.*": _STATA_WEEKS,
    r"%-?tm.*": Clock("1960-01-01", months=1),
    r"%-?tq.*": Clock("1960-01-01", months=3),
    r"%-?th.*": Clock("1960-01-01", months=6),
}
# SAS and SPSS end a format's name with its width, as in DATE9. and DATETIME20.2.
_WIDTH = r"\d*\.?\d*"
_SAS = {
    r"(?:DATETIME|DATEAMPM|MDYAMPM|DT(?:DATE|MONYY|WKDATX|YEAR|YYQC)|(?:[BE]|IS)8601(?:D[NTXZ]|LX)|NLDATM[A-Z]*"
    rf"|EURDFDT){_WIDTH}": Clock("1960-01-01", 1),
    rf"(?:TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(?:[BE]|IS)8601(?:T[MXZ]|LZ)|NLTIM(?:E|AP)){_WIDTH}": _LENGTH,
    r"(?:DATE|DAY|(?:DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?"
    r"|WEEKDAT[EX]|WEEKDAY|WEEK[UVW]|WORDDAT[EX]|YEAR|YYMON|YYWEEK[UVW]|(?:[BE]|IS)8601DA|NLDATE[A-Z]*"
    rf"|EURDF(?:DD|DE|DN|DWN|MN|MY|WDX|WKX)|MINGUO|NENGO|HE?B?DATE){_WIDTH}": _DAYS,
}
_SPSS = {
    rf"(?:[AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS){_WIDTH}": Clock("1582-10-14", 1),
    rf"[DM]?TIME{_WIDTH}": _LENGTH,
}
_CLOCKS = {"dta": _STATA, "sav": _SPSS, "sas7bdat": _SAS, "xport": _SAS}


def clock_of(file_format: str, display: str | None) -> Clock | None:
    """How numbers with this display format stand for times; None if it shows the number itself."""
    display = (display or "") if file_format == "dta" else (display or "").upper()
    return next((clock for pattern, clock in _CLOCKS[file_format].items() if re.fullmatch(pattern, display)), None)


def to_times(numbers: Array, clock: Clock) -> Array:
    """The dates that the numbers stand for, each period as its first day.

    Lengths of time and times of day become numbers of days.
    """
    if clock.origin is None:
        return numbers * clock.seconds / SECONDS_IN_A_DAY
    origin = np.datetime64(clock.origin)
    missing = np.isnan(numbers)
    numbers = np.where(missing, 0.0, numbers)
    days = numbers * (clock.seconds / SECONDS_IN_A_DAY + 30.5 * clock.months)
    beyond = (days < (_FIRST_DAY - origin).astype(float)) | (days >= (_LAST_DAY - origin).astype(float) + 1)
    if beyond.any():
        cell = repr(float(numbers[beyond][0])).removesuffix(".0")
        raise CellError(cell, "is no date from the year 1 to 9999. Correct it, or make it missing.")
    if clock.months:
        dates = origin.astype("M8[M]") + np.floor(numbers).astype(np.int64) * clock.months
    elif clock is _STATA_WEEKS:
        years, weeks = np.divmod(np.floor(numbers).astype(np.int64), 52)
        dates = (origin.astype("M8[Y]") + years).astype("M8[D]") + 7 * weeks
    else:
        # In milliseconds, since a float doesn't hold the microseconds since 1582.
        dates = origin + np.rint(numbers * (1000 * clock.seconds)).astype("m8[ms]")
    return np.where(missing, np.datetime64("NaT"), dates.astype("M8[us]"))
