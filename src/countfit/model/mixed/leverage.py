"""Leverage in a mixed model: a row's share in the coefficients and in its groups' effects, at given variances."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from countfit.design.matrix import Matrix
from countfit.design.rows import Block
from countfit.engine.accumulate import sum_jet
from countfit.engine.following import Following
from countfit.families.outcome import product
from countfit.mixed.effects import Conditional, Effects
from countfit.mixed.incidence import Incidence
from countfit.mixed.laplace import along
from countfit.mixed.modes import Grouped
from countfit.mixed.structure import Structure
from countfit.model.leverage import Leverage, expected_curvatures
from countfit.numerics import linear
from countfit.numerics.types import Array


@dataclass(frozen=True, eq=False)
class MixedLeverage(Leverage):
    """`effects` has the expected curvature."""

    effects: Effects

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, grouped: Grouped, likelihood: Conditional, z: Array, effects: Effects) -> "MixedLeverage":
        block = grouped.block
        incidence = grouped.incidence
        basis = likelihood.basis
        root = effects.root
        ones = product(np.ones(len(block)), block.outcome.multiplier)
        expected = expected_curvatures(likelihood, block, likelihood.predictors(block, z))
        jet = {key: value * ones for key, value in expected.items()}
        matrices = basis.extend(block)
        effects = replace(effects, curvature=incidence.sandwich(root.T, incidence.gram(-jet[0, 0])))
        pulls, solved, motion = np.zeros((3, len(z), len(effects.modes)))
        for a, unit in enumerate(np.eye(len(z))):
            placed = basis.to_slots(unit, from_origin=False)
            moves = {k: matrix.times(own) for k, (matrix, own) in enumerate(zip(matrices, placed, strict=True))}
            pulls[a] = effects.structure.apply(root.T, incidence.transposed_times(along(jet, 0, moves)))
            solved[a] = effects.factor.solve(pulls[a])
            motion[a] = effects.structure.apply(root, solved[a])
        by_slot = sum_jet(jet, matrices, basis.slot_spans, None, 2)[2]
        assert by_slot is not None
        inverse = linear.generalized_inverse(-basis.gather(by_slot) - pulls @ solved.T)
        followed = Following.of(basis, partial(_motion, effects.structure, motion))
        return cls(replace(likelihood, basis=followed), inverse, followed.spread(inverse), effects)

    def between(self, block: Block, matrices: Sequence[Matrix], k: int, j: int) -> Array:
        own = 0.0 if k or j else self.effects.variance_by_row(Incidence.of(self.effects.structure, block))
        return np.asarray(super().between(block, matrices, k, j) + own)


def _motion(structure: Structure, motion: Array, block: Block) -> Array:
    incidence = Incidence.of(structure, block)
    return np.array([incidence.times(each) for each in motion]).reshape(len(motion), len(block))
