"""The order in which to eliminate the effects of several groupings, so that little fills in."""

import numpy as np

from countfit.latent.random.structure import Structure
from countfit.latent.random.z_matrix import Pair
from countfit.numerics.types import Array

# Up to this many effects, a dense factor takes less time than loading the compiled kernels.
ALWAYS_DENSE = 200


def elimination_order(structure: Structure, pairs: list[Pair]) -> Array:
    """The largest grouping's levels by their number of neighbours; the others' in an order that keeps a band."""
    if structure.series:
        return _along_series(structure, pairs)
    counts = [grouping.count for grouping in structure.groupings]
    starts = np.cumsum([0, *counts])
    numbers = structure.split(np.arange(structure.size))
    crossing = pairs[len(counts) :]
    left = np.concatenate([starts[pair.first] + pair.left for pair in crossing])
    right = np.concatenate([starts[pair.second] + pair.right for pair in crossing])
    rank = neighbours = np.bincount(np.concatenate([left, right]), minlength=starts[-1])
    largest, *others = sorted(range(len(counts)), key=lambda f: -numbers[f].size)
    if numbers[others[0]].size > ALWAYS_DENSE:
        from scipy.sparse import csgraph, csr_array

        graph = csr_array((np.ones(len(left), np.int8), (left, right)), shape=(starts[-1],) * 2)
        rank = np.argsort(csgraph.reverse_cuthill_mckee(graph))
    return np.concatenate(
        [
            numbers[f].T[np.argsort((neighbours if f == largest else rank)[starts[f] : starts[f + 1]])].ravel()
            for f in (largest, *others)
        ]
    )


def _along_series(structure: Structure, pairs: list[Pair]) -> Array:
    """The groupings that are finer than the longest `ar1` first, and then its levels in order of time.

    A level of any other grouping follows the last of those that it meets. The series are taken one after the other or
    side by side, whichever leaves fewer effects tied to each other at a time.
    """
    numbers = structure.split(np.arange(structure.size))
    main = max(structure.series, key=lambda f: structure.groupings[f].count)
    series = structure.series[main]
    one_by_one = np.arange(series.count)
    side_by_side = np.empty_like(one_by_one)
    side_by_side[np.argsort(series.steps, kind="stable")] = one_by_one
    candidates = [_elimination_times(structure, pairs, main, position) for position in (one_by_one, side_by_side)]
    times = min(candidates, key=lambda candidate: candidate[1])[0]
    by_effect = np.empty(structure.size)
    for own, time in zip(numbers, times, strict=True):
        by_effect[own] = time
    return np.argsort(by_effect, kind="stable")


def _elimination_times(
    structure: Structure, pairs: list[Pair], main: int, position: Array
) -> tuple[list[Array], float]:
    """When each level is eliminated, if those of grouping `main` are at these positions, and about what that costs."""
    series = structure.series[main]
    size = series.count
    times = [np.full(grouping.count, -1.0) for grouping in structure.groupings]
    times[main] = position.astype(float)
    widths = _front_widths(*_first_and_last(series.owners, position, size), size)
    for pair in pairs:
        if pair.first == pair.second or main not in (pair.first, pair.second):
            continue
        f, levels, met = (
            (pair.second, pair.right, pair.left) if pair.first == main else (pair.first, pair.left, pair.right)
        )
        grouping = structure.groupings[f]
        if grouping.count >= size and f not in structure.series:
            continue
        first, last = _first_and_last(levels, position[met], size, grouping.count)
        times[f] = last + 0.5
        widths += len(grouping.names) * _front_widths(first, last, size)
    return times, float(np.dot(widths, widths))


def _first_and_last(levels: Array, positions: Array, size: int, count: int | None = None) -> tuple[Array, Array]:
    """The first and the last position at which each of `count` levels occurs."""
    first = np.full(count or levels.max() + 1, size - 1)
    last = np.zeros_like(first)
    np.minimum.at(first, levels, positions)
    np.maximum.at(last, levels, positions)
    return np.minimum(first, last), last


def _front_widths(first: Array, last: Array, size: int) -> Array:
    """At each position, how many levels have occurred and will occur again."""
    return np.cumsum(np.bincount(first, minlength=size) - np.bincount(last, minlength=size), dtype=float)
