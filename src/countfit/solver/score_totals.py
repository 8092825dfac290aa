"""The totals of a fit's scores under any numbering of its rows, such as by time or by sampling unit."""

from collections.abc import Callable
from functools import partial

import numpy as np

from countfit.design.rows import Block
from countfit.design.totals import KeyedTotals, totals_by_group
from countfit.families.outcome import product
from countfit.numerics.types import Array
from countfit.solver.likelihood import Likelihood
from countfit.solver.scores import RowScores, Scores, block_scores, outer_products

# A value for each row of a block.
OfRows = Callable[[Block], Array]


def score_totals(scores: Scores, codes_of: OfRows, count: int) -> Array:
    """(count, F): the total score of the rows with each code."""
    assert isinstance(scores, RowScores)
    subspace = scores.likelihood.subspace
    of_block = partial(_totals, scores.likelihood, scores.free, scores.added, codes_of)
    totals = np.zeros((count, len(subspace)))
    to_free = None if subspace.plain else np.hstack(subspace.to_slots(np.eye(len(subspace)), from_origin=False))
    for found, by_slot in scores.rows.fold(of_block).pieces:
        totals[found] += (by_slot if to_free is None else to_free @ by_slot).T
    return totals


def weighted_products(scores: Scores, factors_of: OfRows) -> Array:
    """(F, F): the sum of the outer products of the rows' scores, times these factors. A row's copies count as one."""
    assert isinstance(scores, RowScores)
    of_block = partial(_products, scores.likelihood, scores.free, scores.added, factors_of)
    return scores.likelihood.subspace.gather(scores.rows.fold(of_block))


def _totals(likelihood: Likelihood, free: Array, added: Array | None, codes_of: OfRows, block: Block) -> KeyedTotals:
    found, codes = np.unique(codes_of(block), return_inverse=True)
    matrices, slopes, _ = block_scores(likelihood, free, block, added)
    totals = [
        totals_by_group(matrix, product(slopes.get(k, 0.0), block.outcome.copies), codes, len(found))
        for k, matrix in enumerate(matrices)
    ]
    return KeyedTotals([(found, np.vstack(totals))])


def _products(likelihood: Likelihood, free: Array, added: Array | None, factors_of: OfRows, block: Block) -> Array:
    matrices, slopes, _ = block_scores(likelihood, free, block, added)
    return outer_products(likelihood, matrices, slopes, factors_of(block) * block.outcome.copies**2)
