"""What results print, and that their copies print the same."""

import copy
import pickle

import numpy as np
import pytest

import countfit as cf
from countfit.numerals import UpperBound, p_phrase
from tests.checking.examples import counts

DATA = counts(rows=60, mean=6, theta=0.7)


@pytest.fixture(scope="module")
def fit():
    return cf.fit("y ~ x", DATA, "poisson")


@pytest.mark.parametrize(
    ("p", "words"),
    [
        (0.005, "p = 0.0050"),
        (UpperBound(1 / 200), "p <= 0.005"),
        (UpperBound(1 / 199), "p <= 0.0051"),
        (UpperBound(1 / 20_000), "p < 0.0001"),
    ],
)
def test_a_bound_is_worded_as_one(p, words):
    assert p_phrase(p) == words


def test_a_test_beyond_every_draw_prints_a_bound_and_any_other_a_value(fit):
    beyond = fit.test("x", "lr", bootstrap=19)
    assert beyond.p_value == 1 / 20
    assert "p <= 0.05." in str(beyond)
    assert "p = " in str(fit.test(f"x = {fit.coef['x']}", "lr", bootstrap=19))
    table = cf.compare(fit.update("y ~ 1"), fit, bootstrap=19)
    assert table["p_value"].iloc[1] == 1 / 20
    assert table["test"].iloc[1].endswith("19 samples: p <= 0.05")


@pytest.mark.parametrize("name", ["gof", "overdispersion", "zero_inflation"])
def test_a_check_beyond_every_draw_prints_a_bound(fit, name):
    check = getattr(fit, name)(draws=39, **({} if name == "zero_inflation" else {"method": "simulation"}))
    assert check["p_value"].dtype == float
    assert check.loc[check["method"] == "simulation", "p_value"].max() == 1 / 40
    assert "p <= 0.025" in check.verdict
    assert "<=0.025" in repr(check)
    assert "&lt;=0.025" in check._repr_html_()


@pytest.mark.usefixtures("unrendered")
def test_a_report_and_a_bootstrap_print_bounds(fit, tmp_path):
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;=0.005<" in page
    assert "0.0050" not in page
    assert "<=0.05" in repr(fit.bootstrap(39))


RESULTS = {
    "fit": lambda fit: fit,
    "analysis": lambda fit: cf.analyze("y ~ x", DATA, ["poisson", "negbin"]),
    "check": lambda fit: fit.gof(method="simulation", draws=19),
    "collapsed": lambda fit: fit.gof("x", 4, refit=True),
    "residuals": lambda fit: fit.residuals(),
    "test": lambda fit: fit.test("x", "lr", bootstrap=19),
    "bootstrap": lambda fit: fit.bootstrap(19),
    "explanation": lambda fit: fit.explain(),
    "table": cf.side_by_side,
}


@pytest.mark.parametrize("name", RESULTS)
def test_copies_of_a_printed_result_print_the_same(fit, name):
    result = RESULTS[name](fit)
    printed = repr(result)
    for other in (copy.copy(result), copy.deepcopy(result), pickle.loads(pickle.dumps(result))):
        assert type(other) is type(result)
        assert repr(other) == printed


@pytest.mark.parametrize(
    ("stars", "legend"),
    [
        ((0.01, 0.1), "* p < 0.1, ** p < 0.01."),
        (0.2, "* p < 0.2."),
        (True, "* p < 0.05, ** p < 0.01, *** p < 0.001."),
        (False, "parentheses."),
    ],
)
def test_stars_mark_the_levels_asked_for(stars, legend):
    # The log of 40 / 25 has the standard error sqrt(1 / 40 + 1 / 25), and so p = 0.065.
    table = cf.side_by_side(cf.fit("y ~ x", {"x": [0, 1], "y": [25, 40]}, "poisson"), stars=stars)
    assert table.to_pandas().loc["x"].item() == ("0.470" if isinstance(stars, bool) else "0.470*")
    assert table.note.endswith(legend)


@pytest.mark.parametrize("stars", [(5, 1), "***", (0.05, 0.05), {"*": 0.1}])
def test_stars_that_arent_levels_are_refused(fit, stars):
    with pytest.raises(cf.OptionError, match="between 0 and 1"):
        cf.side_by_side(fit, stars=stars)


def test_vuongs_test_of_nested_fits_has_a_statistic_and_no_p_value(fit):
    for larger in (fit.update(family="zip"), fit.update(family="negbin"), fit.update(". ~ . + z")):
        forwards = cf.vuong(fit, larger)
        backwards = cf.vuong(larger, fit)
        assert forwards.statistic == pytest.approx(-backwards.statistic)
        assert np.isnan([forwards.p_value, backwards.p_value]).all()
        assert "no p-value. The second model is a special case" in str(backwards)
