import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf
from countfit.families import FAMILIES
from tests.reference import from_r

METHODS = ("wald", "lr", "score")


@pytest.mark.parametrize("case", from_r("inference")["anova"], ids=lambda c: "-".join(map(str, list(c.values())[:4])))
def test_anova_agrees_with_r(quine, case):
    table = cf.fit(case["formula"], quine, case["family"]).anova(case["type"], case["method"])
    for column, want in case["want"].items():
        np.testing.assert_allclose(table[column], want, rtol=2e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_likelihood_ratio_is_that_of_separate_fits(fit_of_family, family):
    full, without = fit_of_family(family), fit_of_family(family, "fem")
    if full.loglik is None or family in ("gaussian", "gamma"):
        want = (without.deviance - full.deviance) / full.scale
    else:
        want = 2 * (full.loglik - without.loglik)
    assert full.test("ment", "lr").statistic == pytest.approx(want, rel=1e-6)


@pytest.mark.parametrize("family", ["poisson", "negbin", "zip", "hurdle_poisson", "multinomial", "gamma"])
@pytest.mark.parametrize("method", METHODS)
def test_freq_equals_repeated_rows(fit_of_family, family, method):
    counted, repeated = fit_of_family(family, freq="n"), fit_of_family(family, repeat=True)
    pd.testing.assert_frame_equal(counted.anova(method=method), repeated.anova(method=method), rtol=1e-5)


def test_an_infinite_estimate_leaves_lr_and_score_their_closed_forms(trial):
    fit, totals = cf.fit("y ~ arm", trial), np.array([16, 0, 6])
    assert fit.test("arm", "lr").statistic == pytest.approx(stats.power_divergence(totals, lambda_=0).statistic)
    assert fit.test("arm", "score").statistic == pytest.approx(stats.chisquare(totals).statistic)
    assert fit.test("arm[T.c] = 0", "score").statistic == pytest.approx(stats.chisquare([16, 6]).statistic)
    assert fit.test("arm[T.b] = 0", "lr", "less").statistic == pytest.approx(-np.sqrt(32 * np.log(2)))
    assert np.isnan(fit.test("arm").statistic)
    assert 'method="lr"' in str(fit.test("arm"))
    with pytest.warns(cf.CountfitWarning, match="no test of arm"):
        fit.anova(method="wald")


@pytest.mark.parametrize("method", METHODS)
def test_df_counts_only_what_is_estimable(quine, method):
    data = quine.assign(older=quine.Age >= "F2", twice=2 * quine.row)
    fit = cf.fit("Days ~ older + Age + row + twice", data)
    assert fit.anova(method=method).df.tolist() == [0, 2, 0, 0]
    assert fit.anova(1, method).df.tolist() == [1, 2, 1, 0]
    plain = cf.fit("Days ~ Age + row", data).test("row = 0.001", method).statistic
    for text in ("row = 0.001", "row + 2 * twice = 0.001"):
        assert fit.test(text, method).statistic == pytest.approx(plain)
    with pytest.raises(cf.OptionError, match="aliased"):
        fit.test("twice = 0", method)


@pytest.mark.parametrize("method", METHODS)
def test_nearly_collinear_columns_give_the_test_of_their_span(quine, method):
    data = quine.assign(year=1990 + quine.row % 30)
    raw = cf.fit("Days ~ year + I(year^2) + I(year^3)", data, "poisson").test("year, I(year^2), I(year^3)", method)
    assert raw.statistic == pytest.approx(
        cf.fit("Days ~ poly(year, 3)", data, "poisson").anova(method=method).iloc[0, 0], 1e-5
    )


@pytest.mark.parametrize("method", METHODS)
def test_one_sided_p_values_halve_the_two_sided_one(quine, method):
    fit = cf.fit("Days ~ Eth", quine, "quasipoisson")
    both, less, greater = (fit.test("Eth[T.N] = -0.3", method, side) for side in ("two-sided", "less", "greater"))
    assert (less.p_value, greater.p_value) == pytest.approx((both.p_value / 2, 1 - both.p_value / 2))
    assert (both.distribution, less.distribution, both.df_resid) == ("F", "t", 144)


def test_each_part_has_its_own_terms(quine):
    fit = cf.fit("Days ~ Eth + Age | Eth", quine, "zinb", dispersion="~ Sex")
    assert fit.anova(method="score").df.to_dict() == {"Eth": 1, "Age": 3, "dispersion:Sex": 1, "zero:Eth": 1}
    assert fit.test("Eth").statistic == pytest.approx(fit.table().statistic["Eth[T.N]"] ** 2)


@pytest.mark.parametrize("method", METHODS)
def test_absorbing_a_factor_changes_no_test(epil, method):
    absorbed = cf.fit("y ~ V4 + period", epil, "poisson", absorb="subject")
    explicit = cf.fit("y ~ V4 + period + C(subject)", epil, "poisson")
    assert absorbed.test("V4, period", method).statistic == pytest.approx(explicit.test("V4, period", method).statistic)


def test_the_three_tests_of_a_mixed_model_agree_near_the_estimate(epil):
    fit = cf.fit("y ~ lbase + V4 + (1 | subject)", epil)
    found = [fit.test(f"lbase = {fit.coef['lbase'] + 0.02}", method).statistic for method in METHODS]
    assert found == pytest.approx([found[0]] * 3, rel=0.01)


def test_a_test_prints_as_a_sentence(quine):
    fit = cf.fit("Days ~ Eth * Sex", quine, "quasipoisson")
    test = fit.test("Eth:Sex", "lr")
    assert (
        str(test)
        == f"Likelihood-ratio test of 'Eth:Sex': F = {test.statistic:.3g} on 1 and 142 df, p = {test.p_value:.4f}."
    )
    assert "reference level" in str(fit.test("Eth"))


def test_the_simulated_p_value_is_that_of_the_exact_null_distribution():
    fit, y = cf.fit("y ~ 1", {"y": [5]}), np.arange(40)
    statistics = 2 * (stats.poisson.logpmf(y, y) - stats.poisson.logpmf(y, 2))
    exact = stats.poisson.pmf(y, 2) @ (statistics >= statistics[5])
    found = fit.test("Intercept = log(2)", "lr", bootstrap=299)
    assert found.p_value == pytest.approx(exact, abs=0.06)
    assert (found.p_value * 300).is_integer()
    assert exact > 2 * fit.test("Intercept = log(2)", "lr").p_value


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_drops_that_start_from_a_sample_are_those_of_separate_fits(family):
    rng = np.random.default_rng(8)
    data = {"x": rng.normal(size=30_000), "z": rng.normal(size=30_000), "idle": rng.normal(size=30_000)}
    data["y"] = rng.poisson(np.exp(1 + 0.7 * data["x"] - 0.4 * data["z"]) * rng.gamma(3, 1 / 3, 30_000))
    fits = [cf.fit(f"y ~ {terms}", data, family) for terms in ("1", "x", "x + z", "x + z + idle")]
    expected = 2 * np.diff([fit.loglik for fit in fits])
    np.testing.assert_allclose(fits[-1].anova(type=1)["statistic"], expected, rtol=1e-8, atol=1e-6)
