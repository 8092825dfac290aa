"""Products with factors that are kept as integer codes.

`slots` has shape (c, m): each row of the data has c entries, and entry a sits in column `slots[a, i]`.
The first `len(values)` entries have those values, and the others are one.
"""

import numba
import numpy as np

from countfit.numerics.types import Array

kernel = numba.njit(nogil=True, cache=True, fastmath={"contract", "reassoc"})
TILE = 128


@kernel
def add_times(slots: Array, values: Array, coefficients: Array, out: Array) -> None:
    """out (r, m) += coefficients (r, S) X'"""
    for r in range(len(out)):
        source, target = coefficients[r], out[r]
        for a in range(len(slots)):
            slot = slots[a]
            if a < len(values):
                value = values[a]
                for i in range(len(target)):
                    target[i] += source[slot[i]] * value[i]
            else:
                for i in range(len(target)):
                    target[i] += source[slot[i]]


@kernel
def transposed_times(slots: Array, values: Array, vector: Array, size: int) -> Array:
    """X' vector"""
    # Four copies, so that a run of one level doesn't wait on its own sums.
    out = np.zeros((4, size))
    for a in range(len(slots)):
        slot = slots[a]
        if a < len(values):
            value = values[a]
            for i in range(len(vector)):
                out[i & 3, slot[i]] += vector[i] * value[i]
        else:
            for i in range(len(vector)):
                out[i & 3, slot[i]] += vector[i]
    return out.sum(axis=0)


@kernel
def cross_dense(slots: Array, values: Array, dense: Array, weights: Array, size: int) -> Array:
    """X' W dense', of shape (size, q)"""
    q, m = dense.shape
    width = (q + 3) // 4 * 4
    out = np.zeros((size, width))
    tile = np.zeros((TILE, width))
    for start in range(0, m, TILE):
        count = min(TILE, m - start)
        weight = weights[start:]
        for j in range(q):
            column = dense[j, start:]
            for i in range(count):
                tile[i, j] = column[i] * weight[i]
        for a in range(len(slots)):
            slot = slots[a, start:]
            for i in range(count):
                value = values[a, start + i] if a < len(values) else 1.0
                s = slot[i]
                for j in range(0, width, 4):
                    k = np.uint64(j)
                    t0, t1 = tile[i, k] * value, tile[i, k + np.uint64(1)] * value
                    t2, t3 = tile[i, k + np.uint64(2)] * value, tile[i, k + np.uint64(3)] * value
                    out[s, k] += t0
                    out[s, k + np.uint64(1)] += t1
                    out[s, k + np.uint64(2)] += t2
                    out[s, k + np.uint64(3)] += t3
    return out[:, :q]


@kernel
def cross_coded(
    slots: Array, values: Array, other: Array, other_values: Array, weights: Array, out: Array, same: bool
) -> None:
    """out += X' W Z. If the two are the `same`, the result is `out + out.T`."""
    for a in range(len(slots)):
        left = slots[a]
        weight = weights * values[a] if a < len(values) else weights
        for b in range(a + 1 if same else len(other)):
            right = other[b]
            share = 0.5 if same and a == b else 1.0
            if b < len(other_values):
                value = other_values[b]
                for i in range(len(weight)):
                    out[left[i], right[i]] += share * weight[i] * value[i]
            else:
                for i in range(len(weight)):
                    out[left[i], right[i]] += share * weight[i]


@kernel
def add_quadratic(
    slots: Array, values: Array, other: Array, other_values: Array, matrix: Array, out: Array, same: bool
) -> None:
    """out[i] += x_i' matrix z_i. If the two are the `same`, the matrix is symmetric."""
    for a in range(len(slots)):
        left = slots[a]
        for b in range(a + 1 if same else len(other)):
            right = other[b]
            share = 2.0 if same and a != b else 1.0
            for i in range(len(out)):
                term = share * matrix[left[i], right[i]]
                if a < len(values):
                    term *= values[a, i]
                if b < len(other_values):
                    term *= other_values[b, i]
                out[i] += term
