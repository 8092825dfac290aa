"""What the doubt about each smoothness adds to the covariance.

The Bayesian covariance takes the chosen strengths as known. Where REML flattens a weak curve, it leaves the bends no
variance at all. So each strength is given a prior, and the coefficients' squared error is averaged over its posterior.
"""

import numpy as np

from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver.penalties.smooth.freedom import Smoothing
from countfit.solver.penalties.smooth.scan import StrengthScan

# The posterior of a log strength is summed at this spacing.
GRID_STEP = 0.25
# The prior ends this far below the lesser of the chosen log strength and the middle one. A smooth is nearly
# unpenalized there, and beyond it a bend that no event bears on would have an unbounded variance.
ROUGHEST = 4.0


def added_covariance(smoothing: Smoothing, penalties: Array) -> Array:
    """What the doubt about the strengths of these `penalties` adds to the covariance of all the coordinates.

    The prior is uniform in the size of the bends, strength^(-1/2). One that is uniform in the log strength would put
    all of the posterior on a straight line.
    """
    criterion, best, *_ = smoothing.selection
    # The criterion's own information is the observed one. That may be zero or negative along a bend.
    middle = criterion.setup.middle(smoothing.information.diagonal())
    own = criterion.setup.coefficients
    factor = linear.cholesky(smoothing.penalized_information[own[:, None], own])
    inverse = linear.inverse(best.factor if factor is None else factor)
    added = np.zeros((len(best.x), len(best.x)))
    for j in penalties.tolist():
        chosen = best.parameters[j]
        highest = max(criterion.limits[1, j], chosen)
        moves = np.arange(min(chosen, middle[j]) - ROUGHEST, highest, GRID_STEP) - chosen
        scan = StrengthScan(criterion.setup, best, inverse, j)
        log_posterior = -scan.changes(moves) - moves / 2
        weights = np.exp(log_posterior - log_posterior.max())
        added[own[:, None], own] += scan.added_covariance(moves, weights / weights.sum())
    return added
