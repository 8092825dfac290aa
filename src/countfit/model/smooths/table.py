"""The table of a fit's smooths."""

from itertools import compress
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit.design.smooths.terms import smooth_terms
from countfit.errors import OptionError, listing
from countfit.model.fitted import FittedModel
from countfit.model.smooths.adequacy import known_adequacies
from countfit.model.smooths.freedom import Freedom, freedom_of, given_smoothness, smoothing_of
from countfit.model.smooths.significance import boundary_test, wood_test
from countfit.notes import Note
from countfit.numerics.types import Array

# The name under which a fit's `known` may hold the rows of the table.
KNOWN_ROWS = "smooth_rows"


class SmoothRow(NamedTuple):
    """One smooth in the table, as `Fit.smooths` documents it."""

    edf: float
    test_df: float
    statistic: float
    p_value: float
    k: int
    k_p_value: float
    k_enough: bool


def smooth_rows(estimate: FittedModel) -> dict[str, SmoothRow]:
    """Each smooth's row, by its label."""
    if KNOWN_ROWS in estimate.known:
        return dict(estimate.known[KNOWN_ROWS])
    estimate = given_smoothness(estimate)
    rows = {}
    terms = smooth_terms(estimate.design, estimate.family)
    verdicts = known_adequacies(estimate) if terms else []
    for term, verdict in zip(terms, verdicts, strict=True):
        own = freedom_of(estimate, term.positions)
        test = _test(estimate, term.positions, own)
        rows[term.label] = SmoothRow(own.edf, *test, prod(term.basis.sizes), verdict.p_value, verdict.is_enough)
    return rows


def positions_of(estimate: FittedModel, labels: list[str]) -> Array:
    """The positions of the coefficients of the smooths with these labels."""
    terms = smooth_terms(estimate.design, estimate.family)
    return np.concatenate([term.positions for term in terms if term.label in labels])


def joint_test(estimate: FittedModel, positions: Array) -> tuple[float, float, float]:
    """The statistic, the degrees of freedom and the p-value of Wood's test that these coefficients are zero."""
    df, statistic, p_value = _test(given_smoothness(estimate), positions, freedom_of(estimate, positions))
    return statistic, df, p_value


def denominator_df(estimate: FittedModel, positions: Array) -> float | None:
    """The degrees of freedom behind the covariance of these coefficients; None if it is as good as known."""
    df = float(estimate.df.each[positions].min())
    return None if df == np.inf else df


def _test(estimate: FittedModel, positions: Array, own: Freedom) -> tuple[float, float, float]:
    """The degrees of freedom, the statistic and the p-value."""
    is_undetermined = ~np.isfinite(estimate.coefficients[positions]) & ~np.isin(positions, estimate.aliased)
    df = denominator_df(estimate, positions)
    if is_undetermined.any() or not (df is None or df > 0):
        return own.test_df, np.nan, np.nan
    covariance = own.slopes @ estimate.covariance @ own.slopes.T
    smoothing = smoothing_of(estimate)
    size = len(estimate.free)
    if not (own.slopes @ smoothing.precisions[:size]).all():
        return own.test_df, *wood_test(own.coefficients, covariance, own.information, own.test_df, df)
    scale = smoothing.scale if estimate.is_robust else estimate.scale
    moves = own.slopes @ estimate.bread[:size, :size]
    sampling = covariance - scale * (moves * smoothing.precisions[:size]) @ moves.T
    return len(positions), *boundary_test(own.coefficients, scale * moves @ own.slopes.T, sampling, df)


def smooths_table(estimate: FittedModel) -> pd.DataFrame:
    if not estimate.design.smooths:
        raise OptionError("This fit has no smooths. Add one to the formula, as in s(x).")
    rows = smooth_rows(estimate)
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows)), list(SmoothRow._fields))


def smoothness_notes(estimate: FittedModel) -> list[Note]:
    """The note on the smooths whose smoothness REML couldn't choose."""
    terms = smooth_terms(estimate.design, estimate.family)
    owners = [term.label for term in terms for _ in term.basis.penalties]
    held = dict.fromkeys(compress(owners, smoothing_of(estimate).selection.is_held))
    message = (
        f"A rough enough curve would fit the responses perfectly, so REML has no best smoothness for {listing(held)}. "
        "It is held at a moderate one. The data are too sparse for this model; use fewer smooths, or plain terms."
    )
    return [Note("separation", message)] if held else []


def basis_notes(estimate: FittedModel) -> list[Note]:
    """The note on the smooths whose k was too small, from the verdicts that the fit knows."""
    terms = smooth_terms(estimate.design, estimate.family)
    verdicts = known_adequacies(estimate)
    small = [term.label for term, verdict in zip(terms, verdicts, strict=True) if not verdict.is_enough]
    if not small:
        return []
    message = (
        f"The residuals have a pattern along {listing(small)}, so k may be too small there. Try a larger k. If that "
        "changes little, the pattern comes from a jump, or from rows that aren't independent."
    )
    return [Note("small_basis", message)]
