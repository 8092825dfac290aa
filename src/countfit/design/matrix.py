"""One block of one predictor's design matrix: dense columns, and factors as codes."""

from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np

from countfit.numerics.types import Array, PerRow

# Up to this many dense columns, the compiled cross-product is quicker than BLAS.
NARROW = 40
# From this many cells, a product with its own transpose saves more than taking the weights' roots costs.
SYMMETRIC_CELLS = 20_000


@dataclass(frozen=True)
class Coded:
    """The coded part of a matrix: entries as in `kernels`, over `size` columns."""

    slots: Array
    values: Array
    size: int


@dataclass
class Matrix:
    """One predictor's design matrix X, for one block of rows.

    `dense` has shape (q, m). The coded columns follow the dense ones; together they are the slots.

    A `constant` matrix has the same row throughout, so its predictor is a single number. Its last column is ones.
    """

    dense: Array
    coded: Coded | None = None
    constant: bool = False
    # Whether the problem is large enough to be worth loading the kernels.
    compiled: bool = False

    @property
    def width(self) -> int:
        return len(self.dense) + (self.coded.size if self.coded else 0)

    def times(self, coefficients: Array) -> PerRow:
        """The product X b, for b of shape (width,) or (r, width)."""
        if self.constant and coefficients.ndim == 1:
            return coefficients[0] if len(coefficients) == 1 else coefficients.dot(self.dense[:, 0])
        if (coded := self.coded) is None:
            return coefficients.dot(self.dense)
        q = len(self.dense)
        result = np.dot(coefficients[..., :q], self.dense)
        rest = np.ascontiguousarray(np.atleast_2d(coefficients[..., q:]))
        _kernels().add_times(coded.slots, coded.values, rest, np.atleast_2d(result))
        return result

    def transposed_times(self, vector: Array) -> Array:
        """The product X' v."""
        top = self.dense.dot(vector)
        if (coded := self.coded) is None:
            return top
        return np.concatenate([top, _kernels().transposed_times(coded.slots, coded.values, vector, coded.size)])

    def cross(self, other: "Matrix", weights: Array) -> Array:
        """The product X' W Z, where Z is `other` and W has the weights on its diagonal."""
        if other.constant:
            totals = self.transposed_times(weights)[:, None]
            return totals if len(other.dense) == 1 else totals * other.dense[:, 0]
        if self.constant:
            return other.cross(self, weights).T
        if other is self and self.compiled and len(self.dense) <= NARROW:
            top = _kernels().narrow_gram(self.dense, np.ascontiguousarray(weights))
        else:
            top = _weighted_product(self.dense, other.dense, weights)
        if self.coded is None and other.coded is None:
            return top
        q = len(self.dense)
        r = len(other.dense)
        same = other is self
        result = np.empty((self.width, other.width))
        result[:q, :r] = top
        if mine := self.coded:
            result[q:, :r] = _kernels().cross_dense(mine.slots, mine.values, other.dense, weights, mine.size)
        if theirs := other.coded:
            result[:q, r:] = (
                result[q:, :r]
                if same
                else _kernels().cross_dense(theirs.slots, theirs.values, self.dense, weights, theirs.size)
            ).T
        if mine and theirs:
            corner = np.zeros((mine.size, theirs.size))
            _kernels().cross_coded(mine.slots, mine.values, theirs.slots, theirs.values, weights, corner, same)
            result[q:, r:] = corner + corner.T if same else corner
        return result

    def quadratic(self, other: "Matrix", matrix: Array) -> Array:
        """The form x_i' matrix z_i for every row i. The matrix is symmetric if `other` is this one."""
        q = len(self.dense)
        r = len(other.dense)
        same = other is self
        against_dense = matrix[:, :r].T.copy()
        if same:
            against_dense[:, q:] *= 2
        result = np.einsum("jm,jm->m", self.times(against_dense), other.dense)
        if theirs := other.coded:
            if not same:
                only_coded = np.hstack([np.zeros((q, r)), matrix[:q, r:]])
                result += np.einsum("jm,jm->m", other.times(only_coded), self.dense)
            if mine := self.coded:
                corner = np.ascontiguousarray(matrix[q:, r:])
                _kernels().add_quadratic(mine.slots, mine.values, theirs.slots, theirs.values, corner, result, same)
        return result

    def largest_values(self) -> Array:
        """The largest size of each column's values; for a coded column, of its entry's."""
        top = np.maximum.reduce(np.abs(self.dense), axis=1, initial=0.0)
        if (coded := self.coded) is None:
            return top
        rest = np.ones(coded.size)
        rest[coded.slots[: len(coded.values)]] = 0.0
        np.maximum.at(rest, coded.slots[: len(coded.values)].ravel(), np.abs(coded.values).ravel())
        return np.concatenate([top, rest])

    def all_columns(self) -> Array:
        """(width, m): every column as numbers, the coded ones too."""
        return self.dense if self.coded is None else np.asarray(self.times(np.eye(self.width)))

    def take(self, rows: Array) -> "Matrix":
        """The matrix of the rows at these positions."""
        coded = self.coded
        if coded:
            coded = Coded(coded.slots.take(rows, axis=1), coded.values.take(rows, axis=1), coded.size)
        return Matrix(self.dense.take(rows, axis=1), coded, self.constant and len(rows) > 0)

    def with_leading(self, columns: Array) -> "Matrix":
        """This matrix after further dense columns, which are combinations of its own."""
        return replace(self, dense=np.concatenate([columns, self.dense]))


def _weighted_product(left: Array, right: Array, weights: Array) -> Array:
    """The product left W right' of dense columns, by BLAS."""
    # dot, since matmul keeps the interpreter lock when its result is small.
    if left is right and left.size > SYMMETRIC_CELLS:
        # A product with its own transpose takes half the work.
        for sign in (-1.0, 1.0):
            if (signed := sign * weights).min() >= 0:
                # BLAS works in fours, and takes longer over three columns than over those and one of zeros.
                size = len(left)
                padded = size + 1 if size % 4 == 3 else size
                rooted = np.empty((padded, len(weights)))
                rooted[size:] = 0.0
                np.multiply(left, np.sqrt(signed), out=rooted[:size])
                return sign * np.dot(rooted, rooted.T)[:size, :size]
    if len(left) < len(right):
        return (left * weights).dot(right.T)
    return left.dot((right * weights).T)


def _kernels() -> ModuleType:
    """The compiled kernels, which are imported only when needed, as numba is slow to load."""
    from countfit.design import kernels

    return kernels
