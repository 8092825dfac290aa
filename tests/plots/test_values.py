"""What is drawn equals what the fit, or a closed form, says."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import countfit as cf
from countfit.plots.binning import smoothed
from countfit.plots.residuals import envelope
from tests.plots.drawn import band, bars, line, numbers, segments, words


@pytest.mark.parametrize("options", [{}, {"family": "quasipoisson"}, {"family": "zinb"}, {"link": "sqrt"}])
def test_the_curve_and_band_are_the_predicted_rate(rows, options):
    fit = cf.fit("y ~ log(x)", rows, exposure="t", **options)
    figure = fit.plot.curve()
    x, y = line(figure, "Fitted mean")
    predicted = fit.predict({"x": x}, kind="rate")
    assert_allclose([y, *band(figure, x)], predicted[["estimate", "conf_low", "conf_high"]].T)


def test_a_group_is_averaged_over_its_own_rows(rows):
    fit = cf.fit("y ~ x * g + site", rows, exposure="t")
    x, y = line(fit.plot.curve("x", by="g"), "g = b")
    own = rows[rows["g"] == "b"]
    assert_allclose(x[[0, -1]], [own["x"].min(), own["x"].max()])
    assert_allclose(y[5], fit.predict(own.assign(x=x[5]))["estimate"].sum() / own["t"].sum())


@pytest.mark.parametrize("terms", ["x + g", "x + offset(0.1 * site)"])
def test_an_offset_of_log_exposure_draws_as_the_exposure_does(rows, terms):
    one = cf.fit(f"y ~ {terms}", rows, "poisson", exposure="t")
    other = cf.fit(f"y ~ {terms} + offset(log(t))", rows, "poisson")
    for name in ("curve", "scatter", "linearity"):
        assert_allclose(numbers(getattr(one.plot, name)()), numbers(getattr(other.plot, name)()), atol=1e-7)
    assert other.plot.curve().axes[0].get_ylabel() == "y per unit of t"


def test_an_offset_with_a_known_coefficient_is_no_exposure(rows):
    fit = cf.fit("y ~ x + offset(0.2 * x)", rows)
    x, y = line(fit.plot.curve(), "Fitted mean")
    assert_allclose(y, fit.predict({"x": x})["estimate"])


def test_absorbed_effects_draw_as_a_factor_does(rows):
    absorbed, plain = cf.fit("y ~ x", rows, "poisson", absorb="site"), cf.fit("y ~ x + factor(site)", rows, "poisson")
    assert_allclose(numbers(absorbed.plot.curve(bins=5)), numbers(plain.plot.curve(bins=5)), rtol=1e-5)


@pytest.mark.parametrize(
    "name", ["response", "scatter", "curve", "rootogram", "variance", "linearity", "residuals", "qq", "forest"]
)
def test_freq_draws_as_repeated_rows_do(rows, name):
    repeated = rows.loc[rows.index.repeat(rows["times"])]
    one, other = cf.fit("y ~ x + g", rows, exposure="t", freq="times"), cf.fit("y ~ x + g", repeated, exposure="t")
    assert_allclose(numbers(getattr(one.plot, name)()), numbers(getattr(other.plot, name)()), rtol=1e-5, atol=1e-6)


def test_binned_means_are_weighted_pooled_rates(rows):
    rows = rows.assign(x=rows["x"].round())
    fit = cf.fit("y ~ x", rows, exposure="t", weights="times")
    totals = rows[["y", "t"]].mul(rows["times"], axis=0).groupby(rows["x"]).sum()
    assert_allclose(line(fit.plot.curve(bins=9), "Means of bins"), [totals.index, totals["y"] / totals["t"]])


def test_the_rootogram_hangs_the_observed_from_the_expected():
    fit = cf.fit("art ~ ment", cf.datasets.load("articles"))
    counts, bottoms, tops = bars(fit.plot.rootogram(up_to=6))
    table = fit.marginal(5)
    table.loc[6] = fit.nobs - table.sum()
    assert_allclose([counts, tops**2, (tops - bottoms) ** 2], [table.index, table["expected"], table["observed"]])


def test_large_counts_are_grouped():
    y = np.random.default_rng(0).poisson(1e6, 200)
    figure = cf.fit("y ~ 1", {"y": y}).plot.frequencies()
    centres, _, observed = bars(figure)
    ends = centres[:-1] + np.diff(centres) / 2 - 0.5
    assert_allclose(observed.cumsum(), [*(y[:, None] <= ends).sum(axis=0), 200])
    assert_allclose(line(figure, "Poisson")[1].cumsum(), 200 * stats.poisson.cdf(ends, y.mean()), rtol=1e-6)


def test_variances_are_those_of_the_groups():
    data = cf.datasets.load("hodgkin")
    figure, groups = cf.fit("t4 ~ hodgkin", data).plot.variance(), data.groupby("hodgkin")["t4"]
    assert_allclose(line(figure, "Groups"), [groups.mean(), groups.var()])
    mean, variance = line(figure, "Neg. binomial")
    assert_allclose(variance, mean + cf.fit("t4 ~ hodgkin", data, family="negbin").alpha * mean**2, rtol=1e-5)
    mean, variance = line(figure, "Quasi")
    assert_allclose(variance, mean * cf.fit("t4 ~ hodgkin", data, family="quasipoisson").scale)


def test_linearity_is_the_log_of_the_means_on_the_formulas_scale(rows):
    rows = rows.assign(x=rows["x"].round())
    fit, means = cf.fit("y ~ log(x)", rows), rows.groupby("x")["y"].mean()
    figure = fit.plot.linearity()
    assert_allclose(line(figure, "Bins"), [np.log(means.index), np.log(means)], atol=1e-9)
    x, eta = line(figure, "Model")
    assert_allclose(eta, fit.coef @ [np.ones(len(x)), x])


def test_the_forest_has_the_tables_intervals_and_an_arrow_for_an_infinite_estimate(rows):
    fit = cf.fit("y ~ x + g", rows, family="negbin")
    table = fit.table(0.9, exp=True).iloc[1:]
    assert_allclose(segments(fit.plot.forest(level=0.9))[:, :, 0], table[["conf_low", "conf_high"]])
    separated = fit.update(data=rows.assign(y=rows["y"] * (rows["g"] != "c"))).plot.forest()
    assert [each.get_ydata()[0] for each in separated.axes[0].lines if each.get_marker() == "<"] == [2]


def test_the_profile_shows_what_each_test_measures():
    data = cf.datasets.load("aids")
    fit = cf.fit("deaths ~ log(quarter)", data)
    figure, null = fit.plot.profile(null=1.5), cf.fit("deaths ~ offset(1.5 * log(quarter))", data)
    assert_allclose(line(figure, "LR"), [[1.5, 1.5], [null.loglik - fit.loglik, 0]])
    assert_allclose(line(figure, "Wald:")[0], [1.5, fit.coef["log(quarter)"]])
    run, rise = np.diff(line(figure, "Score")).ravel()
    assert_allclose(rise / run, (data["deaths"] - null.fitted) @ np.log(data["quarter"]), rtol=1e-4)


def test_the_caterpillar_is_the_sorted_modes(rows):
    fit = cf.fit("y ~ x + (1 | site)", rows)
    figure, modes = fit.plot.ranef(), fit.ranef()["site"]["Intercept"].sort_values()
    reach = 1.959964 * fit.ranef("std_error")["site"]["Intercept"][modes.index]
    assert_allclose(segments(figure)[:, :, 0].T, [modes - reach, modes + reach], rtol=1e-5)
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == list(map(str, modes.index))


def test_influence_names_rows_by_their_index(rows):
    rows = rows.rename(index="row {}".format).assign(x=lambda d: d["x"].mask(d.index == "row 2"))
    rows.loc["row 40", "y"] = 80
    fit = cf.fit("y ~ x", rows)
    figure, top = fit.plot.influence(), fit.influence().nlargest(3, "cooks_d")
    assert [text.get_text() for text in figure.axes[0].texts][:3] == ["row 40", *top.index[1:]]
    assert_allclose(line(figure, "Most influential"), top[["leverage", "cooks_d"]].T)


@pytest.mark.parametrize("size", [15, 200])
def test_the_envelope_holds_whole_normal_samples(size):
    rng = np.random.default_rng(size)
    low, high = envelope(np.arange(1, size + 1), size, 0.95, rng)
    samples = np.sort(rng.standard_normal((4000, size)))
    assert 0.93 < ((samples >= low) & (samples <= high)).all(axis=1).mean() < 0.975


def test_the_qq_plot_objects_only_to_the_wrong_family():
    fit = cf.fit("art ~ fem + kid5 + ment", cf.datasets.load("articles"))
    assert "Outside it" in words(fit.plot.qq())
    assert "Outside it" not in words(fit.update(family="negbin").plot.qq())


def test_the_smoother_keeps_a_line_and_follows_a_curve():
    x, ones = np.random.default_rng(0).uniform(-3, 3, 20_000), np.ones(20_000)
    at, fitted = smoothed(x, 2 * x + 1, ones, len(x))
    assert_allclose(fitted, 2 * at + 1, atol=1e-9)
    at, fitted = smoothed(x, special.expit(2 * x), ones, len(x))
    assert_allclose(fitted, special.expit(2 * at), atol=0.02)


def test_many_rows_become_one_image_that_loses_none():
    rng, size = np.random.default_rng(1), 30_000
    data = pd.DataFrame({"x": rng.normal(size=size), "z": rng.normal(size=size), "t": rng.lognormal(size=size)})
    data["y"] = rng.poisson(data["t"] * np.exp(0.3 * data["x"] + 0.8 * data["z"]))
    fit = cf.fit("y ~ x + z", data, exposure="t")
    (image,) = fit.plot.residuals().axes[0].images
    assert image.get_array().sum() == size
    x, y = line(fit.plot.curve("x"), "Fitted mean")
    assert_allclose(y[20], fit.predict(data.assign(x=x[20]))["estimate"].sum() / data["t"].sum(), rtol=0.01)


@pytest.mark.parametrize("edges", [None, "tight"])
def test_labels_stay_on_a_figure_that_is_made_smaller(edges):
    figure = cf.fit("satellites ~ width", cf.datasets.load("crabs")).plot.forest()
    figure.set_size_inches(4, 2)
    figure.savefig(io.BytesIO(), bbox_inches=edges)
    drawn = figure.axes[0].get_tightbbox().padded(-1)
    assert figure.bbox.contains(*drawn.min)
    assert figure.bbox.contains(*drawn.max)
    figure.subplots_adjust(left=0.4)
    figure.savefig(io.BytesIO(), bbox_inches=edges)
    assert figure.axes[0].get_position().x0 == 0.4
