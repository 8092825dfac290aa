"""The information of an integral over the effects that has an exact gradient, but no exact Hessian."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from countfit.latent.random.laplace import mode_motions, unit_moves
from countfit.latent.random.modes import Mode
from countfit.numerics.types import Array


class HasGradient(Protocol):
    @property
    def gradient(self) -> Array: ...


def curvature_by_differences(
    mode: Mode, directions: Array, gradient: Array, integral_at: Callable[[Mode], HasGradient | None], difference: float
) -> tuple[Array, Array]:
    """The results of `Laplace.curvature`, by forward differences from this `gradient` with the mode carried along.

    Each step is of `difference` in a predictor.
    """
    motion = mode_motions(mode, directions)
    at = mode.integrand
    hessian = np.empty((len(motion),) * 2)
    centre = mode.u + mode.step
    for a, (moves, d_root, turned) in enumerate(unit_moves(mode, directions)):
        step = difference / max((np.abs(move).max() for move in moves.values()), default=1.0)
        free = at.free + step * (np.arange(len(at.free)) == a)
        angles = at.prior.angles + step * np.array([each is turned for each in at.prior.autoregressions])
        root = at.root + step * (0 if d_root is None else d_root)
        moved = replace(at, free=free, root=root, prior=replace(at.prior, angles=angles))
        near = moved.mode(centre + step * motion[a], np.inf)
        beyond = None if near is None else integral_at(near)
        hessian[a] = np.nan if beyond is None else (beyond.gradient - gradient) / step
    return -(hessian + hessian.T) / 2, motion
