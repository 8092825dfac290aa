"""The `incidental` correction: binomial, negbin and Tweedie fits without the bias of absorbed effects."""

from dataclasses import dataclass, replace

import numpy as np

from countfit.design.rows import blas_held
from countfit.errors import ConvergenceError, DataError
from countfit.families.outcome import fractional, product
from countfit.latent.base import IncidentalBias
from countfit.latent.state import FitState
from countfit.model.corrections.threshold import matters
from countfit.model.covariance.base import ModelBased
from countfit.model.findings import examine
from countfit.model.fitted import FittedModel
from countfit.notes import Note
from countfit.numerics import linear
from countfit.numerics.types import Array

# A bias of this many standard errors lowers the coverage of a 95% interval by less than one point.
NOTICEABLE_BIAS = 0.25
# With this many left after the correction it covers under 90%. The fit is refused if that is also this share of the
# coefficients: in very large data, a bias can be many errors and yet too small to matter.
MOST_REMAINING_BIAS = 0.75
MOST_REMAINING_SHARE = 0.05


@np.errstate(all="ignore")
def incidental(estimate: FittedModel) -> FittedModel:
    """The fit at the maximum of the modified profile likelihood, if the bias of maximum likelihood matters."""
    if (bias := estimate.latent.incidental_bias(estimate)) is None:
        return estimate
    if not 0 < (scale := _variance_ratio(estimate, bias)) < np.inf:
        return estimate
    from countfit.latent.absorbed.notes import bias_note

    with blas_held(estimate.rows):
        if not (_biases_theta(estimate) or _biases_coefficients(estimate, bias, scale)):
            return estimate
        try:
            solution, findings = examine(estimate.trained.fitter.without_bias(scale))
        except ConvergenceError:
            # The modified likelihood may have no maximum, as where a dispersion tends to zero in only some rows.
            return replace(estimate, notes=(*estimate.notes, bias_note(estimate.family, bias.observations_per_level)))
    # Maximum likelihood may have put theta on a boundary that the corrected one is off.
    notes = tuple(note for note in estimate.notes if note.code != "boundary" or note in findings)
    corrected = estimate.moved_to(solution, notes)
    if estimate.family.extra and _is_poisson(estimate) and _is_poisson(corrected):
        return estimate  # Poisson estimates have no such bias.
    if _needs_t(corrected):
        corrected = replace(corrected, requested=_WithT(f"the {estimate.options.information} information"))
    return replace(corrected, adjustments=(*estimate.adjustments, _note(estimate, corrected, bias, scale)))


@dataclass(frozen=True)
class _WithT(ModelBased):
    """The model's own errors, with the degrees of freedom that the effects leave to theta."""

    def df(self, fit: FitState) -> float | None:
        return fit.df_left


def _needs_t(estimate: FittedModel) -> bool:
    """Whether the errors rest on a theta from so few degrees of freedom that the normal distribution won't do."""
    if not estimate.family.extra or estimate.requested.is_robust or estimate.has_scale or estimate.df_left <= 0:
        return False
    return bool(matters(np.ones(1), np.array([estimate.df_left]), None).all())


def _is_poisson(estimate: FittedModel) -> bool:
    """Whether a negbin fit has no overdispersion in any row."""
    return not estimate.fold(lambda block, eta: np.any(estimate.likelihood.divergence_rate(block)[1] <= 0), max)


def _variance_ratio(estimate: FittedModel, bias: IncidentalBias) -> float:
    """The responses' variance over the family's, to which the bias is proportional."""
    if estimate.family.support != "trials":
        return 1.0
    obs = bias.outcome
    is_fractional = fractional(product(obs.y, obs.trials)).any()
    if not is_fractional and (obs.precision is None or (obs.precision == 1).all()):
        return 1.0  # The mean of a single trial fixes its variance.
    if is_fractional or estimate.scale_is_estimated or estimate.options.is_robust:
        return (estimate.pearson_chi2 or 0.0) / estimate.df_left if estimate.df_left > 0 else np.nan
    return estimate.scale


