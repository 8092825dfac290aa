"""The tests of many models: in batches where that settles them, and otherwise alone."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd

from countfit.choices import TestMethod
from countfit.errors import CountfitError, FormulaError, OptionError, listing, require_choice
from countfit.inference.coefficients import SAVED_LEVELS, profile_for_saving
from countfit.inference.parsing import parse_hypothesis
from countfit.inference.terms import model_terms
from countfit.inference.testing import cautions, require_one_equation, run_test
from countfit.model.fitted import FittedModel
from countfit.model.many.columns import table_columns
from countfit.model.many.fitting import FittedModels
from countfit.model.many.ratios import hypothesis_ratios
from countfit.model.many.results import Result
from countfit.numerics import linear
from countfit.numerics.reference import ALTERNATIVES, chi_square_tail, p_value
from countfit.numerics.types import Array
from countfit.progress import tracked

NUMBERS = ["statistic", "df", "df_resid", "p_value"]
AT_LIMIT = "An estimate is infinite, where Wald's test fails, so this is the likelihood-ratio test."


class Tests(NamedTuple):
    """The `NUMBERS` (4, models) of each model's test, with its `methods`, its `notes` and any `errors`."""

    numbers: Array
    methods: Array
    notes: Array
    errors: Array


def hypothesis_table(fitted: FittedModels, text: str | Sequence[str], method: str, alternative: str) -> pd.DataFrame:
    """A row for each model. One that can't be tested has the reason as its error, unless none can be."""
    require_choice("method", method, get_args(TestMethod))
    require_choice("alternative", alternative, ALTERNATIVES)
    if method != "wald":
        fitted.models.require_rows(f"method={method!r}")
    results = fitted.results
    tests = Tests(
        np.full((len(NUMBERS), len(results)), np.nan),
        np.full(len(results), method, dtype=object),
        np.full(len(results), "", dtype=object),
        np.array([result.error for result in results], dtype=object),
    )
    alike: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for model, result in enumerate(results):
        if result.covariance is not None and method != "score":
            alike[tuple(result.names)].append(model)
    fitted.verify_for(models[0] for models in alike.values())
    for models in alike.values():
        # Each model that can't take the hypothesis reports that for itself.
        with suppress(CountfitError):
            _test_together(fitted, np.array(models), text, method, alternative, tests)
    rest = [model for model in fitted.succeeded if np.isnan(tests.numbers[3, model])]
    fitted.verify_for(rest)
    mistakes = []
    for model in tracked(rest, len(rest), "Testing one by one"):
        try:
            _test_alone(fitted, model, text, method, alternative, tests)
        except CountfitError as error:
            tests.errors[model] = str(error)
            if isinstance(error, FormulaError | OptionError):
                mistakes.append(error.with_traceback(None))
    if mistakes and len(mistakes) == len(fitted.succeeded):
        raise mistakes[0]
    table = pd.DataFrame(tests.numbers.T, fitted.models.keys, NUMBERS)
    return table.assign(method=tests.methods.tolist(), note=tests.notes.tolist(), error=tests.errors.tolist())


def limits_for_saving(fitted: FittedModels) -> Callable[[int, FittedModel], None]:
    """`profile_for_saving` for a model and its whole fit, which takes from the batches what they can give."""
    tables = (
        [table_columns(fitted, level, "two-sided", "wald") for level in SAVED_LEVELS] if fitted.models.has_rows else []
    )

    def fill(model: int, estimate: FittedModel) -> None:
        limit = estimate.limit_correction
        if limit is not None and limit.is_profiled and fitted.results[model].is_stacked:
            rows = np.searchsorted(tables[0].owner, model) + np.searchsorted(estimate.shown, limit.positions)
            if not any(table.unfinished[rows].any() or np.isnan(table.values[2:, rows]).any() for table in tables):
                limit.tests = np.array([tables[0].values[2, rows], estimate.df.each[limit.positions]])
                for level, table in zip(SAVED_LEVELS, tables, strict=True):
                    limit.bounds[level, "two-sided"] = table.values[4:, rows]
        profile_for_saving(estimate)

    return fill


