"""The directions in which the coefficients are free to move.

Aliasing, hypotheses, boundaries and ill-conditioning are all changes of this subspace. The solver sees only the F
free coefficients, `free`, and the P coefficients are `origin + direction(free)`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from countfit.caching import cached_property
from countfit.design.design import Design
from countfit.design.matrix import Matrix
from countfit.design.rows import Block
from countfit.numerics.linear import pivot_columns
from countfit.numerics.types import Array, PerRow
from countfit.solver.tolerances import TINY, UNCOUPLED


@dataclass(frozen=True, eq=False)
class Subspace:
    """An affine subspace of the coefficients: an `origin`, and F directions.

    Direction f moves coefficient `columns[f]` alone; where that is -1, it is the next of `vectors` (r, P).

    Each of `vectors` becomes a column of its own in every block, before any cross-product is taken. What cancels in
    it then cancels in the data, and not in their squares.
    """

    design: Design
    origin: Array
    columns: Array
    vectors: Array
    # Whether the free coefficients are simply the coefficients, and those are in slot order.
    plain: bool = False

    @classmethod
    def whole(cls, design: Design) -> "Subspace":
        """The subspace in which every coefficient is free."""
        size = design.size
        in_order = not any(layout.coded_size for layout in design.layouts)
        return cls(design, np.zeros(size), np.arange(size), np.zeros((0, size)), in_order)

    @classmethod
    def spanning(cls, design: Design, origin: Array, directions: Array) -> "Subspace":
        """The subspace through `origin` with these directions (F, P)."""
        single = (np.count_nonzero(directions, axis=1) == 1) & (directions.sum(axis=1) == 1)
        columns = np.where(single, np.abs(directions).argmax(axis=1) if design.size else 0, -1)
        return cls(design, origin, columns, directions[~single])

    def __len__(self) -> int:
        return len(self.columns)

    def direction(self, free: Array) -> Array:
        """The change in the coefficients for a change in the free ones, along the last axis."""
        if self.plain:
            return free
        result = free[..., self.columns < 0] @ self.vectors
        result[..., self.columns[self.columns >= 0]] += free[..., self.columns >= 0]
        return result

    def point(self, free: Array) -> Array:
        return free if self.plain else self.origin + self.direction(free)

    def to_free(self, contrast_matrix: Array) -> Array:
        """Linear functions of the coefficients as functions of the free ones, along the last axis."""
        result = contrast_matrix[..., self.columns]
        result[..., self.columns < 0] = contrast_matrix @ self.vectors.T
        return result

    def from_user(self, contrast_matrix: Array) -> Array:
        """The same for functions of the user's coefficients."""
        return self.to_free(self.design.from_user(contrast_matrix))

    def coordinates(self, point: Array) -> Array:
        """The free coefficients of a point that lies in this subspace."""
        gap = point - self.origin
        explicit = self.columns < 0
        free = gap[self.columns]
        if explicit.any():
            others = np.ones(len(gap), dtype=bool)
            others[self.columns[~explicit]] = False
            vectors = self.vectors[:, others]
            sizes = np.abs(vectors).max(axis=0) + TINY
            free[explicit] = np.linalg.lstsq((vectors / sizes).T, gap[others] / sizes, rcond=TINY)[0]
            free[~explicit] -= (free[explicit] @ self.vectors)[self.columns[~explicit]]
        return free

    def restricted(self, contrast_matrix: Array, targets: Array, sensitivity: Array) -> "Subspace":
        """The subspace on which these independent functions (q, P) of the coefficients equal `targets`.

        `sensitivity` (F,) is how far a unit change in each coordinate can move a predictor.
        """
        slopes = self.to_free(contrast_matrix)
        scaled = slopes / sensitivity
        pivots = pivot_columns(scaled / np.abs(scaled).max(axis=1, keepdims=True))
        solved = np.linalg.solve(slopes[:, pivots], np.column_stack([slopes, targets - contrast_matrix @ self.origin]))
        is_free = np.ones(len(self), dtype=bool)
        is_free[pivots] = False
        free = np.zeros(len(self))
        free[pivots] = solved[:, -1]
        coupled = np.flatnonzero(
            is_free & (np.abs(solved[:, :-1]) * sensitivity[pivots, None] > UNCOUPLED * sensitivity).any(axis=0)
        )
        subspace = self
        if len(coupled):
            combinations = np.eye(len(self))[coupled]
            combinations[:, pivots] = -solved[:, coupled].T
            subspace = self.replaced(coupled, combinations)
        return subspace.select(is_free).moved_to(self.point(free))

    def select(self, kept: Array) -> "Subspace":
        """The directions of the mask `kept`."""
        return Subspace(self.design, self.origin, self.columns[kept], self.vectors[kept[self.columns < 0]])

    def split(self, coefficients: Array) -> tuple["Subspace", "Subspace"]:
        """The directions that move any of these coefficients (a mask), and the other directions."""
        moves = np.asarray(self.direction(np.eye(len(self)))[:, coefficients].any(axis=1))
        return self.select(moves), self.select(~moves)

    def moved_to(self, origin: Array) -> "Subspace":
        return replace(self, origin=origin, plain=False)

    def joined(self, directions: Array) -> "Subspace":
        """This subspace with further directions (r, P)."""
        more = Subspace.spanning(self.design, self.origin, directions)
        columns = np.concatenate([self.columns, more.columns])
        return Subspace(self.design, self.origin, columns, np.vstack([self.vectors, more.vectors]))

    def replaced(self, positions: Array, combinations: Array) -> "Subspace":
        """The subspace whose directions at `positions` are these combinations of the present ones."""
        columns = self.columns.copy()
        columns[positions] = -1
        vectors = np.empty((np.count_nonzero(columns < 0), self.design.size))
        place = np.cumsum(columns < 0) - 1
        vectors[place[self.columns < 0]] = self.vectors
        vectors[place[positions]] = self.direction(combinations)
        return Subspace(self.design, self.origin, columns, vectors)

    # Between the free coefficients and the slots of a block. The slots of all predictors, in turn, number W.

    def extend(self, block: Block) -> Sequence[Matrix]:
        """The block's matrices, led by a column for each of `vectors` that concerns them."""
        if not len(self.vectors):
            return block.matrices
        return [
            matrix.with_leading(matrix.times(placed)) if len(placed) else matrix
            for matrix, placed in zip(block.matrices, self._leading, strict=True)
        ]

    def to_slots(self, free: Array, from_origin: bool = True) -> list[Array]:
        """The coefficients of each extended matrix, along the last axis."""
        if self.plain:
            return [free[..., span] for span in self.design.spans]
        coordinates, slots, spans = self._places
        placed = np.zeros((*free.shape[:-1], spans[-1].stop))
        placed[..., slots] = free[..., coordinates]
        if from_origin:
            placed += self._origin_in_slots
        return [placed[..., span] for span in spans]

    def gather(self, sums: Array) -> Array:
        """A gradient (W,) or an information (W, W) in the slots, as one in the free coefficients."""
        if self.plain:
            return sums
        coordinates, slots, _ = self._places
        for axis in range(sums.ndim):
            sums = sums.take(slots, axis=axis)
            if len(coordinates) > len(self):
                sums = np.add.reduceat(sums, np.searchsorted(coordinates, np.arange(len(self))), axis=axis)
        return sums

    def spread(self, matrix: Array) -> dict[tuple[int, int], Array]:
        """A covariance (F, F), as one between the slots of each pair of predictors."""
        return {
            (k, j): part
            for j, columns in enumerate(self.to_slots(matrix, from_origin=False))
            for k, part in enumerate(self.to_slots(columns.T, from_origin=False))
            if k <= j
            for part in [part.T]
        }

    @property
    def slot_spans(self) -> list[slice]:
        return self.design.spans if self.plain else self._places[2]

    @cached_property
    def _concerned(self) -> list[PerRow]:
        """The mask of the `vectors` that move each predictor."""
        return [self.vectors[:, span].any(axis=1) for span in self.design.spans]

    @cached_property
    def _leading(self) -> list[Array]:
        """The vectors that move each predictor, by slot."""
        placed = self.design.to_slots(self.vectors)
        return [vectors[concerned] for vectors, concerned in zip(placed, self._concerned, strict=True)]

    @cached_property
    def _places(self) -> tuple[Array, Array, list[slice]]:
        """Pairs of a coordinate and a slot that it fills, by coordinate; and each predictor's slots."""
        explicit = np.flatnonzero(self.columns < 0)
        coordinates = []
        slots = []
        spans = []
        at = 0
        for layout, span, concerned in zip(self.design.layouts, self.design.spans, self._concerned, strict=True):
            leading = explicit[concerned]
            own = np.flatnonzero((self.columns >= span.start) & (self.columns < span.stop))
            coordinates += [leading, own]
            slots += [
                at + np.arange(len(leading)),
                at + len(leading) + layout.slots[self.columns[own] - span.start],
            ]
            spans.append(slice(at, at + len(leading) + layout.width))
            at = spans[-1].stop
        order = np.argsort(np.concatenate(coordinates), kind="stable")
        return np.concatenate(coordinates)[order], np.concatenate(slots)[order], spans

    @cached_property
    def _origin_in_slots(self) -> Array:
        placed = zip(self._leading, self.design.to_slots(self.origin), strict=True)
        return np.concatenate([part for leading, own in placed for part in (np.zeros(len(leading)), own)])


