"""The values of the absorbed effects, as they enter the first predictor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from countfit.design.rows import Block
from countfit.latent.absorbed import Codes
from countfit.latent.absorbed.levels import Factors, Levels, by_row
from countfit.latent.absorbed.tolerances import NEGLIGIBLE_EFFECT_RATE
from countfit.numerics.types import Array, PerRow


@dataclass(frozen=True, eq=False)
class AbsorbedEffects:
    """The absorbed effects: their finite `values` (L,), and `directions` (r, L) that continue the likelihood's limit.

    `separated` (L,) is zero, or for a level that is infinite whatever else holds, its side times a rank. In a row
    with several such levels the highest rank decides. Where any effect is infinite, the likelihood's limit has a
    direction, if only one of zeros.
    """

    factors: Factors
    values: Array
    separated: Array
    directions: Array

    @cached_property
    def any_separated(self) -> bool:
        return bool(self.separated.any())

    def side(self, codes: Codes) -> PerRow:
        """The side to which separated levels take each row: -1, 0 or 1, and NaN if two of a rank disagree."""
        if not self.any_separated:
            return 0.0
        ranks = np.array([self.separated[factor] for factor in codes])
        highest = ranks.max(axis=0)
        lowest = ranks.min(axis=0)
        return np.where((highest == -lowest) & (highest != 0), np.nan, np.sign(highest + lowest))

    def added_to(self, block: Block, eta: list[PerRow]) -> list[PerRow]:
        total = by_row(self.factors.codes(block.groups), self.values)
        total += eta[0]
        return [total, *eta[1:]]

    def divergence_rate(self, block: Block, rate: PerRow) -> PerRow:
        codes = self.factors.codes(block.groups)
        if self._diverge:
            rate = rate + by_row(codes, self.directions[0])
        side = self.side(codes)
        return np.where(side != 0, side, rate * (np.abs(rate) > NEGLIGIBLE_EFFECT_RATE))[()]

    def gradient(self, block: Block, slope: Array) -> Array:
        return Levels(self.factors, self.factors.codes(block.groups)).totals(slope)

    @cached_property
    def _diverge(self) -> bool:
        return bool(self.directions[0].any())
