"""The roots of many rising functions at once, as for a quantile in each row."""

from collections.abc import Callable
from itertools import count

import numpy as np

from countfit.numerics.types import Array

# A search takes at most so many of the secant's steps, and none longer than so many of its doubling steps.
SECANT_STEPS = 10
LONGEST_SECANT = 16


@np.errstate(all="ignore")
def least_root(
    excess: Callable[[Array, Array], Array], start: Array, step: Array, tolerance: Array | None, largest: float
) -> Array:
    """The least value in each row at which `excess`, which rises with a slope near one, isn't negative.

    It takes the secant's steps at first, and where those fail, doubling steps and then bisection.
    Without a tolerance, the search is over whole numbers.
    """
    low = np.full(len(start), -np.inf)
    high = np.full(len(start), np.inf)
    active = np.arange(len(start))
    trial = start
    step = step.copy()
    least_step = np.ones(len(start)) if tolerance is None else tolerance / 2
    last = np.full((2, len(start)), np.nan)
    for turn in count():
        found = excess(active, trial)
        done = ~np.signbit(found)
        high[active[done]] = trial[done]
        low[active[~done]] = trial[~done]
        below = low[active]
        above = high[active]
        slope = (found - last[1, active]) / (trial - last[0, active]) if turn else 1.0
        last[:, active] = [trial, found]
        secant = trial - found / slope
        is_near = (below <= secant) & (secant <= above) & (np.abs(secant - trial) < LONGEST_SECANT * step[active])
        middle = (below + above) / 2
        if tolerance is None:
            middle = np.ceil(middle)
            secant = np.ceil(secant)
        secant = np.clip(secant, below + least_step[active], above - least_step[active])
        trial = np.where(np.isinf(below), above - step[active], np.where(np.isinf(above), below + step[active], middle))
        trial = np.where(is_near & (below < secant) & (secant < above) & (turn < SECANT_STEPS), secant, trial)
        step[active] *= 2
        unfinished = (below < trial) & (trial < above) & (below < largest)
        if tolerance is not None:
            unfinished &= above - below > tolerance[active]
        active = active[unfinished]
        trial = trial[unfinished]
        if not len(active):
            break
    return high
