import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import countfit as cf
from countfit.latent.absorbed.levels import Factors, Levels
from countfit.latent.absorbed.redundancy import rank_of
from tests.model.absorbed.panels import assert_same, both, codes, panel


def levels_of(*columns):
    columns = sorted(columns, key=lambda column: -column.max())
    factors = Factors(tuple(map(str, range(len(columns)))), tuple(int(column.max()) + 1 for column in columns))
    return Levels(factors, factors.codes(dict(zip(factors.keys, columns, strict=True))))


def true_rank(*columns):
    return np.linalg.matrix_rank(np.hstack([np.eye(column.max() + 1)[column] for column in columns]))


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(3, 40))
def test_the_rank_is_exact_or_an_upper_bound(seed, factors, rows):
    rng = np.random.default_rng(seed)
    columns = [rng.integers(0, rng.integers(2, 12), rows) for _ in range(factors)]
    assert rank_of(levels_of(*columns)) == (true_rank(*columns), True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("countfit.latent.absorbed.redundancy.DENSE_ON_REQUEST", 0)
        value, is_exact = rank_of(levels_of(*columns))
    assert value == true_rank(*columns) if is_exact else value >= true_rank(*columns)


def test_age_period_and_cohort_lose_a_further_level():
    age, period = np.indices((6, 5)).reshape(2, -1)
    assert rank_of(levels_of(age, period, period - age + 5)) == (6 + 5 + 10 - 3, True)


def test_the_bound_is_reached_by_nested_factors_and_by_trade_flows(monkeypatch):
    monkeypatch.setattr("countfit.latent.absorbed.redundancy.DENSE_ON_REQUEST", 0)
    origin, target, year = np.indices((5, 6, 4)).reshape(3, -1)
    flows = origin * 6 + target, origin * 4 + year, target * 4 + year
    assert rank_of(levels_of(*flows)) == (true_rank(*flows), False)
    assert rank_of(levels_of(flows[0], origin, year)) == (30 + 4 - 1, True)


def test_a_bound_is_noted(monkeypatch):
    for module in ("latent.absorbed.redundancy", "latent.absorbed.notes"):
        monkeypatch.setattr(f"countfit.{module}.DENSE_ON_REQUEST", 0)
    assert "df_bound" in codes(cf.fit("y ~ w", panel(levels=(9, 5, 4)), absorb=["g", "t", "h"]))


def test_disconnected_sets_lose_a_level_each_and_cant_be_joined_in_a_prediction():
    data = panel().assign(t=lambda d: d.t + 4 * (d.g % 3))
    absorbed, dummies = both("z ~ w", data, "gaussian")
    assert_same(absorbed, dummies)
    assert absorbed.df_resid == 240 - 1 - (24 + 12 - 3)
    assert not absorbed.absorbed_effects()["t"][[0, 4, 8]].any()
    with pytest.warns(cf.CountfitWarning, match="link its absorbed levels"):
        predicted = absorbed.predict({"g": [0, 0], "t": [1, 5], "w": [0, 0]}).estimate
    assert predicted.isna().tolist() == [False, True]
