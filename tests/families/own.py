"""Families as a user would write them, from `loglik` and little else."""

import numpy as np
from scipy import special, stats

import countfit as cf


class Geometric(cf.CountFamily):
    name = "geometric"

    def loglik(self, obs, eta):
        mu = self.mu(obs, eta)
        return special.xlogy(obs.y, mu) - (obs.y + 1) * np.log1p(mu)

    def deviance(self, obs, eta):
        mu = self.mu(obs, eta)
        return 2 * (special.xlogy(obs.y, obs.y / mu) - (obs.y + 1) * np.log((obs.y + 1) / (mu + 1)))


class PowerNegbin(cf.CountFamily):
    """The variance is mu + mu^power / size."""

    name = "power_negbin"
    extra = ("size", "power")

    def loglik(self, obs, eta):
        mu = self.mu(obs, eta)
        shape = np.exp(eta[1]) * mu ** (2 - np.exp(eta[2]))
        return stats.nbinom.logpmf(obs.y, shape, shape / (shape + mu))


class BetaBinomial(cf.Family):
    name = "beta_binomial"
    extra = ("phi",)
    links = ("logit",)
    mean_range = (0.0, 1.0)

    def loglik(self, obs, eta):
        p = self.mu(obs, eta)
        phi = np.exp(eta[1])
        return stats.betabinom.logpmf(obs.successes, obs.size, p * phi, (1 - p) * phi)


class Exponential(cf.Family):
    name = "exponential"
    support = "positive"

    def loglik(self, obs, eta):
        return stats.expon.logpdf(obs.y, scale=self.mu(obs, eta))

    def variance(self, obs, eta):
        return self.mu(obs, eta) ** 2

    def tail(self, obs, eta, upper=False, scale=1.0):
        return (stats.expon.sf if upper else stats.expon.cdf)(obs.y, scale=self.mu(obs, eta))

    def sample(self, obs, eta, rng, scale=1.0):
        return rng.exponential(self.mu(obs, eta), obs.y.shape)
