"""The rows' scores, and the sums of their outer products that are the meat of a sandwich."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from countfit.design.matrix import Matrix
from countfit.design.rows import Block, Rows
from countfit.design.sums import sum_jet
from countfit.design.totals import KeyedTotals, totals_by_group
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
        sizes = [len(self.rows.design.groups[key].levels or ()) for key in keys]
        width = subspace.slot_spans[-1].stop
        passes = 1 + min(prod(sizes), self.rows.count) * width // MOST_TOTALS
        products = np.zeros((width, width))
        count = 0
        chosen = np.zeros((len(wanted), width))
        for share in range(passes):
            of_block = partial(_cluster_totals, self.likelihood, self.free, self.added, keys, sizes, passes, share)
            found, totals = self.rows.fold(of_block).merged()
            products += totals @ totals.T
            count += len(found)
            is_wanted = np.isin(found, wanted)
            chosen[np.searchsorted(wanted, found[is_wanted])] = totals[:, is_wanted].T
        in_free = np.array([subspace.gather(each) for each in chosen]).reshape(len(wanted), len(subspace))
        return ClusterProducts(subspace.gather(products), count, in_free)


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
    products = sum_jet(jets.outer(slopes, weights), matrices, likelihood.subspace.slot_spans, block.outcome.freq, 2)[2]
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
    # A large odd multiplier spreads any pattern of cells over the passes.
    chosen = np.flatnonzero((cells * 2654435761 >> 16) % passes == share) if passes > 1 else slice(None)
    codes, found = pd.factorize(cells[chosen])
    matrices, slopes, _ = block_scores(likelihood, free, block, added)
    totals = []
    for k, matrix in enumerate(matrices):
        weights = np.broadcast_to(product(slopes.get(k, 0.0), block.outcome.freq), len(block))[chosen]
        own = matrix if isinstance(chosen, slice) else matrix.take(chosen)
        totals.append(totals_by_group(own, weights, codes, len(found)))
    return KeyedTotals([(found, np.vstack(totals))])
