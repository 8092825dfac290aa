"""Tests of whether there are more zeros, or fewer, than the model expects."""

import numpy as np

from countfit.checking.reference import Reference, require_variation
from countfit.checking.terms import ZEROS, StatisticTotals, counts_of, totals
from countfit.checking.tolerances import TINY
from countfit.checking.verdict import ALPHA, Check
from countfit.checking.weighted_counts import as_weighted_counts
from countfit.design.rows import Block
from countfit.design.sums import sum_jet
from countfit.errors import OptionError
from countfit.families import Eta
from countfit.families.outcome import product
from countfit.families.totals import as_totals, is_poisson, total
from countfit.model.distribution import require_distribution
from countfit.model.fitted import FittedModel
from countfit.numerals import p_phrase, size_phrase
from countfit.numerics.tails import NO_TEST, Tails, chi_square
from countfit.numerics.types import Array

# The cap on log(1 / P(0)), so that the score's square doesn't overflow.
LARGEST_LOG_ODDS = 300.0
# The score test needs a variance above the first, of which more than the second share is left by the estimates.
LEAST_VARIANCE = 1e-12
LEAST_SHARE_LEFT = 1e-9
# One zero at a large mean can make the score significant by chi-square. So it decides a verdict only from a statistic
# of about 100, which has this p-value, and which by Chebyshev's inequality a true model reaches at most 1% of the time.
SCORE_ALPHA = 1e-23


def zero_inflation(given: FittedModel, reference: Reference) -> Check:
    """The tests of the number of zeros that apply to this fit, with a verdict."""
    estimate = as_weighted_counts(given)
    _require_meaning(estimate)
    found = totals(estimate)
    rows = {}
    score_p = np.nan
    if estimate.family.has_zero_part:
        tails = NO_TEST
    else:
        if is_poisson(estimate.family) and not estimate.has_latent_effects:
            z = _score(estimate)
            effect = reference.design_effect(estimate, ZEROS).at(z)
            score_p = chi_square(z * z / effect, 1).upper
            rows["score"] = (z * z, score_p, np.nan, "chi2")
        tails = reference.tails(estimate, ZEROS)
    rows["simulated"] = (zero_ratio(found), *tails)
    with_zeros = {name: (*row, found.zeros, found.expected_zeros) for name, row in rows.items()}
    columns = ["statistic", "p_value", "p_under", "method", "observed", "expected"]
    return Check.of_tests(with_zeros, columns, _verdict(given, found, tails, score_p))


def zero_ratio(found: StatisticTotals) -> float:
    """The zeros observed over those expected."""
    return found.zeros / max(found.expected_zeros, TINY)


def zeros_phrase(found: StatisticTotals) -> str:
    return f"{found.zeros:,.10g} observed, {size_phrase(found.expected_zeros)} expected"


def _score(estimate: FittedModel) -> float:
    """The signed root of van den Broek's statistic, in the form that holds for any link, with or without an intercept.

    A row's score for the share of extra zeros is 1[y = 0] / P(0) - 1. Its covariance with any other score is
    that score's value at y = 0.
    """
    family = estimate.family
    subspace = estimate.likelihood.subspace

    def of_block(block: Block, eta: Eta) -> tuple[Array, Array | None]:
        obs = as_totals(family, block.outcome)
        at_zero = obs.with_y(0.0)
        odds = np.expm1(np.minimum(-family.loglik(at_zero, eta), LARGEST_LOG_ODDS))
        jet = family.derivatives(at_zero, eta, 1)
        covariance = sum_jet(jet, subspace.extend(block), subspace.slot_spans, product(obs.weight, obs.freq), 1)[1]
        return total(np.array([np.where(obs.y == 0, odds, -1.0), odds]), obs), covariance

    (score, variance), by_slot = estimate.fold(of_block)
    covariance = subspace.gather(np.asarray(by_slot))
    left = variance - covariance @ estimate.leverage.inverse @ covariance
    return float(score / np.sqrt(left)) if left > LEAST_SHARE_LEFT * variance and variance > LEAST_VARIANCE else np.nan


def _require_meaning(estimate: FittedModel) -> None:
    """Raise unless the response is a whole count that can be zero."""
    family = estimate.family
    require_variation(estimate)
    require_distribution(estimate, "a test of the zeros")
    if family.support not in ("counts", "trials") or (family.support != "counts" and counts_of(estimate).largest <= 1):
        raise OptionError(f"Zero inflation concerns counts, which this {family.name} fit lacks. Use gof(by=...).")
    if family.smallest_count:
        raise OptionError(f"In the {family.name} family a zero can't occur. With zeros, fit a hurdle family.")
    if counts_of(estimate).has_fractions:
        raise OptionError(
            "A test of the zeros needs whole counts, and the response (times any weight) has fractions. "
            "Give a rate as its count with exposure=, and repeated rows with freq=."
        )


def _verdict(estimate: FittedModel, found: StatisticTotals, tails: Tails, score_p: float) -> str:
    """The verdict on the zeros in words, with a remedy."""
    counts = zeros_phrase(found)
    if tails is NO_TEST:
        return (
            f"No test: the zero part is fitted to the zeros ({counts}). To see whether it is needed, "
            "use cf.compare with the model without it."
        )
    if tails.upper <= ALPHA:
        remedy = ""
        if estimate.design.spec.absorbed:
            remedy = " Zero-inflated families take random effects, but not absorb=; cluster= allows for the zeros."
        elif is_poisson(estimate.family):
            remedy = ' Overdispersion can do that too: try family="negbin" as well as "zip".'
        elif estimate.family.support == "counts":
            remedy = ' Try family="zinb" or "hurdle_negbin".'
        return f"More zeros than the model expects ({counts}; {p_phrase(tails.upper)}).{remedy}"
    if tails.lower <= ALPHA / 2:
        remedy = "a hurdle family" if found.zeros else "a truncated family, if a zero can't be recorded"
        return f"Fewer zeros than the model expects ({counts}; {p_phrase(tails.lower)}). Try {remedy}."
    if score_p <= SCORE_ALPHA:
        return (
            f"The number of zeros is as expected ({counts}; {p_phrase(tails.upper)}), but not where the means are "
            f"large (score {p_phrase(score_p)}). Look at those rows."
        )
    outcome = "No more zeros than the model expects" if np.isnan(tails.lower) else "The model accounts for the zeros"
    caveat = " The score's small p can come from a zero or two at large means." if score_p <= ALPHA else ""
    return f"{outcome} ({counts}; {p_phrase(tails.upper)}).{caveat}"
