"""What a fit knows of its random effects, and the likelihood of the rows given those."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.errors import OptionError
from countfit.latent.random.factoring import PrecisionFactor, pattern_of
from countfit.latent.random.structure import Structure
from countfit.latent.random.z_matrix import Cells, Pair, ZMatrix
from countfit.numerics.types import Array, PerRow
from countfit.solver.likelihood import Likelihood


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """Given the rows, u is about normal around `modes`, with the precision I + `curvature` on the cells of `pairs`.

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

    def variance_by_row(self, z_matrix: ZMatrix) -> Array:
        """Of Z b given the fit's rows, at the estimates."""
        cells = [self._inverse_on(j, pair) for j, pair in enumerate(z_matrix.pairs)]
        return z_matrix.quadratic(z_matrix.sandwich(self.root, cells))

    def _inverse_on(self, j: int, wanted: Pair) -> Array:
        """Crossed levels that never met in the fit have no cell, and take a solution each."""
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


@dataclass(frozen=True, eq=False, kw_only=True)
class Conditional(Likelihood):
    """The first predictor includes the effects `values`. They are zero in a row whose level is new or not given."""

    structure: Structure
    values: Array

    @classmethod
    def of(cls, likelihood: Likelihood, structure: Structure, values: Array) -> "Conditional":
        return cls(**_shared(likelihood), structure=structure, values=values)

    @property
    def without_effects(self) -> Likelihood:
        return Likelihood(**_shared(self))

    def settle(self, block: Block, eta: list[PerRow]) -> list[PerRow]:
        return super().settle(block, [eta[0] + ZMatrix.of(self.structure, block).times(self.values), *eta[1:]])

    def evaluate(self, rows: Rows, free: Array, order: int = 2, expected: bool = False) -> NoReturn:
        raise OptionError(
            "This needs a likelihood that is a sum over independent rows, and a mixed model's isn't. "
            "Use Wald or likelihood-ratio methods, or bootstrap()."
        )


def _shared(likelihood: Likelihood) -> dict[str, Any]:
    return {field.name: getattr(likelihood, field.name) for field in fields(Likelihood)}
