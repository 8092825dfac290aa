import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import countfit as cf
from tests.search.problems import problem


@pytest.mark.parametrize("copies", [1, 5000])
@pytest.mark.parametrize(("link", "power"), [("identity", 1), ("sqrt", 2)])
def test_a_zero_mean_at_the_lowest_dose(link, power, copies):
    dose, y = np.tile([0, 0, 1, 2, 3, 4], copies), np.tile([0, 0, 0, 1, 9, 30], copies)
    fit = cf.fit("y ~ dose", {"y": y, "dose": dose}, link=link)
    assert fit.coef.to_list() == [0, pytest.approx((y.sum() / (dose**power).sum()) ** (1 / power))]
    assert np.isnan(fit.se["Intercept"])
    assert fit.fitted.iloc[0] == 0
    assert "rows 0, 1" in next(note.message for note in fit.notes if note.code == "boundary")


@pytest.mark.parametrize("zeros", [2, 4, 16])
def test_fisher_scoring_reaches_a_level_of_zeros(zeros):
    data = {"y": [0] * zeros + [1, 9, 4, 6], "g": list("a" * zeros + "bbbb")}
    assert cf.fit("y ~ g", data, "negbin", "identity", method="fisher").coef.to_list() == [0, pytest.approx(5)]


def test_a_probability_of_one_under_the_log_link():
    fit = cf.fit("y ~ g", {"y": [1, 1, 1, 1, 0, 0, 0], "g": list("aaabbbb")}, "binomial", "log")
    assert fit.coef.to_list() == [0, pytest.approx(np.log(0.25))]


def test_a_start_is_found_where_a_constant_is_invalid():
    data = pd.DataFrame({"y": [2, 5, 1, 9], "x": [1.0, 2, 1, 3], "o": [-50.0, 0, 0, 0]})
    fit = cf.fit("y ~ x", data, link="identity", offset="o")
    score = (data.y / fit.fitted - 1) @ np.column_stack([np.ones(4), data.x])
    assert fit.fitted.min() > 0
    np.testing.assert_allclose(score, 0, atol=1e-9)


def test_a_link_that_allows_no_fit():
    with pytest.raises(cf.DataError, match="no coefficients give every row a valid mean"):
        cf.fit("y ~ 0 + x", {"y": [1, 2], "x": [-1, 1]}, link="identity")


def test_no_negative_mean_is_predicted():
    fit = cf.fit("y ~ x", {"y": [2, 4, 7, 8], "x": [1, 2, 3, 4]}, link="identity")
    with pytest.warns(cf.CountfitWarning, match="no valid mean"):
        table = fit.predict({"x": [-5.0, 0.5]})
    assert table.loc[0].isna().all()
    assert table.loc[1, "conf_low"] == 0


def test_equally_good_maxima_are_left_open():
    # Only the sum of the two means at x = -1 and x = 1 matters, and that is twice the intercept.
    fit = cf.fit("y ~ x", {"y": [0, 6, 0], "x": [-1, 0, 1]}, link="identity")
    np.testing.assert_allclose(fit.coef, [2, np.nan])
    assert "undetermined" in [note.code for note in fit.notes]


@pytest.mark.parametrize(("theta", "mean", "n"), [(1e-3, 1e4, 20_000), (1e8, 1e9, 400), (5.0, 1e12, 400)])
def test_theta_over_its_whole_range(theta, mean, n):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, n)
    fit = cf.fit("y ~ x", {"x": x, "y": rng.poisson(rng.gamma(theta, mean * np.exp(x) / theta))}, "negbin")
    assert abs(fit.alpha - 1 / theta) < 3 * fit.alpha_se < 0.6 / theta
    assert abs(fit.coef["x"] - 1) < 3 * fit.se["x"]
    assert not fit.notes


def test_the_higher_of_two_negbin_maxima_under_the_sqrt_link():
    case = problem(8911)
    fit = cf.fit(case.formula, case.data, **case.options)
    columns, y = pd.get_dummies(case.data[["x", "g"]], dtype=float).to_numpy(), case.data.y
    columns[:, 0] = stats.zscore(columns[:, 0])

    def loss(b):
        theta, mu = np.exp(b[-1]), np.maximum(columns @ b[:-1], 1e-9) ** 2
        return -stats.nbinom.logpmf(y, theta, theta / (theta + mu)).sum()

    valid = optimize.LinearConstraint(np.column_stack([columns, np.zeros(len(y))]), lb=0)
    starts = np.random.default_rng(0).uniform(0, 4, (8, columns.shape[1] + 1))
    best = min(optimize.minimize(loss, start, method="SLSQP", constraints=valid).fun for start in starts)
    assert fit.loglik == pytest.approx(-best, abs=1e-3)


@pytest.mark.parametrize(("family", "link"), [("poisson", "identity"), ("binomial", "log"), ("gamma", "inverse")])
def test_a_maximum_near_the_edge_takes_few_iterations(family, link):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(5000, 3)), columns=["a", "b", "c"])
    mean = np.exp(data.sum(axis=1) / 3)
    draws = {"poisson": rng.poisson(mean), "binomial": rng.random(5000) < mean / 2, "gamma": rng.gamma(2, mean)}
    assert cf.fit("y ~ .", data.assign(y=1 * draws[family]), family, link).iterations < 20


def test_a_constant_offset_only_moves_the_intercept_at_a_fixed_theta():
    data = pd.DataFrame({"x": [0.0, 1, 2, 3, 4, 5], "y": [2, 1, 6, 4, 11, 9], "o": 10.0})
    plain, moved = (cf.fit("y ~ x", data, "negbin", "identity", theta=3, offset=o).coef for o in (None, "o"))
    np.testing.assert_allclose(moved, plain - [10, 0])
