"""A report's table of the tests of whole terms."""

from collections.abc import Callable
from contextlib import suppress

import pandas as pd

from countfit.errors import CountfitError, listing
from countfit.inference.anova import anova
from countfit.inference.terms import model_terms
from countfit.model.fitted import FittedModel
from countfit.numerals import df_text, fixed, p_text
from countfit.report.page import PageTable, tabulated
from countfit.warning import collected_warnings

# Likelihood-ratio tests refit once for each term, which is done up to this many rows times terms.
REFITTED_CELLS = 200_000
# The same limit, where Wald's method leaves a term without a test.
MOST_REFITTED_CELLS = 2_000_000
MOST_TESTED_TERMS = 40


def term_tests(estimate: FittedModel) -> list[PageTable]:
    """The table of tests of whole terms, if one that is no smooth has several coefficients; otherwise no table."""
    terms = sum(not each.term.smooth for each in model_terms(estimate))
    if not 0 < terms < min(slope_count(estimate), MOST_TESTED_TERMS + 1):
        return []
    is_plain = not (estimate.options.is_robust or estimate.design.smooths)
    cells = estimate.rows.count * terms
    by_refits = is_plain and cells <= REFITTED_CELLS
    with collected_warnings() as reasons:
        table = anova(estimate, 2, "lr" if by_refits else "wald")
    if not by_refits and cells <= MOST_REFITTED_CELLS and _untested(table):
        with suppress(CountfitError), collected_warnings() as others:
            refitted = anova(estimate, 2, "lr")
            if _untested(refitted) < _untested(table):
                table = refitted
                reasons = others
                by_refits = True
    if repeated := list(table.index[table["df"] == 0]):
        reasons.append(f"There is no test of {listing(repeated)}: the other terms leave nothing to add.")
    columns: dict[str, tuple[str, Callable[..., str]]] = {
        "statistic": ("F" if "df_resid" in table else "chi-square", fixed),
        "df": ("df", lambda df: f"{df:,.2f}".removesuffix(".00")),
        "df_resid": ("denominator df", df_text),
        "p": ("p", str),
    }
    reading = (
        f"{'Likelihood-ratio' if by_refits else 'Wald'} tests of each term, after all others that don't contain it. "
        "A small p says that the term matters."
    )
    table["p"] = ["no test" if pd.isna(p) else p_text(p) for p in table["p_value"]]
    return [PageTable(tabulated("Tests of whole terms", table, columns, " ".join([reading, *reasons])))]


def _untested(table: pd.DataFrame) -> int:
    """The number of terms in an analysis of deviance that have something to test, and no p-value."""
    return int((table["p_value"].isna() & (table["df"] > 0)).sum())


def slope_count(estimate: FittedModel) -> int:
    """The number of coefficients that aren't intercepts."""
    return len(set(estimate.shown.tolist()) - set(estimate.design.intercepts))
