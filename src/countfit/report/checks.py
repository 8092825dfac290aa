"""The chapter of a report on whether the model holds."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from countfit.checking import budget
from countfit.checking.battery import INFLUENCE_ROWS, has_influence
from countfit.checking.collinearity import INFLATED
from countfit.checking.dependence import GROUPING, dependence_tests
from countfit.checking.dispersion_advice import allows_for_dispersion
from countfit.checking.influence import INFLUENTIAL
from countfit.checking.specification import mean_tests
from countfit.checking.unweighted import unweighted
from countfit.checking.verdict import ALPHA, SECONDARY_ALPHA, Check
from countfit.checking.zeros import SCORE_ALPHA
from countfit.model.fitted import FittedModel
from countfit.model.overdispersion import NOTICEABLE
from countfit.numerals import fixed, p_text
from countfit.plots import autocorrelation, frequencies, linearity, residuals, variance
from countfit.plots.observations import Observations
from countfit.report.chapters import LEVEL, leading_predictors
from countfit.report.page import Chapter, Finding, PageTable, Text, tabulated
from countfit.report.pictures import picture

MOST_LINES = 2
ALLOWED_FOR = "allowed for"
SLIGHT = "too small to matter"
TESTS = {
    "deviance": "Deviance",
    "pearson": "Pearson X2",
    "lr": "Likelihood ratio",
    "score": "Score",
    "cameron_trivedi": "Cameron-Trivedi",
    "simulated": "Observed / expected",
}
REFERENCES = {"chi2": "chi-square", "chi2 / 2": "half chi-square", "none": ""}
COLUMNS: dict[str, tuple[str, Callable[..., str]]] = {
    "statistic": ("statistic", fixed),
    "df": ("df", "{:,.0f}".format),
    "p_value": ("p", p_text),
    "p_under": ("lower p", p_text),
    "method": ("reference", lambda method: str(REFERENCES.get(method, method))),
}
REFERENCE_READING = (
    "The reference is where a p-value comes from. Chi-square is used only where it holds; elsewhere the statistic is "
    "set against simulations from the fit, or against its own mean, variance and skewness (moments)."
)
SMOOTH_SERIES = (
    "The residuals are small, as they are when a series is smoother than its ar1 term expects. That says nothing "
    "against the family."
)
READINGS = {
    "rootogram": (
        "Each bar hangs from the frequency that the model expects, and should end near zero. One that ends below is "
        "a count that occurs more often than expected; one that ends above, less often."
    ),
    "variance": (
        "Each dot is a group of rows with similar fitted means. The curve that the dots follow is the variance that "
        "the data have; dots above the model's own curve are overdispersion."
    ),
    "qq": (
        "Under a true model, all the dots stay inside the envelope at least 95% of the time. Dots above it on the "
        "right are values larger than the model can explain."
    ),
    "fitted": "The cloud should be level and evenly deep. A bend is a wrong mean, and a funnel a wrong variance.",
    "order": "A drift or a wave says that neighbouring rows are alike, as in a time series or in groups.",
    "acf": "The dots should lie in the band. A slow fall is serial correlation, and a peak at a later lag is a season.",
    "linearity": "The bins should straddle the line. A systematic bend calls for a logarithm, a square or a spline.",
    "influence": (
        "Cook's distance is how far the estimates move without the row; leverage is how unusual its predictors are. "
        "Rows are named by the data's index."
    ),
}


def checks_chapter(sample: Observations, checks: Mapping[str, Check]) -> Chapter:
    """The chapter with each check's verdict and the diagnostic plots."""
    estimate = sample.estimate
    chapter = Chapter("Checks", [*findings(estimate, checks)])
    is_count = estimate.family.support == "counts"

    if any(isinstance(block, Finding) and block.table for block in chapter.blocks):
        chapter.add(Text(REFERENCE_READING, "small"))

    def draw(what: str, reading: str, plot: Callable[..., Any], *arguments: Any) -> None:
        with chapter.attempt(what):
            chapter.add(picture(what, READINGS[reading], plot, *arguments))

    if is_count:
        draw("the rootogram", "rootogram", frequencies.rootogram, estimate, None)
    if _has_variance_law(estimate) or estimate.family.is_continuous:
        draw("variance against mean", "variance", variance.variance, sample, None, None)
    draw("the QQ plot", "qq", residuals.qq, sample, "quantile", LEVEL, 0)
    draw("residuals against fitted values", "fitted", residuals.residuals, sample, None, None, 0)
    sloped = (
        n for n in leading_predictors(sample)[:20] if n in sample.predictors("mean") and not sample.variable(n).levels
    )
    if not estimate.family.categories:
        for name in list(sloped)[:MOST_LINES]:
            draw(f"linearity in {name}", "linearity", linearity.linearity, sample, name, None, LEVEL)
    if _is_sorted_by_response(sample):
        chapter.left_out.append(("residuals in row order", "The rows are sorted by the response, or nearly so."))
    else:
        draw("residuals in row order", "order", residuals.residuals, sample, residuals.ORDER, None, 0)
    if "independence" in checks and has_series(estimate):
        draw("the autocorrelations", "acf", autocorrelation.searched_acf, estimate, LEVEL)
    if estimate.rows.count > INFLUENCE_ROWS:
        why = f"Among more than {INFLUENCE_ROWS:,} rows, one seldom matters. fit.influence() measures each."
        chapter.left_out.append(("the influence of single rows", why))
    elif has_influence(estimate):
        draw("the influence plot", "influence", residuals.influence, estimate)
    return chapter


