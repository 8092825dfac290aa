"""Whole counts with prior weights, checked in the same way in every family.

The Poisson takes a row of weight w for the average of w others, and the other count families only multiply the row's
term by w. Whole counts are no averages. Checked as such, the Poisson alone would fail for the size of the weights.
"""

from copy import copy

from countfit.checking.terms import counts_of
from countfit.families.totals import is_poisson, total
from countfit.model.fitted import FittedModel
from countfit.model.overdispersion import dispersion_ratio
from countfit.model.refits import refitted
from countfit.model.remembered import remembered


def as_weighted_counts(estimate: FittedModel) -> FittedModel:
    """The same fit, in which the weights of whole counts only multiply their rows' terms."""
    if estimate.options.weights is None or not is_poisson(estimate.family) or estimate.has_note("noninteger"):
        return estimate
    # A scale takes up the weights' unit. Beside absorbed effects, only the Poisson's totals have an unbiased reference.
    if estimate.has_scale or estimate.options.absorbed:
        return estimate
    # Rates over half or a tenth of a year are whole too, and so are their totals.
    are_rates = _mean_weight(estimate) <= 1 and not counts_of(estimate).has_fractions
    return estimate if are_rates else _without_totals(estimate)


def dispersion_per_weight(estimate: FittedModel) -> float:
    """X2/df over the mean of any weights that only multiply counts' terms. It is near one under the model."""
    family = estimate.family
    if estimate.options.weights is None or family.support != "counts" or is_poisson(family):
        return dispersion_ratio(estimate)
    return dispersion_ratio(estimate) / _mean_weight(estimate)


def _mean_weight(estimate: FittedModel) -> float:
    return estimate.rows.fold(lambda block: float(total(1.0, block.outcome))) / estimate.nobs


@remembered
def _without_totals(estimate: FittedModel) -> FittedModel:
    family = copy(estimate.family)
    # This is what `as_totals` and the chi-square reference go by.
    family.is_mean_only = False
    return refitted(estimate, estimate.rows, family)
