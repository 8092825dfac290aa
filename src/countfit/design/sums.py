"""The chain rule on one block: derivatives in the linear predictors become derivatives in the coefficients."""

from collections.abc import Sequence

import numpy as np

from countfit.design.matrix import Matrix
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array


def sum_jet(
    jet: Jet, matrices: Sequence[Matrix], spans: Sequence[slice], weights: Array | None, order: int
) -> tuple[float, Array | None, Array | None]:
    """One block's value, gradient and Hessian, by slot."""
    width = spans[-1].stop
    rows = matrices[0].dense.shape[1]
    value = 0.0
    gradient = np.zeros(width) if order >= 1 else None
    hessian = np.zeros((width, width)) if order >= 2 else None
    for key, term in jet.items():
        if weights is not None:
            term = term * weights
        elif not getattr(term, "ndim", 0):
            term = np.full(rows, term)
        if not key:
            value = np.add.reduce(term)
        elif len(key) == 1 and gradient is not None:
            gradient[spans[key[0]]] = matrices[key[0]].transposed_times(term)
        elif len(key) == 2 and hessian is not None:
            k, j = key
            hessian[spans[k], spans[j]] = part = matrices[k].cross(matrices[j], term)
            if k != j:
                hessian[spans[j], spans[k]] = part.T
    return value, gradient, hessian
