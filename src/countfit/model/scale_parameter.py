"""The scale of a gaussian or gamma model with random effects, where it is a parameter of the likelihood."""

import numpy as np

from countfit.model.fitted import FittedModel


def has_scale_parameter(estimate: FittedModel) -> bool:
    return estimate.family.has_scale_parameter


def scale_parameter(estimate: FittedModel) -> float:
    """The scale that the fit's variances, deviances and residuals already include: one, unless it is a parameter."""
    return float(np.exp(estimate.coefficients[-1])) if has_scale_parameter(estimate) else 1.0
