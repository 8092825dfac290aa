"""Newton's method with capped steps and a backtracking line search. It knows neither the family nor the design."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from countfit.numerics import linear
from countfit.numerics.types import Array, PerRow
from countfit.solver.accumulate import Sums
from countfit.solver.tolerances import (
    LEVEL_DECREMENT,
    NEGLIGIBLE_GAIN,
    ROW_ROUNDING,
    STALLED_GAIN,
    STALLED_STEP,
    STEP_TOLERANCE,
    SUFFICIENT_GAIN,
    TURNING_GAIN,
    UNCHANGING_GAIN,
    VALUE_ROUNDING,
)

Objective: TypeAlias = Callable[[Array], Sums]

MOST_ITERATIONS = 300
# The first cap on a step's change in a predictor. It grows while capped steps succeed.
FIRST_STEP_LIMIT = 8.0
LIMIT_GROWTH = 4.0
# A step this many times the cap is shortened by a ridge, and not by scaling; the ridge brings it below the second.
ENORMOUS_STEP = 1_000.0
RIDGED_STEP = 10.0
# A step is shrinking if it is at most this share of the last.
SHRINKING = 0.5
# Down an exponential's tail a coordinate repeats its last step, within this share, and its step is then multiplied.
REPEATED = 0.1
EXTRAPOLATION = 3.0
# That is tried if such a coordinate moves a predictor by over the first, and no other by over the second.
TAIL_STEP = 0.5
SETTLED_STEP = 0.3
# The line search halves the step at first, and then cuts it faster.
MOST_TRIALS = 60
HALVINGS = 4
FAST_CUT = 0.2
# A step has overshot if the slope at its end is reversed, and more than this share of that at its start.
OVERSHOOT = 0.9


@dataclass(frozen=True)
class StepScaling:
    """The factors by which steps in the free coefficients are judged without regard to units.

    `sensitivity` turns a step into the change that it can make in a linear predictor, and `cap_units` into the
    measure by which steps are capped. They differ only where the predictor has units. `loglik_scale` is the size of
    one row's log-likelihood, and a step below `tolerance` has converged.
    """

    sensitivity: Array
    cap_units: Array
    loglik_scale: float = 1.0
    tolerance: float = STEP_TOLERANCE

    def furthest(self, step: Array) -> int:
        """The coordinate by which this step moves a predictor most."""
        return int(np.argmax(np.abs(step) * self.sensitivity))

    def stretched(self, direction: Array, size: float) -> Array:
        """The step along `direction` that moves a predictor by `size`."""
        return np.asarray(size * direction / np.abs(direction * self.sensitivity).max())


@dataclass
class Iterate:
    """A point, with the Newton step from it.

    `decrement` is twice the gain that the step predicts, and `size` the most that it changes a predictor.
    """

    free: Array
    sums: Sums
    step: Array
    decrement: float
    size: float
    factor: Array | None  # the information's Cholesky factor, unless that needed a ridge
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
    """Yield Newton's iterates until the caller stops, or until no step gains.

    Outside its domain the objective is -inf.

    A `stepper` solves the equations where they aren't one dense matrix, always at the point evaluated last.
    """
    sums = objective(free) if sums is None else sums
    if not _is_finite(sums):
        return
    previous: Iterate | None = None
    cap = FIRST_STEP_LIMIT
    steps_leaving_domain = 0
    while True:
        current = (stepper or newton_step)(free, sums, scaling)
        current.steps_leaving_domain = steps_leaving_domain
        if previous is not None:
            is_long = current.size > SHRINKING * previous.size
            current.steps_not_shrinking = previous.steps_not_shrinking + 1 if is_long else 0
        current.converged = _has_converged(current, previous, scaling)
        yield current
        step = _extrapolated(current, previous, scaling)
        length = (np.abs(step) * scaling.cap_units).max(initial=0.0) if current.size * EXTRAPOLATION > cap else 0.0
        if length > ENORMOUS_STEP * cap and stepper is None:
            step = _ridged_step(sums, scaling, cap)
            length = max((np.abs(step) * scaling.cap_units).max(), cap * 1.001)
        shrink = cap / length if length > cap else 1.0
        found = _line_search(objective, current, step * shrink, scaling)
        if found is None and step is not current.step:
            found = _line_search(objective, current, current.step * shrink, scaling)
        if found is None:
            return
        free, sums, share, left_domain = found
        steps_leaving_domain = steps_leaving_domain + 1 if left_domain else 0
        if shrink < 1 and share == 1:
            cap *= LIMIT_GROWTH
        elif share < 1:
            cap = max(FIRST_STEP_LIMIT, cap * share)
        previous = current


def newton_step(free: Array, sums: Sums, scaling: StepScaling) -> Iterate:
    """The Newton step from this point, with a ridge if the information isn't positive definite."""
    factor = linear.cholesky(sums.information)
    if factor is None:
        step = linear.ridge_solve(sums.information, sums.gradient)
    else:
        step = linear.solve(factor, sums.gradient)
    size = linear.largest(np.abs(step) * scaling.sensitivity, 0.0)
    return Iterate(free, sums, step, float(sums.gradient.dot(step)), size, factor)


