import numpy as np
import pandas as pd
import pytest

import countfit as cf


def sites(n, levels=4, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "g": pd.Categorical(rng.integers(0, levels, n))})
    return data.assign(y=rng.poisson(np.exp(1 + 0.3 * data.x) * rng.gamma(4, 0.25, n)))


def note(fit, code):
    (found,) = (note.message for note in fit.notes if note.code == code)
    return found


@pytest.mark.parametrize("family", ["poisson", "negbin", "quasipoisson"])
@pytest.mark.parametrize(("n", "levels", "empty"), [(80, 4, [2]), (60_000, 40, [3, 17, 39])])
def test_levels_without_events(family, n, levels, empty):
    data = sites(n, levels)
    data.loc[data.g.isin(empty), "y"] = 0
    fit, rest = cf.fit("y ~ g + x", data, family), cf.fit("y ~ g + x", data[~data.g.isin(empty)], family)
    assert fit.coef.drop(rest.coef.index).to_dict() == {f"g[T.{level}]": -np.inf for level in empty}
    np.testing.assert_allclose(fit.coef[rest.coef.index], rest.coef, rtol=1e-8)
    np.testing.assert_allclose(fit.se[rest.coef.index] / np.sqrt(fit.scale), rest.se / np.sqrt(rest.scale), rtol=1e-5)
    assert (fit.deviance, fit.pearson_chi2) == pytest.approx((rest.deviance, rest.pearson_chi2))
    assert fit.df_resid == n - levels - 1
    assert f"g[T.{empty[0]}] is -inf" in note(fit, "separation")
    assert f"rows {data.index[data.g.isin(empty)][0]}, " in note(fit, "separation")


def test_an_empty_reference_level_still_predicts_the_others():
    data = sites(90)
    data.loc[data.g == 0, "y"] = 0
    fit, rest = (cf.fit("y ~ g + x", rows, correct=False) for rows in (data, data[data.g != 0]))
    assert fit.coef.iloc[:4].to_list() == [-np.inf, np.inf, np.inf, np.inf]
    new = pd.DataFrame({"g": [1, 3, 0], "x": [0.5, 40.0, -2.0]})
    pd.testing.assert_frame_equal(fit.predict(new).iloc[:2], rest.predict(new.iloc[:2]), rtol=1e-5)
    assert fit.predict(new).loc[2, "estimate"] == 0
    assert fit.predict(new, kind="link").loc[2, "estimate"] == -np.inf


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize("n", [20, 20_000])
def test_complete_separation_predicts_only_outside_the_gap(link, n):
    x = np.concatenate([np.linspace(1, 4, n // 2), np.linspace(6, 9, n // 2)])
    fit = cf.fit("y ~ x", {"x": x, "y": x > 5}, "binomial", link)
    assert fit.coef.to_list() == [-np.inf, np.inf]
    assert fit.fitted.to_list() == (1.0 * (x > 5)).tolist()
    with pytest.warns(cf.CountfitWarning, match="NaN in row 1"):
        np.testing.assert_array_equal(fit.predict({"x": [3.9, 5.0, 6.1]})["estimate"], [0, np.nan, 1])


def test_quasi_complete_separation_fits_the_ties():
    fit = cf.fit("y ~ x", {"x": [-2, -1, 0, 0, 0, 0, 1, 2], "y": [0, 0, 0, 1, 1, 1, 1, 1]}, "binomial")
    assert fit.coef.to_list() == pytest.approx([np.log(3), np.inf])
    assert fit.se["Intercept"] == pytest.approx(np.sqrt(4 / 3))


def test_a_sign_that_the_data_dont_fix_is_nan():
    fit = cf.fit("y ~ x", {"x": [-1.0, 0.5, 2.0], "y": [0, 0, 0]})
    np.testing.assert_array_equal(fit.coef, [-np.inf, np.nan])


def test_separation_by_many_columns_together():
    x = np.random.default_rng(0).normal(size=(3000, 6))
    fit = cf.fit_arrays(x, x @ [1, -1, 2, -2, 1, 3] > 0, "binomial")
    assert fit.coef.to_list() == [np.inf, -np.inf, np.inf, -np.inf, np.inf, np.inf]
    assert fit.deviance == 0


def test_separation_hidden_by_a_zero_weight():
    data = {"y": [3, 1, 0, 0, 5], "g": list("aabbb"), "w": [1, 1, 1, 1, 0]}
    assert cf.fit("y ~ g", data, weights="w").coef.to_list() == pytest.approx([np.log(2), -np.inf])


@pytest.mark.parametrize("overlap", [1e-2, 1e-6])
def test_the_slightest_overlap_gives_finite_estimates(overlap):
    fit = cf.fit("y ~ 0 + x", {"x": [-2, -1, overlap, -overlap, 1, 2], "y": [0, 0, 0, 1, 1, 1]}, "binomial")
    # The score is 2 exp(-b) - overlap, to first order.
    assert fit.coef["x"] == pytest.approx(np.log(2 / overlap), rel=0.01)
    assert not fit.notes


def test_a_tiny_rate_isnt_separation():
    fit = cf.fit("y ~ g", {"y": [1e12, 1, 0], "g": list("abb"), "t": [1.0, 1e15, 1e15]}, exposure="t")
    assert fit.coef["g[T.b]"] == pytest.approx(np.log(0.5e-27))
    assert fit.se["g[T.b]"] == pytest.approx(1)


def test_an_ordinary_fit_runs_no_linear_program(monkeypatch):
    monkeypatch.delattr("countfit.solver.newton_run.take_limit")
    data = sites(500)
    assert cf.fit("I(y > 2) ~ g * x", data, "binomial").iterations < 8
    assert cf.fit("y ~ g * x", data, "negbin").iterations < 9


def test_a_mean_beyond_the_data_can_be_infinite():
    fit = cf.fit("y ~ x", {"x": [0, 1, 2, 2], "y": [0, 0, 3, 5]})
    assert fit.predict({"x": [1.5, 2, 3]})["estimate"].to_list() == pytest.approx([0, 4, np.inf])


def test_a_mixture_is_also_started_from_a_steeper_zero_part():
    """From the usual starts, Newton's method ends at -22.05. Higher is the step that makes the last zeros certain."""
    x = [-1.1, 0.8, -0.4, 0.3, 0.3, -1.9, 0.5, -1.0, -1.2, 1.1, -1.6, -1.6, -0.8, 1.4, 0.9, -0.2, 1.8, -0.8, -1.8]
    y = [1, 0, 0, 4, 4, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 0, 3, 0, 0, 0, 1, 0, 0]
    data = pd.DataFrame({"x": [*x, 0.7, 0.2, 0.3, -1.1, 0.6], "y": y})
    below_the_step = cf.fit("y ~ x", data[data.x <= 0.3], "poisson")
    assert cf.fit("y ~ x | x", data, "zip").loglik == pytest.approx(below_the_step.loglik)
