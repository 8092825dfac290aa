"""Passes over the rows that give the log-likelihoods and gradients of several fits at once."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from operator import iadd
from typing import NamedTuple, TypeVar

import numpy as np

from countfit.design.matrix import Matrix
from countfit.design.rows import Block, MemoryRows, Rows, spread_positions, summed
from countfit.families.outcome import Outcome, product
from countfit.numerics.jets import Jet
from countfit.numerics.threads import ordered_map
from countfit.numerics.types import Array, PerRow
from countfit.solver.likelihood import Likelihood
from countfit.solver.penalties.elastic_net import kernels
from countfit.solver.starts import pooled_outcome

Result = TypeVar("Result")

# The fold of a fit that holds no rows out.
NO_FOLD = -1
# A path takes hundreds of passes, so blocks are kept up to this many cells (800 MB).
KEPT_PATH_CELLS = 100_000_000
# Below this share of coefficients that aren't zero, a loop that skips the others is quicker than BLAS.
SPARSE_SHARE = 0.25
# From this many columns, compiled loops give the folds' predictors and gradients sooner than BLAS.
WIDE = 200
# Starting values come from a sample of this many rows.
STARTING_ROWS = 20_000

_NO_ROWS = np.zeros(0, np.intp)


class Evaluation(NamedTuple):
    """A fit's log-likelihood without its constants, and the gradient. `held_out` is that of the rows of its fold."""

    value: float
    gradient: Array
    held_out: float


class FoldedRows:
    """Rows, with the fold of each if there are `labels`. The fit of a fold leaves that fold's rows out."""

    def __init__(self, rows: Rows, labels: Array | None = None) -> None:
        self.rows = rows
        self.design = rows.design
        self.labels = labels
        self._blocks: list[Block] | None = None
        self._held: dict[tuple[int, int], Array] = {}
        if isinstance(rows, MemoryRows) and rows.count * rows.design.cells_per_row <= KEPT_PATH_CELLS:
            self._blocks = rows.fold(lambda block: [block], iadd)

    def fold(self, function: Callable[[Block], Result], combine: Callable[[Result, Result], Result] = summed) -> Result:
        """Apply `function` to each block, and combine the results in row order."""
        if self._blocks is None:
            return self.rows.fold(function, combine)
        return reduce(combine, ordered_map(function, self._blocks))

    def held_out(self, fold: int) -> Callable[[Block], Array]:
        """The function that gives the positions of this fold's rows in a block."""
        if (labels := self.labels) is None or fold == NO_FOLD:
            return _no_rows

        def positions(block: Block) -> Array:
            if (key := (block.start, fold)) not in self._held:
                self._held[key] = np.flatnonzero(labels[block.start : block.start + len(block)] == fold)
            return self._held[key]

        return positions

    def sample_outcome(self, fold: int) -> tuple[Outcome, list[Array | None]]:
        """The outcome and the offsets of a sample of the rows of this fold's fit."""
        obs, offsets = self._sample
        if self.labels is None:
            return obs, offsets
        used = np.flatnonzero(self.labels[spread_positions(self.rows.count, STARTING_ROWS)] != fold)
        return obs.take(used), [None if offset is None else offset[used] for offset in offsets]

    @cached_property
    def _sample(self) -> tuple[Outcome, list[Array | None]]:
        return pooled_outcome(self.rows.starting_sample(STARTING_ROWS))

    def evaluate(self, likelihood: Likelihood, points: Array, folds: Sequence[int]) -> list[Evaluation]:
        """The evaluations of these folds' fits, at their points (F, P)."""
        design = self.design
        coefficients = design.to_slots(points)
        held_out = [self.held_out(fold) for fold in folds]

        def of_block(block: Block) -> tuple[Array, ...]:
            products = [_times(matrix, placed) for matrix, placed in zip(block.matrices, coefficients, strict=True)]
            totals = np.empty((2, len(held_out)))
            slopes = np.empty((len(products), len(held_out), len(block)))
            multiplier = block.outcome.multiplier
            for f, positions in enumerate(held_out):
                held = positions(block)
                jet = likelihood.terms(block, _with_offsets([each[f] for each in products], block), 1)
                values = product(jet[()], multiplier)
                totals[1, f] = values[held].sum()
                totals[0, f] = values.sum() - totals[1, f]
                # A held-out row's value may be huge or undefined, and must then stay out of the sum.
                if not abs(totals[1, f]) <= abs(totals[0, f]):
                    totals[0, f] = np.delete(values, held).sum()
                for k, own in enumerate(slopes[:, f]):
                    own[:] = product(jet.get((k,), 0.0), multiplier)
                    own[held] = 0.0
            return totals, *map(_transposed_times, block.matrices, slopes)

        totals, *by_slot = self.fold(of_block)
        gradients = np.hstack(
            [each.take(layout.slots, 1) for each, layout in zip(by_slot, design.layouts, strict=True)]
        )
        return list(map(Evaluation, totals[0].tolist(), gradients, totals[1].tolist()))

    def curvatures(self, likelihood: Likelihood, point: Array, fold: int) -> Callable[[Block], Jet]:
        """The function that gives minus the second derivatives of a block's weighted rows; zero where held out."""
        coefficients = self.design.to_slots(point[None])
        positions = self.held_out(fold)

        def of_block(block: Block) -> Jet:
            products = [_times(matrix, placed)[0] for matrix, placed in zip(block.matrices, coefficients, strict=True)]
            held = positions(block)
            found: Jet = {}
            for key, term in likelihood.terms(block, _with_offsets(products, block), 2).items():
                if len(key) == 2:
                    found[key] = np.negative(product(term, block.outcome.multiplier), out=np.empty(len(block)))
                    found[key][held] = 0.0
            return found

        return of_block


def _no_rows(block: Block) -> Array:
    return _NO_ROWS


def _with_offsets(products: Sequence[PerRow], block: Block) -> list[PerRow]:
    return [each if offset is None else each + offset for each, offset in zip(products, block.offsets, strict=True)]


def _times(matrix: Matrix, coefficients: Array) -> Array:
    """The predictors (F, m) for coefficients (F, width); (F,) if they are the same in every row."""
    if matrix.constant:
        return np.asarray(coefficients @ matrix.dense[:, 0])
    is_wide = matrix.coded is None and matrix.width >= WIDE
    if not is_wide or np.count_nonzero(coefficients) >= SPARSE_SHARE * coefficients.size:
        return np.asarray(matrix.times(coefficients))
    result = np.zeros((len(coefficients), matrix.dense.shape[1]))
    kernels.add_sparse_times(matrix.dense, coefficients, result)
    return result


def _transposed_times(matrix: Matrix, vectors: Array) -> Array:
    """The products X' v (F, width), for vectors (F, m)."""
    if matrix.coded is None and len(vectors) > 1 and matrix.width >= WIDE:
        out = np.empty((len(vectors) + 3, matrix.width + 3))
        kernels.few_products(matrix.dense, vectors, out)
        return out[:-3, :-3]
    if matrix.coded is None:
        return np.asarray(np.dot(matrix.dense, vectors.T).T)
    return np.array([matrix.transposed_times(vector) for vector in vectors])
