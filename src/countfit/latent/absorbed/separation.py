"""Separation with absorbed effects: rows that the effects, alone or with the coefficients, can fit perfectly.

Levels whose rows can all diverge to one side are found by counting. For the rest, Newton's divergence points to some
suspects; the directions that hold all other rows fixed are few, and a linear program over them decides.
"""

from typing import Any, NamedTuple

import numpy as np

from countfit.design.rows import Block
from countfit.families import Family, Outcome
from countfit.latent.absorbed.grouped_rows import GroupedRows
from countfit.latent.absorbed.levels import Levels, compiled
from countfit.latent.absorbed.redundancy import linked_shifts, other_shifts
from countfit.latent.absorbed.tolerances import CLEAR_FALL, CONSTRAINT_ZERO, INEXACT_BOUND, MOST_SHRINKING, ZERO_SLOPE
from countfit.latent.absorbed.within import Identified, identify_within
from countfit.numerics.types import Array
from countfit.solver.cone import most_strict, solve_program
from countfit.solver.recession import normalized
from countfit.solver.separation import column_sizes
from countfit.solver.subspace import Subspace
from countfit.solver.tolerances import FINGERPRINT_DIGITS

# The number of random seeds from which joint shifts of three or more factors are found.
RANDOM_SHIFTS = 6


def limit_sides(family: Family, obs: Outcome) -> Array:
    """For each row, the side on which its likelihood rises to a finite limit, or 0."""
    sides = np.zeros(len(obs.y), dtype=np.int8)
    for side, far in zip((-1, 1), family.link.far, strict=True):
        if far is not None:
            slope = family.derivatives(obs, [np.float64(far), *[np.float64(0.0)] * len(family.extra)], 1)[(0,)]
            sides += np.int8(side) * (np.abs(slope) < ZERO_SLOPE)
    return sides


def peel(levels: Levels, sides: Array) -> tuple[Array | None, Array]:
    """The rows that stay (None for all) when levels that counting shows to be separated are taken out in turn.

    The second result is `AbsorbedEffects.separated`.
    """
    size = levels.factors.size
    held, up, down = compiled().kinds_by_level(levels.codes, sides, size)
    if not (~held & (up != down)).any():
        return None, np.zeros(size, dtype=np.int64)
    loose = [np.flatnonzero(~held[codes]) for codes in levels.codes]
    order, starts = compiled().sort_rows(
        np.concatenate([c[rows] for c, rows in zip(levels.codes, loose, strict=True)]), size
    )
    kept, separated = compiled().peel(levels.codes, sides, held, np.concatenate(loose)[order], starts)
    return np.flatnonzero(kept), separated


