"""Some of the rows of large data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from countfit.data.columns import Column, Factor
from countfit.data.large.joining import joined_column
from countfit.numerics.types import Array

# Categories that don't occur still say in which order the levels come, but an ID's would fill the memory.
KEPT_CATEGORIES = 10_000


@dataclass(frozen=True, eq=False)
class DataPiece:
    """Some rows of large data, as named columns. `start` is the first row's position in the data.

    In an excerpt, row i is at the position `places[i]` in the data, and may stand for `weights[i]` rows.
    """

    columns: Mapping[str, Column]
    index: pd.Index
    start: int = 0
    weights: Array | None = None
    places: Array | None = None

    def __len__(self) -> int:
        return len(self.index)

    def __sizeof__(self) -> int:
        """The bytes that the piece holds. Dask decides by this when to move pieces to disk."""
        return sum((c.codes if isinstance(c, Factor) else c).nbytes for c in self.columns.values()) + self.index.nbytes

    def select(self, names: Iterable[str]) -> "DataPiece":
        return replace(self, columns={name: self.columns[name] for name in names if name in self.columns})

    def take(self, rows: Array, weights: Array | None = None) -> "DataPiece":
        """An excerpt of these rows."""
        columns = {name: _pruned(column[rows]) for name, column in self.columns.items()}
        places = self.start + rows if self.places is None else self.places[rows]
        return DataPiece(columns, self.index[rows], self.start, weights, places)

    def excerpt(self, strata: Array, most: int) -> tuple["DataPiece", Array]:
        """The first `most` rows of each stratum, the last of them standing for the rest too; and their positions."""
        # NumPy sorts short integers in linear time.
        order = np.argsort(strata.astype(np.min_scalar_type(strata.max(initial=0))), kind="stable")
        sizes = np.bincount(strata)
        sizes = sizes[sizes > 0]
        starts = np.cumsum(sizes) - sizes
        kept = np.minimum(sizes, most)
        ends = np.cumsum(kept)
        chosen = np.arange(kept.sum()) + np.repeat(starts - (ends - kept), kept)
        before = np.append(chosen, len(self))
        if self.weights is not None:
            before = np.append(0, np.cumsum(self.weights[order]))[before]
        back = np.argsort(order[chosen])
        rows = order[chosen][back]
        return self.take(rows, np.diff(before)[back]), rows


def joined(pieces: Sequence[DataPiece]) -> DataPiece:
    """One piece with the rows of all these."""
    first = pieces[0]
    columns = {name: joined_column([piece.columns[name] for piece in pieces], name) for name in first.columns}
    optional = zip(*((piece.weights, piece.places) for piece in pieces), strict=True)
    weights, places = (None if parts[0] is None else np.concatenate(parts) for parts in optional)
    return DataPiece(columns, first.index.append([piece.index for piece in pieces[1:]]), first.start, weights, places)


def rows_within(positions: Array, start: int, count: int) -> Array:
    """The sorted `positions` that lie among the `count` rows from `start`, counted from there."""
    return positions[slice(*np.searchsorted(positions, [start, start + count]))] - start


def _pruned(column: Column) -> Column:
    """The column without the levels that don't occur, but for the first few, which messages quote."""
    if not isinstance(column, Factor) or len(column.levels) <= (KEPT_CATEGORIES if column.declared else 100):
        return column
    occurs = np.zeros(len(column.levels) + 1, dtype=bool)
    occurs[column.codes] = True
    occurs[:3] = True
    kept = np.flatnonzero(occurs[:-1])
    return column.relevelled(np.cumsum(occurs[:-1]) - 1, [column.levels[j] for j in kept])
