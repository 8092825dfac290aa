"""The factorization of H where an `ar1` term is the only random effect, in time linear in its levels.

LAPACK does all the work, so no compiled kernel is loaded.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from countfit.numerics.recurrence import recurrence
from countfit.numerics.types import Array


class TridiagonalPattern:
    """The pattern with one `ar1` term, whose two `Cells` are the diagonal and the entries next to it."""

    def factor(self, cells: list[Array]) -> "TridiagonalFactor | None":
        pivots, shares, failed = lapack.dpttrf(1 + cells[0][0, 0], cells[1][0, 0], overwrite_d=True)
        return None if failed or not np.isfinite(pivots.sum()) else TridiagonalFactor(cells, pivots, shares)


@dataclass(eq=False)
class TridiagonalFactor:
    """The L D L' factor of a tridiagonal H. D has the `pivots`, and L the `shares` below its diagonal of ones."""

    cells: list[Array]
    pivots: Array
    shares: Array

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.pivots).sum())

    @cached_property
    def inverse(self) -> list[Array]:
        diagonal = recurrence(self.shares**2, 1 / self.pivots, backwards=True)
        return [diagonal[None, None], (-self.shares * diagonal[1:])[None, None]]

    def solve(self, right: Array) -> Array:
        return np.asarray(lapack.dpttrs(self.pivots, self.shares, right)[0])

    def correlated(self, normals: Array) -> Array:
        return recurrence(-self.shares, normals / np.sqrt(self.pivots), backwards=True)

    def inverse_change(self, change: list[Array]) -> list[Array]:
        """The derivative of `inverse`, from those of the recurrences for the pivots and for the inverse."""
        shares = self.shares
        squares = shares * shares
        diagonal = self.inverse[0][0, 0]
        between = change[1][0, 0]
        terms = change[0][0, 0].copy()
        terms[1:] -= 2 * shares * between
        d_pivots = recurrence(squares, terms)
        d_shares = (between - shares * d_pivots[:-1]) / self.pivots[:-1]
        terms = -d_pivots / self.pivots**2
        terms[:-1] += 2 * shares * d_shares * diagonal[1:]
        d_diagonal = recurrence(squares, terms, backwards=True)
        return [d_diagonal[None, None], -(d_shares * diagonal[1:] + shares * d_diagonal[1:])[None, None]]
