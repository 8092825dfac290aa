import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import countfit as cf


def test_a_linear_term_gives_a_power_of_the_rate_ratio(table):
    fit = cf.fit("y ~ x + g", table, exposure="t")
    columns = ["estimate", "conf_low", "conf_high"]
    np.testing.assert_allclose(fit.ratio("x", 2.5)[columns].iloc[0], fit.table(exp=True).loc["x", columns] ** 2.5)
    np.testing.assert_allclose(fit.ratio("g"), fit.table(exp=True).iloc[2:])
    assert list(fit.ratio("g").index) == ["b / a", "c / a"]


@pytest.mark.parametrize(
    ("term", "change", "is_averaged"),
    [
        ("scale(x)", {"by": 2}, False),
        ("I((x - mean(x)) / 10)", {"by": 2}, False),
        ("log2(x / 3)", {"times": 2}, False),
        ("log(x) + offset(log(x))", {"times": 2}, False),
        ("log(x + 1)", {"times": 2}, True),
        ("log(x)", {"by": 2}, True),
        ("I(1 / x)", {"by": 2}, True),
        ("I(x * x)", {"by": 2}, True),
        ("x:z", {"by": 2}, True),
        ("ns(x, 3)", {"by": -0.2}, True),
        ("I(x > 2)", {"by": 1}, True),
    ],
)
def test_it_says_when_it_depends_on_the_start(table, term, change, is_averaged):
    fit = cf.fit(f"y ~ {term} + g", table)
    result = fit.ratio("x", **change)
    after = fit.predict(table.assign(x=table.x * change.get("times", 1) + change.get("by", 0)))
    assert result.estimate.item() == pytest.approx(after.estimate.sum() / fit.fitted.sum())
    assert ("average predictions" in repr(result)) == is_averaged


def test_at_fixes_the_start_and_the_partners(table):
    fit = cf.fit("y ~ x * z + I(x^2) + x:h", table)
    result, b = fit.ratio("x", at={"x": [1, 3], "z": 0.5}), fit.coef
    expected = [
        b["x"] + 0.5 * b["x:z"] + (2 * x + 1) * b["I(x^2)"] + (h == "v") * b["x:h[T.v]"] for h in "uv" for x in (1, 3)
    ]
    np.testing.assert_allclose(result.estimate, np.exp(expected))
    assert result.index.names == ["z", "h", "x + 1 from"]
    assert result.columns.name == "ratio"


def test_odds_ratios_and_differences(table):
    fit = cf.fit("event ~ x", table, "binomial")
    np.testing.assert_allclose(fit.ratio("x", measure="odds").iloc[0], fit.table(exp=True).loc["x"])
    fit = cf.fit("kind ~ x", table, "multinomial")
    np.testing.assert_allclose(fit.ratio("x", measure="odds"), fit.table(exp=True).loc[["some:x", "tons:x"]])
    fit = cf.fit("positive ~ x", table, link="identity", exposure="t")
    assert fit.ratio("x", measure="difference", per=100).estimate.item() == pytest.approx(100 * fit.coef["x"])


def test_an_indicator_goes_from_zero_to_one(table):
    data = table.assign(flag=table.z > 0)
    fit = cf.fit("event ~ flag", data, "binomial")
    shares = data.groupby("flag").event.mean()
    assert fit.ratio("flag").estimate.item() == pytest.approx(shares[True] / shares[False])


def test_dates_rise_by_days(table):
    data = table.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(table.x * 100, "D"))
    dated, plain = cf.fit("y ~ poly(day, 2)", data), cf.fit("y ~ poly(x, 2)", data)
    np.testing.assert_allclose(dated.ratio("day", 100), plain.ratio("x"), rtol=1e-6)
    np.testing.assert_allclose(dated.ratio("day", 100, at={"day": "2020-04-10"}), plain.ratio("x", at={"x": 1}), 1e-6)
    assert 100 * dated.effects().estimate.item() == pytest.approx(plain.effects().estimate.item())


@settings(max_examples=10)
@given(st.integers(-30, 30))
def test_units_dont_matter(table, power):
    unit, formula = 10.0**power, "y ~ x + I(x^2)"
    fit, other = cf.fit(formula, table), cf.fit(formula, table.assign(x=table.x * unit))
    np.testing.assert_allclose(other.ratio("x", unit), fit.ratio("x"), rtol=1e-6)
    np.testing.assert_allclose(other.effects().iloc[0, :2] * unit, fit.effects().iloc[0, :2], rtol=1e-6)


def test_an_ill_conditioned_cubic_stays_exact(table):
    data = table.assign(year=2000 + 8 * table.x)
    raw, orthogonal = cf.fit("y ~ year + I(year^2) + I(year^3)", data), cf.fit("y ~ poly(year, 3)", data)
    for result in (cf.Fit.effects, lambda fit: fit.ratio("year"), lambda fit: fit.ratio("year", at={"year": 2010})):
        np.testing.assert_allclose(result(raw).iloc[:, :2], result(orthogonal).iloc[:, :2], rtol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"variable": "log(x)"}, "ask for 'x'"),
        ({"variable": "t"}, "only the exposure"),
        ({"variable": "y"}, "Choose from: x, g"),
        ({"variable": "g", "by": 1}, "is a factor"),
        ({"variable": "x", "by": 1, "times": 2}, "not both"),
        ({"variable": "x", "times": 0}, "positive"),
        ({"variable": "x", "by": -1}, "'log\\(x\\)' is undefined"),
        ({"variable": "x", "at": 3}, "must map"),
    ],
)
def test_bad_arguments_name_the_remedy(table, arguments, message):
    with pytest.raises(cf.CountfitError, match=message):
        cf.fit("y ~ log(x) + g", table, exposure="t").ratio(**arguments)
