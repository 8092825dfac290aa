"""Dates that have lost their format in a spreadsheet, and so are plain numbers in the file."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

# From 1982 to 2064. Lower numbers are as likely to be R's or Stata's counts of days, which start elsewhere.
_SERIAL_NUMBERS = (30_000, 60_000)
_DATE_WORD = re.compile(r"(?<![A-Za-z])(?i:dates?|datum|dato|fecha)(?![a-z])|(?<=[a-z])Date(?![a-z])")


def is_named_as_date(name: str) -> bool:
    """Whether "date" is a word of a column's name, as in `visit_date` and `VisitDate` but not in `candidate`."""
    return _DATE_WORD.search(name) is not None


def serial_number_in(parts: Iterable[Any]) -> float | None:
    """The first number in a column's parts, if all of its numbers could be serial numbers of dates."""
    low, high = _SERIAL_NUMBERS
    first = None
    for part in map(np.asarray, parts):
        if part.dtype.kind not in "if":
            return None
        known = part[~np.isnan(part)]
        if ((known < low) | (known > high)).any():
            return None
        if first is None and len(known):
            first = float(known[0])
    return first