def linear_predictors(matrices: Sequence[Matrix], coefficients: Sequence[Array], block: Block) -> list[PerRow]:
    """Each matrix times its coefficients, plus the block's offset."""
    return [
        matrix.times(placed) if offset is None else matrix.times(placed) + offset
        for matrix, placed, offset in zip(matrices, coefficients, block.offsets, strict=True)
    ]


@dataclass(frozen=True, eq=False, kw_only=True)
class ProfiledColumns(Subspace):
    """A subspace whose columns include the change in the latent effects that each coordinate brings.

    `motion(block)` (F, m) is how each coordinate of `own` moves the rows' effects, in the first predictor. With a
    leading axis, it is that of each of the first predictors.

    Each predictor has a dense column for every coordinate, as theta too moves the effects in the mean.
    """

    own: Subspace
    motion: Callable[[Block], Array]

    @classmethod
    def of(cls, own: Subspace, motion: Callable[[Block], Array]) -> "ProfiledColumns":
        return cls(own.design, own.origin, own.columns, own.vectors, own=own, motion=motion)

    def extend(self, block: Block) -> Sequence[Matrix]:
        columns = [matrix.times(axes) for matrix, axes in zip(self.own.extend(block), self._axes, strict=True)]
        motion = self.motion(block)
        for own, moves in zip(columns, [motion] if motion.ndim == 2 else motion, strict=False):
            own += moves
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
