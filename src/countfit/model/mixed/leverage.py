"""Leverage in a mixed model: a row's share in the coefficients and in its groups' effects, at given variances."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from countfit.design.matrix import Matrix
from countfit.design.rows import Block
from countfit.engine.accumulate import sum_jet
from countfit.engine.basis import Basis
from countfit.families.outcome import product
from countfit.mixed.effects import Conditional, Effects
from countfit.mixed.incidence import Incidence
from countfit.mixed.laplace import along
from countfit.mixed.modes import Grouped
from countfit.model.leverage import Leverage, expected_curvatures
from countfit.numerics import linear
from countfit.numerics.types import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class _Followed(Basis):
    """Every predictor has a column for each coordinate, and the first's includes how the effects follow it."""

    effects: Effects
    fixed: Basis

    def extend(self, block: Block) -> Sequence[Matrix]:
        placed = self.fixed.to_slots(np.eye(len(self)), from_origin=False)
        columns = [matrix.times(own) for matrix, own in zip(self.fixed.extend(block), placed, strict=True)]
        incidence = Incidence.of(self.effects.structure, block)
        for column, motion in zip(columns[0], self.effects.motion, strict=True):
            column += incidence.times(motion)
        return [Matrix(own) for own in columns]

    def to_slots(self, z: Array, from_origin: bool = True) -> list[Array]:
        return [z] * len(self.design.layouts)


@dataclass(frozen=True, eq=False)
class MixedLeverage(Leverage):
    """`effects` has the expected curvature, and the motion that goes with it."""

    effects: Effects

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, grouped: Grouped, likelihood: Conditional, z: Array, effects: Effects) -> "MixedLeverage":
        block, incidence, basis, root = grouped.block, grouped.incidence, likelihood.basis, effects.root
        ones = product(np.ones(len(block)), block.outcome.multiplier)
        expected = expected_curvatures(likelihood, block, likelihood.predictors(block, z))
        jet, matrices = {key: value * ones for key, value in expected.items()}, basis.extend(block)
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
        shared = {field.name: getattr(basis, field.name) for field in fields(Basis)}
        followed = _Followed(**shared, effects=replace(effects, motion=motion), fixed=basis)
        return cls(replace(likelihood, basis=followed), inverse, followed.spread(inverse), effects)

    def between(self, block: Block, matrices: Sequence[Matrix], k: int, j: int) -> Array:
        own = 0.0 if k or j else self.effects.variance_by_row(Incidence.of(self.effects.structure, block))
        return np.asarray(super().between(block, matrices, k, j) + own)
