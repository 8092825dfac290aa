"""The Wald, likelihood-ratio and score statistics of a hypothesis, on the scale of chi-square."""

from functools import cached_property
from typing import get_args

import numpy as np

from countfit.choices import TestMethod
from countfit.errors import OptionError, listing, require_choice
from countfit.inference.design_effect import Rescaling, rescaling
from countfit.inference.hypothesis import Hypothesis
from countfit.inference.joint import denominator_df, hotelling
from countfit.model import refits
from countfit.model.covariance import Covariance
from countfit.model.fitted import FittedModel
from countfit.model.sandwich_score import sandwich_of, score_covariance
from countfit.model.shortcuts import LikelihoodSurface
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.warning import warn

# A robust covariance with a condition estimate above this is singular, as it is with too few clusters.
ROBUST_CONDITION = 1e12
# A direction at a limit has next to no information: less than the first. So that its rounding isn't scaled up, this
# share of the least other diagonal entry is added to each.
NO_INFORMATION = 1e-12
DIAGONAL_FLOOR = 1e-6
# An eigenvalue of the scaled information below this is negative, and not a rounded zero.
NEGATIVE_EIGENVALUE = -1e-4
# A likelihood ratio below this is more than the error of convergence, and shows a local maximum.
NEGATIVE_RATIO = -0.01


class Statistics:
    """The test statistics of one fit by one method. It keeps its refits, which the terms of an anova share."""

    def __init__(self, estimate: FittedModel, method: str) -> None:
        require_choice("method", method, get_args(TestMethod))
        if method == "score" and estimate.penalty:
            raise OptionError('A penalized fit has no score test. Use method="lr", for the penalized likelihood ratio.')
        self.estimate = estimate
        self.method = method
        self._drops: dict[Hypothesis, float] = {}

    @np.errstate(all="ignore")
    def chi2(self, null: Hypothesis, within: Hypothesis | None = None) -> tuple[float, Rescaling]:
        """The statistic of `null` against the model, or against the model under `within`, which `null` includes.

        It comes with the rescaling that it has had, which gives its p-value.
        """
        estimate = self.estimate
        within = within if within is not None and within.df else None
        held = within.contrast_matrix if within else None
        if self.method == "score":
            return self._score(null, within)[:2]
        if self.method == "wald":
            chi2 = float(np.maximum(self._wald(null) - (self._wald(within) if within else 0.0), 0.0))
            df = denominator_df(estimate, null.contrast_matrix, held)
            chi2, df = hotelling(estimate, chi2, null.df - (within.df if within else 0), df)
            return chi2, Rescaling(df)
        drop = self._drop(null, alone=within is None) - (self._drop(within, alone=False) if within else 0.0)
        rescaled = rescaling(estimate, null.contrast_matrix, held)
        return rescaled.of_ratio(scaled_drop(drop, estimate.scale)), rescaled

    @np.errstate(all="ignore")
    def one_sided(self, null: Hypothesis) -> tuple[float, Rescaling, float]:
        """The statistic of one equation, its rescaling, and the side of its target that the data favour."""
        if self.method == "score":
            chi2, rescaled, step = self._score(null, None)
            return chi2, rescaled, float(np.sign(self._slopes(null)[0] @ step))
        gap = self.estimate.combination(null.contrast_matrix)[0][0] - null.targets[0]
        return *self.chi2(null), float(np.nan_to_num(np.sign(gap)))

    @cached_property
    def _sandwich(self) -> Covariance | None:
        """The sandwich of a generalized score test. With random or absorbed effects, the plain one is rescaled."""
        return None if self.estimate.has_latent_effects else sandwich_of(self.estimate)

    @cached_property
    def _surface(self) -> LikelihoodSurface | None:
        return LikelihoodSurface.of(self.estimate)

    def _drop(self, null: Hypothesis, alone: bool) -> float:
        """The rise in minus twice the log-likelihood under a hypothesis.

        `alone` says that no other is taken from it.
        """
        if null not in self._drops:
            drop = self._surface.drop(null.contrast_matrix, null.targets, alone) if self._surface else None
            if drop is None:
                drop = (
                    refits.restricted(self.estimate, null.contrast_matrix, null.targets).minus_twice_loglik
                    - self.estimate.minus_twice_loglik
                )
            self._drops[null] = drop
        return self._drops[null]

    def _wald(self, null: Hypothesis) -> float:
        """Wald's statistic. It is NaN if an estimate is infinite, or the covariance singular."""
        estimate = self.estimate
        contrast_matrix = null.contrast_matrix
        targets = null.targets
        for _ in range(1 if estimate.is_robust else 3):
            values, covariance = estimate.combination(contrast_matrix)
            if not (np.isfinite(covariance).all() and (covariance.diagonal() > 0).all()):
                break
            limit = ROBUST_CONDITION if estimate.is_robust else linear.ILL_CONDITIONED
            if not np.isnan(chi2 := _quadratic_form(values - targets, covariance, limit)):
                return chi2
            if estimate.likelihood.active_tolerance:
                break
            # Nearly collinear estimates: the same hypothesis, in combinations that are far less so.
            vectors = linear.scaled_spectrum(covariance, covariance.diagonal())[1]
            contrast_matrix = vectors @ contrast_matrix
            targets = vectors @ targets
        return np.nan

    def _score(self, null: Hypothesis, within: Hypothesis | None) -> tuple[float, Rescaling, Array]:
        """The score statistic, its rescaling, and the scoring step from the restricted fit."""
        estimate = self.estimate
        restricted = refits.restricted(estimate, null.contrast_matrix, null.targets)
        gradient, information = restricted.latent.unrestricted_score(restricted)
        rescaled = rescaling(estimate, null.contrast_matrix, within.contrast_matrix if within else None)
        free = None
        if within is not None:
            free = self._directions_under(within)
            gradient = free @ gradient
            information = free @ information @ free.T
        if linear.cholesky(information) is None and _is_indefinite(information):
            return np.nan, rescaled, np.zeros(len(gradient))
        inverse = linear.generalized_inverse(information)
        step = inverse @ gradient
        if self._sandwich is None or np.isnan(rescaled.mean):
            return rescaled.of_score(float(np.float64(gradient @ step) / estimate.scale)), rescaled, step
        meat = score_covariance(self._sandwich, restricted)
        slopes = self._slopes(null)
        if free is not None and within is not None:
            meat = free @ meat @ free.T
            slopes = slopes / np.abs(slopes / estimate.problem.sensitivity).max(axis=1, keepdims=True)
            slopes = np.linalg.svd(slopes @ free.T, full_matrices=False)[2][: null.df - within.df]
        chi2 = _quadratic_form(slopes @ step, slopes @ inverse @ meat @ inverse @ slopes.T, ROBUST_CONDITION)
        if self._sandwich.is_centred:
            count = null.df - (within.df if within else 0)
            chi2, df = hotelling(estimate, chi2, count, rescaled.df_resid)
            return chi2, Rescaling(df), step
        # The scores that make the statistic large also make its variance large, so F would count their noise twice.
        return chi2, Rescaling(None), step

    def _slopes(self, hypothesis: Hypothesis) -> Array:
        """The functions of a hypothesis, in the directions of `problem.subspace`."""
        return self.estimate.problem.subspace.from_user(hypothesis.contrast_matrix)

    def _directions_under(self, hypothesis: Hypothesis) -> Array:
        """The directions of `problem.subspace` that a hypothesis leaves free, one in each row."""
        sensitivity = self.estimate.problem.sensitivity
        slopes = self._slopes(hypothesis) / sensitivity
        return linear.row_and_null_space(slopes / np.abs(slopes).max(axis=1, keepdims=True))[1] / sensitivity


