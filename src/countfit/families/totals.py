"""What a prior weight means for the distribution of a row."""

from dataclasses import replace

import numpy as np

from countfit.families.base import Family
from countfit.families.outcome import Outcome, product
from countfit.numerics.types import Array, PerRow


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


def total(values: PerRow, obs: Outcome) -> Array:
    """The sum along the last axis, with prior weights and frequencies."""
    weights = product(obs.weight, obs.freq)
    values = values if np.ndim(values) else np.full(len(obs.y), values)
    return np.asarray(values.sum(axis=-1) if weights is None else np.dot(values, weights))
