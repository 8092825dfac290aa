"""Compiled loops: the minimum of a quadratic with an L1 penalty, and the product with sparse coefficients.

The quadratic's matrix comes as compressed columns (`values`, `indices`, `starts`). With `weights` they are X, and the
matrix is X' W X. Where `weights` is None they are the matrix itself, and Numba leaves out the loops for X. Either way,
`image` is W times those columns times the step.
"""

from typing import NamedTuple

import numpy as np

from countfit.numerics.compiling import compiler
from countfit.numerics.types import Array
from countfit.numerics.vectors import plus_times

# These loops make no arrays. Counting the references to those that they are given would slow them, and their compiling.
kernel = compiler(fastmath={"contract", "reassoc"}, error_model="numpy", _nrt=False)
# A function that only kernels call compiles sooner without its entry from Python.
inner = compiler(fastmath={"contract", "reassoc"}, error_model="numpy", _nrt=False, no_cpython_wrapper=True)
# Sweeps find which coefficients are zero, and conjugate gradients then move the others faster.
SWEEPS_IN_TURN = 3
GRADIENT_STEPS_IN_TURN = 200
MOST_TURNS = 50


class CompressedColumns(NamedTuple):
    """The matrix of a quadratic."""

    values: Array
    indices: Array
    starts: Array
    weights: Array | None


@kernel
def add_sparse_times(dense: Array, coefficients: Array, out: Array) -> None:
    """Add coefficients (r, q) times dense (q, m) to `out` (r, m), at no cost for a coefficient of zero."""
    for j in range(len(dense)):
        column = dense[j]
        for r in range(len(out)):
            factor = coefficients[r, j]
            if factor != 0.0:
                target = out[r]
                for i in range(len(column)):
                    target[i] += factor * column[i]


@kernel
def few_products(dense: Array, vectors: Array, out: Array) -> None:
    """Write vectors (r, m) times dense' (m, q) to `out`, which has three spare rows and columns.

    With so few vectors, BLAS spends half its time in copying `dense`.
    """
    for a in range(0, len(dense), 4):
        last = len(dense) - 1
        a0 = dense[a]
        a1 = dense[min(a + 1, last)]
        a2 = dense[min(a + 2, last)]
        a3 = dense[min(a + 3, last)]
        last = len(vectors) - 1
        for b in range(0, len(vectors), 4):
            b0 = vectors[b]
            b1 = vectors[min(b + 1, last)]
            b2 = vectors[min(b + 2, last)]
            b3 = vectors[min(b + 3, last)]
            s0 = s1 = s2 = s3 = (0.0, 0.0, 0.0, 0.0)
            for i in range(len(a0)):
                row = a0[i], a1[i], a2[i], a3[i]
                s0 = plus_times(s0, b0[i], row)
                s1 = plus_times(s1, b1[i], row)
                s2 = plus_times(s2, b2[i], row)
                s3 = plus_times(s3, b3[i], row)
            for c in range(4):
                out[b, a + c] = s0[c]
                out[b + 1, a + c] = s1[c]
                out[b + 2, a + c] = s2[c]
                out[b + 3, a + c] = s3[c]


def descend(
    matrix: CompressedColumns,
    working: Array,
    slope: Array,
    origin: Array,
    point: Array,
    l1: Array,
    l2: Array,
    sizes: Array,
    tolerance: float,
) -> None:
    """Move `point` to the minimum of d' (H + l2) d / 2 - slope' d + l1' |point|, where d is `point - origin`.

    The vectors have an entry for each of the `working` columns. It stops where the squared slopes, each over its entry
    of `sizes`, sum to `tolerance`.
    """
    images = np.zeros((2, len(matrix.starts) - 1 if matrix.weights is None else len(matrix.weights)))
    vectors = np.empty((4, len(working)))
    positions = np.empty((2, len(working)), np.intp)
    _descend(*matrix, working, slope, origin, point, l1, l2, sizes, tolerance, *images, *vectors, *positions)


