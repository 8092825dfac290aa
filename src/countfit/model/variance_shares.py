"""The shares of a mixed model's variance on the link scale, after Nakagawa, Johnson and Schielzeth (2017)."""

from typing import NamedTuple

import numpy as np

from countfit.design.rows import Block
from countfit.families import Eta, Outcome
from countfit.families.outcome import product
from countfit.model.column_moments import column_moments
from countfit.model.fitted import FittedModel
from countfit.model.refits import restricted
from countfit.model.scale_parameter import scale_parameter
from countfit.numerics.linear import row_and_null_space
from countfit.numerics.types import Array

# The variance of the latent error whose distribution function is the inverse link. The Cauchy has none.
LATENT_ERROR_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}
# A combination of columns whose variance is below this share of the largest is a constant, but for rounding.
CONSTANT_COLUMN = 1e-10


class PredictorMoments(NamedTuple):
    """Over the rows, the mean and the variance of the fixed terms' sum, and the mean variance of the random effects."""

    mean: float
    fixed: float
    random: float


def icc(estimate: FittedModel) -> dict[str, float]:
    """The share of each grouping that has only an intercept, in the variance that the fixed terms leave."""
    deviations = estimate.latent.deviations
    total = _moments(estimate).random + _observation_variance(estimate)
    # A zero part's effects are on another scale.
    in_mean = {term.group.label for term in estimate.design.spec.sides["mean"].random}
    return {
        label: deviations[f"{label}:Intercept"] ** 2 / total
        for label, effects in estimate.latent.level_effects("estimate").items()
        if label in in_mean and list(effects.columns) == ["Intercept"]
    }


def explained_shares(estimate: FittedModel) -> dict[str, float]:
    """The share of the fixed terms, which is the marginal R2, and with the random effects the conditional one."""
    _, fixed, random = _moments(estimate)
    total = fixed + random + _observation_variance(estimate)
    return {"marginal": fixed / total, "conditional": (fixed + random) / total}


def _moments(estimate: FittedModel) -> PredictorMoments:
    """The moments of the first predictor without offsets. An infinite estimate leaves the fixed terms none."""
    likelihood = estimate.likelihood.without_effects
    of_new_groups = estimate.latent.for_group(estimate, "new", None)[0]

    def of_block(block: Block) -> Array:
        fixed = likelihood.predictors(block, estimate.free)[0] - (0.0 if block.offsets[0] is None else block.offsets[0])
        fixed = np.where(likelihood.divergence_rate(block)[0] == 0, fixed, np.nan)
        return np.array(np.broadcast_arrays(fixed, of_new_groups.unseen_variance(block)[0], block.outcome.copies))

    fixed, random, copies = estimate.rows.collect(of_block)
    count = copies.sum()
    mean = copies @ fixed / count
    return PredictorMoments(mean, copies @ (fixed - mean) ** 2 / (count - 1), copies @ random / count)


@np.errstate(all="ignore")
def _observation_variance(estimate: FittedModel) -> float:
    """The variance of one observation on the link scale, given its effects.

    Under the log link it is that of a lognormal with the family's coefficient of variation, at the average mean.
    """
    family = estimate.family
    if family.support == "trials":
        return LATENT_ERROR_VARIANCES.get(family.link.name, np.nan)
    if family.link.name == "identity":
        return scale_parameter(estimate)
    null = _moments(_without_fixed_terms(estimate))
    exposure = estimate.rows.fold(_total_exposure) / estimate.nobs
    level = null.mean + null.random / 2 + np.log(exposure)

    def of_block(block: Block, eta: Eta) -> float:
        obs = Outcome(block.outcome.y)
        at_level = [np.full(len(block), level), *eta[1:]]
        squared_variation = family.variance(obs, at_level) / family.mean(obs, at_level)[(0,)] ** 2
        return float(block.outcome.copies @ np.log1p(squared_variation))

    return estimate.fold(of_block) / estimate.nobs


def _total_exposure(block: Block) -> float:
    """The sum of the exposures, in which an offset counts as the logarithm of one."""
    exposures = product(block.outcome.copies, block.outcome.exposure)
    return float((exposures if block.offsets[0] is None else exposures * np.exp(block.offsets[0])).sum())


def _without_fixed_terms(estimate: FittedModel) -> FittedModel:
    """The refit in which the fixed terms of the mean add up to a constant."""
    design = estimate.design
    own = np.setdiff1d(np.arange(design.size)[design.spans[0]], estimate.aliased)
    if design.intercepts[0] is not None:
        contrast_matrix = np.eye(design.size)[own[own != design.intercepts[0]]]
    else:
        # The columns of a factor may add up to the intercept.
        means, products, _ = column_moments(estimate)
        covariance = (products - np.outer(means, means))[np.ix_(own, own)]
        varying = row_and_null_space(covariance, CONSTANT_COLUMN)[0] @ np.eye(design.size)[own]
        contrast_matrix = np.linalg.solve(design.from_user(np.eye(design.size)).T, varying.T).T
    return restricted(estimate, contrast_matrix, np.zeros(len(contrast_matrix))) if len(contrast_matrix) else estimate
