"""The three kinds of pass over the rows that choosing smoothness takes."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.errors import OptionError
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver.accumulate import Sums, accumulate
from countfit.solver.leverage import covariance_by_row
from countfit.solver.likelihood import Likelihood

# Two curvatures that agree to this share are the same but for rounding.
SAME_CURVATURE = 1e-9


@dataclass(frozen=True, eq=False)
class Passes:
    """The sums over some rows, as functions of the coordinates x of a likelihood's subspace."""

    rows: Rows
    likelihood: Likelihood

    def sums(self, x: Array) -> Sums:
        return self.likelihood.evaluate(self.rows, x)

    def completed(self, x: Array, sums: Sums) -> Sums:
        """The `sums` at a fit, with whatever the criterion needs besides what fitting does."""
        return sums

    def expected_information(self, x: Array) -> Array:
        return self.likelihood.evaluate(self.rows, x, expected=True).information

    def log_det_slopes(self, x: Array, inverse: Array) -> Array:
        """The gradient of the log-determinant of a penalized information with this `inverse` (F, F)."""
        subspace = self.likelihood.subspace
        by_slot = {pair: part for pair, part in subspace.spread(inverse).items() if part.any()}
        return accumulate(self.rows, subspace, x, partial(_block_slopes, self.likelihood, by_slot), order=1).gradient

    def largest_variance(self, covariance: Array) -> float:
        """The largest variance of any row's predictor, under this covariance (F, F)."""
        subspace = self.likelihood.subspace
        by_slot = subspace.spread(covariance)

        def in_block(block: Block) -> float:
            matrices = enumerate(subspace.extend(block))
            return max(float(covariance_by_row(matrix, matrix, by_slot[k, k]).max()) for k, matrix in matrices)

        return self.rows.fold(in_block, max)


def determinant_slopes(likelihood: Likelihood, block: Block, eta: list[PerRow], covariances: Jet) -> Jet:
    """Each row's slopes of the log-determinant, from the covariances of its predictors."""
    third = likelihood.terms(block, eta, order=3)
    slopes: Jet = {}
    for m in range(len(eta)):
        total = np.zeros(len(block))
        for (k, j), covariance in covariances.items():
            total -= (1 + (k != j)) * covariance * third.get(tuple(sorted((k, j, m))), 0.0)
        # A row at a limit has no curvature left to change.
        slopes[(m,)] = np.where(np.isfinite(total), total, 0.0)
    return slopes


def expected_differs(sample: Rows, likelihood: Likelihood, free: Array) -> bool:
    """Whether the family has an expected information that isn't the observed one, as it is under a canonical link."""

    def in_block(block: Block) -> bool:
        eta = likelihood.predictors(block, free)
        observed = likelihood.family.derivatives(block.outcome, eta, 2)
        expected = likelihood.family.expected(block.outcome, eta)
        pairs = [key for key in observed if len(key) == 2]
        return not all(np.allclose(observed[key], expected.get(key, 0.0), SAME_CURVATURE, 0.0) for key in pairs)

    try:
        return sample.fold(in_block, max)
    except OptionError:  # a user's family need not have one
        return False


def _block_slopes(
    likelihood: Likelihood, by_slot: dict[tuple[int, int], Array], block: Block, eta: list[PerRow]
) -> Jet:
    matrices = likelihood.subspace.extend(block)
    covariances: Jet = {(k, j): covariance_by_row(matrices[k], matrices[j], part) for (k, j), part in by_slot.items()}
    return determinant_slopes(likelihood, block, eta, covariances)
