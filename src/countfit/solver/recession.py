"""The recession cone, which describes estimates that lie at infinity or that the data don't determine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from countfit.design.design import Design
from countfit.design.rows import Block
from countfit.numerics.types import Array, PerRow
from countfit.solver.tolerances import NEGLIGIBLE_RATE, NEGLIGIBLE_RAY_RATE

# Directions are tried on a block so many at a time, which bounds the memory.
DIRECTIONS_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class RecessionCone:
    """The cone of directions along which the likelihood keeps rising, however far they are followed.

    `directions` (r, P) has one from the cone's interior, then its extreme rays. Along `null_directions` (f, P) the
    likelihood doesn't change at all. `sizes` (P,) is how large each of the user's columns gets. The coefficients at
    `vanished` belong to a part that has vanished from the model.
    """

    directions: Array
    null_directions: Array
    sizes: Array
    vanished: tuple[int, ...] = ()

    @staticmethod
    @lru_cache(maxsize=64)
    def none(size: int) -> "RecessionCone":
        """The empty cone, of a maximum that is finite and unique."""
        nothing = np.zeros((0, size))
        return RecessionCone(nothing, nothing, np.broadcast_to(1.0, size))

    def __bool__(self) -> bool:
        return bool(len(self.directions) or len(self.null_directions))

    def extended(
        self, directions: Array | None = None, null_directions: Array | None = None, sizes: Array | None = None
    ) -> "RecessionCone":
        """This cone with other `directions` or `sizes`, or with further `null_directions`."""
        sizes = self.sizes if sizes is None else sizes
        directions = self.directions if directions is None else normalized(directions, sizes)
        return RecessionCone(
            directions,
            self.null_directions
            if null_directions is None
            else np.vstack([self.null_directions, normalized(null_directions, sizes)]),
            sizes,
        )

    def signs(self, design: Design, contrast_matrix: Array | None = None) -> Array:
        """The limit of linear functions (q, P) of the user's coefficients: 0 if finite, the sign if infinite, else
        NaN.

        Without `contrast_matrix`, for the coefficients themselves.
        """

        def rates(directions: Array) -> Array:
            user = design.to_user(directions, rescale=False)
            floors = np.where(np.arange(len(user)) == 0, NEGLIGIBLE_RAY_RATE / 10, NEGLIGIBLE_RAY_RATE * 10)[:, None]
            user = np.where(np.abs(user) * self.sizes > floors, user, 0.0) / design.scales
            if contrast_matrix is None:
                return user
            result = user @ contrast_matrix.T
            return np.where(
                np.abs(result) > NEGLIGIBLE_RAY_RATE * (np.abs(user) @ np.abs(contrast_matrix.T)), result, 0.0
            )

        moving = rates(self.directions)
        up = (moving > 0).any(axis=0)
        down = (moving < 0).any(axis=0)
        unknown = (up & down) | rates(self.null_directions).any(axis=0)
        vanished = np.isin(np.arange(design.size), self.vanished)
        unknown |= vanished if contrast_matrix is None else contrast_matrix[:, vanished].any(axis=1)
        return np.where(unknown, np.nan, 1.0 * up - down)

    def with_part_vanished(self, span: slice, side: int) -> "RecessionCone":
        """The limit in which this predictor's intercept alone takes every row, old or new, to `side`."""
        intercept = np.zeros(len(self.sizes))
        intercept[span.start] = side
        directions = self.directions.copy()
        null_directions = self.null_directions.copy()
        directions[:, span] = null_directions[:, span] = 0.0
        directions[0] += intercept
        return RecessionCone(
            np.vstack([directions, intercept]),
            null_directions,
            self.sizes,
            (*self.vanished, *range(span.start + 1, span.stop)),
        )

    def undetermined(self, design: Design, block: Block) -> Array:
        """The mask (K, m) of the new rows whose predictor depends on which of the equally good limits is taken."""
        return moved_both_ways(design, block, np.vstack([self.directions, self.null_directions, -self.null_directions]))


def moved_both_ways(
    design: Design, block: Block, directions: Array, further: Callable[[slice], Array] | None = None
) -> Array:
    """The mask (K, m) of the predictors that one of the directions (r, P) raises and another lowers.

    `further` gives, for a slice of the directions, what they add to the first predictor besides.
    """
    up = np.zeros((len(block.matrices), len(block)), dtype=bool)
    down = np.zeros_like(up)
    for start in range(0, len(directions), DIRECTIONS_AT_ONCE):
        some = slice(start, start + DIRECTIONS_AT_ONCE)
        for k, placed in enumerate(design.to_slots(directions[some])):
            rates = block.matrices[k].times(placed) if placed.any() else np.zeros((1, 1))
            rates = rates if k or further is None else rates + further(some)
            up[k] |= (rates > NEGLIGIBLE_RAY_RATE).any(axis=0)
            down[k] |= (rates < -NEGLIGIBLE_RAY_RATE).any(axis=0)
    return np.asarray(up & down)


def normalized(directions: Array, sizes: Array) -> Array:
    """The directions, each scaled to move a predictor by at most one."""
    total = np.abs(directions) @ sizes
    return directions / np.where(total > 0, total, 1.0)[:, None]


def divergence_rates(block: Block, direction: Sequence[Array]) -> list[PerRow]:
    """How fast each predictor moves along a direction that is given by slot."""
    rates = [
        matrix.times(placed) if placed.any() else 0.0 for matrix, placed in zip(block.matrices, direction, strict=True)
    ]
    return [rate * (np.abs(rate) > NEGLIGIBLE_RATE) for rate in rates]
