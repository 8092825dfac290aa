"""What is wrong with a candidate. A fault counts if it is both beyond chance and large enough to matter."""

import numpy as np
from scipy import special

from countfit.checking.frequencies import frequency_test
from countfit.checking.quantile import quantile_residuals
from countfit.checking.reference import Reference
from countfit.checking.simulation import is_biased
from countfit.checking.terms import PEARSON, ZEROS, counts_of, totals
from countfit.checking.unweighted import unweighted
from countfit.checking.weighted_counts import as_weighted_counts, dispersion_per_weight
from countfit.checking.zeros import zero_ratio, zeros_phrase
from countfit.model.fitted import FittedModel
from countfit.model.overdispersion import dispersion_ratio
from countfit.numerals import UpperBound, p_phrase, size_phrase

# Stricter than 5%, since a true model has up to five such tests to pass.
LEVEL = 0.01
# The departures that are let pass: in X2/df, in the share of zeros expected, and in the share of rows misplaced.
DISPERSION = 0.1
ZERO_SHARE = 0.05
MISPLACED = 0.03
# So many rows show the shape of a continuous distribution.
SHAPE_ROWS = 20_000


def faults(estimate: FittedModel, is_outclassed: bool = False) -> dict[str, str]:
    """The fit's faults by check, each a clause to follow the model's name.

    Refits with latent effects or smooths are slow, so a few come first. Only a fault that those show is confirmed by
    a full simulation, and not in a model that `is_outclassed`, where it decides nothing.
    """
    references = [Reference(level=LEVEL)]
    if estimate.has_latent_effects or estimate.design.smooths:
        references = [Reference("moments"), *([] if is_outclassed else references)]
    found = {}
    for name in applicable(estimate):
        plain = as_weighted_counts(unweighted(estimate))
        if name in ("dispersion", "zeros"):
            for reference in references:
                if not (fault := (_dispersion if name == "dispersion" else _zeros)(reference, plain)):
                    break
        else:
            fault = _frequencies(plain) if name == "frequencies" else _shape(plain)
        if fault:
            found[name] = fault
    return found


def applicable(estimate: FittedModel) -> list[str]:
    """The names of the checks that have a meaning for this fit."""
    family = estimate.family
    if family.support == "semicontinuous" and not estimate.has_scale and estimate.df_resid > 0:
        return ["shape"]
    if family.support not in ("counts", "trials") or estimate.scale_is_estimated or estimate.df_resid <= 0:
        return []
    counts = counts_of(as_weighted_counts(estimate))
    # Neither all zeros nor single trials have a variance to check.
    if is_biased(estimate) or counts.largest <= (1 if family.support == "trials" else 0):
        return []
    if family.support != "counts" or counts.has_fractions:
        return ["dispersion"]
    checks = ["dispersion"]
    if not (family.has_zero_part or family.smallest_count):
        checks.append("zeros")
    # Effects fitted to groups of a few rows follow those rows, and so distort the frequencies expected.
    if not estimate.has_latent_effects and "weights" not in estimate.design.spec.inputs:
        checks.append("frequencies")
    return checks


def dispersion_phrase(estimate: FittedModel) -> str:
    """The X2/df that the check of dispersion judges, in words."""
    ratio = dispersion_per_weight(as_weighted_counts(estimate))
    unit = "" if np.isclose(ratio, dispersion_ratio(estimate)) else " for each unit of weight"
    return f"X2/df is {size_phrase(ratio)}{unit}"


def _rejects(p: float, level: float) -> bool:
    """Whether a p-value rejects the model. A simulated one that is only an upper bound always does.

    One failed refit lifts the least simulated p-value above half of `LEVEL`, and must not let every model pass.
    """
    return p <= level or isinstance(p, UpperBound)


def _dispersion(reference: Reference, estimate: FittedModel) -> str:
    """What is wrong with the variance, or "" if nothing is."""
    if abs((ratio := dispersion_per_weight(estimate)) - 1) <= DISPERSION:
        return ""
    # An `ar1` follows single rows, and leaves them small residuals where the series is smoother than it expects.
    if ratio < 1 and estimate.design.spec.series_terms:
        return ""
    tails = reference.tails(estimate, PEARSON)
    evidence = dispersion_phrase(estimate)
    if _rejects(tails.upper, LEVEL) and ratio > 1:
        return f"leaves the response overdispersed ({evidence}, {p_phrase(tails.upper)})"
    if _rejects(tails.lower, LEVEL / 2) and ratio < 1:
        return f"leaves the response under-dispersed ({evidence}, {p_phrase(tails.lower)})"
    return ""


def _zeros(reference: Reference, estimate: FittedModel) -> str:
    """What is wrong with the number of zeros expected, or "" if nothing is."""
    found = totals(estimate)
    if abs(zero_ratio(found) - 1) <= ZERO_SHARE or abs(found.zeros - found.expected_zeros) < 0.5:
        return ""
    tails = reference.tails(estimate, ZEROS)
    p = min(tails.upper, tails.lower)
    if not _rejects(p, LEVEL / 2):
        return ""
    return f"expects too {'few' if tails.upper < tails.lower else 'many'} zeros ({zeros_phrase(found)}, {p_phrase(p)})"


def _frequencies(estimate: FittedModel) -> str:
    """What is wrong with the frequencies of the counts, or "" if nothing is."""
    test = frequency_test(estimate)
    if test.p_value > LEVEL or test.misplaced <= MISPLACED:
        return ""
    return f"misses the frequencies of the counts ({test.worst}, {p_phrase(test.p_value)})"


def _shape(estimate: FittedModel) -> str:
    """What is wrong with the distribution of the quantile residuals, by Kolmogorov's test, or "" if nothing is.

    Estimated parameters make the test cautious.
    """
    rng = np.random.default_rng(0)
    drawn = estimate.with_drawn_effects(rng)
    block = estimate.rows.sample(SHAPE_ROWS).whole_block()
    eta = drawn.likelihood.predictors(block, estimate.free)
    residuals = quantile_residuals(estimate.family, block.outcome, eta, rng.random(len(block)))
    shares = np.sort(special.ndtr(residuals))
    distance = float(np.abs(shares - (np.arange(len(shares)) + 0.5) / len(shares)).max())
    p = float(special.kolmogorov(distance * np.sqrt(len(shares))))
    if not (p <= LEVEL and distance > MISPLACED):
        return ""
    return f"misses the shape of the amounts ({distance:.0%} of the rows are misplaced, {p_phrase(p)})"
