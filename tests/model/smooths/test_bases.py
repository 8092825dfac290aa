"""What holds of every basis: its centring, its invariances, its straight lines and its ends."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import countfit as cf
from countfit.design.smooths.distinct import Distinct
from countfit.design.smooths.terms import smooth_terms

CURVES = ["s(x)", "s(x, bs='cr')", "s(x, bs='ps')"]
SMOOTHS = [*CURVES, "s(x, bs='cc')", "s(x, w, k=12)", "te(x, w, k=4)"]


@pytest.mark.parametrize("smooth", SMOOTHS)
def test_a_row_counts_as_often_as_its_frequency_in_any_order(data, smooth):
    table = data.head(100).assign(times=np.arange(100) % 3)
    counted = cf.fit(f"y ~ {smooth}", table, "poisson", freq="times", correct=False)
    repeated = table.loc[table.index.repeat(table["times"])].iloc[::-1]
    plain = cf.fit(f"y ~ {smooth}", repeated, "poisson", correct=False)
    pd.testing.assert_frame_equal(counted.predict(repeated), plain.predict(repeated), rtol=1e-4)
    assert plain.predict(kind="terms").sum().item() == pytest.approx(0, abs=1e-9)


@settings(max_examples=8)
@given(st.sampled_from([*CURVES, "te(x, w, k=4)"]), st.integers(-25, 25), st.sampled_from([0, 2020, -1e6]))
def test_the_unit_and_the_origin_of_a_variable_change_nothing(data, smooth, power, origin):
    moved = data.assign(x=(data["x"] + origin) * 10.0**power)
    before, after = (cf.fit(f"y ~ {smooth}", table, "quasipoisson") for table in (data, moved))
    assert after.fitted.to_numpy() == pytest.approx(before.fitted.to_numpy(), rel=1e-4)


@pytest.mark.parametrize("smooth", CURVES)
def test_a_straight_line_comes_out_as_one_without_a_note(smooth):
    x = np.linspace(0, 1, 200)
    table = {"x": x, "y": 1 + x + np.resize([0.3, -0.3], 200)}
    fit = cf.fit(f"y ~ {smooth}", table, "gaussian")
    line = cf.fit("y ~ x", table, "gaussian")
    pd.testing.assert_series_equal(fit.fitted, line.fitted, rtol=1e-5)
    pd.testing.assert_frame_equal(fit.update(correct=False).predict(), line.predict(), rtol=1e-5)
    assert fit.smooths()["edf"].item() == pytest.approx(1, abs=1e-5)
    assert not fit.notes


@pytest.mark.parametrize("smooth", CURVES)
def test_beyond_the_data_a_curve_follows_its_tangent_with_a_warning(data, smooth):
    fit = cf.fit(f"y ~ {smooth}", data, "negbin")
    end = data["x"].max()
    with pytest.warns(cf.CountfitWarning, match=r"'x' is beyond the range of the fit .* in rows 2, 3"):
        link = fit.predict({"x": end + np.array([-1e-4, 0, 5, 10])}, kind="link")["estimate"]
    assert (np.diff(link) / [1e-4, 5, 5]).tolist() == pytest.approx([(link[3] - link[2]) / 5] * 3, rel=0.01)


def test_a_cycle_repeats_without_a_warning(data):
    fit = cf.fit("y ~ s(x, bs='cc', knots=c(-2, 2))", data, "negbin")
    assert np.ptp(fit.predict({"x": [-3.5, 0.5, 8.5]})["estimate"]) < 1e-10


@pytest.mark.parametrize("smooth", ["s(x)", "s(x, bs='cc')", "te(x, w, k=4)"])
def test_the_compiled_columns_are_the_plain_ones(data, smooth):
    estimate = cf.fit(f"y ~ {smooth}", data, "poisson")._estimate
    (term,) = smooth_terms(estimate.design, estimate.family)
    values = np.append(data["x"], np.linspace(-3, 3, 500))
    covariates = np.array([values] * len(term.node.arguments))
    assert np.allclose(term.basis.columns(covariates, compiled=True), term.basis.columns(covariates), atol=1e-10)


@given(st.permutations(range(6)))
def test_the_sample_of_distinct_values_is_the_same_in_any_order_of_the_pieces(order):
    pieces = np.random.default_rng(0).integers(0, 300, (6, 80)).astype(float)
    gathered = Distinct([], 50)
    for j in order:
        gathered = gathered.joined(Distinct([pieces[j]], 50))
    assert gathered.values().tolist() == Distinct([pieces.ravel()], 50).values().tolist()


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("s(unit, k=30)", {}, r"more than the number of distinct values of 'unit' \(25\). Give k=25"),
        ("s(g)", {}, "'g' is a factor"),
        ("s(x, k=2)", {}, "k must be a whole number from 3 to 200"),
        ("te(x, w, k=100)", {}, "the limit is 5,000.* Lower k"),
        ("s(x, by=factor(z), k=20)", {}, "has 6,000, so lower its k"),
        ("s(x, w, bs='cr')", {}, "a basis for one variable"),
        ("s(x, I(2 * x))", {}, "lie on a line"),
        ("s(x):g", {}, r"g \+ s\(x, by=g\)"),
        ("I(s(x))", {}, "a term of its own"),
        ("(s(x) | unit)", {}, "a term of its own"),
        ("s(unit, bs='re')", {}, r"\(1 \| g\)"),
        ("s(x, df=4)", {}, r"ns\(x, df = 4\)"),
        ("s(x, by='g')", {}, "without quotes"),
        ("s(x, by=I(0 * z))", {}, "zero in every row"),
        ("s(y)", {}, "also among the predictors"),
        ("s(x)", {"absorb": "unit"}, "can't take absorb="),
        ("s(x)", {"penalty": "firth"}, "can't take penalty="),
        ("s(x) + (1 | unit)", {"quadrature": 5}, "can't take quadrature="),
    ],
)
def test_a_smooth_that_cannot_be_fitted_says_why(data, terms, options, message):
    with pytest.raises(cf.CountfitError, match=message):
        cf.fit(f"y ~ {terms}", data, **options)
