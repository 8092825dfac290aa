"""What holds for every plot."""

import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import countfit as cf
from countfit.families import FAMILIES
from countfit.plots import style
from countfit.plots.gallery import Plots
from tests.plots.drawn import numbers, words

NAMES = [name for name in vars(Plots) if not name.startswith("_") and name not in ("smooth", "path")]
COUNTS = {"rootogram", "frequencies"}
# The response for each family that isn't for any count, and the plots that have no meaning for it.
SPECIAL = {
    "quasipoisson": ("y", COUNTS),
    "truncated_poisson": ("positive", set()),
    "truncated_negbin": ("positive", set()),
    "gaussian": ("amount", COUNTS),
    "gamma": ("amount", COUNTS),
    "binomial": ("cbind(wins, losses)", set()),
    "quasibinomial": ("cbind(wins, losses)", COUNTS),
    "betabinomial": ("cbind(wins, losses)", set()),
    "tweedie": ("I(y * amount)", COUNTS),
    "multinomial": ("kind", {"variance", "linearity"}),
}


def refused(fit, names):
    found = set()
    for name in names:
        try:
            assert np.isfinite(numbers(getattr(fit.plot, name)())).sum() > 3, name
        except cf.OptionError:
            found.add(name)
    return found


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_drawn_or_refused(rows, family):
    response, meaningless = SPECIAL.get(family, ("y", set()))
    names = {"curve", "rootogram", "variance", "linearity", "qq", "influence"} | meaningless
    assert refused(cf.fit(f"{response} ~ x", rows, family=family), names) == meaningless


@pytest.mark.parametrize(
    ("formula", "meaningless"),
    [
        ("I(y * (g != 'c')) ~ x + g + I(2 * x)", set()),
        ("y ~ 1", {"scatter", "curve", "forest", "linearity"}),
        ("I(0 * y) ~ x", {"variance", "linearity", "acf"}),
    ],
)
def test_limits_and_empty_models(rows, formula, meaningless):
    assert refused(cf.fit(formula, rows), set(NAMES) - {"predictors", "ranef"}) == meaningless


def test_panels_go_on_the_users_axes_and_leave_the_settings_alone(rows):
    fit, figure, before = cf.fit("y ~ x + (1 | site)", rows), Figure(figsize=(16, 16)), dict(matplotlib.rcParams)
    for name, ax in zip(NAMES, figure.subplots(4, 4).flat, strict=False):
        assert getattr(fit.plot, name)(ax=ax) is figure
        assert ax.has_data()
    assert tuple(figure.get_size_inches()) == (16, 16)
    assert dict(matplotlib.rcParams) == before