def _biases_theta(estimate: FittedModel) -> bool:
    """Whether the effects take up a share of the variance that matters, and is noticeable beside theta's error.

    That share is the effects over the observations, and a variance has a relative error of sqrt(2 / observations).
    """
    if not estimate.family.extra:
        return False
    from countfit.latent.absorbed.notes import FEW_PER_LEVEL

    nobs = estimate.latent.varying_nobs(estimate)
    share = estimate.latent.finite_rank / nobs
    return bool(1 / FEW_PER_LEVEL < share < 1 and share > NOTICEABLE_BIAS * np.sqrt(2 / nobs))


def _biases_coefficients(estimate: FittedModel, bias: IncidentalBias, scale: float) -> bool:
    """Whether the first-order bias of some coefficient of the mean is noticeable."""
    optimum = estimate.optimum
    if not len(optimum.free) or (factor := linear.cholesky(optimum.information)) is None:
        return False
    gradient = bias.gradient(scale)
    biases = _mean_coefficients(estimate) @ linear.solve(factor, gradient)
    return bool((np.abs(biases) > NOTICEABLE_BIAS * _model_errors(estimate, scale)).any())


def _mean_coefficients(estimate: FittedModel) -> Array:
    """(q, F): the derivatives of the mean's finite coefficients in the free ones."""
    design = estimate.design
    chosen = np.eye(design.size)[design.spans[0]][np.isfinite(estimate.coefficients[design.spans[0]])]
    return estimate.likelihood.subspace.from_user(chosen)


def _model_errors(estimate: FittedModel, scale: float) -> Array:
    """(q,): the standard errors of those coefficients from the information, whatever errors the fit reports."""
    slopes = _mean_coefficients(estimate)
    covariance = linear.generalized_inverse(estimate.optimum.information)
    return np.asarray(np.sqrt(scale * np.einsum("qf,qf->q", slopes @ covariance, slopes)))


def _note(plain: FittedModel, corrected: FittedModel, bias: IncidentalBias, scale: float) -> Note:
    """The note on the correction, or an error where that isn't enough."""
    from countfit.latent.absorbed.notes import FEW_PER_LEVEL

    each = bias.observations_per_level
    cause = f"With {each:,.{1 if each < FEW_PER_LEVEL else 0}f} observations per absorbed level"
    biased = f"{', '.join(plain.family.extra)} and the coefficients are".removeprefix(" and ")
    sentences = [f"{cause}, maximum likelihood is biased, so {biased} those of the modified profile likelihood."]
    if corrected.requested is not plain.requested:
        name = plain.family.extra[0].capitalize()
        sentences.append(f"{name} rests on {corrected.df_left:,.0f} degrees of freedom, and so do tests and intervals.")
    if plain.family.support == "trials":
        share, in_errors = _remaining_bias(plain, corrected, each, scale)
        if in_errors > MOST_REMAINING_BIAS and share > MOST_REMAINING_SHARE:
            raise DataError(
                f"{cause}, the {plain.family.name} coefficients are biased by more than a correction can take out. "
                "Use a random effect, as in (1 | g), with the levels' means of the predictors as further terms; or "
                'family="gaussian" with cluster=, for differences in probability. correct=False gives the biased fit.'
            )
        if in_errors > MOST_REMAINING_BIAS:
            sentences.append(f"A bias of about {100 * share:.1g}% may remain, which the intervals don't allow for.")
    return Note("incidental", " ".join([*sentences, "correct=False gives the uncorrected ones."]))


def _remaining_bias(plain: FittedModel, corrected: FittedModel, each: float, scale: float) -> tuple[float, float]:
    """The rough size of the bias that is left: as a share of the coefficients, and at most in standard errors.

    The correction takes out the first term of a series, and the next is about its square. That is 1 / each^2 for weak
    predictors, and in simulations the square of the share that was taken out follows it for strong ones.
    """
    finite = np.isfinite(corrected.coefficients)
    after = corrected.coefficients[finite]
    before = plain.coefficients[finite]
    errors = _model_errors(corrected, scale)
    taken_out = np.linalg.norm((before - after) / errors) / np.linalg.norm(before / errors)
    share = max(float(taken_out), scale / each) ** 2
    return share, share * float(np.abs(after / errors).max(initial=0.0))
