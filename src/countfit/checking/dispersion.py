"""Tests of whether the counts vary more, or less, than the family allows."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from countfit.checking.reference import Reference, require_variation
from countfit.checking.terms import PEARSON, counts_of
from countfit.checking.verdict import ALPHA, SECONDARY_ALPHA, Check
from countfit.design.rows import Block
from countfit.errors import ConvergenceError, DataError, OptionError
from countfit.families import Eta, Family, negbin_form
from countfit.families.outcome import product
from countfit.families.residuals import pearson_residuals
from countfit.families.totals import as_totals, is_poisson, total
from countfit.formula.functions import has_ranges
from countfit.model.extra_spread import spread_of
from countfit.model.fitted import FittedModel
from countfit.model.fitting import fit_model
from countfit.model.options import Options
from countfit.model.overdispersion import NOTICEABLE, dispersion_ratio, poisson_overdispersion, range_overdispersion
from countfit.model.refits import comparable_with
from countfit.model.remembered import remembered
from countfit.notes import Note
from countfit.numerals import p_phrase, size_phrase
from countfit.numerics.reference import chi_square_tail, upper_tail
from countfit.numerics.tails import Tails
from countfit.numerics.types import Array

# A likelihood ratio below this, plus this share of the log-likelihood, is rounding: alpha is at its boundary of zero.
ZERO_RATIO = 1e-7
LOGLIK_ROUNDING = 1e-13


def overdispersion(estimate: FittedModel, reference: Reference) -> Check:
    """The tests of dispersion that apply to this fit, with a verdict."""
    _require_meaning(estimate)
    ratio = dispersion_ratio(estimate)
    tails = reference.tails(estimate, PEARSON)
    rows = {"pearson": (ratio, *tails)}
    design_effect = reference.design_effect(estimate, PEARSON)
    if negbin := negbin_form(estimate.family):
        statistic = _likelihood_ratio(estimate, negbin)
        # alpha = 0 is on the boundary, where half of all statistics are 0.
        p = float(chi_square_tail(statistic / design_effect.at(0.0), 1)) / 2
        rows["lr"] = (statistic, p, np.nan, "none" if np.isnan(statistic) else "chi2 / 2")
    if is_poisson(estimate.family) and not estimate.has_latent_effects:
        for name, z in zip(("score", "cameron_trivedi"), _moment_tests(estimate), strict=True):
            deflated = z / np.sqrt(design_effect.at(z))
            rows[name] = (z, upper_tail(deflated, None), upper_tail(-deflated, None), "normal")
    verdict = _verdict(estimate, ratio, tails, rows["lr"][1] if negbin else np.nan)
    return Check.of_tests(rows, ["statistic", "p_value", "p_under", "method"], verdict)


def allows_for_dispersion(estimate: FittedModel) -> bool:
    """Whether the standard errors already stand without the family's variance."""
    return estimate.options.scale is not None or estimate.scale_is_estimated or estimate.is_robust


@remembered
def overdispersion_notes(estimate: FittedModel) -> list[Note]:
    """A note if the family has no dispersion of its own and the standard errors are too small.

    It takes at most one pass over the rows beyond X2's.
    """
    if estimate.family.has_ranges:
        return _range_notes(estimate)
    wider = _wider_form(estimate.family)
    if not wider or estimate.df_resid <= 0:
        return []
    if np.isinf(ratio := dispersion_ratio(estimate)):
        return [Note("overdispersion", _impossible_counts(estimate))]
    if not ratio > NOTICEABLE or allows_for_dispersion(estimate):
        return []
    if not is_poisson(estimate.family):
        message = (
            f"The counts are overdispersed (X2/df is {size_phrase(ratio)}), so the standard errors are too small. "
            f"Use {_remedy(estimate, wider)}; cf.analyze compares the choices."
        )
        return [Note("overdispersion", message)] if _is_plainly_overdispersed(estimate) else []
    if (p := poisson_overdispersion(estimate)) is None:
        return []
    remedy = 'family="negbin"' if estimate.design.spec.random else 'family="negbin" or "quasipoisson", or cov="HC3"'
    if estimate.has_note("noninteger"):
        remedy = (
            "the outermost grouping as cluster="
            if estimate.design.spec.random
            else 'family="quasipoisson" or cov="HC3"'
        )
    message = (
        f"The counts are overdispersed (X2/df is {size_phrase(ratio)}, {p_phrase(p)}), so the standard errors "
        f"are too small: they should be {_about(estimate)} {size_phrase(np.sqrt(ratio))} times as large. "
        f"Use {_clustering(estimate) or remedy}; cf.analyze compares the choices."
    )
    return [Note("overdispersion", message)]


