"""What a prior weight means for the distribution of a row."""

from dataclasses import replace

from countfit.families.base import Family
from countfit.families.outcome import Outcome, product


def is_mean_only(family: Family) -> bool:
    return family.is_mean_only


def is_poisson(family: Family) -> bool:
    return family.support == "counts" and family.is_mean_only


def as_totals(family: Family, obs: Outcome) -> Outcome:
    """Return the rows with each prior weight turned into trials or exposure, in the Poisson and binomial families.

    There a weight w divides the variance, so the row is the average of w others, whose total has a distribution.
    In the other families a weight only multiplies the row's term, and stays.
    """
    if obs.weight is None or not family.is_mean_only:
        return obs
    if family.support == "trials":
        return replace(obs, trials=obs.precision, weight=None)
    return replace(obs, y=obs.y * obs.weight, exposure=product(obs.exposure, obs.weight), weight=None)
