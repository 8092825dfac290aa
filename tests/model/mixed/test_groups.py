"""Predictions for a known group, a new one, and the average of all."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import countfit as cf
from tests.grouped import epilepsy, simulated, ticks
from tests.reference import from_r


def test_known_groups_agree_with_glmmtmb():
    nested = cf.fit("TICKS ~ height + (1 | LOCATION/BROOD)", ticks()).predict(ticks()[:6], "link")
    crossed = cf.fit("y ~ lbase + (1 | subject) + (1 | period)", epilepsy()[1:], correct=False)
    crossed = crossed.predict(epilepsy()[:6], "link")
    for table, want in ((nested, from_r("mixed")["nested"]), (crossed, from_r("mixed")["crossed"])):
        assert table["estimate"].tolist() == pytest.approx(want["fit"], abs=1e-4)
        assert table["std_error"].tolist() == pytest.approx(want["se.fit"], rel=2e-4)


def test_a_new_group_has_no_effect_and_its_whole_variance():
    fit, x = cf.fit("y ~ x + (x | g) + (1 | h)", simulated(), correct=False), np.array([1.0, 2.0])
    covariance = fit.random_corr.to_numpy() * np.outer(fit.random_sd, fit.random_sd)
    new = fit.predict({"x": [2.0]}, "link", group="new").iloc[0]
    assert new["estimate"] == pytest.approx(x @ fit.coef)
    assert new["std_error"] ** 2 == pytest.approx(x @ fit.vcov.to_numpy() @ x + np.r_[x, 1] @ covariance @ np.r_[x, 1])


def test_an_unseen_level_is_refused_unless_asked_for():
    fit, rows = cf.fit("y ~ x + (1 | top/g)", simulated()), pd.DataFrame({"x": 0.0, "top": [1, 1, 99], "g": [3, 0, 0]})
    with pytest.raises(cf.DataError, match=r"'top' has a level that the fit never saw in row 2.*group=\"new\""):
        fit.predict(rows)
    with pytest.raises(cf.DataError, match="lack 'top'"):
        fit.predict(rows.drop(columns="top"))
    modes = {name: table["Intercept"] for name, table in fit.ranef().items()}
    want = fit.coef["Intercept"] + np.array([modes["top"][1] + modes["top:g"][1, 3], modes["top"][1], 0])
    either = fit.predict(rows, "link", group="either")
    assert either["estimate"].tolist() == pytest.approx(want)
    assert either["std_error"].is_monotonic_increasing


def test_the_average_and_its_error_in_closed_form():
    fit = cf.fit("y ~ lbase + (1 | subject)", epilepsy(), exposure="weeks")
    average, sd = fit.predict({"lbase": [0.0], "weeks": [3]}, group="average").iloc[0], fit.random_sd.iloc[0]
    assert average["estimate"] == pytest.approx(3 * np.exp(fit.coef["Intercept"] + sd * sd / 2))
    slopes = np.array([1, 0, fit._estimate.optimum.coordinates[0]]) * average["estimate"]
    assert average["std_error"] ** 2 == pytest.approx(slopes @ fit._estimate.joint_covariance @ slopes)


def test_an_average_probability():
    fit = cf.fit("event ~ x + (1 | g)", simulated(sd=2.0), "binomial")
    want = integrate.quad(
        lambda u: special.expit(fit.coef.sum() + fit.random_sd.iloc[0] * u) * stats.norm.pdf(u), -9, 9
    )
    assert fit.predict({"x": [1.0]}, group="average")["estimate"][0] == pytest.approx(want[0], rel=1e-7)


@pytest.mark.parametrize("family", ["poisson", "hurdle_negbin"])
def test_a_new_groups_distribution(family):
    fit, row = cf.fit("zeros ~ x + (1 | g)", simulated(), family), {"x": [0.5]}
    chances = fit.probabilities(row, 400, group="new").iloc[0]
    assert chances.sum() == pytest.approx(1)
    assert chances @ chances.index == pytest.approx(fit.predict(row, group="average")["estimate"][0], rel=1e-5)
    assert 0 <= fit.predict_interval(row, group="new")["high"][0] - (chances.cumsum() < 0.975).sum() <= 1
