"""Leverage in a mixed model: a row's share in the coefficients and in its groups' effects, at given variances."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from countfit.design.matrix import Matrix
from countfit.design.rows import Block
from countfit.latent.random.effects import RandomEffects
from countfit.latent.random.modes import GroupedBlock
from countfit.latent.random.structure import Structure
from countfit.latent.random.working_model import WorkingModel
from countfit.latent.random.z_matrix import ZMatrix, ordered
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver.leverage import Leverage, expected_curvatures
from countfit.solver.likelihood import Likelihood
from countfit.solver.subspace import ProfiledColumns


@dataclass(frozen=True, eq=False)
class MixedLeverage(Leverage):
    """The hat values of a mixed model. `effects` has the expected curvature."""

    effects: RandomEffects

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls,
        grouped: GroupedBlock,
        likelihood: Likelihood,
        free: Array,
        effects: RandomEffects,
        precisions: Array | float,
    ) -> "MixedLeverage":
        """The leverage at these estimates, along columns in which the modes follow the coefficients."""
        block = grouped.block
        expected = expected_curvatures(likelihood, block, likelihood.predictors(block, free))
        model = WorkingModel(grouped, likelihood.subspace, expected, effects.root, effects.prior)
        effects = replace(effects, curvature=model.curvature)
        inverse = linear.generalized_inverse(model.information + precisions)
        followed = ProfiledColumns.of(likelihood.subspace, partial(_motion, effects.structure, model.motion))
        return cls(replace(likelihood, subspace=followed), inverse, followed.spread(inverse), effects)

    def between(self, block: Block, matrices: Sequence[Matrix], k: int, j: int) -> Array:
        structure = self.effects.structure
        own = 0.0
        if k in structure.predictors and j in structure.predictors:
            own = self.effects.variance_by_row(ZMatrix.of(structure, block))[ordered(k, j)] / (1 if k == j else 2)
        return np.asarray(super().between(block, matrices, k, j) + own)


def _motion(structure: Structure, motion: Array, block: Block) -> Array:
    z_matrix = ZMatrix.of(structure, block)
    moves = np.zeros((structure.predictors[-1] + 1, len(motion), len(block)))
    for a, each in enumerate(motion):
        for k, values in z_matrix.times(each).items():
            moves[k, a] = values
    return moves
