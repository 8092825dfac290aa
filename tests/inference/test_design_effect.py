"""Likelihood-ratio and score tests, profiles and comparisons under errors that aren't the likelihood's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

import countfit as cf
from countfit.inference.profile import confint
from countfit.inference.testing import run_test
from countfit.model.covariance.base import Computed
from countfit.model.fitted import Uncertainty

METHODS = ("wald", "lr", "score")
AGES = ["Age[T.F1]", "Age[T.F2]", "Age[T.F3]"]


def test_a_likelihood_ratio_is_divided_by_its_mean_design_effect(quine):
    plain = cf.fit("Days ~ Eth + Age", quine, "poisson")
    robust = plain.update(cov="HC0", correct=False)
    effects = linalg.eigvalsh(*(fit.vcov.loc[AGES, AGES] for fit in (robust, plain)))
    test = robust.test("Age", "lr")
    assert test.statistic == pytest.approx(plain.test("Age", "lr").statistic / effects.mean())
    moments = (effects**2).mean() / effects.mean() ** 2
    assert test.p_value == pytest.approx(stats.chi2.sf(test.statistic / moments, 3 / moments))
    assert "design effect" in test.note


@pytest.mark.parametrize("options", [{"cov": "HC0"}, {"cov": "HC3"}, {"cluster": "school"}])
def test_the_score_test_is_the_generalized_one(quine, options):
    data = quine.assign(school=quine.row % 25)
    x = (data.Eth == "N") - (data.Eth == "N").mean()
    scores = x * (data.Days - data.Days.mean())
    if "cluster" in options:
        variance = (scores.groupby(data.school).sum() ** 2).sum() * 25 / 24
    else:
        variance = (scores**2).sum() / (1 - (options["cov"] == "HC3") / 146) ** 2
    fit = cf.fit("Days ~ Eth", data, correct=False, **options)
    assert fit.test("Eth", "score").statistic == pytest.approx(scores.sum() ** 2 / variance)


@pytest.mark.parametrize("method", ["lr", "score"])
def test_a_sequential_test_is_that_of_the_smaller_model(quine, method):
    table = cf.fit("Days ~ Eth + Age + Lrn", quine, cov="HC0", correct=False).anova(1, method)
    alone = cf.fit("Days ~ Eth + Age", quine, cov="HC0", correct=False).test("Age", method)
    # The likelihood ratio's design effect comes from the residuals of the whole model.
    assert table.statistic["Age"] == pytest.approx(alone.statistic, rel=1e-6 if method == "score" else 0.1)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ lbase + V4", {}),
        ("y ~ lbase + V4", {"family": "negbin", "cluster": "subject"}),
        ("y ~ lbase + V4", {"family": "gaussian", "cov": "HC1"}),
        ("y ~ period + V4", {"absorb": "subject"}),
        ("y ~ lbase + V4 + (1 | subject)", {"cluster": "subject"}),
    ],
)
def test_the_three_tests_agree_near_the_estimate(epil, formula, options):
    fit = cf.fit(formula, epil, **options)
    found = [fit.test(f"V4 = {fit.coef['V4'] + 0.05 * fit.se['V4']}", method) for method in METHODS]
    assert [test.statistic for test in found] == pytest.approx([0.05**2] * 3, rel=0.1)
    assert found[0].df_resid == found[1].df_resid


def test_a_profile_interval_ends_where_the_rescaled_test_rejects(epil):
    fit = cf.fit("y ~ trt + lbase", epil, cluster="subject")
    ends = fit.confint("lbase", method="profile").iloc[0, 1:].tolist()
    assert [fit.test(f"lbase = {end!r}", "lr").p_value for end in ends] == pytest.approx([0.05, 0.05], rel=1e-5)
    critical = stats.t.ppf(0.975, fit.df_test["lbase"])
    assert fit.profile("lbase", ends).signed_root.tolist() == pytest.approx([-critical, critical], rel=1e-5)


def test_a_variance_that_is_estimated_again_gives_the_normal_models_t(quine):
    """With many events a negative binomial is a normal model of the logarithms, whose exact interval is Wald's t."""
    y = np.round(1e6 * np.exp(0.01 * np.random.default_rng(0).normal(size=8)))
    estimate = cf.fit("y ~ x", {"y": y, "x": np.arange(8) % 2}, "negbin", correct=False)._estimate
    wider = Computed(estimate.bread * 8 / 6, "wider", 6)
    estimate = replace(estimate, known={"uncertainty": Uncertainty(wider)})
    want = stats.ttest_ind(np.log(y[1::2]), np.log(y[::2]))
    for method in METHODS:
        assert run_test(estimate, "x", method).p_value == pytest.approx(want.pvalue, rel=0.01)
    ends = confint(estimate, "x", 0.95, "profile").iloc[0, 1:]
    assert ends.tolist() == pytest.approx(list(want.confidence_interval()), abs=2e-4)


