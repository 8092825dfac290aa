"""The binomial and quasi-binomial families. `y` is the proportion of successes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import special

from countfit.families import trial_sums
from countfit.families.base import Eta, Family
from countfit.families.links import Series
from countfit.families.outcome import Outcome, product
from countfit.numerics.jets import Jet, of_one
from countfit.numerics.special import half_deviance, saturated_poisson
from countfit.numerics.types import Array, PerRow


def bernoulli_series(y: Array, log_p: Series, log_q: Series) -> list[PerRow]:
    """Return y log(p) + (1 - y) log(q), with its derivatives."""
    failures = 1.0 - y
    return [a if a is b else y * a + failures * b for a, b in zip(log_p, log_q, strict=True)]


class Binomial(Family):
    """Successes in independent trials that share one probability."""

    name = "binomial"
    links = ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    mean_range = (0.0, 1.0)
    support = "trials"
    analytic_order = 3
    variance_formula = "mu (1 - mu) / trials"
    is_mean_only = True
    is_smooth = True
    takes_fractions = True

    def __init__(self, link: str | None = None) -> None:
        super().__init__(link)
        self.concave = self.link.name != "cauchit"

    def loglik(self, obs: Outcome, eta: Eta) -> Array:
        if obs.trials is None:
            return self.jet(obs, eta, 0)[()]
        trials = obs.trials
        successes = obs.y * obs.trials
        best = saturated_poisson(successes) + saturated_poisson(trials - successes) - saturated_poisson(trials)
        return best - trials * self.deviance(obs, eta) / 2

    def jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        return of_one(bernoulli_series(obs.y, *self.link.log_odds_parts(eta[0], order)))

    def deviance(self, obs: Outcome, eta: Eta) -> Array:
        p, q = self._chances(eta)
        excess = obs.y * q - (1 - obs.y) * p
        return 2 * (half_deviance(obs.y, p, excess) + half_deviance(1 - obs.y, q, -excess))

    def expected(self, obs: Outcome, eta: Eta) -> Jet:
        log_p, log_q = self.link.log_odds_parts(eta[0], 1)
        return {(0, 0): log_p[1] * log_q[1]}

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        p, q = self._chances(eta)
        return p * q

    def row_loglik(self, obs: Outcome, eta: Eta, scale: float) -> Array:
        return product(self.loglik(obs, eta), obs.weight)

    def probabilities(self, obs: Outcome, eta: Eta) -> Iterator[Array]:
        return trial_sums.probabilities(partial(self.loglik, eta=eta), obs)

    def tail(self, obs: Outcome, eta: Eta, upper: bool = False, scale: float = 1.0) -> Array:
        successes = trial_sums.whole_successes(obs)
        p, q = self._chances(eta)
        above = successes + 1
        below = obs.size - successes
        inside = special.betainc(above, below, p) if upper else special.betainc(below, above, q)
        return np.where(successes < 0, upper, np.where(below <= 0, not upper, inside))

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        trials = 1 if obs.trials is None else np.maximum(np.rint(obs.trials), 1).astype(np.int64)
        return rng.binomial(trials, self._chances(eta)[0], obs.y.shape) / trials

    def typical_information(self, obs: Outcome) -> float:
        share = obs.average(obs.y)
        return 4 * share * (1 - share) or 1.0

    def _chances(self, eta: Eta) -> tuple[PerRow, PerRow]:
        """Return the probabilities of a success and of a failure, each exact when it is tiny."""
        log_p, log_q = self.link.log_odds_parts(eta[0], 0)
        return np.exp(log_p[0]), np.exp(log_q[0])


class QuasiBinomial(Binomial):
    """The binomial's estimates, with its variance times an estimated scale."""

    name = "quasibinomial"
    label = "quasi-binomial"
    quasi = True
