import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf


def test_the_gaussian_interval_is_the_textbook_one(table):
    fit, new = cf.fit("amount ~ x + g", table[:12], "gaussian"), pd.DataFrame({"x": [2, 9, 60], "g": "a"})
    mean = fit.predict(new)
    reach = stats.t.ppf(0.95, fit.df_resid) * np.sqrt(fit.scale + mean.std_error**2)
    np.testing.assert_allclose(fit.predict_interval(new, 0.9).T, [mean.estimate - reach, mean.estimate + reach], 1e-5)


@pytest.mark.parametrize("exposure", [0.1, 3, 300, 1e5, 1e9])
def test_counts_match_draws_from_the_mixture(table, exposure):
    fit, new = cf.fit("y ~ x", table[:40], "poisson", exposure="t"), pd.DataFrame({"x": [5.0], "t": exposure})
    link = fit.predict(new, kind="link").iloc[0]
    means = exposure * np.exp(link.estimate + link.std_error * stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000))
    for limit, share in zip(fit.predict_interval(new).iloc[0], (0.025, 0.975), strict=True):
        below, at = (stats.poisson.cdf(count, means).mean() for count in (limit - 1, limit))
        assert below - 6e-4 < share <= at + 6e-4


@pytest.mark.parametrize("family", ["negbin", "negbin1", "zinb", "hurdle_poisson", "truncated_negbin", "genpoisson"])
def test_with_endless_data_the_limits_are_the_fitted_quantiles(table, family):
    data = table.assign(y=table.y + ("truncated" in family), n=10**9)
    fit = cf.fit("y ~ x + z", data, family, freq="n")
    below = fit.probabilities(table[:20], up_to=200).cumsum(axis=1)
    expected = np.column_stack([(below < share).sum(axis=1) for share in (0.1, 0.9)])
    np.testing.assert_array_equal(fit.predict_interval(table[:20], 0.8), expected)


def test_gamma_and_binomial_quantiles(table):
    data = table.assign(many=10**9, failures=5)
    fit = cf.fit("amount ~ x", data, "gamma", freq="many")
    expected = stats.gamma.ppf([0.025, 0.975], 1 / fit.scale, scale=fit.scale * fit.fitted.to_numpy()[:, None])
    np.testing.assert_allclose(fit.predict_interval(), expected, rtol=1e-6)
    fit = cf.fit("cbind(y, failures) ~ x", data, "binomial", freq="many")
    expected = stats.binom.ppf([0.025, 0.975], (data.y + 5).to_numpy()[:, None], fit.fitted.to_numpy()[:, None])
    np.testing.assert_array_equal(fit.predict_interval(), expected)


def test_a_new_group_adds_its_variance(table):
    fit = cf.fit("y ~ x + (1 | unit)", table, exposure="t", correct=False)
    new = pd.DataFrame({"x": [2.0], "t": 1e7})
    link = fit.predict(new, kind="link", group="average").iloc[0]
    low, high = np.log(fit.predict_interval(new, group="new").iloc[0])
    assert high - low == pytest.approx(2 * 1.96 * np.hypot(link.std_error, fit.random_sd.item()), rel=0.01)


def test_a_missing_value_gives_no_interval(table):
    limits = cf.fit("y ~ x", table).predict_interval(pd.DataFrame({"x": [1.0, np.nan]}, ["one", "two"]))
    assert limits.low.isna().to_dict() == {"one": False, "two": True}


@pytest.mark.parametrize(
    ("response", "options", "remedy"),
    [
        ("y", {"family": "quasipoisson"}, "negbin"),
        ("y", {"scale": "pearson"}, "negbin"),
        ("kind", {"family": "multinomial"}, "probabilities"),
    ],
)
def test_it_needs_a_distribution_of_numbers(table, response, options, remedy):
    with pytest.raises(cf.OptionError, match=remedy):
        cf.fit(f"{response} ~ x", table, **options).predict_interval()
