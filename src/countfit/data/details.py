"""What reading a file found that its columns don't show."""

import datetime
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from countfit.errors import DataError, listing
from countfit.notes import Note

_SPREADSHEET_DAY_ZERO = datetime.date(1899, 12, 30)


@dataclass(frozen=True, eq=False)
class FileDetails:
    """The doubts that reading left, for a fit to report or check.

    `guesses` has the code page that was guessed for each file, by the file's name. `serial_dates` has an example
    from each wanted column of numbers that seems to hold a spreadsheet's dates.

    `two_spellings(name)` gives two cells of a column of decimals that differ as text but not as numbers, if there
    are such. It reads the column again.
    """

    guesses: Mapping[str, str] = field(default_factory=dict)
    two_spellings: Callable[[str], tuple[str, str] | None] | None = None
    serial_dates: Mapping[str, float] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the details without `two_spellings`, which may hold all of a file."""
        return FileDetails, (self.guesses, None, self.serial_dates)

    def __deepcopy__(self, memo: dict[int, Any]) -> "FileDetails":
        return self

    def notes(self) -> list[Note]:
        """A note on any guessed encoding, and one on each column that may hold dates as serial numbers."""
        notes = [_encoding_note(self.guesses)] if self.guesses else []
        for name, number in self.serial_dates.items():
            notes.append(_serial_dates_note(name, number))
        return notes

    def check_codes(self, names: Iterable[str]) -> None:
        """Refuse two spellings of one number in columns whose values are taken as levels.

        As numbers, the months 2020.1 and 2020.10 would be one.
        """
        if self.two_spellings is None:
            return
        for name in names:
            if cells := self.two_spellings(name):
                raise DataError(
                    f"The column {name!r} has {cells[0]!r} and {cells[1]!r}, which are one number, and so would be "
                    "one level. If they are different codes, write them so that they aren't numbers, as in "
                    f"{cells[1].replace('.', '_').replace(',', '_')}; if they are the same, spell them alike."
                )


NO_DETAILS = FileDetails()


def _encoding_note(guesses: Mapping[str, str]) -> Note:
    """The note that names the files whose code pages were guessed."""
    files = listing(map(os.path.basename, guesses), 3)
    verb = "was" if len(guesses) == 1 else "were"
    encodings = " and ".join(sorted(set(guesses.values())))
    message = (
        f"{files} {verb} read as {encodings}, which is a guess. If letters in names or labels look "
        'wrong, name the right encoding, as in encoding="cp1250".'
    )
    return Note("encoding", message)


def _serial_dates_note(name: str, number: float) -> Note:
    """The note on a column of numbers that may be dates, with the date that one would stand for."""
    day = _SPREADSHEET_DAY_ZERO + datetime.timedelta(days=int(number))
    message = (
        f"The column {name!r} was read as numbers, but {number:.15g} may be a spreadsheet's serial number for {day}. "
        "If so, give the cells a date format, and save the file again."
    )
    return Note("serial_dates", message)
