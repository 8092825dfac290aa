"""Checks over large data whose errors read as if all the rows had been checked at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from countfit.data.large.files import Files
from countfit.data.large.piece import DataPiece, joined
from countfit.data.large.source import LargeData, PieceTable
from countfit.errors import DataError
from countfit.progress import tracked

Result = TypeVar("Result")

# No message looks further into the rows that it blames.
QUOTED_ROWS = 100


class PastLimit(DataError):
    """An error that ends a pass at once, as no other piece can change the answer."""


@dataclass
class _Refused:
    """The first error, and an excerpt of the blamed rows from each piece that had one."""

    error: DataError
    blamed: list[DataPiece]


def checked_fold(
    data: LargeData,
    columns: Iterable[str],
    function: Callable[[PieceTable], Result | None],
    combine: Callable[[Result, Result], Result],
) -> Result | None:
    """The result of `data.fold`, with any error worded for all the rows.

    If `function` refuses pieces, it is run again on the blamed rows of them all. It then fails the earliest check that
    any piece failed, and counts that check's rows over all pieces.
    """
    found = data.fold(columns, partial(_attempt, function), partial(_either, combine))
    if isinstance(found, _Refused):
        function(data.table(joined(found.blamed)))
        raise found.error
    return found


def checked_map(
    files: Files, columns: Sequence[str], function: Callable[[PieceTable], Result], task: str
) -> Iterator[Result]:
    """A result for one piece after another. After an error, a further pass finds all the rows at fault."""
    runs = files.runs(files.stored(columns))
    for run in tracked(runs, len(runs), task):
        for piece in run():
            try:
                result = function(files.table(piece))
            except DataError:
                checked_fold(files, columns, lambda table: function(table) is None, max)
                raise
            yield result


def _attempt(function: Callable[[PieceTable], Any], table: PieceTable) -> Any:
    """The function's result for a piece, or its error with the first rows that it blames."""
    try:
        return function(table)
    except PastLimit:
        raise
    except DataError as error:
        rows = np.zeros(1, dtype=np.intp) if table.blamed is None else np.flatnonzero(table.blamed)
        weights = np.ones(min(len(rows), QUOTED_ROWS), dtype=np.int64)
        weights[-1] += len(rows) - len(weights)
        return _Refused(error.with_traceback(None), [table.piece.take(rows[:QUOTED_ROWS], weights)])


def _either(combine: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    """Two results combined; or, if either is a refusal, the refusals joined."""
    refused = [each for each in (first, second) if isinstance(each, _Refused)]
    if not refused:
        return combine(first, second)
    return _Refused(refused[0].error, [piece for each in refused for piece in each.blamed])
