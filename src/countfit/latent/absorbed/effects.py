"""A likelihood whose first predictor includes the absorbed effects."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from countfit.design.rows import Block
from countfit.latent.absorbed import Codes
from countfit.latent.absorbed.levels import Factors, by_row
from countfit.numerics.types import Array, PerRow
from countfit.solver.likelihood import Likelihood

# Directions come from iterative solutions, and move a row by at most about one; less than this is their error.
STILL = 1e-8


@dataclass(frozen=True, eq=False)
class AbsorbedEffects:
    """`values` (L,) are finite. `directions` (r, L) continue those of the likelihood's limit.

    `separated` (L,) is zero, or for a level that is infinite whatever else holds, its side times a rank. In a row
    with several such levels the highest rank decides.
    """

    factors: Factors
    values: Array
    separated: Array
    directions: Array

    @cached_property
    def any_separated(self) -> bool:
        return bool(self.separated.any())

    def side(self, codes: Codes) -> PerRow:
        """Where the levels that are gone take each row: -1, 0 or 1, and NaN if two of a rank disagree."""
        if not self.any_separated:
            return 0.0
        ranks = np.array([self.separated[factor] for factor in codes])
        highest = ranks.max(axis=0)
        lowest = ranks.min(axis=0)
        return np.where((highest == -lowest) & (highest != 0), np.nan, np.sign(highest + lowest))


@dataclass(frozen=True, eq=False)
class AbsorbedLikelihood(Likelihood):
    """Its derivatives in z hold the effects still. Where they are infinite, `limit` has a direction, if of zeros."""

    effects: AbsorbedEffects = field(kw_only=True)

    def settle(self, block: Block, eta: list[PerRow]) -> list[PerRow]:
        total = by_row(self.effects.factors.codes(block.groups), self.effects.values)
        total += eta[0]
        return super().settle(block, [total, *eta[1:]])

    def divergence_rate(self, block: Block) -> list[PerRow]:
        rates = super().divergence_rate(block)
        if not len(self.limit.directions):
            return rates
        codes = self.effects.factors.codes(block.groups)
        rate = rates[0] + by_row(codes, self.effects.directions[0]) if self._effects_diverge else rates[0]
        side = self.effects.side(codes)
        return [np.where(side != 0, side, rate * (np.abs(rate) > STILL))[()], *rates[1:]]

    @cached_property
    def _effects_diverge(self) -> bool:
        return bool(self.effects.directions[0].any())
