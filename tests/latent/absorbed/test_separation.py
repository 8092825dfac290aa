import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import countfit as cf
from tests.model.absorbed.panels import assert_same, both, codes, panel


def test_a_level_of_zeros_is_infinite_and_noted():
    data = panel().assign(y=lambda d: d.y * (d.g != 3))
    absorbed, dummies = both("y ~ x + w", data)
    assert_same(absorbed, dummies)
    assert absorbed.absorbed_effects()["g"][3] == -np.inf
    assert "-inf for 1 level of 'g' (3)" in absorbed.notes[0].message
    assert not absorbed.predict(data[data.g == 3]).estimate.any()


def test_levels_of_zeros_and_ones_uncover_further_ones():
    data = panel().assign(b=lambda d: np.where(d.g == 3, 0, np.where(d.t == 1, 1, d.b)))
    absorbed, dummies = both("b ~ w", data, "binomial")
    assert_same(absorbed, dummies)
    assert (absorbed.absorbed_effects()["g"][3], absorbed.absorbed_effects()["t"][1]) == (-np.inf, np.inf)
    np.testing.assert_allclose(absorbed.predict(data).estimate, absorbed.fitted)


@pytest.mark.parametrize("size", [1, 10**9])
def test_columns_that_separate_only_with_the_effects_are_infinite(size):
    data = panel().assign(y=lambda d: size * d.y * (d.w < 1), v=lambda d: (d.w >= 1) + d.x + np.sin(d.g))
    absorbed, dummies = both("y ~ x + v + f", data)
    assert_same(absorbed, dummies)
    assert absorbed.coef[["x", "v"]].tolist() == [np.inf, -np.inf]
    assert "separation" in codes(absorbed)


def test_a_column_that_varies_only_in_levels_of_zeros_is_open():
    data = panel().assign(y=lambda d: d.y * (d.g != 3), v=lambda d: d.w * (d.g == 3))
    absorbed, dummies = both("y ~ v + w", data)
    assert_same(absorbed, dummies)
    assert np.isnan(absorbed.coef["v"])


def test_two_factors_separate_the_row_that_joins_their_sets():
    data = pd.DataFrame({"g": [0, 0, 1, 1, 0], "t": [0, 0, 1, 1, 1], "w": [0, 1, 0, 1, 0], "y": [1, 2, 3, 6, 0]})
    fit = cf.fit("y ~ w", data, absorb=["g", "t"])
    assert fit.coef["w"] == pytest.approx(np.log(2))
    assert fit.fitted[4] == 0
    assert "separation" in codes(fit)
    assert (fit.absorbed_effects()["g"][1], fit.absorbed_effects()["t"][1]) == (np.inf, -np.inf)


def test_complete_separation_by_a_column_far_from_zero():
    data = panel(60, (5, 3)).assign(b=lambda d: 1 * (d.w > 0), v=lambda d: 2000 + 1e-4 * d.w)
    fit = cf.fit("b ~ v", data, "binomial", absorb=["g", "t"])
    assert (fit.coef["v"], fit.deviance) == (np.inf, 0)


def test_a_response_of_zeros():
    fit = cf.fit("y ~ w", panel().assign(y=0), absorb=["g", "t"])
    assert (fit.loglik, fit.null_deviance, fit.fitted.max()) == (0, 0, 0)
    assert fit.coef.isna().all()


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([("y", "poisson"), ("b", "binomial")]), st.integers(1, 3))
def test_sparse_panels_have_the_limits_of_the_fit_with_dummies(seed, model, factors):
    data = panel(28, (6, 4, 3), seed).assign(y=lambda d: d.y // 3)
    absorbed, dummies = both(f"{model[0]} ~ w", data, model[1], list("gth"[:factors]))
    assert_same(absorbed, dummies, 1e-4)
    assert ("separation" in codes(absorbed)) == ("separation" in codes(dummies))