@np.errstate(all="ignore")
def _test_together(
    fitted: FittedModels, models: Array, text: str | Sequence[str], method: str, alternative: str, tests: Tests
) -> None:
    """Fill in the tests of models that have the same coefficients and their family's own errors."""
    example = fitted.without_rows(int(models[0]))
    null, wording, terms = parse_hypothesis(example, text)
    require_one_equation(null, wording, alternative)
    if len(example.aliased) or null.contrast_matrix[:, example.constants].any():
        return
    contrasts = null.contrast_matrix[:, example.shown]
    used = np.flatnonzero(contrasts.any(axis=0))
    results = [fitted.results[model] for model in models.tolist()]
    estimates = np.array([result.estimates for result in results])[:, used]
    gaps = estimates @ contrasts[:, used].T - null.targets
    is_limit = ~np.isfinite(estimates).all(axis=1)
    chi2 = np.full(len(models), np.nan)
    if method == "wald":
        covariances = np.array([result.covariance for result in results])[:, used[:, None], used]
        chi2[~is_limit] = _quadratic_forms(gaps[~is_limit], contrasts[:, used], covariances[~is_limit])
    by_ratio = np.array([result.is_stacked for result in results])
    if method == "wald":
        by_ratio &= is_limit & np.array([_has_limit(result) for result in results])
    if by_ratio.any():
        fitted.models.verify()
        tested = np.isin(np.arange(len(fitted.results)), models[by_ratio])
        ratios = hypothesis_ratios(fitted.batches(), tested, contrasts, null.targets)[models]
        chi2[by_ratio] = (ratios / np.array([result.numbers["scale"] for result in results]))[by_ratio]
    df = np.array([result.df for result in results])[:, used].min(axis=1)
    is_f = df != np.inf
    if alternative == "two-sided":
        statistics = chi2 / np.where(is_f, null.df, 1)
        p_values = np.asarray(np.where(is_f, chi_square_tail(chi2, null.df, df), chi_square_tail(chi2, null.df)))
    else:
        statistics = np.sign(gaps[:, 0]) * np.sqrt(chi2)
        p_values = np.asarray(p_value(statistics, df, alternative))
    done = ~np.isnan(p_values)
    numbers = np.array([statistics, np.full(len(models), null.df), np.where(is_f, df, np.nan), p_values])
    tests.numbers[:, models[done]] = numbers[:, done]
    tests.notes[models[done]] = note = " ".join(cautions(example, terms))
    if method == "wald":
        tests.methods[models[done & by_ratio]] = "lr"
        tests.notes[models[done & by_ratio]] = f"{AT_LIMIT} {note}".strip()


def _quadratic_forms(gaps: Array, contrasts: Array, covariances: Array) -> Array:
    """Wald's statistic for each of the `gaps` (B, q); NaN where rounding would show in it."""
    variances = contrasts @ covariances @ contrasts.T
    # Measured by what went into each variance, so that cancellation counts as ill-conditioning.
    sizes = np.sqrt(covariances.diagonal(axis1=1, axis2=2)) @ np.abs(contrasts.T)
    values, vectors = np.linalg.eigh(np.nan_to_num(variances / sizes[:, :, None] / sizes[:, None, :], posinf=0.0))
    forms = (np.einsum("bq,bqr->br", gaps / sizes, vectors) ** 2 / values).sum(axis=1)
    return np.where(values[:, 0] * linear.ILL_CONDITIONED > 1, forms, np.nan)


def _test_alone(
    fitted: FittedModels, model: int, text: str | Sequence[str], method: str, alternative: str, tests: Tests
) -> None:
    """Fill in the test of one model."""
    result = fitted.results[model]
    estimate = fitted.without_rows(model) if method == "wald" else fitted.fit(model)
    estimate.require_errors("A test")
    if result.lacks_reference:
        _refuse_other_reference(estimate, result, text)
    test = run_test(estimate, text, method, alternative)
    note = test.note
    if method == "wald" and np.isnan(test.statistic) and _has_limit(result) and fitted.models.has_rows:
        test = run_test(fitted.fit(model), text, "lr", alternative)
        tests.methods[model] = "lr"
        note = f"{AT_LIMIT} {test.note}".strip()
    tests.numbers[:, model] = np.array([test.statistic, test.df, test.df_resid, test.p_value], dtype=float)
    tests.notes[model] = note


def _has_limit(result: Result) -> bool:
    return any(note.code == "limit" for note in result.corrections)


def _refuse_other_reference(estimate: FittedModel, result: Result, text: str | Sequence[str]) -> None:
    """Refuse a hypothesis that would mean something else in this group, which lacks a reference level."""
    null, _, terms = parse_hypothesis(estimate, text)
    kept = [other for other in model_terms(estimate) if other.label not in {term.label for term in terms}]
    # A whole term is zero or not whatever the reference, unless an interaction with it stays.
    whole = {j for term in terms if not any(other.contains(term) for other in kept) for j in term.columns.tolist()}
    given = {name for name, value in zip(result.names, result.estimates, strict=True) if not np.isnan(value)}
    names = [estimate.names[j] for j in np.flatnonzero(null.contrast_matrix.any(axis=0)) if j not in whole]
    if moved := [name for name in names if name not in given]:
        raise OptionError(f"This group lacks a reference level, which changes the meaning of {listing(moved)}.")
