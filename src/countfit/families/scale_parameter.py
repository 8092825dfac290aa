"""A family with a free scale, in the form that has the scale as a parameter of its likelihood.

Without random effects the coefficients don't depend on the scale, so it is estimated afterwards. With them it decides
how far the effects are shrunk, and is estimated with the rest, as the negative binomial's theta is.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from countfit.families.base import DIFFERENCE_STEP, Eta, Family, Part, Refusal
from countfit.families.continuous import Gamma, Gaussian
from countfit.families.links import LINKS
from countfit.families.outcome import Outcome, product
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.special import LOG_ROOT_TWO_PI, stirling_error
from countfit.numerics.types import Array, PerRow

# The weights of five equally spaced values in the first, second and third derivative at the middle one.
FIVE_POINTS = np.array([[1, -8, 0, 8, -1], [-1, 16, -30, 16, -1], [-6, 12, 0, -12, 6]]) / 12


class WithScale(Family):
    """The `base` family, with the logarithm of its scale as the last predictor. A weight divides the scale.

    The log-likelihood is that of a perfect fit less deviance / (2 scale). `variance` and `deviance` include the scale.
    """

    has_scale_parameter = True

    def __init__(self, base: Family) -> None:
        self.base = base
        self.link = base.link
        self.links = base.links
        self.name = base.name
        self.label = base.label
        self.support = base.support  # type: ignore[misc]
        self.mean_range = base.mean_range
        self.extra = (*base.extra, "scale")
        self.analytic_order = 3
        self.variance_formula = f"scale * {base.variance_formula}".removesuffix(" * 1") if base.variance_formula else ""

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return (*self.base.parts, Part("dispersion", LINKS["log"], "scale:", "log(scale)"))

    @property
    def signature(self) -> tuple[object, ...]:
        return WithScale, *self.base.signature

    def mu(self, obs: Outcome, eta: Eta) -> PerRow:
        return self.base.mu(obs, eta[:-1])

    def loglik(self, obs: Outcome, eta: Eta) -> Array:
        return self._perfect_fit(obs, eta) - self.deviance(obs, eta) / 2

    def jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        k = len(eta) - 1
        # The base's own value may lack terms that are free of the mean, but that the scale multiplies.
        kernel = self.base.derivatives(obs, eta[:-1], order) | {(): -self.base.deviance(obs, eta[:-1]) / 2}
        precision = np.exp(-eta[-1])
        jet = {
            key + (k,) * times: value * (precision * (-1) ** times)
            for key, value in kernel.items()
            for times in range(order - len(key) + 1)
        }
        return jets.added(jet, jets.of_one(self._perfect_fit_derivatives(obs, eta, order), k))

    def expected(self, obs: Outcome, eta: Eta) -> Jet:
        k = len(eta) - 1
        # The score has a mean of zero, which gives the mean of the deviance.
        _, slope, curvature = self._perfect_fit_derivatives(obs, eta, 2)
        return jets.scaled(self.base.expected(obs, eta[:-1]), np.exp(-eta[-1])) | {(k, k): slope + curvature}

    def deviance(self, obs: Outcome, eta: Eta) -> Array:
        return self.base.deviance(obs, eta[:-1]) * np.exp(-eta[-1])

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        return self.base.variance(obs, eta[:-1]) * np.exp(eta[-1])

    def tail(self, obs: Outcome, eta: Eta, upper: bool = False, scale: float = 1.0) -> Array:
        return self.base.tail(obs, eta[:-1], upper, scale * np.exp(eta[-1]))

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        return self.base.sample(obs, eta[:-1], rng, scale * np.exp(eta[-1]))

    def refusals(self, y: Array) -> Iterator[Refusal]:
        return self.base.refusals(y)

    def start(self, obs: Outcome) -> list[float]:
        levels = self.base.start(obs)
        deviances = product(self.base.deviance(obs, levels), obs.weight)
        return [*levels, float(np.log(np.average(deviances, weights=obs.freq) or 1.0))]

    def typical_information(self, obs: Outcome) -> float:
        """One for each row, whatever the unit of the weights."""
        return 1.0 if obs.weight is None else 1 / float(np.median(obs.weight))

    def _perfect_fit(self, obs: Outcome, eta: Eta) -> PerRow:
        """The log-likelihood, for each unit of weight, of a row whose mean is its response."""
        whole = self.base.row_loglik(obs, eta[:-1], np.exp(eta[-1]))
        return whole / product(obs.weight, 1.0) + self.deviance(obs, eta) / 2

    def _perfect_fit_derivatives(self, obs: Outcome, eta: Eta, order: int) -> list[PerRow]:
        """`_perfect_fit` and its derivatives in the logarithm of the scale."""
        if self.base.defines("perfect_fit"):
            return [each / product(obs.weight, 1.0) for each in self.base.perfect_fit(obs, eta[-1], order)]
        if not order:
            return [self._perfect_fit(obs, eta)]
        values = [self._perfect_fit(obs, [*eta[:-1], eta[-1] + j * DIFFERENCE_STEP]) for j in range(-2, 3)]
        sums = np.tensordot(FIVE_POINTS[:order], np.array(values) - values[2], 1)
        return [values[2], *(each / DIFFERENCE_STEP**power for power, each in enumerate(sums, 1))]


class GaussianWithScale(WithScale):
    """The normal distribution, with its variance as a parameter."""

    def _perfect_fit(self, obs: Outcome, eta: Eta) -> PerRow:
        weight = product(obs.weight, 1.0)
        return ((np.log(weight) - eta[-1]) / 2 - LOG_ROOT_TWO_PI) / weight

    def _perfect_fit_derivatives(self, obs: Outcome, eta: Eta, order: int) -> list[PerRow]:
        return [self._perfect_fit(obs, eta), -0.5 / product(obs.weight, 1.0), 0.0, 0.0][: order + 1]


class GammaWithScale(WithScale):
    """The gamma distribution, with one over its shape as a parameter. A row's shape is its weight over that."""

    def loglik(self, obs: Outcome, eta: Eta) -> Array:
        return super().loglik(obs, eta) - np.log(obs.y) / product(obs.weight, 1.0)

    def _perfect_fit(self, obs: Outcome, eta: Eta) -> PerRow:
        """It leaves out -log(y), and so is one number for all rows without weights."""
        weight = product(obs.weight, 1.0)
        shape = weight * np.exp(-eta[-1])
        return (np.log(shape) / 2 - LOG_ROOT_TWO_PI - stirling_error(shape)) / weight


def is_linear_normal(family: Family) -> bool:
    """Return whether this is the normal linear model, whose log-likelihood is quadratic in the first predictor."""
    return isinstance(family, GaussianWithScale) and family.link.name == "identity"


def with_scale_parameter(family: Family) -> Family:
    """Return the form of this family in which any free scale is a parameter of the likelihood."""
    if not family.free_scale or family.quasi:
        return family
    forms: dict[type[Family], type[WithScale]] = {Gaussian: GaussianWithScale, Gamma: GammaWithScale}
    return forms.get(type(family), WithScale)(family)
