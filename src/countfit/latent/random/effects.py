"""The estimated random effects of a fit, and the likelihood of the rows given those."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from countfit.design.rows import Block
from countfit.latent.random.factoring import PrecisionFactor, pattern_of
from countfit.latent.random.structure import Structure
from countfit.latent.random.z_matrix import Cells, Pair, ZMatrix
from countfit.numerics.types import Array, PerRow


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """The random effects' conditional distribution, given the rows.

    In it, u is about normal around `modes`, with the precision I + `curvature` on the cells of `pairs`.

    `motion` (F + V, Q) is how the effects, root times the modes, move with the parameters.
    """

    structure: Structure
    root: Array
    modes: Array
    pairs: list[Pair]
    curvature: Cells
    motion: Array

    @cached_property
    def values(self) -> Array:
        return self.structure.apply(self.root, self.modes)

    @cached_property
    def factor(self) -> PrecisionFactor:
        factor = pattern_of(self.structure, self.pairs).factor(self.curvature)
        assert factor is not None
        return factor

    @cached_property
    def deviations(self) -> Array:
        """The standard deviations (R,) of the random columns, in the user's units."""
        return np.asarray(np.hypot.reduce(self.structure.to_user @ self.root, axis=1, initial=0.0))

    @cached_property
    def correlations(self) -> Array:
        """The correlations (R, R). One with an effect without variance is NaN, unless the model makes it zero."""
        with np.errstate(invalid="ignore"):
            rows = self.structure.to_user @ self.root / self.deviations[:, None]
        correlations = np.eye(len(rows))
        for cluster in self.structure.clusters:
            correlations[cluster, cluster] = np.clip(rows[cluster] @ rows[cluster].T, -1, 1)
        np.fill_diagonal(correlations, 1.0)
        return correlations

    def variance_by_row(self, z_matrix: ZMatrix) -> Array:
        """The variance of each row of Z b given the fit's rows, at the estimates."""
        cells = [self._inverse_on(j, pair) for j, pair in enumerate(z_matrix.pairs)]
        return z_matrix.quadratic(z_matrix.sandwich(self.root, cells))

    def _inverse_on(self, j: int, wanted: Pair) -> Array:
        """The conditional covariance of u on the `wanted` cells.

        Crossed levels that never met in the fit have no cell, and take a solution each.
        """
        known = self.pairs[j]
        structure = self.structure
        count = structure.groupings[known.second].count
        keys = known.left * count + known.right
        sought = wanted.left * count + wanted.right
        found = np.minimum(np.searchsorted(keys, sought), len(keys) - 1)
        values = self.factor.inverse[j][:, :, found]
        lacking = keys[found] != sought
        sides = [(wanted.first, wanted.left, values), (wanted.second, wanted.right, values.transpose(1, 0, 2))]
        sides.sort(key=lambda side: len(np.unique(side[1][lacking])))
        (few, levels, target), (many, others, _) = sides
        for level in np.unique(levels[lacking]):
            chosen = np.flatnonzero(lacking & (levels == level))
            for column, filled in enumerate(target):
                unit = np.zeros(structure.size)
                structure.split(unit)[few][column, level] = 1.0
                filled[:, chosen] = structure.split(self.factor.solve(unit))[many][:, others[chosen]]
        return values


@dataclass(frozen=True, eq=False)
class GivenEffects:
    """The `RowEffects` of random effects at these `values`. They are zero in a row whose level is new or not given."""

    structure: Structure
    values: Array

    def added_to(self, block: Block, eta: list[PerRow]) -> list[PerRow]:
        return [eta[0] + ZMatrix.of(self.structure, block).times(self.values), *eta[1:]]

    def divergence_rate(self, block: Block, rate: PerRow) -> PerRow:
        return rate

    def gradient(self, block: Block, slope: Array) -> Array:
        return np.zeros(0)