def test_an_infinite_estimate_takes_the_design_effect_of_the_others(quine):
    fit = cf.fit("Days ~ Eth + none", quine.assign(none=quine.row <= 3, Days=quine.Days * (quine.row > 3)))
    plain = fit.update(family="poisson")
    assert 5 < plain.test("none", "lr").statistic / fit.test("none", "lr").statistic < 20
    bounds = [each.confint(fit.coef.index[-1], method="profile").conf_high.iloc[0] for each in (plain, fit)]
    assert bounds[0] + 1 < bounds[1] < np.inf


@pytest.mark.parametrize(
    ("smaller", "larger", "term", "options"),
    [
        ("Eth", "Eth + Age", "Age", {}),
        ("row", "poly(row, 1) + I(row^2)", "I(row^2)", {"cov": "HC1"}),
        ("Eth", "Eth + row", "row", {"absorb": "Age"}),
        ("Eth", "Eth + Age", "Age", {"family": "negbin", "cluster": "school"}),
    ],
)
def test_compare_rescales_as_test_does(quine, smaller, larger, term, options):
    fits = [cf.fit(f"Days ~ {terms}", quine.assign(school=quine.row % 12), **options) for terms in (smaller, larger)]
    row = cf.compare(fits).iloc[1]
    want = fits[1].test(term, "lr")
    assert (row.statistic, row.p_value) == pytest.approx((want.statistic, want.p_value), rel=1e-5)
    assert "design effect" in row.test


@pytest.mark.parametrize("family", ["negbin", "zip"])
def test_a_test_of_the_variance_is_never_rescaled(quine, family):
    larger = cf.fit("Days ~ Eth", quine, family)
    corrected, plain = (cf.compare(cf.fit("Days ~ Eth", quine, each), larger).iloc[1] for each in (None, "poisson"))
    pd.testing.assert_series_equal(corrected, plain)


def test_a_simulated_p_value_follows_robust_errors(quine):
    small, large = cf.fit("Days ~ Eth", quine), cf.fit("Days ~ Eth + Sex", quine)
    want = large.test("Sex", "lr").p_value
    assert large.test("Sex", "lr", bootstrap=299).p_value == pytest.approx(want, abs=0.07)
    assert cf.compare(small, large, bootstrap=299).p_value.iloc[1] == pytest.approx(want, abs=0.07)


@pytest.mark.parametrize("method", METHODS)
def test_a_coefficient_without_an_error_has_no_test(quine, method):
    data = quine.assign(school=quine.row % 12, law=quine.row % 12 == 0)
    fit = cf.fit("Days ~ Eth + law", data, cluster="school")
    test = fit.test("law", method)
    assert np.isnan([test.statistic, test.p_value]).all()
    assert "no standard error for law" in test.note
    with pytest.warns(cf.CountfitWarning, match="no test of law. There is no standard error"):
        table = fit.anova(method=method)
    assert table.p_value["Eth"] == pytest.approx(fit.test("Eth", method).p_value)
    assert fit.test("Eth").df_resid == pytest.approx(fit.df_test["Eth[T.N]"])
    assert fit.confint(method="profile").conf_low.isna().tolist() == [False, False, True]