def _quadratic_form(values: Array, covariance: Array, largest_condition: float) -> float:
    """The squared length of these values in the metric of their covariance. It is NaN if that is singular."""
    if not (np.isfinite(covariance).all() and (covariance.diagonal() > 0).all()):
        return np.nan
    factor = linear.cholesky(covariance)
    if factor is None or not linear.condition_estimate(factor, covariance.diagonal()) < largest_condition:
        return np.nan
    return float(values @ linear.solve(factor, values))


def _is_indefinite(information: Array) -> bool:
    """Whether an information has a clearly negative eigenvalue, as an observed one can away from the maximum."""
    diagonal = np.abs(information.diagonal())
    if not np.isfinite(information).all():
        return True
    floor = DIAGONAL_FLOOR * diagonal.min(initial=1.0, where=diagonal > NO_INFORMATION)
    return bool(linear.scaled_spectrum(information, diagonal + floor)[0].min() < NEGATIVE_EIGENVALUE)


def scaled_drop(drop: float, scale: float) -> float:
    """The likelihood-ratio statistic from a rise in minus twice the log-likelihood. It is never negative."""
    with np.errstate(all="ignore"):
        chi2 = float(np.float64(drop) / scale)
    if chi2 < NEGATIVE_RATIO:
        warn(
            "The smaller model reached a higher likelihood than the larger, which is therefore at a local maximum. "
            "The statistic is given as 0; simplify the larger model."
        )
    return float(np.maximum(chi2, 0.0))


def why_no_value(estimate: FittedModel, method: str, contrast_matrix: Array) -> str:
    """The sentence that explains a statistic of NaN, for a hypothesis on these functions."""
    if len(lacking := np.flatnonzero(np.isnan(estimate.df.each) & contrast_matrix.any(axis=0))):
        remedy = "If it is a rare level, merge that with another"
        if estimate.options.family is None and not (estimate.options.is_robust or estimate.has_latent_effects):
            remedy += '; or name a family that models the variance, such as family="negbin"'
        return (
            f"There is no standard error for {listing([estimate.names[j] for j in lacking])}: a single row or cluster "
            f"decides such an estimate. {remedy}."
        )
    if estimate.is_robust and estimate.is_interior:
        remedy = ' Use method="lr".' if method != "lr" else ""
        return f"There are too few clusters or rows to estimate the robust covariance of these estimates.{remedy}"
    if not estimate.scale > 0:
        return "No residual variation is left from which to estimate the scale."
    if method == "score":
        return 'The information isn\'t positive under the hypothesis. Use method="lr".'
    return 'An estimate is infinite or on a boundary, where Wald\'s test fails. Use method="lr" or "score".'
