import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit.data.inputs import as_table
from countfit.formula.evaluate import Evaluator
from countfit.formula.syntax import parse

DATA = pd.DataFrame(
    {
        "y": [1, 0, 4, 2, 7, 3],
        "k": np.array([100, 2, 3, 4, 5, 6], dtype=np.int8),
        "x": [-1.0, 2, np.nan, 0.5, 3, 1],
        "g": list("abcabc"),
        "day": pd.to_datetime(["1970-01-03"] * 5 + ["1971-01-01"]),
    }
)


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("k^2", [10_000, 4, 9]),
        ("k * k", [10_000, 4, 9]),
        ("-2^2 + 2^-1 + 2^3^2", [508.5] * 3),
        ("k %% 3 + k %/% 3", [34, 2, 1]),
        ("x > 0 & g != 'a'", [0, 1, np.nan]),
        ("!(k %in% 2:3)", [1, 0, 0]),
        ("ifelse(is.na(x), 9, x)", [-1, 2, 9]),
        ("np.log10(k * 0 + 1e3)", [3] * 3),
        ("as.numeric(factor(k))", [100, 2, 3]),
        ("day - (day > '1970-06-01')", [2, 2, 2]),
    ],
)
def test_values(text, want):
    np.testing.assert_allclose(Evaluator(as_table(DATA), {}).column(parse(text))[:3], want)


@pytest.mark.parametrize(
    "term",
    ["relevel(g, 'b')", "factor(g, ref = 'b')", "C(g, Treatment('b'))", "factor(g, levels = c('b', 'a', 'c'))"],
)
def test_ways_to_choose_the_reference(term):
    fit = cf.fit(f"y ~ {term}", DATA)
    assert fit.coef.to_dict() == pytest.approx(
        {"Intercept": np.log(3.5), f"{term}[T.a]": np.log(1.5 / 3.5), f"{term}[T.c]": 0}
    )
    assert fit.predict({"g": ["a"]})["estimate"].item() == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("term", "error", "mentions"),
    [
        ("__import__('os')", cf.FormulaError, "can't be used in a formula"),
        ("lgo(k)", cf.FormulaError, "Did you mean 'log'"),
        ("log(kk)", cf.FormulaError, "no column 'kk'.*Did you mean 'k'"),
        ("log(x)", cf.DataError, r"'log\(x\)' is undefined in row 0"),
        ("log(k - 2)", cf.DataError, "is infinite in row 1"),
        ("log(g)", cf.DataError, "'g' is text"),
        ("poly(k, 6)", cf.FormulaError, "distinct values"),
        ("ns(k, dof = 2)", cf.FormulaError, "unexpected keyword argument 'dof'"),
        ("relevel(g, 'z')", cf.DataError, "'z' doesn't occur"),
        ("I(g == 'A')", cf.DataError, "no level 'A'"),
        ("cut(k, c(0, 5, 10))", cf.DataError, "has no level in row 0"),
    ],
)
def test_mistakes_are_named(term, error, mentions):
    with pytest.raises(error, match=mentions):
        cf.fit(f"y ~ {term}", DATA)


def test_a_missing_value_costs_only_its_own_row():
    assert cf.fit("y ~ scale(x)", DATA).fitted.index.to_list() == [0, 1, 3, 4, 5]


@pytest.mark.parametrize("term", ["scale(k)", "poly(k, 2)", "ns(k, 2)", "bs(k, 3)", "I(k / max(k))"])
def test_new_data_use_what_was_learned(term):
    fit = cf.fit(f"y ~ {term}", DATA)
    np.testing.assert_allclose(fit.predict(DATA.iloc[[3]])["estimate"], fit.fitted.iloc[[3]])


def test_a_natural_spline_goes_on_straight():
    eta = cf.fit("y ~ ns(x, 2)", DATA).predict({"x": [3, 5, 7, -1, -3, -5]}, kind="link")["estimate"].to_numpy()
    np.testing.assert_allclose(np.diff(eta.reshape(2, 3), n=2), 0, atol=1e-12)


def test_transforms_past_the_memory_budget_are_computed_by_block(monkeypatch):
    kept = cf.fit("y ~ log(k) + poly(k, 2)", DATA).table()
    monkeypatch.setattr("countfit.design.frame.KEPT_BYTES", 0)
    pd.testing.assert_frame_equal(cf.fit("y ~ log(k) + poly(k, 2)", DATA).table(), kept)
