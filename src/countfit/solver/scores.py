"""The rows' scores, and the sums of their outer products that are the meat of a sandwich."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd

from countfit.design.matrix import Matrix
from countfit.design.rows import Block, MemoryRows, Rows
from countfit.design.sums import sum_jet
from countfit.design.totals import KeyedTotals, add_by_group, totals_by_group
from countfit.families.outcome import product
from countfit.numerics import jets
from countfit.numerics.types import Array, PerRow
from countfit.solver.leverage import Leverage
from countfit.solver.likelihood import Likelihood
from countfit.solver.subspace import linear_predictors

# The scores of more clusters than fit in this many numbers are summed in several passes.
MOST_TOTALS = 20_000_000
# A leverage within this of one is one but for rounding: a coefficient fits that row exactly.
EXACT_FIT = 1e-9
# Knuth's multiplicative hash, which spreads any pattern of clusters over the passes.
HASH_MULTIPLIER = 2654435761

# A block's matrices, its slopes by predictor, and its rows' clusters.
_BlockScores: TypeAlias = tuple[Sequence[Matrix], list[Array], Array]


class ClusterProducts(NamedTuple):
    """The sum of the outer products of the clusters' scores, how many clusters there are, and some of their scores."""

    products: Array
    clusters: int
    totals: Array


class Scores(Protocol):
    """A fit's scores in its free parameters, as a sandwich needs them."""

    def row_products(self, leverage: Leverage | None = None, power: int = 0) -> Array:
        """The sum of the rows' outer products, each over this power of one less its leverage."""

    def cluster_products(self, keys: Sequence[str], wanted: Array) -> ClusterProducts:
        """The products over each combination of these columns that occurs, with a row for each `wanted` code."""


@dataclass(frozen=True, eq=False)
class RowScores:
    """The `Scores` of a log-likelihood that is a sum over the rows, at the free coefficients.

    `added` (K, rows) are the slopes of a penalty in each row's predictors, for all of its copies together.
    """

    rows: Rows
    likelihood: Likelihood
    free: Array
    added: Array | None = None

    def row_products(self, leverage: Leverage | None = None, power: int = 0) -> Array:
        of_block = partial(_row_products, self.likelihood, self.free, self.added, leverage, power)
        return self.likelihood.subspace.gather(self.rows.fold(of_block))

    def cluster_products(self, keys: Sequence[str], wanted: Array) -> ClusterProducts:
        subspace = self.likelihood.subspace
        sizes = [self.rows.design.groups[key].level_count for key in keys]
        width = subspace.slot_spans[-1].stop
        passes = 1 + min(prod(sizes), self.rows.count) * width // MOST_TOTALS
        products = np.zeros((width, width))
        count = 0
        chosen = np.zeros((len(wanted), width))
        for share in range(passes):
            if passes == 1 and len(keys) == 1 and isinstance(self.rows, MemoryRows):
                found, totals = self._totals_in_place(keys[0], sizes[0])
            else:
                of_block = partial(_cluster_totals, self.likelihood, self.free, self.added, keys, sizes, passes, share)
                found, totals = self.rows.fold(of_block).merged()
            products += totals @ totals.T
            count += len(found)
            is_wanted = np.isin(found, wanted)
            chosen[np.searchsorted(wanted, found[is_wanted])] = totals[:, is_wanted].T
        in_free = np.array([subspace.gather(each) for each in chosen]).reshape(len(wanted), len(subspace))
        return ClusterProducts(subspace.gather(products), count, in_free)

    def _totals_in_place(self, key: str, count: int) -> tuple[Array, Array]:
        """The clusters that occur, and their totals by slot. Each block is added to one table, in row order."""
        spans = self.likelihood.subspace.slot_spans
        totals = [np.zeros((count, span.stop - span.start)) for span in spans]
        occurs = np.zeros(count, dtype=bool)

        def of_block(block: Block) -> _BlockScores | None:
            matrices, slopes, _ = block_scores(self.likelihood, self.free, block, self.added)
            return matrices, _of_all_copies(block, slopes), block.groups[key].astype(np.intp)

        def add(*blocks: _BlockScores | None) -> None:
            for matrices, weights, codes in filter(None, blocks):
                occurs[codes] = True
                for matrix, weight, total in zip(matrices, weights, totals, strict=True):
                    add_by_group(matrix, weight, codes, total)

        add(self.rows.fold(of_block, add))
        return np.flatnonzero(occurs), np.hstack(totals)[occurs].T


def block_scores(
    likelihood: Likelihood, free: Array, block: Block, added: Array | None = None
) -> tuple[Sequence[Matrix], dict[int, PerRow], list[PerRow]]:
    """The matrices, the slopes and the finite predictors. One copy of a row has the score `slopes[k] * matrices[k]`."""
    subspace = likelihood.subspace
    matrices = subspace.extend(block)
    eta = linear_predictors(matrices, subspace.to_slots(free), block)
    slopes = jets.slopes(likelihood.terms(block, eta, order=1))
    slopes = {k: product(slope, block.outcome.precision) for k, slope in slopes.items()}
    if added is not None:
        own = added[:, block.start : block.start + len(block)] / block.outcome.copies
        slopes = {k: slope + own[k] for k, slope in slopes.items()}
    return matrices, slopes, eta


def _row_products(
    likelihood: Likelihood, free: Array, added: Array | None, leverage: Leverage | None, power: int, block: Block
) -> Array:
    matrices, slopes, eta = block_scores(likelihood, free, block, added)
    weights: PerRow = 1.0
    if leverage is not None:
        rest = 1 - leverage(block, likelihood.settle(block, eta))
        # A row that a coefficient fits exactly has a residual of 0 / 0, and adds nothing, as under HC0.
        weights = np.where(rest > EXACT_FIT, rest**-power, 0.0)
    return outer_products(likelihood, matrices, slopes, product(weights, block.outcome.freq))


def outer_products(
    likelihood: Likelihood, matrices: Sequence[Matrix], slopes: dict[int, PerRow], weights: PerRow
) -> Array:
    """The weighted sum, by slot, of the outer products of a block's scores."""
    products = sum_jet(jets.outer(slopes, weights), matrices, likelihood.subspace.slot_spans, None, 2)[2]
    assert products is not None
    return products


def _cluster_totals(
    likelihood: Likelihood,
    free: Array,
    added: Array | None,
    keys: Sequence[str],
    sizes: list[int],
    passes: int,
    share: int,
    block: Block,
) -> KeyedTotals:
    """The scores' totals, by slot, in those clusters of a block that belong to this `share` of the passes."""
    cells = np.ravel_multi_index([block.groups[key] for key in keys], sizes)
    chosen = np.flatnonzero((cells * HASH_MULTIPLIER >> 16) % passes == share) if passes > 1 else slice(None)
    codes, found = pd.factorize(cells[chosen])
    matrices, slopes, _ = block_scores(likelihood, free, block, added)
    totals = []
    for matrix, weights in zip(matrices, _of_all_copies(block, slopes), strict=True):
        own = matrix if isinstance(chosen, slice) else matrix.take(chosen)
        totals.append(totals_by_group(own, weights[chosen], codes, len(found)))
    return KeyedTotals([(found, np.vstack(totals))])


def _of_all_copies(block: Block, slopes: dict[int, PerRow]) -> list[Array]:
    """The slope of all the copies of each row, in each predictor."""
    freq = block.outcome.freq
    return [np.broadcast_to(product(slopes.get(k, 0.0), freq), len(block)) for k in range(len(block.matrices))]
