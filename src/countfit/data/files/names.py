"""Matching the names that a caller asks for to a file's header."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from countfit.errors import DataError, listing


@dataclass(frozen=True)
class Request:
    """The columns that a caller asks of a file.

    `everything` adds the columns that aren't `wanted`; `strict` makes their problems errors too.
    """

    wanted: tuple[str, ...] = ()
    everything: bool = False
    strict: bool = False


@dataclass(frozen=True)
class Selected:
    """A column to return. Only a `required` one may stop the read."""

    position: int
    name: str
    required: bool


def tidy_name(name: str) -> str:
    """A column's name with single spaces, none around it, and its accents composed."""
    return unicodedata.normalize("NFC", " ".join(name.replace("\0", " ").split()))


def folded(name: str) -> str:
    return tidy_name(name).casefold()


def select(header: Sequence[str], request: Request, file: str) -> list[Selected]:
    """The columns to return: the wanted ones in the order asked for, or all in the file's order."""
    matched = _match(header, request.wanted, file)
    if not request.everything:
        return [Selected(position, name, True) for position, name in matched.items()]
    if request.strict:
        for name, count in Counter(header).items():
            if name and count > 1:
                raise _repeated(file, name, [at for at, other in enumerate(header) if other == name], header)
    taken = {*header, *request.wanted}
    seen = set(matched.values())
    columns = []
    for position, own in enumerate(header):
        name = matched.get(position, own)
        if position not in matched and (not name or name in seen):
            name = f"{own or 'column'}_{position + 1}"
            while name in taken:
                name += "_"
        seen.add(name)
        taken.add(name)
        columns.append(Selected(position, name, position in matched or (request.strict and bool(own))))
    return columns


def _match(header: Sequence[str], wanted: Sequence[str], file: str) -> dict[int, str]:
    """The wanted names, by their positions in the header. An exact match is preferred to another letter case."""
    alike = defaultdict(list)
    for position, name in enumerate(header):
        if name:
            alike[folded(name)].append(position)
    spelled = {tidy_name(name) for name in wanted}
    matched: dict[int, str] = {}
    for name in wanted:
        near = alike.get(folded(name), [])
        exact = [at for at in near if tidy_name(header[at]) == tidy_name(name)]
        found = exact or [at for at in near if tidy_name(header[at]) not in spelled]
        if len(found) > 1:
            raise _repeated(file, name, found, header)
        if found:
            matched.setdefault(found[0], name)
    return matched


def _repeated(file: str, name: str, positions: list[int], header: Sequence[str]) -> DataError:
    columns = listing(f"{at + 1} ({header[at]!r})" for at in positions)
    return DataError(f"{file} has more than one column named {name!r}: columns {columns}. Rename all but one.")
