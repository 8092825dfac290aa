"""Zero-inflated and hurdle models over any count family. The last predictor is that of a zero."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import get_args

import numpy as np

from countfit.choices import ZeroLinkName
from countfit.errors import require_choice
from countfit.families.base import Eta, Family, Margin, Part, SpecialCase
from countfit.families.binomial import bernoulli_series
from countfit.families.counts import CountFamily
from countfit.families.links import FAR, LINKS, Series
from countfit.families.outcome import Outcome
from countfit.families.summation import LogProbability
from countfit.families.truncated import Truncated, Wrapper
from countfit.notes import Note
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

ZERO_LINKS = get_args(ZeroLinkName)
# Taken from a log-probability, this makes its outcome impossible, without the NaN that an infinity times zero gives.
IMPOSSIBLE = 1e300
# Below this exp() nears the subnormal numbers, on which arithmetic is slow.
LEAST_EXPONENT = -600.0


class TwoPart(Wrapper):
    """A family that gives a zero with probability pi, and otherwise a draw from `counts`."""

    # How to read the count part's table, and what the zero part is the chance of.
    count_reading: str
    zero_event: str

    def __init__(self, name: str, base: Family, zero_link: str | None = None) -> None:
        super().__init__(name, base)
        require_choice("zero_link", zero_link or "logit", ZERO_LINKS)
        self.zero_link = LINKS[zero_link or "logit"]
        self.counts: CountFamily = self.base
        self.zero_at = len(base.parts)

    def around(self, base: Family) -> Wrapper:
        return type(self)(self.name, base, self.zero_link.name)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        mean, *rest = self.base.parts
        ratio = "odds ratio" if self.zero_link.name == "logit" else None
        reading = f"A positive estimate makes {self.zero_event} more likely, and so lowers the overall mean."
        title = f"Zero part: the chance of {self.zero_event}, {self.zero_link.name} link"
        zero = Part("zero", self.zero_link, "zero:", title, ratio, (0.0, 1.0), reading)
        return (replace(mean, title="Count part", reading=self.count_reading), *rest, zero)

    def loglik(self, obs: Outcome, eta: Eta) -> Array:
        (log_pi,), (log_rest,) = self._log_chances(eta, 0)
        counted = log_rest + self.counts.loglik(obs, eta[:-1])
        return np.where(obs.y == 0, np.logaddexp(log_pi, counted), counted)

    def mean(self, obs: Outcome, eta: Eta) -> Jet:
        log_rest, slope = self._log_chances(eta, 1)[1]
        jet = jets.scaled(self.counts.mean(obs, eta[:-1]), np.exp(log_rest))
        return jet | {(self.zero_at,): jet[()] * slope}

    def probabilities(self, obs: Outcome, eta: Eta) -> Iterator[Array]:
        pi, rest = self._chances(eta)
        counts = self.counts.probabilities(obs, eta[:-1])
        yield pi + rest * next(counts)
        yield from (rest * probability for probability in counts)

    def log_probability(self, obs: Outcome, eta: Eta) -> LogProbability:
        of_counts = self.counts.log_probability(obs, eta[:-1])
        log_rest = np.broadcast_to(self._log_chances(eta, 0)[1][0], obs.y.shape)
        log_zero = self.loglik(obs.with_y(0.0), eta)
        return lambda rows, counts: np.where(counts > 0, of_counts(rows, counts) + log_rest[rows], log_zero[rows])

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        pi, rest = self._chances(eta)
        return rest * (self.counts.variance(obs, eta[:-1]) + pi * self.counts.mean(obs, eta[:-1])[()] ** 2)

    def tail(self, obs: Outcome, eta: Eta, upper: bool = False, scale: float = 1.0) -> Array:
        pi, rest = self._chances(eta)
        return pi * ((obs.y < 0) == upper) + rest * self.counts.tail(obs, eta[:-1], upper)

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        zero = rng.random(obs.y.shape) < self._chances(eta)[0]
        # The count part is unconstrained, and may be absurd, where a zero is certain.
        harmless = [np.where(zero, 1.0, value) for value in eta[:-1]]
        return np.where(zero, 0.0, self.counts.sample(obs, harmless, rng))

    def caveats(self, obs: Outcome, eta: Eta) -> list[Note]:
        return self.counts.caveats(obs, eta[:-1])

    def start(self, obs: Outcome) -> list[float]:
        positive = obs.y > 0
        counts = self.base.start(obs.take(positive) if positive.any() else obs)
        return [*counts, float(self.zero_link(min(max(self._zero_share(obs), 0.02), 0.98)))]

    def at_limit(self, eta: Eta, divergence: Eta) -> list[PerRow]:
        return [*self.counts.at_limit(eta[:-1], divergence[:-1]), super().at_limit(eta, divergence)[-1]]

    def _zero_share(self, obs: Outcome) -> float:
        """Return the starting value of pi."""
        return obs.average(1.0 * (obs.y == 0))

    def _log_chances(self, eta: Eta, order: int) -> tuple[Series, Series]:
        """Return log(pi) and log(1 - pi), each with its derivatives."""
        return self.zero_link.log_odds_parts(eta[-1], order)

    def _chances(self, eta: Eta) -> tuple[PerRow, PerRow]:
        """Return pi and 1 - pi."""
        (log_pi,), (log_rest,) = self._log_chances(eta, 0)
        return np.exp(log_pi), np.exp(log_rest)


class Hurdle(TwoPart):
    """A two-part family in which every zero comes from the zero part, and the counts are truncated."""

    prefix = "hurdle"
    label = "hurdle {}"
    count_reading = "Effects are on the positive counts' mean before truncation, and not on the overall mean."
    zero_event = "a zero"
    repeats_terms = True
    zeros_skip_counts = True
    counts: Truncated

    def __init__(self, name: str, base: Family, zero_link: str | None = None) -> None:
        super().__init__(name, base, zero_link)
        self.counts = Truncated(name, base)

    def jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        log_pi, log_rest = self._log_chances(eta, order)
        crossing = bernoulli_series(obs.is_positive, log_rest, log_pi)
        crossed = {key: _only(obs.is_positive, value) for key, value in self.counts.jet(obs, eta[:-1], order).items()}
        return jets.added(crossed, jets.of_one(crossing, self.zero_at))

    def expected_from(self, obs: Outcome, eta: Eta, whole: Jet, log_zero: Jet) -> Jet:
        (log_pi, pi_slope), (log_rest, rest_slope) = self._log_chances(eta, 1)
        counts = jets.scaled(self.counts.expected_from(obs, eta[:-1], whole, log_zero), np.exp(log_rest))
        crossing = np.exp(log_pi) * pi_slope**2 + np.exp(log_rest) * rest_slope**2
        return counts | {(self.zero_at, self.zero_at): -crossing}

    def margins(self, obs: Outcome, eta: Eta | None = None) -> list[Margin]:
        counts = self.counts.margins(obs, None if eta is None else eta[:-1])
        zero = Margin({self.zero_at: 1.0}, {self.zero_at: 1.0})
        return [*(replace(margin, matters=obs.y > 0) for margin in counts), zero]


class Inflated(TwoPart):
    """A two-part family in which a zero is either structural or a count from the base family."""

    prefix = "zi"
    label = "zero-inflated {}"
    count_reading = (
        "Effects are on the mean of rows that aren't structural zeros. For a term that isn't in the zero part, "
        "a ratio also holds for the overall mean."
    )
    zero_event = "a structural zero"

    def jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        log_pi, log_rest = self._log_chances(eta, order)
        counts = self.base.derivatives(obs, self._capped(eta[:-1]), order)
        counted = log_rest[0] + counts[()]
        # Only a zero can be structural; elsewhere that branch gets a weight that underflows to nothing.
        structural = log_pi[0] - IMPOSSIBLE * obs.is_positive
        higher = np.maximum(structural, counted)
        first = np.exp(np.maximum(structural - higher, LEAST_EXPONENT))
        second = np.exp(np.maximum(counted - higher, LEAST_EXPONENT))
        total = first + second
        value = higher + np.log(total)
        if order == 0:
            return {(): value}
        share = first / total
        rest = second / total
        jet = {key: derivative * rest for key, derivative in counts.items() if key}
        for n in range(1, order + 1):
            jet[(self.zero_at,) * n] = share * log_pi[n] + rest * log_rest[n]
        if order == 2:
            gap = jets.slopes(counts) | {self.zero_at: log_rest[1] - log_pi[1]}
            jet = jets.added(jet, jets.outer(gap, _only(1.0 - obs.is_positive, share * rest)))
        jet[()] = value
        return jet

    def expected_from(self, obs: Outcome, eta: Eta, whole: Jet, log_zero: Jet) -> Jet:
        (log_pi, _), (log_rest, slope) = self._log_chances(eta, 1)
        log_any_zero = np.logaddexp(log_pi, log_rest + log_zero[()])
        rest = np.exp(log_rest)
        # The chance that a zero came from the count part.
        counted = np.exp(log_rest + log_zero[()] - log_any_zero)
        gradient = jets.slopes(log_zero)
        jet = jets.added(jets.scaled(whole, rest), jets.outer(gradient, np.exp(log_pi) * counted))
        jet |= {(k, self.zero_at): counted * slope * value for k, value in gradient.items()}
        jet[self.zero_at, self.zero_at] = np.exp(log_rest - log_any_zero) * slope * slope * np.expm1(log_zero[()])
        return jet

    def boundary(self, k: int, side: int) -> str | None:
        if (k, side) == (self.zero_at, -1):
            return "There is no zero inflation: the count part accounts for all the zeros, and is the whole model."
        return super().boundary(k, side)

    def _capped(self, eta: Eta) -> Eta:
        """Return the predictors with the mean kept from overflow, since a structural zero says nothing of it."""
        return [np.minimum(eta[0], FAR), *eta[1:]] if self.link.name == "log" else eta

    def special_cases(self) -> list[SpecialCase]:
        return [*super().special_cases(), SpecialCase(self.base, {"zero": -np.inf})]

    def starting_models(self) -> list[Family]:
        # The two readings of the zeros that local maxima come from: all structural, and none.
        return [Hurdle(self.name, self.base, self.zero_link.name), _Uninflated(self)]

    def _zero_share(self, obs: Outcome) -> float:
        return super()._zero_share(obs) / 2


class _Uninflated(Hurdle):
    """The base family, beside a zero part that is held near a small probability."""

    def __init__(self, model: Inflated) -> None:
        super().__init__(model.name, model.base, model.zero_link.name)

    def jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        held = bernoulli_series(np.full(obs.y.shape, 0.05), *self._log_chances(eta, order))
        return jets.added(self.base.derivatives(obs, eta[:-1], order), jets.of_one(held, self.zero_at))


def _only(chosen: Array, values: PerRow) -> Array:
    """Return the values where `chosen` is one, and zero elsewhere.

    A product is five times as quick as `where`, and serves if it is finite.
    """
    product = chosen * values
    return product if np.isfinite(np.add.reduce(product, axis=None)) else np.where(chosen, values, 0.0)
