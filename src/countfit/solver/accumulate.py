"""The one pass over the rows: their derivatives in eta become a gradient and an information in the coefficients."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from countfit.design.matrix import Matrix
from countfit.design.rows import Block, Rows
from countfit.design.sums import sum_jet
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver.subspace import Subspace, linear_predictors

RowTerms: TypeAlias = Callable[[Block, list[PerRow]], Jet]

# From this many coefficients, a subspace with under one in so many of them is summed in columns of its own.
LARGE_DESIGN = 100
SMALL_PART = 8


class Sums(NamedTuple):
    """A value with its gradient and its information, which is minus the Hessian. What wasn't asked for is empty."""

    value: float
    gradient: Array
    information: Array


class _OwnColumns(NamedTuple):
    """A subspace's directions as columns: for each predictor, the `axes` by slot of the `coordinates` that move it."""

    axes: list[Array]
    spans: list[slice]
    coordinates: Array

    def gather(self, sums: Array) -> Array:
        """A gradient or an information in these columns, as one in the free coefficients."""
        gathered = self.coordinates @ sums
        return np.asarray(gathered if sums.ndim == 1 else gathered @ self.coordinates.T)


def _own_columns(subspace: Subspace) -> _OwnColumns | None:
    """The columns of a subspace that is a small part of a large design, whose whole information isn't worth summing."""
    size = subspace.design.size
    if size < LARGE_DESIGN or len(subspace) * SMALL_PART > size or not subspace.design.penalized.any():
        return None
    identity = np.eye(len(subspace))
    placed = subspace.to_slots(identity, from_origin=False)
    moving = [axes.any(axis=1) for axes in placed]
    ends = np.cumsum([0, *map(np.count_nonzero, moving)]).tolist()
    return _OwnColumns(
        [axes[own] for axes, own in zip(placed, moving, strict=True)],
        list(map(slice, ends, ends[1:])),
        np.hstack([identity[:, own] for own in moving]),
    )


def accumulate(
    rows: Rows, subspace: Subspace, free: Array, terms: RowTerms, order: int = 2, weighted: bool = True
) -> Sums:
    """Sum `terms(block, eta)` over the rows, each times its multiplier if `weighted`."""
    return accumulate_with(None, rows, subspace, free, terms, order, weighted)[0]


def accumulate_with(
    statistic: Callable[[Block, Jet], float] | None,
    rows: Rows,
    subspace: Subspace,
    free: Array,
    terms: RowTerms,
    order: int = 2,
    weighted: bool = True,
) -> tuple[Sums, float]:
    """The sums of `accumulate`, and from the same pass the total of a `statistic` of each block's terms."""
    coefficients = subspace.to_slots(free)
    spans = subspace.slot_spans
    own = _own_columns(subspace)

    def of_block(block: Block) -> tuple[float, Array | None, Array | None, float]:
        matrices = subspace.extend(block)
        jet = terms(block, linear_predictors(matrices, coefficients, block))
        share = 0.0 if statistic is None else statistic(block, jet)
        if own is not None:
            matrices = [Matrix(np.atleast_2d(m.times(axes))) for m, axes in zip(matrices, own.axes, strict=True)]
        return *sum_jet(
            jet, matrices, spans if own is None else own.spans, block.outcome.multiplier if weighted else None, order
        ), share

    value, gradient, hessian, total = rows.fold(of_block)
    gather = subspace.gather if own is None else own.gather
    sums = Sums(
        float(value),
        _NOTHING if gradient is None else gather(gradient),
        _NOTHING if hessian is None else -gather(hessian),
    )
    return sums, total


def gram(rows: Rows, subspace: Subspace, weights: RowTerms, free: Array | None = None, weighted: bool = False) -> Array:
    """The Gram matrix X' W X, where `weights` gives each row's K x K matrix as the second derivatives of a jet."""
    return -accumulate(
        rows, subspace, np.zeros(len(subspace)) if free is None else free, weights, 2, weighted
    ).information


def largest_column_values(rows: Rows, subspace: Subspace) -> Array:
    """How far a unit change in each coordinate can move each predictor, shape (K, F)."""

    def of_block(block: Block) -> Array:
        return np.concatenate([matrix.largest_values() for matrix in subspace.extend(block)])

    by_slot = rows.fold(of_block, lambda a, b: np.maximum(a, b))
    if subspace.plain and len(subspace.slot_spans) == 1:
        return by_slot[None]
    apart = np.zeros((len(subspace.slot_spans), len(by_slot)))
    for row, span in zip(apart, subspace.slot_spans, strict=True):
        row[span] = by_slot[span]
    return apart if subspace.plain else np.array([subspace.gather(row) for row in apart])


_NOTHING = np.zeros(0)
