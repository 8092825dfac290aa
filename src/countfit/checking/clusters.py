"""The sets of rows that a fit's errors take for independent of each other: its clusters, or stretches of time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from countfit.design.rows import Block
from countfit.model.fitted import FittedModel
from countfit.model.remembered import remembered
from countfit.numerics.types import Array

# A series is cut into as many stretches as the root of its length, as for batch means, and at least this many.
LEAST_STRETCHES = 8


class Clustering(NamedTuple):
    """A division of the rows into `size` clusters.

    `codes(block)` numbers each row's cluster from 0, and `scores(estimate)` gives their total scores, (size, F).
    """

    size: int
    codes: Callable[[Block], Array]
    scores: Callable[[FittedModel], Array]


@remembered
def clusterings(estimate: FittedModel) -> list[Clustering]:
    """Those that the checks allow for. Random effects are themselves a model of what rows share, and need none."""
    design = estimate.design
    if design.spec.random:
        return []
    if estimate.requested.is_along_time:
        return [_stretches_of_time(estimate)]
    return [_of_grouping(key, design.groups[key].level_count) for key in design.spec.clusters]


def effective_number(sizes: Array) -> float:
    """The number of equal clusters that clusters of these sizes are worth (Kish)."""
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def _of_grouping(key: str, size: int) -> Clustering:
    def codes(block: Block) -> Array:
        return block.groups[key].astype(np.intp)

    def scores(estimate: FittedModel) -> Array:
        return estimate.scores.cluster_products([key], np.arange(size)).totals

    return Clustering(size, codes, scores)


def _stretches_of_time(estimate: FittedModel) -> Clustering:
    from countfit.model.covariance.hac import Cosines

    along = Cosines("HAC").on(estimate.rows)
    length = len(along.steps)
    size = min(max(round(length**0.5), LEAST_STRETCHES), length)
    stretch_of_time = np.arange(length) * size // length

    def codes(block: Block) -> Array:
        assert along.times is not None
        return np.asarray(stretch_of_time[along.times.ranks(block)])

    def scores(estimate: FittedModel) -> Array:
        return np.add.reduceat(along.totals(estimate), np.searchsorted(stretch_of_time, np.arange(size)))

    return Clustering(size, codes, scores)
