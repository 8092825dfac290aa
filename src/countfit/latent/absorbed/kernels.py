"""Compiled loops over rows by their levels. `codes` has one array for each factor.

A kernel's arrays are made outside it, since making them takes longer to compile than the loops do.
"""

import numpy as np

from countfit.design.kernels import kernel
from countfit.latent.absorbed import Codes
from countfit.numerics.types import Array


@kernel
def add_effects(codes: Codes, effects: Array, out: Array) -> None:
    """Add D effects to `out`."""
    for i in range(len(out)):
        total = out[i]
        for factor in codes:
            total += effects[factor[i]]
        out[i] = total


@kernel
def add_by_level(codes: Codes, columns: Array, out: Array) -> None:
    """Add D' columns' to `out` (L, q), for columns of shape (q, m)."""
    # Four columns at a time share a cache line, in a loop short enough for many misses to overlap.
    for factor in codes:
        for start in range(0, len(columns), 4):
            some = columns[start : start + 4]
            sums = out[:, start:]
            for i in range(len(factor)):
                level = factor[i]
                sums[level, 0] += some[0, i]
                if len(some) > 1:
                    sums[level, 1] += some[1, i]
                if len(some) > 2:
                    sums[level, 2] += some[2, i]
                if len(some) > 3:
                    sums[level, 3] += some[3, i]


@kernel
def reorder(values: Array, order: Array, out: Array) -> None:
    """Fill `out` as `take` would, but without first copying the order into wider integers."""
    for i in range(len(order)):
        out[i] = values[order[i]]


def match_totals(codes: Array, totals: Array, means: Array, effects: Array) -> None:
    """Scale the means to one factor's totals, and add the logarithms of the ratios to its effects."""
    _match_totals(codes, totals, means, effects, np.zeros(len(totals)))


@kernel
def _match_totals(codes: Array, totals: Array, means: Array, effects: Array, ratios: Array) -> None:
    for i in range(len(means)):
        ratios[codes[i]] += means[i]
    for level in range(len(totals)):
        if ratios[level] > 0 and totals[level] > 0:
            ratios[level] = totals[level] / ratios[level]
            effects[level] += np.log(ratios[level])
        else:
            ratios[level] = 1.0
    for i in range(len(means)):
        means[i] *= ratios[codes[i]]


def sort_rows(codes: Array, size: int) -> tuple[Array, Array]:
    """The rows in the order of their levels, and where each level's start."""
    order = np.empty(len(codes), np.uint32)
    starts = np.zeros(size + 1, np.uint32)
    _sort_rows(codes, order, starts, np.empty(size, np.uint32))
    return order, starts


@kernel
def _sort_rows(codes: Array, order: Array, starts: Array, filled: Array) -> None:
    for code in codes:
        starts[code + 1] += 1
    for level in range(len(filled)):
        filled[level] = starts[level]
        starts[level + 1] += starts[level]
    for i, code in enumerate(codes):
        order[filled[code]] = i
        filled[code] += 1


def eliminate(
    starts: Array, others: Codes, weights: Array, inverse: Array, right: Array, effects: Array
) -> tuple[Array, Array]:
    """The largest factor's effects that solve its equations given the others' `effects`, and the others' D'WD of both.

    Rows are in the order of the largest factor. With `right` at zero, the second is the Schur complement's product.
    """
    first = np.empty(len(inverse))
    out = np.zeros(len(effects))
    _eliminate(starts, others, weights, inverse, right, effects, first, out)
    return first, out


@kernel
def _eliminate(
    starts: Array, others: Codes, weights: Array, inverse: Array, right: Array, effects: Array, first: Array, out: Array
) -> None:
    for level in range(len(inverse)):
        total = 0.0
        for i in range(starts[level], starts[level + 1]):
            for factor in others:
                total += weights[np.uint64(i)] * effects[factor[np.uint64(i)]]
        first[level] = own = (right[level] - total) * inverse[level]
        for i in range(starts[level], starts[level + 1]):
            row = np.uint64(i)
            value = own
            for factor in others:
                value += effects[factor[row]]
            for factor in others:
                out[factor[row]] += weights[row] * value


def merge_cells(starts: Array, others: Codes, weights: Array, size: int) -> tuple[Array, Array, Array]:
    """The weight that each level of the largest factor shares with each other level, as the arrays of a CSR matrix."""
    ends = np.zeros(len(starts), np.uint32)
    levels = np.empty(len(weights) * len(others), np.uint32)
    shared = np.empty(len(weights) * len(others))
    _merge_cells(starts, others, weights, ends, levels, shared, np.full(size, -1))
    return ends, levels[: ends[-1]].copy(), shared[: ends[-1]].copy()