def _range_notes(estimate: FittedModel) -> list[Note]:
    """The note on overdispersed ranges. It stands with robust errors too, since the estimates need the distribution."""
    if (p := range_overdispersion(estimate)) is None:
        return []
    message = (
        f"The counts are overdispersed ({p_phrase(p)}). With ranges, that biases the Poisson's estimates as well as "
        'its standard errors. Use family="negbin".'
    )
    return [Note("overdispersion", message)]


def _impossible_counts(estimate: FittedModel) -> str:
    """The sentences for an infinite X2, which shows a wrong mean that no other variance would mend."""
    found = "The fit gives no chance to some of the responses that occurred, so no estimate or error can be trusted."
    if estimate.design.spec.offsets["mean"] and estimate.family.link.multiplies:
        return f"{found} The offset is added to the log of the mean: if it is an amount, give it as exposure=."
    return f"{found} Look for an extreme value of a predictor or an offset."


def _is_plainly_overdispersed(estimate: FittedModel) -> bool:
    """Whether the squared Pearson residuals average over one, by their own spread. That errs towards no."""
    family = estimate.family

    def of_block(block: Block, eta: Eta) -> Array:
        obs = as_totals(family, block.outcome)
        excess = pearson_residuals(family, replace(obs, weight=None), eta) ** 2 - 1
        # Responses that are all or nothing say nothing of their dispersion.
        informative = (obs.y > 0) & (obs.y < 1) if family.support == "trials" else obs.y > 1
        return total(np.array([excess, product(excess * excess, obs.weight), 1.0 * informative]), obs)

    excess, squares, informative = estimate.fold(of_block)
    return bool(informative and upper_tail(excess / np.sqrt(squares), None) <= ALPHA)


def _wider_form(family: Family) -> str | None:
    """The name of the family that adds a dispersion to this one, if there is one."""
    return negbin_form(family) or ("quasibinomial" if family.support == "trials" else None)


def _remedy(estimate: FittedModel, other: str | None) -> str:
    """The options to suggest for an overdispersed fit. `other` is the family that would allow for it."""
    if estimate.design.spec.random:
        return f'family="{negbin}"' if (negbin := negbin_form(estimate.family)) else "a random effect for each row"
    usual = f'family="{other}" or cov="HC3"' if other else 'cov="HC3", or look for a missing term'
    return _clustering(estimate) or usual


def _clustering(estimate: FittedModel) -> str | None:
    """The remedy beside absorbed effects, which bias a negative binomial."""
    return next((f'cluster="{name}"' for name in estimate.options.absorbed), None)


def _about(estimate: FittedModel) -> str:
    """The word before the factor by which standard errors are too small.

    It is "up to" beside random effects, which already take up the extra variance between groups.
    """
    return "up to" if estimate.design.spec.random else "about"


def _moment_tests(estimate: FittedModel) -> tuple[float, float]:
    """Dean's score, and the t of Cameron and Trivedi's regression of ((y - mu)^2 - y) / mu on mu."""
    family = estimate.family

    def of_block(block: Block, eta: Eta) -> Array:
        obs = as_totals(family, block.outcome)
        mu = np.broadcast_to(family.mu(obs, eta), obs.y.shape)
        excess = (obs.y - mu) ** 2 - obs.y
        return total(np.array([excess, mu * mu, np.where(mu > 0, excess / mu, 0.0) ** 2]), obs)

    cross, squares, response_squares = estimate.fold(of_block)
    with np.errstate(all="ignore"):
        residual_variance = np.maximum(response_squares - cross * cross / squares, 0.0) / (estimate.nobs - 1)
        return float(cross / np.sqrt(2 * squares)), float(cross / np.sqrt(squares * residual_variance))


