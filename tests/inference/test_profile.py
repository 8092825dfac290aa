import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf
from countfit.families import FAMILIES
from tests.reference import from_r

CUTOFF = stats.chi2.ppf(0.95, 1)


def ends(fit, name, **options):
    return fit.confint(name, **options).iloc[0, 1:].tolist()


def test_bounds_agree_with_r(quine):
    want, negbin = from_r("inference")["profile"], cf.fit("Days ~ Eth + Sex", quine, "negbin")
    assert ends(negbin, "Eth[T.N]") == pytest.approx(want["negbin"])
    assert ends(negbin, "theta") == pytest.approx(want["theta"])
    assert ends(negbin, "alpha") == pytest.approx([1 / end for end in reversed(want["theta"])])
    assert ends(cf.fit("Days ~ Eth + Sex | Eth", quine, "zip"), "Eth[T.N]") == pytest.approx(want["zip"], rel=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_bound_is_where_the_lr_test_begins_to_reject(fit_of_family, family):
    fit = fit_of_family(family)
    name = fit.coef.index[1]
    for end in ends(fit, name, level=0.9):
        assert fit.test(f"{name} = {end}", "lr").p_value == pytest.approx(0.1, rel=1e-5)


def test_a_gaussian_profile_is_the_t_interval(quine):
    fit = cf.fit("Days ~ Eth + row", quine, "gaussian")
    for options in ({}, {"alternative": "less"}, {"alternative": "greater", "level": 0.3}):
        pd.testing.assert_frame_equal(fit.table(interval="profile", **options), fit.table(**options))


def test_an_infinite_estimate_has_one_finite_bound(trial):
    # Given the 16 events of arms a and b, the likelihood of the ratio r is (1 + r)^-16.
    bound = np.log(np.expm1(CUTOFF / 32))
    assert ends(cf.fit("y ~ arm", trial), "arm[T.b]") == pytest.approx([-np.inf, bound])
    assert ends(cf.fit("y ~ arm", trial.replace("a", "d"), correct=False), "arm[T.d]") == pytest.approx(
        [-bound, np.inf]
    )


@pytest.mark.parametrize("exposure", [1e-30, 1.0, 1e30])
def test_the_bound_of_a_rate_without_events(exposure):
    fit = cf.fit("y ~ 1", {"y": [0, 0]}, exposure=[exposure] * 2)
    assert ends(fit, "Intercept") == pytest.approx([-np.inf, np.log(CUTOFF / 4 / exposure)])


def test_alpha_on_its_boundary():
    data = {"y": [3, 4, 5, 4, 3, 5, 4, 6]}
    fit = cf.fit("y ~ 1", data, "negbin")
    low, high = ends(fit, "alpha")
    assert low == 0
    assert 2 * (fit.loglik - cf.fit("y ~ 1", data, "negbin", theta=1 / high).loglik) == pytest.approx(CUTOFF)


def test_a_bound_stops_at_the_edge_of_the_link(trial):
    fit = cf.fit("y ~ 0 + arm", trial, link="identity")
    assert ends(fit, "arm[b]") == pytest.approx([0, CUTOFF / 6], abs=1e-6)


def test_the_curve_is_the_likelihood_of_held_fits(quine):
    fit = cf.fit("Days ~ Eth", quine, "negbin")
    curve = fit.profile("alpha", [0.5, 1.2])
    assert curve.loglik.tolist() == pytest.approx([fit.update(theta=1 / alpha).loglik for alpha in curve.index])
    assert np.sign(curve.signed_root).tolist() == [-1, 1]
    spread = fit.profile("Eth[T.N]", level=0.95, points=7)
    assert spread.statistic.iloc[[0, -1]].tolist() == pytest.approx([CUTOFF] * 2)
    assert spread.statistic.idxmin() == fit.coef["Eth[T.N]"]
    with pytest.raises(cf.FormulaError, match="Did you mean 'alpha'"):
        fit.profile("alhpa")


def test_a_level_without_events_leaves_the_other_bounds_of_a_negbin_alone():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=90), "g": list("abc") * 30})
    data["y"] = rng.negative_binomial(2, 0.4, 90) * (data["g"] != "c")
    whole, rest = (cf.fit("y ~ x + g", each, "negbin", correct=False) for each in (data, data[data["g"] != "c"]))
    names = ["x", "g[T.b]", "theta"]
    np.testing.assert_allclose(whole.confint(names), rest.confint(names), rtol=1e-4)
