import numpy as np
import pandas as pd
import pytest

import countfit as cf
from tests.model.absorbed.panels import assert_same, both, codes, panel
from tests.reference import from_r, public_data

ROADS = {"absorb": ["state", "year"], "cluster": "state", "correct": False}


@pytest.mark.parametrize(
    ("name", "response", "options"),
    [
        ("poisson", "fatal", ROADS | {"exposure": "pop"}),
        ("two_way", "fatal", ROADS | {"exposure": "pop", "cluster": ["state", "year"]}),
        ("interacted", "fatal", ROADS | {"absorb": ["state", "breath:year"]}),
        ("gaussian", "log(fatal)", ROADS | {"family": "gaussian"}),
        ("binomial", "breath", ROADS | {"family": "binomial", "absorb": "year"}),
    ],
)
def test_against_fixest(name, response, options):
    fit = cf.fit(f"{response} ~ beertax + unemp", public_data("AER", "Fatalities"), **options)
    expected = from_r("absorbed")[name]
    np.testing.assert_allclose(fit.coef, expected["coef"], 1e-6)
    np.testing.assert_allclose(fit.se, expected["clustered"], 1e-5)
    assert fit.loglik == pytest.approx(expected["loglik"])


def test_effects_against_fixest():
    fit = cf.fit("fatal ~ beertax + unemp", public_data("AER", "Fatalities"), exposure="pop", absorb=["state", "year"])
    effects = fit.absorbed_effects()
    assert list(effects["year"].index) == list(range(1982, 1989))
    for name, expected in from_r("absorbed")["effects"].items():
        np.testing.assert_allclose(effects[name], expected, atol=1e-7)


@pytest.mark.parametrize("absorb", [["g"], ["t", "g"], ["g", "t", "h"]])
@pytest.mark.parametrize(
    ("response", "family", "options"),
    [
        ("y", "poisson", {"exposure": "e", "freq": "n"}),
        ("y", "quasipoisson", {"weights": "e", "offset": "log(n)"}),
        ("y", "poisson", {"cov": "HC3"}),
        ("y", "negbin", {"exposure": "e"}),
        ("y", "negbin", {"cluster": "g"}),
        ("y", "negbin", {"information": "expected", "cov": "HC0"}),
        ("y", "negbin", {"theta": 2.0}),
        ("y", "negbin", {"dispersion": "~ w"}),
        ("b", "binomial", {}),
        ("cbind(y, n)", "quasibinomial", {"link": "probit"}),
        ("b", "binomial", {"link": "cloglog"}),
        ("z", "gaussian", {"weights": "e"}),
        ("z", "gamma", {}),
    ],
)
def test_equals_the_fit_with_dummies(absorb, response, family, options):
    assert_same(*both(f"{response} ~ x + w + f", panel(levels=(24, 4, 6)), family, absorb, **options))


@pytest.mark.parametrize(("formula", "names"), [("y ~ 1", []), ("y ~ 0 + f", ["f[T.b]", "f[T.c]"]), ("y ~ .", ["w"])])
def test_the_effects_take_the_place_of_the_intercept(formula, names):
    fit = cf.fit(formula, panel()[["y", "g", "w", "f"][: 4 if "f" in formula else 3]], absorb="g")
    assert list(fit.table().index) == names
    assert "g (24 levels)" in str(fit)


def test_rows_without_a_level_are_left_out():
    data = panel().astype({"g": float})
    data.loc[:9, "g"] = data.loc[data.g == 5, "w"] = np.nan
    absorbed, dummies = both("y ~ w", data)
    assert_same(absorbed, dummies)
    assert 5 not in absorbed.absorbed_effects()["g"].index


def test_columns_that_the_factors_span_are_aliased():
    data = panel().assign(c=lambda d: np.sin(d.g) + d.t, v=lambda d: 2 * d.w + 1e3 * np.cos(d.g))
    absorbed, dummies = both("y ~ c + w + v + x", data)
    assert_same(absorbed, dummies)
    assert absorbed.coef.isna().tolist() == [True, False, True, False]
    assert "aliased" in codes(absorbed)
    with pytest.warns(cf.CountfitWarning):
        predicted = absorbed.predict(pd.concat([data.head(1), data.head(1).assign(c=9.0)])).estimate
    np.testing.assert_allclose(predicted, [absorbed.fitted[0], np.nan])


