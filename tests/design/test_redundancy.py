import numpy as np
import pandas as pd
import pytest

import countfit as cf


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"firm": np.repeat(np.arange(20), 4), "t": np.tile([-2, -1, 0, 1], 20)})
    data["treated"] = data["firm"] % 2
    data["arm"] = np.array(["control", "drug"])[data["treated"]]
    return data.assign(y=rng.poisson(np.exp(2 + 0.4 * data["treated"] * (data["t"] >= 0))))


@pytest.mark.parametrize(
    "term", ["treated:factor(t, ref = -1)", "relevel(factor(t), -1):treated", "treated:C(t, Treatment(-1))"]
)
@pytest.mark.parametrize(("others", "absorb"), [("", ["firm", "t"]), ("factor(firm) + factor(t) +", None)])
def test_the_named_reference_is_the_column_that_is_dropped(panel, term, others, absorb):
    by_hand = " + ".join(f"I(treated * (t == {t}))" for t in (-2, 0, 1))
    want = cf.fit(f"y ~ {others} {by_hand}", panel, absorb=absorb).table().tail(3)
    found = cf.fit(f"y ~ {others} {term}", panel, absorb=absorb).table().tail(4)
    assert "[-1]" in found.index[0]
    assert found.iloc[0].isna().all()
    np.testing.assert_allclose(found.tail(3), want, rtol=1e-5)


def test_the_reference_is_dropped_within_each_level_of_a_factor(panel):
    coef = cf.fit("y ~ arm:factor(t, ref = 0)", panel, absorb="firm").coef
    assert all("[0]" in name or "T.0" not in name for name in coef.index[coef.isna()])
    assert not any("[0]" in name for name in coef.dropna().index)


@pytest.fixture(scope="module")
def shares():
    rng = np.random.default_rng(5)
    data = pd.DataFrame(rng.dirichlet([2, 2, 2], 200), columns=list("abc"))
    data["z"], data["site"] = rng.normal(size=200), np.arange(200) % 5
    data["born"] = rng.uniform(1990, 1991, 200)
    data["seen"] = data["born"] + data["a"]
    return data.assign(y=rng.poisson(np.exp(1 + data["a"] + 0.2 * data["z"])))


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ z + a + b + c", {}), ("y ~ a + b + c + z", {"absorb": "site"}), ("y ~ born + a + seen", {})],
)
def test_float32_columns_are_aliased_at_their_own_precision(shares, formula, options):
    found, want = cf.fit(formula, shares.astype("float32"), **options), cf.fit(formula, shares, **options)
    assert want.coef.isna().sum() == 1
    pd.testing.assert_series_equal(found.coef, want.coef, rtol=2e-3)


def test_forms_of_one_float32_column_are_not_aliased(shares):
    data = shares.assign(year=np.arange(200) % 12 + 2000.5).astype("float32")
    formula = "y ~ year + I(year^2) + I(year^3) + z"
    assert cf.fit(formula, data).deviance == pytest.approx(cf.fit("y ~ poly(year, 3) + z", data).deviance)
