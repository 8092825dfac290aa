"""Cut points, several grouping columns, kinds of residual and expressions draw what pandas and the fit compute."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import countfit as cf
from tests.plots.drawn import line, numbers, words


def dots(figure):
    """The (x, y) of the grey points, in the order of x and then y."""
    points = np.concatenate([each.get_xydata() for each in figure.axes[0].lines if each.get_marker() == "o"])
    return points[np.lexsort(points.round(8).T[::-1])].T


def test_variances_by_two_columns_are_those_of_the_cells(rows):
    rows = rows.assign(old=rows["x"] > 3)
    cells = rows.groupby(["g", "old"])["y"]
    fit = cf.fit("y ~ g * old", rows)
    # The model has a mean for each cell, and its 114 residual degrees of freedom are spread over the 120 rows.
    expected = [cells.mean(), cells.var(ddof=0) * 120 / 114]
    assert_allclose(line(fit.plot.variance(["g", "old"]), "Groups"), expected)
    assert_allclose(line(fit.plot.variance(["g", "x"], bins=[3]), "Groups"), expected)
    assert "Rows are grouped by g and old." in words(fit.plot.variance(["g", "old"]))


def test_each_column_can_have_its_own_cut_points(rows):
    figure = cf.fit("y ~ x", rows).plot.variance(["x", "t"], bins={"x": [2, 4], "t": [1.5]})
    cells = rows.groupby([pd.cut(rows["x"], [0, 2, 4, 9]), rows["t"] > 1.5], observed=True)
    assert_allclose(line(figure, "Groups")[0], cells["y"].mean())


def test_cut_points_make_the_bins_of_the_goodness_of_fit_test():
    fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"))
    cuts = [24, 26, 28]  # widths that occur, so the side on which a bin is closed matters
    table = fit.gof(by="width", bins=cuts).table
    means = table["observed"] / table["rows"]
    assert_allclose(line(fit.plot.curve("width", bins=cuts), "Means of bins")[1], means)
    assert_allclose(line(fit.plot.variance("width", bins=cuts), "Groups")[0], means)


def test_cut_points_of_the_fitted_mean_group_the_variances(rows):
    fit = cf.fit("y ~ x + g", rows)
    means = rows["y"].groupby(fit.fitted > 2).mean()
    assert_allclose(line(fit.plot.variance("fitted", bins=[2]), "Groups")[0], means)


def test_dates_are_cut_at_dates(rows):
    rows = rows.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rows.index, "D"))
    figure = cf.fit("y ~ day", rows).plot.curve(bins=["2020-01-31"])
    assert_allclose(line(figure, "Means of bins")[1], [rows["y"][:31].mean(), rows["y"][31:].mean()])


@pytest.mark.parametrize(
    ("family", "kind", "standardized"),
    [
        ("poisson", "quantile", True),
        ("poisson", "working", False),
        ("negbin", "response", False),
        ("quasipoisson", "pearson", True),
        ("quasipoisson", "deviance", False),
    ],
)
def test_every_kind_of_residual_is_the_fits_own(rows, family, kind, standardized):
    fit = cf.fit("y ~ x + g", rows, family=family, exposure="t")
    residuals = fit.residuals(kind, standardized).to_numpy()
    link = fit.predict(kind="link")["estimate"].to_numpy()
    order = np.argsort(link)
    assert_allclose(dots(fit.plot.residuals("link", kind, standardized)), [link[order], residuals[order]], atol=1e-8)
    figure = fit.plot.qq(kind, standardized)
    drawn = [each.get_ydata() for each in figure.axes[0].lines if each.get_marker() in ("o", "D")]
    assert_allclose(np.sort(np.concatenate(drawn)), np.sort(residuals))
    assert ("95% envelope" in words(figure)) == (kind == "quantile")


def test_a_quasi_fit_has_a_qq_plot_with_a_line_through_the_quartiles(rows):
    fit = cf.fit("y ~ x", rows, family="quasipoisson")
    figure = fit.plot.qq()
    assert figure.axes[0].get_ylabel() == "Deviance residual"
    heights = np.interp(stats.norm.ppf([0.25, 0.75]), *line(figure, "Line through"))
    assert_allclose(heights, np.quantile(fit.residuals("deviance"), [0.25, 0.75]))


def test_standardized_residuals_with_freq_are_those_of_repeated_rows(rows):
    one = cf.fit("y ~ x", rows, freq="times")
    other = cf.fit("y ~ x", rows.loc[rows.index.repeat(rows["times"])])
    assert_allclose(numbers(one.plot.qq("pearson", True)), numbers(other.plot.qq("pearson", True)), atol=1e-7)


@pytest.mark.parametrize("name", ["scatter", "residuals", "variance", "predictors"])
def test_an_expression_draws_as_a_column_of_its_values_does(rows, name):
    draw = getattr(cf.fit("y ~ x", rows.assign(ratio=np.log(rows["x"] / rows["t"]))).plot, name)
    assert_allclose(numbers(draw("log(x / t)")), numbers(draw("ratio")))


@pytest.mark.parametrize(("expression", "inverse"), [("log(x)", np.exp), ("1 / x", np.reciprocal)])
def test_a_curve_along_an_expression_is_the_prediction_at_its_inverse(rows, expression, inverse):
    fit = cf.fit("y ~ x", rows)
    figure = fit.plot.curve(expression)
    at, mean = line(figure, "Fitted mean")
    assert_allclose(mean, fit.predict({"x": inverse(at)})["estimate"])
    assert figure.axes[0].get_xlabel() == expression
    at, eta = line(fit.plot.linearity(expression), "Model")
    assert_allclose(eta, fit.predict({"x": inverse(at)}, kind="link")["estimate"])


def test_values_that_differ_only_by_rounding_leave_an_expression_steady():
    x = np.array([100, np.nextafter(100, 101), 200, 300, 400])
    at, _ = line(cf.fit("y ~ x", {"x": x, "y": [1, 2, 4, 3, 7]}).plot.curve("log(x)"), "Fitted mean")
    assert_allclose(at[[0, -1]], np.log([100, 400]))


def test_a_transform_that_learns_from_the_rows_is_an_expression_too(rows):
    at, _ = line(cf.fit("y ~ x", rows).plot.curve("scale(x)"), "Fitted mean")
    scaled = (rows["x"] - rows["x"].mean()) / rows["x"].std()
    assert_allclose(at[[0, -1]], [scaled.min(), scaled.max()])


def test_rows_where_an_expression_is_infinite_are_counted():
    articles = cf.datasets.load("articles")
    figure = cf.fit("art ~ ment", articles).plot.curve("log(ment)")
    assert f"no finite log(ment): {(articles['ment'] == 0).sum()} of 915." in " ".join(words(figure))
