"""The cheap tests by which a model of a batch is known to need no correction.

The corrections need a model's rows, so one that fails a test is fitted alone, where they decide for themselves.
"""

import numpy as np

from countfit.latent.base import VarianceSample
from countfit.model.corrections.small_sample import _is_small
from countfit.model.fitted import FittedModel
from countfit.model.overdispersion import NOTICEABLE

# The dispersion check fails at about 1.64 standard deviations of X2, and chi-square's are the least that X2 can have.
SUSPECT_DEVIATIONS = 1.3


def may_need_correction(estimate: FittedModel, is_fractional: bool, positives: float) -> bool:
    """Whether some correction might apply to this fit, which has no rows. It has this many positive responses."""
    options = estimate.options
    family = estimate.family
    if not options.correct or options.scale is not None:
        return False
    if options.family is None:
        return is_fractional or _may_be_overdispersed(estimate)
    if options.weights is not None and family.support == "counts" and not family.is_mean_only:
        return True
    rows = positives if family.has_zero_part else estimate.nobs
    design = estimate.design
    sizes = [layout.size for layout, role in zip(design.layouts, design.roles, strict=True) if role == "dispersion"]
    return bool(sizes) and _is_small(VarianceSample(rows, design.layouts[0].size, "rows", max(1, *sizes)))


def _may_be_overdispersed(estimate: FittedModel) -> bool:
    """Whether a Poisson fit might fail the check of its dispersion."""
    df = estimate.df_resid
    chi2 = estimate.pearson_chi2 or 0.0
    if chi2 <= NOTICEABLE * df:
        return False
    # The check allows for any gap between the fitted and the observed total, which an intercept closes.
    if not (estimate.design.layouts[0].has_intercept and estimate.options.weights is None):
        return True
    return bool(chi2 > df + SUSPECT_DEVIATIONS * np.sqrt(2 * df))
