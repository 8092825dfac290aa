"""Linear hypotheses on the coefficients, reduced to what the data can test."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from countfit.errors import OptionError
from countfit.model.fitted import FittedModel
from countfit.numerics.linear import pivot_columns, row_and_null_space
from countfit.numerics.types import Array

# Scaled equations are dependent, and their targets consistent, if they are so to within this.
RANK_TOLERANCE = 1e-9
# A scaled entry of this size or less is rounding. Left in, it would give a share to an infinite estimate.
NEGLIGIBLE_ENTRY = 1e-11


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """The hypothesis `contrast_matrix @ coefficients = targets`. Its q rows are independent and estimable."""

    contrast_matrix: Array
    targets: Array

    @property
    def df(self) -> int:
        return len(self.targets)


def estimable(estimate: FittedModel, contrast_matrix: Array, targets: Array | None = None) -> Hypothesis:
    """The combinations of these independent constraints that don't depend on which column was aliased."""
    targets = np.zeros(len(contrast_matrix)) if targets is None else targets
    if not len(estimate.aliased) or not len(contrast_matrix):
        return Hypothesis(contrast_matrix, targets)
    design = estimate.design
    aliases = estimate.aliases
    units = aliases.sizes * design.scales
    sizes = np.abs(contrast_matrix / units).max(axis=1)
    contrast_matrix = contrast_matrix / sizes[:, None]
    targets = targets / sizes
    moved = _without_rounding(
        (contrast_matrix / units) @ (design.to_user(aliases.null_directions, rescale=False) * aliases.sizes).T
    )
    spanning = row_and_null_space(moved.T, RANK_TOLERANCE)[0]
    if not len(spanning):
        return Hypothesis(contrast_matrix, targets)
    # A few constraints are spent on cancelling what the aliased directions do to the others.
    spent = pivot_columns(spanning)
    kept = np.setdiff1d(np.arange(len(targets)), spent)
    shares = _without_rounding(np.linalg.solve(spanning[:, spent], spanning[:, kept]).T)
    combined = _without_rounding((contrast_matrix[kept] - shares @ contrast_matrix[spent]) / units) * units
    return Hypothesis(combined, targets[kept] - shares @ targets[spent])


def as_fitted(estimate: FittedModel, contrast_matrix: Array) -> Array:
    """The contrast matrix for what each function estimates in the fit without the aliased columns.

    A function that names an aliased coefficient stays as it is.
    """
    if not len(estimate.aliased):
        return contrast_matrix
    design = estimate.design
    aliases = estimate.aliases
    aliased = estimate.aliased
    units = aliases.sizes * design.scales
    null_directions = design.to_user(aliases.null_directions, rescale=False) * aliases.sizes
    taken_up = (
        _without_rounding(np.linalg.solve(null_directions[:, aliased], null_directions)) / units * units[aliased, None]
    )
    result = contrast_matrix.copy()
    own = ~contrast_matrix[:, aliased].any(axis=1)
    result[np.ix_(own, aliased)] = -contrast_matrix[own] @ taken_up.T
    return result


def independent(contrast_matrix: Array, targets: Array) -> tuple[Array, Array]:
    """The contrast matrix and targets, without the equations that follow from the others."""
    sizes = np.abs(contrast_matrix).max(axis=0, initial=0.0)
    scaled = contrast_matrix[:, sizes > 0] / sizes[sizes > 0]
    lengths = np.abs(scaled).max(axis=1)
    scaled = scaled / lengths[:, None]
    wanted = targets / lengths
    triangle, order = qr(scaled.T, mode="r", pivoting=True)
    kept = np.sort(order[: np.count_nonzero(np.abs(triangle.diagonal()) > RANK_TOLERANCE)])
    if len(kept) < len(targets):
        implied = scaled @ np.linalg.lstsq(scaled[kept], wanted[kept])[0]
        if np.abs(implied - wanted).max() > RANK_TOLERANCE * np.abs(wanted).max():
            raise OptionError("The equations of the hypothesis contradict each other. Take one of them out.")
    return contrast_matrix[kept], targets[kept]


def picking(estimate: FittedModel, positions: Array | list[int]) -> Array:
    """The contrast matrix that selects these coefficients."""
    contrast_matrix = np.zeros((len(positions), estimate.design.size))
    contrast_matrix[np.arange(len(positions)), positions] = 1.0
    return contrast_matrix


def _without_rounding(values: Array) -> Array:
    return np.where(np.abs(values) > NEGLIGIBLE_ENTRY, values, 0.0)
