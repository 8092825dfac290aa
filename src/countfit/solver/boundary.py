"""Links with a bounded domain, such as the identity for counts: valid starts, and maxima on the edge."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.errors import DataError
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver import newton
from countfit.solver.accumulate import accumulate, gram
from countfit.solver.aliasing import identify
from countfit.solver.cone import MOST_ROUNDS, WORKING_ROWS, most_violated, solve_program
from countfit.solver.feasible import NEAREST, FeasibleSteps
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton import Iterate
from countfit.solver.newton_run import NewtonRun, Optimum, Scales, final_point
from countfit.solver.objective import PenaltyTerms, objective_of
from countfit.solver.recession import divergence_rates
from countfit.solver.separation import column_sizes
from countfit.solver.subspace import Subspace, linear_predictors

# As shares of a typical predictor: a row that the steps leave within NEAR of the edge is pinned to it, and one
# within SNAP is on it, but for rounding.
NEAR = 10 * NEAREST
SNAP = 0.3 * NEAREST


class Slack(NamedTuple):
    """How many rows are on the edge, and how near to it the nearest other is: negative if it is beyond."""

    on_edge: int
    least: float


def supremum_from(
    rows: Rows, likelihood: Likelihood, free: Array, scales: Scales, penalty: PenaltyTerms | None = None
) -> Optimum:
    """The supremum that Newton's method reaches from these free coefficients, under any link."""
    run = _BoundedRun if likelihood.bounds else NewtonRun
    return run(rows, likelihood, free, scales, likelihood.subspace, penalty).optimum()


class _BoundedRun(NewtonRun):
    """Its steps stay in the domain. Rows that follow them to the edge are pinned there, which is one more way on."""

    def iterates(self) -> Iterator[Iterate]:
        stepper = FeasibleSteps(self.rows, self.likelihood)
        objective = objective_of(self.rows, self.likelihood, self.penalty)
        for now in newton.iterates(objective, self.free, self.scaling, stepper=stepper):
            # Steps can crawl along the edge. Once its rows are pinned, the next leg settles the last digits.
            now.converged |= stepper.has_resting_rows and now.decrement < 1e-11 * self.scaling.loglik_scale
            yield now

    def off_stationary(self, now: Iterate, is_suspect: bool) -> Self | None:
        on_edge, least = slack(self.rows, self.likelihood, free := final_point(now))
        if (on_edge or least < NEAR * self.likelihood.unit) and (pinned := self._pinned(free)):
            return pinned
        return super().off_stationary(now, is_suspect)

    def failure(self, last: Iterate | None) -> Exception:
        return _no_valid_mean(self.likelihood) if last is None else super().failure(last)

    def _pinned(self, free: Array) -> Self | None:
        """With the rows that are next to the edge held on it; None if no direction moves them."""
        rows = self.rows
        likelihood = self.likelihood
        design = likelihood.subspace.design
        unit = likelihood.unit
        subspace = likelihood.subspace.moved_to(likelihood.subspace.point(free))
        placed = design.to_slots(subspace.origin)

        def pull(block: Block, eta: list[PerRow]) -> Jet:
            """Least squares of those rows' distance from the edge."""
            last = linear_predictors(block.matrices, placed, block)[0]
            finite = likelihood.divergence_rate(block)[0] == 0
            weight = gap = 0.0
            for side, edge in likelihood.bounds:
                # A row that is already pinned is moved by no direction, however it may look after rounding.
                closing = (
                    (side * (edge - last) < NEAR * unit) & (np.abs(last - edge) > likelihood.active_tolerance) & finite
                )
                weight = weight + closing
                gap = gap + closing * (edge - eta[0])
            return {(0,): gap, (0, 0): weight}

        fixed, along, _ = identify(rows, subspace, pull)
        if not len(fixed) or (factor := linear.cholesky(gram(rows, fixed, pull))) is None:
            return None
        free = np.zeros(len(fixed))
        for _ in range(2):
            free = free + linear.solve(factor, accumulate(rows, fixed, free, pull, 1, weighted=False).gradient)
        limit = likelihood.limit.extended(sizes=column_sizes(rows, design))
        subspace = Subspace.spanning(design, fixed.point(free), along)
        unrestricted = (
            Subspace.spanning(design, subspace.origin, identify(rows, self.unrestricted, pull)[1])
            if limit
            else subspace
        )
        held = replace(likelihood, subspace=subspace, limit=limit, active_tolerance=SNAP * unit)
        return replace(self, likelihood=held, free=np.zeros(len(subspace)), unrestricted=unrestricted)


def slack(rows: Rows, likelihood: Likelihood, free: Array) -> Slack:
    design = likelihood.subspace.design
    edges = likelihood.bounds
    width = SNAP * likelihood.unit
    placed = design.to_slots(likelihood.subspace.point(free))
    direction = design.to_slots(likelihood.limit.directions[:1].sum(axis=0))

    def of_block(block: Block) -> Slack:
        eta = np.broadcast_to(linear_predictors(block.matrices, placed, block)[0], len(block))
        gaps = np.min([side * (edge - eta) for side, edge in edges], axis=0)
        gaps = np.where(divergence_rates(block, direction)[0] == 0, gaps, np.inf)
        on_edge = np.abs(gaps) <= width
        return Slack(int(on_edge.sum()), float(gaps.min(initial=np.inf, where=~on_edge)))

    return rows.fold(of_block, lambda a, b: Slack(a.on_edge + b.on_edge, min(a.least, b.least)))


def valid_start(rows: Rows, likelihood: Likelihood, free: Array, reach: Array) -> Array:
    """A point near z at which every row that can move is well inside the domain."""
    subspace = likelihood.subspace
    unit = likelihood.unit
    edges = likelihood.bounds
    axes = subspace.to_slots(np.diag(unit / reach), from_origin=False)[0]
    start = subspace.to_slots(free)
    size = len(free)
    working = np.zeros((0, size + 1))
    move = np.zeros(size)
    margin = 0.1
    for _ in range(MOST_ROUNDS):

        def worst(found: Array, move: Array = move, margin: float = margin) -> Array:
            """Rows (a, b) for slack = a . move + b, in units."""
            needed = margin / 2 * found[:, :-1].any(axis=1)
            return most_violated(found, needed - found[:, :-1] @ move - found[:, -1], WORKING_ROWS + 2 * size)

        def of_block(block: Block) -> Array:
            matrices = subspace.extend(block)
            eta = np.broadcast_to(linear_predictors(matrices, start, block)[0], len(block))
            rates = matrices[0].times(axes)
            return worst(np.vstack([side / unit * np.vstack([-rates, edge - eta]).T for side, edge in edges]))

        found = rows.fold(of_block, lambda a, b: worst(np.vstack([a, b])))
        if not len(found):
            return free + move * unit / reach
        working = np.vstack([working, found])
        # The widest margin, and among such moves a short one. The variables are move+, move- and the margin.
        a = working[:, :-1]
        b = working[:, -1]
        solution = solve_program(
            np.append(np.full(2 * size, 1e-7), -1.0),
            bounds=[(0, None)] * (2 * size) + [(None, 0.1)],
            A_ub=np.column_stack([-a, a, np.ones(len(a))]),
            b_ub=b,
        )
        move = solution[:size] - solution[size:-1]
        margin = solution[-1]
        if margin < 1e-9:
            break
    raise _no_valid_mean(likelihood)


def _no_valid_mean(likelihood: Likelihood) -> DataError:
    return DataError(
        f"Under the {likelihood.family.link.name} link, no coefficients give every row a valid mean. "
        f"Add an intercept, or use the {likelihood.family.links[0]} link."
    )
