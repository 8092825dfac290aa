"""Zero-inflated, hurdle and truncated forms of any count family."""

import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit.families import Outcome, make_family
from countfit.families.nesting import reduction
from tests.families.own import BetaBinomial, Geometric

CRABS = cf.datasets.load("crabs")
# glmmTMB's log-likelihood, and its estimate and standard error for width in the count part.
GLMMTMB = {
    "zi_negbin1": (-353.33977, 0.039769, 0.030803),
    "zi_genpoisson": (-353.36408, 0.038662, 0.030395),
    "zi_compoisson": (-353.42766, 0.044369, 0.032145),
    "hurdle_negbin1": (-353.09916, 0.035239, 0.031926),
    "hurdle_genpoisson": (-353.14152, 0.034450, 0.031441),
    "hurdle_compoisson": (-353.00084, 0.038692, 0.033384),
    "truncated_negbin1": (-255.87283, 0.035239, 0.031926),
    "truncated_genpoisson": (-255.91518, 0.034450, 0.031441),
    "truncated_compoisson": (-255.77450, 0.038692, 0.033384),
}


def crab_fit(family, **options):
    if make_family(family).smallest_count:
        return cf.fit("satellites ~ width", CRABS[CRABS.satellites > 0], family, **options)
    return cf.fit("satellites ~ width | width", CRABS, family, **options)


@pytest.mark.parametrize("name", GLMMTMB)
def test_named_families_agree_with_glmmtmb_and_load_again(name, tmp_path):
    fit = crab_fit(name)
    np.testing.assert_allclose([fit.loglik, fit.coef["width"], fit.se["width"]], GLMMTMB[name], rtol=1e-7, atol=2e-6)
    fit.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(cf.load(tmp_path / "model.json").predict(CRABS), fit.predict(CRABS))


@pytest.mark.parametrize(
    ("wrap", "name"), [(cf.zero_inflated, "zinb"), (cf.hurdle, "hurdle_negbin"), (cf.truncated, "truncated_negbin")]
)
def test_a_wrapped_own_family_is_the_built_in_one(wrap, name, tmp_path):
    own = crab_fit(wrap(Geometric))
    right = crab_fit(name, theta=1)
    pd.testing.assert_frame_equal(own.table(), right.table(), rtol=1e-4)
    assert own.loglik == pytest.approx(right.loglik)
    own.save(tmp_path / "model.json")
    loaded = cf.load(tmp_path / "model.json", family=wrap(Geometric))
    pd.testing.assert_frame_equal(loaded.predict(CRABS), right.predict(CRABS), rtol=1e-4)


@pytest.mark.parametrize("base", ["negbin1", "genpoisson", "compoisson", Geometric])
@pytest.mark.parametrize("log_mean", [-20.0, -60.0, -230.0, -400.0])
def test_truncated_probabilities_sum_to_one_as_the_mean_vanishes(base, log_mean):
    family = cf.truncated(base)
    eta = [np.full(400, log_mean), *[np.float64(0.3)] * len(family.extra)]
    assert np.exp(family.loglik(Outcome(np.arange(1.0, 401)), eta)).sum() == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("family", ["gamma", "quasipoisson", BetaBinomial, "zip", "truncated_negbin"])
def test_only_a_plain_count_family_can_be_wrapped(family):
    with pytest.raises(cf.OptionError, match=r"needs a distribution of counts|already treats zeros apart"):
        cf.hurdle(family)


def test_a_wrapper_keeps_the_limits_and_warnings_of_its_base():
    with pytest.raises(cf.DataError, match="over 10 million"):
        cf.fit("y ~ 1", {"y": [0, 1, 2e7]}, "zi_compoisson")
    notes = make_family("hurdle_genpoisson").caveats(Outcome(np.ones(1)), [np.full(1, -230.0), -0.5, 0.0])
    assert [note.code for note in notes] == ["improper"]


@pytest.mark.parametrize(
    ("larger", "smaller", "at"),
    [
        ("zi_negbin1", "zip", {"dispersion": np.inf}),
        ("zi_compoisson", "poisson", {"dispersion": 0.0, "zero": -np.inf}),
        ("hurdle_genpoisson", "hurdle_poisson", {"dispersion": 0.0}),
        ("zinb", make_family("negbin", theta=2), {"dispersion": np.log(2), "zero": -np.inf}),
        (cf.zero_inflated(Geometric), Geometric, {"zero": -np.inf}),
        (cf.hurdle("negbin"), "hurdle_negbin", {}),
        ("hurdle_negbin1", "negbin1", None),
        ("zi_negbin1", "negbin", None),
        ("poisson", "negbin", None),
        (make_family("negbin", theta=1), make_family("negbin", theta=2), None),
    ],
)
def test_special_cases(larger, smaller, at):
    assert reduction(make_family(larger), make_family(smaller)) == at
