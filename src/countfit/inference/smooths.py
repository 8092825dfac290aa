"""Tests that involve smooths: Wood's test of whole terms, and the degrees of freedom between two fits."""

from collections.abc import Sequence

import numpy as np

from countfit.design.smooths.terms import smooth_terms, terms_labelled
from countfit.errors import OptionError
from countfit.inference.result import Test
from countfit.inference.terms import ModelTerm
from countfit.model.fitted import FittedModel
from countfit.model.smooths.freedom import smoothing_of
from countfit.model.smooths.table import denominator_df, joint_test, positions_of, smooth_rows
from countfit.numerics.types import Array

WOOD = "Wood's test"
# A coefficient with less than this share in a constraint is there by rounding.
UNUSED = 1e-6


def named_smooths(estimate: FittedModel, text: str | Sequence[str]) -> list[str]:
    """The labels of the smooths that the text names as `smooths()` does; "s(x)" is also each "s(x):ga"."""
    if not estimate.design.smooths or not isinstance(text, str):
        return []
    found = terms_labelled(smooth_terms(estimate.design, estimate.family), text)
    # "zero" alone names a part of the model, and not its smooths.
    return [term.label for term in found] if ")" in text else []


def smooths_in(estimate: FittedModel, terms: Sequence[ModelTerm]) -> list[str]:
    """The labels of the smooths that these terms make."""
    columns = {j for term in terms for j in term.columns.tolist()}
    return [each.label for each in smooth_terms(estimate.design, estimate.family) if each.positions[0] in columns]


def smooth_test(estimate: FittedModel, labels: list[str], wording: str, method: str, alternative: str) -> Test:
    """The test that all of these smooths are zero."""
    if method != "wald" or alternative != "two-sided":
        raise OptionError(
            f"A smooth has only {WOOD}, which is a two-sided Wald test. For a likelihood ratio, fit the model without "
            "it and use cf.compare."
        )
    positions = positions_of(estimate, labels)
    if len(labels) > 1:
        return _as_test(estimate, positions, wording, *joint_test(estimate, positions))
    row = smooth_rows(estimate)[labels[0]]
    return _as_test(estimate, positions, wording, row.statistic, row.test_df, row.p_value)


def added_terms_test(larger: FittedModel, contrast_matrix: Array) -> Test | None:
    """The test of a smaller model's constraints (q, P); None unless they only set some coefficients to zero."""
    sizes = np.abs(larger.design.from_user(contrast_matrix))
    positions = np.flatnonzero((sizes > UNUSED * sizes.max(axis=1, keepdims=True)).any(axis=0))
    if not 0 < len(positions) == len(contrast_matrix):
        return None
    return _as_test(larger, positions, "the added terms", *joint_test(larger, positions))


def _as_test(estimate: FittedModel, positions: Array, wording: str, chi2: float, df: float, p: float) -> Test:
    df_resid = denominator_df(estimate, positions)
    note = "An estimate of the smooth is infinite, or has no standard error." if np.isnan(chi2) else ""
    statistic = chi2 if df_resid is None else chi2 / df
    return Test(f"{WOOD} of {wording!r}", statistic, df, p, None if np.isnan(chi2) else df_resid, "two-sided", note)


def anova_rows(estimate: FittedModel, term: ModelTerm) -> dict[str, tuple[float, float, float, float | None]]:
    """The statistic, df, p-value and any denominator df of each smooth in a term, by its label."""
    tests = {
        label: smooth_test(estimate, [label], label, "wald", "two-sided") for label in smooths_in(estimate, [term])
    }
    return {label: (test.statistic, test.df or 0, test.p_value, test.df_resid) for label, test in tests.items()}


def added_df(smaller: FittedModel, larger: FittedModel) -> float:
    """The degrees of freedom of the likelihood ratio of two nested fits, of which one has smooths.

    A smooth counts those of its test, and what the choice of its smoothness adds. The result is at least one: a
    smooth that bends only a little was still free to bend more.
    """

    def count(estimate: FittedModel) -> float:
        if not estimate.design.smooths:
            return estimate.parameter_count
        smoothing = smoothing_of(estimate)
        return estimate.parameter_count + float(np.sum(smoothing.shrinkage - smoothing.test_shrinkage))

    return max(count(larger) - count(smaller), 1.0)
