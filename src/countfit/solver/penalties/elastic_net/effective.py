"""The effective number of coefficients of a penalized fit: the trace of (H + L2)^-1 H over those that aren't zero."""

import numpy as np
from scipy import linalg

from countfit.numerics.types import Array
from countfit.solver.penalties.elastic_net import kernels
from countfit.solver.penalties.elastic_net.descent import Descent

# Beyond this many coefficients the trace is estimated, from so many products with random signs.
MOST_EXACT = 2_000
PROBES = 20
PROBE_VIOLATION = 1e-8
# This share of its diagonal is added to a lasso's information, so that columns which repeat others count for nothing.
RANK_RIDGE = 1e-9
# The count is good to about this many decimals.
DECIMALS = 3


def effective_count(descent: Descent) -> float:
    """The count at the descent's point. For a lasso it is the rank of the columns in use."""
    active = np.flatnonzero(descent.can_move & ((descent.point != 0) | (descent.l1 == 0)))
    descent.forget_information()
    information = descent.information()
    if descent.dual is not None:
        return round(descent.dual.trace(information.weights, descent.total), DECIMALS)
    ridge = np.where(descent.is_penalized, descent.l2, 0.0)[active]
    if len(active) > MOST_EXACT:
        return round(len(active) - _estimated_trace(descent, active, ridge), DECIMALS)
    matrix = information.among(active)
    ridge = ridge + RANK_RIDGE * np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0)
    roots = np.sqrt(ridge)
    factor = linalg.cholesky(matrix / roots / roots[:, None] + np.eye(len(active)), lower=True, check_finite=False)
    inverse = linalg.solve_triangular(factor, np.eye(len(active)), lower=True, check_finite=False)
    return round(len(active) - float(np.sum(inverse * inverse)), DECIMALS)


def _estimated_trace(descent: Descent, active: Array, ridge: Array) -> float:
    """Hutchinson's estimate of the trace of (H + L2)^-1 L2."""
    if not ridge.any():
        return 0.0
    rng = np.random.default_rng(0)
    zeros = np.zeros(len(active))
    sizes = descent.sizes[active] + ridge
    total = 0.0
    for _ in range(PROBES):
        probe = np.sqrt(ridge) * rng.choice([-1.0, 1.0], len(active))
        solved = zeros.copy()
        tolerance = PROBE_VIOLATION * float(probe @ (probe / sizes))
        kernels.descend(descent.information().matrix, active, probe, zeros, solved, zeros, ridge, sizes, tolerance)
        total += float(probe @ solved)
    return total / PROBES
