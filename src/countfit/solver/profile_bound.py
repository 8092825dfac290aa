"""The end of a profile-likelihood interval, found without a refit (Venzon and Moolgavkar 1988)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver.accumulate import Sums

# The sums at a move from the maximum; None where they can't be found.
AboutMaximum: TypeAlias = Callable[[Array], Sums | None]

MOST_STEPS = 12
# The search ends at a step whose chi-square is below this share of the critical one.
LAST_STEP = 1e-8
# An information that is wrong by more than this factor along a step is too far off to be updated.
MOST_CURVATURE_RATIO = 2.0


@np.errstate(all="ignore")
def move_to_bound(
    objective: AboutMaximum, maximum: Sums, slopes_at: Callable[[Array], Array], drop: float
) -> Array | None:
    """The move from the `maximum` to where a function with these slopes is highest, at a likelihood ratio of `drop`.

    Each step goes to that point of the local quadratic. The result is None if the steps don't converge.
    """
    target = maximum.value - drop / 2
    move = np.zeros(len(maximum.gradient))
    sums: Sums | None = maximum
    for _ in range(MOST_STEPS):
        if sums is None or (factor := linear.cholesky(sums.information)) is None:
            return None
        slopes = slopes_at(move)
        newton_step = linear.solve(factor, sums.gradient)
        along = linear.solve(factor, slopes)
        remaining = 2 * (sums.value - target) + sums.gradient @ newton_step
        if not 0 < remaining < np.inf:
            return None
        step = newton_step + np.sqrt(remaining / (slopes @ along)) * along
        move = move + step
        if step @ sums.information @ step < LAST_STEP * drop:
            return move
        sums = objective(move)
    return None


@dataclass(eq=False)
class QuasiNewton:
    """An `AboutMaximum` for a likelihood whose exact `information` is costly, so BFGS updates that of the maximum.

    Only the value and the gradient of the `objective` are used.
    """

    objective: AboutMaximum
    information: Array

    def __post_init__(self) -> None:
        self._move = np.zeros(len(self.information))
        self._gradient = np.zeros(len(self.information))

    def __call__(self, move: Array) -> Sums | None:
        if (found := self.objective(move)) is None:
            return None
        value, gradient, _ = found
        ratios = 1 / MOST_CURVATURE_RATIO, MOST_CURVATURE_RATIO
        updated = linear.bfgs_update(self.information, move - self._move, self._gradient - gradient, *ratios)
        if updated is None:
            return None
        self.information = updated
        self._move = move
        self._gradient = gradient
        return Sums(value, gradient, updated)
