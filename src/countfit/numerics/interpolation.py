"""A costly smooth function of one variable at many points, by Chebyshev interpolation between a few."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from countfit.numerics.types import Array

# Intervals have the first of these widths, and the second where that fails.
WIDTHS = (1.0, 0.25)
# Each has this many nodes, if it holds at least `LEAST_POINTS` of the points.
NODES = 20
LEAST_POINTS = 2 * NODES
# Fewer points than this in all don't repay the work of sorting them.
FEW_POINTS = 200
# An interval's series has converged if its last few coefficients are below this share of the function's size there.
LAST_COEFFICIENTS = 3
TOLERANCE = 2e-12
# Points beyond this are never interpolated, so that an interval's number is a short integer, which sorts quickly.
LARGEST_POINT = 1_000

# From points (m,) to values (k, m).
Function = Callable[[Array], Array]


def interpolated(function: Function, x: Array, sizes: Function = np.abs, widths: tuple[float, ...] = WIDTHS) -> Array:
    """Return `function(x)`, to about eleven digits of the `sizes` of its values nearby.

    Wherever the points are few, or the function isn't smooth enough, it is simply called.
    """
    if len(x) < FEW_POINTS or not widths or not (groups := _crowded_intervals(x, widths[0])):
        return function(x)
    nodes, transform = _chebyshev_rule()
    starts = np.floor(x[[points[0] for points in groups]] / widths[0])
    at_nodes = function(np.add.outer(starts, nodes).ravel() * widths[0])
    coefficients = at_nodes.reshape(-1, len(groups), NODES) @ transform
    error = np.abs(coefficients[..., -LAST_COEFFICIENTS:]).max(axis=-1)
    size = sizes(at_nodes).reshape(coefficients.shape).max(axis=-1)
    has_converged = ((error <= TOLERANCE * size) & np.isfinite(size)).all(axis=0)
    values = np.empty((len(at_nodes), len(x)))
    is_left = np.ones(len(x), dtype=bool)
    for j in np.flatnonzero(has_converged):
        points = groups[j]
        place = x[points] / widths[0] - starts[j]
        values[:, points] = coefficients[:, j] @ chebyshev.chebvander(2 * place - 1, NODES - 1).T
        is_left[points] = False
    if is_left.any():
        values[:, is_left] = interpolated(function, x[is_left], sizes, widths[1:])
    return values


def _crowded_intervals(x: Array, width: float) -> list[Array]:
    """Return the positions of the points in each interval that holds enough of them."""
    inside = np.flatnonzero(np.abs(x) < LARGEST_POINT)
    numbers = np.floor(x[inside] / width).astype(np.int16)
    ordered = np.argsort(numbers, kind="stable")
    groups = np.split(inside[ordered], np.flatnonzero(np.diff(numbers[ordered])) + 1)
    return [points for points in groups if len(points) >= LEAST_POINTS]


@cache
def _chebyshev_rule() -> tuple[Array, Array]:
    """Return the nodes between 0 and 1, and the matrix that takes values there to coefficients."""
    nodes = chebyshev.chebpts1(NODES)
    return (nodes + 1) / 2, np.linalg.inv(chebyshev.chebvander(nodes, NODES - 1)).T
