"""The ends of profile intervals, found from the maximum without a refit, and so at any limit that it has.

They are None where that fails, and the caller then refits in full.
"""

from collections.abc import Callable

import numpy as np

from countfit.design.rows import blas_held
from countfit.model.fitted import FittedModel
from countfit.model.shortcuts import LARGEST_VALUE
from countfit.numerics.types import Array
from countfit.solver.accumulate import Sums
from countfit.solver.profile_bound import move_to_bound


def coefficient_bound(estimate: FittedModel, contrast: Array, side: int, drop: float) -> float | None:
    """The bound of a finite function of the coefficients, on this side, where the likelihood ratio reaches `drop`."""
    subspace = estimate.likelihood.subspace
    inner = estimate.design.from_user(contrast)
    slopes = side * subspace.to_free(inner)
    move = _move(estimate, lambda move: np.pad(slopes, (0, len(move) - len(slopes))), drop)
    return None if move is None else float(inner @ subspace.point(estimate.free + move[: len(slopes)]))


def deviation_bound(estimate: FittedModel, column: int, side: int, drop: float) -> float | None:
    """The same for the standard deviation of a random column."""
    latent = estimate.latent
    move = _move(estimate, lambda move: side * latent.moved_deviation(column, move)[1], drop)
    return None if move is None else latent.moved_deviation(column, move)[0]


def _move(estimate: FittedModel, slopes_at: Callable[[Array], Array], drop: float) -> Array | None:
    optimum = estimate.optimum
    if estimate.penalty or estimate.likelihood.active_tolerance:
        return None
    with blas_held(estimate.rows):
        objective = estimate.latent.about_maximum(estimate)
        if objective is None or not abs(optimum.value) < LARGEST_VALUE * estimate.scale:
            return None
        information = estimate.latent.information(optimum)
        return move_to_bound(objective, Sums(optimum.value, np.zeros(len(information)), information), slopes_at, drop)
