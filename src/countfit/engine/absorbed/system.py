"""The equations D'WD a = t. The largest factor's block is diagonal, and is eliminated exactly.

What remains is solved by conjugate gradients. In a well-connected design a few steps with a diagonal
preconditioner do; otherwise the preconditioner is the dense inverse, or an approximate sparse factor.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from countfit.engine.absorbed import kernels
from countfit.engine.absorbed.kernels import Codes
from countfit.engine.absorbed.laplacian import ApproximateFactor
from countfit.engine.absorbed.levels import Levels, by_row
from countfit.errors import ConvergenceError
from countfit.numerics import linear
from countfit.numerics.threads import ordered_map
from countfit.numerics.types import Array

# Sizes of the remainder: up to the first it is inverted in every pass if need be, up to the second on request.
DENSE_IN_PASSES = 1_500
DENSE_ON_REQUEST = 5_000
# Work of forming the dense remainder that is less than the overhead of a few steps.
TRIFLING = 300_000
PLAIN_STEPS = 60
MOST_STEPS = 5_000
THREADED_ROWS = 50_000
# A pivot below this share of its level's weight is rounding, and the level is redundant.
REDUNDANT = 1e-11
EXACT = 1e-24


class Goal(NamedTuple):
    """When a solution is good enough: its error is `tolerance` of what it leaves of `total`, or below `floor`.

    All are weighted sums of squares over the rows.
    """

    tolerance: float
    total: float = 0.0
    floor: float = 0.0


class System:
    """`weights` are by row, and `diagonal` is their total by level. `is_hard` once plain steps have failed."""

    def __init__(self, levels: Levels, weights: Array, diagonal: Array | None = None, is_hard: bool = False) -> None:
        self.levels, self.weights = levels, weights
        diagonal = levels.totals(weights) if diagonal is None else diagonal
        self._split = levels.factors.sizes[0]
        self._inverse = np.divide(1.0, diagonal, out=np.zeros(len(diagonal)), where=diagonal > 1e-290)
        self._diagonal = diagonal[self._split :].copy()
        self.is_hard = is_hard or levels.remainder * (levels.count + levels.remainder**2 // 10) < TRIFLING

    @classmethod
    def unweighted(cls, levels: Levels) -> "System":
        return cls(levels, np.ones(levels.count))

    def solve(self, right: Array, goals: list[Goal], start: Array | None = None) -> tuple[Array, Array]:
        """Solutions for `right` (q, L), and (q, q) what they explain, whose error is the square of theirs."""
        if not self.levels.remainder:
            solutions = right * self._inverse
            return solutions, np.dot(right, solutions.T)
        solutions = np.zeros(right.shape) if start is None else start.copy()
        residuals, pending = np.zeros((len(right), self.levels.remainder)), list(range(len(right)))
        mapper = ordered_map if len(self._sorted_weights) > THREADED_ROWS else map
        while pending:
            precondition, steps = (self._factored, MOST_STEPS) if self.is_hard else (self._scaled, PLAIN_STEPS)

            def descend(j: int, precondition: Callable[[Array], Array] = precondition, steps: int = steps) -> bool:
                return self._descend(right[j], goals[j], solutions[j], residuals[j], precondition, steps)

            pending = [j for j, done in zip(pending, list(mapper(descend, pending)), strict=True) if not done]
            if pending and self.is_hard:
                raise ConvergenceError(
                    "The absorbed levels are too weakly linked for their effects to be found. Absorb fewer factors."
                )
            self.is_hard |= bool(pending)
        explained = np.dot(right, solutions.T) + np.dot(solutions[:, self._split :], residuals.T)
        return solutions, (explained + explained.T) / 2

    def unseen_part(self, effects: Array) -> Array:
        """What is left of `effects` (q, L) when all that moves a weighted row is taken out."""
        for _ in range(2):
            right = np.array([self.levels.totals(self.weights * by_row(self.levels.codes, each)) for each in effects])
            floor = 1e-30 * self.weights.sum()
            effects = effects - self.solve(right, [Goal(1e-16, floor=floor)] * len(right))[0]
        return effects

    @property
    def dense_rank(self) -> int:
        return int(np.count_nonzero(self._inverse[: self._split])) + self._dense[1]

    def variance(self, codes: Codes) -> Array:
        """d' (D'WD)^- d for rows with these levels. The remainder must be small enough to invert."""
        inverse = self._inverse[codes[0]]
        if not self.levels.remainder:
            return np.asarray(inverse)
        matrix, others = self._dense[0], [other - np.uint32(self._split) for other in codes[1:]]
        shared = sum(kernels.cell_products(*self._cells, matrix, codes[0], other) for other in others)
        own = sum(matrix[left, right] for left in others for right in others)
        return np.asarray(inverse + own + inverse * (inverse * self._cell_squares[codes[0]] - 2 * shared))

    def variance_by_solving(self, codes: Codes) -> Array:
        """The same for a remainder of any size, at the cost of a solution for each row."""
        variances = np.empty(len(codes[0]))
        for start in range(0, len(variances), 4):
            places = np.array([factor[start : start + 4] for factor in codes]).T
            right = np.zeros((len(places), len(self._inverse)))
            np.put_along_axis(right, places.astype(np.intp), 1.0, axis=1)
            variances[start : start + 4] = self.solve(right, [Goal(1e-13)] * len(right))[1].diagonal()
        return variances

    def _descend(
        self,
        right: Array,
        goal: Goal,
        solution: Array,
        residual: Array,
        precondition: Callable[[Array], Array],
        steps: int,
    ) -> bool:
        """Improve `solution` in place by conjugate gradients, keeping its `residual`; whether the goal was met."""
        first, rest = solution[: self._split], solution[self._split :]
        first[:], product = self._eliminate(right[: self._split], rest)
        residual[:] = right[self._split :] - product
        explained = np.dot(right, solution) + np.dot(rest, residual)
        nothing, direction, before = np.zeros(self._split), np.zeros(len(rest)), np.inf
        for _ in range(steps):
            scaled = precondition(residual)
            error = np.dot(residual, scaled)
            left = max(abs(goal.total - explained), 1e-10 * explained)
            if not error > max(goal.tolerance * left, 1e-27 * explained, goal.floor):
                return True
            direction = scaled + (error / before) * direction
            moved, product = self._eliminate(nothing, direction)
            curvature = np.dot(direction, product)
            if not curvature > 1e-15 * np.dot(direction * direction, self._diagonal):
                return True  # all that is left is rounding, in a direction that moves no row
            length, before = error / curvature, error
            first += length * moved
            rest += length * direction
            residual -= length * product
            explained += length * error
        return False

    def _eliminate(self, right: Array, effects: Array) -> tuple[Array, Array]:
        _, starts, others = self.levels.sorted
        first, product = kernels.eliminate(
            starts, others, self._sorted_weights, self._inverse[: self._split], right, effects
        )
        return first, product

    def _scaled(self, residual: Array) -> Array:
        return np.asarray(residual * self._inverse[self._split :])

    @cached_property
    def _factored(self) -> Callable[[Array], Array]:
        levels = self.levels
        if levels.remainder <= DENSE_IN_PASSES:
            return self._dense[0].dot
        # Each other factor is preconditioned as if it were alone with the largest.
        factors, first = levels.factors, levels.codes[0][levels.sorted.order]
        spans = [slice(span.start - self._split, span.stop - self._split) for span in factors.spans[1:]]
        parts = [
            (span, ApproximateFactor(first, other - span.start, self._sorted_weights, (self._split, size)))
            for other, span, size in zip(levels.sorted.others, spans, factors.sizes[1:], strict=True)
        ]
        return lambda residual: np.concatenate([factor.solve(residual[span]) for span, factor in parts])

    @cached_property
    def _sorted_weights(self) -> Array:
        return self.weights.take(self.levels.sorted.order)

    @cached_property
    def _cells(self) -> tuple[Array, Array, Array]:
        _, starts, others = self.levels.sorted
        ends, levels, shared = kernels.merge_cells(starts, others, self._sorted_weights, self.levels.remainder)
        return ends, levels, shared

    @cached_property
    def _cell_squares(self) -> Array:
        """c' S^- c for the cells c of each level of the largest factor."""
        ends, levels, shared = self._cells
        first = np.repeat(np.arange(self._split, dtype=np.uint32), np.diff(ends))
        return np.bincount(
            first, shared * kernels.cell_products(*self._cells, self._dense[0], first, levels), self._split
        )

    @cached_property
    def _dense(self) -> tuple[Array, int]:
        """A generalized inverse of the Schur complement S, and its rank."""
        size, unit = self.levels.remainder, np.sqrt(self._inverse[self._split :])
        matrix = kernels.schur_complement(
            self.levels.sorted.others, self._sorted_weights, *self._cells, self._inverse[: self._split], size
        )
        matrix *= unit
        matrix *= unit[:, None]
        # LAPACK doesn't hold the first pivot to the tolerance.
        is_void = not matrix.diagonal().max() > REDUNDANT
        factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=REDUNDANT, lower=True, overwrite_a=True)
        kept = pivots[: 0 if is_void else rank] - 1
        inverse = linear.inverse(np.tril(factor[: len(kept), : len(kept)])) * unit[kept] * unit[kept, None]
        matrix[:] = 0.0
        matrix[np.ix_(kept, kept)] = inverse
        return matrix, len(kept)
