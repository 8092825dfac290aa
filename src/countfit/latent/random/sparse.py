"""The factorization of H with several groupings: sparse columns, and then a dense block."""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

import numpy as np
from scipy.linalg import lapack

from countfit.errors import DataError, listing
from countfit.latent.random.elimination_order import ALWAYS_DENSE, elimination_order
from countfit.latent.random.structure import Structure
from countfit.latent.random.tolerances import INVERSE_DIFFERENCE, LARGEST_INVERSE_CHANGE, LEAST_CHANGE
from countfit.latent.random.z_matrix import Cells, Pair
from countfit.numerics import linear
from countfit.numerics.types import Array

MOST_DENSE = 6_000
MOST_ENTRIES = 60_000_000
# The step of a difference is divided by the first, at most the second times.
SHORTENING = 100.0
MOST_SHORTENINGS = 5


class SparsePattern:
    """The pattern with several groupings, which are eliminated from the largest down.

    Nested ones cause no fill; crossed ones leave a dense tail.

    The numbers of a matrix lie in one array: the sparse columns' diagonal, their other entries, and the tail.
    """

    def __init__(self, structure: Structure, pairs: list[Pair]) -> None:
        self.size = size = structure.size
        self.series = len(structure.series)
        numbers = structure.split(np.arange(size))
        grids = [
            np.broadcast_arrays(numbers[pair.first][:, None, pair.left], numbers[pair.second][None, :, pair.right])
            for pair in pairs
        ]
        self.shapes = [grid[0].shape for grid in grids]
        self.left, self.right = (np.concatenate([grid[side].ravel() for grid in grids]) for side in (0, 1))
        self.order = np.arange(size) if size <= ALWAYS_DENSE else elimination_order(structure, pairs)
        place = np.argsort(self.order)
        row = np.maximum(place[self.left], place[self.right])
        column = np.minimum(place[self.left], place[self.right])
        self.starts = np.zeros(1, np.int64)
        self.rows = np.zeros(0, np.int64)
        if size > ALWAYS_DENSE:
            by_column = np.argsort(column)
            starts = np.searchsorted(column[by_column], np.arange(size + 1))
            leading = max(own.size for own in numbers)
            self.starts, self.rows = _kernels().fill_pattern(starts, row[by_column], leading, MOST_ENTRIES)
        self.sparse = sparse = len(self.starts) - 1
        self.dense = size - sparse
        _check_size(structure, self.dense)
        entries = np.repeat(np.arange(sparse), np.diff(self.starts)) * size + self.rows
        in_sparse = np.where(row == column, row, sparse + np.searchsorted(entries, column * size + row))
        in_tail = sparse + len(self.rows) + (column - sparse) * self.dense + row - sparse
        self.places = np.where(column < sparse, in_sparse, in_tail)

    def factor(self, cells: Cells) -> "SparseFactor | None":
        numbers, diagonal, values, tail = self.empty()
        numbers[self.places] = flattened(cells)
        diagonal += 1
        tail.reshape(-1)[:: self.dense + 1] += 1
        if self.sparse and not _kernels().eliminate(self.starts, self.rows, diagonal, values, tail):
            return None
        lower, failed = lapack.dpotrf(tail.T, lower=True, overwrite_a=True)
        return None if failed else SparseFactor(self, cells, diagonal, values, lower)

    def empty(self) -> tuple[Array, Array, Array, Array]:
        """Zeros for a matrix, and its three parts."""
        end = self.sparse + len(self.rows)
        numbers = np.zeros(end + self.dense**2)
        return numbers, numbers[: self.sparse], numbers[self.sparse : end], numbers[end:].reshape((self.dense,) * 2)

    def cells(self, values: Array) -> Cells:
        """Flat values, split by pair of groupings."""
        cells = []
        at = 0
        for shape in self.shapes:
            cells.append(values[at : (at := at + shape[0] * shape[1] * shape[2])].reshape(shape))
        return cells


