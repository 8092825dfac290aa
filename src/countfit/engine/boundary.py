"""Links with a bounded domain, such as the identity for counts: valid starts, and maxima on the edge."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.engine import newton
from countfit.engine.accumulate import accumulate, gram
from countfit.engine.aliasing import identify
from countfit.engine.basis import Basis, linear_predictors
from countfit.engine.climb import Blocked, Optimum, Scales, climb
from countfit.engine.cone import MOST_ROUNDS, WORKING_ROWS, most_violated, solve_program
from countfit.engine.limits import drift_of
from countfit.engine.problem import Likelihood
from countfit.engine.separation import column_sizes
from countfit.errors import DataError
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

SNAP = 1e-11
# The barrier is lowered until a row is this near the edge, as a share of a typical predictor.
NEAR = 1e-9
BARRIERS = [10.0**-power for power in range(2, 21)]


class Slack(NamedTuple):
    """How many rows are on the edge, and how near to it the nearest other is: negative if it is beyond."""

    on_edge: int
    least: float


def climb_within(rows: Rows, likelihood: Likelihood, z: Array, scales: Scales) -> Optimum:
    """`climb`, for any link.

    Where that runs into the edge, a barrier is lowered step by step, the rows that follow it to the edge are
    pinned there, and the climb goes on in the remaining directions.
    """
    if not likelihood.edges:
        return climb(rows, likelihood, z, scales)
    for _ in range(len(z) + 1):
        pinned = slack(rows, likelihood, z).on_edge
        with suppress(Blocked):
            optimum = climb(rows, likelihood, z, scales, cautious=True)
            reached = slack(rows, optimum.likelihood, optimum.z)
            if reached.on_edge <= pinned and reached.least > 0:
                return optimum
        earlier, z = _lower_barrier(rows, likelihood, z, scales)
        if (narrower := _pinned(rows, likelihood, earlier, z)) is None:
            break
        likelihood, z = narrower, np.zeros(len(narrower.basis))
    return climb(rows, likelihood, z, scales)


def slack(rows: Rows, likelihood: Likelihood, z: Array) -> Slack:
    design, edges, width = likelihood.basis.design, likelihood.edges, SNAP * likelihood.unit
    placed = design.to_slots(likelihood.basis.point(z))
    direction = design.to_slots(likelihood.limit.directions[:1].sum(axis=0))

    def of_block(block: Block) -> Slack:
        eta = np.broadcast_to(linear_predictors(block.matrices, placed, block)[0], len(block))
        gaps = np.min([side * (edge - eta) for side, edge in edges], axis=0)
        gaps = np.where(drift_of(block, direction)[0] == 0, gaps, np.inf)
        on_edge = np.abs(gaps) <= width
        return Slack(int(on_edge.sum()), float(gaps.min(initial=np.inf, where=~on_edge)))

    return rows.fold(of_block, lambda a, b: Slack(a.on_edge + b.on_edge, min(a.least, b.least)))


def _lower_barrier(rows: Rows, likelihood: Likelihood, z: Array, scales: Scales) -> tuple[Array, Array]:
    """The last two points of the path of maxima."""
    gauge, path = scales.gauge(likelihood), [z]
    for barrier in BARRIERS:
        weight, now = barrier * scales.tick, None
        objective = partial(replace(likelihood, barrier=weight).evaluate, rows)
        for now in islice(newton.iterates(objective, z, gauge), 100):
            if now.decrement < 1e-3 * weight or (now.converged and now.persisted >= 3):
                break
        if now is None:
            raise _no_valid_mean(likelihood)
        path.append(now.z)
        here = slack(rows, likelihood, now.z)
        if len(path) > 2 and here.least < NEAR * likelihood.unit:
            break
        # The path is nearly straight in the barrier's weight, so the next point can be foreseen.
        z = now.z + (now.z - path[-2]) / 10 * (len(path) > 2)
        ahead = slack(rows, likelihood, z)
        z = z if ahead.least > here.least / 20 and ahead.on_edge == here.on_edge else now.z
    return path[-2], path[-1]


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
    raise _no_valid_mean(likelihood)


def _no_valid_mean(likelihood: Likelihood) -> DataError:
    return DataError(
        f"Under the {likelihood.family.link.name} link, no coefficients give every row a valid mean. "
        f"Add an intercept, or use the {likelihood.family.links[0]} link."
    )


def _pinned(rows: Rows, likelihood: Likelihood, earlier: Array, z: Array) -> Likelihood | None:
    """The problem with the rows that were following the barrier to the edge held on it; None if none were."""
    design, edges, unit = likelihood.basis.design, likelihood.edges, likelihood.unit
    basis = likelihood.basis.moved_to(likelihood.basis.point(z))
    before, now = design.to_slots(likelihood.basis.point(earlier)), design.to_slots(basis.origin)

    def pull(block: Block, eta: list[PerRow]) -> Jet:
        """Least squares of those rows' distance from the edge."""
        was, last = (linear_predictors(block.matrices, placed, block)[0] for placed in (before, now))
        weight = gap = 0.0
        for side, edge in edges:
            left = side * (edge - last)
            closing = (left < 0.6 * side * (edge - was)) & (left < 1e3 * NEAR * unit)
            # A row that is already pinned is moved by no direction, however it may look after rounding.
            closing = (closing | (left < NEAR * unit)) & (np.abs(was - edge) > likelihood.snap)
            weight, gap = weight + closing, gap + closing * (edge - eta[0])
        return {(0,): gap, (0, 0): weight}

    fixed, along, _ = identify(rows, basis, pull)
    if not len(fixed) or (factor := linear.cholesky(gram(rows, fixed, pull))) is None:
        return None
    z = np.zeros(len(fixed))
    for _ in range(2):
        z = z + linear.solve(factor, accumulate(rows, fixed, z, pull, 1, weighted=False).gradient)
    limit = likelihood.limit.extended(sizes=column_sizes(rows, design))
    return replace(likelihood, basis=Basis.spanning(design, fixed.point(z), along), limit=limit, snap=SNAP * unit)
