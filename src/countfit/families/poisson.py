"""The Poisson and quasi-Poisson families."""

import math
from collections.abc import Iterator
from itertools import count

import numpy as np

from countfit.errors import OptionError
from countfit.families.base import Eta
from countfit.families.counts import LEAST_LOG_MEAN, LogMeanFamily
from countfit.families.outcome import Outcome
from countfit.numerics.jets import Jet, of_one
from countfit.numerics.special import gamma_tail, half_deviance, saturated_poisson
from countfit.numerics.types import Array, PerRow

# NumPy draws from no larger mean.
LARGEST_DRAWN_MEAN = 9e18


def poisson_draws(means: Array, rng: np.random.Generator) -> Array:
    """Return a Poisson count for each mean."""
    if not (means < LARGEST_DRAWN_MEAN).all():
        raise OptionError(
            "No counts can be drawn, as the fit gives some rows a mean that is infinite or beyond 9e18. If its notes "
            "show infinite estimates, take those terms out."
        )
    return rng.poisson(means).astype(float)


class Poisson(LogMeanFamily):
    """Counts whose variance is their mean."""

    name = "poisson"
    label = "Poisson"
    analytic_order = 3
    variance_formula = "mu"
    takes_fractions = True
    is_mean_only = True
    least_log_mean = LEAST_LOG_MEAN
    concave = True

    def loglik(self, obs: Outcome, eta: Eta) -> Array:
        return obs.tabulate(lambda y: [saturated_poisson(y)])[0] - self.deviance(obs, eta) / 2

    def deviance(self, obs: Outcome, eta: Eta) -> Array:
        mu = self.mu(obs, eta)
        return 2 * half_deviance(obs.y, mu, obs.y - mu)

    def log_mean_jet(self, obs: Outcome, mu: PerRow, log_rate: PerRow, eta: Eta, order: int) -> Jet:
        minus_mu = -mu
        jet: Jet = {(): obs.y * log_rate + minus_mu}
        if order >= 1:
            jet[(0,)] = obs.y + minus_mu
        if order >= 2:
            jet[0, 0] = minus_mu
        if order >= 3:
            jet[0, 0, 0] = minus_mu
        return jet

    def log_mean_zero_jet(self, mu: PerRow, eta: Eta, order: int) -> Jet:
        return of_one([-mu] * (order + 1))

    def expected(self, obs: Outcome, eta: Eta) -> Jet:
        return {(0, 0): -self.mu(obs, eta) * self.link.log_inverse(eta[0], 1)[1] ** 2}

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        return self.mu(obs, eta)

    def probabilities(self, obs: Outcome, eta: Eta) -> Iterator[Array]:
        mu = np.broadcast_to(self.mu(obs, eta), obs.y.shape)
        yield np.exp(-mu)
        log_mu = np.log(mu)
        for y in count(1):
            yield np.exp(y * log_mu - mu - math.lgamma(y + 1))

    def tail(self, obs: Outcome, eta: Eta, upper: bool = False, scale: float = 1.0) -> Array:
        return gamma_tail(np.floor(obs.y) + 1, self.mu(obs, eta), not upper)

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        return poisson_draws(np.broadcast_to(self.mu(obs, eta), obs.y.shape), rng)

    def typical_information(self, obs: Outcome) -> float:
        return min(1.0, obs.average(obs.y)) or 1.0


class QuasiPoisson(Poisson):
    """The Poisson's estimates, with its variance times an estimated scale."""

    name = "quasipoisson"
    label = "quasi-Poisson"
    quasi = True
