"""Leverage in a mixed model: a row's share in the coefficients and in its groups' effects, at given variances."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from countfit.design.matrix import Matrix
from countfit.design.rows import Block
from countfit.design.sums import sum_jet
from countfit.families.outcome import product
from countfit.latent.random.effects import RandomEffects
from countfit.latent.random.laplace import along
from countfit.latent.random.modes import GroupedBlock
from countfit.latent.random.structure import Structure
from countfit.latent.random.z_matrix import ZMatrix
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
    def of(cls, grouped: GroupedBlock, likelihood: Likelihood, free: Array, effects: RandomEffects) -> "MixedLeverage":
        """The leverage at these estimates, along columns in which the modes follow the coefficients."""
        block = grouped.block
        z_matrix = grouped.z_matrix
        subspace = likelihood.subspace
        root = effects.root
        ones = product(np.ones(len(block)), block.outcome.multiplier)
        expected = expected_curvatures(likelihood, block, likelihood.predictors(block, free))
        jet = {key: value * ones for key, value in expected.items()}
        matrices = subspace.extend(block)
        effects = replace(effects, curvature=z_matrix.sandwich(root.T, z_matrix.gram(-jet[0, 0])))
        mixed_derivatives = np.zeros((len(free), len(effects.modes)))
        solved = np.zeros_like(mixed_derivatives)
        motion = np.zeros_like(mixed_derivatives)
        for a, unit in enumerate(np.eye(len(free))):
            placed = subspace.to_slots(unit, from_origin=False)
            moves = {k: matrix.times(own) for k, (matrix, own) in enumerate(zip(matrices, placed, strict=True))}
            mixed_derivatives[a] = effects.structure.apply(root.T, z_matrix.transposed_times(along(jet, 0, moves)))
            solved[a] = effects.factor.solve(mixed_derivatives[a])
            motion[a] = effects.structure.apply(root, solved[a])
        by_slot = sum_jet(jet, matrices, subspace.slot_spans, None, 2)[2]
        assert by_slot is not None
        inverse = linear.generalized_inverse(-subspace.gather(by_slot) - mixed_derivatives @ solved.T)
        followed = ProfiledColumns.of(subspace, partial(_motion, effects.structure, motion))
        return cls(replace(likelihood, subspace=followed), inverse, followed.spread(inverse), effects)

    def between(self, block: Block, matrices: Sequence[Matrix], k: int, j: int) -> Array:
        own = 0.0 if k or j else self.effects.variance_by_row(ZMatrix.of(self.effects.structure, block))
        return np.asarray(super().between(block, matrices, k, j) + own)


def _motion(structure: Structure, motion: Array, block: Block) -> Array:
    z_matrix = ZMatrix.of(structure, block)
    return np.array([z_matrix.times(each) for each in motion]).reshape(len(motion), len(block))
