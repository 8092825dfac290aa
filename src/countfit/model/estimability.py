"""New rows whose distribution the data leave open. An open predictor doesn't matter once another decides the row."""

import numpy as np

from countfit.design.rows import Block
from countfit.families import Eta
from countfit.families.residuals import flushed
from countfit.model.fitted import FittedModel
from countfit.numerics.types import Array
from countfit.solver.recession import NEGLIGIBLE_RAY_RATE


def non_estimable_rows(estimate: FittedModel, predictors: list[int], block: Block, eta: Eta) -> Array:
    """(m,), for a mean or a probability that depends on these predictors."""
    is_open = estimate.undetermined(block)
    found = np.asarray(is_open[predictors].any(axis=0))
    if not found.any():
        return found
    if estimate.family.categories:
        return np.asarray(found & ~_has_leader(estimate, block))
    # One part can make the mean zero, whatever the others are.
    ordinary = [np.where(unknown, 1.0, value) for unknown, value in zip(is_open, eta, strict=True)]
    return np.asarray(found & (flushed(estimate.family.mean(block.outcome, ordinary)[()]) != 0))


def _has_leader(estimate: FittedModel, block: Block) -> Array:
    """Where some level is overtaken in none of the equally good limits. It and its equals share all the probability."""
    leads = np.ones((len(block.matrices) + 1, len(block)), dtype=bool)
    for limit in (estimate.likelihood.limit, estimate.aliases):
        for direction in (*limit.directions, *limit.null_directions, *-limit.null_directions):
            placed = zip(block.matrices, estimate.design.to_slots(direction), strict=True)
            rates = np.array([np.zeros(len(block)), *(matrix.times(slots) for matrix, slots in placed)])
            leads &= rates >= rates.max(axis=0) - NEGLIGIBLE_RAY_RATE
    return np.asarray(leads.any(axis=0))
