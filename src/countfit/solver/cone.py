"""Linear programs over one constraint per row, solved on a working set to which passes add the violators."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.errors import ConvergenceError
from countfit.numerics.linear import row_and_null_space
from countfit.numerics.types import Array
from countfit.solver.tolerances import (
    CONE_VERTEX,
    CONE_VIOLATION,
    CONE_ZERO,
    FINGERPRINT_DIGITS,
    INTERIOR_MARGIN,
    INTERIOR_POINT_FEASIBILITY,
    SIMPLEX_FEASIBILITY,
)

# About how many rows a pass adds to the working set, and the most such passes.
WORKING_ROWS = 400
MOST_ROUNDS = 200


class MarginCone:
    """The cone of directions c with A c >= 0, where `constraints(block)` gives a block's rows of A, shape (k, r)."""

    def __init__(self, rows: Rows, constraints: Callable[[Block], Array], dimension: int) -> None:
        self.rows = rows
        self.constraints = constraints
        self.batch = batch = WORKING_ROWS + 2 * dimension
        found = rows.fold(
            lambda block: _spread(distinct(constraints(block)), batch + 1),
            lambda a, b: _spread(distinct(np.vstack([a, b])), batch + 1),
        )
        self.complete = len(found) <= batch
        # Columns of very different sizes would defeat the solver's tolerances.
        self.units = np.array([np.median(np.abs(c[c != 0])) if c.any() else 1.0 for c in found.T])
        self.working = _unit_rows(found / self.units)

    def interior(self) -> tuple[Array, Array]:
        """A direction that is strictly inside every constraint that any is, and a basis (rows) of the cone's span."""
        span = np.eye(self.working.shape[1])
        for _ in range(MOST_ROUNDS):
            active = self._constraints_on(span)
            if np.linalg.matrix_rank(active, tol=CONE_ZERO) == len(active) if active.size else True:
                inside = np.linalg.pinv(active).sum(axis=1) @ span if active.size else np.zeros(span.shape[1])
            else:
                inside, tight = most_strict(active)
                inside = inside @ span
                if tight.any():
                    span = row_and_null_space(active[tight])[1] @ span
                    inside = (span @ inside) @ span
            if not len(span):
                return inside / self.units, span

            def shortfall(found: Array, span: Array = span, inside: Array = inside) -> Array:
                size = np.abs(found @ span.T).max(axis=1)
                return np.where(size > CONE_ZERO, INTERIOR_MARGIN * size - found @ inside, 0.0)[:, None]

            if not self._add_violators(shortfall):
                return inside / self.units, span / self.units
        raise _undecided()

    def extreme_rays(self, inside: Array, span: Array, contrast_matrix: Array) -> tuple[Array, Array]:
        """Rays that show how far each contrast (rows) can vary, and the directions that no constraint involves."""
        span = span * self.units
        inside = inside * self.units
        contrast_matrix = contrast_matrix / self.units
        constrained, unconstrained = (part @ span for part in row_and_null_space(self._constraints_on(span)))
        while len(unconstrained) and self._add_violators(
            partial(_shortfalls, np.vstack([unconstrained, -unconstrained]))
        ):
            constrained, unconstrained = (part @ span for part in row_and_null_space(self._constraints_on(span)))
        active = distinct(self._constraints_on(constrained))
        if not len(constrained) or (self.complete and len(active) == len(constrained)):
            return (
                np.linalg.inv(active).T @ constrained if len(constrained) else constrained
            ) / self.units, unconstrained / self.units
        # Small moves around the interior make the rays span the cone, whatever the contrasts.
        room = 0.5 * (self.working @ inside)[self.working @ inside > CONE_ZERO].min() / np.sqrt(len(inside))
        found = [inside + side * min(room, INTERIOR_MARGIN) * axis for axis in constrained for side in (-1, 1)]
        # In coordinates in which the constraints are uncorrelated, no real ray is lost among rounding errors.
        _, values, vectors = np.linalg.svd(active, full_matrices=False)
        whitened = (vectors * (values[0] / values)[:, None]) @ constrained
        centre = np.linalg.lstsq(whitened.T, inside)[0]
        slopes = distinct(_unit_rows(contrast_matrix @ whitened.T, CONE_ZERO))
        along = slopes @ centre
        across = _unit_rows(slopes - np.outer(along / (centre @ centre), centre), CONE_ZERO)
        found += self._projections(np.vstack([np.where(along > 0, -1, 1)[:, None] * slopes, across, -across]), whitened)
        return np.array(found) / self.units, unconstrained / self.units

    def _projections(self, targets: Array, span: Array) -> list[Array]:
        """The nearest point of the cone to each target, unless that is its vertex. One pass checks them all.

        A target that opposes a coefficient's sign goes to the vertex just if the whole cone has that sign.
        """
        rays = np.zeros((len(targets), span.shape[1]))
        stale = np.ones(len(targets), dtype=bool)
        for _ in range(MOST_ROUNDS):
            active = self._constraints_on(span)
            for j in np.flatnonzero(stale):
                nearest = _nearest_in_cone(targets[j], active)
                ray = nearest @ span
                rays[j] = ray / np.abs(ray).max() if np.abs(nearest).max() > CONE_VERTEX else 0.0
            if not self._add_violators(partial(_shortfalls, rays[stale])):
                return list(rays[rays.any(axis=1)])
            stale = _shortfalls(rays, self.working).max(axis=0) > 0
        raise _undecided()

    def _constraints_on(self, span: Array) -> Array:
        """The working constraints that involve this span, in its coordinates."""
        return _unit_rows(self.working @ span.T, CONE_ZERO)

    def _add_violators(self, shortfall: Callable[..., Array]) -> bool:
        """Add the rows with the greatest `shortfall` to the working set, in one pass. Returns whether any was new."""
        if self.complete:
            return False
        constraints = self.constraints
        units = self.units
        batch = self.batch

        def worst(found: Array) -> Array:
            """The worst violators. Each direction under test, a column of `shortfall`, gets its share of the batch."""
            missing = shortfall(found).T
            count = max(batch // max(len(missing), 1), len(units))
            return distinct(np.vstack([found[:0], *(most_violated(found, each, count) for each in missing)]), False)

        found = self.rows.fold(
            lambda block: worst(_unit_rows(constraints(block) / units)), lambda a, b: worst(np.vstack([a, b]))
        )
        before = len(self.working)
        self.working = distinct(np.vstack([self.working, found]))
        return len(self.working) > before


def most_violated(constraints: Array, shortfall: Array, count: int) -> Array:
    """The distinct rows that fall short by most."""
    short = np.flatnonzero(shortfall > 0)
    return distinct(constraints[short[np.argsort(-shortfall[short], kind="stable")]], scaled=False)[:count]


def distinct(matrix: Array, scaled: bool = True) -> Array:
    """The rows that aren't zero, nor repeats (positive multiples, if `scaled`) of an earlier one."""
    matrix = matrix[matrix.any(axis=1)]
    shapes = _unit_rows(matrix) if scaled else matrix
    fingerprints = shapes @ np.sqrt(np.arange(2.0, matrix.shape[1] + 2) + np.pi)
    return matrix[
        np.sort(np.unique(fingerprints.round(FINGERPRINT_DIGITS) if scaled else fingerprints, return_index=True)[1])
    ]


def solve_program(objective: Array, bounds: Any = (None, None), **constraints: Any) -> Array:
    """The minimizer of a linear program, by HiGHS."""
    from scipy.optimize import linprog

    for method, tolerance in (("highs", SIMPLEX_FEASIBILITY), ("highs-ipm", INTERIOR_POINT_FEASIBILITY)):
        options = {"primal_feasibility_tolerance": tolerance, "dual_feasibility_tolerance": tolerance}
        result = linprog(objective, bounds=bounds, method=method, options=options, **constraints)
        if result.status == 0:
            return np.asarray(result.x)
    raise _undecided()


def _nearest_in_cone(point: Array, constraints: Array) -> Array:
    """The projection of a point on the cone, by non-negative least squares (Lawson and Hanson, 1974)."""
    from scipy.optimize import nnls

    # Among degenerate constraints, NNLS can stop just outside the cone.
    for _ in range(3):
        point = point + nnls(constraints.T, -point, maxiter=30 * len(constraints))[0] @ constraints
        if (constraints @ point >= -CONE_ZERO * np.abs(point).max()).all():
            break
    return point


def _shortfalls(directions: Array, constraints: Array) -> Array:
    return -(constraints @ directions.T) - CONE_VIOLATION


def most_strict(constraints: Any, bounds: list[Any] | None = None) -> tuple[Array, Array]:
    """Maximize the sum of min(A c, 1): the direction, and the rows that stay at zero."""
    from scipy import sparse

    count, dimension = constraints.shape
    solution = solve_program(
        np.concatenate([np.zeros(dimension), -np.ones(count)]),
        bounds=(bounds or [(None, None)] * dimension) + [(0, 1)] * count,
        A_ub=sparse.hstack([sparse.csr_array(-constraints), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
    )
    return solution[:dimension], solution[dimension:] < 0.5


def _unit_rows(matrix: Array, negligible: float = 0.0) -> Array:
    sizes = np.abs(matrix).max(axis=1, initial=0.0)
    return matrix[sizes > negligible] / sizes[sizes > negligible, None]


def _spread(matrix: Array, count: int) -> Array:
    """At most `count` evenly spaced rows."""
    return matrix if len(matrix) <= count else matrix[np.linspace(0, len(matrix) - 1, count).astype(int)]


def _undecided() -> ConvergenceError:
    return ConvergenceError(
        "The data are so close to separation that it can't be decided whether the estimates exist. "
        'Take out sparse terms, or use penalty="firth".'
    )
