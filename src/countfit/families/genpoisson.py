"""Consul's generalized Poisson in its mean, with Var = phi^2 mu. The second predictor is log(phi)."""

import numpy as np
from scipy.special import gammaln

from countfit.families.base import Eta, SpecialCase, at_rows
from countfit.families.counts import LogMeanFamily
from countfit.families.outcome import Outcome
from countfit.families.poisson import Poisson
from countfit.families.rejection import rejection_draws
from countfit.families.summation import LogProbability
from countfit.notes import Note
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# A smaller mean is at its limit of zero, where the distribution is proper whatever phi is.
VANISHED_MEAN = 1e-80
# A support that reaches this count, at a lambda above the second, has lost no digit of its probability.
UNCUT_COUNTS = 60
LEAST_GROWTH = -0.75
# The far tail is log-convex where phi > 1. Above this mu / phi^2, it still stays under the rejection method's envelope.
NEARLY_NORMAL = 8.0
# A branching process lasts for some multiple of phi generations, and beyond this inversion is quicker.
LARGEST_BRANCHING_PHI = 60.0


class GeneralizedPoisson(LogMeanFamily):
    """Counts with a longer tail than the negative binomial's, or with mild under-dispersion where phi < 1."""

    name = "genpoisson"
    label = "generalized Poisson"
    extra = ("phi",)
    can_underdisperse = True
    is_unusual = True
    analytic_order = 2
    variance_formula = "phi^2 mu"
    dispersion_title = "log(phi)"
    has_caveats = True
    advice = ' Strong under-dispersion leaves this family without a maximum; family="compoisson" has one.'

    def loglik(self, obs: Outcome, eta: Eta) -> Array:
        mu = self.mu(obs, eta)
        return _kernel(obs.y, mu, np.log(mu), eta[1])[0] - obs.tabulate(lambda y: [gammaln(y + 1)])[0]

    def log_probability(self, obs: Outcome, eta: Eta) -> LogProbability:
        mu, log_phi, _ = np.broadcast_arrays(self.mu(obs, eta), eta[1], obs.y)
        return lambda rows, y: _kernel(y, mu[rows], np.log(mu[rows]), log_phi[rows])[0] - gammaln(y + 1)

    def log_mean_jet(self, obs: Outcome, mu: PerRow, log_rate: PerRow, eta: Eta, order: int) -> Jet:
        y = obs.y
        shrink = np.exp(-eta[1])
        own = shrink * mu
        gap = shrink * (mu - y)
        inner: Jet = {(0,): own, (1,): -gap, (0, 0): own, (0, 1): -own, (1, 1): gap}
        inner = jets.up_to(inner, order)
        value, safe = _kernel(y, mu, log_rate, eta[1])
        positive = y > 0
        power = np.maximum(y - 1, 0.0)
        function = [value, power / safe - 1, -power / (safe * safe)]
        jet = jets.composed(function, inner, order)
        return jets.added(jet, {(0,): 1.0 * positive, (1,): -1.0 * positive}) if order else jet

    def log_mean_zero_jet(self, mu: PerRow, eta: Eta, order: int) -> Jet:
        rate = mu * np.exp(-eta[1])
        jet: Jet = {(): -rate, (0,): -rate, (1,): rate, (0, 0): -rate, (0, 1): rate, (1, 1): -rate}
        return jets.up_to(jet, order)

    def expected(self, obs: Outcome, eta: Eta) -> Jet:
        """Return Consul's (1989) information on theta = mu / phi and lambda = 1 - 1 / phi, in these predictors."""
        shrink = np.exp(-eta[1])
        theta = self.mu(obs, eta) * shrink
        growth = -np.expm1(-eta[1])
        slope = self.link.log_inverse(eta[0], 1)[1]
        share = theta / np.where(growth == 0, theta + VANISHED_MEAN, theta + 2 * growth)
        jet: Jet = {
            (0, 0): -share * (theta * shrink + 2 * growth) * slope * slope,
            (0, 1): 2 * share * growth * slope,
            (1, 1): -2 * share,
        }
        # Under-dispersion cuts the support. Where that takes any probability away, the information is summed.
        is_cut = np.broadcast_to((theta + UNCUT_COUNTS * growth < 0) | (growth < LEAST_GROWTH), obs.y.shape)
        if len(rows := np.flatnonzero(is_cut)):
            for key, value in super().expected(*at_rows(obs, eta, rows)).items():
                jet[key] = whole = np.full(obs.y.shape, jet[key])
                whole[rows] = value
        return jet

    def special_cases(self) -> list[SpecialCase]:
        return [SpecialCase(Poisson(), {"dispersion": 0.0})]

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        return np.exp(2 * eta[1]) * self.mu(obs, eta)

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        mu, phi, _ = np.broadcast_arrays(self.mu(obs, eta), np.exp(eta[1]), obs.y)
        is_concave = (phi < 1) | (mu > NEARLY_NORMAL * phi * phi)
        is_branching = ~is_concave & (phi < LARGEST_BRANCHING_PHI) & np.isfinite(mu)
        y = np.empty(len(mu))
        y[is_branching] = _total_progeny(mu[is_branching], phi[is_branching], rng)
        if len(rows := np.flatnonzero(is_concave)):
            y[rows] = rejection_draws(self, *at_rows(obs, eta, rows), rng)
        if len(rows := np.flatnonzero(~is_concave & ~is_branching)):
            y[rows] = super().sample(*at_rows(obs, eta, rows), rng)
        return y

    def start(self, obs: Outcome) -> list[float]:
        return [super().start(obs)[0], 0.1]

    def caveats(self, obs: Outcome, eta: Eta) -> list[Note]:
        phi = np.exp(eta[1])
        mu = self.mu(obs, eta)
        # Consul's condition: under-dispersion cuts the support, and the cut must leave counts to 4.
        if not np.any((mu > VANISHED_MEAN) & (mu < 4 * (1 - phi))):
            return []
        message = (
            "The under-dispersion is so strong for the smaller means that the generalized Poisson's "
            'probabilities no longer add to one there. Use family="compoisson".'
        )
        return [Note("improper", message)]


def _kernel(y: Array, mu: PerRow, log_rate: PerRow, log_phi: PerRow) -> tuple[Array, Array]:
    """Return the log-probability without its factorial, and theta + lambda y, which is put at one for a zero."""
    # This form doesn't lose a tiny mean.
    centre = np.exp(-log_phi) * mu - y * np.expm1(-log_phi)
    # At y = 0 the logarithms cancel exactly, so they are left out.
    positive = y > 0
    safe = np.where(positive, centre, 1.0)
    value = np.where(positive, log_rate - log_phi, 0.0) + (y - 1) * np.log(safe) - centre
    return np.where(safe > 0, value, -np.inf), safe


def _total_progeny(mu: Array, phi: Array, rng: np.random.Generator) -> Array:
    """Return draws as the size of a population with Poisson(theta) founders, who each have Poisson(lambda) children."""
    total = rng.poisson(mu / phi).astype(float)
    growth = 1 - 1 / phi
    rows = np.flatnonzero(total)
    generation = total[rows]
    while len(rows):
        generation = rng.poisson(generation * growth[rows])
        total[rows] += generation
        rows = rows[generation > 0]
        generation = generation[generation > 0]
    return total
