"""The cheap tests by which a model of a batch is known to need no correction.

The corrections need a model's rows, so one that fails a test is given those, and they decide for themselves.
"""

from typing import NamedTuple

import numpy as np

from countfit.families import Family
from countfit.families.outcome import product
from countfit.latent.base import VarianceSample
from countfit.model.corrections.limit import VAGUE_ERROR
from countfit.model.corrections.variance_samples import is_small
from countfit.model.fitted import FittedModel
from countfit.model.many.batch import has_fractions
from countfit.model.overdispersion import NOTICEABLE
from countfit.model.weak_prior import PRIOR_SD
from countfit.numerics.types import Array
from countfit.solver.batched import Stack

# The dispersion check fails at about 1.64 standard deviations of X2, and chi-square's are the least that X2 can have.
SUSPECT_DEVIATIONS = 1.3
# A batch has its intercepts at the centre of all its rows, and not of each model's, so they get this margin.
INTERCEPT_STEP = 2.0


class RowFacts(NamedTuple):
    """What the tests need of a model's rows: whether a count is fractional, how many are positive, and for each of the
    P columns a bound on its range.
    """

    is_fractional: bool
    positives: float
    ranges: Array


def row_facts(family: Family, stack: Stack) -> list[RowFacts]:
    """The facts of each model in the stack."""
    count = len(stack.used)
    positives = stack.totals(product(stack.outcome.is_positive, stack.outcome.freq))
    ranges = np.hstack([np.broadcast_to(np.ptp(m, axis=2), (count, m.shape[1])) for m in stack.matrices])
    return list(map(RowFacts, has_fractions(family, stack).tolist(), positives.tolist(), ranges))


def may_need_correction(estimate: FittedModel, facts: RowFacts) -> bool:
    """Whether some correction might apply to this fit, which has no rows."""
    options = estimate.options
    family = estimate.family
    if not options.correct:
        return False
    if family.has_zero_part and _may_be_steep(estimate, facts.ranges):
        return True
    if options.scale is not None:
        return False
    if options.family is None:
        return facts.is_fractional or _may_be_overdispersed(estimate)
    if options.weights is not None and family.support == "counts" and not family.is_mean_only:
        return True
    rows = facts.positives if family.has_zero_part else estimate.nobs
    design = estimate.design
    sizes = [layout.size for layout, role in zip(design.layouts, design.roles, strict=True) if role == "dispersion"]
    return bool(sizes) and is_small(VarianceSample(rows, design.layouts[0].size, "rows", max(1, *sizes)))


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


def _may_be_steep(estimate: FittedModel, ranges: Array) -> bool:
    """Whether a coefficient of the zero part might be so large and vague that the part is nearly a step."""
    span = estimate.design.spans[estimate.design.roles.index("zero")]
    subspace = estimate.likelihood.subspace
    sizes = np.abs(subspace.point(estimate.free))[span]
    errors = np.sqrt(subspace.direction(estimate.covariance.diagonal())[span])
    steps = np.where(ranges[span] > 0, ranges[span], INTERCEPT_STEP)
    return bool(((sizes * steps > PRIOR_SD) & (errors * steps > VAGUE_ERROR)).any())
