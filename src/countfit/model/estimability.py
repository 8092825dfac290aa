"""The new rows whose distribution the data don't determine."""

import numpy as np

from countfit.design.rows import Block
from countfit.families import Eta
from countfit.families.residuals import flushed
from countfit.model.fitted import FittedModel
from countfit.numerics.types import Array
from countfit.solver.recession import NEGLIGIBLE_RAY_RATE


def non_estimable_rows(estimate: FittedModel, predictors: list[int], block: Block, eta: Eta) -> Array:
    """A mask (m,) of the rows in which a mean or a probability that depends on these predictors isn't determined.

    An undetermined predictor doesn't matter in a row that another one decides.
    """
    is_undetermined = estimate.undetermined(block)
    found = np.asarray(is_undetermined[predictors].any(axis=0))
    if not found.any():
        return found
    if estimate.family.categories:
        return np.asarray(found & ~_has_dominant_level(estimate, block))
    # One part can make the mean zero, whatever the others are.
    ordinary = [np.where(unknown, 1.0, value) for unknown, value in zip(is_undetermined, eta, strict=True)]
    return np.asarray(found & (flushed(estimate.family.mean(block.outcome, ordinary)[()]) != 0))


def _has_dominant_level(estimate: FittedModel, block: Block) -> Array:
    """A mask of the rows in which some level is overtaken in none of the equally good limits.

    That level and its equals share all the probability.
    """
    dominates = np.ones((len(block.matrices) + 1, len(block)), dtype=bool)
    for limit in (estimate.likelihood.limit, estimate.aliases):
        for direction in (*limit.directions, *limit.null_directions, *-limit.null_directions):
            placed = zip(block.matrices, estimate.design.to_slots(direction), strict=True)
            rates = np.array([np.zeros(len(block)), *(matrix.times(slots) for matrix, slots in placed)])
            dominates &= rates >= rates.max(axis=0) - NEGLIGIBLE_RAY_RATE
    return np.asarray(dominates.any(axis=0))
