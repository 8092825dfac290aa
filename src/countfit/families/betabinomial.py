"""The beta-binomial family. `y` is the proportion of successes, and the second predictor is log(phi)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import count

import numpy as np
from scipy.special import gammaln

from countfit.families.base import Eta, Family, Part, SpecialCase, at_rows
from countfit.families.binomial import Binomial, bernoulli_series
from countfit.families.outcome import Outcome
from countfit.families.summation import LogProbability, batches
from countfit.families.trial_sums import possible_successes, whole_successes
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.special import log_rising
from countfit.numerics.types import Array, PerRow

# A shape is kept where its cube neither underflows nor overflows.
SHAPE_RANGE = (1e-100, 1e100)
# A phi below this is as good as zero, and one above its inverse as infinite. Either leaves the two shapes their ratio.
LEAST_LOG_PHI = -60.0
# Rows up to each of these numbers of trials are summed together, count by count. The rest take a `Summation`.
FEW_TRIALS = (8, 32, 100, 300)
# The range of a starting correlation between trials.
STARTING_CORRELATIONS = (1e-4, 0.9)


class BetaBinomial(Family):
    """Successes in trials whose shared probability has a beta distribution, with shapes mu phi and (1 - mu) phi."""

    name = "betabinomial"
    label = "beta-binomial"
    support = "trials"
    links = Binomial.links
    mean_range = (0.0, 1.0)
    extra = ("phi",)
    analytic_order = 3
    variance_formula = "mu (1 - mu) (phi + trials) / ((phi + 1) trials)"
    needs_trials = True
    is_smooth = True
    has_summed_tail = True

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        mean, phi = super().parts
        return mean, replace(phi, prefix="dispersion:")

    def special_cases(self) -> list[SpecialCase]:
        return [SpecialCase(Binomial(), {"dispersion": np.inf})]

    def loglik(self, obs: Outcome, eta: Eta) -> Array:
        log_p, log_q = self.link.log_odds_parts(eta[0], 0)
        of_successes, of_failures, of_trials = _rising(obs, log_p[0], log_q[0], eta[1], 0)
        whole = replace(obs, y=obs.successes / obs.size)
        return Binomial(self.link.name).loglik(whole, eta[:1]) + of_successes[0] + of_failures[0] - of_trials[0]

    def jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        log_p, log_q = self.link.log_odds_parts(eta[0], order)
        of_successes, of_failures, of_trials = _rising(obs, log_p[0], log_q[0], eta[1], order)
        jet = jets.of_one([-value for value in of_trials], 1)
        for series, log_chance in ((of_successes, log_p), (of_failures, log_q)):
            # Each is a function of log(chance) + log(phi).
            own: Jet = {key: series[len(key)] for key in jets.keys(2, order)}
            jet = jets.added(jet, jets.substituted(own, log_chance))
        of_binomial = jets.of_one(bernoulli_series(obs.successes / obs.size, log_p, log_q))
        return jets.added(jets.scaled(jet, 1 / obs.size), of_binomial)

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        log_p, log_q = self.link.log_odds_parts(eta[0], 0)
        return np.exp(log_p[0] + log_q[0]) * (1 + (obs.size - 1) / (1 + np.exp(eta[1])))

    def probabilities(self, obs: Outcome, eta: Eta) -> Iterator[Array]:
        """Yield the probabilities of 0, 1, 2 and so on successes, each from its ratio to the last."""
        a, b = self._shapes(eta)
        trials = np.rint(obs.size)
        log_probability = self.log_probability(obs, eta)(np.arange(len(trials)), np.zeros(len(trials)))
        for successes in count():
            yield np.exp(log_probability) * (successes <= trials)
            failures = np.maximum(trials - successes - 1, 0.0)
            ratio = (failures + 1) * (a + successes) / ((successes + 1) * (b + failures))
            log_probability = log_probability + np.log(np.where(successes < trials, ratio, 1.0))

    def log_probability(self, obs: Outcome, eta: Eta) -> LogProbability:
        trials = np.rint(obs.size)
        a, b, _ = np.broadcast_arrays(*self._shapes(eta), trials)
        phi = a + b
        constant = gammaln(trials + 1) - log_rising(trials, phi, 0)[0]

        def of_successes(rows: Array, successes: Array) -> Array:
            logs = np.where(successes <= trials[rows], constant[rows], -np.inf)
            for counts, shape in ((successes, a[rows]), (np.maximum(trials[rows] - successes, 0.0), b[rows])):
                logs += log_rising(counts, shape, 0)[0] + counts * np.log(shape / phi[rows]) - gammaln(counts + 1)
            return logs

        return of_successes

    def expected(self, obs: Outcome, eta: Eta) -> Jet:
        """Return the expectation of the second derivatives, as minus that of the squared scores.

        The last is kept with the rows, as leverage and influence ask for it several times at the estimates.
        """
        at = (self.link.name, *(np.asarray(value).tobytes() for value in eta))
        kept_at, totals = obs.kept.get(BetaBinomial, (None, {}))
        if kept_at != at:
            totals = {key: np.zeros(len(obs.y)) for key in ((0, 0), (0, 1), (1, 1))}
            for rows, are_few in _by_trials(obs):
                information = self._information_by_ratios if are_few else self._information_by_intervals
                for key, value in information(*at_rows(obs, eta, rows)).items():
                    totals[key][rows] = -value / obs.size[rows]
            obs.kept[BetaBinomial] = (at, totals)
        return dict(totals)

    def tail(self, obs: Outcome, eta: Eta, upper: bool = False, scale: float = 1.0) -> Array:
        total = np.empty(len(obs.y))
        for rows, are_few in _by_trials(obs):
            some, own = at_rows(obs, eta, rows)
            if are_few:
                total[rows] = super().tail(some, own, upper)
                continue
            successes = whole_successes(some)
            whole = self.summation(some, own)
            # The side away from the mean is the shorter sum, and the one that may be tiny.
            is_above = successes >= np.floor(whole.centre)
            low = np.where(is_above, successes + 1, 0.0)
            outer = np.minimum(replace(whole, low=low, high=np.where(is_above, whole.high, successes)).total(), 1.0)
            total[rows] = np.where(is_above == upper, outer, 1 - outer)
        return total

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        chance = rng.beta(*self._shapes(eta), obs.y.shape)
        trials = np.maximum(np.rint(obs.size), 1).astype(np.int64)
        return rng.binomial(trials, chance) / trials

    def boundary(self, k: int, side: int) -> str | None:
        if (k, side) == (1, -1):
            return "phi is 0: in each row, all the trials have the same outcome, so they count as one."
        return super().boundary(k, side)

    def start(self, obs: Outcome) -> list[float]:
        mean = obs.average(obs.y)
        pairs = obs.average(obs.size - 1) * mean * (1 - mean)
        excess = obs.average(obs.size * (obs.y - mean) ** 2) - mean * (1 - mean)
        # Less than the crude estimate, as the predictors will explain some of the spread.
        correlation = np.clip(0.75 * excess / pairs if pairs > 0 else 0.0, *STARTING_CORRELATIONS)
        return [super().start(obs)[0], float(np.log(1 / correlation - 1))]

    def _shapes(self, eta: Eta) -> tuple[PerRow, PerRow]:
        """Return the two shapes of the beta distribution."""
        log_p, log_q = self.link.log_odds_parts(eta[0], 0)
        log_phi = np.clip(eta[1], LEAST_LOG_PHI, -LEAST_LOG_PHI)
        return _shape(log_p[0] + log_phi), _shape(log_q[0] + log_phi)

    def _information_by_ratios(self, obs: Outcome, eta: Eta) -> Jet:
        """Return the mean squared scores of whole rows. Each score is the last plus that of the ratio between them."""
        a, b = self._shapes(eta)
        (_, p_slope), (_, q_slope) = self.link.log_odds_parts(eta[0], 1)
        trials = np.rint(obs.size)
        scores = jets.slopes(jets.scaled(self.jet(obs.with_y(0.0), eta, 1), obs.size))
        totals: Jet = {}
        for successes, probability in possible_successes(self.probabilities(obs, eta), obs):
            totals = jets.added(totals, jets.outer(scores, probability))
            failures = np.maximum(trials - successes - 1, 0.0)
            of_successes = 1 / (a + successes)
            of_failures = 1 / (b + failures)
            scores[0] = scores[0] + a * of_successes * p_slope - b * of_failures * q_slope
            scores[1] = scores[1] + failures * of_failures - successes * of_successes
        return totals

    def _information_by_intervals(self, obs: Outcome, eta: Eta) -> Jet:
        """Return the mean squared scores of whole rows, at a cost that doesn't grow with the trials."""
        totals: Jet = {key: np.zeros(len(obs.y)) for key in ((0, 0), (0, 1), (1, 1))}
        for terms in self.summation(obs, eta).terms():
            for batch in batches(terms.counts):
                rows = terms.rows[batch]
                some, own = at_rows(obs, eta, rows)
                scores = jets.slopes(self.jet(replace(some, y=terms.counts[:, batch] / some.size), own, 1))
                for key, value in jets.outer(scores, terms.probabilities[:, batch]).items():
                    totals[key][rows] += value.sum(axis=0)
        return jets.scaled(totals, obs.size**2)


