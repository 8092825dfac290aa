"""What all large data have in common: a fold over their pieces, each seen as a Table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import iadd
from typing import Any, Self, TypeVar

import numpy as np

from countfit.data.columns import Column, Factor
from countfit.data.conversion import as_column
from countfit.data.details import NO_DETAILS
from countfit.data.large.lazy import Lazy
from countfit.data.large.piece import DataPiece, joined, rows_within
from countfit.data.table import Table, shallow_copy
from countfit.errors import DataError, OptionError
from countfit.numerics.types import Array

Result = TypeVar("Result")

# No sample of the rows holds more numbers.
SAMPLE_CELLS = 8_000_000


@dataclass(frozen=True, eq=False)
class Heading:
    """What makes a piece a Table. `constants` are columns with one value throughout."""

    names: Sequence[str]
    naming: Callable[[Any], str] | None = None
    constants: Mapping[str, Column] = field(default_factory=dict)

    @cached_property
    def name_set(self) -> frozenset[str]:
        return frozenset(self.names)


class PieceTable(Table):
    """A piece as a Table. `blamed` are the rows that a message last named."""

    def __init__(self, piece: DataPiece, heading: Heading) -> None:
        def fetch(name: str) -> Column:
            if name in heading.constants:
                return heading.constants[name][np.zeros(len(piece), dtype=np.intp)]
            if name not in piece.columns:
                raise OptionError(f"Only the model's columns of large data are at hand here, and not {name!r}.")
            return piece.columns[name]

        super().__init__(heading.names, len(piece), fetch, lambda: piece.index)
        self.piece = piece
        self.naming = heading.naming
        self.blamed: Array | None = None

    def where(self, mask: Array) -> str:
        self.blamed = mask
        return super().where(mask)

    def count(self, mask: Array) -> int:
        return super().count(mask) if self.piece.weights is None else int(self.piece.weights[mask].sum())


class LargeData:
    """Rows in pieces. The same `columns` always come in the same pieces, none of them empty."""

    holds_rows = True
    origin: tuple[str, str | None] | None = None  # as a Table's
    details = NO_DETAILS
    heading: Heading
    # How many numbers the sample that starts a fit may hold.
    sample_cells = SAMPLE_CELLS

    @property
    def names(self) -> Sequence[str]:
        return self.heading.names

    def __contains__(self, name: object) -> bool:
        return name in self.heading.name_set

    def __deepcopy__(self, memo: dict[int, Any]) -> "LargeData":
        """The data themselves. Nothing changes the rows, so a copy of a fit can share them."""
        return self

    def count(self, columns: Iterable[str]) -> int:
        """The number of rows, once these columns are ready to be read."""
        raise NotImplementedError

    def fold(
        self,
        columns: Iterable[str],
        function: Callable[[PieceTable], Result | None],
        combine: Callable[[Result, Result], Result],
        shared: Sequence[object] = (),
    ) -> Result | None:
        """Apply `function` to each piece, and combine the results other than None in row order.

        `shared` are objects that the functions of many passes refer to, and that go to each worker only once.
        """
        of_piece = partial(_as_table, function, self.heading)
        return self.fold_pieces(self.stored(columns), of_piece, partial(_unless_none, combine), shared)

    def fold_pieces(
        self,
        columns: list[str],
        function: Callable[[DataPiece], Any],
        combine: Callable[[Any, Any], Any],
        shared: Sequence[object],
    ) -> Any:
        """Apply `function` to each bare piece of these stored columns, and combine the results in row order."""
        raise NotImplementedError

    def first(self, columns: Iterable[str]) -> PieceTable:
        """A few of the first rows, which show the columns' types."""
        raise NotImplementedError

    def tabulate(
        self, columns: Iterable[str], function: Callable[[PieceTable], Any], empty: Any, shared: Sequence[object] = ()
    ) -> Any:
        """The pandas objects that `function` gives, stacked. `empty` is one without rows."""
        raise NotImplementedError

    def loaded(self, columns: Iterable[str], purpose: str) -> Table:
        """The data as a Table in memory, with the other columns read on demand.

        `purpose` starts the message if they can't be loaded.
        """
        raise NotImplementedError

    def is_small(self, columns: Iterable[str]) -> bool:
        """Whether these columns are best simply loaded."""
        return False

    def verify(self) -> None:
        """Raise if the data have changed."""

    def with_array(self, name: str, values: Any) -> "LargeData":
        """These data with a further column: a user's number, or values by row."""
        other = shallow_copy(self)
        constants = dict(self.heading.constants)
        if np.ndim(values) == 0:
            constants[name] = as_column(np.full(1, values), name)
        else:
            other.add_column(name, values)
        other.heading = Heading([*self.names, name], self.heading.naming, constants)
        return other

    def needing(self, names: Sequence[str]) -> Self:
        """The same data, of which a pickle holds only these columns.

        Most large data hold no column anyway, but only say where the rows are.
        """
        return self

    def add_column(self, name: str, values: Any) -> None:
        """Add a column of values by row, in place. It is only called on a fresh copy."""
        raise NotImplementedError

    def stored(self, columns: Iterable[str]) -> list[str]:
        """The `columns` that have to be read."""
        return [name for name in dict.fromkeys(columns) if name in self and name not in self.heading.constants]

    def table(self, piece: DataPiece) -> PieceTable:
        return PieceTable(piece, self.heading)

    def excerpt_table(self, excerpt: DataPiece) -> PieceTable:
        """An excerpt as a Table with all of the data's columns. One that it lacks takes a pass to fetch."""

        def column(name: str) -> Column:
            """One column at the excerpt's rows. The others are read again with it, to check the rows' order."""
            if name in excerpt.columns:
                return excerpt.columns[name]
            own = list(excerpt.columns)
            wider = self.table(joined(self.fold([*own, name], partial(_excerpt, excerpt.places), iadd) or []))
            pairs = ((wider[each], excerpt.columns[each]) for each in own)
            if not all(isinstance(a, Factor) or np.array_equal(a, np.asarray(b), equal_nan=True) for a, b in pairs):
                raise DataError(f"The rows came in another order when {name!r} was read. Persist the Dask frame first.")
            return wider[name]

        return self.table(replace(excerpt, columns=Lazy(self.heading.name_set, column)))


def _excerpt(places: Any, table: PieceTable) -> list[DataPiece]:
    return [table.piece.take(rows_within(places, table.piece.start, table.length))]


def _as_table(function: Callable[[PieceTable], Result], heading: Heading, piece: DataPiece) -> Result | None:
    return function(PieceTable(piece, heading)) if len(piece) else None


def _unless_none(combine: Callable[[Result, Result], Result], first: Result | None, second: Result | None) -> Any:
    if first is None:
        return second
    return first if second is None else combine(first, second)
