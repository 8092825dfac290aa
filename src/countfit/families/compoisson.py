"""The Conway-Maxwell-Poisson in its mean (Huang's form): P(y) is proportional to lambda^y / y!^nu.

The second predictor is log(nu). Above one, the counts are under-dispersed.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from countfit.families.base import Eta, Refusal, SpecialCase
from countfit.families.counts import LogMeanFamily
from countfit.families.outcome import Outcome
from countfit.families.poisson import Poisson
from countfit.families.rejection import rejection_draws
from countfit.families.summation import LogProbability
from countfit.numerics import jets
from countfit.numerics.interpolation import FEW_POINTS, Interpolant
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# Beyond this count, the differences of log-factorials lose too many digits. A mean may go further.
LARGEST_COUNT = 1e7
LARGEST_MEAN = 100 * LARGEST_COUNT
# Beyond this nu, the distribution sits on the two counts next to its mean.
LARGEST_NU = 1e4
# The series needs a positive mean, which a row without exposure lacks.
LEAST_MEAN = 1e-100
# Up to this nu, the moments change slowly enough with log(mu) to be interpolated.
LARGEST_SMOOTH_NU = 20.0


class Moments(NamedTuple):
    """Each row's moments, in the terms of `compoisson_series`: log P(y) = tilt (y - centre) - nu c(y) - log_norm.

    A name such as `dde` is the mean of that product, for d = y - mu and e the residual of c(y) on y.
    """

    tilt: Array
    log_norm: Array
    variance: Array
    mean_c: Array
    slope: Array  # of c(y) on y
    ddd: Array
    dde: Array
    dee: Array
    ee: Array


class ConwayMaxwellPoisson(LogMeanFamily):
    """Counts that are under-dispersed where nu > 1, and at most as dispersed as the geometric."""

    name = "compoisson"
    label = "Conway-Maxwell-Poisson"
    extra = ("nu",)
    can_underdisperse = True
    analytic_order = 2
    variance_formula = "about mu / nu"
    dispersion_title = "log(nu)"

    def refusals(self, y: Array) -> Iterator[Refusal]:
        yield from super().refusals(y)
        yield (
            y > LARGEST_COUNT,
            "is over 10 million",
            "That is the limit of compoisson; use genpoisson or negbin.",
        )

    def loglik(self, obs: Outcome, eta: Eta) -> Array:
        return self.jet(obs, eta, 0)[()]

    def log_mean_jet(self, obs: Outcome, mu: PerRow, log_rate: PerRow, eta: Eta, order: int) -> Jet:
        nu, m = self._moments(obs, mu, eta)
        centre = _centre(mu)
        gap = obs.y - centre
        c = obs.tabulate(lambda y: [gammaln(y + 1)])[0] - gammaln(centre + 1) - gap * np.log1p(centre)
        value = m.tilt * gap - nu * c - m.log_norm
        if not order:
            return {(): value}
        d = obs.y - mu
        standard = d / m.variance
        residual = c - m.mean_c - m.slope * d
        ratio = mu / m.variance
        jet: Jet = {
            (): value,
            (0,): d * ratio,
            (1,): -nu * residual,
            (0, 0): ratio * (d - mu - d * ratio * m.ddd / m.variance),
            (0, 1): nu * ratio * standard * m.dde,
            (1, 1): -nu * residual - nu * nu * (standard * m.dee + m.ee),
        }
        return jets.up_to(jet, order)

    def zero_jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        return self.derivatives(obs.with_y(0.0), eta, order)

    def probabilities(self, obs: Outcome, eta: Eta) -> Iterator[Array]:
        constants = self._constants(obs, eta)
        return (np.exp(_log_probability(y, *constants)) for y in count())

    def log_probability(self, obs: Outcome, eta: Eta) -> LogProbability:
        """Return `loglik` as a function of rows and counts, with each row's series summed only once."""
        constants = self._constants(obs, eta)
        return lambda rows, counts: _log_probability(counts, *constants.take(rows, axis=1))

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        return rejection_draws(self, obs, eta, rng)

    def special_cases(self) -> list[SpecialCase]:
        return [SpecialCase(Poisson(), {"dispersion": 0.0})]

    def boundary(self, k: int, side: int) -> str | None:
        if k != 1:
            return None
        if side > 0:
            return "nu is infinite: each count is one of the two next to its mean."
        return "nu is 0: the counts are as dispersed as compoisson allows, which is geometric. negbin may fit better."

    def expected(self, obs: Outcome, eta: Eta) -> Jet:
        mu = self.mu(obs, eta)
        nu, m = self._moments(obs, mu, eta)
        slope = self.link.log_inverse(eta[0], 1)[1]
        return jets.outer({0: mu * slope}, -1 / m.variance) | {(1, 1): -nu * nu * m.ee}

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        return self._moments(obs, self.mu(obs, eta), eta)[1].variance

    def _constants(self, obs: Outcome, eta: Eta) -> Array:
        """Return the arguments of `_log_probability` that are free of the count, as (arguments, rows)."""
        mu = np.maximum(self.mu(obs, eta), LEAST_MEAN)
        nu, m = self._moments(obs, mu, eta)
        centre = _centre(mu)
        log_lambda = m.tilt + nu * np.log1p(centre)
        constants = np.array(np.broadcast_arrays(centre, gammaln(centre + 1), log_lambda, nu, m.log_norm))
        # Past the series' limit no count has any probability, so a tail steps from 0 to 1 at the mean.
        return np.where(mu >= LARGEST_MEAN, np.array([[0.0], [0.0], [0.0], [0.0], [np.inf]]), constants)

    def _moments(self, obs: Outcome, mu: PerRow, eta: Eta) -> tuple[PerRow, Moments]:
        """Return nu, and the moments of each row's distribution."""
        nu = np.minimum(np.exp(eta[1]), LARGEST_NU)
        mu = np.full(obs.y.shape, mu, dtype=float)
        each_nu = np.full(obs.y.shape, nu, dtype=float)
        # A wild trial step must fail quickly, and not sum an endless series.
        mu[~(mu < LARGEST_MEAN)] = np.nan
        return nu, Moments(*_cached_moments(mu.tobytes(), each_nu.tobytes()).copy())


