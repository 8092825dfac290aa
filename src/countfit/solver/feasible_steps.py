"""Newton steps that keep every row inside the domain of a bounded link, each by a quadratic program."""

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.families.base import at_rows
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver.accumulate import Sums
from countfit.solver.cone import MOST_ROUNDS, most_violated
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton import Iterate, StepScaling, newton_step
from countfit.solver.subspace import linear_predictors
from countfit.solver.tolerances import (
    LEAST_PROGRAM_CURVATURE,
    LEAST_SLACK,
    ON_BOUND_SLACK,
    PROGRAM_FEASIBILITY,
)

# A row whose likelihood has a pole on the bound keeps this share of its slack in a step.
KEPT_SHARE = 0.2
# Bounds on a step. A loose one loses a short step in rounding and a tight one slows a long step, so each is tried.
LONGEST_STEPS = (1.0, 1e4, 1e8)
# A pass adds at most so many rows to the working set, and so many more for each coefficient.
ADDED_ROWS = 20
ADDED_PER_COEFFICIENT = 4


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
        batch = ADDED_ROWS + ADDED_PER_COEFFICIENT * len(free)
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
