import numpy as np
import pytest

from countfit.families import Outcome, make_family


@pytest.mark.parametrize("nu", [1e-30, 0.02, 0.28, 1.0, 4.0, 1100.0, 1e4])
def test_the_probabilities_have_the_mean(nu):
    means = np.array([1e-6, 0.3, 0.999, *np.arange(1, 3.1, 0.05), 4.35, 10.0, 17.2, 60.0])
    k = np.arange(2500.0)
    of_counts = make_family("compoisson").log_probability(Outcome(means), [np.log(means), np.log(nu)])
    chances = np.exp(of_counts(np.repeat(np.arange(len(means)), len(k)), np.tile(k, len(means)))).reshape(-1, len(k))
    np.testing.assert_allclose(chances.sum(axis=1), 1, 1e-9)
    np.testing.assert_allclose(chances @ k, means, 1e-9)


@pytest.mark.parametrize("nu", [0.003, 0.19, 1.0, 15.0])
def test_many_rows_have_the_derivatives_of_a_few(nu):
    log_mu = np.linspace(-8, 11, 2000)
    y = np.rint(np.exp(log_mu) + np.exp(log_mu / 2))
    family = make_family("compoisson")
    many = family.jet(Outcome(y), [log_mu, np.log(nu)], 2)
    for key, summed in family.jet(Outcome(y[::19]), [log_mu[::19], np.log(nu)], 2).items():
        np.testing.assert_allclose(many[key][::19], summed, 1e-10, 1e-11)


@pytest.mark.parametrize("mean", [1e-12, 1e-4, 0.9, 10.0, 1e4])
def test_interpolated_moments_at_nu_of_one_are_the_poissons(mean):
    mu = mean * np.linspace(1, 1.05, 400)
    rows = (Outcome(np.zeros(400)), [np.log(mu), 0.0])
    family = make_family("compoisson")
    np.testing.assert_allclose(family.zero_jet(*rows, 0)[()], -mu, 1e-11)
    np.testing.assert_allclose(family.variance(*rows), mu, 1e-11)