def has_series(estimate: FittedModel) -> bool:
    """Whether the check of independence found a series to test."""
    return any(test.kind != GROUPING for test in dependence_tests(unweighted(estimate)))


def _is_sorted_by_response(sample: Observations) -> bool:
    """Whether the response nearly always rises, or falls, down the rows. A time series turns more often."""
    steps = np.sign(np.diff(sample.outcome.y))
    rises = int((steps > 0).sum())
    falls = int((steps < 0).sum())
    return len(steps) > 50 and 10 * min(rises, falls) < max(rises, falls)


def _has_variance_law(estimate: FittedModel) -> bool:
    """Whether the response is a count or a share of several trials, whose variance can differ from the model's."""
    support = estimate.family.support
    return support == "counts" or (support == "trials" and estimate.largest_count > 1)


def findings(estimate: FittedModel, checks: Mapping[str, Check]) -> list[Finding]:
    """A finding for each of the checks that says something about this fit."""
    found = []
    if (check := checks.get("specification")) is not None and len(check):
        reading = "Each F tests whether further terms would fit better, whatever the variance is."
        slight = [test.name for test in mean_tests(unweighted(estimate)) if test.is_slight]
        found.append(_shared_finding("Form of the mean", check, slight, reading))
    if (check := checks.get("independence")) is not None:
        reading = "The statistic is the first autocorrelation, near 0 if all is well, or a variance ratio, near 1."
        reading += (
            f" These tests and those of the mean share a {budget.TOTAL:.0%} chance of a false alarm, and flag only "
            "what is large enough to matter."
        )
        slight = [test.name for test in dependence_tests(unweighted(estimate)) if test.is_slight]
        found.append(_shared_finding("Independence", check, slight, reading))
    if (check := checks.get("gof")) is not None:
        reading = "A small p says that the rows lie further from the fit than the model allows."
        found.append(_finding("Overall fit", check, check["p_value"].min(), reading))
    if (check := checks.get("mean")) is not None and check["p_value"].notna().any():
        reading = "Rows are pooled by their fitted mean. A small p says that the totals stray from those fitted."
        found.append(_finding("Binned totals", check, check["p_value"].min(), reading))
    if (check := checks.get("overdispersion")) is not None:
        found.append(_dispersion_finding(estimate, check))
    if (check := checks.get("zero_inflation")) is not None and check[["observed", "expected"]].max(axis=None) > 0.05:
        reading = "A small p says that there are more zeros than expected."
        found.append(_finding("Zeros", check, _deciding_p(check, "simulated", "score", SCORE_ALPHA), reading))
    if (check := checks.get("influence")) is not None:
        largest = check["cooks_d"].max()
        is_blind = pd.isna(largest) or estimate.df_resid <= 0
        found.append(Finding("Influence", check.verdict, None if is_blind else bool(largest <= INFLUENTIAL)))
    if (check := checks.get("vif")) is not None and len(check) > 1:
        # Interactions inflate their main effects in any data, so with them a large factor is no fault.
        interacts = estimate.design.has_interactions
        is_inflated = check["se_factor"].max() >= INFLATED
        found.append(Finding("Collinearity", check.verdict, None if is_inflated and interacts else not is_inflated))
    return found


