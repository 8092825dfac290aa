import numpy as np
import pandas as pd
import pytest

import countfit as cf

RNG = np.random.default_rng(8)
DATA = pd.DataFrame({"site": np.repeat([1, 2], 60), "dose": ["low", "mid", "top"] * 20 + ["mid", "top"] * 30})
DATA = DATA.assign(x=RNG.normal(size=120), z=RNG.normal(size=120), y=RNG.poisson(5, 120), sex=["f", "f", "m", "m"] * 30)


@pytest.mark.parametrize(
    ("formula", "kept"),
    [
        ("y ~ dose + x + sex", ["sex[T.m]", "x"]),
        ("y ~ dose * x + z", ["z"]),
        ("y ~ 0 + sex + dose + x", ["x"]),
        ("y ~ 0 + dose + x", ["dose[mid]", "dose[top]", "x"]),
    ],
)
def test_what_depends_on_a_reference_that_a_group_lacks_is_nan(formula, kept):
    fits = cf.fit_many(formula, DATA, by="site")
    estimates = fits.table()["estimate"]
    assert list(estimates[2].index) == list(estimates[1].index)
    assert sorted(estimates[2].dropna().index) == kept
    np.testing.assert_allclose(estimates[2][kept], cf.fit(formula, DATA.query("site == 2")).coef[kept])
    assert list(fits.statistics["notes"]) == ["", "reference"]


def test_the_reference_follows_the_order_of_a_categorical():
    data = DATA.assign(dose=pd.Categorical(DATA["dose"], ["unused", "low", "top", "mid"]), site=3 - DATA["site"])
    estimates = cf.fit_many("y ~ dose", data, by="site").table()["estimate"]
    assert list(estimates[1].index) == ["Intercept", "dose[T.top]", "dose[T.mid]"]
    assert estimates[1].isna().all()
    assert estimates[2].notna().all()


def test_a_multinomial_keeps_its_base_level():
    estimates = cf.fit_many("dose ~ x", DATA, "multinomial", by="site").table()["estimate"]
    assert estimates[2].isna().all()
    assert estimates[1].notna().all()


def test_a_reference_without_events_in_one_group_stays():
    data = DATA.assign(dose=["low", "mid", "top"] * 40)
    data["y"] = data.y.mask((data.dose == "low") & (data.site == 1), 0)
    estimates = cf.fit_many("y ~ dose", data, by="site").table()["estimate"]
    assert estimates[1].to_dict() == {"Intercept": -np.inf, "dose[T.mid]": np.inf, "dose[T.top]": np.inf}


@pytest.mark.slow
def test_a_reference_without_any_events_is_replaced_in_all_the_models():
    data = DATA.assign(y=DATA.y.mask(DATA.dose == "low", 0))
    by_site = cf.fit_many("y ~ dose", data, by="site").table()["estimate"]
    by_response = cf.fit_many("~ dose", data, responses=np.outer(data.y, np.arange(50) + 1)).table()["estimate"]
    for estimates in (by_site[1], by_site[2], by_response[0], by_response[49]):
        assert np.isfinite(estimates[["Intercept", "dose[T.top]"]]).all()


def test_a_binary_reference_with_successes_and_failures_stays():
    # Every row of level a is a success in some response.
    responses = np.array([[1, 0], [0, 1], [1, 1], [1, 0]] + [[0, 0], [1, 1], [0, 1], [1, 0]] * 2)
    fits = cf.fit_many("~ g", {"g": np.repeat(list("abc"), 4)}, "binomial", responses=responses)
    expected = {"Intercept": np.log(3), "g[T.b]": -np.log(3), "g[T.c]": -np.log(3)}
    assert fits[0].coef.to_dict() == pytest.approx(expected)
    assert fits.table()["estimate"][0].to_dict() == pytest.approx(expected)


def test_a_binary_reference_without_failures_in_any_response_is_replaced():
    responses = np.array([[1, 1]] * 4 + [[0, 0], [1, 1], [0, 1], [1, 0]] * 2)
    fits = cf.fit_many("~ g", {"g": np.repeat(list("abc"), 4)}, "binomial", responses=responses)
    assert fits.table()["estimate"][0].to_dict() == pytest.approx({"Intercept": 0, "g[T.a]": np.inf, "g[T.c]": 0})