@kernel
def _merge_cells(
    starts: Array, others: Codes, weights: Array, ends: Array, levels: Array, shared: Array, place: Array
) -> None:
    count = 0
    for level in range(len(starts) - 1):
        for i in range(starts[level], starts[level + 1]):
            for factor in others:
                if place[factor[i]] < ends[level]:
                    place[factor[i]] = count
                    levels[count] = factor[i]
                    shared[count] = 0.0
                    count += 1
                shared[place[factor[i]]] += weights[i]
        ends[level + 1] = count


def schur_complement(
    others: Codes, weights: Array, ends: Array, levels: Array, shared: Array, inverse: Array, size: int
) -> Array:
    """The dense Schur complement of D'WD, once the largest factor is eliminated."""
    out = np.zeros((size, size))
    _add_schur_complement(others, weights, ends, levels, shared, inverse, out)
    return out


@kernel
def _add_schur_complement(
    others: Codes, weights: Array, ends: Array, levels: Array, shared: Array, inverse: Array, out: Array
) -> None:
    for i in range(len(weights)):
        for left in others:
            for right in others:
                out[left[i], right[i]] += weights[i]
    for level in range(len(inverse)):
        near = levels[ends[level] : ends[level + 1]]
        weight = shared[ends[level] : ends[level + 1]]
        for a in range(len(near)):
            target = out[near[a]]
            share = weight[a] * inverse[level]
            for b in range(len(near)):
                target[near[b]] -= share * weight[b]


def cell_products(ends: Array, levels: Array, shared: Array, matrix: Array, first: Array, other: Array) -> Array:
    """The products of a largest factor's level's cells with a row of `matrix`, for each pair in `first` and `other`."""
    out = np.empty(len(first))
    _cell_products(ends, levels, shared, matrix, first, other, out)
    return out


@kernel
def _cell_products(
    ends: Array, levels: Array, shared: Array, matrix: Array, first: Array, other: Array, out: Array
) -> None:
    for i in range(len(first)):
        row = matrix[other[i]]
        total = 0.0
        for a in range(ends[first[i]], ends[first[i] + 1]):
            total += shared[np.uint64(a)] * row[levels[np.uint64(a)]]
        out[i] = total


def connect(left: Array, right: Array, size: int) -> Array:
    """For each of `size` levels, the lowest one that a chain of rows links it to."""
    root = np.arange(size)
    _connect(left, right, root)
    return root


@kernel
def _connect(left: Array, right: Array, root: Array) -> None:
    for i in range(len(left)):
        a = np.int64(left[i])
        b = np.int64(right[i])
        while root[a] != a:
            root[a] = root[root[a]]
            a = root[a]
        while root[b] != b:
            root[b] = root[root[b]]
            b = root[b]
        root[max(a, b)] = min(a, b)
    for level in range(len(root)):
        root[level] = root[root[level]]


def peel(codes: Codes, sides: Array, held: Array, rows: Array, starts: Array) -> tuple[Array, Array]:
    """Take out the levels whose rows all have a limit on the same side, and those that this leaves so, in turn.

    `rows[starts[l]:starts[l + 1]]` are the rows of level l that have one, and `held` marks the levels with a row
    that hasn't. Returns the rows that stay, and for each level 0 or its side times a rank, the earliest highest.
    """
    kept = np.ones(len(sides), np.bool_)
    separated = np.zeros(len(held), np.int64)
    counts = np.zeros((len(held), 2), np.int64)
    queue = np.empty(len(held), np.int64)
    _peel(codes, sides, held, rows, starts, kept, separated, counts, queue)
    return kept, separated


@kernel
def _peel(
    codes: Codes,
    sides: Array,
    held: Array,
    rows: Array,
    starts: Array,
    kept: Array,
    separated: Array,
    counts: Array,
    queue: Array,
) -> None:
    size = len(held)
    for level in range(size):
        for i in rows[starts[level] : starts[level + 1]]:
            counts[level, (sides[i] + 1) // 2] += 1
    count = 0
    for level in range(size):
        if not held[level] and (counts[level, 0] == 0) != (counts[level, 1] == 0):
            separated[level] = size if counts[level, 1] else -size
            queue[count] = level
            count += 1
    for at in range(size):
        if at == count:
            break
        level = queue[at]
        rank = abs(separated[level]) - 1
        for i in rows[starts[level] : starts[level + 1]]:
            if kept[i]:
                kept[i] = False
                side = (sides[i] + 1) // 2
                for factor in codes:
                    near = factor[i]
                    counts[near, side] -= 1
                    if not (held[near] or separated[near] or counts[near, side]):
                        separated[near] = -sides[i] * rank
                        queue[count] = near
                        count += 1


def kinds_by_level(codes: Codes, sides: Array, size: int) -> Array:
    """The mask (3, L) of whether each level has a row whose side is 0, 1 and -1."""
    found = np.zeros((3, size), np.bool_)
    _mark_kinds(codes, sides, found)
    return found


@kernel
def _mark_kinds(codes: Codes, sides: Array, found: Array) -> None:
    for i in range(len(sides)):
        for factor in codes:
            found[sides[i], factor[i]] = True
