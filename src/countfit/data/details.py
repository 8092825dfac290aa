"""What reading a file found that its columns don't show."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from countfit.errors import DataError, listing
from countfit.notes import Note


@dataclass(frozen=True, eq=False)
class FileDetails:
    """`guesses` has the code page that was guessed for each file, by the file's name.

    `two_spellings(name)` gives two cells of a column of decimals that differ as text but not as numbers, if there
    are such. It reads the column again.
    """

    guesses: Mapping[str, str] = field(default_factory=dict)
    two_spellings: Callable[[str], tuple[str, str] | None] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the function, which may hold all of a file."""
        return FileDetails, (self.guesses,)

    def __deepcopy__(self, memo: dict[int, Any]) -> "FileDetails":
        return self

    def notes(self) -> list[Note]:
        if not self.guesses:
            return []
        files = listing(map(os.path.basename, self.guesses), 3)
        encodings = " and ".join(sorted(set(self.guesses.values())))
        message = (
            f"The text of {files} was read as {encodings}, which is a guess. If letters in names or labels look "
            'wrong, name the right encoding, as in encoding="cp1250".'
        )
        return [Note("encoding", message)]

    def check_codes(self, names: Iterable[str]) -> None:
        """Of columns whose values are taken as levels: as numbers, the months 2020.1 and 2020.10 would be one."""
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
