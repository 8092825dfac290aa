"""One smooth's part of a fit: its coefficients, their information, and its effective degrees of freedom."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from countfit.model.fitted import FittedModel
from countfit.numerics.types import Array
from countfit.solver.penalties.smooth.freedom import Smoothing
from countfit.solver.penalties.smooth.penalty import SmoothPenalty


class Freedom(NamedTuple):
    """A smooth's effective degrees of freedom, those of its test, and the solver's coefficients with their information.

    `slopes` (k, F) give the coefficients from the free ones.
    """

    edf: float
    test_df: float
    coefficients: Array
    information: Array
    slopes: Array


def smoothing_of(estimate: FittedModel) -> Smoothing:
    """What the choice of smoothness gave. It needs the fit's rows."""
    penalty = cast(SmoothPenalty, estimate.trained.fitter.settings.penalty)
    assert penalty.smoothing is not None
    return penalty.smoothing


def given_smoothness(estimate: FittedModel) -> FittedModel:
    """The fit without any `smoothness` correction. Tests of a smooth allow for the choice in their own way."""
    if estimate.smoothness_covariance is None:
        return estimate
    known = {name: value for name, value in estimate.known.items() if name != "joint_covariance"}
    return replace(
        estimate,
        smoothness_covariance=None,
        known=known | {"uncertainty": estimate.uncertainty},
        adjustments=tuple(note for note in estimate.adjustments if note.code != "smoothness"),
    )


def freedom_of(estimate: FittedModel, positions: Array) -> Freedom:
    """That of the smooth, or the smooths, with these of the P coefficients."""
    smoothing = smoothing_of(estimate)
    subspace = estimate.likelihood.subspace
    slopes = subspace.direction(np.eye(len(subspace)))[:, positions].T
    size = len(subspace)
    # Each penalized coefficient is a coordinate of its own.
    own = np.flatnonzero(np.isin(subspace.columns, positions))
    count = np.count_nonzero(~np.isin(positions, estimate.aliased))
    coordinates = slopes
    if len(subspace.vectors):
        axes = np.eye(estimate.design.size)[positions]
        coordinates = np.array([subspace.coordinates(subspace.origin + axis) for axis in axes])
    return Freedom(
        float(count - smoothing.shrinkage[own].sum()),
        float(count - smoothing.test_shrinkage[own].sum()),
        subspace.point(estimate.free)[positions],
        coordinates @ smoothing.information[:size, :size] @ coordinates.T,
        slopes,
    )
