"""Intervals at an infinite estimate in fits with random or absorbed effects."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf
from tests.grouped import simulated

DATA = simulated().assign(y=lambda data: data.y * (data.f != "c"))
NEW = pd.DataFrame({"f": ["a", "c"], "g": 1})


@pytest.fixture(scope="module", params=["random", "absorbed"])
def fit(request):
    if request.param == "random":
        return cf.fit("y ~ f + (1 | g)", DATA, "poisson")
    return cf.fit("y ~ f", DATA, "poisson", absorb="g")


def test_the_table_has_the_likelihood_ratio_and_a_bound_near_that_of_fixed_groups(fit):
    row = fit.table().loc["f[T.c]"]
    fixed = cf.fit("y ~ f + factor(g)", DATA, "poisson").table().loc["f[T.c]"]
    assert row[["statistic", "conf_high"]].tolist() == pytest.approx(fixed[["statistic", "conf_high"]].tolist(), 0.03)


def test_an_empty_level_is_allowed_a_few_events(fit):
    # Poisson's exact limit is 3.7 events, and Wald's from a weak prior is more cautious.
    expected_at_a = fit.predict(DATA[DATA.f == "c"].assign(f="a"))["estimate"].sum()
    assert 3.7 < fit.ratio("f")["conf_high"].iloc[1] * expected_at_a < 12
    empty = fit.predict(NEW).iloc[1]
    assert empty["estimate"] == empty["conf_low"] == 0 < empty["conf_high"]
    assert fit.predict(NEW).iloc[0].equals(fit.update(correct=False).predict(NEW).iloc[0])


def test_a_saved_model_keeps_the_intervals(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    np.testing.assert_allclose(cf.load(tmp_path / "model.json").predict(NEW), fit.predict(NEW))


def test_a_mixed_fit_with_fewer_events_than_parameters_takes_its_bound_from_the_prior():
    fit = cf.fit("y ~ f + (1 | g)", DATA.assign(y=1 * ~DATA.f.duplicated() * (DATA.f != "c")), "poisson")
    assert np.exp(fit.table().loc["f[T.c]", "conf_high"]) == pytest.approx(fit.ratio("f")["conf_high"].iloc[1])


def test_the_bound_for_an_average_group_is_above_that_for_a_typical_one():
    fit = cf.fit("y ~ f + (1 | g)", DATA, "poisson")
    ratio = fit.predict(NEW, group="average")["conf_high"].iloc[1] / fit.means("f")["conf_high"].iloc[2]
    assert ratio == pytest.approx(np.exp(fit.random_sd.item() ** 2 / 2), rel=0.03)


@pytest.mark.parametrize("scale", [1, 4])
def test_an_empty_absorbed_level_has_the_interval_of_one_event(scale):
    data = {"g": np.repeat([0, 1, 2], 4), "y": [2, 4, 3, 3, 1, 0, 2, 5, 0, 0, 0, 0]}
    fit = cf.fit("y ~ 1", data, "poisson", absorb="g", scale=scale)
    high = scale / 4 * np.exp(stats.norm.ppf(0.975))
    assert fit.predict({"g": [2]}).iloc[0][["conf_low", "conf_high"]].tolist() == pytest.approx([0, high])


def test_pseudo_events_leave_finite_coefficients_and_the_dispersion_alone():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": np.repeat(np.arange(150), 6), "x": rng.normal(size=900)})
    data["y"] = rng.poisson(0.2 * np.exp(0.8 * data.x) * rng.gamma(1, 1, 900))
    fit = cf.fit("y ~ x", data, "negbin", absorb="g")
    empty = data.groupby("g").y.sum().idxmin()
    highs = fit.predict({"g": [empty, empty], "x": [-1.0, 1.0]})["conf_high"]
    # The two rows' errors are nearly all that of the level, so their bounds differ by the fit's own rate ratio.
    assert np.log(highs[1] / highs[0]) / 2 == pytest.approx(fit.coef["x"], abs=0.02)


def test_a_negbin_without_overdispersion_bounds_an_empty_level_as_the_poisson_does(tmp_path):
    x = np.tile([-1.0, 0.0, 1.0], 40)
    g = np.repeat(np.arange(40), 3)
    data = pd.DataFrame({"g": g, "x": x, "y": (2 + x) * (g > 9)})
    fit = cf.fit("y ~ x", data, "negbin", absorb="g")
    assert fit.theta == np.inf
    expected = cf.fit("y ~ x", data, "poisson", absorb="g").predict().head(3)
    np.testing.assert_allclose(fit.predict().head(3), expected, rtol=1e-6)
    fit.save(tmp_path / "model.json")
    np.testing.assert_allclose(cf.load(tmp_path / "model.json").predict(data.head(3)), expected, rtol=1e-6)
