"""Mixtures at their global maximum and on their boundaries; and a user's own family."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import countfit as cf


def codes(fit):
    return {note.code for note in fit.notes}


def test_the_higher_of_two_maxima_is_found():
    rng = np.random.default_rng(4)
    x = np.append(rng.uniform(0, 1, 80), rng.uniform(5, 6, 12))
    y = np.append(rng.poisson(np.exp(0.4 + 1.3 * x[:80])) * (rng.random(80) > 0.2), np.zeros(12))

    def minus_loglik(b):
        pi = special.expit(b[2])
        return -np.log(pi * (y == 0) + (1 - pi) * stats.poisson.pmf(y, np.exp(b[0] + b[1] * x))).sum()

    falling, rising = (
        optimize.minimize(minus_loglik, [1.3, slope, -2], method="Nelder-Mead", tol=1e-10) for slope in (-0.4, 1.5)
    )
    assert falling.x[1] < 0 < rising.x[1]
    assert rising.fun < falling.fun - 1
    np.testing.assert_allclose(cf.fit("y ~ x", {"y": y, "x": x}, "zip").coef, rising.x, atol=1e-5)


@pytest.fixture
def regular():
    rng = np.random.default_rng(1)
    x = rng.uniform(1, 2, 200)
    return pd.DataFrame({"x": x, "y": rng.binomial(4, x / 4), "g": np.resize(["a", "b"], 200)})


@pytest.mark.parametrize(
    ("family", "zero"), [("negbin", ""), ("negbin1", ""), ("zip", ""), ("zinb", ""), ("zip", "| g")]
)
def test_boundaries_give_the_poisson_fit(regular, family, zero):
    poisson, fit = cf.fit("y ~ x", regular), cf.fit(f"y ~ x {zero}", regular, family)
    pd.testing.assert_frame_equal(fit.table().iloc[:2], poisson.table(), rtol=1e-5)
    pd.testing.assert_frame_equal(
        fit.predict(regular)[["estimate", "std_error"]], poisson.predict()[["estimate", "std_error"]], rtol=1e-5
    )
    assert fit.loglik == pytest.approx(poisson.loglik, abs=1e-9)
    assert fit.aic == pytest.approx(poisson.aic + 2 * (len(fit.coef) - 2 + (fit.theta is not None)))
    assert codes(fit) == {"boundary"}
    assert (fit.theta, fit.alpha) in [(np.inf, 0), (None, None)]
    if family.startswith("zi"):
        assert fit.coef["zero:Intercept"] == -np.inf
        assert fit.predict(regular, kind="zero")["estimate"].max() == 0


@pytest.mark.parametrize("family", ["zip", "hurdle_poisson", "hurdle_negbin"])
def test_separation_in_the_zero_part(family):
    rng = np.random.default_rng(2)
    kept = pd.DataFrame({"y": rng.negative_binomial(3, 0.5, 150) * (rng.random(150) > 0.3), "g": "a"})
    fit = cf.fit("y ~ 1 | g", pd.concat([kept, pd.DataFrame({"y": [0] * 9, "g": "b"})]), family)
    reduced = cf.fit("y ~ 1 | 1", kept, family)
    assert fit.coef["zero:g[T.b]"] == np.inf
    assert codes(fit) == {"separation"}
    pd.testing.assert_frame_equal(fit.table().iloc[:2], reduced.table(), rtol=1e-5)
    assert fit.loglik == pytest.approx(reduced.loglik)
    assert fit.predict({"g": ["b"]})["estimate"].item() == 0


def test_a_truncated_negbin_can_end_in_the_logarithmic_series():
    y = np.array([1] * 60 + [2] * 8 + [3, 5, 9, 30, 80])
    best = optimize.minimize_scalar(
        lambda p: -stats.logser.logpmf(y, p).sum(), bounds=(0.1, 0.9999), options={"xatol": 1e-12}
    )
    fit = cf.fit("y ~ 1", {"y": y}, "truncated_negbin")
    assert (fit.theta, fit.coef["Intercept"]) == (0, -np.inf)
    assert fit.loglik == pytest.approx(-best.fun)
    assert fit.fitted.iloc[0] == pytest.approx(y.mean())
    assert "boundary" in codes(fit)


def test_compoisson_ends_in_the_geometric():
    y = np.random.default_rng(0).negative_binomial(0.3, 0.1, 200)
    fit = cf.fit("y ~ 1", {"y": y}, "compoisson")
    assert fit.dispersion.loc["nu", "estimate"] == 0
    assert fit.loglik == pytest.approx(stats.geom.logpmf(y + 1, 1 / (1 + y.mean())).sum())


def test_multinomial_with_an_empty_cell():
    data = pd.DataFrame({"g": list("uuuvv"), "y": list("abcbc"), "n": [4, 2, 6, 3, 9]})
    fit = cf.fit("y ~ g", data, "multinomial", freq="n")
    assert fit.coef.to_list() == pytest.approx([np.log(2 / 4), np.inf, np.log(6 / 4), np.inf])
    np.testing.assert_allclose(
        fit.probabilities({"g": ["u", "v"]}), [[4 / 12, 2 / 12, 6 / 12], [0, 0.25, 0.75]], atol=1e-12
    )


@pytest.mark.parametrize("family", ["poisson", "negbin", "zip", "zinb", "hurdle_negbin", "genpoisson"])
def test_a_response_of_zeros(family):
    fit = cf.fit("y ~ 1", {"y": [0] * 8}, family)
    assert fit.loglik == 0
    assert fit.fitted.to_list() == [0] * 8
    assert "separation" in codes(fit)


def test_a_truncated_response_refuses_a_zero():
    with pytest.raises(cf.DataError, match=r"'y' is zero in row 2 .*hurdle"):
        cf.fit("y ~ 1", {"y": [1, 3, 0]}, "truncated_poisson")


class OwnNegbin(cf.CountFamily):
    name = "own"
    extra = ("size",)

    def loglik(self, obs, eta):
        size = np.exp(eta[1])
        return stats.nbinom.logpmf(obs.y, size, size / (size + self.mu(obs, eta)))


def test_a_loglik_is_all_that_a_family_needs():
    ships = cf.datasets.load("crabs").assign(t=lambda d: 1 + d.dark)
    own, built_in = (cf.fit("satellites ~ width", ships, family, exposure="t") for family in (OwnNegbin, "negbin"))
    pd.testing.assert_frame_equal(own.table(), built_in.table(), rtol=1e-5)
    pd.testing.assert_frame_equal(own.predict(), built_in.predict(), rtol=1e-5)
    pd.testing.assert_frame_equal(own.marginal(), built_in.marginal(), rtol=1e-6)
    assert (own.aic, own.pearson_chi2) == pytest.approx((built_in.aic, built_in.pearson_chi2))
    assert own.dispersion.loc["size"].to_list() == pytest.approx(built_in.dispersion.loc["theta"].to_list(), rel=1e-5)
    assert own.simulate(30).mean().mean() == pytest.approx(own.fitted.mean(), rel=0.1)
    assert "Own regression" in str(own)


def test_a_higher_maximum_at_alpha_zero_is_found():
    x = [0.15, 0.16, 1.01, -1.98, -2.93, -1.09, 0.31, 2.19, 0.98, -1.31]
    data = pd.DataFrame({"y": [0, 2, 2, 35, 420, 1, 1, 1, 2, 11], "x": x, "g": [0, 1] * 5})
    poisson, fit = cf.fit("y ~ x + g", data), cf.fit("y ~ x + g", data, "negbin")
    assert (fit.theta, fit.loglik) == (np.inf, pytest.approx(poisson.loglik))
    many = cf.fit_many("~ x + g", data, responses=data[["y"]], family="negbin")
    np.testing.assert_allclose(many.table()["estimate"], poisson.coef)


def test_truncated_ones_at_their_limit_add_nothing_to_pearsons_statistic():
    data = pd.DataFrame({"y": [1, 1, 1, 2, 3, 5], "g": list("aaabbb"), "t": [0.3, 7.0, 1.9, 1, 2, 1]})
    whole = cf.fit("y ~ g", data, "truncated_poisson", exposure="t")
    rest = cf.fit("y ~ 1", data.tail(3), "truncated_poisson", exposure="t")
    assert whole.pearson_chi2 == pytest.approx(rest.pearson_chi2)


@pytest.mark.parametrize("link", ["sqrt", "identity", "inverse"])
@pytest.mark.parametrize("family", ["compoisson", "zi_compoisson", "hurdle_compoisson", "negbin1", "genpoisson"])
def test_with_one_factor_every_link_reaches_the_same_likelihood(family, link):
    g = np.arange(40) % 2
    data = {"g": g, "y": np.random.default_rng(1).negative_binomial(3, 3 / (6 + 2 * g))}
    assert cf.fit("y ~ g", data, family, link=link).loglik == pytest.approx(cf.fit("y ~ g", data, family).loglik)
