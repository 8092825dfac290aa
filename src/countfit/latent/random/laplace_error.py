"""Estimates of the error of Laplace's approximation, from the effects' conditional spread at the maximum."""

import numpy as np

from countfit.latent.random.block_diagonal import BlockPattern
from countfit.latent.random.newton_run import MixedOptimum
from countfit.numerics.types import Array


def rough_errors(optimum: MixedOptimum) -> Array:
    """For each grouping, about how many standard errors Laplace's approximation could move the estimates.

    The next term of Laplace's expansion for one level is near v r / 8, where v is its conditional variance on the
    link scale and r the share of its prior variance that the rows remove. Its information in the variance is r^2.
    """
    errors = []
    for f in range(len(optimum.effects.structure.groupings)):
        variances, shares = conditional_spread(optimum, f)
        errors.append(variances @ shares / (8 * np.sqrt(1 + shares @ shares)))
    return np.array(errors)


def relative_biases(optimum: MixedOptimum) -> Array:
    """The `rough_errors` as shares of each variance, which don't grow with the number of levels."""
    spreads = (conditional_spread(optimum, f) for f in range(len(optimum.effects.structure.groupings)))
    return np.array([variances @ shares / (8 * (1 + shares @ shares)) for variances, shares in spreads])


def conditional_spread(optimum: MixedOptimum, f: int) -> tuple[Array, Array]:
    """For each level of a grouping, given the other effects, the v and r of `rough_errors`."""
    effects = optimum.effects
    span = effects.structure.spans[f]
    if f in effects.structure.series:
        # Given its neighbours, a time's effect would seem far better known than the rows make it.
        inverse = effects.factor.inverse[f]
    else:
        factor = BlockPattern().factor([effects.curvature[f]])
        assert factor is not None
        (inverse,) = factor.inverse
    root = effects.root[span, span]
    return np.einsum("ab,bcg,ac->g", root, inverse, root), np.abs(len(root) - inverse.trace())
