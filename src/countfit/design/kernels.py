"""Compiled products: of a few dense columns, and with factors that are kept as integer codes.

`slots` has shape (c, m): each row of the data has c entries, and entry a sits in column `slots[a, i]`.
The first `len(values)` entries have those values, and the others are one.

A kernel only loops. Its arrays are made and reshaped outside it, as each NumPy call can take seconds to compile.
"""

import numpy as np

from countfit.numerics.compiling import compiler
from countfit.numerics.types import Array
from countfit.numerics.vectors import add_four, plus_times

kernel = compiler(fastmath={"contract", "reassoc"})
TILE = 512


@kernel
def add_times(slots: Array, values: Array, coefficients: Array, out: Array) -> None:
    """Add the product coefficients (r, S) X' to `out` (r, m)."""
    for r in range(len(out)):
        source = coefficients[r]
        target = out[r]
        for a in range(len(slots)):
            slot = slots[a]
            if a < len(values):
                value = values[a]
                for i in range(len(target)):
                    target[i] += source[slot[i]] * value[i]
            else:
                for i in range(len(target)):
                    target[i] += source[slot[i]]


def transposed_times(slots: Array, values: Array, vector: Array, size: int) -> Array:
    """The product X' vector."""
    # Four copies, so that a run of one level doesn't wait on its own sums.
    out = np.zeros((4, size))
    _add_transposed_times(slots, values, vector, out)
    return np.add.reduce(out)


@kernel
def _add_transposed_times(slots: Array, values: Array, vector: Array, out: Array) -> None:
    for a in range(len(slots)):
        slot = slots[a]
        if a < len(values):
            value = values[a]
            for i in range(len(vector)):
                out[i & 3, slot[i]] += vector[i] * value[i]
        else:
            for i in range(len(vector)):
                out[i & 3, slot[i]] += vector[i]


def narrow_gram(dense: Array, weights: Array) -> Array:
    """The product dense W dense', four by four columns over rows that stay in cache.

    BLAS is slow with so few columns.
    """
    q = len(dense)
    out = np.zeros((q + 3, q + 3))
    _add_narrow_gram(dense, weights, out)
    return out[:q, :q]


@kernel
def _add_narrow_gram(dense: Array, weights: Array, out: Array) -> None:
    q, m = dense.shape
    for start in range(0, m, TILE):
        rows = slice(start, min(start + TILE, m))
        last = q - 1
        w = weights[rows]
        for a in range(0, q, 4):
            a0 = dense[a, rows]
            a1 = dense[min(a + 1, last), rows]
            a2 = dense[min(a + 2, last), rows]
            a3 = dense[min(a + 3, last), rows]
            for b in range(0, a + 1, 4):
                b0 = dense[b, rows]
                b1 = dense[min(b + 1, last), rows]
                b2 = dense[min(b + 2, last), rows]
                b3 = dense[min(b + 3, last), rows]
                s0 = (0.0, 0.0, 0.0, 0.0)
                s1 = (0.0, 0.0, 0.0, 0.0)
                s2 = (0.0, 0.0, 0.0, 0.0)
                s3 = (0.0, 0.0, 0.0, 0.0)
                for i in range(len(w)):
                    right = b0[i], b1[i], b2[i], b3[i]
                    s0 = plus_times(s0, a0[i] * w[i], right)
                    s1 = plus_times(s1, a1[i] * w[i], right)
                    s2 = plus_times(s2, a2[i] * w[i], right)
                    s3 = plus_times(s3, a3[i] * w[i], right)
                add_four(out[a], b, s0)
                add_four(out[a + 1], b, s1)
                add_four(out[a + 2], b, s2)
                add_four(out[a + 3], b, s3)
    for a in range(q):
        for b in range(a):
            out[b, a] = out[a, b]


def cross_dense(slots: Array, values: Array, dense: Array, weights: Array, size: int) -> Array:
    """The product X' W dense', of shape (size, q)."""
    groups = (len(dense) + 3) // 4
    out = np.zeros((groups, size * 4))
    _add_cross_dense(slots, values, dense, weights, out)
    return out.reshape(groups, size, 4).transpose(1, 0, 2).reshape(size, 4 * groups)[:, : len(dense)]


@kernel
def _add_cross_dense(slots: Array, values: Array, dense: Array, weights: Array, out: Array) -> None:
    q, m = dense.shape
    # Four columns at a time stay in registers, while each entry adds them to its own slot.
    for group in range(len(out)):
        sums = out[group]
        last = q - 1
        d0 = dense[4 * group]
        d1 = dense[min(4 * group + 1, last)]
        d2 = dense[min(4 * group + 2, last)]
        d3 = dense[min(4 * group + 3, last)]
        for i in range(m):
            w = weights[i]
            t0 = d0[i] * w
            t1 = d1[i] * w
            t2 = d2[i] * w
            t3 = d3[i] * w
            for a in range(len(values)):
                value = values[a, i]
                add_four(sums, np.uint64(4) * slots[a, i], (t0 * value, t1 * value, t2 * value, t3 * value))
            for a in range(len(values), len(slots)):
                add_four(sums, np.uint64(4) * slots[np.uint64(a), i], (t0, t1, t2, t3))


def cross_coded(
    slots: Array, values: Array, other: Array, other_values: Array, weights: Array, out: Array, same: bool
) -> None:
    """Add X' W Z to `out`. If the two are the `same`, the result is `out + out.T`."""
    _add_cross_coded(slots, values * weights, other, other_values, np.ascontiguousarray(weights), out, same)


@kernel
def _add_cross_coded(
    slots: Array, weighted: Array, other: Array, other_values: Array, weights: Array, out: Array, same: bool
) -> None:
    for a in range(len(slots)):
        left = slots[a]
        weight = weighted[a] if a < len(weighted) else weights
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
    """Add x_i' matrix z_i to `out[i]`. If the two are the `same`, the matrix is symmetric."""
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


@kernel
def add_by_group(dense: Array, slots: Array, values: Array, weights: Array, codes: Array, out: Array) -> None:
    """Add each row of X, times its weight, to the row of `out` (groups, q + S) that its code names."""
    q = len(dense)
    for i in range(len(weights)):
        target = out[codes[i]]
        for j in range(q):
            target[j] += weights[i] * dense[j, i]
        for a in range(len(slots)):
            target[q + slots[a, i]] += weights[i] * values[a, i] if a < len(values) else weights[i]
