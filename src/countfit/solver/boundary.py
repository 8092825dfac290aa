"""Links with a bounded domain, such as the identity for counts: valid starts, and maxima on the boundary."""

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
from countfit.solver.feasible_steps import FeasibleSteps
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton import Iterate
from countfit.solver.newton_run import NewtonRun, Optimum, Scales, final_point
from countfit.solver.objective import PenaltyTerms, objective_of
from countfit.solver.recession import divergence_rates
from countfit.solver.separation import column_sizes
from countfit.solver.subspace import Subspace, linear_predictors
from countfit.solver.tolerances import (
    ACTIVATING_SLACK,
    ACTIVE_TOLERANCE,
    CRAWLING_GAIN,
    MOVE_COST,
    NO_INTERIOR,
)

# A valid start is sought up to this far inside the domain, in typical predictors.
WIDEST_MARGIN = 0.1


class Slack(NamedTuple):
    """The number of rows on the bound, and the distance of the nearest other: negative if it is beyond."""

    on_bound: int
    least: float


def supremum_from(
    rows: Rows, likelihood: Likelihood, free: Array, scales: Scales, penalty: PenaltyTerms | None = None
) -> Optimum:
    """The supremum that Newton's method reaches from these free coefficients, under any link."""
    run = _BoundedRun if likelihood.bounds else NewtonRun
    return run(rows, likelihood, free, scales, likelihood.subspace, penalty).optimum()


class _BoundedRun(NewtonRun):
    """A Newton run whose steps stay in the domain. It restarts with rows that reach a bound as active constraints."""

    def iterates(self) -> Iterator[Iterate]:
        """The iterates of feasible steps, which count as converged once they gain little along a bound."""
        stepper = FeasibleSteps(self.rows, self.likelihood)
        objective = objective_of(self.rows, self.likelihood, self.penalty)
        for current in newton.iterates(objective, self.free, self.scaling, stepper=stepper):
            # Steps can crawl along the bound. Once its rows are held, the next phase settles the last digits.
            current.converged |= (
                stepper.has_resting_rows and current.decrement < CRAWLING_GAIN * self.scaling.loglik_scale
            )
            yield current

    def off_stationary(self, current: Iterate, is_suspect: bool) -> Self | None:
        """The next phase, with the rows next to a bound as active constraints; otherwise as for any run."""
        on_bound, least = slack(self.rows, self.likelihood, free := final_point(current))
        if (on_bound or least < ACTIVATING_SLACK * self.likelihood.unit) and (
            restart := self._with_active_constraints(free)
        ):
            return restart
        return super().off_stationary(current, is_suspect)

    def failure(self, last: Iterate | None) -> Exception:
        return _no_valid_mean(self.likelihood) if last is None else super().failure(last)

    def _with_active_constraints(self, free: Array) -> Self | None:
        """The next phase, with the rows that are next to a bound held on it; None if no direction moves them."""
        rows = self.rows
        likelihood = self.likelihood
        design = likelihood.subspace.design
        unit = likelihood.unit
        subspace = likelihood.subspace.moved_to(likelihood.subspace.point(free))
        placed = design.to_slots(subspace.origin)

        def distance(block: Block, eta: list[PerRow]) -> Jet:
            """Least squares of those rows' distance from the bound."""
            last = linear_predictors(block.matrices, placed, block)[0]
            finite = likelihood.divergence_rate(block)[0] == 0
            weight = gap = 0.0
            for side, bound in likelihood.bounds:
                # A row that is already held is moved by no direction, however it may look after rounding.
                closing = (
                    (side * (bound - last) < ACTIVATING_SLACK * unit)
                    & (np.abs(last - bound) > likelihood.active_tolerance)
                    & finite
                )
                weight = weight + closing
                gap = gap + closing * (bound - eta[0])
            return {(0,): gap, (0, 0): weight}

        fixed, along, _ = identify(rows, subspace, distance)
        if not len(fixed) or (factor := linear.cholesky(gram(rows, fixed, distance))) is None:
            return None
        free = np.zeros(len(fixed))
        for _ in range(2):
            free = free + linear.solve(factor, accumulate(rows, fixed, free, distance, 1, weighted=False).gradient)
        limit = likelihood.limit.extended(sizes=column_sizes(rows, design))
        subspace = Subspace.spanning(design, fixed.point(free), along)
        unrestricted = (
            Subspace.spanning(design, subspace.origin, identify(rows, self.unrestricted, distance)[1])
            if limit
            else subspace
        )
        held = replace(likelihood, subspace=subspace, limit=limit, active_tolerance=ACTIVE_TOLERANCE * unit)
        return replace(self, likelihood=held, free=np.zeros(len(subspace)), unrestricted=unrestricted)


