"""`explain()` on curves of known shapes."""

import re

import numpy as np
import pandas as pd
import pytest

import countfit as cf


def drawn(truth, rows=3_000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(rows)
    return pd.DataFrame({"x": x, "g": rng.choice(["a", "b"], rows), "y": rng.poisson(np.exp(2 + truth(x)))})


@pytest.mark.parametrize(
    ("term", "truth", "shape"),
    [
        ("s(x)", lambda x: 0 * x, r"shows no clear change between 0\.01 and 0\.99"),
        ("s(x)", lambda x: -0.3 * x, "falls, and is fitted as a straight line on the log scale"),
        ("s(x)", lambda x: x + x**2, "rises between 0.01 and 0.99, with no clear fall anywhere"),
        ("s(x)", lambda x: np.minimum(2.5 * x, 1), r"rises until about 0\.[34]\d?, and then levels off"),
        ("s(x)", lambda x: -2 * np.maximum(x - 0.5, 0), r"is nearly level until about 0\.[45]\d?, and then falls"),
        ("s(x)", lambda x: np.tanh(10 * x - 5) / 2, r"rises between about 0\.[34]\d? and 0\.[56]\d?, and is nearly"),
        ("log1p(50 * x)", lambda x: np.log1p(50 * x) / 2, "rises throughout, in the shape that the formula assumes"),
        ("I(x^4)", lambda x: -(x**4), "falls throughout, in the shape that the formula assumes"),
        ("pmin(x, 0.4)", lambda x: np.minimum(2.5 * x, 1), r"rises until about 0\.[34]\d?, and then levels off"),
        ("x + I(x^2)", lambda x: 4 * (x - 0.5) ** 2, r"falls to a low near 0\.(4|5)\d? and then rises: a U shape"),
        ("ns(x, 4)", lambda x: -4 * (x - 0.35) ** 2, r"rises to a peak near 0\.3\d? and then falls"),
        (
            "s(x)",
            lambda x: np.sin(7 * x),
            r"rises to a peak near 0\.2\d?, falls to a low near 0\.[67]\d? and then rises",
        ),
        ("s(x, k=20)", lambda x: x * np.sin(16 * x), r"rises and falls several times, with its peak near 0\.(8|9)"),
        ("harmonic(x, 0.2)", lambda x: np.sin(10 * np.pi * x), r"has a cycle of 0\.2, with its peak near 0\.0(49|5)"),
        ("harmonic(x, 0.2, k=2)", lambda x: 0 * x, "shows no clear cycle of 0.2"),
    ],
)
def test_a_curve_is_told_by_its_shape(term, truth, shape):
    sentence = cf.fit(f"y ~ {term}", drawn(truth), family="poisson", correct=False).explain()[0]
    assert re.match(f"The curve of y along x {shape}", sentence), sentence


def test_the_figures_are_those_of_predictions():
    fit = cf.fit("y ~ poly(x, 2)", drawn(lambda x: -2 * (x - 0.5) ** 2))
    found = re.findall(r"from ([\d.]+) to ([\d.]+) goes with (\d+)% (more|fewer)", fit.explain()[1])
    assert [direction for *_, direction in found] == ["more", "fewer"]
    for start, end, size, _ in found:
        before, after = fit.predict(pd.DataFrame({"x": [float(start), float(end)]}))["estimate"]
        assert abs(100 * (after / before - 1)) == pytest.approx(float(size), abs=0.5)


@pytest.mark.slow
def test_a_flat_truth_seldom_gets_a_shape():
    """Judged pair by pair, many of these would."""
    fits = (cf.fit("y ~ ns(x, 6)", drawn(lambda x: 0 * x, 100, seed), correct=False) for seed in range(40))
    assert sum("no clear change" not in fit.explain()[0] for fit in fits) <= 5


def test_each_level_has_its_own_shape():
    data = drawn(lambda x: 0 * x)
    data["y"] += np.random.default_rng(1).poisson(30 * data["x"] * (1 - data["x"]) * (data["g"] == "b"))
    _, first, _, second, *_ = cf.fit("y ~ g + s(x, by=g)", data).explain("x")
    assert first.startswith("Where g = a, the curve of y along x shows no clear change")
    assert second.startswith("Where g = b, the curve of y along x rises to a peak near")


def test_a_trend_and_a_season_in_dates_are_told_apart():
    day = np.arange(1461)
    means = np.exp(4 + day / 1000 + np.cos(2 * np.pi * (day - 45) / 365.25))
    data = pd.DataFrame(
        {"date": pd.date_range("2012-01-01", periods=1461), "y": np.random.default_rng(0).poisson(means)}
    )
    text = " ".join(cf.fit("y ~ date + harmonic(date, 365.25)", data).explain())
    assert "A rise of 100 days in date goes with 1" in text
    assert re.search(r"a yearly cycle, with its peak near 1\d February and its trough near 1\d August", text)
    assert re.search(r"7\.[345] times as many y", text)


def test_the_plot_follows_every_cycle():
    fit = cf.fit("y ~ harmonic(x, 0.025)", drawn(lambda x: np.sin(80 * np.pi * x)))
    _, means = fit.plot.curve("x", data="none").axes[0].lines[0].get_data()
    assert np.count_nonzero(np.diff(np.sign(np.diff(means))) < 0) == 40


@pytest.mark.usefixtures("few_draws")
def test_the_report_draws_each_smooth_and_names_its_basis(tmp_path):
    data = drawn(np.sin, 200).assign(h=np.resize(["p", "q", "r"], 200))
    cf.fit("y ~ h + s(x, bs='cr', k=6)", data, scale="pearson", correct=False).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert re.search(r"from t on 19\d(\.\d)? degrees of freedom", page)
    for words in ("What s(x) adds", "a cubic regression spline of dimension 6", "Smooth terms", "Tests of whole terms"):
        assert words in page


def test_a_skewed_variable_is_followed_where_its_rows_are():
    data = drawn(lambda x: -8 * (x - 0.4) ** 2)
    sentence = cf.fit("y ~ s(log(dose))", data.assign(dose=10 ** (8 * data["x"] - 4))).explain()[0]
    assert re.search(r"rises to a peak near 0\.(0[5-9]|[123]\d?) and then falls", sentence), sentence


@pytest.mark.parametrize(
    ("terms", "condition", "parts"),
    [
        ("x", "x >= 0.6", 2),
        ("s(x)", "x < 0.6", 2),
        ("x + I(x > 0.9)", "x > 0.2 & x < 0.6", 3),
        ("day + harmonic(day, 365.25)", "day >= '2021-08-23'", 3),
    ],
)
def test_a_jump_is_told_apart_from_the_trend(terms, condition, parts):
    data = drawn(lambda x: x - 0.5 * (x >= 0.6), rows=500)
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.floor(1000 * data["x"]), "D")
    fit = cf.fit(f"y ~ I({condition}) + {terms}", data, "poisson", correct=False)
    lead, jump, *_ = fit.explain()
    change = 100 * np.expm1(fit.coef.iloc[1])
    assert f"has {parts} parts" in lead
    assert jump.startswith(
        f"Having {condition} rather than not goes with {abs(change):.0f}% {'more' if change > 0 else 'fewer'}"
    )


def test_a_condition_in_an_interaction_is_not_told_as_the_jump():
    fit = cf.fit("y ~ x * I(x >= 0.6)", drawn(lambda x: x - 0.5 * (x >= 0.6), rows=500), "poisson")
    assert fit.explain()[0].startswith("The curve of y along x")
