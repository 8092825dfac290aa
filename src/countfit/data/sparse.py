"""A sparse matrix as one column of a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from countfit.errors import DataError, rows_phrase
from countfit.numerics.types import Array


@dataclass(frozen=True)
class SparseColumns:
    """A CSR matrix of our own, with finite values and no repeated entries."""

    matrix: Any

    @classmethod
    def of(cls, matrix: Any) -> "SparseColumns":
        """A checked copy of a user's sparse matrix."""
        from scipy.sparse import csr_array

        matrix = csr_array(matrix, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        if len(bad := np.flatnonzero(~np.isfinite(matrix.data))):
            rows = np.unique(np.searchsorted(matrix.indptr, bad, "right") - 1)
            raise DataError(f"X has a missing or infinite value in {rows_phrase(rows.tolist())}. Drop those rows.")
        return cls(matrix)

    @property
    def suffixes(self) -> tuple[str, ...]:
        return tuple(map(str, range(self.matrix.shape[1])))

    def __getitem__(self, rows: Array | slice) -> "SparseColumns":
        return SparseColumns(self.matrix[rows])

    def padded(self) -> tuple[Array, Array]:
        """The columns and values of each row's entries, shape (c, m), padded with zeros to the longest row."""
        starts = self.matrix.indptr
        lengths = np.diff(starts)
        place = np.arange(lengths.max(initial=0))[:, None]
        at = np.minimum(starts[:-1] + place, max(self.matrix.nnz - 1, 0))
        return self.matrix.indices[at].astype(np.uint16), self.matrix.data[at] * (place < lengths)
