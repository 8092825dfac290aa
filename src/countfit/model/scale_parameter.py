"""The scale of a gaussian or gamma model with random effects, where it is a parameter of the likelihood."""

import numpy as np

from countfit.model.fitted import FittedModel


def scale_parameter(estimate: FittedModel) -> float:
    """The scale that the fit's variances, deviances and residuals already include: one, unless it is a parameter."""
    return float(np.exp(estimate.coefficients[-1])) if estimate.family.has_scale_parameter else 1.0
