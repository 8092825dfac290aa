"""What a fit with smooths gives: terms, tests, comparisons, robust errors and its file."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import countfit as cf
from countfit.cli import main
from countfit.design.smooths.terms import smooth_terms
from countfit.model.smooths.significance import weighted_tail
from countfit.model.smooths.values import smooth_values


def test_the_terms_add_up_to_the_predictor(fit):
    terms = fit.predict(kind="terms")
    assert terms.columns.tolist() == ["z", "g", "s(x)", "s(w)"]
    assert np.allclose(terms.sum(axis=1) + fit.coef["Intercept"], fit.predict(kind="link")["estimate"])


def test_a_smooths_own_band_is_that_of_a_model_with_nothing_else(data):
    alone = cf.fit("y ~ 0 + s(x, by=t)", data, "negbin")
    estimate = alone._estimate
    (term,) = smooth_terms(estimate.design, estimate.family)
    expected = alone.predict(data.assign(t=1.0), kind="link")
    assert np.allclose(smooth_values(estimate, term, data["x"].to_numpy()[None]), expected.iloc[:, :2].T)


def test_tables_list_the_smooths_and_not_their_coefficients(fit):
    assert fit.coef.index.tolist() == ["Intercept", "z", "g[T.b]"]
    assert fit.df_resid == pytest.approx(300 - 3 - fit.smooths()["edf"].sum())
    for text in (str(fit), str(cf.side_by_side(fit)), " ".join(fit.influence().columns)):
        assert "s(x).1" not in text
    assert f"s(x)  {fit.smooths().loc['s(x)', 'edf']:.2f}  10" in str(fit)
    assert fit.influence()["leverage"].sum() == pytest.approx(fit.edf, abs=0.01)


def test_anova_and_test_give_woods_test_of_a_smooth(data):
    fit = cf.fit("y ~ g + s(x, by=g, k=6)", data, "negbin")
    table = fit.smooths()
    assert fit.anova().loc[table.index, "p_value"].tolist() == table["p_value"].tolist()
    assert fit.test("s(x):gb").p_value == table.loc["s(x):gb", "p_value"]
    both = fit.test("s(x)")
    assert both.df == pytest.approx(table["test_df"].sum())
    assert both.statistic == pytest.approx(table["statistic"].sum(), rel=0.02)
    with pytest.raises(cf.OptionError, match=r"cf\.compare"):
        fit.test("s(x)", method="lr")


@pytest.mark.parametrize("random", ["", " + (1 | unit)"])
def test_likelihood_ratios_of_the_other_terms_are_close_to_walds(data, random):
    fit = cf.fit(f"y ~ w + s(x){random}", data, "negbin")
    assert fit.test("w", method="lr").statistic == pytest.approx(fit.test("w").statistic, rel=0.1)
    profile, wald = (fit.confint(method=method) for method in ("profile", "wald"))
    assert ((profile - wald).abs().max(axis=1) < 0.05 * (wald["conf_high"] - wald["conf_low"])).all()


def test_compare_tests_a_curve_against_a_line(data, fit):
    lines = [cf.fit(f"y ~ z + g + {terms}", data, "negbin", exposure="t") for terms in ("x + s(w)", "s(x) + w")]
    curved, straight = (cf.compare(line, fit).iloc[1] for line in lines)
    assert curved["statistic"] == pytest.approx(2 * (fit.loglik - lines[0].loglik))
    assert curved["p_value"] < 1e-8
    assert straight["df"] >= 1
    assert straight["p_value"] > 0.1


def test_beside_random_effects_compare_gives_woods_test_of_what_is_added(data):
    without, line, curve = (cf.fit(f"y ~ z{term} + (1 | unit)", data, "negbin") for term in ("", " + x", " + s(x)"))
    whole = cf.compare(without, curve).iloc[1]
    assert whole["test"] == "Wood's test"
    assert whole["statistic"] == pytest.approx(curve.test("s(x)").statistic)
    assert cf.compare(line, curve)["p_value"].iloc[1] < 1e-6


@pytest.mark.parametrize("options", [{"cov": "HC3"}, {"cluster": "row"}, {"sampling_weights": "one"}])
def test_robust_errors_are_close_to_the_models_where_that_holds(options):
    rng = np.random.default_rng(5)
    x = rng.uniform(-2, 2, 2000)
    table = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1 + np.cos(2 * x))), "row": np.arange(2000) // 2, "one": 7})
    robust, own = (cf.fit("y ~ s(x)", table, "poisson", **each).predict()["std_error"] for each in (options, {}))
    assert (robust / own).mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("terms", ["s(x) + te(z, w, k=3)", "g + s(x, w, k=10, by=g)", "s(x, bs='cc') + (1 | unit)"])
def test_a_saved_model_prints_and_predicts_the_same(data, tmp_path, terms):
    fit = cf.fit(f"y ~ {terms}", data.head(120), "negbin")
    fit.save(tmp_path / "model.json")
    loaded = cf.load(tmp_path / "model.json")
    assert str(loaded) == str(fit)
    assert (loaded.edf, loaded.aic) == (fit.edf, fit.aic)
    for kind in ("mean", "terms"):
        pd.testing.assert_frame_equal(loaded.predict(data.head(120), kind), fit.predict(kind=kind))


def test_each_of_many_responses_has_its_own_smoothness(data):
    responses = data[["y"]].assign(other=data["y"].to_numpy()[::-1])
    fits = cf.fit_many("~ z + s(x)", data[["x", "z"]], responses=responses, family="negbin")
    for name, y in responses.items():
        assert fits[name].edf == pytest.approx(cf.fit("y ~ z + s(x)", data.assign(y=y), "negbin").edf)


@pytest.mark.parametrize("value", [0.2, 3.0, 9.0, 60.0])
def test_the_tail_of_a_weighted_sum_is_that_of_a_chi_square_or_an_f_at_equal_weights(value):
    assert weighted_tail(value, np.ones(3), None) == pytest.approx(stats.chi2.sf(value, 3), rel=0.04)
    assert weighted_tail(value, np.ones(3), 20) == pytest.approx(stats.f.sf(value / 3, 3, 20), rel=0.04)


def test_with_few_groups_a_term_between_them_gets_their_degrees_of_freedom(data):
    table = data.assign(site=data["unit"] % 8, arm=data["unit"] % 2)
    fit = cf.fit("y ~ arm + z + s(x) + (1 | site)", table, "negbin")
    assert [note.code for note in fit.corrections] == ["small_sample"]
    assert fit.df_test["arm"] == pytest.approx(8 - 2, abs=0.5)
    assert fit.df_test["z"] > 100


def test_the_command_line_lists_the_smooths_in_json(data, fit, tmp_path):
    data.to_csv(tmp_path / "rows.csv", index=False)
    arguments = ["fit", str(tmp_path / "rows.csv"), fit.formula, "--family", "negbin", "--exposure", "t", "--json"]
    described = json.loads(CliRunner().invoke(main, arguments).stdout)
    assert described["edf"] == pytest.approx(fit.edf)
    assert described["smooths"]["s(x)"] == pytest.approx(fit.smooths().loc["s(x)"].to_dict())


@pytest.mark.parametrize("term", ["s(day, k=4)", "bs(day, df=4)"])
def test_the_range_of_dates_is_told_in_dates(term):
    data = pd.DataFrame({"day": pd.date_range("2020-01-01", "2020-01-30"), "y": np.arange(30) % 3 + 4})
    fit = cf.fit(f"y ~ {term}", data, "poisson")
    with pytest.warns(cf.CountfitWarning, match=r"\(2020-01-01 (to|and) 2020-01-30\)"):
        fit.predict({"day": "2020-03-01"})
