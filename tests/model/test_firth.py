import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import countfit as cf

CELLS = pd.DataFrame({"g": list("abc"), "y": [7, 0, 12], "rest": [5, 9, 0], "t": [2.0, 3.0, 5.0]})


def test_a_saturated_model_adds_a_half_to_every_count():
    rates = cf.fit("y ~ 0 + g", CELLS, exposure="t", penalty="firth")
    np.testing.assert_allclose(np.exp(rates.coef), (CELLS.y + 0.5) / CELLS.t, rtol=1e-7)
    np.testing.assert_allclose(rates.se, (CELLS.y + 0.5) ** -0.5, rtol=1e-7)
    odds = cf.fit("cbind(y, rest) ~ 0 + g", CELLS, "binomial", penalty="firth")
    np.testing.assert_allclose(np.exp(odds.coef), (CELLS.y + 0.5) / (CELLS.rest + 0.5), rtol=1e-7)
    levels = cf.fit("g ~ 1", CELLS.assign(n=[7, 1, 12]), "multinomial", freq="n", penalty="firth")
    np.testing.assert_allclose(np.exp(levels.coef), [1.5 / 7.5, 12.5 / 7.5], rtol=1e-7)
    assert "separation" not in [note.code for note in rates.notes + odds.notes]


def test_tests_and_profiles_keep_the_whole_models_penalty():
    fit, totals = cf.fit("y ~ g", CELLS, penalty="firth"), CELLS.y + 0.5
    assert fit.test("g", "lr").statistic == pytest.approx(stats.power_divergence(totals, lambda_=0).statistic)
    pseudo = cf.fit("y ~ g", CELLS.assign(y=totals))
    np.testing.assert_allclose(fit.confint(), pseudo.confint(), rtol=1e-6)
    with pytest.raises(cf.OptionError, match="penalized"):
        fit.test("g", "score")


def negbin_pmf(k, p):
    return stats.nbinom.pmf(k, np.exp(p[1]), special.expit(p[1] - p[0]))


def zip_pmf(k, p):
    return special.expit(p[1]) * (k == 0) + special.expit(-p[1]) * stats.poisson.pmf(k, np.exp(p[0]))


@pytest.mark.parametrize(("family", "pmf"), [("negbin", negbin_pmf), ("zip", zip_pmf)])
def test_the_penalty_covers_all_parameters_jointly(family, pmf):
    y, k = np.array([3, 4, 5, 4, 3, 5, 2, 6, 1, 4]), np.arange(80)

    def penalized(p):
        slopes = np.array([pmf(k, p + h) - pmf(k, p - h) for h in 1e-4 * np.eye(2)]) / 2e-4
        return -np.log(pmf(y, p)).sum() - np.linalg.slogdet(slopes / pmf(k, p) @ slopes.T)[1] / 2

    want = optimize.minimize(penalized, [1.0, 0.5], method="Nelder-Mead", options={"xatol": 1e-6}).x
    fit = cf.fit("y ~ 1", {"y": y}, family, penalty="firth")
    assert [*fit.coef, *np.log([fit.theta] if fit.theta else [])] == pytest.approx(want, rel=1e-4)


def test_freq_and_aliased_columns_change_nothing():
    data = pd.DataFrame({"x": [0.0, 1, 2, 3], "y": [0, 0, 1, 1], "n": [2, 1, 3, 1]})
    plain = cf.fit("y ~ x", data.loc[data.index.repeat(data.n)], "binomial", "cloglog", penalty="firth")
    other = cf.fit("y ~ x + I(2 * x)", data, "binomial", "cloglog", freq="n", penalty="firth")
    pd.testing.assert_frame_equal(other.table(interval="profile")[:2], plain.table(interval="profile"))


def test_a_link_with_an_edge_is_refused():
    with pytest.raises(cf.OptionError, match="log link"):
        cf.fit("y ~ g", CELLS, link="identity", penalty="firth")


def test_a_family_with_a_scale_is_penalized_at_that_scale():
    """With the log link the gaussian's penalty is log(mu), so n mu (mean - mu) + variance = 0."""
    y = np.array([3.0, 41.0, 12.0, 77.0, 25.0])
    mu = (y.mean() + np.sqrt(y.mean() ** 2 + 4 * y.var() / len(y))) / 2
    for unit in (1.0, 1e-3):
        fit = cf.fit("y ~ 1", {"y": y * unit}, "gaussian", "log", penalty="firth")
        assert np.exp(fit.coef["Intercept"]) == pytest.approx(mu * unit, rel=1e-7)


def test_the_gammas_constant_information_leaves_its_estimates_and_tests():
    data = {"y": [3.0, 41.0, 12.0, 77.0, 25.0, 9.0], "x": [0, 1, 0, 2, 1, 1]}
    plain, penalized = (cf.fit("y ~ x", data, "gamma", penalty=penalty) for penalty in (None, "firth"))
    np.testing.assert_allclose(penalized.coef, plain.coef, rtol=1e-7)
    assert penalized.test("x", "lr").statistic == pytest.approx(plain.test("x", "lr").statistic, rel=1e-6)
    # The profile's height is the log-likelihood plus half the log-determinant of X'X, times the scale.
    X = np.column_stack([np.ones(6), data["x"]])
    height = penalized.profile("x", [penalized.coef["x"]]).loglik.iloc[0]
    assert height - plain.loglik == pytest.approx(plain.deviance / 6 * np.linalg.slogdet(X.T @ X)[1] / 2, rel=1e-6)
