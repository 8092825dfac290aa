"""A ridge's Newton step where columns outnumber rows, by Woodbury's identity (Hastie and Tibshirani, 2004).

With Z = W^(1/2) X, the step d solves (Z'Z + L) d = slope. For the penalized columns A and the free ones F, it follows
from u = Z d, which has an entry for each row: (I + Z_A L_A^-1 Z_A') u = Z_F d_F + Z_A L_A^-1 slope_A.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from countfit.numerics.types import Array
from countfit.solver.penalties.elastic_net.information import InformationForm, WeightedColumns
from countfit.solver.penalties.elastic_net.tolerances import SEMIDEFINITE

# Each step factors a matrix with a side of the rows times the parts, which pays up to this size.
MOST_ROWS = 1_500


class DualRidge:
    """The steps of one fit. `shares` (P,) are the penalty's weights, zero where free, and `moving` is a mask."""

    def __init__(self, form: WeightedColumns, shares: Array, moving: Array) -> None:
        self._form = form
        self._inverse = np.divide(1.0, shares, out=np.zeros(len(shares)), where=moving & (shares > 0))
        self._free = np.flatnonzero(moving & (shares == 0))

    @classmethod
    def of(cls, form: InformationForm, shares: Array, moving: Array) -> "DualRidge | None":
        """The steps, if the design's shape suits them."""
        rows = form.folded.rows.count * len(form.folded.design.layouts)
        suits = rows <= min(MOST_ROWS, int(np.count_nonzero(moving & (shares > 0))))
        return cls(form, shares, moving) if suits and isinstance(form, WeightedColumns) else None

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        """X_A diag(1 / shares) X_A', which is the same at every strength, and X_F."""
        columns = self._form.columns
        roots = np.sqrt(self._inverse)
        rooted = columns @ sparse.diags_array(roots) if sparse.issparse(columns) else columns * roots
        return _dense(rooted @ rooted.T), _dense(columns[:, self._free])

    def solved(self, weights: Array, total: float, l2: Array, slope: Array) -> Array:
        """The step. `l2` is `total` times the shares for the penalized coefficients, and holds the free ones."""
        columns = self._form.columns
        free = self._free
        roots = np.sqrt(weights)
        of_free = self._products[1] * roots[:, None]
        right_side = roots * (columns @ (self._inverse * slope)) / total
        solved = linalg.cho_solve(
            self._factor(roots, total), np.column_stack([of_free, right_side]), check_finite=False
        )
        schur = of_free.T @ solved[:, :-1] + np.diag(l2[free])
        in_free = np.linalg.solve(schur, slope[free] - of_free.T @ solved[:, -1])
        image = solved[:, :-1] @ in_free + solved[:, -1]
        step = self._inverse * (slope - columns.T @ (roots * image)) / total
        step[free] = in_free
        return np.asarray(step)

    def trace(self, weights: Array, total: float) -> float:
        """The effective number of coefficients, free ones included: the trace of the hat matrix."""
        roots = np.sqrt(weights)
        of_free = self._products[1] * roots[:, None]
        left = linalg.cho_solve(self._factor(roots, total), np.eye(len(roots)), check_finite=False)
        across = left @ of_free
        taken = np.linalg.lstsq(of_free.T @ across, across.T @ across, rcond=None)[0]
        return float(len(roots) - left.trace() + taken.trace())

    def _factor(self, roots: Array, total: float) -> tuple[Array, bool]:
        matrix = self._products[0] * (roots / total)
        matrix *= roots[:, None]
        diagonal = np.einsum("ii->i", matrix)
        diagonal += 1 + SEMIDEFINITE * diagonal
        factor: tuple[Array, bool] = linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        return factor


def _dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)
