"""Tests of whether the counts vary more, or less, than the family allows."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from countfit.checking.dispersion_advice import (
    about,
    allows_for_dispersion,
    impossible_counts,
    remedy_for,
    wider_form,
)
from countfit.checking.reference import Reference, require_variation
from countfit.checking.terms import PEARSON, counts_of
from countfit.checking.verdict import ALPHA, SECONDARY_ALPHA, Check
from countfit.design.rows import Block
from countfit.errors import ConvergenceError, DataError, OptionError
from countfit.families import Eta, negbin_form
from countfit.families.totals import as_totals, is_poisson, total
from countfit.formula.functions import has_ranges
from countfit.model.extra_spread import spread_of
from countfit.model.fitted import FittedModel
from countfit.model.fitting import fit_model
from countfit.model.options import Options
from countfit.model.overdispersion import NOTICEABLE, dispersion_ratio
from countfit.model.refits import comparable_with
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
        return impossible_counts(estimate)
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
        wider = "quasipoisson" if is_poisson(family) and not lr_p <= ALPHA else wider_form(family)
        remedy = remedy_for(estimate, wider)
        return f"{found}: the standard errors should be {about(estimate)} {factor} times as large. Use {remedy}."
    if tails.lower <= ALPHA / 2:
        found = f"Under-dispersed ({evidence}, {p_phrase(tails.lower)})"
        if allows_for_dispersion(estimate):
            return f"{found}, which this fit's standard errors allow for."
        other = "genpoisson" if estimate.design.spec.random else "quasipoisson"
        has_remedy = is_poisson(family) and not estimate.options.absorbed
        remedy = f' Try family="compoisson" or "{other}".' if has_remedy else ""
        return f"{found}: the standard errors could be about {factor} times as large.{remedy}"
    if lr_p <= SECONDARY_ALPHA:
        return (
            f"X2 shows no overdispersion ({evidence}, {p_phrase(tails.upper)}), but {negbin_form(family)} fits "
            f"better ({p_phrase(lr_p)}): the larger counts vary too much."
        )
    beyond = " beyond what the family models" if family.extra else ""
    tested = "overdispersion" if np.isnan(tails.lower) else "over- or under-dispersion"
    return f"No evidence of {tested}{beyond} ({evidence}, {p_phrase(tails.upper)})."
