"""The degrees of freedom of tests and intervals. A quantity takes the least of the coefficients that it uses."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from countfit.caching import cached_property
from countfit.design.design import Design
from countfit.design.rows import Block
from countfit.numerics.reference import Df
from countfit.numerics.types import Array

# An average over rows touches every coefficient. It uses those whose own error is at least this share of its error.
USED_SHARE = 0.05
# Centring a column and undoing that leaves this share of the centre in place of a zero.
CENTRING_ERROR = 1e-12
COEFFICIENTS_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class DegreesOfFreedom:
    """The `usual` degrees of freedom, None being the normal distribution, and each coefficient's `own` if they differ.

    Those are infinite for the normal distribution, and NaN for a coefficient that has no standard error. Without
    them, every method returns `usual`.
    """

    design: Design
    usual: float | None
    own: Array | None = None

    @property
    def each(self) -> Array:
        """(P,): those of each coefficient."""
        if self.own is None:
            return np.full(self.design.size, np.inf if self.usual is None else float(self.usual))
        return self.own

    def of_coefficients(self, positions: Array | slice | list[int]) -> Df:
        return self.usual if self.own is None else self.own[positions]

    def of_contrasts(self, contrast_matrix: Array) -> Df:
        """The degrees of freedom of each linear function (q, P) of the user's coefficients."""
        return self.usual if self.own is None else np.where(contrast_matrix != 0, self.own, np.inf).min(axis=-1)

    def of_hypothesis(self, contrast_matrix: Array) -> float | None:
        """The denominator's, in a joint test of these functions."""
        if self.own is None:
            return self.usual
        least = float(self.own[contrast_matrix.any(axis=0)].min(initial=np.inf))
        return None if least == np.inf else least

    def lacking(self, contrast_matrix: Array) -> Array:
        """Which of these functions use a coefficient that has no standard error."""
        if self.own is None:
            return np.zeros(len(contrast_matrix), dtype=bool)
        return np.asarray(contrast_matrix[:, np.isnan(self.own)].any(axis=1))

    def of_gradients(self, gradients: Array, vcov: Array) -> Df:
        """The df of quantities with these gradients (q, P) in the solver's coefficients. `vcov` is of the user's."""
        in_user = np.linalg.solve(self.design.from_user(np.eye(self.design.size)).T, gradients.T).T
        variances = np.einsum("qp,qp->q", in_user @ vcov, in_user)
        return self.of_contrasts(in_user**2 * vcov.diagonal() > USED_SHARE**2 * variances[:, None])

    def by_row(self, block: Block, predictors: Iterable[int]) -> Df:
        """The degrees of freedom of a quantity in each row that depends on these predictors."""
        if self.own is None:
            return self.usual
        design = self.design
        least = np.full(len(block), np.inf)
        moves = self._moves
        for k in predictors:
            positions = np.arange(design.size)[design.spans[k]]
            for start in range(0, len(positions), COEFFICIENTS_AT_ONCE):
                some = positions[start : start + COEFFICIENTS_AT_ONCE]
                columns = block.matrices[k].times(design.to_slots(moves[some])[k])
                is_used = np.abs(columns) > CENTRING_ERROR * np.abs(moves[some]).sum(axis=1, keepdims=True)
                least = np.minimum(least, np.where(is_used, self.own[some, None], np.inf).min(axis=0))
        return least

    @cached_property
    def _moves(self) -> Array:
        """Row j is the move of the solver's coefficients that changes only the user's coefficient j."""
        return np.linalg.inv(self.design.to_user(np.eye(self.design.size), rescale=False))
