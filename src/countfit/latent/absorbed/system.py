"""The equations D'WD a = t. The largest factor's block is diagonal, and is eliminated exactly.

What remains is solved by conjugate gradients (Hestenes and Stiefel, 1952). In a well-connected design a few steps
with a diagonal preconditioner do; otherwise the preconditioner is the dense inverse, or an approximate sparse factor.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from countfit.errors import ConvergenceError
from countfit.latent.absorbed import Codes
from countfit.latent.absorbed.levels import Levels, by_row, compiled, reordered
from countfit.latent.absorbed.tolerances import (
    LEAST_UNEXPLAINED,
    LEAST_WEIGHT,
    NULL_CURVATURE,
    NULL_PART_ACCURACY,
    NULL_PART_FLOOR,
    PLAIN_PROGRESS,
    REDUNDANT,
    SQUARED_ROUNDING,
    VARIANCE_ACCURACY,
)
from countfit.numerics import linear
from countfit.numerics.threads import ordered_map
from countfit.numerics.types import Array

# Sizes of the remainder: up to the first it is inverted in every pass if need be, up to the second on request.
DENSE_IN_PASSES = 1_500
DENSE_ON_REQUEST = 5_000
# Work of forming the dense remainder that is less than the overhead of a few steps.
CHEAP_WORK = 300_000
# The number of steps with the diagonal preconditioner over which their progress is judged.
PLAIN_TRIAL = 10
MOST_STEPS = 5_000
THREADED_ROWS = 50_000
# Rows whose variances are solved for at a time. Each holds a few vectors of all the levels.
SOLVED_TOGETHER = 4


class CGTolerance(NamedTuple):
    """Conjugate gradients stop at an error of `relative` times what is left of `total`, or one below `floor`.

    All are weighted sums of squares over the rows.
    """

    relative: float
    total: float = 0.0
    floor: float = 0.0


class _Preconditioner(NamedTuple):
    """A preconditioner, and the weights that it was made for."""

    solve: Callable[[Array], Array]
    weights: Array


class System:
    """The normal equations of the effects, under given weights.

    `weights` are by row, and `diagonal` is their total by level. `is_hard` is set once the diagonal preconditioner
    has failed. An `earlier` system of the same levels passes that on, and its preconditioner if the weights are still
    alike.
    """

    def __init__(
        self, levels: Levels, weights: Array, diagonal: Array | None = None, earlier: "System | None" = None
    ) -> None:
        self.levels = levels
        self.weights = weights
        diagonal = levels.totals(weights) if diagonal is None else diagonal
        self._split = levels.factors.sizes[0]
        self._inverse = np.divide(1.0, diagonal, out=np.zeros(len(diagonal)), where=diagonal > LEAST_WEIGHT)
        self._diagonal = diagonal[self._split :].copy()
        is_cheap = levels.remainder * (levels.count + levels.remainder**2 // 10) < CHEAP_WORK
        self.is_hard: bool = is_cheap or (earlier is not None and earlier.is_hard)
        self._preconditioner: _Preconditioner | None = None
        if earlier is not None and earlier._preconditioner is not None and not is_cheap:
            before = earlier._preconditioner.weights
            self._preconditioner = earlier._preconditioner if (np.abs(weights - before) <= before / 2).all() else None

    @classmethod
    def unweighted(cls, levels: Levels) -> "System":
        return cls(levels, np.ones(levels.count))

    def solve(self, right: Array, tolerances: list[CGTolerance], start: Array | None = None) -> tuple[Array, Array]:
        """The solutions for `right` (q, L), and the cross-products (q, q) that they explain.

        The error of those is the square of the solutions'.
        """
        if not self.levels.remainder:
            solutions = right * self._inverse
            return solutions, np.dot(right, solutions.T)
        solutions = np.zeros(right.shape) if start is None else start.copy()
        residuals = np.zeros((len(right), self.levels.remainder))
        pending = list(range(len(right)))
        mapper = ordered_map if len(self._sorted_weights) > THREADED_ROWS else map
        while pending:
            if self.is_hard and self._preconditioner is None:
                self._preconditioner = self._factorized()
            met = list(
                mapper(
                    lambda j: self._conjugate_gradients(right[j], tolerances[j], solutions[j], residuals[j]), pending
                )
            )
            pending = [j for j, done in zip(pending, met, strict=True) if not done]
            if pending and self.is_hard:
                raise ConvergenceError(
                    "The absorbed levels are too weakly linked for their effects to be found. Absorb fewer factors."
                )
            self.is_hard |= bool(pending)
        explained = np.dot(right, solutions.T) + np.dot(solutions[:, self._split :], residuals.T)
        return solutions, (explained + explained.T) / 2

    def null_part(self, effects: Array) -> Array:
        """The part of `effects` (q, L) that is left when all that moves a weighted row is taken out."""
        for _ in range(2):
            right = np.array([self.levels.totals(self.weights * by_row(self.levels.codes, each)) for each in effects])
            floor = NULL_PART_FLOOR * self.weights.sum()
            effects = effects - self.solve(right, [CGTolerance(NULL_PART_ACCURACY, floor=floor)] * len(right))[0]
        return effects

    @property
    def dense_rank(self) -> int:
        """The rank of D'WD, from the dense Schur complement."""
        return int(np.count_nonzero(self._inverse[: self._split])) + self._dense[1]

    def variance(self, codes: Codes) -> Array:
        """The variance d' (D'WD)^- d for rows with these levels. The remainder must be small enough to invert."""
        inverse = self._inverse[codes[0]]
        if not self.levels.remainder:
            return np.asarray(inverse)
        matrix = self._dense[0]
        others = [other - np.uint32(self._split) for other in codes[1:]]
        shared = sum(compiled().cell_products(*self._cells, matrix, codes[0], other) for other in others)
        own = sum(matrix[left, right] for left in others for right in others)
        return np.asarray(inverse + own + inverse * (inverse * self._cell_squares[codes[0]] - 2 * shared))

    def variance_by_solving(self, codes: Codes) -> Array:
        """The `variance` for a remainder of any size, at the cost of a solution for each row."""
        variances = np.empty(len(codes[0]))
        for start in range(0, len(variances), SOLVED_TOGETHER):
            places = np.array([factor[start : start + SOLVED_TOGETHER] for factor in codes]).T
            right = np.zeros((len(places), len(self._inverse)))
            np.put_along_axis(right, places.astype(np.intp), 1.0, axis=1)
            explained = self.solve(right, [CGTolerance(VARIANCE_ACCURACY)] * len(right))[1]
            variances[start : start + SOLVED_TOGETHER] = explained.diagonal()
        return variances

    def _conjugate_gradients(self, right: Array, tolerance: CGTolerance, solution: Array, residual: Array) -> bool:
        """Improve `solution` and its `residual` in place by conjugate gradients. Returns whether they converged."""
        first = solution[: self._split]
        rest = solution[self._split :]
        first[:], product = self._eliminate(right[: self._split], rest)
        residual[:] = right[self._split :] - product
        explained = np.dot(right, solution) + np.dot(rest, residual)
        nothing = np.zeros(self._split)
        direction = np.zeros(len(rest))
        before = np.inf
        errors = []
        for step in range(MOST_STEPS):
            scaled = (
                residual * self._inverse[self._split :]
                if self._preconditioner is None
                else self._preconditioner.solve(residual)
            )
            errors.append(error := np.dot(residual, scaled))
            left = max(abs(tolerance.total - explained), LEAST_UNEXPLAINED * explained)
            if not error > max(tolerance.relative * left, SQUARED_ROUNDING * explained, tolerance.floor):
                return True
            if (
                self._preconditioner is None
                and step >= PLAIN_TRIAL
                and error > PLAIN_PROGRESS * errors[-1 - PLAIN_TRIAL]
            ):
                return False
            direction = scaled + (error / before) * direction
            moved, product = self._eliminate(nothing, direction)
            curvature = np.dot(direction, product)
            if not curvature > NULL_CURVATURE * np.dot(direction * direction, self._diagonal):
                return True  # all that is left is rounding, in a direction that moves no row
            length = error / curvature
            before = error
            first += length * moved
            rest += length * direction
            residual -= length * product
            explained += length * error
        return False

    def _eliminate(self, right: Array, effects: Array) -> tuple[Array, Array]:
        """The largest factor's effects given the others', and the others' part of D'WD times both."""
        _, starts, others = self.levels.sorted
        weights = self._sorted_weights
        if self.is_hard and len(others) == 1:
            # In such designs most rows repeat a pair of levels.
            starts = self._cells[0]
            others = self._cells[1:2]
            weights = self._cells[2]
        first, product = compiled().eliminate(starts, others, weights, self._inverse[: self._split], right, effects)
        return first, product

    def _factorized(self) -> _Preconditioner:
        """The preconditioner for a poorly connected design: the dense inverse, or approximate sparse factors."""
        ends, levels, shared = self._cells
        if self.levels.remainder <= DENSE_IN_PASSES:
            return _Preconditioner(self._dense[0].dot, self.weights)
        from countfit.latent.absorbed.laplacian import ApproximateFactor

        # Each other factor is preconditioned as if it were alone with the largest.
        first = np.repeat(np.arange(self._split), np.diff(ends))
        parts = []
        for span in self.levels.factors.spans[1:]:
            start = span.start - self._split
            stop = span.stop - self._split
            own = (levels >= start) & (levels < stop)
            factor = ApproximateFactor(first[own], levels[own] - start, shared[own], (self._split, stop - start))
            parts.append((slice(start, stop), factor))
        return _Preconditioner(
            lambda right: np.concatenate([factor.solve(right[span]) for span, factor in parts]), self.weights
        )

    @cached_property
    def _sorted_weights(self) -> Array:
        return reordered(self.weights, self.levels.sorted.order)

    @cached_property
    def _cells(self) -> tuple[Array, Array, Array]:
        """The weight that each level of the largest factor shares with each other level, as a CSR matrix."""
        _, starts, others = self.levels.sorted
        ends, levels, shared = compiled().merge_cells(starts, others, self._sorted_weights, self.levels.remainder)
        return ends, levels, shared

    @cached_property
    def _cell_squares(self) -> Array:
        """The quadratic form c' S^- c for the cells c of each level of the largest factor."""
        ends, levels, shared = self._cells
        first = np.repeat(np.arange(self._split, dtype=np.uint32), np.diff(ends))
        return np.bincount(
            first, shared * compiled().cell_products(*self._cells, self._dense[0], first, levels), self._split
        )

    @cached_property
    def _dense(self) -> tuple[Array, int]:
        """A generalized inverse of the Schur complement S, and its rank."""
        size = self.levels.remainder
        unit = np.sqrt(self._inverse[self._split :])
        matrix = compiled().schur_complement(
            self.levels.sorted.others, self._sorted_weights, *self._cells, self._inverse[: self._split], size
        )
        matrix *= unit
        matrix *= unit[:, None]
        # LAPACK doesn't hold the first pivot to the tolerance.
        is_zero = not matrix.diagonal().max() > REDUNDANT
        factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=REDUNDANT, lower=True, overwrite_a=True)
        kept = pivots[: 0 if is_zero else rank] - 1
        inverse = linear.inverse(np.tril(factor[: len(kept), : len(kept)])) * unit[kept] * unit[kept, None]
        matrix[:] = 0.0
        matrix[np.ix_(kept, kept)] = inverse
        return matrix, len(kept)
