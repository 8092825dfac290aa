"""`check_family` passes every right family, and names the method of a wrong one."""

import numpy as np
import pytest
from scipy import stats

import countfit as cf
from countfit.families import ALL_FAMILIES
from countfit.families.binomial import Binomial
from countfit.families.continuous import Gamma
from countfit.families.multinomial import Multinomial
from countfit.families.negbin import NegativeBinomial
from countfit.numerics import jets
from tests.families.own import BetaBinomial, Exponential, Geometric, PowerNegbin


@pytest.mark.parametrize("name", ALL_FAMILIES)
@pytest.mark.slow
def test_built_in_families_pass_under_every_link(name):
    for link in ALL_FAMILIES[name][0].links:
        assert cf.check_family(name, link=link) is None


class Beta(cf.Family):
    support = "real"
    links = ("logit",)
    mean_range = (0.0, 1.0)

    def loglik(self, obs, eta):
        return stats.beta.logpdf(obs.y, 5 * self.mu(obs, eta), 5 * (1 - self.mu(obs, eta)))


class ZeroOrExponential(cf.Family):
    support = "semicontinuous"

    def loglik(self, obs, eta):
        return np.log(0.5) + np.where(obs.y > 0, stats.expon.logpdf(obs.y, scale=2 * self.mu(obs, eta)), 0.0)


@pytest.mark.parametrize("family", [Geometric, PowerNegbin, BetaBinomial, Exponential, Beta, ZeroOrExponential])
def test_own_families_pass(family):
    assert cf.check_family(family) is None


@pytest.mark.parametrize("wrap", [cf.zero_inflated, cf.hurdle, cf.truncated])
@pytest.mark.parametrize("family", [Geometric, PowerNegbin])
@pytest.mark.slow
def test_wrapped_own_families_pass(wrap, family):
    assert cf.check_family(wrap(family)) is None


def spoiled(base, method, spoil):
    def wrong(self, *arguments, **keywords):
        return spoil(getattr(base, method)(self, *arguments, **keywords))

    return type("Spoiled", (base,), {method: wrong})


def entry_times(key, factor):
    return lambda jet: jet | {key: jet[key] * factor} if key in jet else jet


@pytest.mark.parametrize(
    ("base", "method", "spoil", "message"),
    [
        (Geometric, "loglik", lambda value: value + 0.001, "the probabilities sum to 1.001"),
        (Exponential, "loglik", lambda value: value - 0.1, "the density integrates to 0.9048"),
        (BetaBinomial, "loglik", lambda value: value * np.nan, "sum to nan"),
        (NegativeBinomial, "jet", entry_times((1,), -1), r"the derivative \(1,\) for y = 0"),
        (NegativeBinomial, "jet", entry_times((0, 1), 1.01), r"the derivative \(0, 1\)"),
        (NegativeBinomial, "jet", entry_times((1, 1, 1), 0), r"the derivative \(1, 1, 1\)"),
        (NegativeBinomial, "jet", lambda jet: jet | {(): jet[()] + 1}, "the value for y = 0"),
        (Binomial, "jet", lambda jet: jets.scaled(jet, 7), "per trial"),
        (Geometric, "mean", entry_times((), 1.01), "the mean is 0.707, but loglik implies 0.7"),
        (Multinomial, "mean", entry_times((1,), 2), r"the derivative \(1,\)"),
        (NegativeBinomial, "variance", lambda value: value * 1.01, "the variance is"),
        (Gamma, "variance", np.sqrt, "the variance is 0.7, but loglik implies 0.49"),
        (NegativeBinomial, "probabilities", lambda each: (p * 0.99 for p in each), "the probability for y = 0"),
        (NegativeBinomial, "tail", lambda value: 1 - value, r"P\(Y <= y\)"),
        (Exponential, "tail", lambda value: value**1.01, r"P\(Y <= y\)"),
        (NegativeBinomial, "sample", lambda y: y + 1, "the mean of 2000 draws"),
        (Exponential, "sample", lambda y: np.full_like(y, y.mean()), "the share of draws"),
        (Geometric, "deviance", lambda value: value / 2, "the slope in eta"),
        (Geometric, "deviance", lambda value: value + 1, "the deviance at mu = y"),
        (Binomial, "expected", entry_times((0, 0), -1), r"the entry \(0, 0\)"),
        (Geometric, "variance", lambda value: value.missing, "it raised AttributeError"),
    ],
)
def test_a_planted_fault_is_named(base, method, spoil, message):
    with pytest.raises(cf.OptionError, match=rf"In {method}\(\), at eta = [^:]*: [^:]*{message}"):
        cf.check_family(spoiled(base, method, spoil))


def test_a_likelihood_that_forgets_the_exposure_is_caught():
    class Forgetful(cf.CountFamily):
        def loglik(self, obs, eta):
            return stats.poisson.logpmf(obs.y, np.exp(eta[0]))

    with pytest.raises(cf.OptionError, match=r"mean\(\), at .* exposure = 1\.6: .* is 3\.68, but loglik implies 2\.3"):
        cf.check_family(Forgetful)
