"""Links with a bounded domain, such as the identity for counts: valid starts, and maxima on the edge."""

from dataclasses import replace

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.engine.accumulate import accumulate, gram
from countfit.engine.aliasing import identify
from countfit.engine.basis import Basis, linear_predictors
from countfit.engine.climb import Blocked, Optimum, Scales, climb
from countfit.engine.cone import MOST_ROUNDS, WORKING_ROWS, most_violated, solve_program
from countfit.engine.problem import Likelihood
from countfit.engine.separation import column_sizes
from countfit.errors import DataError
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

SNAP = 1e-11
BARRIERS = [10.0**-power for power in range(2, 13)]


def climb_within(rows: Rows, likelihood: Likelihood, z: Array, scales: Scales) -> Optimum:
    """`climb`, for any link. Only where that meets the edge is the maximum approached along a barrier."""
    if not likelihood.edges:
        return climb(rows, likelihood, z, scales)
    try:
        optimum = climb(rows, likelihood, z, scales)
        if least_slack(rows, optimum.likelihood, optimum.z) > SNAP * likelihood.unit:
            return optimum
    except Blocked:
        pass
    points = [likelihood.basis.point(z)]
    stage, iterations = likelihood, 0
    for barrier in BARRIERS:
        stage = replace(stage, barrier=barrier * scales.tick)
        optimum = climb(rows, stage, z, scales)
        iterations += optimum.iterations
        points.append(optimum.point)
        stage, z = optimum.likelihood, optimum.z
        if stage.limit:
            # A direction that is flat now may not be under the next barrier.
            stage, z = (
                replace(likelihood, basis=likelihood.basis.moved_to(optimum.point)),
                np.zeros(len(likelihood.basis)),
            )
        elif len(points) > 2:
            # The path is nearly straight in the barrier's weight, so the next point can be foreseen.
            ahead = replace(stage, basis=stage.basis.moved_to(points[-1] + (points[-1] - points[-2]) / 10))
            if least_slack(rows, ahead, np.zeros(len(z))) > 0:
                stage, z = ahead, np.zeros(len(z))
    pinned = _pinned(rows, replace(likelihood, basis=likelihood.basis.moved_to(points[-1])), points[-2])
    optimum = climb(rows, pinned, np.zeros(len(pinned.basis)), scales)
    return replace(optimum, iterations=iterations + optimum.iterations)


def least_slack(rows: Rows, likelihood: Likelihood, z: Array) -> float:
    """How near to the edge the nearest row is; negative if it is beyond."""
    placed = likelihood.basis.design.to_slots(likelihood.basis.point(z))
    moves = likelihood.limit.directions[:1]
    drifting = likelihood.basis.design.to_slots(moves[0])[0] if len(moves) else None

    def of_block(block: Block) -> float:
        eta = linear_predictors(block.matrices, placed, block)[0]
        gone = False if drifting is None else np.abs(block.matrices[0].times(drifting)) > SNAP
        return min(float(np.min(np.where(gone, np.inf, side * (edge - eta)))) for side, edge in likelihood.edges)

    return rows.fold(of_block, min)


def valid_start(rows: Rows, likelihood: Likelihood, z: Array, reach: Array) -> Array:
    """A point near z at which every row that can move is well inside the domain."""
    basis, unit, edges = likelihood.basis, likelihood.unit, likelihood.edges
    axes = basis.to_slots(np.diag(unit / reach), from_origin=False)[0]
    start, size = basis.to_slots(z), len(z)
    working, move, margin = np.zeros((0, size + 1)), np.zeros(size), 0.1
    for _ in range(MOST_ROUNDS):

        def worst(found: Array, move: Array = move, margin: float = margin) -> Array:
            """Rows (a, b) for slack = a . move + b, in units."""
            needed = margin / 2 * found[:, :-1].any(axis=1)
            return most_violated(found, needed - found[:, :-1] @ move - found[:, -1], WORKING_ROWS + 2 * size)

        def of_block(block: Block) -> Array:
            matrices = basis.extend(block)
            eta = np.broadcast_to(linear_predictors(matrices, start, block)[0], len(block))
            rates = matrices[0].times(axes)
            return worst(np.vstack([side / unit * np.vstack([-rates, edge - eta]).T for side, edge in edges]))

        found = rows.fold(of_block, lambda a, b: worst(np.vstack([a, b])))
        if not len(found):
            return z + move * unit / reach
        working = np.vstack([working, found])
        # The widest margin, and among such moves a short one. The variables are move+, move- and the margin.
        a, b = working[:, :-1], working[:, -1]
        solution = solve_program(
            np.append(np.full(2 * size, 1e-7), -1.0),
            bounds=[(0, None)] * (2 * size) + [(None, 0.1)],
            A_ub=np.column_stack([-a, a, np.ones(len(a))]),
            b_ub=b,
        )
        move, margin = solution[:size] - solution[size:-1], solution[-1]
        if margin < 1e-9:
            break
    raise DataError(
        f"Under the {likelihood.family.link.name} link, no coefficients give every row a valid mean. "
        f"Add an intercept, or use the {likelihood.family.links[0]} link."
    )


def _pinned(rows: Rows, likelihood: Likelihood, earlier: Array) -> Likelihood:
    """The problem with the rows that the barrier's path was taking to the edge held on it."""
    basis, design = likelihood.basis, likelihood.basis.design
    before, now = design.to_slots(earlier), design.to_slots(basis.origin)

    def pull(block: Block, eta: list[PerRow]) -> Jet:
        """Least squares of those rows' distance from the edge."""
        was, last = (linear_predictors(block.matrices, placed, block)[0] for placed in (before, now))
        weight = gap = 0.0
        for side, edge in likelihood.edges:
            slack = side * (edge - last)
            closing = (slack < 0.6 * side * (edge - was)) & (slack < 1e-3 * likelihood.unit)
            closing = closing | (slack < SNAP * likelihood.unit / 10)
            weight, gap = weight + closing, gap + closing * (edge - eta[0])
        return {(0,): gap, (0, 0): weight}

    fixed, along, _ = identify(rows, basis, pull)
    z = np.zeros(len(fixed))
    factor = linear.cholesky(gram(rows, fixed, pull))
    assert factor is not None
    for _ in range(2):
        z = z + linear.solve(factor, accumulate(rows, fixed, z, pull, 1, weighted=False).gradient)
    limit = likelihood.limit.extended(sizes=column_sizes(rows, design))
    basis = Basis.spanning(design, fixed.point(z), along)
    return replace(likelihood, basis=basis, limit=limit, snap=SNAP * likelihood.unit)
