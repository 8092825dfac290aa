"""The Wald, likelihood-ratio and score statistics of a hypothesis, on the scale of chi-square."""

from functools import cached_property

import numpy as np

from countfit.errors import OptionError, require_choice
from countfit.inference.hypothesis import Hypothesis
from countfit.model.fitted import FittedModel
from countfit.model.shortcuts import LikelihoodSurface
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.warning import warn

METHODS = {"wald": "Wald test", "lr": "Likelihood-ratio test", "score": "Score test"}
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


def require_likelihood(estimate: FittedModel, what: str) -> None:
    """Raise if the fit has robust or clustered errors, which a method based on the likelihood would ignore."""
    if estimate.is_robust:
        option = "cov" if estimate.options.cluster is None else "cluster"
        raise OptionError(
            f"{what} rests on the likelihood alone, and would ignore {option}=. Use Wald tests and intervals "
            '(method="wald"), or bootstrap(), which is a cluster bootstrap if the fit has clusters.'
        )


class Statistics:
    """The test statistics of one fit by one method. It keeps its refits, which the terms of an anova share."""

    def __init__(self, estimate: FittedModel, method: str) -> None:
        require_choice("method", method, METHODS)
        if method != "wald":
            require_likelihood(estimate, f"A {METHODS[method].lower()}")
        if method == "score" and estimate.options.penalty:
            raise OptionError('A penalized fit has no score test. Use method="lr", for the penalized likelihood ratio.')
        self.estimate = estimate
        self.method = method
        self._drops: dict[Hypothesis, float] = {}

    @np.errstate(all="ignore")
    def chi2(self, null: Hypothesis, within: Hypothesis | None = None) -> float:
        """The statistic of `null` against the model, or against the model under `within`, which `null` includes."""
        within = within if within is not None and within.df else None
        if self.method == "score":
            return self._score(null, within)[0]
        if self.method == "wald":
            return float(np.maximum(self._wald(null) - (self._wald(within) if within else 0.0), 0.0))
        drop = self._drop(null, alone=within is None) - (self._drop(within, alone=False) if within else 0.0)
        return scaled_drop(drop, self.estimate.scale)

    def one_sided(self, null: Hypothesis) -> tuple[float, float]:
        """The statistic of one equation, and the side of its target that the data favour."""
        if self.method == "score":
            chi2, step = self._score(null, None)
            slopes = self.estimate.problem.subspace.to_free(self.estimate.design.from_user(null.contrast_matrix))
            return chi2, float(np.sign(slopes[0] @ step))
        gap = self.estimate.combination(null.contrast_matrix)[0][0] - null.targets[0]
        return self.chi2(null), float(np.nan_to_num(np.sign(gap)))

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
                    self.estimate.restricted(null.contrast_matrix, null.targets).minus_twice_loglik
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
            factor = linear.cholesky(covariance)
            limit = ROBUST_CONDITION if estimate.is_robust else linear.ILL_CONDITIONED
            if factor is not None and linear.condition_estimate(factor, covariance.diagonal()) < limit:
                return float((values - targets) @ linear.solve(factor, values - targets))
            if estimate.likelihood.active_tolerance:
                break
            # Nearly collinear estimates: the same hypothesis, in combinations that are far less so.
            vectors = linear.scaled_spectrum(covariance, covariance.diagonal())[1]
            contrast_matrix = vectors @ contrast_matrix
            targets = vectors @ targets
        return np.nan

    def _score(self, null: Hypothesis, within: Hypothesis | None) -> tuple[float, Array]:
        """The score statistic, and the scoring step from the restricted fit."""
        estimate = self.estimate
        gradient, information = estimate.score_at(estimate.restricted(null.contrast_matrix, null.targets))
        if within is not None:
            solver = estimate.problem
            slopes = solver.subspace.to_free(estimate.design.from_user(within.contrast_matrix)) / solver.sensitivity
            free = linear.row_and_null_space(slopes / np.abs(slopes).max(axis=1, keepdims=True))[1] / solver.sensitivity
            gradient = free @ gradient
            information = free @ information @ free.T
        if linear.cholesky(information) is None and _is_indefinite(information):
            return np.nan, np.zeros(len(gradient))
        step = linear.generalized_inverse(information) @ gradient
        return float(np.float64(gradient @ step) / estimate.scale), step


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


def why_no_value(estimate: FittedModel, method: str) -> str:
    """The sentence that explains a statistic of NaN."""
    if estimate.is_robust and estimate.is_interior:
        return "The robust covariance of these estimates is singular: there are too few clusters or rows for it."
    if not estimate.scale > 0:
        return "No residual variation is left from which to estimate the scale."
    if method == "score":
        return 'The information isn\'t positive under the hypothesis. Use method="lr".'
    return 'An estimate is infinite or on a boundary, where Wald\'s test fails. Use method="lr" or "score".'
