"""Newton's method with step control. It knows neither the family nor the design."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from countfit.numerics import linear
from countfit.numerics.types import Array, PerRow
from countfit.solver.accumulate import Sums

Objective: TypeAlias = Callable[[Array], Sums]

# The last step is taken without another pass, so what remains of the error is about the square of this.
STEP_TOLERANCE = 1e-6
# A gain or a curvature below this share of a row's is none.
SPENT = 1e-40
MOST_ITERATIONS = 300
FIRST_STEP_LIMIT = 8.0


@dataclass(frozen=True)
class StepScaling:
    """How to judge steps in z without regard to units.

    `reach` turns a step into the change that it can make in a linear predictor, and `cap_units` into the
    measure by which steps are capped. They differ only where the predictor has units.
    `loglik_scale` is the size of one row's log-likelihood.
    """

    reach: Array
    cap_units: Array
    loglik_scale: float = 1.0
    tolerance: float = STEP_TOLERANCE

    def furthest(self, step: Array) -> int:
        """The coordinate by which this step moves a predictor most."""
        return int(np.argmax(np.abs(step) * self.reach))

    def stretched(self, direction: Array, size: float) -> Array:
        """The step along it that moves a predictor by `size`."""
        return np.asarray(size * direction / np.abs(direction * self.reach).max())


@dataclass
class Iterate:
    """A point, with the Newton step from it. `decrement` is twice the gain that the step predicts."""

    free: Array
    sums: Sums
    step: Array
    decrement: float
    size: float
    factor: Array | None  # of the information, unless that needed a ridge
    converged: bool = False
    # For how many iterations the steps have not been shrinking, and have been leaving the domain.
    steps_not_shrinking: int = 0
    steps_leaving_domain: int = 0


def iterates(
    objective: Objective,
    free: Array,
    scaling: StepScaling,
    sums: Sums | None = None,
    stepper: Callable[[Array, Sums, StepScaling], Iterate] | None = None,
) -> Iterator[Iterate]:
    """Climb until the caller stops, or until no step helps. Outside its domain the objective is -inf.

    A `stepper` solves the equations where they aren't one dense matrix, always at the point evaluated last.
    """
    sums = objective(free) if sums is None else sums
    if not _is_finite(sums):
        return
    previous: Iterate | None = None
    limit = FIRST_STEP_LIMIT
    steps_leaving_domain = 0
    while True:
        now = (stepper or newton_step)(free, sums, scaling)
        now.steps_leaving_domain = steps_leaving_domain
        if previous is not None:
            now.steps_not_shrinking = previous.steps_not_shrinking + 1 if now.size > 0.5 * previous.size else 0
        now.converged = _has_converged(now, previous, scaling)
        yield now
        step = _extrapolated(now, previous, scaling)
        length = (np.abs(step) * scaling.cap_units).max(initial=0.0) if now.size * 3 > limit else 0.0
        if length > 1000 * limit and stepper is None:
            step = _ridged_step(sums, scaling, limit)
            length = max((np.abs(step) * scaling.cap_units).max(), limit * 1.001)
        shrink = limit / length if length > limit else 1.0
        found = _search(objective, now, step * shrink, scaling)
        if found is None and step is not now.step:
            found = _search(objective, now, now.step * shrink, scaling)
        if found is None:
            return
        free, sums, share, left_domain = found
        steps_leaving_domain = steps_leaving_domain + 1 if left_domain else 0
        if shrink < 1 and share == 1:
            limit *= 4
        elif share < 1:
            limit = max(FIRST_STEP_LIMIT, limit * share)
        previous = now


def newton_step(free: Array, sums: Sums, scaling: StepScaling) -> Iterate:
    factor = linear.cholesky(sums.information)
    if factor is None:
        step = linear.ridge_solve(sums.information, sums.gradient)
    else:
        step = linear.solve(factor, sums.gradient)
    size = float(np.maximum.reduce(np.abs(step) * scaling.reach, initial=0.0))
    return Iterate(free, sums, step, float(sums.gradient.dot(step)), size, factor)


def rounding(value: PerRow, loglik_scale: PerRow = 1.0) -> PerRow:
    """A step that lowers a log-likelihood by less than this may have lost nothing."""
    return 1e-12 * abs(value) + 1e-9 * loglik_scale


def _ridged_step(sums: Sums, scaling: StepScaling, limit: float) -> Array:
    """The step under the least ridge that brings it near the limit.

    A direction without curvature asks for an enormous step, and scaling that down would halt all the others.
    """
    for ridge in 10.0 ** np.arange(-16, 17, 2) * scaling.loglik_scale:
        step = linear.ridge_solve(sums.information + np.diag(ridge * scaling.cap_units**2), sums.gradient)
        if (np.abs(step) * scaling.cap_units).max() < 10 * limit:
            break
    return step


def _has_converged(now: Iterate, previous: Iterate | None, scaling: StepScaling) -> bool:
    if now.size < scaling.tolerance or now.decrement < SPENT * scaling.loglik_scale:
        return True
    if previous is None or not now.steps_not_shrinking or now.decrement > 1e-9 * scaling.loglik_scale:
        return False
    # Steps that no longer shrink and keep turning, or are too small to change z, are rounding error.
    if now.size < 1e-3 and now.decrement < 1e-20 * scaling.loglik_scale:
        return True
    turned = np.dot(now.step * scaling.reach, previous.step * scaling.reach) <= 0
    return bool(turned and (now.size < 1e-3 or now.decrement < 1e-15 * scaling.loglik_scale))


def _extrapolated(now: Iterate, previous: Iterate | None, scaling: StepScaling) -> Array:
    """Down an exponential's tail, Newton repeats the same step. Those coordinates take three at once."""
    if previous is None or not now.steps_not_shrinking:
        return now.step
    repeated = np.abs(now.step - previous.step) < 0.1 * np.abs(now.step)
    moving = np.abs(now.step) * scaling.cap_units
    if not (repeated & (moving > 0.5)).any() or (~repeated & (moving > 0.3)).any():
        return now.step
    extrapolated = np.where(repeated, 3 * now.step, now.step)
    return extrapolated if np.dot(now.sums.gradient, extrapolated) > 0 else now.step


def _search(
    objective: Objective, now: Iterate, step: Array, scaling: StepScaling
) -> tuple[Array, Sums, float, bool] | None:
    """Back off along the step until it gains: the point, its sums, the share taken, and if it left the domain."""
    value = now.sums.value
    slope = float(now.sums.gradient.dot(step))
    noise = rounding(value, scaling.loglik_scale)
    share = 1.0
    left_domain = False
    for attempt in range(60):
        free = now.free + share * step
        sums = objective(free)
        gain = sums.value - value
        if _is_finite(sums):
            if gain >= 1e-4 * share * slope:
                return free, sums, share, left_domain
            # Where the gain is lost in the value's rounding, the slope still shows an overshoot.
            if gain >= -noise and np.dot(sums.gradient, step) >= -0.9 * slope:
                return free, sums, share, left_domain
        else:
            left_domain = True
        share *= 0.5 if attempt < 4 else 0.2
    return None


def _is_finite(sums: Sums) -> bool:
    return math.isfinite(sums.value + np.add.reduce(sums.information, axis=None) + np.add.reduce(sums.gradient))
