"""The gaussian and gamma families. They are fitted at a scale of one, which is estimated afterwards."""

import numpy as np
from scipy import special

from countfit.families.base import Eta, Family
from countfit.families.outcome import Outcome, product
from countfit.numerics.jets import Jet, of_one, substituted
from countfit.numerics.special import LOG_ROOT_TWO_PI, gamma_tail, log1pmx, stirling_error
from countfit.numerics.types import Array, PerRow


class Continuous(Family):
    """A family with a density, whose variance is a function of the mean times a free scale."""

    analytic_order = 3
    free_scale = True

    def loglik(self, obs: Outcome, eta: Eta) -> Array:
        return self.row_loglik(Outcome(obs.y, obs.exposure), eta, 1.0)

    def expected(self, obs: Outcome, eta: Eta) -> Jet:
        return {(0, 0): -(self.mean(obs, eta)[(0,)] ** 2) / self.variance(obs, eta)}

    def _spread(self, obs: Outcome, scale: float) -> PerRow:
        return scale if obs.weight is None else scale / obs.weight


class Gaussian(Continuous):
    """The normal distribution, whose scale is its variance."""

    name = "gaussian"
    support = "real"
    links = ("identity", "log", "inverse", "sqrt")
    mean_range = (-np.inf, np.inf)
    variance_formula = "1"

    def __init__(self, link: str | None = None) -> None:
        super().__init__(link)
        self.concave = self.link.name == "identity"

    def jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        inner = [product(value, obs.exposure) for value in self.link.inverse(eta[0], order)]
        residual = obs.y - inner[0]
        return substituted(of_one((-0.5 * residual * residual, residual, -1.0, 0.0)[: order + 1]), inner)

    def deviance(self, obs: Outcome, eta: Eta) -> Array:
        return (obs.y - self.mu(obs, eta)) ** 2

    def row_loglik(self, obs: Outcome, eta: Eta, scale: float) -> Array:
        variance = self._spread(obs, scale)
        return -0.5 * (self.deviance(obs, eta) / variance + np.log(variance)) - LOG_ROOT_TWO_PI

    def likelihood_scale(self, deviance: float, rows: float, weight: float) -> float:
        return deviance / rows

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        return np.ones(obs.y.shape)

    def tail(self, obs: Outcome, eta: Eta, upper: bool = False, scale: float = 1.0) -> Array:
        z = (obs.y - self.mu(obs, eta)) / np.sqrt(self._spread(obs, scale))
        return special.ndtr(-z if upper else z)

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        return rng.normal(self.mu(obs, eta), np.sqrt(self._spread(obs, scale)), obs.y.shape)

    def start(self, obs: Outcome) -> list[float]:
        if self.link.name == "inverse" and obs.average(obs.y) < 0:
            return [-super().start(obs.with_y(-obs.y))[0]]
        return super().start(obs)

    def typical_information(self, obs: Outcome) -> float:
        return obs.average(obs.y * obs.y) or 1.0


class Gamma(Continuous):
    """The gamma distribution, whose scale is one over its shape."""

    name = "gamma"
    support = "positive"
    links = ("log", "inverse", "identity", "sqrt")
    variance_formula = "mu^2"

    def __init__(self, link: str | None = None) -> None:
        super().__init__(link)
        self.concave = self.link.name in ("log", "inverse")

    def jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        inner = self.link.log_inverse(eta[0], order)
        ratio = obs.y / self.mu(obs, eta)
        return substituted(of_one((-ratio - inner[0], ratio - 1, -ratio, ratio)[: order + 1]), inner)

    def deviance(self, obs: Outcome, eta: Eta) -> Array:
        mu = self.mu(obs, eta)
        return -2 * log1pmx((obs.y - mu) / mu, obs.y / mu)

    def row_loglik(self, obs: Outcome, eta: Eta, scale: float) -> Array:
        shape = np.float64(1) / scale
        constant = 0.5 * np.log(shape) - LOG_ROOT_TWO_PI - stirling_error(shape)
        return product(constant - np.log(obs.y) - shape * self.deviance(obs, eta) / 2, obs.weight)

    def likelihood_scale(self, deviance: float, rows: float, weight: float) -> float:
        return deviance / weight  # as in R's logLik

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        return self.mu(obs, eta) ** 2

    def tail(self, obs: Outcome, eta: Eta, upper: bool = False, scale: float = 1.0) -> Array:
        shape = 1 / self._spread(obs, scale)
        return gamma_tail(shape, shape * obs.y / self.mu(obs, eta), upper)

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        spread = self._spread(obs, scale)
        return rng.gamma(1 / spread, self.mu(obs, eta) * spread, obs.y.shape)
