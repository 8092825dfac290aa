"""A ridge's Newton step on many dense columns, by conjugate gradients whose products BLAS takes in single precision.

That is quicker than `kernels.descend`, and exact enough for a fold's fit, which has only to be scored.
"""

import numpy as np

from countfit.numerics.types import Array
from countfit.solver.penalties.elastic_net.information import InformationForm, WeightedColumns
from countfit.solver.tolerances import TINY

# With fewer rows than this, the exact step of `DualRidge` is quicker.
FEWEST_ROWS = 300
MOST_ITERATIONS = 1_000


class DenseRidge:
    """The steps of all the folds' fits to some rows."""

    def __init__(self, form: WeightedColumns) -> None:
        self._spans = form.folded.design.spans
        rows = form.folded.rows.count
        # Each part's columns (n, p), divided by their largest values so that single precision has the range for them.
        self._parts: list[tuple[Array, Array]] = []
        for k, span in enumerate(self._spans):
            columns = form.compressed[k * rows : (k + 1) * rows, span].toarray()
            largest = np.abs(columns).max(axis=0) + TINY
            self._parts.append(((columns / largest).astype(np.float32), largest))

    @classmethod
    def of(cls, form: InformationForm) -> "DenseRidge | None":
        """The steps, if the design's shape suits them."""
        if isinstance(form, WeightedColumns) and form.is_dense and form.folded.rows.count >= FEWEST_ROWS:
            return cls(form)
        return None

    def solved(
        self, weights: Array, l2: Array, slope: Array, sizes: Array, guess: Array | None, tolerance: float
    ) -> Array:
        """The d that solves (X' W X + l2) d = slope, in the coefficients whose `sizes` are finite.

        As in `kernels.descend`, it stops where the squared residuals, each over its size, sum to `tolerance`.
        """
        from scipy.sparse.linalg import LinearOperator, cg

        scales = 1 / np.sqrt(sizes)
        ridge = l2 / sizes
        shape = (len(slope), len(slope))
        solved, _ = cg(
            LinearOperator(shape, lambda x: scales * self._product(weights, scales * x) + ridge * x, dtype=float),
            scales * slope,
            None if guess is None else np.divide(guess, scales, out=np.zeros(len(guess)), where=scales > 0),
            rtol=0.0,
            atol=np.sqrt(tolerance) / 2,
            maxiter=MOST_ITERATIONS,
            M=LinearOperator(shape, lambda residual: residual / (1 + ridge), dtype=float),
        )
        return np.asarray(scales * solved)

    def _product(self, weights: Array, vector: Array) -> Array:
        """X' W X times the vector."""
        by_part = zip(self._parts, weights.reshape(len(self._parts), -1), self._spans, strict=True)
        return np.concatenate(
            [
                largest * _in_single_precision(columns.T, own * _in_single_precision(columns, largest * vector[span]))
                for (columns, largest), own, span in by_part
            ]
        )


def _in_single_precision(matrix: Array, vector: Array) -> Array:
    """The product with a single-precision matrix. The vector is scaled into the range of that type, and back."""
    largest = np.abs(vector).max(initial=TINY)
    return np.asarray(matrix.dot((vector / largest).astype(np.float32)).astype(float) * largest)
