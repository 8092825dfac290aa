"""Links with a bounded domain, such as the identity for counts: valid starts and steps, and boundary maxima."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.errors import DataError
from countfit.families.base import at_rows
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver import newton
from countfit.solver.accumulate import Sums, accumulate, gram
from countfit.solver.aliasing import identify
from countfit.solver.cone import MOST_ROUNDS, WORKING_ROWS, most_violated, solve_program
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton import Iterate, StepScaling, newton_step
from countfit.solver.newton_run import NewtonRun, Optimum, Scales, final_point
from countfit.solver.objective import PenaltyTerms, objective_of
from countfit.solver.recession import divergence_rates
from countfit.solver.separation import column_sizes
from countfit.solver.subspace import Subspace, linear_predictors
from countfit.solver.tolerances import (
    ACTIVATING_SLACK,
    ACTIVE_TOLERANCE,
    CRAWLING_GAIN,
    LEAST_PROGRAM_CURVATURE,
    LEAST_SLACK,
    MOVE_COST,
    NO_INTERIOR,
    ON_BOUND_SLACK,
    PROGRAM_FEASIBILITY,
)

# A row whose likelihood has a pole on the bound keeps this share of its slack in a step.
KEPT_SHARE = 0.2
# Bounds on a step. A loose one loses a short step in rounding and a tight one slows a long step, so each is tried.
LONGEST_STEPS = (1.0, 1e4, 1e8)


class FeasibleSteps:
    """A stepper for `newton.iterates`, which takes no row nearer to the bound than `nearest`.

    A step solves a quadratic program on a working set of rows, to which a pass adds those that it takes too far.
    """

    def __init__(self, rows: Rows, likelihood: Likelihood, nearest: float = LEAST_SLACK) -> None:
        self.rows = rows
        self.likelihood = likelihood
        self.nearest = nearest
        self.has_resting_rows = False
        # Rows (a, b, share), for a slack of a . free + b.
        self._working = np.zeros((0, len(likelihood.subspace) + 2))

    def __call__(self, free: Array, sums: Sums, scaling: StepScaling) -> Iterate:
        """The best step from `free` that keeps every row inside the domain."""
        unrestricted = newton_step(free, sums, scaling)
        for _ in range(MOST_ROUNDS):
            rates = self._working[:, :-2]
            slack = rates @ free + self._working[:, -2]
            least = _least(slack, self._working[:, -1], self.nearest) - slack
            unhindered = unrestricted.factor is not None and (rates @ unrestricted.step >= least).all()
            resting = slack < 2 * self.nearest
            step = unrestricted.step if unhindered else _constrained_step(sums, scaling, rates, least, resting)
            known = len(self._working)
            self._working = np.unique(np.vstack([self._working, self._overshooting(free, step)]), axis=0)
            if len(self._working) == known:
                break
        self.has_resting_rows = bool(resting.any())
        size = float((np.abs(step) * scaling.sensitivity).max(initial=0.0))
        return Iterate(free, sums, step, float(sums.gradient @ step), size, unrestricted.factor)

    def _overshooting(self, free: Array, step: Array) -> Array:
        """The rows that this step takes furthest beyond what they allow, for the working set."""
        likelihood = self.likelihood
        nearest = self.nearest
        batch = 20 + 4 * len(free)
        subspace = likelihood.subspace
        unit = likelihood.unit
        here = subspace.to_slots(free)
        origin = subspace.to_slots(np.zeros(len(free)))[0]
        moves = subspace.to_slots(np.vstack([step, np.eye(len(free))]), from_origin=False)[0]

        def worst(found: Array) -> Array:
            return most_violated(found, found[:, -1], batch)

        def of_block(block: Block) -> Array:
            matrices = subspace.extend(block)
            found = [np.zeros((0, len(free) + 3))]
            eta = likelihood.settle(block, linear_predictors(matrices, here, block))
            change = matrices[0].times(moves[0]) * (likelihood.divergence_rate(block)[0] == 0)
            first, change = np.broadcast_arrays(eta[0], change, block.outcome.y)[:2]
            for side, bound in likelihood.bounds:
                slack = side / unit * (bound - first)
                loss = side / unit * change
                rows = np.flatnonzero((loss > (1 - KEPT_SHARE) * slack - nearest) & (slack > ON_BOUND_SLACK))
                share = KEPT_SHARE * likelihood.has_pole(*at_rows(block.outcome, eta, rows), side, bound)
                # Half of what it allows is forgiven, since rows that are tied differ by rounding.
                excess = loss[rows] / (slack[rows] - _least(slack[rows], share, nearest) / 2) - 1
                # Rows that are alike give the same excess, and one of them is enough.
                chosen = np.unique(excess, return_index=True)[1][-batch:]
                if len(chosen := chosen[excess[chosen] > 0]):
                    taken = matrices[0].take(rows[chosen])
                    offset = block.offsets[0]
                    start = taken.times(origin[None])[0] + (0.0 if offset is None else offset[rows[chosen]])
                    gaps = side / unit * np.vstack([-taken.times(moves[1:]), bound - start])
                    found.append(np.vstack([gaps, share[chosen], excess[chosen]]).T)
            return np.vstack(found)

        return self.rows.fold(of_block, lambda a, b: worst(np.vstack([a, b])))[:, :-1]


def _least(slack: Array, share: Array, nearest: float) -> Array:
    """The least slack that each row may have after a step."""
    return np.minimum(slack, np.maximum(share * slack, nearest))


def _constrained_step(sums: Sums, scaling: StepScaling, rates: Array, least: Array, resting: Array) -> Array:
    """The maximum of Newton's model, given `rates @ step >= least`."""
    # Stiffening the rows that rest on the bound changes no step along it, and spares those the repairs below.
    forces = np.abs(
        np.linalg.lstsq(rates[resting].T / scaling.cap_units[:, None], sums.gradient / scaling.cap_units)[0]
    )
    information = sums.information + (rates[resting].T * forces) @ rates[resting]
    sizes = np.abs(information.diagonal()) + np.abs(sums.gradient) * scaling.cap_units
    values, vectors = linear.scaled_spectrum(information, sizes)
    slopes = vectors @ sums.gradient
    scaled_slopes = np.abs(slopes) * np.abs(vectors * scaling.cap_units).max(axis=1, initial=0.0)

    def within(longest: float) -> tuple[float, Array]:
        # Rows can be linear in eta. A direction without curvature gets enough to keep the program bounded.
        root_curvatures = np.sqrt(
            np.maximum(np.abs(values), np.maximum(scaled_slopes / longest, LEAST_PROGRAM_CURVATURE))
        )
        moves = (
            linear.nearest_feasible(
                slopes / root_curvatures, rates @ vectors.T / root_curvatures, least, PROGRAM_FEASIBILITY
            )
            / root_curvatures
        )
        return float(moves @ (slopes - np.abs(values) * moves / 2)), moves @ vectors

    tried = LONGEST_STEPS if (scaled_slopes > LONGEST_STEPS[0] * np.abs(values)).any() else LONGEST_STEPS[:1]
    return max(map(within, tried), key=lambda found: found[0])[1]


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
            bounds=[(0, None)] * (2 * size) + [(None, 0.1)],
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