def _likelihood_ratio(estimate: FittedModel, negbin: str) -> float:
    """The likelihood-ratio statistic against the negative binomial form of the family.

    It is NaN where that can't be fitted, as to fractions, or with few rows for each absorbed level.
    """
    options = for_likelihood(replace(estimate.options, penalty=None, scale=None))
    data = estimate.trained.data
    with suppress(ConvergenceError, DataError):
        null = estimate
        # The counts of a check may have been drawn within ranges, whose own likelihood is what is compared.
        if estimate.family.quasi or estimate.options.penalty or has_ranges(estimate.design.spec.response):
            null = fit_model(
                estimate.formula, data, replace(options, family="poisson") if null.family.quasi else options
            )
        wider = fit_model(estimate.formula, data, options.changed({"family": negbin, "correct": False}))
        null, wider = (comparable_with(each, [null, wider]) for each in (null, wider))
        is_biased = wider.has_note("incidental")
        if not is_biased and wider.loglik is not None and null.loglik is not None:
            statistic = 2 * (wider.loglik - null.loglik)
            return statistic if statistic > ZERO_RATIO + LOGLIK_ROUNDING * abs(null.loglik) else 0.0
    return np.nan


def for_likelihood(options: Options) -> Options:
    """The options for a refit of which only the maximum of the likelihood is wanted.

    It needs no corrections, unless it has a zero part, whose terms they may change.
    """
    return options if options.checked_family().has_zero_part else replace(options, correct=False)


def _require_meaning(estimate: FittedModel) -> None:
    """Raise unless the fit's response can be overdispersed."""
    family = estimate.family
    require_variation(estimate)
    if estimate.latent.working_variance:
        raise OptionError("A GEE estimates its scale, and its errors hold whatever the variance. See fit.scale.")
    if family.is_continuous:
        shown = "dispersion" if estimate.parameters else "scale"
        raise OptionError(
            f"The {family.name} family estimates its variance freely. See fit.{shown}, and the residuals."
        )
    if family.categories or (family.support == "trials" and counts_of(estimate).largest <= 1):
        raise OptionError(
            "A single categorical response can't be overdispersed, since its mean fixes its variance. "
            'Test the mean with gof(by="fitted").'
        )


def _verdict(estimate: FittedModel, ratio: float, tails: Tails, lr_p: float) -> str:
    """The verdict on the dispersion in words, with a remedy. `lr_p` is the p-value against the negative binomial."""
    if np.isinf(ratio):
        return _impossible_counts(estimate)
    family = estimate.family
    factor = size_phrase(np.sqrt(ratio))
    evidence = f"X2/df is {size_phrase(ratio)}"
    if tails.upper <= ALPHA:
        found = f"Overdispersed ({evidence}, {p_phrase(tails.upper)})"
        if allows_for_dispersion(estimate):
            verdict = f"{found}, which this fit's standard errors allow for."
            if estimate.is_robust and lr_p <= ALPHA:
                # A fit that names no family takes its probabilities and intervals from a negative binomial.
                ignoring = (
                    "likelihood and simulations" if spread_of(estimate) else "probabilities and prediction intervals"
                )
                verdict += f' Its {ignoring} don\'t: use family="{negbin_form(family)}".'
            return verdict
        if ratio < NOTICEABLE:
            return f"{found}, but too slightly to matter for the standard errors."
        # For a Poisson fit, the negative binomial may fit no better.
        remedy = _remedy(estimate, "quasipoisson" if is_poisson(family) and not lr_p <= ALPHA else _wider_form(family))
        return f"{found}: the standard errors should be {_about(estimate)} {factor} times as large. Use {remedy}."
    if tails.lower <= ALPHA / 2:
        found = f"Under-dispersed ({evidence}, {p_phrase(tails.lower)})"
        if allows_for_dispersion(estimate):
            return f"{found}, which this fit's standard errors allow for."
        other = "genpoisson" if estimate.design.spec.random else "quasipoisson"
        remedy = f' Try family="compoisson" or "{other}".' if is_poisson(family) and not _clustering(estimate) else ""
        return f"{found}: the standard errors could be about {factor} times as large.{remedy}"
    if lr_p <= SECONDARY_ALPHA:
        return (
            f"X2 shows no overdispersion ({evidence}, {p_phrase(tails.upper)}), but {negbin_form(family)} fits "
            f"better ({p_phrase(lr_p)}): the larger counts vary too much."
        )
    beyond = " beyond what the family models" if family.extra else ""
    tested = "overdispersion" if np.isnan(tails.lower) else "over- or under-dispersion"
    return f"No evidence of {tested}{beyond} ({evidence}, {p_phrase(tails.upper)})."
