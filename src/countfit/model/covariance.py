"""The covariance of the estimates, in the solver's coordinates."""

from typing import TYPE_CHECKING

import numpy as np

from countfit.errors import OptionError
from countfit.numerics import linear
from countfit.numerics.types import Array

if TYPE_CHECKING:
    from countfit.model.estimate import Estimate


def covariance_of(estimate: "Estimate") -> Array:
    return estimate.scale * inverse_information(estimate)


def inverse_information(estimate: "Estimate") -> Array:
    """At a scale of one, observed or expected as the fit's options say."""
    assert estimate.training is not None
    information = estimate.training.optimum.information
    if estimate.options.information == "expected":
        with np.errstate(all="ignore"):
            information = estimate.likelihood.evaluate(estimate.rows, estimate.z, expected=True).information
    if (factor := linear.cholesky(information)) is None or not np.isfinite(factor.diagonal().sum()):
        raise OptionError('The expected information is singular at these estimates. Use information="observed".')
    return linear.inverse(factor)
