"""What is infinite or can't be estimated never comes out as a finite number."""

import numpy as np
import pytest

import countfit as cf

pytestmark = pytest.mark.filterwarnings("ignore::countfit.errors.CountfitWarning")


@pytest.mark.parametrize("family", ["poisson", "negbin", "hurdle_poisson", "zip", "binomial"])
@pytest.mark.parametrize("empty", ["a", "c"])
def test_a_level_of_zeros(table, family, empty):
    response = "event" if family == "binomial" else "y"
    data = table.assign(y=table[response] * (table.g != empty))
    fit, rest = (cf.fit("y ~ g + x", rows, family, correct=False) for rows in (data, data[data.g != empty]))
    means = fit.means("g", at={"x": 2})
    assert means.estimate[empty] == 0
    assert means.loc[empty].iloc[1:].isna().all()
    np.testing.assert_allclose(means.drop(empty), rest.means("g", at={"x": 2}), rtol=1e-5)
    pair = fit.contrasts("g").loc["a / c"]
    assert pair.estimate == (0 if empty == "a" else np.inf)
    assert pair.iloc[1:].isna().all()
    assert fit.ratio("g").estimate["c / a"] == (np.inf if empty == "a" else 0)
    np.testing.assert_allclose(fit.ratio("x"), rest.ratio("x"), rtol=1e-5)
    effects = fit.effects()
    assert np.isnan(effects.std_error["g[T.c]"])
    np.testing.assert_allclose(effects.loc["x"][:2] * fit.nobs, rest.effects().loc["x"][:2] * rest.nobs, rtol=1e-5)
    assert (fit.predict_interval()[data.g == empty] == 0).all(axis=None)


@pytest.mark.parametrize("formula", ["y ~ g * h", "y ~ interaction(g, h)"])
@pytest.mark.parametrize("family", ["poisson", "hurdle_poisson"])
def test_an_empty_cell(table, formula, family):
    fit = cf.fit(formula, table[(table.g != "c") | (table.h != "v")], family)
    with pytest.warns(cf.CountfitWarning, match="NaN for c"):
        assert fit.means("g").estimate.isna().tolist() == [False, False, True]
    assert fit.contrasts("g").p_value.isna().tolist() == [False, True, True]
    assert fit.ratio("h").estimate.isna().tolist() == [False, False, True]
    assert fit.effects().estimate.isna().tolist() == [False, True, True]


@pytest.mark.parametrize(("family", "response"), [("poisson", "y"), ("binomial", "event")])
def test_collinear_columns_cant_change_alone(table, family, response):
    fit = cf.fit(f"{response} ~ x + twice + z", table.assign(twice=2 * table.x), family)
    assert fit.effects().estimate.isna().tolist() == [True, True, False]
    assert np.isnan(fit.ratio("x").estimate.item())


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_an_infinite_coefficient_of_a_flag_is_a_step_down_to_zero(table, family):
    fit = cf.fit("y ~ flag + x", table.assign(flag=table.z > 1, y=table.event * (table.z <= 1)), family)
    assert fit.effects().estimate["flag"] == pytest.approx(-fit.predict(table.assign(flag=False)).estimate.mean())
    assert fit.ratio("flag").estimate.item() == 0


def test_complete_separation_has_no_slope(table):
    fit = cf.fit("y ~ x", table.assign(y=table.x > 2), "binomial")
    assert fit.effects().isna().all(axis=None)


def test_no_inflation_leaves_the_count_model(table):
    data = table.assign(y=np.random.default_rng(0).binomial(4, 0.3 + 0.1 * table.x))
    inflated, plain = cf.fit("y ~ x + g", data, "zinb"), cf.fit("y ~ x + g", data)
    for result in (cf.Fit.effects, cf.Fit.predict_interval, lambda fit: fit.contrasts("g", at={"x": 1})):
        np.testing.assert_allclose(result(inflated), result(plain), rtol=1e-5)


def test_a_difference_from_a_lone_zero_claims_no_precision():
    # The limit of the delta method is 2 +- 0.28, yet a mean of 2 gives a zero one time in seven.
    fit = cf.fit("y ~ g", {"y": [0, *[1, 3] * 50], "g": ["a", *["b"] * 100]}, correct=False)
    effects = fit.effects()
    assert effects.estimate.item() == pytest.approx(2)
    assert effects.iloc[0, 1:].isna().all()
    assert "firth" in effects.attrs["note"]
    # Firth's means are (total + 1/2) / rows.
    error = fit.update(penalty="firth").effects().std_error.item()
    assert error == pytest.approx(np.sqrt(0.5 + 200.5 / 100**2), 1e-5)
