"""The delta method. A gradient is in the engine's coefficients, followed by any absorbed effects."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from countfit.design.rows import Block
from countfit.families import Eta
from countfit.latent.absorbed.effects import AbsorbedLikelihood
from countfit.latent.absorbed.levels import Levels
from countfit.latent.absorbed.system import CGTolerance
from countfit.model.absorbed.estimate import AbsorbedEstimate
from countfit.model.estimability import non_estimable_rows
from countfit.model.estimate import FittedModel
from countfit.numerics.types import Array
from countfit.solver.likelihood import Likelihood


def gradient_of_rows(likelihood: Likelihood, block: Block, slopes: dict[int, Array]) -> Array:
    """Of a sum over the rows, from its derivative (m,) in each of their predictors."""
    design = likelihood.subspace.design
    gradient = np.zeros(design.size)
    for k, slope in slopes.items():
        sums = block.matrices[k].transposed_times(np.ascontiguousarray(slope))
        gradient[design.spans[k]] = sums[design.layouts[k].slots]
    if not isinstance(likelihood, AbsorbedLikelihood):
        return gradient
    factors = likelihood.effects.factors
    return np.concatenate([gradient, Levels(factors, factors.codes(block.groups)).totals(slopes[0])])


def gradient_of_linear(estimate: FittedModel, weights: Array) -> Array:
    """Of linear functions (..., P) of the user's coefficients."""
    gradient = estimate.design.from_user(weights)
    absorbed = estimate.effects.factors.size if isinstance(estimate, AbsorbedEstimate) else 0
    return np.concatenate([gradient, np.zeros((*gradient.shape[:-1], absorbed))], axis=-1)


def variances(estimate: FittedModel, gradients: Array) -> Array:
    """For finite gradients, one in each row."""
    slopes = estimate.likelihood.subspace.to_free(gradients[:, : estimate.design.size])
    own = np.zeros(len(gradients))
    if isinstance(estimate, AbsorbedEstimate) and (in_effects := gradients[:, estimate.design.size :]).any():
        assert estimate.system is not None
        # The effects follow the coefficients, and have an error of their own besides.
        slopes = slopes - in_effects @ estimate.slopes.T
        solved = estimate.system.solve(
            np.ascontiguousarray(in_effects), [CGTolerance(1e-13, floor=1e-24)] * len(slopes)
        )
        own = estimate.effects_scale * solved[1].diagonal()
    return np.maximum(np.einsum("qf,qf->q", slopes @ estimate.covariance, slopes) + own, 0.0)


def undetermined(estimate: FittedModel, predictors: list[int]) -> Callable[[Block, Eta], Array] | None:
    """`non_estimable_rows` without the rows where it can be, so that it can be sent. None if nothing is."""
    if not (estimate.likelihood.limit or estimate.aliases):
        return None
    light = estimate if isinstance(estimate, AbsorbedEstimate) else replace(estimate, training=None)
    return partial(non_estimable_rows, light, predictors)
