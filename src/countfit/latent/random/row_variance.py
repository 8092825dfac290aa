"""The variance of a prediction from a mixed model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from countfit.design.rows import Block
from countfit.latent.random.covariance_factors import CovarianceFactors
from countfit.latent.random.effects import RandomEffects
from countfit.latent.random.z_matrix import ZMatrix
from countfit.numerics import linear
from countfit.numerics.types import Array, PerRow
from countfit.solver.subspace import Subspace


def known_levels(effects: RandomEffects, group: str, block: Block) -> ZMatrix:
    """The rows of Z for the levels whose modes are used, as `group` says."""
    return ZMatrix.of(effects.structure, block if group in ("known", "either") else replace(block, groups={}))


def unseen_variance(effects: RandomEffects, group: str, root: Array, block: Block) -> Array:
    """The variance that the effects of new or unspecified levels add to the first predictor, given their `root`."""
    unseen = effects.structure.columns(block) - known_levels(effects, group, block).dense
    return np.asarray(((root.T @ unseen) ** 2).sum(axis=0))


@dataclass(frozen=True, eq=False)
class MixedRowVariance:
    """The `RowVariance` of a mixed model, given the `covariance` of its coefficients and variance parameters.

    It allows for the modes' moving with the parameters, for the error of a known level's mode, and for the whole
    variance of a new level's effect. An average over groups has only the parameters' error.
    """

    effects: RandomEffects
    group: str
    unseen_root: Array
    subspace: Subspace
    covariance: Array

    def __call__(self, block: Block, slopes: Mapping[int, PerRow], in_variance: Array | None) -> Array:
        """The variance of a function with these `slopes` in the predictors, and `in_variance` in the effects'
        variance.
        """
        effects = self.effects
        known = known_levels(effects, self.group, block)
        count = len(self.subspace)
        matrices = self.subspace.extend(block)
        factors = CovarianceFactors.whole(effects.structure)
        unseen = effects.structure.columns(block) - known.dense
        root = self.unseen_root
        total = np.zeros(len(block))
        for move, shift in zip(*self._independent_moves, strict=True):
            placed = self.subspace.to_slots(move[:count], from_origin=False)
            change = sum(slope * matrices[k].times(placed[k]) for k, slope in slopes.items())
            if in_variance is not None:
                change += 2 * in_variance * (unseen * (factors.at(move[count:]) @ root.T @ unseen)).sum(0)
            total += (change + slopes.get(0, 0.0) * known.times(shift)) ** 2
        if 0 in slopes and self.group != "average":
            of_effects = effects.variance_by_row(known) + unseen_variance(effects, self.group, root, block)
            total += slopes[0] ** 2 * of_effects
        return total

    @cached_property
    def _independent_moves(self) -> tuple[Array, Array]:
        """Changes in the parameters whose outer products add up to their covariance, and those in the effects."""
        diagonal = self.covariance.diagonal()
        values, vectors = linear.scaled_spectrum(self.covariance, diagonal)
        moves = vectors * diagonal * np.sqrt(np.maximum(values, 0.0))[:, None]
        return moves, moves @ self.effects.motion
