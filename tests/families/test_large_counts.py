"""Sums over wide distributions, against SciPy's closed forms and against adding every count."""

import numpy as np
import pytest
from scipy import stats

import countfit as cf
from countfit.families import Outcome, make_family

ONE_ROW = Outcome(np.zeros(1))


@pytest.fixture(autouse=True)
def as_in_a_pass_over_rows():
    with np.errstate(all="ignore"):
        yield


class OwnNegbin(cf.CountFamily):
    """A user's family, which counts the probabilities that it is asked for."""

    extra = ("size",)
    asked = 0

    def loglik(self, obs, eta):
        self.asked += len(obs.y)
        size = np.exp(eta[1])
        return stats.nbinom.logpmf(obs.y, size, size / (size + self.mu(obs, eta)))


class Heaped(cf.CountFamily):
    """Poisson counts, of which the even ones are three times as likely as the odd."""

    def loglik(self, obs, eta):
        return stats.poisson.logpmf(obs.y, self.mu(obs, eta)) + np.log(1.5 - obs.y % 2)


@pytest.mark.parametrize(("mean", "size"), [(60, 5), (3e4, 0.3), (2e6, 40), (2e6, 1e5)])
def test_a_users_family_has_the_tails_draws_and_variance_of_its_closed_form(mean, size):
    family = OwnNegbin()
    eta = [np.log(mean), np.log(size)]
    exact = stats.nbinom(size, size / (size + mean))
    counts = Outcome(np.maximum(np.rint(mean + exact.std() * np.array([-9, -2, -0.1, 0, 1, 4, 15])), 0))
    np.testing.assert_allclose(family.tail(counts, eta), exact.cdf(counts.y), rtol=1e-7)
    np.testing.assert_allclose(family.tail(counts, eta, upper=True), exact.sf(counts.y), rtol=1e-7)
    drawn = family.sample(Outcome(np.zeros(40)), eta, np.random.default_rng(1))
    np.testing.assert_array_equal(drawn, exact.ppf(np.random.default_rng(1).random(40)))
    family.asked = 0
    assert family.variance(ONE_ROW, eta) == pytest.approx(exact.var(), rel=1e-7)
    assert family.asked < 2_000


def test_a_family_that_isnt_smooth_is_summed_count_by_count():
    eta = [np.log(300.0)]
    below = np.arange(282)
    assert Heaped().variance(ONE_ROW, eta) == pytest.approx(300)
    assert Heaped().tail(Outcome(np.array([281.0])), eta) == pytest.approx(
        stats.poisson.pmf(below, 300) @ (1.5 - below % 2)
    )


def test_compoisson_at_nu_of_one_has_the_poissons_tails_at_a_mean_of_a_million():
    counts = Outcome(1e6 + 1e3 * np.array([-7.0, -1, 0, 2, 9]))
    found = make_family("compoisson").tail(counts, [np.log(1e6), np.float64(0)], upper=True)
    np.testing.assert_allclose(found, make_family("poisson").tail(counts, [np.log(1e6)], upper=True), rtol=1e-8)


@pytest.mark.parametrize("family", [make_family("compoisson"), make_family("genpoisson"), OwnNegbin()])
def test_the_far_tail_of_a_small_mean_keeps_its_digits(family):
    y = np.array([-1.0, 2, 20, 25, 40, 150, 1e9])
    exact = stats.nbinom(1, 0.25) if isinstance(family, OwnNegbin) else stats.poisson(3)
    np.testing.assert_allclose(family.tail(Outcome(y), [np.log(3), np.float64(0)], upper=True), exact.sf(y), 1e-9)


@pytest.mark.parametrize("mean", [3e5, 1e7, 1e9])
def test_the_poissons_upper_tail_at_a_huge_mean(mean):
    family = make_family("poisson")
    deviation = np.sqrt(mean)
    for y in np.rint(mean + deviation * np.array([3.9, 4.1, 5, 9])):
        exact = np.exp(family.loglik(Outcome(np.arange(y + 1, y + 6 * deviation)), [np.log(mean)])).sum()
        row = (Outcome(np.array([y])), [np.log(mean)])
        np.testing.assert_allclose(family.tail(*row, upper=True), exact, 1e-9)
        np.testing.assert_allclose(family.tail(*row), 1 - exact, 1e-12)


@pytest.mark.parametrize(("mean", "phi"), [(30.0, 6.0), (1e4, 0.5), (1e6, 5.0)])
def test_genpoissons_information_is_consuls(mean, phi):
    # Consul's parameters, their information, and their derivatives in log(mean) and log(phi).
    a = mean / phi
    b = 1 - 1 / phi
    information = np.array([[(a - a * b + 2 * b) / a, a], [a, a * (a + 2) / (1 - b)]]) / (a + 2 * b)
    slopes = np.array([[a, -a], [0, 1 / phi]])
    expected = slopes.T @ information @ slopes
    found = make_family("genpoisson").expected(ONE_ROW, [np.log(mean), np.log(phi)])
    for (k, j), value in found.items():
        assert -value == pytest.approx(expected[k, j], abs=1e-7 * np.sqrt(expected[k, k] * expected[j, j]))


@pytest.mark.parametrize(
    ("name", "further"),
    [("negbin1", [-3.0]), ("negbin1", [-7.0]), ("hurdle_negbin", [8.0, -1.0]), ("truncated_negbin", [-5.5])],
)
def test_the_expected_information_is_the_sum_over_every_count(name, further):
    family = make_family(name)
    eta = [np.log(40.0), *np.array(further)]
    every = Outcome(np.arange(family.smallest_count, 300_000.0))
    chances = np.exp(family.loglik(every, eta))
    scores = family.derivatives(every, eta, 1)
    found = family.expected(ONE_ROW, eta)
    for k, j in [(0, 0), (0, 1), (1, 1)]:
        size = np.sqrt(found[k, k] * found[j, j])
        assert -found[k, j] == pytest.approx(chances @ (scores[(k,)] * scores[(j,)]), abs=1e-6 * size.item())


@pytest.mark.parametrize("name", ["negbin1", "genpoisson", "compoisson"])
def test_checks_work_on_counts_in_the_millions(name):
    rng = np.random.default_rng(4)
    x = rng.uniform(size=150)
    fit = cf.fit("y ~ x", {"x": x, "y": rng.negative_binomial(1e5 * np.exp(x), 1 / 21)}, name)
    assert fit.influence()["leverage"].sum() == pytest.approx(2)
    # Counts this large are nearly normal.
    np.testing.assert_allclose(fit.residuals("quantile"), fit.residuals("pearson"), atol=0.02)


def test_genpoisson_keeps_a_tiny_mean():
    found = make_family("genpoisson").loglik(Outcome(np.array([1.0, 3.0])), [np.log(1e-20), np.float64(0)])
    np.testing.assert_allclose(found, stats.poisson.logpmf([1, 3], 1e-20))
