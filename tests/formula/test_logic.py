import re

import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit.data.inputs import as_table
from countfit.formula.evaluate import Evaluator
from countfit.formula.mistakes import _LACKING
from countfit.formula.syntax import parse

NA = np.nan
PAIRS = as_table({"a": np.repeat([0, 1, NA], 3), "b": np.tile([0, 1, NA], 3)})
DATA = pd.DataFrame(
    {
        "y": [1, 3, 4, 2, 7, 3],
        "x": [0.1, 0.2, 0.4, 0.5, 0.7, 0.9],
        "g": list("abcabc"),
        "digit": list("121212"),
        "day": pd.date_range("2020-01-01", periods=6),
        "stay": pd.to_timedelta([12, 24, 36, 48, 60, 72], "h"),
    }
)


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("a & b", [0, 0, 0, 0, 1, NA, 0, NA, NA]),
        ("a | b", [0, 1, NA, 1, 1, 1, NA, 1, NA]),
        ("!(a > 0 && b)", [1, 1, 1, 1, 0, NA, 1, NA, NA]),
        ("is.na(b) | b > 0", [0, 1, 1] * 3),
        ("b %in% 1", [0, 1, 0] * 3),
        ("b %in% 1:20", [0, 1, 0] * 3),
        ("b %in% c(0, NA)", [1, 0, 1] * 3),
        ("(a > 0) == (b > 0)", [1, 0, NA, 0, 1, NA, NA, NA, NA]),
    ],
)
def test_truth_tables_are_those_of_r(text, want):
    np.testing.assert_array_equal(Evaluator(PAIRS, {}).column(parse(text)), want)


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("day > median(day)", [0, 0, 0, 1, 1, 1]),
        ("'2020-01-03' >= day", [1, 1, 1, 0, 0, 0]),
        ("day %in% c('2020-01-02', '2020-01-06')", [0, 1, 0, 0, 0, 1]),
        ("day + stay > day + 2", [0, 0, 0, 0, 1, 1]),
        ("stay >= '36 hours'", [0, 0, 1, 1, 1, 1]),
        ("stay > 2", [0, 0, 0, 0, 1, 1]),
    ],
)
def test_dates_and_durations_compare(text, want):
    fit = cf.fit(f"y ~ I({text})", DATA)
    np.testing.assert_allclose(fit.fitted, DATA.groupby(np.array(want))["y"].transform("mean"))


@pytest.mark.parametrize(
    "text", ["g == 1", "digit != 1", "g %in% c(1, 2)", "x == 'a'", "'0.1' == x", "day > 2020", "day > x", "day > stay"]
)
def test_a_comparison_across_types_is_refused(text):
    with pytest.raises(cf.DataError, match=f"{re.escape(text)} compares"):
        cf.fit(f"y ~ I({text})", DATA)


def test_a_chain_is_refused_with_what_to_write():
    with pytest.raises(cf.FormulaError, match=r"chains two comparisons. Write 0.2 < x & x <= 0.7\."):
        cf.fit("y ~ I(0.2 < x <= 0.7)", DATA)


def test_na_leaves_a_row_out():
    fit = cf.fit("y ~ ifelse(x > 0.8, NA, x)", DATA)
    np.testing.assert_allclose(fit.coef, cf.fit("y ~ x", DATA.head(5)).coef)
    assert "1 row with a missing value" in str(fit.notes[0])


@pytest.mark.parametrize("function", ["lag", "sinh", "cosh", "acosh", "atanh", "ti", "logit", "plogis", "ln", "sinpi"])
def test_a_function_of_r_gets_a_remedy_and_no_guess(function):
    with pytest.raises(cf.FormulaError, match=re.escape(_LACKING[function])) as raised:
        cf.fit(f"y ~ {function}(x)", DATA)
    assert "Did you mean" not in str(raised.value)


@pytest.mark.parametrize(
    ("function", "truth"), [("sinh", np.sinh), ("cosh", np.cosh), ("atanh", np.arctanh), ("acosh", np.arccosh)]
)
def test_the_remedies_compute_the_function(function, truth):
    x = DATA["x"].to_numpy() + (function == "acosh")
    found = Evaluator(as_table({"x": x}), {}).column(parse(_LACKING[function].removeprefix("Write ")))
    np.testing.assert_allclose(found, truth(x))


def test_a_b_spline_goes_on_along_its_tangent_with_a_warning():
    fit = cf.fit("y ~ bs(x, df = 4)", DATA)
    inside = fit.predict({"x": [0.1, 0.1 + 1e-7, 0.9 - 1e-7, 0.9]}, kind="link")["estimate"].to_numpy()
    slopes = np.diff(inside)[::2] / 1e-7
    with pytest.warns(cf.CountfitWarning, match="beyond the boundary knots.* rows 0, 1.*straight line"):
        beyond = fit.predict({"x": [-0.9, 1.9]}, kind="link")["estimate"]
    np.testing.assert_allclose(beyond, [inside[0] - slopes[0], inside[3] + slopes[1]], rtol=1e-4)


@pytest.mark.parametrize(
    ("term", "remedy"),
    [
        ("max(x - 0.5, 0)", r"write pmax\("),
        ("I(x - mean(x, 0.1))", "summarizes one whole column"),
        ("between(x, 0.2, 0.5)", "x >= low & x <= high"),
        ("lump(x = g, min = 2)", "column first"),
        ("cut(x = x, breaks = 2)", "column first"),
        ("factor(x = g, ref = 'largest')", "column first"),
    ],
)
def test_arguments_that_would_be_misread_get_a_remedy(term, remedy):
    with pytest.raises(cf.FormulaError, match=remedy):
        cf.fit(f"y ~ {term}", DATA)


def test_a_summary_takes_the_na_rm_of_r():
    fit = cf.fit("y ~ I(x - median(x, TRUE))", DATA)
    np.testing.assert_allclose(fit.coef, cf.fit("y ~ I(x - 0.45)", DATA).coef)