def test_a_column_that_they_nearly_span_keeps_its_digits():
    data = panel().assign(v=lambda d: np.sin(d.g) + np.cos(d.t) + 1e-7 * d.w)
    near, plain = (cf.fit(f"y ~ x + {name}", data, "poisson", absorb=["g", "t"]) for name in "vw")
    np.testing.assert_allclose(near.table().iloc[1, :2] * 1e-7, plain.table().iloc[1, :2], 1e-6)
    assert near.test("v", method="score").statistic == pytest.approx(plain.test("w", method="score").statistic)


@pytest.mark.parametrize("size", [1e-30, 1e12])
def test_units_dont_matter(size):
    data = panel()
    fit, scaled = (cf.fit("y ~ x", d, absorb=["g", "t"]) for d in (data, data.assign(x=data.x * size)))
    np.testing.assert_allclose(scaled.coef * size, fit.coef, 1e-8)
    np.testing.assert_allclose(scaled.absorbed_effects()["g"], fit.absorbed_effects()["g"], 1e-7)


@pytest.mark.parametrize("dispersion", [None, "~ f"])
def test_alpha_can_be_zero(dispersion):
    data = panel().assign(y=np.random.default_rng(0).binomial(6, 0.5, 240))
    fit = cf.fit("y ~ x", data, "negbin", absorb=["g", "t"], dispersion=dispersion)
    poisson = fit.update(family="poisson")
    assert (fit.alpha, fit.theta) == ((None, None) if dispersion else (0, np.inf))
    assert "boundary" in codes(fit)
    np.testing.assert_allclose(fit.table().head(1), poisson.table(), 1e-5)
    np.testing.assert_allclose(fit.predict(data), poisson.predict(), 1e-5)
    np.testing.assert_allclose(fit.absorbed_effects()["g"], poisson.absorbed_effects()["g"], 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("response", "family", "levels", "is_noted"),
    [
        ("y", "negbin", 60, True),
        ("b", "binomial", 60, True),
        ("y", "negbin", 4, False),
        ("y", "poisson", 60, False),
        ("cbind(y + 20, n + 20)", "binomial", 60, False),
    ],
)
def test_few_rows_per_level_are_noted_where_they_bias(response, family, levels, is_noted):
    fit = cf.fit(f"{response} ~ w", panel(levels=(levels,)), family, absorb="g", correct=False)
    assert ("incidental" in codes(fit)) == is_noted


@pytest.mark.parametrize(
    ("formula", "options", "error", "words"),
    [
        ("y ~ w", {"absorb": "one"}, cf.DataError, "one level"),
        ("y ~ w", {"absorb": "gg"}, cf.FormulaError, "Did you mean 'g'"),
        ("y ~ w", {"absorb": np.arange(240)}, cf.OptionError, "names of columns"),
        ("y ~ w", {"absorb": "g", "family": "zip"}, cf.OptionError, "zip family"),
        ("y ~ w", {"absorb": "g", "family": "negbin1"}, cf.OptionError, "negbin1 family"),
        ("y ~ w", {"absorb": "g", "link": "identity"}, cf.OptionError, "identity link"),
        ("y ~ w", {"absorb": "g", "penalty": "firth"}, cf.OptionError, "penalty="),
        ("y ~ w + (1 | t)", {"absorb": "g"}, cf.FormulaError, "random effects"),
    ],
)
def test_refusals(formula, options, error, words):
    with pytest.raises(error, match=words):
        cf.fit(formula, panel().assign(one=1), **options)


def test_a_model_too_large_is_refused():
    rows = np.arange(100_000)
    with pytest.raises(cf.DataError, match="too large: 50,000 absorbed levels"):
        cf.fit("y ~ factor(f)", {"y": rows % 3, "f": rows % 2000, "g": rows // 2}, absorb="g")


def test_uncorrected_rows_at_a_limit_count_in_the_scale_as_with_dummies():
    data = panel().assign(y=lambda d: d.y * (d.g >= 10))
    absorbed, dummies = both("y ~ w", data, "quasipoisson", ["g"])
    assert (absorbed.scale, absorbed.se["w"]) == pytest.approx((dummies.scale, dummies.se["w"]), rel=1e-5)
    assert "lowers the scale" in absorbed.notes[0].message


def test_all_zero_levels_dont_hide_overdispersion():
    data = panel().assign(y=lambda d: d.y * (d.g >= 16))
    whole, rest = (cf.fit("y ~ w", rows, "poisson", absorb="g") for rows in (data, data[data.g >= 16]))
    assert codes(whole) == ["separation", "overdispersion"]
    assert whole.notes[-1] == rest.notes[-1]
