"""The test of one hypothesis, and the analysis of deviance."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from countfit.errors import OptionError, listing, require_choice
from countfit.inference.calibration import simulated_p_value, surprise
from countfit.inference.design_effect import Rescaling, ignoring, with_model_errors
from countfit.inference.hypothesis import Hypothesis, estimable, picking
from countfit.inference.parsing import parse_hypothesis
from countfit.inference.result import Test, signed
from countfit.inference.smooths import anova_rows, named_smooths, smooth_test, smooths_in
from countfit.inference.statistics import Statistics, why_no_value
from countfit.inference.terms import ModelTerm, averaged_effects, model_terms
from countfit.model.fitted import FittedModel
from countfit.model.refits import restricted
from countfit.numerals import size_phrase
from countfit.numerics.reference import ALTERNATIVES
from countfit.progress import tracked
from countfit.warning import warn

TITLES = {"wald": "Wald test", "lr": "Likelihood-ratio test", "score": "Score test"}
TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}


def run_test(
    estimate: FittedModel,
    text: str | Sequence[str],
    method: str,
    alternative: str = "two-sided",
    bootstrap: int | None = None,
    seed: int | None = 0,
) -> Test:
    """The test of a hypothesis in words. With `bootstrap`, its p-value is from that many simulated samples."""
    require_choice("alternative", alternative, ALTERNATIVES)
    statistics = Statistics(estimate, method)
    if labels := named_smooths(estimate, text):
        return smooth_test(estimate, labels, str(text), "lr" if bootstrap else method, alternative)
    null, wording, terms = parse_hypothesis(estimate, text)
    if labels := smooths_in(estimate, terms):
        if null.contrast_matrix[:, ~estimate.design.in_smooths].any():
            raise OptionError("Test smooths apart from other terms, or fit the model without them and use cf.compare.")
        return smooth_test(estimate, labels, wording, "lr" if bootstrap else method, alternative)
    require_one_equation(null, wording, alternative)
    if bootstrap is not None and method != "lr":
        raise OptionError('bootstrap= calibrates the likelihood ratio, so it needs method="lr".')
    statistic, p, rescaled = _statistic(statistics, null, alternative)
    title = TITLES[method]
    if estimate.penalty and method == "lr":
        title = f"Penalized {title.lower()}"
    if np.isnan(statistic):
        notes = [why_no_value(estimate, method, null.contrast_matrix)]
    else:
        notes = [*_rescaling_notes(rescaled), *cautions(estimate, terms)]
    df_resid = None if np.isnan(rescaled.df_resid or 0) else rescaled.df_resid
    test = Test(f"{title} of {wording!r}", statistic, null.df, p, df_resid, alternative, " ".join(notes))
    if bootstrap is None:
        return test
    p, how = _simulated(estimate, null, alternative, test, bootstrap, seed)
    return replace(test, p_value=p, note=" ".join([f"The p-value is from a {how}.", *notes]))


def require_one_equation(null: Hypothesis, wording: str, alternative: str) -> None:
    """Refuse a one-sided test of several equations."""
    if alternative != "two-sided" and null.df > 1:
        raise OptionError(f"A one-sided test needs one equation, and {wording[:60]!r} has {null.df}.")


def anova(estimate: FittedModel, kind: int | str = 2, method: str | None = None) -> pd.DataFrame:
    """The analysis of deviance of type `kind`, with a row for each term."""
    if not isinstance(kind, int | str | np.integer) or kind not in TYPES:
        raise OptionError(f"type must be 1, 2 or 3, not {kind!r}.")
    if method is None:
        method = "wald" if estimate.options.is_robust else "lr"
    statistics = Statistics(estimate, method)
    terms = model_terms(estimate)
    rows: dict[str, tuple[float, float, float, float | None]] = {}
    untested: dict[str, list[str]] = {}
    comparisons = tracked(_comparisons(estimate, terms, TYPES[kind]), len(terms), "Testing terms")
    for (null, within), term in zip(comparisons, terms, strict=True):
        if term.term.smooth:
            rows |= anova_rows(estimate, term)
            continue
        df = null.df - (within.df if within else 0)
        if df and within and within.df and TYPES[kind] == 1 and method == "wald" and estimate.is_robust:
            null = ignoring(estimate, null, within)
            within = None
        chi2, rescaled = statistics.chi2(null, within) if df else (np.nan, Rescaling(estimate.df.usual))
        statistic, p = rescaled.referred(chi2, df)
        rows[term.label] = statistic, df, p, rescaled.df_resid
        if df and np.isnan(statistic):
            untested.setdefault(why_no_value(estimate, method, null.contrast_matrix), []).append(term.label)
    for reason, labels in untested.items():
        warn(f"There is no test of {listing(labels)}. {reason}")
    index = pd.Index(list(rows), dtype=str)
    table = pd.DataFrame([row[:3] for row in rows.values()], index, ["statistic", "df", "p_value"], float)
    table = table if estimate.design.smooths else table.astype({"df": int})
    df_resid = [row[3] for row in rows.values()]
    tested = [row[3] for row in rows.values() if row[1]] or [estimate.df.usual]
    if all(each is None or np.isnan(each) for each in tested):
        return table
    # In a table of F tests, a chi-square is its df times an F with an infinite denominator.
    table["statistic"] /= np.where([each is None for each in df_resid], table["df"], 1)
    return table.assign(df_resid=[np.inf if each is None else each for each in df_resid])


def _statistic(statistics: Statistics, null: Hypothesis, alternative: str) -> tuple[float, float, Rescaling]:
    """The statistic, its p-value, two-sided or one-sided, and its rescaling."""
    if alternative == "two-sided":
        chi2, rescaled = statistics.chi2(null)
        return *rescaled.referred(chi2, null.df), rescaled
    chi2, rescaled, sign = statistics.one_sided(null)
    return *signed(chi2, sign, rescaled.df_resid, alternative), rescaled


def _simulated(
    estimate: FittedModel, null: Hypothesis, alternative: str, test: Test, samples: int, seed: int | None
) -> tuple[float, str]:
    """The parametric bootstrap's p-value of a likelihood-ratio `test`, and the method in words.

    The samples have the family's variance, and so need no rescaling. Data with robust errors don't, and their
    rescaled test is ranked among the samples' by its p-value.
    """
    flip = -1 if alternative == "less" else 1

    def extremeness(fit: FittedModel) -> float:
        statistic, p, _ = _statistic(Statistics(with_model_errors(fit), "lr"), null, alternative)
        return surprise(p) if estimate.is_robust else flip * statistic

    return simulated_p_value(
        restricted(estimate, null.contrast_matrix, null.targets),
        estimate.family,
        lambda refit: extremeness(refit(estimate)),
        surprise(test.p_value) if estimate.is_robust else extremeness(estimate),
        samples,
        seed,
    )


def _rescaling_notes(rescaled: Rescaling) -> Iterator[str]:
    """A sentence on the design effect, if the statistic was rescaled by one."""
    if rescaled.mean != 1:
        order = ", with Rao and Scott's second-order p-value" if rescaled.spread else ""
        yield f"It is rescaled by a design effect of {size_phrase(rescaled.mean)}{order}."


def _comparisons(
    estimate: FittedModel, terms: list[ModelTerm], kind: int
) -> Iterator[tuple[Hypothesis, Hypothesis | None]]:
    """The pair of hypotheses for each term: the model without it, and the model that it is tested within."""

    @cache
    def without(*dropped: ModelTerm) -> Hypothesis:
        return estimable(estimate, picking(estimate, [j for term in dropped for j in term.columns.tolist()]))

    for at, term in enumerate(terms):
        if kind == 3:
            yield estimable(estimate, averaged_effects(estimate, term)), None
        elif kind == 2:
            higher = [other for other in terms if other.contains(term)]
            yield without(term, *higher), without(*higher)
        else:
            later = [other for other in terms[at + 1 :] if other.predictors == term.predictors]
            yield without(term, *later), without(*later)


def cautions(estimate: FittedModel, tested: list[ModelTerm]) -> Iterator[str]:
    """A caution if a tested term is contained in an interaction that stays in the model."""
    labels = {term.label for term in tested}
    others = [other for other in model_terms(estimate) if other.label not in labels] if tested else []
    if higher := [repr(other.label) for other in others if any(map(other.contains, tested))]:
        yield (
            f"The model keeps {listing(higher)}, so this concerns only the reference level, or zero, of the other "
            "variables there. anova() tests the term overall."
        )