def _shared_finding(name: str, check: Check, slight: list[str], reading: str) -> Finding:
    """The verdict of tests that share a level, of which the `slight` ones are significant but too small to matter.

    Of the interactions that pass, the table has only the strongest.
    """
    tests = check[check["p_value"].notna()]
    if not len(tests):
        return Finding(name, check.verdict, None)
    if "kind" in tests:
        spare = tests[(tests["kind"] == "interaction") & ~tests["failed"]].sort_values("p_value").index[1:]
        tests = tests.drop(index=spare)
        reading += " Weaker interactions aren't listed." if len(spare) else ""
    outcomes = np.where(tests["failed"], "flagged", "passed").astype(object)
    outcomes[(~tests["failed"] & (tests["p_value"] <= ALPHA)).to_numpy()] = "could be chance"
    outcomes[tests.index.isin(slight)] = SLIGHT
    if "allowed_for" in tests:
        outcomes[tests["allowed_for"].to_numpy()] = ALLOWED_FOR
    columns = {key: COLUMNS[key] for key in ("statistic", "df", "p_value")} | {"outcome": ("outcome", str)}
    section = tabulated("", tests.assign(outcome=outcomes), columns, reading)
    table = PageTable(section, worded=[len(section.header) - 1])
    significant = outcomes[(tests["p_value"] <= ALPHA).to_numpy()]
    qualified = next((word for word in (ALLOWED_FOR, SLIGHT) if word in significant), "")
    return Finding(name, check.verdict, not tests["failed"].any(), table, qualified)


def _dispersion_finding(estimate: FittedModel, check: Check) -> Finding:
    """The finding on the dispersion. Any that leaves the standard errors right is no fault."""
    reading = "X2/df should be near 1. A small p says that the response varies more than the family allows."
    p = _deciding_p(check, "pearson", "lr", SECONDARY_ALPHA)
    finding = _finding("Dispersion", check, p, reading, pearson="X2/df")
    ratio, over = check.loc["pearson", ["statistic", "p_value"]]
    if finding.passed is not False:
        return finding
    if allows_for_dispersion(estimate):
        return replace(finding, passed=True, qualified=ALLOWED_FOR)
    if over <= ALPHA and ratio < NOTICEABLE:
        return replace(finding, passed=True, qualified=SLIGHT)
    if estimate.design.spec.series_terms and ratio < 1:
        return Finding("Dispersion", SMOOTH_SERIES, None, finding.table)
    return finding


def _deciding_p(check: Check, main: str, secondary: str, secondary_level: float) -> float:
    """The p-value that decides a check, weighing the two tails of one row and a second row as its verdict does."""
    over, under = check.loc[main, ["p_value", "p_under"]]
    return float(min(over, 2 * under, ALPHA / secondary_level * check["p_value"].get(secondary, 1.0)))


def _finding(name: str, check: Check, p: float, reading: str, **renamed: str) -> Finding:
    """A check's verdict with the table of its tests, some of them `renamed`. It passes if `p` is large."""
    if pd.isna(p):
        return Finding(name, check.verdict, None)
    tests = check.for_printing()[check["p_value"].notna()].rename(TESTS | renamed)
    if "p_under" in tests and tests["p_under"].min() <= ALPHA / 2:
        reading += " A small lower p says the opposite."
    else:
        tests = tests.drop(columns="p_under", errors="ignore")
    section = tabulated("", tests, COLUMNS, reading)
    return Finding(name, check.verdict, bool(p > ALPHA), PageTable(section, worded=[len(section.header) - 1]))
