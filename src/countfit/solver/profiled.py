"""A subspace along which absorbed or random effects follow the coefficients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from countfit.design.matrix import Matrix
from countfit.design.rows import Block
from countfit.numerics.types import Array
from countfit.solver.subspace import Subspace


@dataclass(frozen=True, eq=False, kw_only=True)
class ProfiledColumns(Subspace):
    """A subspace whose columns include the change in the latent effects that each coordinate brings.

    `motion(block)` (F, m) is how each coordinate of `own` moves the rows' effects, in the first predictor.

    Each predictor has a dense column for every coordinate, as theta too moves the effects in the mean.
    """

    own: Subspace
    motion: Callable[[Block], Array]

    @classmethod
    def of(cls, own: Subspace, motion: Callable[[Block], Array]) -> "ProfiledColumns":
        return cls(own.design, own.origin, own.columns, own.vectors, own=own, motion=motion)

    def extend(self, block: Block) -> Sequence[Matrix]:
        columns = [matrix.times(axes) for matrix, axes in zip(self.own.extend(block), self._axes, strict=True)]
        columns[0] += self.motion(block)
        return [Matrix(each) for each in columns]

    @cached_property
    def _axes(self) -> list[Array]:
        return self.own.to_slots(np.eye(len(self)), from_origin=False)

    @cached_property
    def _places(self) -> tuple[Array, Array, list[slice]]:
        size = len(self)
        parts = len(self.design.layouts)
        slots = np.arange(parts * size).reshape(parts, size)
        return (
            np.repeat(np.arange(size), parts),
            slots.T.ravel(),
            [slice(k * size, (k + 1) * size) for k in range(parts)],
        )

    @cached_property
    def _origin_in_slots(self) -> Array:
        return np.zeros(len(self) * len(self.design.layouts))
