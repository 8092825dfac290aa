"""The working criterion and its fit as one penalty's strength moves, and the other parameters stay."""

import numpy as np

from countfit.numerics.types import Array
from countfit.solver.penalties.smooth.setup import NEGLIGIBLE_DF, CriterionSetup, WorkingPoint


class StrengthScan:
    """Moves of the `j`th log strength from a `point`, where the penalized information has this `inverse`.

    A move changes that information by a matrix of low rank. Along its eigenvectors the coefficients are independent,
    so each move costs no more than their number.
    """

    def __init__(self, setup: CriterionSetup, point: WorkingPoint, inverse: Array, j: int) -> None:
        support = setup.supports[j]
        precisions = np.exp(point.parameters[j]) * setup.penalties[j, support]
        root = np.sqrt(precisions)
        values, vectors = np.linalg.eigh(inverse[support[:, None], support] * root * root[:, None])
        self._coefficients = setup.coefficients
        self._scale = setup.scale_at(point.parameters)
        # By eigenvector: the share that the penalty takes, the fit's size, and the direction in all the coefficients.
        self._shrinkage = np.clip(values, 0.0, 1.0)
        self._sizes = (root * point.x[setup.coefficients[support]]) @ vectors
        self._directions = (inverse[:, support] * root) @ vectors
        # In a tensor product, other penalties act on the same coefficients.
        self._shares = precisions / setup.precisions(point.parameters)[support]

    def changes(self, moves: Array, log_det_slopes: Array | None = None) -> Array:
        """What each move adds to the criterion. Without `log_det_slopes`, the information is taken as constant."""
        slopes = 0.0 if log_det_slopes is None else log_det_slopes[self._coefficients] @ self._directions
        ratios = np.exp(moves)[:, None]
        terms = self._pulls(moves) * self._sizes * (self._sizes / self._scale - slopes)
        terms += np.log(self._divisors(moves) / (1 - self._shares + ratios * self._shares))
        # Where a great strength is cut by far, rounding hides what the rows say of the roughest coefficients.
        return np.where(ratios[:, 0] > NEGLIGIBLE_DF**2, terms.sum(axis=1) / 2, np.inf)

    def added_covariance(self, moves: Array, weights: Array) -> Array:
        """The coefficients' mean squared distance from the point's, less their covariance there, over these moves.

        `weights` sum to one. A direction in which the result would be negative gets nothing.
        """
        pulls = self._pulls(moves)
        shifts = pulls * self._sizes
        added = (shifts.T * weights) @ shifts - self._scale * np.diag(weights @ pulls)
        values, vectors = np.linalg.eigh(added)
        root = self._directions @ (vectors * np.sqrt(np.maximum(values, 0.0)))
        return np.asarray(root @ root.T)

    def _divisors(self, moves: Array) -> Array:
        """(moves, eigenvectors): what the penalized information is multiplied by."""
        return np.asarray(1 - self._shrinkage + np.exp(moves)[:, None] * self._shrinkage)

    def _pulls(self, moves: Array) -> Array:
        """(moves, eigenvectors): what Woodbury's formula takes from the inverse along each direction."""
        return np.asarray(np.expm1(moves)[:, None] / self._divisors(moves))