def _by_trials(obs: Outcome) -> Iterator[tuple[Array, bool]]:
    """Yield the rows with similar numbers of trials, and whether those are few."""
    groups = np.searchsorted(FEW_TRIALS, obs.size)
    for group in np.unique(groups):
        yield np.flatnonzero(groups == group), group < len(FEW_TRIALS)


def _shape(logarithm: PerRow) -> PerRow:
    return np.exp(np.clip(logarithm, *np.log(SHAPE_RANGE)))


def _rising(obs: Outcome, log_p: PerRow, log_q: PerRow, log_phi: PerRow, order: int) -> list[list[PerRow]]:
    """Return `log_rising` of the successes, the failures and the trials, each at its own shape."""
    trials = np.rint(obs.size)
    log_phi = np.clip(log_phi, LEAST_LOG_PHI, -LEAST_LOG_PHI)
    phi = _shape(log_phi)
    if np.ndim(phi):
        of_trials = log_rising(trials, phi, order)
    else:
        of_trials = Outcome(trials).tabulate(lambda counts: log_rising(counts, phi, order))
    successes = obs.successes
    of_failures = log_rising(trials - successes, _shape(log_q + log_phi), order)
    return [log_rising(successes, _shape(log_p + log_phi), order), of_failures, of_trials]
