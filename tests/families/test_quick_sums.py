"""The quick routes for large counts, held against sums over every count."""

import numpy as np
import pytest
from scipy import special, stats

import countfit as cf
from countfit.families import Outcome, make_family
from countfit.families.counts import CountFamily
from countfit.families.frequencies import expected_frequencies

MEANS = np.geomspace(0.01, 2500, 25)
WEIGHTS = np.linspace(1, 3, 25)
COUNTS = np.arange(2400)[:, None]


@pytest.mark.parametrize(
    ("name", "others", "probabilities"),
    [
        ("poisson", [], stats.poisson.pmf(COUNTS, MEANS)),
        ("negbin", [np.log(0.3)], stats.nbinom.pmf(COUNTS, 0.3, 0.3 / (0.3 + MEANS))),
        ("negbin1", [np.log(0.01)], stats.nbinom.pmf(COUNTS, 0.01 * MEANS, 0.01 / 1.01)),
        ("zip", [0.0], (stats.poisson.pmf(COUNTS, MEANS) + (COUNTS == 0)) / 2),
        ("truncated_poisson", [], stats.poisson.pmf(COUNTS, MEANS) * (COUNTS > 0) / -np.expm1(-MEANS)),
    ],
)
def test_expected_frequencies(name, others, probabilities):
    found = expected_frequencies(make_family(name), Outcome(np.ones(25)), [np.log(MEANS), *others], WEIGHTS, 2400)
    np.testing.assert_allclose(found, probabilities @ WEIGHTS, 1e-6, 1e-9)


def test_expected_frequencies_of_successes():
    trials = np.rint(np.linspace(1, 2399, 25))
    logits = np.tile([-6.0, -1, 2, 4, 9], 5)
    found = expected_frequencies(make_family("binomial"), Outcome(np.ones(25), trials=trials), [logits], WEIGHTS, 2400)
    np.testing.assert_allclose(found, stats.binom.pmf(COUNTS, trials, special.expit(logits)) @ WEIGHTS, 1e-6, 1e-9)


@pytest.mark.parametrize("phi", [0.3, 8.0, 700.0, 1e6])
def test_the_betabinomial_against_sums_over_every_count(phi):
    family = make_family("betabinomial")
    trials = np.rint(np.geomspace(1, 2399, 25))
    logits = np.tile([-6.0, -1, 2, 4, 9], 5)
    a, b = phi * special.expit([logits, -logits])
    chances = stats.betabinom.pmf(COUNTS, trials, a, b)
    successes = np.floor(trials * np.linspace(0.9, 0.1, 25))
    rows = (Outcome(successes / trials, trials=trials), [logits, np.log(phi)])
    np.testing.assert_allclose(expected_frequencies(family, *rows, WEIGHTS, 2400), chances @ WEIGHTS, 1e-6, 1e-8)
    np.testing.assert_allclose(family.tail(*rows), (chances * (successes >= COUNTS)).sum(axis=0), 1e-7, 1e-250)
    np.testing.assert_allclose(family.tail(*rows, True), (chances * (successes < COUNTS)).sum(axis=0), 1e-7, 1e-250)
    of_a = special.digamma(a + COUNTS) - special.digamma(a)
    of_b = special.digamma(b + np.maximum(trials - COUNTS, 0)) - special.digamma(b)
    of_phi = a * of_a + b * of_b - phi * (special.digamma(phi + trials) - special.digamma(phi))
    scores = [a * b / phi * (of_a - of_b), of_phi]
    for (j, k), found in family.expected(*rows).items():
        np.testing.assert_allclose(-found * trials, (chances * scores[j] * scores[k]).sum(axis=0), 1e-6, 1e-7)


@pytest.mark.parametrize(
    ("name", "mu", "dispersion"),
    [
        *[("compoisson", mu, nu) for mu in (0.05, 1.0, 6.5, 300.0) for nu in (1e-9, 0.1, 3.0, 2000.0)],
        *[("genpoisson", mu, phi) for mu in (4.0, 8.2, 33.0, 900.0) for phi in (0.6, 1.0, 2.0, 10.0)],
    ],
)
def test_draws_follow_the_distribution_function(name, mu, dispersion):
    family = make_family(name)
    eta = [np.log(mu), np.log(dispersion)]
    draws = family.sample(Outcome(np.zeros(20_000)), eta, np.random.default_rng(1))
    values = np.unique(np.quantile(draws, np.linspace(0.001, 0.999, 30), method="lower"))
    below = family.tail(Outcome(values), eta)
    gaps = (draws[:, None] <= values).mean(axis=0) - below
    assert np.all(np.abs(gaps) <= 4 * np.sqrt(below * (1 - below) / len(draws)) + 1e-4)