def rounding(value: PerRow, loglik_scale: PerRow = 1.0) -> PerRow:
    """The rounding error of a log-likelihood: a step that lowers it by less may have lost nothing."""
    return VALUE_ROUNDING * abs(value) + ROW_ROUNDING * loglik_scale


def _ridged_step(sums: Sums, scaling: StepScaling, cap: float) -> Array:
    """The step under the least ridge that brings it near the limit.

    A direction without curvature asks for an enormous step, and scaling that down would halt all the others.
    """
    for ridge in 10.0 ** np.arange(-16, 17, 2) * scaling.loglik_scale:
        step = linear.ridge_solve(sums.information + np.diag(ridge * scaling.cap_units**2), sums.gradient)
        if (np.abs(step) * scaling.cap_units).max() < RIDGED_STEP * cap:
            break
    return step


def _has_converged(current: Iterate, previous: Iterate | None, scaling: StepScaling) -> bool:
    """Whether the step is below the tolerance, or is only rounding error."""
    if current.size < scaling.tolerance or current.decrement < NEGLIGIBLE_GAIN * scaling.loglik_scale:
        return True
    if previous is None or not current.steps_not_shrinking or current.decrement > STALLED_GAIN * scaling.loglik_scale:
        return False
    # Steps that no longer shrink and keep turning, or are too small to change the point, are rounding error.
    if current.decrement < UNCHANGING_GAIN * scaling.loglik_scale:
        # Down a tail the decrement falls, and on the way off a plateau it rises. Only rounding holds it level.
        is_level = abs(current.decrement - previous.decrement) < LEVEL_DECREMENT * previous.decrement
        if current.size < STALLED_STEP or is_level:
            return True
    turned = np.dot(current.step * scaling.sensitivity, previous.step * scaling.sensitivity) <= 0
    return bool(turned and (current.size < STALLED_STEP or current.decrement < TURNING_GAIN * scaling.loglik_scale))


def _extrapolated(current: Iterate, previous: Iterate | None, scaling: StepScaling) -> Array:
    """The step, lengthened in the coordinates that repeat their last one, as they do down an exponential's tail."""
    if previous is None or not current.steps_not_shrinking:
        return current.step
    repeated = np.abs(current.step - previous.step) < REPEATED * np.abs(current.step)
    moving = np.abs(current.step) * scaling.cap_units
    if not (repeated & (moving > TAIL_STEP)).any() or (~repeated & (moving > SETTLED_STEP)).any():
        return current.step
    extrapolated = np.where(repeated, EXTRAPOLATION * current.step, current.step)
    return extrapolated if np.dot(current.sums.gradient, extrapolated) > 0 else current.step


def _line_search(
    objective: Objective, current: Iterate, step: Array, scaling: StepScaling
) -> tuple[Array, Sums, float, bool] | None:
    """Backtrack along the step until it gains; None if it never does.

    Returns the point, its sums, the share of the step that was taken, and whether a trial left the domain.
    """
    value = current.sums.value
    slope = float(current.sums.gradient.dot(step))
    noise = rounding(value, scaling.loglik_scale)
    share = 1.0
    left_domain = False
    for attempt in range(MOST_TRIALS):
        free = current.free + share * step
        sums = objective(free)
        gain = sums.value - value
        if _is_finite(sums):
            if gain >= SUFFICIENT_GAIN * share * slope:
                return free, sums, share, left_domain
            # Where the gain is lost in the value's rounding, the slope still shows an overshoot.
            if gain >= -noise and np.dot(sums.gradient, step) >= -OVERSHOOT * slope:
                return free, sums, share, left_domain
        else:
            left_domain = True
        share *= 0.5 if attempt < HALVINGS else FAST_CUT
    return None


def _is_finite(sums: Sums) -> bool:
    value, gradient, information = sums
    # Sums of squares are quicker than sums, but can overflow.
    return math.isfinite(value + np.vdot(gradient, gradient) + np.vdot(information, information)) or math.isfinite(
        value + np.sum(gradient) + np.sum(information)
    )
