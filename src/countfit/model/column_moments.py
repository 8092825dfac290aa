"""The means and products of a design's columns, which give each column's typical step."""

from typing import NamedTuple

import numpy as np

from countfit.design.rows import Block
from countfit.model.fitted import FittedModel
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver.accumulate import accumulate
from countfit.solver.subspace import Subspace

# Means of columns that differ by less than this share are equal, but for rounding.
ROUNDING = 1e-10


class ColumnMoments(NamedTuple):
    """The means (P,) of the solver's columns, the means (P, P) of their products, and which are of zeros and ones."""

    means: Array
    products: Array
    is_indicator: Array

    @property
    def steps(self) -> Array:
        """Each column's typical step: one for an indicator, and otherwise its standard deviation."""
        return np.where(self.is_indicator, 1.0, np.sqrt(np.maximum(self.products.diagonal() - self.means**2, 0.0)))


def column_moments(estimate: FittedModel) -> ColumnMoments:
    """The moments of the columns within each part of the model, over the rows."""
    design = estimate.design

    def ones(block: Block, eta: list[PerRow]) -> Jet:
        jet: Jet = {(): np.ones(len(block))}
        for k in range(len(eta)):
            jet |= {(k,): np.ones(len(block)), (k, k): -1.0}
        return jet

    weight, sums, products = accumulate(estimate.rows, Subspace.whole(design), np.zeros(design.size), ones)
    means = sums / weight
    uncentred = means + column_centres(estimate)
    squares = products.diagonal() / weight - means**2 + uncentred**2
    return ColumnMoments(means, products / weight, np.abs(squares - uncentred) <= ROUNDING * uncentred)


def column_centres(estimate: FittedModel) -> Array:
    """(P,): what the solver's columns lack of the user's."""
    return np.zeros(estimate.design.size) if estimate.design.centres is None else estimate.design.centres
