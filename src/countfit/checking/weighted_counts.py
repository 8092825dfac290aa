"""Whole counts with prior weights, as an analysis checks them: in the same way in every family.

The Poisson takes a row of weight w for the average of w others, and the other count families only multiply the row's
term by w. Whole counts are no averages. Checked as such, the Poisson alone would fail for the size of the weights.
"""

from copy import copy

from countfit.design.rows import Block
from countfit.families.totals import as_totals, is_poisson, total
from countfit.model.fitted import FittedModel
from countfit.model.overdispersion import dispersion_ratio
from countfit.model.refits import refitted
from countfit.model.remembered import remembered


def as_weighted_counts(estimate: FittedModel) -> FittedModel:
    """The same fit, in which the weights of whole counts only multiply their rows' terms."""
    is_weighted = estimate.options.weights is not None and not estimate.has_note("noninteger")
    # A scale takes up the weights' unit. Beside absorbed effects, only the Poisson's totals have an unbiased reference.
    if is_weighted and is_poisson(estimate.family) and not (estimate.has_scale or estimate.options.absorbed):
        return _without_totals(estimate)
    return estimate


def dispersion_per_weight(estimate: FittedModel) -> float:
    """X2/df over the mean of any weights that only multiply counts' terms. It is near one under the model."""
    if estimate.options.weights is None or estimate.family.support != "counts":
        return dispersion_ratio(estimate)

    def of_block(block: Block) -> float:
        return float(total(1.0, as_totals(estimate.family, block.outcome)))

    return dispersion_ratio(estimate) * estimate.nobs / estimate.rows.fold(of_block)


@remembered
def _without_totals(estimate: FittedModel) -> FittedModel:
    family = copy(estimate.family)
    # This is what `as_totals` and the chi-square reference go by.
    family.is_mean_only = False
    return refitted(estimate, estimate.rows, family)