@dataclass(eq=False)
class SparseFactor:
    """The L D L' factor of the sparse columns (`pivots` and `values`), and the Cholesky factor of the dense `tail`."""

    pattern: SparsePattern
    cells: Cells
    pivots: Array
    values: Array
    tail: Array

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.pivots).sum() + 2 * np.log(self.tail.diagonal()).sum())

    @cached_property
    def inverse(self) -> Cells:
        pattern = self.pattern
        numbers, diagonal, values, tail = pattern.empty()
        if pattern.dense:
            tail[:] = lapack.dpotri(self.tail, lower=True)[0].T
        if pattern.sparse:
            _kernels().invert(pattern.starts, pattern.rows, self.pivots, self.values, diagonal, values, tail)
        return pattern.cells(numbers.take(pattern.places))

    def solve(self, right: Array) -> Array:
        pattern = self.pattern
        ordered = right.take(pattern.order)
        if pattern.sparse:
            _kernels().forward(pattern.starts, pattern.rows, self.values, ordered)
        ordered[pattern.sparse :] = linear.solve(self.tail, ordered[pattern.sparse :])
        return self._backward(ordered)

    def correlated(self, normals: Array) -> Array:
        leading, rest = np.split(normals, [self.pattern.sparse])
        return self._backward(np.concatenate([leading * np.sqrt(self.pivots), rest @ linear.inverse_factor(self.tail)]))

    def _backward(self, ordered: Array) -> Array:
        """The whole of a solution from the tail's part, in the effects' own order."""
        pattern = self.pattern
        result = np.empty_like(ordered)
        if pattern.sparse:
            _kernels().backward(pattern.starts, pattern.rows, self.pivots, self.values, ordered)
        result[pattern.order] = ordered
        return result

    def inverse_change(self, change: Cells) -> Cells:
        """The derivative of `inverse` by a difference, which takes factorizations but touches no rows."""
        step = INVERSE_DIFFERENCE / max(np.abs(flattened(change) * self._unit).max(), LEAST_CHANGE)
        # The curvature in a rho near one is what is left of large terms, so that needs a central difference.
        is_central = any(rate.any() for rate in change[len(change) - self.pattern.series :])
        step *= SHORTENING if is_central else 1.0
        for _ in range(MOST_SHORTENINGS):
            start = self._moved(change, -step) if is_central else self
            end = self._moved(change, step)
            # There, too, a small share of the diagonal is a large change in the inverse.
            if start and end and not (self.pattern.series and self._is_far_from(end)):
                length = 2 * step if is_central else step
                return [(after - before) / length for after, before in zip(end.inverse, start.inverse, strict=True)]
            step /= SHORTENING
        return [np.full_like(rate, np.nan) for rate in change]

    def _moved(self, change: Cells, step: float) -> "SparseFactor | None":
        return self.pattern.factor([own + step * rate for own, rate in zip(self.cells, change, strict=True)])

    def _is_far_from(self, other: "SparseFactor") -> bool:
        """Whether a conditional variance differs by too much for a difference to give its derivative."""
        on_diagonal = self.pattern.left == self.pattern.right
        ratios = flattened(other.inverse)[on_diagonal] / flattened(self.inverse)[on_diagonal]
        return bool(np.abs(ratios - 1).max() > LARGEST_INVERSE_CHANGE)

    @cached_property
    def _unit(self) -> Array:
        """The factors that scale each cell to the diagonal."""
        left = self.pattern.left
        right = self.pattern.right
        root = np.empty(self.pattern.size)
        root[left[left == right]] = (1 + np.abs(flattened(self.cells)[left == right])) ** -0.5
        return root[left] * root[right]


def flattened(cells: Cells) -> Array:
    return np.concatenate([values.ravel() for values in cells])


def _check_size(structure: Structure, dense: int) -> None:
    """Refuse crossed effects whose dense tail would need too much memory."""
    if dense > MOST_DENSE:
        sizes = listing(f"{grouping.label!r} has {grouping.count:,} levels" for grouping in structure.groupings)
        raise DataError(
            f"The crossed random effects need too much memory: {sizes}, and beyond the largest grouping "
            f"{dense:,} effects are tied to each other; the limit is {MOST_DENSE:,}. Use fewer groupings or slopes, "
            "or absorb= with cluster= instead."
        )


def _kernels() -> ModuleType:
    from countfit.latent.random import kernels

    return kernels