@lru_cache(maxsize=2)
@np.errstate(all="ignore")
def _cached_moments(mu_bytes: bytes, nu_bytes: bytes) -> Array:
    """Return the moments. They are cached, since draws and checks ask for the same rows at hundreds of responses.

    Among many rows with one nu, they are interpolated in log(mu).
    """
    mu = np.frombuffer(mu_bytes)
    nu = np.frombuffer(nu_bytes)
    distinct = np.unique(nu)
    if len(distinct) * FEW_POINTS > len(mu) or not np.all(distinct <= LARGEST_SMOOTH_NU):
        return _summed_moments(mu, nu)
    moments = np.empty((len(Moments._fields), len(mu)))
    for each in distinct:
        rows = np.flatnonzero(nu == each) if len(distinct) > 1 else slice(None)
        moments[:, rows] = _moments_by_log_mean(each)(np.log(mu[rows]))
    return moments


@lru_cache(maxsize=16)
def _moments_by_log_mean(nu: float) -> Interpolant:
    return Interpolant(lambda log_mu: _summed_moments(np.exp(log_mu), np.full(len(log_mu), nu)), _sizes, (1.0, 0.25))


def _sizes(moments: Array) -> Array:
    """Return what each moment's error is measured against. At a large mean, three are far smaller than their terms."""
    m = Moments(*np.abs(moments))
    deviation = np.sqrt(m.variance)
    slope = m.slope + np.sqrt(m.ee) / deviation
    return np.array(m._replace(slope=slope, ddd=m.ddd + deviation**3, dee=m.dee + m.ee * deviation))


def _summed_moments(mu: Array, nu: Array) -> Array:
    from countfit.numerics.compoisson_series import moments

    # Numba would compile again for a read-only array.
    return np.asarray(moments(mu.copy(), nu.copy(), _centre(mu)))


def _centre(mu: PerRow) -> PerRow:
    """Return the point about which the terms are written. That of a small mean is zero, so P(0) keeps its digits."""
    return np.where(mu < 1, 0.0, mu)


def _log_probability(y: PerRow, centre: Array, at_centre: Array, log_lambda: Array, nu: Array, norm: Array) -> Array:
    """Return log(lambda^y / y!^nu) less `norm`, the logarithm of the sum. Both are relative to the centre's term."""
    return np.asarray(log_lambda * (y - centre) - nu * (gammaln(y + 1) - at_centre) - norm)