def bridging_rows(levels: Levels, sides: Array) -> Array:
    """The mask of the rows that the largest factor can separate together with one other.

    Raise one factor and lower the other by the same amounts. A row then ties the amounts of its two levels, or if
    it has a limit, orders them; it is separated unless a cycle of such orders ties them too.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    found = np.zeros(len(sides), dtype=bool)
    size = levels.factors.size
    held = levels.take(np.flatnonzero(sides == 0))
    for k in range(1, len(levels.codes)):
        tied = held.linked(0, k)
        first = tied[levels.codes[0]]
        second = tied[levels.codes[k]]
        if len(rows := np.flatnonzero(first != second)):
            ends = np.where(sides[rows] > 0, [first[rows], second[rows]], [second[rows], first[rows]])
            graph = sparse.csr_array((np.ones(len(rows), dtype=bool), tuple(ends)), (size, size))
            cycles = connected_components(graph, connection="strong")[1]
            found[rows] |= cycles[ends[0]] != cycles[ends[1]]
    return found


class Separation(NamedTuple):
    """The mask of `rows` at their limit, and the problem on the `rest`."""

    rows: Array
    rest: Identified
    cone: "AbsorbedCone | None" = None


class AbsorbedCone:
    """The cone of directions that hold the `rest` fixed and take no row of `moved` the wrong way.

    They combine the null directions of the coefficients, exact shifts of the effects, and inexact ones.
    """

    def __init__(self, rest: Identified, moved: GroupedRows, sides: Array, seeds: Array) -> None:
        from scipy import sparse

        design = rest.subspace.design
        levels = rest.grouped.levels
        self.sizes = column_sizes(moved.rows, design) if moved.rows.count else np.ones(design.size)
        self._null = normalized(rest.null, self.sizes)
        self._null_effects = -rest.grouped.shift(self._null)
        inexact = other_shifts(levels, seeds) if moved.rows.count else seeds[:0]
        self._shifts = sparse.hstack([linked_shifts(levels), sparse.csr_array(inexact.T)], format="csr")
        rates = np.zeros((len(self._null), moved.rows.count))
        if rates.size:
            placed = design.to_slots(self._null)[0]
            shifted = GroupedRows(moved.rows, moved.levels, rest.grouped.shifts)
            rates = shifted.blocks.collect(lambda block: _rates(block, placed))
        by_shifts = sum(self._shifts[codes] for codes in moved.levels.codes)
        every = sparse.diags_array(sides.astype(float)) @ sparse.hstack(
            [sparse.csr_array(rates.T), by_shifts], format="csr"
        )
        every.data[np.abs(every.data) < CONSTRAINT_ZERO] = 0.0
        every.eliminate_zeros()
        self._width = every.shape[1]
        self._columns = np.union1d(np.arange(len(self._null)), every.indices)
        self._is_inexact = self._columns >= self._width - len(inexact)
        self._moves = np.diff(every.indptr) > 0
        fingerprints = every @ np.random.default_rng(0).random(self._width)
        _, distinct, self._repeats = np.unique(
            fingerprints[self._moves].round(FINGERPRINT_DIGITS), return_index=True, return_inverse=True
        )
        self._constraints = every[np.flatnonzero(self._moves)[distinct]][:, self._columns]
        self._inside = np.zeros(len(self._columns))

    def strictly_moved(self) -> Array:
        """The mask of the rows that some direction takes to their limit. One direction then takes them all."""
        moved = np.zeros(len(self._moves), dtype=bool)
        if self._moves.any():
            bounds = [(-INEXACT_BOUND, INEXACT_BOUND) if inexact else (None, None) for inexact in self._is_inexact]
            self._inside, tight = most_strict(self._constraints, bounds)
            moved[self._moves] = ~tight[self._repeats]
        return moved

    def directions(self, with_rays: bool = True) -> tuple[Array, Array]:
        """The cone's directions, as in a `RecessionCone`: the coefficients' part (r, P), and the effects' (r, L)."""
        count = len(self._null)
        found = [self._inside]
        if with_rays and count:
            axes = np.eye(count, len(self._inside))
            room = 0.25 / max(1.0, np.abs(self._constraints[:, :count].data).max(initial=0.0))
            found += [self._inside + side * room * axis for axis in axes for side in (-1, 1)]
            for slopes in (self._null * self.sizes).T:
                rates = np.array(found)[:, :count] @ slopes
                if (rates > CONSTRAINT_ZERO).any() != (rates < -CONSTRAINT_ZERO).any():
                    found += self._against(np.sign(rates.sum()) * slopes @ axes)
        whole = np.zeros((len(found), self._width))
        whole[:, self._columns] = found
        coefficients = whole[:, :count] @ self._null
        effects = whole[:, :count] @ self._null_effects + (self._shifts @ whole[:, count:].T).T
        sizes = np.abs(coefficients) @ self.sizes + np.abs(effects).max(axis=1)
        sizes = np.where(sizes > 0, np.minimum(sizes, MOST_SHRINKING), 1.0)[:, None]
        return coefficients / sizes, effects / sizes

    def _against(self, objective: Array) -> list[Array]:
        """A direction in which this function falls, if there is one."""
        constraints: Any = self._constraints
        objective = objective / np.abs(objective).max()
        ray = solve_program(objective, (-1, 1), A_ub=-constraints, b_ub=np.zeros(constraints.shape[0]))
        return [np.where(np.abs(ray) > 100 * CONSTRAINT_ZERO, ray, 0.0)] if objective @ ray < -CLEAR_FALL else []


def separate(
    grouped: GroupedRows,
    subspace: Subspace,
    sides: Array,
    known: Separation,
    suspects: Array,
    directions: tuple[Array, Array],
) -> Separation | None:
    """The separation of the `known` rows and of some `suspects`; None if no suspect joins them.

    `directions` has directions in which Newton's method is going: their coefficients (r, P) and effects (r, L).
    """
    rows = known.rows | suspects
    if known.cone is not None:
        earlier = known.cone.directions(with_rays=False)
        directions = np.vstack([directions[0], earlier[0]]), np.vstack([directions[1], earlier[1]])
    seed_count = RANDOM_SHIFTS if len(grouped.levels.codes) > 2 else 0
    random = np.random.default_rng(0).standard_normal((seed_count, directions[1].shape[1]))
    while np.count_nonzero(rows) > np.count_nonzero(known.rows):
        rest = identify_within(grouped.take(np.flatnonzero(~rows)), subspace)
        seeds = np.vstack([directions[1] + rest.grouped.shift(directions[0]), random])
        cone = AbsorbedCone(rest, grouped.take(np.flatnonzero(rows)), sides[rows], seeds)
        if (moved := cone.strictly_moved()).all():
            return Separation(rows, rest, cone)
        rows = rows.copy()
        rows[rows] = moved
    return None


def _rates(block: Block, placed: Array) -> Array:
    return np.asarray(block.matrices[0].times(placed))
