"""What a user's family declares or defines is what a fit uses."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import countfit as cf
from countfit.families import make_family
from countfit.families.base import SpecialCase
from tests.families.own import BetaBinomial, Exponential, Geometric, PowerNegbin

CRABS = cf.datasets.load("crabs")


@pytest.fixture(scope="module")
def litters():
    rng = np.random.default_rng(4)
    x = rng.normal(size=150)
    m = rng.integers(2, 25, 150)
    k = rng.binomial(m, rng.beta(5 * special.expit(0.6 * x), 5 * special.expit(-0.6 * x)))
    return pd.DataFrame({"x": x, "m": m, "k": k, "copies": rng.integers(1, 4, 150)})


def test_the_default_support():
    class Plain(cf.Family):
        pass

    class RareCounts(cf.CountFamily):
        mean_range = (0.0, 1.0)

    assert [each.support for each in (Geometric, BetaBinomial, Plain, RareCounts)] == [
        "counts",
        "trials",
        "real",
        "counts",
    ]


def test_an_unknown_support_is_refused():
    with pytest.raises(cf.OptionError, match="support of Odd"):
        type("Odd", (cf.Family,), {"support": "count"})


def test_counts_need_a_count_family():
    with pytest.raises(cf.OptionError, match=r"subclass cf\.CountFamily"):
        cf.fit("satellites ~ 1", CRABS, type("Odd", (cf.Family,), {"support": "counts"}))


def test_a_response_outside_the_support_is_refused():
    with pytest.raises(cf.DataError, match="is not positive"):
        cf.fit("satellites ~ 1", CRABS, Exponential)
    with pytest.raises(cf.DataError, match="is outside 0 to 1"):
        cf.fit("satellites ~ 1", CRABS, BetaBinomial)


def test_a_likelihood_of_trials_is_not_multiplied_by_them(litters):
    def minus_loglik(b):
        p = special.expit(b[0] + b[1] * litters.x)
        return -stats.betabinom.logpmf(litters.k, litters.m, p * np.exp(b[2]), (1 - p) * np.exp(b[2])).sum()

    best = optimize.minimize(minus_loglik, [0, 0, 1])
    hessian = optimize.approx_fprime(best.x, lambda b: optimize.approx_fprime(b, minus_loglik, 1e-4), 1e-4)
    fit = cf.fit("cbind(k, m - k) ~ x", litters, BetaBinomial)
    assert fit.loglik == pytest.approx(-best.fun)
    np.testing.assert_allclose(fit.coef.iloc[:2], best.x[:2], atol=1e-5)
    np.testing.assert_allclose(fit.se.iloc[:2], np.sqrt(np.linalg.inv(hessian).diagonal()[:2]), rtol=1e-3)


def test_trials_as_weights_and_rows_as_freq(litters):
    repeated = cf.fit("cbind(k, m - k) ~ x", litters.loc[litters.index.repeat(litters.copies)], BetaBinomial)
    shares = cf.fit("share ~ x", litters.assign(share=litters.k / litters.m), BetaBinomial, weights="m", freq="copies")
    pd.testing.assert_frame_equal(shares.table(), repeated.table(), rtol=1e-4)
    assert shares.loglik == pytest.approx(repeated.loglik)


def test_weights_still_multiply_a_likelihood_that_reads_no_trials(litters):
    class Bernoulli(cf.Family):
        links = ("logit",)
        mean_range = (0.0, 1.0)

        def loglik(self, obs, eta):
            return stats.bernoulli.logpmf(obs.y, self.mu(obs, eta))

    data = litters.assign(y=1.0 * (litters.k > 4))
    own = cf.fit("y ~ x", data, Bernoulli, weights="m")
    right = cf.fit("y ~ x", data, "binomial", weights="m")
    pd.testing.assert_frame_equal(own.table(), right.table(), rtol=1e-4)
    assert own.loglik == pytest.approx(right.loglik)


def test_a_deviance_is_used_if_it_is_defined():
    own = cf.fit("satellites ~ width", CRABS, Geometric)
    right = cf.fit("satellites ~ width", CRABS, "negbin", theta=1)
    assert own.deviance == pytest.approx(right.deviance)
    np.testing.assert_allclose(own.residuals("deviance"), right.residuals("deviance"), atol=1e-6)
    assert not PowerNegbin().has_deviance


def test_a_deviance_doesnt_make_a_family_poisson():
    own = cf.fit("satellites ~ width", CRABS, Geometric).overdispersion(method="chi2")
    right = cf.fit("satellites ~ width", CRABS, "negbin", theta=1).overdispersion(method="chi2")
    np.testing.assert_allclose(own.statistic, right.statistic, rtol=1e-5)


def test_which_families_may_have_several_maxima():
    settings = [("poisson", None), ("negbin", None), ("negbin", "identity"), ("zi_negbin1", None)]
    assert [make_family(*each).multimodal for each in settings] == [False, False, True, True]


def test_a_special_case_at_infinity_is_a_limit_that_a_fit_can_reach(litters):
    class Stable(BetaBinomial):
        def loglik(self, obs, eta):
            p = special.expit(eta[0])
            k = obs.successes
            j = np.arange(obs.size.max())[:, None]
            step = j * np.exp(-eta[1])
            terms = (j < k) * np.log(p + step) + (j < obs.size - k) * np.log(1 - p + step)
            return np.log(special.comb(obs.size, k)) + (terms - (j < obs.size) * np.log1p(step)).sum(axis=0)

        def special_cases(self):
            return [SpecialCase(make_family("binomial"), {"dispersion": np.inf})]

    data = litters.assign(k=np.rint(litters.m * special.expit(0.5 * litters.x)))
    fit = cf.fit("cbind(k, m - k) ~ x", data, Stable)
    assert fit.loglik == pytest.approx(cf.fit("cbind(k, m - k) ~ x", data, "binomial").loglik)
    assert [note.message for note in fit.notes] == ["phi is infinite, so this is the binomial form of the model."]
