"""A costly smooth function of one or two variables at many points, by Chebyshev interpolation between a few."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import product

import numpy as np
from numpy.polynomial import chebyshev

from countfit.numerics.types import Array

# A cell has this many nodes along each variable. It is used if it holds so many points for each variable.
NODES = 20
LEAST_POINTS = 2 * NODES
# Fewer points than this in all don't repay the work of sorting them.
FEW_POINTS = 200
# A cell's series has converged if its last few coefficients are below this share of the function's size there.
LAST_COEFFICIENTS = 3
TOLERANCE = 2e-12
# Only so many cells on each side of zero are used. A cell's number is then a short integer, which sorts quickly.
MOST_CELLS = 128


@dataclass(frozen=True)
class Interpolant:
    """`function` to about eleven digits of the `sizes` of its values nearby, on cells of each of the `widths` in turn.

    The function takes an array for each variable, and gives (values, points). Wherever the points are few, or it isn't
    smooth enough, it is simply called. A cell's coefficients are kept, and no result depends on earlier calls.
    """

    function: Callable[..., Array]
    sizes: Callable[[Array], Array]
    widths: tuple[float, ...]
    # By width and corner. None marks a series that didn't converge.
    _cells: dict[tuple[float, ...], Array | None] = field(default_factory=dict)

    def __call__(self, *variables: Array) -> Array:
        points = np.array(variables)
        found = []
        left = np.arange(points.shape[1])
        for width in self.widths:
            if len(left) < FEW_POINTS:
                break
            scaled = points[:, left] / width
            is_left = np.ones(len(left), dtype=bool)
            for members in _crowded_cells(scaled):
                corner = np.floor(scaled[:, members[0]])
                if (coefficients := self._coefficients(width, corner)) is not None:
                    found.append((left[members], _evaluated(coefficients, scaled[:, members] - corner[:, None])))
                    is_left[members] = False
            left = left[is_left]
        if not found:
            return self.function(*variables)
        values = np.empty((len(found[0][1]), points.shape[1]))
        for members, own in found:
            values[:, members] = own
        if len(left):
            values[:, left] = self.function(*points[:, left])
        return values

    def _coefficients(self, width: float, corner: Array) -> Array | None:
        """Return a cell's series, with an axis for the values and one for each variable."""
        key = (width, *corner.tolist())
        if key not in self._cells:
            nodes, transform = _chebyshev_rule()
            values = self.function(*(width * (corner + list(product(nodes, repeat=len(corner))))).T)
            series = values.reshape(-1, *[NODES] * len(corner))
            for _ in corner:
                series = np.moveaxis(series, 1, -1) @ transform
            is_last = np.indices(series.shape[1:]).max(axis=0) >= NODES - LAST_COEFFICIENTS
            error = np.abs(series[:, is_last]).max(axis=1)
            size = self.sizes(values).max(axis=1)
            self._cells[key] = series if np.all((error <= TOLERANCE * size) & np.isfinite(size)) else None
        return self._cells[key]


def _crowded_cells(points: Array) -> list[Array]:
    """Return the positions of the points (variables, m) in each unit cell that holds enough of them."""
    inside = np.flatnonzero((np.abs(points) < MOST_CELLS).all(axis=0))
    corners = np.floor(points[:, inside]).astype(np.intp) + MOST_CELLS
    numbers = np.ravel_multi_index(tuple(corners), [2 * MOST_CELLS] * len(points)).astype(np.uint16)
    ordered = np.argsort(numbers, kind="stable")
    cells = np.split(inside[ordered], np.flatnonzero(np.diff(numbers[ordered])) + 1)
    return [members for members in cells if len(members) >= LEAST_POINTS * len(points)]


def _evaluated(series: Array, places: Array) -> Array:
    """Return the values of a series at places (variables, m) between 0 and 1."""
    *others, last = (chebyshev.chebvander(2 * place - 1, NODES - 1).T for place in places)
    values: Array = series @ last
    for basis in reversed(others):
        values = np.einsum("...jm,jm->...m", values, basis)
    return values


@cache
def _chebyshev_rule() -> tuple[Array, Array]:
    """Return the nodes between 0 and 1, and the matrix that takes values there to coefficients."""
    nodes = chebyshev.chebpts1(NODES)
    return (nodes + 1) / 2, np.linalg.inv(chebyshev.chebvander(nodes, NODES - 1)).T
