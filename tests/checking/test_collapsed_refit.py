"""gof(refit=True): the collapsed fit, and the reference for its statistics."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf
from tests.checking.examples import counts

CUTS = [-1, -0.3, 0.3, 1]


def test_the_collapsed_fit_is_the_fit_to_a_table_of_the_bins(tmp_path):
    data = counts(mean=5).assign(high=lambda d: np.where(d["z"] > 0, "yes", "no"))
    bins = data.groupby([pd.cut(data["x"], [-np.inf, *CUTS, np.inf]), "high"], observed=True)
    table = bins.agg(y=("y", "sum"), t=("t", "sum"), centre=("x", "mean")).reset_index("high")
    expected = cf.fit("y ~ x + high", table.reset_index(drop=True).rename(columns={"centre": "x"}), exposure="t")
    check = cf.fit("y ~ x + high", data, exposure="t", cov="HC3").gof("x", CUTS, refit=True)
    assert isinstance(check.fit, cf.Fit)
    pd.testing.assert_frame_equal(check.fit.table(), expected.table())
    assert check["statistic"].tolist() == pytest.approx([expected.deviance, expected.pearson_chi2])
    assert check.fit.update(". ~ . - high").aic == pytest.approx(expected.update(". ~ . - high").aic)
    check.fit.save(tmp_path / "collapsed.json")
    pd.testing.assert_frame_equal(cf.load(tmp_path / "collapsed.json").predict(data), expected.predict(data))


def test_a_collapsed_binomial_counts_its_successes_and_keeps_the_fits_centring():
    data = counts().assign(any=lambda d: np.where(d["y"] > 1, "yes", "no"))
    bins = (data["any"] == "yes").groupby(np.searchsorted(CUTS, data["x"]))
    standard = ((data["x"] - data["x"].mean()) / data["x"].std()).groupby(np.searchsorted(CUTS, data["x"])).mean()
    expected = cf.fit("cbind(s, n - s) ~ x", {"s": bins.sum(), "n": bins.size(), "x": standard}, "binomial")
    collapsed = cf.fit("any ~ scale(x)", data, "binomial").gof("x", CUTS, refit=True).fit
    np.testing.assert_allclose(collapsed.table(), expected.table(), rtol=1e-6)


def large_counts(seed, curvature=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=300)
    return cf.fit("y ~ x", {"x": x, "y": rng.poisson(np.exp(6 + x + curvature * x * x))}, "poisson")


def test_the_default_p_value_is_uniform_where_the_textbooks_rejects_every_true_model():
    fits = [large_counts(seed) for seed in range(25)]
    assert stats.kstest([fit.gof("x", refit=True)["p_value"]["pearson"] for fit in fits], "uniform").pvalue > 0.05
    textbook = fits[0].gof("x", refit=True, method="chi2")
    assert textbook["p_value"].tolist() == pytest.approx(stats.chi2.sf(textbook["statistic"], 8))
    assert textbook["p_value"].max() < 1e-6
    assert "Leave out method=" in textbook.verdict
    assert "collapsed" in [note.code for note in textbook.fit.notes]


@pytest.mark.parametrize("curvature", [-0.02, 0.02])
def test_a_bend_is_found_whether_it_adds_to_the_error_of_collapsing_or_cancels_it(curvature):
    assert large_counts(0, curvature).gof("x", refit=True)["p_value"].max() < 0.001


def test_a_quasi_fit_gets_the_f_test_of_lack_of_fit():
    dose = np.repeat([0, 1, 2, 3], 3)
    y = np.array([210, 180, 251, 320, 281, 350, 380, 441, 402, 700, 612, 655])
    fit = cf.fit("y ~ dose", {"dose": dose, "y": y}, "quasipoisson")
    means = y.reshape(4, 3).mean(axis=1)[dose]
    between = ((means - fit.fitted) ** 2 / fit.fitted).sum()
    within = ((y - means) ** 2 / fit.fitted).sum()
    found = fit.gof("dose", refit=True).loc["pearson"]
    assert found["p_value"] == pytest.approx(stats.f.sf(between / 2 / (within / 8), 2, 8))
