import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf
from countfit.checking import moments
from countfit.checking.terms import PEARSON
from tests import large
from tests.checking.examples import counts, fit_of
from tests.reference import from_r, public_data

PRESTIGE = [1.5, 2, 2.5, 3, 3.5, 4]


@pytest.mark.parametrize(
    ("rows", "mean", "family", "method"),
    [
        (40, 50, "poisson", "chi2"),
        (40, 1, "poisson", "simulation"),
        (900, 1, "poisson", "moments"),
        (900, 50, "negbin", "moments"),
    ],
)
def test_chi_square_is_used_only_where_it_holds(rows, mean, family, method):
    found = cf.fit("y ~ x", counts(rows, mean, 3 if family == "negbin" else None), family).gof()
    assert found["method"].tolist() == [method] * 2


def test_a_true_model_that_the_textbook_test_rejects_is_kept():
    fit = cf.fit("y ~ x", counts(5_000, 1.2))
    assert fit.gof(method="chi2").loc["deviance", "p_value"] < 1e-6
    assert fit.gof().loc["deviance", "p_value"] > 0.05


def test_the_default_p_values_are_uniform():
    p = np.array([cf.fit("y ~ x + z", counts(320, 1, seed=seed)).gof()["p_value"] for seed in range(120)])
    np.testing.assert_allclose(p.mean(axis=0), 0.5, atol=0.07)
    np.testing.assert_allclose(p.std(axis=0), 12**-0.5, atol=0.04)


def test_the_cumulants_of_x2_have_the_poissons_closed_form():
    data = pd.DataFrame({"y": [0, 1, 1, 2, 6] * 100})
    bias, variance, third = moments.centred_cumulants(cf.fit("y ~ 1", data)._estimate, 0)[PEARSON]
    assert (bias, variance, third) == pytest.approx((-1, 2 * 500, 500 * (8 + 4 / 2)), rel=1e-3)


@pytest.mark.parametrize(("family", "zeros"), [("negbin", 0.0), ("zip", 0.3)])
def test_moments_agree_with_simulation(family, zeros):
    fit = cf.fit("y ~ x + z", counts(600, 4, 3 if family == "negbin" else None, zeros), family)
    np.testing.assert_allclose(fit.gof()["p_value"], fit.gof(draws=299)["p_value"], atol=0.1)


@pytest.mark.parametrize("rows", [60, 2_000])
def test_overdispersion_at_small_means_is_found(rows):
    found = cf.fit("y ~ x", counts(rows, 0.8, 0.4)).gof()
    assert found["p_value"].max() <= 0.01
    assert "doesn't fit" in repr(found)


def test_a_simulated_p_value_is_seeded_and_counts_the_data_as_a_draw():
    fit = cf.fit("y ~ x", counts(30, 1))
    p = fit.gof(draws=39)["p_value"]
    np.testing.assert_allclose(p * 40, np.rint(p * 40))
    assert p.equals(fit.update().gof(draws=39)["p_value"])


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ x", "quasipoisson"), ("I(y > 1) ~ x", "binomial"), ("t ~ x", "gamma"), ("factor(times) ~ x", "multinomial")],
)
def test_statistics_without_power_get_no_p_value_until_collapsed(formula, family):
    fit = cf.fit(formula, counts(), family)
    assert fit.gof()["p_value"].isna().all()
    assert fit.gof().verdict.startswith("No test")
    assert fit.gof(by="z", bins=5)["p_value"].between(0.001, 1).all()


def test_frequencies_equal_repeated_rows():
    data = counts(40, 1)
    short, long = cf.fit("y ~ x", data, freq="times"), cf.fit("y ~ x", data.loc[data.index.repeat(data["times"])])
    for check in (cf.Fit.gof, cf.Fit.overdispersion, cf.Fit.zero_inflation, lambda fit: fit.gof("x", 4)):
        pd.testing.assert_frame_equal(check(short), check(long))


def test_collapsed_totals_match_r():
    found, expected = fit_of("articles").gof("phd", PRESTIGE, method="chi2"), from_r("checking")["collapsed"]
    np.testing.assert_allclose(found["statistic"], [expected["deviance"], expected["pearson"]], rtol=1e-6)
    np.testing.assert_allclose(found.table[["observed", "fitted"]].T, [expected["observed"], expected["fitted"]])
    assert found["df"].tolist() == [3, 3]


