"""Design effects: how far a fit's covariance exceeds the one that its likelihood implies.

Where the two differ, a likelihood ratio is a sum of chi-squares on 1 df, weighted by the design effects of the
hypothesis. Rao and Scott (1984) divide it by their mean, and allow for their spread in its degrees of freedom.
"""

from dataclasses import dataclass, replace

import numpy as np

from countfit.inference.hypothesis import RANK_TOLERANCE, Hypothesis, picking
from countfit.inference.joint import denominator_df
from countfit.model.covariance.base import ModelBased
from countfit.model.fitted import FittedModel, Uncertainty
from countfit.numerics import linear
from countfit.numerics.reference import chi_square_tail
from countfit.numerics.types import Array

# A covariance from a model file is the likelihood's own if every variance is within this share of that.
SAME_VARIANCE = 1e-6
# A direction of a hypothesis has no variance of its own if its eigenvalue, among correlations, is below this.
NO_VARIANCE = 1e-12
# A normal model's score statistic is below n, but that of counts needn't be. So that F stays finite, at least this
# share of the variance under a hypothesis is taken to remain without it.
LEAST_RESIDUAL_SHARE = 0.05


@dataclass(frozen=True)
class Rescaling:
    """What turns a likelihood ratio into a test that follows the fit's standard errors.

    `mean` is the mean design effect, and `spread` the square of their coefficient of variation. `df_resid` is the
    denominator's degrees of freedom, and None for chi-square. `is_reestimated` says that these belong to a variance
    that the restricted fit estimates again, and `is_robust` that they belong to a sandwich.
    """

    df_resid: float | None
    mean: float = 1.0
    spread: float = 0.0
    is_reestimated: bool = False
    is_robust: bool = False

    def of_ratio(self, chi2: float) -> float:
        """The rescaled likelihood ratio.

        A variance that is estimated again takes up some of the misfit. In a normal model, the ratio is then
        n log(1 + F / df_resid) and the design effect is n / df_resid, and this solves for F.
        """
        if self.is_reestimated and self.df_resid is not None:
            with np.errstate(over="ignore"):
                return float(self.df_resid * np.expm1(chi2 / self.mean / self.df_resid))
        return chi2 / self.mean

    def of_score(self, chi2: float) -> float:
        """The rescaled score statistic. As in `of_ratio`, a normal model's is n F / (df_resid + F)."""
        chi2 /= self.mean
        if self.is_reestimated and self.df_resid is not None:
            return float(chi2 / np.maximum(1 - chi2 / self.df_resid, LEAST_RESIDUAL_SHARE))
        return chi2

    def ratio_at(self, rescaled: float) -> float:
        """The likelihood ratio that `of_ratio` turns into this value."""
        if self.is_reestimated and self.df_resid is not None:
            return float(self.mean * self.df_resid * np.log1p(rescaled / self.df_resid))
        return rescaled * self.mean

    def referred(self, chi2: float, df: float) -> tuple[float, float]:
        """A rescaled statistic as chi-square or F, and its p-value with the second-order correction."""
        if not df:
            return np.nan, np.nan
        effective = df / (1 + self.spread)
        denominator = self.df_resid
        if self.is_robust and denominator is not None:
            # A sandwich estimates each design effect anew, so their mean has more df (Thomas and Rao 1987).
            denominator *= effective
        p = chi_square_tail(chi2 / (1 + self.spread), effective, denominator)
        return float(chi2 if self.df_resid is None else chi2 / df), float(p)


def is_rescaled(estimate: FittedModel) -> bool:
    """Whether the fit's covariance is other than its scale times the inverse of its information."""
    if estimate.is_robust or estimate.smoothness_covariance is not None:
        return True
    if estimate.estimator is estimate.requested:
        return False
    own = estimate.scale * estimate.bread.diagonal()
    return not np.allclose(estimate.joint_covariance.diagonal(), own, rtol=SAME_VARIANCE, atol=0, equal_nan=True)


def with_model_errors(estimate: FittedModel) -> FittedModel:
    """The same fit with the covariance that its likelihood implies. No correction of the errors is computed for it."""
    known = {name: value for name, value in estimate.known.items() if name != "joint_covariance"}
    own = ModelBased("the information")
    return replace(estimate, requested=own, smoothness_covariance=None, known=known | {"uncertainty": Uncertainty(own)})


def ignoring(estimate: FittedModel, null: Hypothesis, later: Hypothesis) -> Hypothesis:
    """The part of `null` that concerns the model without the `later` terms, to first order.

    Dropping terms moves the others as the likelihood's covariance says. A difference of two robust Wald statistics
    would move them as the sandwich says, and so test something else.
    """
    size = len(estimate.trained.optimum.free)
    own = estimate.bread[:size, :size]
    slopes, held = (estimate.likelihood.subspace.from_user(each.contrast_matrix) for each in (null, later))
    shares = slopes @ own @ held.T @ linear.generalized_inverse(held @ own @ held.T)
    deviations = np.sqrt(np.einsum("qf,qf->q", slopes @ own, slopes))
    deviations[deviations == 0] = 1.0
    left = (slopes - shares @ held) / deviations[:, None]
    kept = np.linalg.eigh(left @ own @ left.T)[1][:, later.df :].T / deviations
    return Hypothesis(kept @ (null.contrast_matrix - shares @ later.contrast_matrix), np.zeros(len(kept)))


