"""The test of one hypothesis, and the analysis of deviance."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from countfit.errors import OptionError, listing, require_choice
from countfit.inference.calibration import simulated_p_value
from countfit.inference.hypothesis import Hypothesis, estimable, picking
from countfit.inference.parsing import parse_hypothesis
from countfit.inference.result import Test, referred, signed
from countfit.inference.statistics import METHODS, Statistics, why_no_value
from countfit.inference.terms import ModelTerm, averaged_effects, model_terms
from countfit.model.fitted import FittedModel
from countfit.numerics.reference import ALTERNATIVES
from countfit.progress import tracked
from countfit.warning import warn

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
    null, wording, terms = parse_hypothesis(estimate, text)
    if alternative != "two-sided" and null.df > 1:
        raise OptionError(f"A one-sided test needs one equation, and {wording[:60]!r} has {null.df}.")
    if bootstrap is not None and method != "lr":
        raise OptionError('bootstrap= calibrates the likelihood ratio, so it needs method="lr".')
    statistic, p = _statistic(statistics, null, alternative)
    title = METHODS[method]
    if estimate.options.penalty and method == "lr":
        title = f"Penalized {title.lower()}"
    notes = [why_no_value(estimate, method)] if np.isnan(statistic) else list(_cautions(estimate, terms))
    test = Test(f"{title} of {wording!r}", statistic, null.df, p, estimate.df.least, alternative, " ".join(notes))
    if bootstrap is None:
        return test
    flip = -1 if alternative == "less" else 1
    p, how = simulated_p_value(
        estimate.restricted(null.contrast_matrix, null.targets),
        estimate.family,
        lambda refit: flip * _statistic(Statistics(refit(estimate), method), null, alternative)[0],
        flip * statistic,
        bootstrap,
        seed,
    )
    return replace(test, p_value=p, note=" ".join([f"The p-value is from a {how}.", *notes]))


def anova(estimate: FittedModel, kind: int | str = 2, method: str | None = None) -> pd.DataFrame:
    """The analysis of deviance of type `kind`, with a row for each term."""
    if not isinstance(kind, int | str | np.integer) or kind not in TYPES:
        raise OptionError(f"type must be 1, 2 or 3, not {kind!r}.")
    statistics = Statistics(estimate, ("wald" if estimate.is_robust else "lr") if method is None else method)
    terms = model_terms(estimate)
    rows = []
    for null, within in tracked(_comparisons(estimate, terms, TYPES[kind]), len(terms), "Testing terms"):
        df = null.df - (within.df if within else 0)
        statistic, p = referred(statistics.chi2(null, within) if df else np.nan, df, estimate.df.least)
        rows.append((statistic, df, p))
    table = pd.DataFrame(
        rows, pd.Index([term.label for term in terms], dtype=str), ["statistic", "df", "p_value"], float
    )
    table = table.astype({"df": int})
    if len(blank := table.index[table["statistic"].isna() & (table["df"] > 0)]):
        message = f"There is no test of {listing(blank)}. {why_no_value(estimate, statistics.method)}"
        warn(message)
    return table if estimate.df.least is None else table.assign(df_resid=estimate.df.least)


def _statistic(statistics: Statistics, null: Hypothesis, alternative: str) -> tuple[float, float]:
    """The statistic and its p-value, two-sided or one-sided."""
    if alternative == "two-sided":
        return referred(statistics.chi2(null), null.df, statistics.estimate.df.least)
    return signed(*statistics.one_sided(null), statistics.estimate.df.least, alternative)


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


def _cautions(estimate: FittedModel, tested: list[ModelTerm]) -> Iterator[str]:
    """A caution if a tested term is contained in an interaction that stays in the model."""
    labels = {term.label for term in tested}
    others = [other for other in model_terms(estimate) if other.label not in labels] if tested else []
    if higher := [repr(other.label) for other in others if any(map(other.contains, tested))]:
        yield (
            f"The model keeps {listing(higher)}, so this concerns only the reference level, or zero, of the other "
            "variables there. anova() tests the term overall."
        )
