"""The information at a point, in the form that makes a Newton step cheapest for the design's shape.

A step needs it only roughly, since the gradient is exact. So the two forms for large designs leave out the
information between the parts of a model.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from operator import iadd
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from countfit.design.design import MOST_COEFFICIENTS, Design
from countfit.design.layout import Layout, SparseLayout
from countfit.design.matrix import Matrix
from countfit.design.rows import Block, MemoryRows, Rows
from countfit.design.sums import sum_jet
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array
from countfit.solver.penalties.elastic_net.kernels import CompressedColumns
from countfit.solver.penalties.elastic_net.passes import FoldedRows
from countfit.solver.penalties.elastic_net.tolerances import SEMIDEFINITE
from countfit.solver.subspace import Subspace

Curvatures: TypeAlias = Callable[[Block], Jet]

# Up to this many coefficients, the whole matrix is cheap; up to the second number, if the rows are many times more.
FEW_COEFFICIENTS = 400
SOME_COEFFICIENTS = 1_500
ROWS_PER_COEFFICIENT = 5
# With no more entries than this in a row, a large design is mostly levels of factors, and its information is sparse.
FEW_ENTRIES = 60
# From this share of entries that aren't zero, BLAS is quicker than a sparse product.
DENSE_SHARE = 0.1


class Information(NamedTuple):
    """A positive semidefinite `matrix` (P, P). `totals` (K,) sum the rows' weights."""

    matrix: CompressedColumns
    totals: Array

    @property
    def weights(self) -> Array:
        """The rows' weights, which only `WeightedColumns` keeps."""
        assert self.matrix.weights is not None
        return self.matrix.weights

    def among(self, positions: Array) -> Array:
        """The dense matrix of these coefficients."""
        values, indices, starts, weights = self.matrix
        size = len(starts) - 1
        shape = (size if weights is None else len(weights), size)
        columns = sparse.csc_array((values, indices, starts), shape)[:, positions]
        if weights is None:
            return np.asarray(columns[positions].toarray())
        if 2 * columns.nnz < columns.shape[0] * columns.shape[1]:
            return np.asarray((columns.T @ columns.multiply(weights[:, None])).toarray())
        dense = columns.toarray()
        return np.asarray((dense.T * weights) @ dense)


class InformationForm(ABC):
    """A way to compute the information of fits to some rows."""

    # Whether it costs several passes, and so is kept for as long as it serves.
    is_costly = True

    def __init__(self, folded: FoldedRows) -> None:
        self.folded = folded

    @abstractmethod
    def at(self, curvatures: Curvatures) -> Information:
        """The information of rows with these curvatures."""


class DenseGram(InformationForm):
    """The whole matrix. Where the likelihood isn't concave, negative eigenvalues change their sign."""

    def __init__(self, folded: FoldedRows) -> None:
        super().__init__(folded)
        size = folded.design.size
        self._whole = Subspace.whole(folded.design)
        self._indices = np.tile(np.arange(size, dtype=np.uint32), size)

    def at(self, curvatures: Curvatures) -> Information:
        spans = self._whole.slot_spans

        def of_block(block: Block) -> tuple[Any, Array, bool]:
            jet = curvatures(block)
            is_concave = len(spans) == 1 and jet[0, 0].min() >= 0
            return sum_jet(jet, block.matrices, spans, None, 2)[2], _diagonal(jet, block).sum(axis=1), not is_concave

        by_slot, totals, is_doubtful = self.folded.fold(of_block)
        matrix = self._whole.gather(by_slot)
        matrix = _semidefinite(matrix) if is_doubtful else matrix
        size = len(matrix)
        return Information(CompressedColumns(matrix.ravel(), self._indices, size * np.arange(size + 1), None), totals)


class SparseGram(InformationForm):
    """A sparse matrix for each part, for factors with many levels."""

    def at(self, curvatures: Curvatures) -> Information:
        layouts = self.folded.design.layouts

        def of_block(block: Block) -> tuple[Any, ...]:
            weights = _diagonal(curvatures(block), block)
            return weights.sum(axis=1), *map(_sparse_gram, block.matrices, weights)

        totals, *parts = self.folded.fold(of_block)
        chosen = [part[layout.slots][:, layout.slots] for part, layout in zip(parts, layouts, strict=True)]
        matrix = sparse.block_diag(chosen, "csc")
        return Information(CompressedColumns(*_for_kernels(matrix), None), totals)