def likelihood_df(estimate: FittedModel) -> float | None:
    """The denominator's degrees of freedom in a test that trusts the likelihood: those of any estimated scale."""
    return estimate.df_scale if estimate.scale_is_estimated else None


def rescaling(estimate: FittedModel, contrast_matrix: Array, within: Array | None = None) -> Rescaling:
    """The rescaling for a hypothesis on these functions (q, P), tested in the model where those `within` are held.

    Its mean is NaN if the hypothesis uses a coefficient that has no standard error.
    """
    df_resid = denominator_df(estimate, contrast_matrix, within)
    if df_resid is not None and np.isnan(df_resid):
        return Rescaling(df_resid, np.nan)
    if not is_rescaled(estimate):
        return Rescaling(df_resid)
    effects = _design_effects(estimate, contrast_matrix, within)
    # An infinite estimate has no variance to compare.
    if (lacking := len(contrast_matrix) - (0 if within is None else len(within)) - len(effects)) > 0:
        effects = np.append(effects, np.full(lacking, typical_design_effect(estimate)))
    if not len(effects):
        return Rescaling(df_resid)
    mean = float(effects.mean())
    if not mean > NO_VARIANCE * typical_design_effect(estimate):
        return Rescaling(df_resid, np.nan)
    is_reestimated = not (estimate.is_robust or estimate.scale_is_estimated)
    return Rescaling(df_resid, mean, float(effects.var()) / mean**2, is_reestimated, estimate.is_robust)


def deviation_rescaling(estimate: FittedModel, column: int) -> Rescaling:
    """The rescaling for the standard deviation of a random effect. Only a sandwich gives it one."""
    if not estimate.is_robust:
        return Rescaling(likelihood_df(estimate))
    robust, own = (fit.random_table(0.95)["std_error"].iloc[column] for fit in (estimate, with_model_errors(estimate)))
    # A standard deviation of zero has no error of either kind.
    return Rescaling(estimate.df.usual, float(robust / own) ** 2 if robust > 0 and own > 0 else 1.0)


def typical_design_effect(estimate: FittedModel) -> float:
    """The mean design effect of all the coefficients that have a standard error."""
    shown = estimate.shown
    effects = _design_effects(estimate, picking(estimate, shown[np.isfinite(estimate.errors[shown])]), None)
    return float(effects.mean()) if len(effects) else 1.0


@np.errstate(all="ignore")
def _design_effects(estimate: FittedModel, contrast_matrix: Array, within: Array | None) -> Array:
    """The eigenvalues of the fit's covariance against the likelihood's, in the finite directions of a hypothesis."""
    size = len(estimate.free)
    own = estimate.scale * estimate.bread[:size, :size]
    if not (np.isfinite(own).all() and np.isfinite(estimate.covariance).all()):
        return np.full(len(contrast_matrix), np.nan)
    directions = _whitened(_finite_slopes(estimate, contrast_matrix), own)
    if within is not None:
        held = _whitened(_finite_slopes(estimate, within), own)
        overlap = directions @ own @ held.T
        directions = np.linalg.svd(overlap)[0][:, len(held) :].T @ directions
    return np.maximum(np.linalg.eigvalsh(directions @ estimate.covariance @ directions.T), 0.0)


def _finite_slopes(estimate: FittedModel, contrast_matrix: Array) -> Array:
    """The combinations of these functions that use no infinite estimate, as functions of the free coefficients."""
    is_undefined = ~np.isfinite(estimate.coefficients)
    is_undefined[estimate.aliased] = False
    used = contrast_matrix[:, is_undefined & contrast_matrix.any(axis=0)]
    if used.size:
        finite = linear.row_and_null_space((used / np.abs(used).max(axis=0)).T, RANK_TOLERANCE)[1]
        contrast_matrix = finite @ np.where(is_undefined, 0.0, contrast_matrix)
    return estimate.likelihood.subspace.from_user(contrast_matrix)


def _whitened(slopes: Array, covariance: Array) -> Array:
    """Combinations of these functions that are uncorrelated, with a variance of one. Any without variance are lost."""
    deviations = np.sqrt(np.einsum("qf,qf->q", slopes @ covariance, slopes))
    slopes = slopes[deviations > 0] / deviations[deviations > 0, None]
    values, vectors = np.linalg.eigh(slopes @ covariance @ slopes.T)
    kept = values > NO_VARIANCE
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T @ slopes)