@pytest.mark.slow
def test_a_notebook_gets_a_picture_without_pyplot():
    script = """
import sys, countfit as cf
fit = cf.fit("deaths ~ quarter", cf.datasets.load("aids"))
assert "matplotlib" not in sys.modules
assert fit.plot.curve()._repr_png_()[0].startswith(b"\\x89PNG")
assert "matplotlib.pyplot" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_labels_stay_text_and_inside_the_figure(rows):
    name, levels = r"$\nope{$ cost", {"a": "_$x^{$", "b": "very " * 40 + "long", "c": "Ωμέγα\x1b"}
    data = rows.rename(columns={"x": name}).assign(g=rows["g"].map(levels))
    fit = cf.fit(f"y ~ 0 + `{name}` + g", data)
    for figure in (fit.plot.curve(name, by="g"), fit.plot.forest(), fit.plot.scatter("g"), fit.plot.predictors()):
        figure.savefig(io.BytesIO(), format="png", dpi=figure.dpi)
        shown = " ".join(words(figure))
        assert "_$x^{$" in shown
        assert "Ωμέγα\\x1b" in shown
        for text in figure.findobj(lambda artist: isinstance(artist, Text) and "very" in artist.get_text()):
            assert all(figure.bbox.contains(*corner) for corner in text.get_window_extent().get_points())


def test_a_long_label_keeps_both_ends():
    assert style.short("region[T.North by north-west]:dose", 15) == "region[\u2026t]:dose"
    assert style.short("東京都千代田区一丁目", 9) == "東京\u2026丁目"


def test_dates_and_predictors_without_room(rows):
    rows = rows.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rows.index * 15, "D"))
    figure = cf.fit("y ~ day", rows).plot.curve()
    figure.draw_without_rendering()
    assert "2022" in words(figure)
    wide = np.random.default_rng(0).normal(size=(len(rows), 35))
    assert "The 30 clearest of 35 effects." in words(cf.fit_arrays(wide, rows["y"]).plot.forest())


def test_overlaid_models_are_told_apart(rows):
    fit = cf.fit("y ~ x", rows)
    assert {"Poisson", "Negative binomial"} <= set(words(fit.plot.frequencies(others=fit.update(family="negbin"))))
    assert {"x", "1"} <= set(words(fit.plot.curve(others=[fit.update("y ~ 1")])))
    links = words(fit.plot.curve(others=fit.update(link="sqrt")))
    assert {"Poisson, log link", "Poisson, sqrt link"} <= set(links)
    inflated = cf.fit("y ~ x | 1", rows, family="zip")
    legend = inflated.plot.frequencies(others=inflated.update("y ~ x | g")).axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["Observed", "x | 1", "x | g"]


def test_an_expression_may_call_only_what_a_formula_may(rows):
    with pytest.raises(cf.FormulaError, match="'print' can't be used"):
        cf.fit("y ~ x", rows).plot.scatter("print(x)")


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda fit: fit.plot.scatter("xx"), "Did you mean 'x'"),
        (lambda fit: fit.plot.curve("t"), "not a predictor"),
        (lambda fit: fit.plot.curve(by="t"), "can tell 8 levels"),
        (lambda fit: fit.plot.curve(bins=10**9), "at most 200"),
        (lambda fit: fit.plot.curve(others=[fit.update("positive ~ x")]), "differ in their rows"),
        (lambda fit: fit.plot.curve(others=[fit.update(exposure="t")]), "exposure"),
        (lambda fit: fit.plot.forest(others=["negbin"]), "must be a fit"),
        (lambda fit: fit.plot.forest(["z"]), "no coefficient 'z'"),
        (lambda fit: fit.plot.linearity("g"), "no slope"),
        (lambda fit: fit.plot.rootogram(10**9), "at most 500"),
        (lambda fit: fit.plot.qq(level=95), "between 0 and 1"),
        (lambda fit: fit.plot.ranef(), "needs random effects"),
        (lambda fit: fit.plot.scatter("log(xx)"), "no column 'xx'"),
        (lambda fit: fit.plot.scatter("my x"), "no column 'my x'"),
        (lambda fit: fit.plot.scatter("poly(x, 2)"), "makes 2 columns"),
        (lambda fit: fit.plot.curve("x / t"), "expression of just one"),
        (lambda fit: fit.plot.curve("(x - 3)^2"), "rises or falls steadily"),
        (lambda fit: fit.plot.scatter("log(-x)"), "has no value"),
        (lambda fit: fit.plot.curve("x", bins=[3, 2]), "rising order"),
        (lambda fit: fit.plot.curve("g", bins=[1, 2]), "takes no cut points"),
        (lambda fit: fit.plot.variance(["x", "t"], bins=[2, 3]), "which column"),
        (lambda fit: fit.plot.variance(["x", "t"], bins={"z": 3}), "key of bins"),
        (lambda fit: fit.plot.variance([]), "names no column"),
        (lambda fit: fit.plot.qq("anscombe"), "kind"),
        (lambda fit: fit.plot.qq(ax="left"), "Axes"),
    ],
)
def test_bad_arguments_are_named(rows, draw, message):
    with pytest.raises(cf.OptionError, match=message):
        draw(cf.fit("y ~ x + g", rows))
