"""The linear mixed model that approximates a generalized one at given weights.

Its rows have the covariance V = 1 / W + Z S Z', for the weights W and the effects' covariance S.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from countfit.design.sums import sum_jet
from countfit.families.outcome import product
from countfit.latent.random.factoring import PrecisionFactor
from countfit.latent.random.laplace import score_change
from countfit.latent.random.modes import GroupedBlock
from countfit.latent.random.prior import EffectsPrior
from countfit.latent.random.z_matrix import Cells
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array
from countfit.solver.subspace import Subspace


@dataclass(frozen=True, eq=False)
class WorkingModel:
    """The working model with the covariance factor `root`. `curvatures` are the rows' second derivatives, or -W."""

    grouped: GroupedBlock
    subspace: Subspace
    curvatures: Jet
    root: Array
    prior: EffectsPrior

    @cached_property
    def curvature(self) -> Cells:
        """The conditional precision of the standardized effects, less the identity."""
        return self.grouped.curvature(self._gram, self.root, self.prior)

    @cached_property
    def information(self) -> Array:
        """(F, F): the information in the free coefficients, X' V^-1 X."""
        subspace = self.subspace
        by_slot = sum_jet(self.jet, subspace.extend(self.grouped.block), subspace.slot_spans, None, 2)[2]
        assert by_slot is not None
        return np.asarray(-subspace.gather(by_slot) - self._mixed_derivatives @ self.mode_motion.T)

    @cached_property
    def motion(self) -> Array:
        """(F, Q): how the effects move with each free coefficient."""
        return self._applied(self.root, self.mode_motion)

    def variance_gradient(self, move: Array) -> Array:
        """(R, R): the derivative in S of a linear function's variance.

        `move` (F,) is that function times the inverse of `information`.
        """
        z_matrix = self.grouped.z_matrix
        by_level = move @ self._crossed + score_change(z_matrix, self.jet, z_matrix.times(move @ self.motion))
        return self.grouped.structure.outer(by_level, by_level)

    @property
    def precision_times_root(self) -> Array:
        """(R, R): the sum of the levels' blocks of Z' V^-1 Z, times `root`."""
        return self.grouped.z_matrix.contract(self._gram, self.root, self.factor.inverse)

    @cached_property
    def jet(self) -> Jet:
        """The `curvatures`, with the rows' weights."""
        block = self.grouped.block
        ones = product(np.ones(len(block)), block.outcome.multiplier)
        return {key: value * ones for key, value in self.curvatures.items()}

    @cached_property
    def _gram(self) -> Cells:
        return [-values for values in self.grouped.z_matrix.gram(self.jet)]

    @cached_property
    def factor(self) -> PrecisionFactor:
        factor = self.grouped.pattern.factor(self.curvature)
        if factor is None:
            raise np.linalg.LinAlgError("The working weights aren't positive.")
        return factor

    @cached_property
    def _crossed(self) -> Array:
        """(F, Q): the product -X' W Z."""
        subspace = self.subspace
        matrices = subspace.extend(self.grouped.block)
        crossed = np.zeros((len(subspace), self.grouped.structure.size))
        for a, unit in enumerate(np.eye(len(subspace))):
            placed = subspace.to_slots(unit, from_origin=False)
            moves = {k: matrix.times(own) for k, (matrix, own) in enumerate(zip(matrices, placed, strict=True))}
            crossed[a] = score_change(self.grouped.z_matrix, self.jet, moves)
        return crossed

    @cached_property
    def _mixed_derivatives(self) -> Array:
        return self._applied(self.root.T, self._crossed)

    @cached_property
    def mode_motion(self) -> Array:
        """(F, Q): how the standardized effects move with each free coefficient."""
        return np.array([self.factor.solve(each) for each in self._mixed_derivatives]).reshape(self._crossed.shape)

    def _applied(self, matrix: Array, effects: Array) -> Array:
        """The product of `matrix` (R, R) with the effects of every level, in each row of `effects`."""
        return np.array([self.grouped.structure.apply(matrix, each) for each in effects]).reshape(effects.shape)