class WeightedColumns(InformationForm):
    """The columns themselves with the rows' weights, so that a step costs only what the columns in use do."""

    is_costly = False

    def __init__(self, folded: FoldedRows) -> None:
        super().__init__(folded)
        by_block = folded.fold(lambda block: [block.matrices], iadd)
        layouts = folded.design.layouts
        parts = [_columns([each[k] for each in by_block], layout) for k, layout in enumerate(layouts)]
        # X, with a row for each row and part.
        self.compressed = parts[0] if len(parts) == 1 else sparse.block_diag(parts, "csc")
        values, indices, starts = _for_kernels(self.compressed)
        self.is_dense = len(values) > DENSE_SHARE * folded.rows.count * folded.design.size
        # A step's time goes in reading the columns, and its exact gradient makes up for their rounding.
        self._for_steps = _in_single_precision(values), indices, starts

    @cached_property
    def columns(self) -> Any:
        """`compressed`, or the same as an array if that makes products with it quicker."""
        return self.compressed.toarray() if self.is_dense else self.compressed

    def at(self, curvatures: Curvatures) -> Information:
        # One thread is quicker, as little is done with each row.
        weights = np.hstack(self.folded.fold(lambda block: [_diagonal(curvatures(block), block)], iadd))
        return Information(CompressedColumns(*self._for_steps, weights.ravel()), weights.sum(axis=1))


def form_for(rows: Rows) -> type[InformationForm]:
    """The form that suits these rows. Only `WeightedColumns` needs them in memory."""
    design = rows.design
    if design.size <= FEW_COEFFICIENTS:
        return DenseGram
    if any(isinstance(layout, SparseLayout) for layout in design.layouts):
        return WeightedColumns
    if _has_short_rows(design):
        return SparseGram
    if not isinstance(rows, MemoryRows):
        return DenseGram if design.size <= MOST_COEFFICIENTS else WeightedColumns
    is_long = design.size <= SOME_COEFFICIENTS and rows.count >= ROWS_PER_COEFFICIENT * design.size
    return DenseGram if is_long else WeightedColumns


def _in_single_precision(values: Array) -> Array:
    """The values in half the bytes, unless some lie outside the range that those can hold."""
    try:
        with np.errstate(over="raise", under="raise"):
            return values.astype(np.float32)
    except FloatingPointError:
        return values


def _has_short_rows(design: Design) -> bool:
    return all(layout.dense_size + layout.entries <= FEW_ENTRIES for layout in design.layouts)


def _diagonal(jet: Jet, block: Block) -> Array:
    """(K, m): a weight, never negative, for each row in each part."""
    weights = np.zeros((len(block.matrices), len(block)))
    for k, matrix in enumerate(block.matrices):
        own = jet.get((k, k), weights[k])
        np.abs(own, out=weights[k])
        # A constant, such as theta, has curvatures of both signs, and only their sum matters.
        if matrix.constant and (total := weights[k].sum()) > 0:
            weights[k] *= abs(own.sum()) / total
    return weights


def _semidefinite(matrix: Array) -> Array:
    """The matrix, or one with the sizes of its eigenvalues if any of them is negative."""
    roots = np.sqrt(np.abs(matrix.diagonal()))
    roots[roots == 0] = 1.0
    scaled = np.nan_to_num(matrix / roots / roots[:, None])
    if linear.cholesky(scaled + SEMIDEFINITE * np.eye(len(scaled))) is not None:
        return matrix
    eigenvalues, vectors = np.linalg.eigh(scaled)
    return np.asarray((vectors * np.abs(eigenvalues)) @ vectors.T * roots * roots[:, None])


def _coded_rows(matrix: Matrix) -> Any:
    """The coded columns as a sparse matrix (m, S)."""
    assert matrix.coded is not None
    entries, rows = matrix.coded.slots.shape
    values = np.ones((rows, entries))
    values[:, : len(matrix.coded.values)] = matrix.coded.values.T
    slots = matrix.coded.slots.T.ravel().astype(np.int32)
    return sparse.csr_array((values.ravel(), slots, entries * np.arange(rows + 1)), (rows, matrix.coded.size))


def _sparse_gram(matrix: Matrix, weights: Array) -> Any:
    """X' W X as a sparse matrix, by slot."""
    weighted = matrix.dense * weights
    top = sparse.csr_array(weighted @ matrix.dense.T)
    if matrix.coded is None:
        return top
    coded = _coded_rows(matrix)
    side = sparse.csr_array(coded.T @ weighted.T)
    return sparse.bmat([[top, side.T], [side, coded.T @ coded.multiply(weights[:, None]).tocsr()]], "csr")


def _columns(matrices: list[Matrix], layout: Layout) -> Any:
    """One part's columns in all the blocks, as a sparse matrix in the order of the coefficients."""
    dense = np.hstack([matrix.dense for matrix in matrices])
    size, rows = dense.shape
    places = np.tile(np.arange(rows, dtype=np.int32), size)
    columns = sparse.csc_array((dense.ravel(), places, rows * np.arange(size + 1)), (rows, size))
    if matrices[0].coded is None:
        return columns
    coded = sparse.vstack([_coded_rows(matrix) for matrix in matrices], "csc")
    coded.eliminate_zeros()
    return sparse.hstack([columns, coded], "csc")[:, layout.slots]


def _for_kernels(matrix: Any) -> tuple[Array, Array, Array]:
    """A sparse matrix's values, indices in order, and starts, in the types that the kernels are compiled for."""
    matrix.sum_duplicates()
    return matrix.data, matrix.indices.astype(np.uint32), matrix.indptr.astype(np.intp)
