"""Goodness of fit by the deviance and Pearson's X2 of the rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from countfit.checking.reference import Reference, chi_square_holds
from countfit.checking.terms import DEVIANCE, PEARSON, counts_of
from countfit.checking.verdict import ALPHA, Check
from countfit.errors import OptionError
from countfit.model.fitted import FittedModel
from countfit.numerals import p_phrase, size_phrase
from countfit.numerics.tails import NO_TEST, Tails, chi_square

COLLAPSE = 'To test the mean, collapse the rows with gof(by="column") or gof(by="fitted").'


def goodness_of_fit(estimate: FittedModel, reference: Reference) -> Check:
    """The tests of the rows' deviance and X2, with a verdict."""
    statistics = gof_statistics(estimate)
    if all(value is None for value in statistics.values()):
        raise OptionError(f"The {estimate.family.name} family defines neither a deviance nor a variance to test.")
    tails = gof_tails(estimate, reference)
    is_forced = _is_forced(estimate, reference)
    if obstacle := _obstacle(estimate):
        verdict = obstacle
        if is_forced:
            verdict += " The chi-square p-values that you asked for mean nothing here."
    else:
        verdict = _verdict(estimate, tails, is_forced)
    return gof_check(statistics, estimate.df_resid, tails, verdict)


def gof_statistics(estimate: FittedModel) -> dict[str, float | None]:
    return {"deviance": estimate.deviance, "pearson": estimate.pearson_chi2}


def gof_tails(estimate: FittedModel, reference: Reference, factor: float = 1.0) -> dict[str, Tails]:
    """The tail probabilities of each of the `gof_statistics`, once it is multiplied by `factor`."""
    statistics = gof_statistics(estimate)
    if _obstacle(estimate) and not _is_forced(estimate, reference):
        return dict.fromkeys(statistics, NO_TEST)
    return {name: _tails(estimate, reference, name, value, factor) for name, value in statistics.items()}


def gof_check(
    statistics: Mapping[str, float | None],
    df: float,
    tails: Mapping[str, Tails],
    verdict: str,
    table: pd.DataFrame | None = None,
) -> Check:
    """The table of a goodness-of-fit test, with a row for each statistic."""
    rows = {
        name: (np.nan if value is None else value, df, tails[name].upper, tails[name].method)
        for name, value in statistics.items()
    }
    return Check.of_tests(rows, ["statistic", "df", "p_value", "method"], verdict, table)


def least_p(tails: Mapping[str, Tails]) -> tuple[float, str]:
    """The smaller p-value, and both in words."""
    found = {name: each.upper for name, each in tails.items() if not np.isnan(each.upper)}
    words = ", ".join(f"{name.replace('pearson', 'Pearson')} {p_phrase(p)}" for name, p in found.items())
    return min(found.values(), default=np.nan), words


def _is_forced(estimate: FittedModel, reference: Reference) -> bool:
    """Whether the user asked for chi-square, and there is one to give."""
    return reference.method == "chi2" and estimate.df_resid > 0 and not estimate.scale_is_estimated


def _obstacle(estimate: FittedModel) -> str:
    """Why the rows' own statistics can't test this model, if they can't."""
    if estimate.df_resid <= 0:
        return "No test: the model has as many coefficients as rows, and fits them exactly."
    if estimate.scale_is_estimated or estimate.family.has_scale_parameter:
        return f"No test: the scale is estimated from these same statistics, so they always agree with it. {COLLAPSE}"
    if estimate.family.is_continuous:
        is_free = estimate.family.support == "semicontinuous" and estimate.family.extra
        return f"No test: the variance is estimated from these same rows. See plot.qq(). {COLLAPSE}" if is_free else ""
    if estimate.family.categories or counts_of(estimate).largest <= 1:
        kind = "one response in each row" if estimate.family.categories else "responses of only 0 and 1"
        return f"No test: with {kind}, these statistics say nothing about the fit. {COLLAPSE}"
    return ""


def _tails(estimate: FittedModel, reference: Reference, name: str, value: float | None, factor: float) -> Tails:
    """The tail probabilities of one statistic, by the reference that was asked for or that suits the fit."""
    if value is None:
        return NO_TEST
    by_chi_square = chi_square(factor * value / estimate.scale, estimate.df_resid)
    if reference.method == "chi2":
        return by_chi_square
    if _has_distribution(estimate):
        return reference.tails(estimate, DEVIANCE if name == "deviance" else PEARSON, factor)
    if reference.method != "auto":
        raise OptionError("A given scale or a fractional response has no distribution to simulate. Leave out method=.")
    # A mean and a variance fix the mean of X2, but not that of the deviance.
    if name == "deviance" and not _is_nearly_normal(estimate):
        return NO_TEST
    return by_chi_square


def _has_distribution(estimate: FittedModel) -> bool:
    return estimate.scale == 1 and not estimate.family.is_continuous and not counts_of(estimate).has_fractions


def _is_nearly_normal(estimate: FittedModel) -> bool:
    """Whether the rows are so nearly normal that chi-square is a good reference."""
    if estimate.family.is_continuous:
        return estimate.family.mean_range[0] < 0
    return chi_square_holds(estimate, estimate.scale)


def _verdict(estimate: FittedModel, tails: Mapping[str, Tails], is_forced: bool) -> str:
    """The verdict on the fit in words."""
    p, words = least_p(tails)
    if np.isnan(p):
        return f"No test: the family has no variance, and its deviance no known reference. {COLLAPSE}"
    ratio = size_phrase((estimate.pearson_chi2 or 0.0) / estimate.df_left / estimate.scale)
    if p <= ALPHA:
        verdict = (
            f"The model doesn't fit ({words}; X2/df is {ratio}): a term is missing, or the response varies more "
            "than the family allows."
        )
    elif tails["pearson"].lower <= ALPHA / 2:
        verdict = f"The rows lie closer to the fit than the family expects (X2/df is {ratio}): see overdispersion()."
    else:
        verdict = f"No evidence of lack of fit ({words})."
    if "chi2" in (tails["pearson"].method, tails["deviance"].method) and not _is_nearly_normal(estimate):
        remedy = ": leave out method= for a calibrated test" if is_forced and _has_distribution(estimate) else ""
        return f"{verdict} Chi-square is only a rough reference for this fit{remedy}."
    if estimate.family.extra and p > ALPHA:
        return f"{verdict} The estimated dispersion absorbs most lack of fit, so check the quantile residuals too."
    return verdict