@pytest.mark.parametrize("power", [1.05, 1.5, 1.9])
def test_many_tweedie_tails_are_those_of_a_few(power):
    family = make_family("tweedie", power=power)
    eta = np.linspace(0, 3, 4000)
    y = family.sample(Outcome(eta), [eta], np.random.default_rng(1))
    for upper in (False, True):
        few = family.tail(Outcome(y[::20]), [eta[::20]], upper)
        np.testing.assert_allclose(family.tail(Outcome(y), [eta], upper)[::20], few, 1e-10)


@pytest.mark.parametrize("rate", [1e-8, 1.0, 1e4])
def test_interpolated_tweedie_tails_are_the_sum_over_the_number_of_amounts(rate):
    # At a power of 1.5 and a phi of 1, the amounts are exponential, with half the root of the mean as their mean.
    rates = rate * np.linspace(1, 1.2, 4000)
    mean = rates * rates / 4
    sizes = (1 + rates) * np.exp(np.tile([-3.0, -1, 0.5, 2], 1000) / np.sqrt(1 + rate))
    numbers = np.arange(1, 14_000)[:, None]
    exact = stats.poisson.pmf(numbers, rates[::333]) * special.gammaincc(numbers, sizes[::333])
    found = make_family("tweedie", power=1.5).tail(Outcome(sizes * mean / rates), [np.log(mean)], upper=True)
    np.testing.assert_allclose(found[::333], exact.sum(axis=0), 1e-9)


@pytest.mark.parametrize("phi", [0.55, 0.8, 1.0, 1.3, 6.0])
def test_the_generalized_poisson_information_is_the_variance_of_its_score(phi):
    family = make_family("genpoisson")
    arguments = (Outcome(np.zeros(25)), [np.log(MEANS), np.log(phi)])
    with np.errstate(all="ignore"):
        summed = CountFamily.expected(family, *arguments)
        found = family.expected(*arguments)
    for key, values in summed.items():
        np.testing.assert_allclose(found[key], values, 1e-6, 1e-6)


@pytest.mark.parametrize("family", ["hurdle_poisson", "hurdle_negbin"])
def test_an_infinite_mean_refuses_draws_with_the_reason(family):
    # Only the last positive count passes one, so the count part's mean is infinite in the zeros beyond it.
    fit = cf.fit("y ~ x | 1", {"y": [1, 1, 1, 1, 3, 0, 0, 0], "x": np.arange(8.0)}, family)
    with pytest.raises(cf.OptionError, match="mean that is infinite"):
        fit.simulate(20)


@pytest.mark.parametrize("name", ["genpoisson", "compoisson"])
def test_tails_of_tiny_and_huge_means_together(name):
    # Both families are the Poisson here. A prediction interval with a large error mixes such means.
    log_means = np.array([-40.0, 0, 4, 25, 40])
    for y in (0, 1, 60):
        found = make_family(name).tail(Outcome(np.full(5, float(y))), [log_means, 0.0], upper=True)
        np.testing.assert_allclose(found, stats.poisson.sf(y, np.exp(log_means)), 1e-9)


def test_a_truncated_generalized_poisson_whose_mean_vanishes_has_borels_tail():
    k = np.arange(1.0, 6)
    borel = np.exp(-k / 2) * (k / 2) ** (k - 1) / special.factorial(k)
    found = make_family("truncated_genpoisson").tail(Outcome(k), [-100.0, np.log(2)])
    np.testing.assert_allclose(found, borel.cumsum(), 1e-10)


def test_the_betabinomials_information_follows_its_predictors_and_link_on_the_same_rows():
    trials = np.array([5.0, 900.0])
    same = Outcome(np.zeros(2), trials=trials)
    for link, eta in (("logit", [0.3, 1.0]), ("logit", [0.3, 2.0]), ("probit", [0.3, 2.0])):
        family = make_family("betabinomial", link)
        np.testing.assert_equal(family.expected(same, eta), family.expected(Outcome(np.zeros(2), trials=trials), eta))
