"""Tests and intervals at an infinite estimate, and in a zero part that is nearly a step."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import countfit as cf
from tests.large import claims, write

ENDS = ["conf_low", "conf_high"]
EMPTY = pd.DataFrame({"x": np.repeat([0.0, 1.0], 4), "y": [2, 4, 3, 3, 0, 0, 0, 0]})


def codes(fit):
    return [note.code for note in fit.corrections]


def inflated(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=100)
    y = rng.poisson(np.exp(0.3 + 0.4 * x)) * (rng.random(100) > special.expit(-1.5 + 0.5 * x))
    return pd.DataFrame({"x": x, "y": y})


def test_an_infinite_coefficient_has_the_likelihood_ratio_test_and_the_profile_bound():
    fit = cf.fit("y ~ x", EMPTY, "poisson")
    row = fit.table(exp=True).loc["x"]
    # Given their total, all 12 events fall in the first group with a chance of (1 + ratio)^-12.
    assert row["p_value"] == pytest.approx(stats.chi2.sf(24 * np.log(2), 1))
    assert row[ENDS].tolist() == pytest.approx([0, np.expm1(stats.chi2.ppf(0.95, 1) / 24)])
    assert fit.table(alternative="less").loc["x", "p_value"] == pytest.approx(row["p_value"] / 2)
    assert codes(fit) == ["limit"]
    textbook = fit.update(correct=False).table()
    assert textbook.loc["x"].iloc[1:].isna().all()
    assert textbook.loc["Intercept"].equals(fit.table().loc["Intercept"])


def test_a_mean_of_zero_takes_its_interval_from_the_penalized_fit():
    # The empty group's log mean has the prior N(log of the overall mean, 2.5^2). These are the groups' fitted totals.
    first = 12
    second = optimize.brentq(lambda total: total + np.log(total / 4 / 1.5) / 6.25, 0.01, 6)
    variance = 1 / (second + 1 / 6.25)
    reach = stats.norm.ppf(0.975) * np.sqrt([variance, variance + 1 / first])
    fit = cf.fit("y ~ x", EMPTY, "poisson")
    expected = [0, 0, second / 4 * np.exp(reach[0])]
    assert fit.predict({"x": [1]}).iloc[0][["estimate", *ENDS]].tolist() == pytest.approx(expected)
    assert fit.means("x").iloc[1][["estimate", *ENDS]].tolist() == pytest.approx(expected)
    assert fit.ratio("x")[ENDS].iloc[0].tolist() == pytest.approx([0, second / first * np.exp(reach[1])])
    assert fit.contrasts("x")[ENDS].iloc[0].tolist() == pytest.approx([first / second / np.exp(reach[1]), np.inf])
    assert fit.effects().loc["x", "conf_low"] < -3 < fit.effects().loc["x", "conf_high"] < 0
    assert fit.predict_interval({"x": [1]})["high"].item() >= 1
    assert "95% CI ends at" in fit.explain()[0]
    assert fit.predict({"x": [0]}).equals(fit.update(correct=False).predict({"x": [0]}))


def test_the_interval_does_not_depend_on_the_unit_of_exposure():
    data = EMPTY.assign(y=0)
    one, other = (cf.fit("y ~ x", data.assign(t=t), "poisson", exposure="t").predict() for t in (1, 1e6))
    np.testing.assert_allclose(one[ENDS], other[ENDS], rtol=1e-5)
    assert (one["conf_high"] > 0.1).all()


def test_a_zero_part_that_is_nearly_a_step():
    fits = [cf.fit("y ~ x | x", inflated(seed), "zip") for seed in range(30)]
    fit = max((each for each in fits if np.isfinite(each.coef).all()), key=lambda each: abs(each.coef["zero:x"]))
    assert codes(fit) == ["limit"]
    assert sum(not each.corrections for each in fits) >= 20
    row = fit.table().loc["zero:x"]
    assert row["p_value"] == pytest.approx(fit.test("zero:x = 0", method="lr").p_value)
    np.testing.assert_allclose(row[ENDS], fit.confint("zero:x")[ENDS].iloc[0])
    chances = fit.predict(kind="zero")
    textbook = fit.update(correct=False).predict(kind="zero")
    assert chances["estimate"].equals(textbook["estimate"])
    assert chances["estimate"].between(chances["conf_low"], chances["conf_high"]).all()
    assert chances["conf_high"].min() > 0.01


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "negbin", "zip"])
@pytest.mark.slow
def test_saved_and_pickled_fits_keep_the_correction(family, tmp_path):
    fit = cf.fit("y ~ x", EMPTY, family)
    fit.save(tmp_path / "model.json")
    for other in (cf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert other.corrections == fit.corrections
        assert other.table().equals(fit.table())
        assert other.predict(EMPTY).equals(fit.predict(EMPTY))
        np.testing.assert_allclose(other.table(alternative="less"), fit.table(alternative="less"), rtol=1e-6)
        np.testing.assert_allclose(other.table(0.93)[ENDS], fit.table(0.93)[ENDS], atol=0.03)


def test_many_infinite_coefficients_share_one_penalized_fit():
    g = np.arange(180) % 60
    fit = cf.fit("y ~ factor(g)", {"g": g, "y": 5 * (g < 20)}, "poisson")
    infinite = fit.table(exp=True).iloc[20:]
    assert "such coefficients, predictions and effects take" in fit.corrections[0].message
    np.testing.assert_allclose(infinite[["p_value", *ENDS]], fit.ratio("g").iloc[19:][["p_value", *ENDS]])
    assert infinite["conf_high"].between(0.1, 1).all()


@pytest.mark.parametrize("source", ["files", "dask"])
@pytest.mark.slow
def test_large_data_give_the_same_correction(source, streaming, tmp_path):
    data = claims(1_500).dropna()
    data.loc[data["region"] == "west", "y"] = 0
    if source == "files":
        large = write(data, tmp_path)
    else:
        large = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=2)
    found, expected = (cf.fit("y ~ x + region", rows) for rows in (large, data))
    assert codes(found) == codes(expected)
    assert {"robust", "limit"} <= set(codes(found))
    new = {"x": [3.0], "region": ["west"]}
    for result in (cf.Fit.table, cf.Fit.effects, lambda fit: fit.predict(new), lambda fit: fit.predict_interval(new)):
        np.testing.assert_allclose(result(found), result(expected), rtol=1e-4)


def test_plots_draw_the_intervals_at_a_limit():
    fit = cf.fit("y ~ factor(x)", EMPTY, "poisson")

    def ends(chart):
        ax = chart.axes[0]
        return np.concatenate(
            [np.ravel(lines.get_segments()) for lines in ax.collections if hasattr(lines, "get_segments")]
        )

    assert np.isclose(ends(fit.plot.forest()), fit.table(exp=True)["conf_high"].iloc[1]).any()
    assert np.isclose(ends(fit.plot.curve("x", data="none")), fit.means("x")["conf_high"].iloc[1]).any()


def test_the_prior_narrows_no_interval_of_a_steep_zero_part():
    fit = cf.fit("art ~ ment | ment", cf.datasets.load("articles"), "zinb")
    assert [note.code for note in fit.corrections] == ["limit"]
    new = {"ment": [0, 3, 8]}
    corrected, wald = (each.predict(new, kind="zero") for each in (fit, fit.update(correct=False)))
    assert (corrected.conf_low <= wald.conf_low).all()
    assert (corrected.conf_high >= wald.conf_high).all()
    assert corrected.conf_low[0] < wald.conf_low[0]