@kernel
def _descend(
    values: Array,
    indices: Array,
    starts: Array,
    weights: Array | None,
    working: Array,
    slope: Array,
    origin: Array,
    point: Array,
    l1: Array,
    l2: Array,
    sizes: Array,
    tolerance: float,
    image: Array,
    moved: Array,
    curvature: Array,
    residual: Array,
    direction: Array,
    product: Array,
    moving: Array,
    columns: Array,
) -> None:
    count = len(working)
    # Without an L1 part there are no zeros to find, and sweeps would only stop too soon where columns outnumber rows.
    sweeps = 0
    for a in range(count):
        if l1[a] > 0.0:
            sweeps = SWEEPS_IN_TURN
        curvature[a] = _diagonal(values, indices, starts, weights, working[a]) + l2[a]
        if point[a] != origin[a]:
            _add(values, indices, starts, weights, working[a], point[a] - origin[a], image)
    for _ in range(MOST_TURNS):
        for _ in range(sweeps):
            left = 0.0
            for a in range(count):
                if curvature[a] <= 0.0:
                    continue
                target = slope[a] - l2[a] * (point[a] - origin[a]) + curvature[a] * point[a]
                target -= _dot(values, indices, starts, weights, working[a], image)
                new = np.sign(target) * max(abs(target) - l1[a], 0.0) / curvature[a]
                change = new - point[a]
                if change != 0.0:
                    _add(values, indices, starts, weights, working[a], change, image)
                    point[a] = new
                    left += (change * curvature[a]) ** 2 / sizes[a]
            if left <= tolerance:
                return

        # Conjugate gradients on the coefficients that aren't zero. One that reaches zero stays there.
        size = 0
        for a in range(count):
            if curvature[a] > 0.0 and (point[a] != 0.0 or l1[a] == 0.0):
                moving[size] = a
                columns[size] = working[a]
                size += 1
        _dots(values, indices, starts, weights, columns[:size], image, product)
        for c in range(size):
            a = moving[c]
            residual[c] = slope[a] - l2[a] * (point[a] - origin[a]) - l1[a] * np.sign(point[a]) - product[c]
            direction[c] = 0.0
        previous = np.inf
        for _ in range(GRADIENT_STEPS_IN_TURN):
            norm = left = 0.0
            for c in range(size):
                norm += residual[c] ** 2 / curvature[moving[c]]
                left += residual[c] ** 2 / sizes[moving[c]]
            if left <= tolerance / 4:
                if not sweeps:
                    return
                break
            for c in range(size):
                direction[c] = residual[c] / curvature[moving[c]] + norm / previous * direction[c]
            _image(values, indices, starts, weights, columns[:size], direction, moved)
            _dots(values, indices, starts, weights, columns[:size], moved, product)
            total = 0.0
            room = np.inf
            blocking = -1
            for c in range(size):
                a = moving[c]
                product[c] += l2[a] * direction[c]
                total += product[c] * direction[c]
                if l1[a] > 0.0 and point[a] * direction[c] < 0.0 and abs(point[a]) < room * abs(direction[c]):
                    room = -point[a] / direction[c]
                    blocking = c
            length = min(norm / total, room) if total > 0.0 else room
            if not length < np.inf:
                if not sweeps:
                    return
                break
            for c in range(size):
                point[moving[c]] += length * direction[c]
                residual[c] -= length * product[c]
            for i in range(len(image)):
                image[i] += length * moved[i]
            previous = norm
            if length == room:
                point[moving[blocking]] = 0.0
                size -= 1
                moving[blocking] = moving[size]
                columns[blocking] = columns[size]
                residual[blocking] = residual[size]
                previous = np.inf


@inner
def _are_four_full(starts: Array, columns: Array, c: int, rows: int) -> bool:
    """Whether four columns from place c have an entry in every row, so that one loop can take them together."""
    if c + 4 > len(columns):
        return False
    entries = 0
    for a in range(c, c + 4):
        entries += starts[columns[a] + 1] - starts[columns[a]]
    return entries == 4 * rows