def clustered(clusters, slopes, seed):
    """Counts in which no slope has an effect on average, though each has one in every cluster."""
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(clusters), 15)
    x = rng.normal(size=(len(g), slopes))
    y = rng.poisson(np.exp(2 + 0.15 * (x * rng.normal(size=(clusters, slopes))[g]).sum(axis=1)))
    return pd.DataFrame(x).add_prefix("x").assign(g=g, y=y)


@pytest.mark.slow
def test_a_joint_test_under_few_clusters_holds_its_level():
    fits = [cf.fit("y ~ x0 + x1 + x2 + x3 + x4", clustered(12, 5, seed), cluster="g") for seed in range(150)]
    for method in ("wald", "lr"):
        assert np.mean([fit.test("x0, x1, x2, x3, x4", method).p_value < 0.05 for fit in fits]) <= 0.08


def test_a_joint_wald_test_is_hotellings_and_survives_saving(tmp_path):
    fit = cf.fit("y ~ x0 + x1 + x2 + x3 + x4", clustered(25, 5, 0), cluster="g")
    slopes = fit.coef.index[1:].tolist()
    chi2 = fit.coef[slopes] @ np.linalg.solve(fit.vcov.loc[slopes, slopes], fit.coef[slopes])
    fit.save(tmp_path / "model.json")
    for test in (fit.test(slopes), cf.load(tmp_path / "model.json").test(slopes)):
        assert (test.statistic, test.df_resid) == pytest.approx((chi2 * 20 / (24 * 5), 20))
    plain = fit.update(correct=False).test(slopes)
    assert (plain.statistic, plain.df_resid) == pytest.approx((chi2 / 5, 24))


def test_a_hypothesis_on_a_few_treated_clusters_has_their_degrees_of_freedom():
    data = pd.DataFrame({"g": np.repeat(np.arange(30), 4), "period": np.tile(list("abcd"), 30)})
    data = data.assign(treated=data.g < 6, y=np.random.default_rng(0).poisson(20, 120))
    test = cf.fit("y ~ treated * period", data, cluster="g").test("treated:period")
    # Hotelling's test between samples of 6 and 24 with unequal covariances has about 7.6 - 2 df.
    assert 4 < test.df_resid < 6.5


def test_a_rare_level_leaves_its_factor_a_test():
    rng = np.random.default_rng(0)
    level = np.repeat(list("abcde"), [60, 30, 10, 5, 3])
    fit = cf.fit("y ~ level", {"level": level, "y": rng.poisson(rng.gamma(2, np.where(level == "b", 9, 3)))})
    assert fit.df_test.min() < 3
    assert max(fit.test("level", method).p_value for method in METHODS) < 0.02


def test_a_posterior_has_the_width_of_the_robust_errors(quine):
    fit = cf.fit("Days ~ Eth", quine)
    posterior = fit.posterior(2000)
    np.testing.assert_allclose(posterior.table().std_error, fit.se, rtol=0.15)
    assert "design effect" in repr(posterior)
    assert fit.update(family="poisson").posterior(2000).design_effect == 1


def test_other_methods_take_a_fit_with_corrected_errors(quine):
    corrected, plain = (cf.fit("Days ~ Eth", quine, family) for family in (None, "poisson"))
    other = cf.fit("Days ~ Sex", quine)
    assert cf.vuong(corrected, other).statistic == cf.vuong(plain, other).statistic
    for kind in ("case", "parametric"):
        pd.testing.assert_frame_equal(corrected.bootstrap(20, kind).draws, plain.bootstrap(20, kind).draws)


def test_a_sequential_wald_test_is_of_the_coefficient_without_the_later_terms():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 200))
    data = {"x": x, "z": z + x, "y": z + x + rng.normal(size=200) * np.exp(x * z / 2)}
    fit = cf.fit("y ~ x + z", data, "gaussian", cov="HC0", correct=False)
    # In a linear model, the slope without z is exactly b_x + b_z times the slope of z on x.
    expected = fit.test(f"x + {np.polyfit(x, z + x, 1)[0]} * z = 0")
    assert fit.anova(type=1)["p_value"]["x"] == pytest.approx(expected.p_value, rel=1e-6, abs=0)
