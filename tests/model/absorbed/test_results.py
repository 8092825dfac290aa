"""What is computed from a fit must allow for its absorbed effects."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit.cli import main
from countfit.latent.absorbed.drawing import draw_given_totals
from tests.model.absorbed.panels import both, panel

SLOPES = ["x", "w", "f[T.b]", "f[T.c]"]
DATA = panel().assign(y=lambda d: d.y * (d.g != 3))
RESULTS = {
    "wald": lambda fit: fit.test("x = w").statistic,
    "lr": lambda fit: fit.test("f", method="lr").statistic,
    "score": lambda fit: fit.test("x = w", method="score").statistic,
    "anova": lambda fit: fit.anova().loc[["x", "w", "f"]],
    "profile": lambda fit: fit.confint(["w"]),
    "compare": lambda fit: cf.compare(fit.update(". ~ . - f"), fit).select_dtypes("number"),
    "bootstrap": lambda fit: fit.bootstrap(20, cluster="g").draws[SLOPES],
    "residuals": lambda fit: fit.residuals(standardized=True),
    "influence": lambda fit: fit.influence()[["leverage", "cooks_d", "dffits", "dfbetas:w"]],
    "gof": lambda fit: fit.gof(method="chi2").iloc[:, :3],
    "predict": lambda fit: fit.predict(DATA.assign(t=0, w=1.0)),
    "link": lambda fit: fit.predict(kind="link"),
    "interval": lambda fit: fit.predict_interval(DATA.head(9)),
    "ratio": lambda fit: fit.ratio("w"),
    "effects": lambda fit: fit.effects().iloc[-4:],
    "marginal": lambda fit: fit.marginal(),
    "simulate": lambda fit: fit.simulate(2),
}


@cache
def fits(family):
    return both("y ~ x + w + f", DATA, family, exposure="e")


@pytest.mark.parametrize("family", ["poisson", "negbin"])
@pytest.mark.parametrize("name", RESULTS)
def test_equals_that_of_the_fit_with_dummies(name, family):
    ours, theirs = (np.asarray(RESULTS[name](fit), dtype=float) for fit in fits(family))
    assert np.isfinite(ours).any()
    np.testing.assert_allclose(ours, theirs, 1e-4, 1e-6)


def test_a_factor_can_be_tested_by_comparing_fits():
    absorbed, dummies = fits("poisson")
    table = cf.compare(absorbed.update(absorb="g"), absorbed)
    assert table.statistic.iloc[1] == pytest.approx(dummies.test("factor(t)", method="lr").statistic)
    assert table.df.iloc[1] == 3


def test_the_effects_add_up_to_the_predictor():
    fit = cf.fit("y ~ x + w", DATA, absorb=["t", "g"])
    effects = fit.absorbed_effects()
    total = effects["g"][DATA.g].to_numpy() + effects["t"][DATA.t].to_numpy() + DATA[["x", "w"]] @ fit.coef
    np.testing.assert_allclose(np.exp(total), fit.fitted, 1e-9)
    assert (effects["g"][0], effects["g"][3]) == (0, -np.inf)


def test_an_unseen_level_is_an_error():
    with pytest.raises(cf.DataError, match="'g' has 99 in row 0, which the fit never saw"):
        fits("poisson")[0].predict(DATA.head(1).assign(g=99))


def test_clustered_errors_of_predictions_keep_the_effects_own_variance():
    clustered = cf.fit("y ~ 1", DATA, absorb="g", cluster="g").predict().std_error
    np.testing.assert_allclose(clustered, cf.fit("y ~ factor(g)", DATA, "quasipoisson").predict().std_error, 1e-6)


def test_the_bootstrap_keeps_levels_whole():
    fit = fits("poisson")[0]
    pd.testing.assert_frame_equal(fit.bootstrap(20).draws, fit.bootstrap(20, cluster="g").draws)


def test_beyond_a_dense_inverse_variances_are_solved_for_or_refused(monkeypatch):
    expected = fits("poisson")[1].predict()
    monkeypatch.setattr("countfit.latent.absorbed.row_variance.DENSE_ON_REQUEST", 2)
    fit = cf.fit("y ~ x + w + f", DATA, "poisson", exposure="e", absorb=["g", "t"])
    np.testing.assert_allclose(fit.predict(DATA.head(6)), expected.head(6), 1e-5)
    with pytest.warns(cf.CountfitWarning, match="at most 100 rows"):
        every = fit.predict()
    assert every.std_error.isna().all()
    np.testing.assert_allclose(every.estimate, expected.estimate, 1e-6)
    with pytest.raises(cf.OptionError, match="Leverage"):
        fit.influence()


def test_checks_draw_counts_given_the_totals_of_the_levels():
    fit, rng = fits("poisson")[0], np.random.default_rng(0)
    draws = pd.DataFrame([draw_given_totals(fit._estimate, fit._estimate.rows, rng) for _ in range(200)]).T
    assert draws.groupby(DATA.g).sum().eq(DATA.y.groupby(DATA.g).sum(), axis=0).all(axis=None)
    assert ((draws.mean(axis=1) - fit.fitted).abs() <= 4 * np.sqrt(fit.fitted / 200)).all()


def test_checks_pass_a_true_model_with_few_events_per_level():
    rng, g = np.random.default_rng(0), np.arange(20_000) // 4
    data = {"g": g, "y": rng.poisson(np.exp(rng.normal(-1, 0.7, 5_000)[g]))}
    assert (cf.fit("y ~ 1", data, absorb="g").gof().p_value > 0.05).all()


def test_checks_reject_a_false_model_and_refuse_a_biased_one():
    poisson, negbin = fits("poisson")[0], fits("negbin")[0]
    assert (poisson.gof(draws=19).p_value <= 0.05).all()
    assert 'Use cluster="g"' in poisson.notes[-1].message
    with pytest.raises(cf.OptionError, match="biased"):
        negbin.gof()


def test_other_families_are_checked_only_where_levels_have_many_events():
    rng, g = np.random.default_rng(0), np.arange(1_000) // 25
    few, many = ({"g": g, "y": rng.poisson(rng.gamma(2, mean / 2, 1_000))} for mean in (0.3, 10))
    assert (cf.fit("y ~ 1", many, "negbin", absorb="g").gof(draws=19).p_value > 0.05).all()
    with pytest.raises(cf.OptionError, match="few rows or events"):
        cf.fit("y ~ 1", few, "negbin", absorb="g").gof()


@pytest.mark.usefixtures("few_draws", "unrendered")
def test_reports(tmp_path):
    fits("negbin")[0].report(tmp_path / "fit.html")
    assert "g (24 levels)" in (tmp_path / "fit.html").read_text("utf-8")


def test_the_posterior_is_refused():
    with pytest.raises(cf.OptionError, match="absorbed"):
        fits("poisson")[0].posterior()


@pytest.mark.parametrize("options", [{"absorb": "g", "cluster": "g"}, {"absorb": ["t", "g"], "family": "negbin"}])
def test_a_saved_fit_predicts_the_same(options, tmp_path):
    data = DATA.assign(c=np.sin(DATA.g), s=1.0 * ((DATA.y == 0) & (DATA.w > 0)), t=DATA.t.map("pqrs".__getitem__))
    fit = cf.fit("y ~ x + c + s", data, **options)
    fit.save(tmp_path / "model.json")
    loaded = cf.load(tmp_path / "model.json")
    assert (loaded.aic, loaded.df_resid, str(loaded)) == (fit.aic, fit.df_resid, str(fit))
    np.testing.assert_allclose(loaded.predict(data), fit.predict(data), 1e-8)
    pd.testing.assert_series_equal(loaded.absorbed_effects()["g"], fit.absorbed_effects()["g"])
    assert cf.load(tmp_path / "model.json", data=data).test("x").p_value == fit.test("x").p_value


def test_the_command_line(tmp_path, capsys):
    DATA.to_csv(path := tmp_path / "data.csv", index=False)
    with pytest.raises(SystemExit) as exit_:
        main(["fit", str(path), "y ~ x + w + f", "--absorb", "g", "--absorb", "t", "--exposure", "e", "--json"])
    assert not exit_.value.code
    found = json.loads(capsys.readouterr().out)["coefficients"]
    assert found["w"]["estimate"] == pytest.approx(fits("poisson")[1].coef["w"])


def test_analyze_never_recommends_a_biased_fit():
    analysis = cf.analyze("y ~ w", DATA, absorb="g", exposure="e")
    assert "incidental" in [note.code for note in analysis.fits["negbin"].corrections]
    assert analysis.fits["negbin"].aic < analysis.fits["poisson"].aic
    assert analysis.best.family != "negbin"