def slack(rows: Rows, likelihood: Likelihood, free: Array) -> Slack:
    """How near the rows' first predictors are to the bounds of the link's domain."""
    design = likelihood.subspace.design
    bounds = likelihood.bounds
    width = ACTIVE_TOLERANCE * likelihood.unit
    placed = design.to_slots(likelihood.subspace.point(free))
    direction = design.to_slots(likelihood.limit.directions[:1].sum(axis=0))

    def of_block(block: Block) -> Slack:
        eta = np.broadcast_to(linear_predictors(block.matrices, placed, block)[0], len(block))
        gaps = np.min([side * (bound - eta) for side, bound in bounds], axis=0)
        gaps = np.where(divergence_rates(block, direction)[0] == 0, gaps, np.inf)
        on_bound = np.abs(gaps) <= width
        return Slack(int(on_bound.sum()), float(gaps.min(initial=np.inf, where=~on_bound)))

    return rows.fold(of_block, lambda a, b: Slack(a.on_bound + b.on_bound, min(a.least, b.least)))


def valid_start(rows: Rows, likelihood: Likelihood, free: Array, sensitivity: Array) -> Array:
    """A point near `free` at which every row that can move is well inside the domain, by linear programming."""
    subspace = likelihood.subspace
    unit = likelihood.unit
    bounds = likelihood.bounds
    axes = subspace.to_slots(np.diag(unit / sensitivity), from_origin=False)[0]
    start = subspace.to_slots(free)
    size = len(free)
    working = np.zeros((0, size + 1))
    move = np.zeros(size)
    margin = WIDEST_MARGIN
    for _ in range(MOST_ROUNDS):

        def worst(found: Array, move: Array = move, margin: float = margin) -> Array:
            """Rows (a, b) for slack = a . move + b, in units."""
            needed = margin / 2 * found[:, :-1].any(axis=1)
            return most_violated(found, needed - found[:, :-1] @ move - found[:, -1], WORKING_ROWS + 2 * size)

        def of_block(block: Block) -> Array:
            matrices = subspace.extend(block)
            eta = np.broadcast_to(linear_predictors(matrices, start, block)[0], len(block))
            rates = matrices[0].times(axes)
            return worst(np.vstack([side / unit * np.vstack([-rates, bound - eta]).T for side, bound in bounds]))

        found = rows.fold(of_block, lambda a, b: worst(np.vstack([a, b])))
        if not len(found):
            return free + move * unit / sensitivity
        working = np.vstack([working, found])
        # The widest margin, and among such moves a short one. The variables are move+, move- and the margin.
        a = working[:, :-1]
        b = working[:, -1]
        solution = solve_program(
            np.append(np.full(2 * size, MOVE_COST), -1.0),
            bounds=[(0, None)] * (2 * size) + [(None, WIDEST_MARGIN)],
            A_ub=np.column_stack([-a, a, np.ones(len(a))]),
            b_ub=b,
        )
        move = solution[:size] - solution[size:-1]
        margin = solution[-1]
        if margin < NO_INTERIOR:
            break
    raise _no_valid_mean(likelihood)


def _no_valid_mean(likelihood: Likelihood) -> DataError:
    return DataError(
        f"Under the {likelihood.family.link.name} link, no coefficients give every row a valid mean. "
        f"Add an intercept, or use the {likelihood.family.links[0]} link."
    )
