"""The redundancy of the effects: how many changes of them move no row, and which."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from countfit.latent.absorbed.levels import Levels, compiled
from countfit.latent.absorbed.system import DENSE_ON_REQUEST, System
from countfit.latent.absorbed.tolerances import JOINT_SHIFT
from countfit.numerics.types import Array


class Rank(NamedTuple):
    """The number of free effects. Unless it `is_exact`, there may be fewer."""

    value: int
    is_exact: bool


def rank_of(levels: Levels) -> Rank:
    """The rank of the levels' indicators.

    Two factors lose one level for each connected set (Abowd, Creecy and Kramarz, 2002). With more, nested ones add
    nothing.
    """
    present = levels.totals() > 0
    spans = levels.factors.spans
    counts = [int(np.count_nonzero(present[span])) for span in spans]
    sets = np.zeros((len(spans), len(spans)), dtype=int)
    for j, k in combinations(range(len(spans)), 2):
        lowest = levels.linked(j, k)[spans[j]] == np.arange(spans[j].start, spans[j].stop)
        sets[j, k] = sets[k, j] = np.count_nonzero(lowest & present[spans[j]])
    needed = list(range(len(spans)))
    for k in reversed(range(len(spans))):
        if sets[k, needed].max() == counts[k] and len(needed) > 1:
            needed.remove(k)
    if len(needed) > 2 and levels.remainder <= DENSE_ON_REQUEST:
        return Rank(System.unweighted(levels).dense_rank, True)
    if len(needed) == 3:
        return Rank(sum(counts[k] for k in needed) - _pairwise_redundancy(levels, needed, present), False)
    # The redundancies of pairs that form a tree are independent; the heaviest tree gives the best bound.
    joined = needed[:1]
    redundant = 0
    while rest := [k for k in needed if k not in joined]:
        count, k = max((sets[j, k], k) for j in joined for k in rest)
        joined.append(k)
        redundant += int(count)
    return Rank(sum(counts[k] for k in needed) - redundant, len(needed) <= 2)


def _pairwise_redundancy(levels: Levels, three: list[int], present: Array) -> int:
    """The number of independent shifts within the connected sets of pairs of factors.

    Each level lies in two such sets, and equal shifts of both leave it unchanged. So the sets are the nodes of a graph
    whose edges are the levels, and the count is the size of a spanning forest.
    """
    size = levels.factors.size
    spans = levels.factors.spans
    sets = [levels.linked(three[a - 1], three[a]) + a * size for a in range(3)]
    places = [np.flatnonzero(present[spans[k]]) + spans[k].start for k in three]
    ends = (np.concatenate([sets[(a + step) % 3][places[a]] for a in range(3)]) for step in (0, 1))
    return int(np.count_nonzero(compiled().connect(*ends, 3 * size) != np.arange(3 * size)))


def linked_shifts(levels: Levels) -> Any:
    """Exact changes of the effects that move no row, as a sparse matrix (L, r).

    Each raises one factor and lowers another in a connected set, or moves a level without rows.

    For one or two factors, they span all that moves no row.
    """
    from scipy import sparse

    spans = levels.factors.spans
    size = levels.factors.size
    parts = []
    if len(spans) == 1:
        parts.append(sparse.eye_array(size, format="csc")[:, np.flatnonzero(levels.totals() == 0)])
    for j, k in combinations(range(len(spans)), 2):
        places = np.r_[spans[j], spans[k]]
        sets = np.unique(levels.linked(j, k)[places], return_inverse=True)[1]
        parts.append(
            sparse.csc_array((np.where(places < spans[j].stop, 1.0, -1.0), (places, sets)), (size, sets.max() + 1))
        )
    return sparse.hstack(parts, format="csr")


def other_shifts(levels: Levels, seeds: Array) -> Array:
    """The part (r, L) of each seed in which three factors cancel jointly, scaled to a largest entry of one."""
    if len(levels.codes) < 3:
        return seeds[:0]
    seeds = seeds[seeds.any(axis=1)]
    shifts = System.unweighted(levels).null_part(seeds / np.abs(seeds).max(axis=1, keepdims=True))
    sizes = np.abs(shifts).max(axis=1)
    return np.asarray(shifts[sizes > JOINT_SHIFT] / sizes[sizes > JOINT_SHIFT, None])


def random_shift(levels: Levels) -> Array:
    """A change (L,) that moves none of these rows, and almost surely any row whose total effect is non-estimable."""
    rng = np.random.default_rng(0)
    linked = linked_shifts(levels)
    other = other_shifts(levels, rng.standard_normal((1, levels.factors.size)))
    # Whole numbers cancel exactly, and two sets of a million are unlikely to draw the same.
    return np.asarray(linked @ rng.integers(1, 2**40, linked.shape[1]) / 2**16 + other.sum(axis=0) * 2**16)