def test_refitting_to_collapsed_data_matches_r():
    fit = cf.fit("art ~ log(phd) + fem", public_data("pscl", "bioChemists"))
    found, expected = fit.gof("phd", PRESTIGE, refit=True), from_r("checking")["pooled"]
    np.testing.assert_allclose(found["statistic"], [expected["deviance"], expected["pearson"]], rtol=1e-6)
    assert found.loc["pearson", "df"] == expected["df"]


def test_an_offset_is_collapsed_as_an_exposure_is():
    data = counts(mean=5)
    by_offset, by_exposure = cf.fit("y ~ x", data, offset=np.log(data["t"])), cf.fit("y ~ x", data, exposure="t")
    pd.testing.assert_frame_equal(by_offset.gof("x", refit=True), by_exposure.gof("x", refit=True))


def test_collapsing_finds_a_missing_curve_and_spends_df_only_on_what_the_bins_hold():
    data = counts(mean=5)
    assert cf.fit("y ~ I(x > 0)", data).gof("x")["p_value"].max() < 1e-6
    # The bins of z say next to nothing of the slopes in x and t, so only the intercept is spent.
    assert cf.fit("y ~ x + t", data).gof("z").loc["pearson", "df"] == pytest.approx(9, abs=0.15)
    assert cf.fit("y ~ factor(times)", data).gof("times").verdict.startswith("No test")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"bins": [1]}, "Name the column"),
        ({"by": "x", "bins": [2, 1]}, "rising order"),
        ({"by": "w"}, "no column 'w'"),
        ({"by": "x", "bins": [0], "method": "chi2"}, "more bins"),
        ({"method": "exact"}, "not available"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(cf.CountfitError, match=words):
        cf.fit("y ~ x", counts()).gof(**arguments)


@pytest.mark.usefixtures("streaming")
def test_streamed_rows_give_the_same_checks(tmp_path):
    data = large.claims(2_000)
    streamed, held = (
        cf.fit("y ~ x + region", rows, "negbin", exposure="years") for rows in (large.write(data, tmp_path), data)
    )
    for check in (cf.Fit.gof, cf.Fit.zero_inflation, lambda fit: fit.gof("age"), lambda fit: fit.gof("region")):
        pd.testing.assert_frame_equal(check(streamed), check(held), atol=0.02)


@pytest.mark.parametrize("refit", [False, True])
def test_bins_of_dates_and_durations_are_labelled_as_such(refit):
    days = pd.date_range("2021-03-01", periods=40)
    data = pd.DataFrame({"day": days, "age": days - days[0], "y": np.arange(40) % 5 + 8})
    fit = cf.fit("y ~ day", data)
    labels = ["<= 2021-03-10", "(2021-03-10, 2021-03-20]", "(2021-03-20, 2021-03-30]", "> 2021-03-30"]
    for bins in (4, ["2021-03-10", "2021-03-20", "2021-03-30"], days[9:30:10]):
        table = fit.gof(by="day", bins=bins, refit=refit).table
        assert table["rows"].to_dict() == dict.fromkeys(labels, 10)
    if refit:
        assert table["mean day"].iloc[0] == pd.Timestamp("2021-03-05 12:00")
    table = fit.gof(by="age", bins=["9 days", "29 days"], refit=refit).table
    assert table["rows"].to_dict() == {"<= 9 days": 10, "(9 days, 29 days]": 20, "> 29 days": 10}


@pytest.mark.parametrize(("family", "link"), [("poisson", "log"), ("poisson", "sqrt"), ("negbin", "log")])
def test_the_expected_deviance_of_many_rows_is_their_exact_sum(family, link):
    rng = np.random.default_rng(3)
    x, t = rng.random((2, 6000))
    data = {"x": x, "t": t + 0.1, "y": rng.negative_binomial(4, 4 / (4 + (t + 0.1) * (1 + x) ** 2))}
    fit = cf.fit("y ~ x", data, family, link, exposure="t")
    y, mu = np.arange(60)[:, None], fit.fitted.to_numpy()
    law = stats.poisson if family == "poisson" else lambda mean: stats.nbinom(fit.theta, fit.theta / (fit.theta + mean))
    exact = (law(mu).pmf(y) * 2 * (law(y).logpmf(y) - law(mu).logpmf(y))).sum()
    assert moments.expected_deviance(fit._estimate, 0) == pytest.approx((exact, 0), rel=1e-5, abs=1e-3)
