"""Tests, checks, effects, files and reports on a mixed fit."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import countfit as cf
from countfit.cli import main
from countfit.sklearn import CountRegressor
from tests.grouped import epilepsy, simulated, ticks
from tests.reference import from_r


@pytest.fixture(scope="module")
def single():
    return cf.fit("y ~ lbase + trt + (1 | subject)", epilepsy(), quadrature=1)


def test_likelihood_ratios_and_intervals_agree_with_glmmtmb(single):
    want = from_r("mixed")["single"]
    assert single.anova()["statistic"].tolist() == pytest.approx(want["lr"], abs=1e-5)
    assert single.test("trt", method="lr").statistic == pytest.approx(want["lr"][1], abs=1e-5)
    ends = np.array(want["profile"])
    ends[3] = np.exp(ends[3])
    assert single.confint().to_numpy()[:, 1:] == pytest.approx(ends, abs=2e-4)
    assert single.random_table().to_numpy()[0, 2:] == pytest.approx(want["wald"], abs=1e-4)


def test_profile_of_a_correlated_slope():
    data = simulated().assign(x=lambda d: 50 + 10 * d.x)
    fit = cf.fit("y ~ x + (x | g)", data)
    for name, (centre, low, high) in fit.confint(["sd(g:Intercept)", "sd(g:x)"]).iterrows():
        assert fit.profile(name, [low, centre, high])["statistic"].tolist() == pytest.approx(
            [3.8415, 0, 3.8415], abs=1e-3
        )
    assert fit.profile("sd(g:x)", [0])["loglik"][0] == pytest.approx(
        cf.fit("y ~ x + (1 | g)", data, quadrature=1).loglik
    )


def test_profile_of_a_variance_at_zero():
    fit = cf.fit("y ~ x + (1 | g)", simulated().assign(y=lambda d: 2 + d.index // 30 % 3))
    centre, low, high = fit.confint("sd(g:Intercept)").iloc[0]
    assert (centre, low) == (0, 0)
    assert fit.profile("sd(g:Intercept)", [high])["statistic"].iloc[0] == pytest.approx(3.8415, abs=1e-3)


def test_compare_corrects_for_the_boundary_under_one_approximation():
    data = epilepsy()
    none, one, two = (
        cf.fit(f"y ~ lbase + visit{terms}", data) for terms in ("", " + (1 | subject)", " + (visit | subject)")
    )
    table = cf.compare(none, one, two)
    laplace = one.update(quadrature=1).loglik
    assert table["loglik"].tolist() == pytest.approx([none.loglik, laplace, two.loglik], abs=1e-7)
    first, second = table["statistic"][1:]
    want = [stats.chi2.sf(first, 1) / 2, (stats.chi2.sf(second, 1) + stats.chi2.sf(second, 2)) / 2]
    assert np.log(table["p_value"][1:]).tolist() == pytest.approx(np.log(want))
    assert cf.compare(none, one)["loglik"].iloc[1] == one.loglik


def test_compare_knows_a_grouping_under_another_name():
    brood, both = (cf.fit(f"TICKS ~ height + (1 | {groups})", ticks()) for groups in ("BROOD", "LOCATION/BROOD"))
    assert cf.compare(brood, both)["test"].iloc[1] == "LR chi-square, boundary-corrected"


def test_simulation_draws_new_effects(single):
    draws, average = single.simulate(4000), single.predict(group="average")["estimate"]
    assert (draws.mean(axis=1) / average).mean() == pytest.approx(1, abs=0.01)
    relative = np.cov(draws.div(average, axis=0).iloc[[16, 17, 20]])
    assert (relative[0, 1], relative[0, 2]) == pytest.approx((np.expm1(single.random_sd.iloc[0] ** 2), 0), abs=0.04)


def test_bootstrap_has_the_spread_of_the_mixed_model(single):
    errors = single.bootstrap(100).table(dispersion=True)["std_error"]
    assert errors.tolist() == pytest.approx([*single.se, *single.random_table()["std_error"]], rel=0.25)


def test_quantile_residuals_are_normal_in_small_groups():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(4000) // 2, "y": rng.poisson(np.exp(2 + rng.normal(0, 0.6, 2000)).repeat(2))})
    fit = cf.fit("y ~ (1 | g)", data)
    assert fit.residuals("quantile").std() == pytest.approx(1, abs=0.04)
    assert fit.residuals("pearson", standardized=True).std() == pytest.approx(1, abs=0.06)
    assert fit.overdispersion().loc["pearson", "statistic"] == pytest.approx(1, abs=0.1)
    assert not fit.notes


def test_plots_show_no_misfit_of_a_true_model():
    rng = np.random.default_rng(0)
    g, x = np.arange(3000) // 3, rng.normal(size=3000)
    data = pd.DataFrame({"g": g, "x": x, "y": rng.poisson(np.exp(0.2 + 0.4 * x + rng.normal(0, 0.8, 1000)[g]))})
    fit = cf.fit("y ~ x + (1 | g)", data)
    assert fit.residuals("quantile").mean() == pytest.approx(0, abs=0.04)
    curve, trend = (figure.axes[0].lines for figure in (fit.plot.curve("x"), fit.plot.residuals()))
    assert np.interp(x, *longest(curve)).mean() == pytest.approx(data.y.mean(), rel=0.05)
    assert np.abs(longest(trend)[1]).mean() < 0.08


def longest(lines):
    return max((line.get_data() for line in lines if line.get_linestyle() != "None"), key=lambda xy: len(xy[0]))


def test_leverage_is_that_of_the_penalized_fit(single):
    data, mu = epilepsy(), single.fitted.to_numpy()
    columns = np.column_stack([np.ones(236), data.lbase, data.trt == "progabide", pd.get_dummies(data.subject)])
    inverse = np.linalg.inv(columns.T * mu @ columns + np.diag([0] * 3 + [single.random_sd.iloc[0] ** -2] * 59))
    leverage, influence = mu * (columns @ inverse * columns).sum(axis=1), single.influence()
    assert influence["leverage"].tolist() == pytest.approx(leverage)
    shift = columns @ inverse[1] * (data.y - mu) / (1 - leverage) / np.sqrt(inverse[1, 1])
    assert influence["dfbetas:lbase"].tolist() == pytest.approx(shift, abs=1e-7)


def test_simulated_checks_find_what_the_effects_leave(single):
    check = single.overdispersion(draws=39)
    assert check.loc["pearson", ["p_value", "method"]].tolist() == [1 / 40, "simulation"]
    assert check.loc["lr", "statistic"] == pytest.approx(2 * (single.update(family="negbin").loglik - single.loglik))
    assert single.zero_inflation(draws=39).index.tolist() == ["simulated"]
    assert "quasipoisson" not in single.notes[0].message + check.verdict


def test_effects_are_for_a_typical_group(single):
    assert single.ratio("lbase")["estimate"].iloc[0] == pytest.approx(np.exp(single.coef["lbase"]))
    typical = single.predict(group="new")["estimate"].mean()
    assert single.effects().loc["lbase", "estimate"] == pytest.approx(single.coef["lbase"] * typical)
    assert "typical group" in str(single.explain())


def test_what_has_no_meaning_is_refused(single):
    clustered = single.update(cluster="subject")
    for asked in (
        single.posterior,
        lambda: single.bootstrap(kind="case"),
        lambda: single.gof(by="lbase", refit=True),
        lambda: cf.vuong(single, single.update(family="negbin")),
        clustered.bootstrap,
    ):
        with pytest.raises(cf.OptionError):
            asked()


@pytest.mark.parametrize("terms", ["(1 | g)", "(x | top/g) + (1 | h)"])
def test_a_saved_fit_predicts_the_same(terms, tmp_path):
    data, path = simulated().assign(over=lambda d: d.over * (d.f != "c")), tmp_path / "model.json"
    fit = cf.fit(f"over ~ x + f + {terms}", data, "negbin")
    fit.save(path)
    loaded, new = cf.load(path), data.assign(h=data.h[::-1].to_numpy())
    assert str(loaded) == str(fit)
    for group in ("known", "new", "either", "average"):
        pd.testing.assert_frame_equal(loaded.predict(new, group=group), fit.predict(new, group=group))
    pd.testing.assert_frame_equal(loaded.probabilities(new, group="new"), fit.probabilities(new, group="new"))
    for name, table in fit.ranef("std_error").items():
        pd.testing.assert_frame_equal(loaded.ranef("std_error")[name], table)
    assert cf.load(path, data=data).test("x", method="lr").statistic == fit.test("x", method="lr").statistic


def test_the_command_line(single, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    epilepsy().to_csv("visits.csv", index=False)
    arguments = ["fit", "visits.csv", single.formula, "--quadrature", "1", "--save", "m.json", "--json"]
    assert json.loads(CliRunner().invoke(main, arguments).stdout)["random_sd"] == pytest.approx(dict(single.random_sd))
    printed = CliRunner().invoke(main, ["predict", "m.json", "visits.csv", "--group", "average"]).stdout
    want = single.predict(group="average")["estimate"].tolist()
    assert pd.read_csv(io.StringIO(printed))["estimate"].tolist() == pytest.approx(want)


@pytest.mark.slow
def test_analyze_keeps_the_random_terms():
    analysis = cf.analyze("over ~ x + (1 | g)", simulated(rows=400).query("over > 0"), quadrature=1)
    assert analysis.best.family == "truncated_negbin"
    assert all(fit.random_sd is not None for fit in analysis.fits.values())
    assert not analysis.failures


def test_scikit_learn_predicts_for_groups_that_a_fold_lacks():
    data = simulated()
    model = CountRegressor(formula="~ x + (1 | g)").fit(data[data.g > 0], data.y[data.g > 0])
    assert model.predict(data) == pytest.approx(model.fit_.predict(data, group="either")["estimate"].to_numpy())


@pytest.mark.usefixtures("few_draws", "unrendered")
@pytest.mark.slow
def test_analyze_and_its_report(tmp_path):
    analysis = cf.analyze("over ~ x + (1 | g)", simulated(rows=400), ["poisson", "negbin"], quadrature=1)
    assert analysis.best.family == "negbin"
    analysis.report(tmp_path / "report.html")
    assert "sd(g:Intercept)" in (tmp_path / "report.html").read_text()
