"""What a prior weight means for the distribution of a row."""

from dataclasses import replace

from countfit.families.base import Family
from countfit.families.outcome import Outcome, product


def is_mean_only(family: Family) -> bool:
    """Whether the mean fixes the whole distribution, and totals of rows stay in the family: Poisson, binomial."""
    is_discrete = family.response in ("count", "proportion")
    return is_discrete and family.has_deviance and not family.extra and not family.parameters([])


def is_poisson(family: Family) -> bool:
    return family.response == "count" and is_mean_only(family)


def as_totals(family: Family, obs: Outcome) -> Outcome:
    """A weight w divides the variance, so the row is the average of w others, whose total has a distribution.

    In the other families a weight only multiplies the row's term, and stays.
    """
    if obs.weight is None or not is_mean_only(family):
        return obs
    if family.response == "proportion":
        return replace(obs, trials=obs.precision, weight=None)
    return replace(obs, y=obs.y * obs.weight, exposure=product(obs.exposure, obs.weight), weight=None)
