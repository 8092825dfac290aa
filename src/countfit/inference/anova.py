"""The analysis of deviance, with a test of each term."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd

from countfit.errors import OptionError, listing
from countfit.inference.design_effect import Rescaling, ignoring
from countfit.inference.hypothesis import Hypothesis, estimable, picking
from countfit.inference.smooths import anova_rows
from countfit.inference.statistics import Statistics, why_no_value
from countfit.inference.terms import ModelTerm, averaged_effects, model_terms
from countfit.model.fitted import FittedModel
from countfit.progress import tracked
from countfit.warning import warn

TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}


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