@inner
def _image(
    values: Array, indices: Array, starts: Array, weights: Array | None, columns: Array, step: Array, out: Array
) -> None:
    """Write the image of a step in these columns to `out`."""
    for i in range(len(out)):
        out[i] = 0.0
    for c in range(0, len(columns), 4):
        if weights is not None and _are_four_full(starts, columns, c, len(out)):
            x0 = values[starts[columns[c]] :]
            x1 = values[starts[columns[c + 1]] :]
            x2 = values[starts[columns[c + 2]] :]
            x3 = values[starts[columns[c + 3]] :]
            d0 = step[c]
            d1 = step[c + 1]
            d2 = step[c + 2]
            d3 = step[c + 3]
            for i in range(len(out)):
                out[i] += weights[i] * (d0 * x0[i] + d1 * x1[i] + d2 * x2[i] + d3 * x3[i])
        else:
            for a in range(c, min(c + 4, len(columns))):
                _add(values, indices, starts, weights, columns[a], step[a], out)


@inner
def _dots(
    values: Array, indices: Array, starts: Array, weights: Array | None, columns: Array, image: Array, out: Array
) -> None:
    """Write `_dot` of each of these columns to `out`."""
    for c in range(0, len(columns), 4):
        if weights is not None and _are_four_full(starts, columns, c, len(image)):
            x0 = values[starts[columns[c]] :]
            x1 = values[starts[columns[c + 1]] :]
            x2 = values[starts[columns[c + 2]] :]
            x3 = values[starts[columns[c + 3]] :]
            sums = (0.0, 0.0, 0.0, 0.0)
            for i in range(len(image)):
                sums = plus_times(sums, image[i], (x0[i], x1[i], x2[i], x3[i]))
            out[c], out[c + 1], out[c + 2], out[c + 3] = sums
        else:
            for a in range(c, min(c + 4, len(columns))):
                out[a] = _dot(values, indices, starts, weights, columns[a], image)


@inner
def _first_of_run(places: Array, rows: int) -> int:
    """The first row of a column without gaps, which needs no indices and so is quicker; -1 for any other."""
    if len(places) == rows:
        return 0
    return places[0] if len(places) and places[-1] - places[0] == len(places) - 1 else -1


@inner
def _diagonal(values: Array, indices: Array, starts: Array, weights: Array | None, j: int) -> float:
    """The matrix's entry (j, j)."""
    column = values[starts[j] : starts[j + 1]]
    places = indices[starts[j] : starts[j + 1]]
    total = 0.0
    if weights is None:
        # By bisection, since `searchsorted` is slow to compile.
        low = 0
        high = len(places)
        while low < high:
            middle = (low + high) // 2
            if places[middle] < j:
                low = middle + 1
            else:
                high = middle
        return column[low] if low < len(places) and places[low] == j else 0.0
    first = _first_of_run(places, len(weights))
    if first >= 0:
        own = weights[first:]
        for i in range(len(column)):
            total += own[i] * column[i] * column[i]
    else:
        for i in range(len(column)):
            total += weights[places[i]] * column[i] * column[i]
    return total


@inner
def _dot(values: Array, indices: Array, starts: Array, weights: Array | None, j: int, image: Array) -> float:
    """Entry j of the matrix times the step that has this image."""
    if weights is None:
        return float(image[j])
    column = values[starts[j] : starts[j + 1]]
    places = indices[starts[j] : starts[j + 1]]
    total = 0.0
    first = _first_of_run(places, len(image))
    if first >= 0:
        own = image[first:]
        for i in range(len(column)):
            total += column[i] * own[i]
    else:
        for i in range(len(column)):
            total += column[i] * image[places[i]]
    return total


@inner
def _add(
    values: Array, indices: Array, starts: Array, weights: Array | None, j: int, factor: float, image: Array
) -> None:
    """Add to `image` that of a step of `factor` in coefficient j."""
    column = values[starts[j] : starts[j + 1]]
    places = indices[starts[j] : starts[j + 1]]
    first = _first_of_run(places, len(image))
    if first >= 0:
        own = image[first:]
        for i in range(len(column)):
            own[i] += factor * column[i] * (1.0 if weights is None else weights[np.uint64(first + i)])
    else:
        for i in range(len(column)):
            image[places[i]] += factor * column[i] * (1.0 if weights is None else weights[places[i]])
