"""What all wrappers of a count family share, and the zero-truncated one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import ClassVar

import numpy as np

from countfit.errors import OptionError
from countfit.families.base import Eta, Family, Margin, Part, Refusal, SpecialCase, at_rows
from countfit.families.counts import CountFamily
from countfit.families.links import FAR
from countfit.families.outcome import Outcome
from countfit.families.summation import LogProbability
from countfit.notes import Note
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# Below this log(theta), the mean and theta act only through their ratio: the logarithmic series.
LOG_SERIES = -8.0
# The closed forms of the expected information cancel where a positive count is rare. They also do above this log
# dispersion, unless a zero is so rare that the base family's information is nearly the whole.
LARGE_LOG_DISPERSION = 5.0
RARE = 1e-3
# Two predictors diverge together if their rates differ by less than this share.
EQUAL_RATES = 1e-6
# A slope that is carried a long way keeps only the decimals that are clear of rounding.
POWER_DIGITS = 8


class Wrapper(CountFamily):
    """A family made from a base family of counts, whose predictors come first."""

    # What starts the family's name, before that of its base.
    prefix: ClassVar[str]
    analytic_order = 2

    def __init__(self, name: str, base: Family) -> None:
        if not isinstance(base, CountFamily) or base.quasi:
            raise OptionError(
                f"{name} needs a distribution of counts, and {base.name} isn't one. Give a count family, "
                "such as negbin, or a subclass of cf.CountFamily."
            )
        if base.has_zero_part or base.smallest_count:
            raise OptionError(f"The {base.name} family already treats zeros apart. Give the family that it is made of.")
        self.name = name
        self.base = base
        self.label = self.label.format(base.full_name)
        self.link = base.link
        self.links = base.links
        self.mean_range = base.mean_range
        self.extra = base.extra
        self.variance_formula = base.variance_formula
        self.is_smooth = base.is_smooth
        self.can_underdisperse = base.can_underdisperse
        self.has_caveats = base.has_caveats
        self.advice = base.advice

    def around(self, base: Family) -> "Wrapper":
        """Return the same kind of wrapper, around another base."""
        return type(self)(self.name, base)

    def special_cases(self) -> list[SpecialCase]:
        return [SpecialCase(self.around(case.family), case.at) for case in self.base.special_cases()]

    def freed(self) -> SpecialCase | None:
        case = self.base.freed()
        return None if case is None else SpecialCase(self.around(case.family), case.at)

    @property
    def signature(self) -> tuple[object, ...]:
        return type(self), self.base.signature

    @property
    def has_summed_tail(self) -> bool:
        return self.base.has_summed_tail

    def refusals(self, y: Array) -> Iterator[Refusal]:
        yield from super().refusals(y)
        if type(self.base).refusals is not CountFamily.refusals:
            yield from self.base.refusals(y)

    def boundary(self, k: int, side: int) -> str | None:
        return self.base.boundary(k, side) if k < len(self.base.parts) else None

    def parameters(self, constants: Sequence[float]) -> dict[str, tuple[float, float]]:
        return self.base.parameters(constants)

    def expected(self, obs: Outcome, eta: Eta) -> Jet:
        return self._expected(obs, eta, self.base.fisher)

    def expected_held(self, obs: Outcome, eta: Eta) -> Jet:
        return self.without_dispersion(self._expected(obs, eta, self.base.expected_held))

    def expected_from(self, obs: Outcome, eta: Eta, whole: Jet, log_zero: Jet) -> Jet:
        """Return `expected` in closed form, from the base family's and from its jet of log P(Y = 0)."""
        raise NotImplementedError

    def _expected(self, obs: Outcome, eta: Eta, of_base: Callable[[Outcome, Eta], Jet]) -> Jet:
        """Return `expected` in closed form, but by a sum over the counts in the rows where that would cancel."""
        own = eta[: len(self.base.parts)]
        log_zero = self.base.zero_jet(obs, own, 1)
        jet = self.expected_from(obs, eta, of_base(obs, own), log_zero)
        is_exact = (log_zero[()] < -RARE) & np.isfinite(sum(jet.values()))
        for log_dispersion in own[1:]:
            is_exact = is_exact & ((log_dispersion < LARGE_LOG_DISPERSION) | (log_zero[()] < np.log(RARE)))
        if len(rows := np.flatnonzero(~np.broadcast_to(is_exact, obs.y.shape))):
            summed = super().expected(*at_rows(obs, eta, rows))
            jet = {key: np.full(obs.y.shape, value) for key, value in jet.items()}
            for key, value in jet.items():
                value[rows] = summed.get(key, 0.0)
        return jet


class Truncated(Wrapper):
    """The base family, given that the count is positive."""

    prefix = "truncated"
    label = "zero-truncated {}"
    smallest_count = 1
    is_unusual = True

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        mean, *rest = self.base.parts
        reading = "Effects are on the mean before truncation. That of the positive counts moves by less."
        return (replace(mean, reading=reading), *rest)

    def refusals(self, y: Array) -> Iterator[Refusal]:
        yield from super().refusals(y)
        yield (
            y == 0,
            "is zero",
            f"In {self.name}, a zero can't occur. Use a hurdle family, or drop the zeros.",
        )

    def loglik(self, obs: Outcome, eta: Eta) -> Array:
        floored = self._floored(eta)
        value = self.base.loglik(obs, floored) - np.log(self._positive(obs, floored))
        if floored is not eta:
            value = value + self._below_floor(obs, eta, floored)
        return np.where(obs.y > 0, value, -np.inf)

    def jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        floored = self._floored(eta)
        jet = self._plain_jet(obs, floored, order)
        return jet if floored is eta else jet | {(): jet[()] + self._below_floor(obs, eta, floored)}

    def expected_from(self, obs: Outcome, eta: Eta, whole: Jet, log_zero: Jet) -> Jet:
        positive = -np.expm1(log_zero[()])
        lost = jets.outer(jets.slopes(log_zero), np.exp(log_zero[()]) / positive)
        return jets.scaled(jets.added(whole, lost), 1 / positive)

    def mean(self, obs: Outcome, eta: Eta) -> Jet:
        eta = self._floored(eta)
        before = self.base.mean(obs, eta)
        log_zero = self.base.zero_jet(obs, eta, 1)
        factor = -1 / np.expm1(log_zero[()])
        correction = _correction(log_zero, 1)
        mean = np.maximum(before[()] * factor, 1.0)
        return jets.added(jets.scaled(before, factor), jets.scaled(correction, mean)) | {(): mean}

    def probabilities(self, obs: Outcome, eta: Eta) -> Iterator[Array]:
        eta = self._floored(eta)
        positive = self._positive(obs, eta)
        yield np.zeros(obs.y.shape)
        yield from (probability / positive for probability in islice(self.base.probabilities(obs, eta), 1, None))

    def log_probability(self, obs: Outcome, eta: Eta) -> LogProbability:
        if self._floored(eta) is not eta:
            return super().log_probability(obs, eta)
        of_base = self.base.log_probability(obs, eta)
        log_positive = np.broadcast_to(np.log(self._positive(obs, eta)), obs.y.shape)
        return lambda rows, counts: np.where(counts > 0, of_base(rows, counts) - log_positive[rows], -np.inf)

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        eta = self._floored(eta)
        mu = self.base.mean(obs, eta)[()]
        positive = self._positive(obs, eta)
        return np.maximum((self.base.variance(obs, eta) + mu * mu) / positive - (mu / positive) ** 2, 0.0)

    def tail(self, obs: Outcome, eta: Eta, upper: bool = False, scale: float = 1.0) -> Array:
        eta = self._floored(eta)
        above = np.where(obs.y < 1, 1.0, self.base.tail(obs, eta, upper=True) / self._positive(obs, eta))
        if upper:
            return above
        zero = np.exp(self.base.zero_jet(obs, eta, 0)[()])
        below = np.maximum(self.base.tail(obs, eta) - zero, 0.0) / (1 - np.minimum(zero, 0.5))
        return np.where(obs.y < 1, 0.0, np.where(zero < 0.5, below, 1 - above))

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        y = self.base.sample(obs, eta, rng)
        zeros = np.flatnonzero(y == 0)
        if self.has_summed_tail:
            y[zeros] = super().sample(*at_rows(obs, eta, zeros), rng)
        else:
            y[zeros] = self.quantile(*at_rows(obs, eta, zeros), rng.random(len(zeros)), upper=True)
        return y

    def caveats(self, obs: Outcome, eta: Eta) -> list[Note]:
        # Once truncated, a vanished mean no longer makes a zero certain, so the base family's caveats still apply.
        return self.base.caveats(obs, self._floored(eta))

    def start(self, obs: Outcome) -> list[float]:
        return self.base.start(obs.with_y(obs.y - 0.5))

    def margins(self, obs: Outcome, eta: Eta | None = None) -> list[Margin]:
        if eta is None or not self.base.has_log_series_limit or self.link.name != "log":
            return super().margins(obs)
        tied = 1.0 * (eta[1] < LOG_SERIES)
        return [Margin({0: 1.0, 1: -tied}, {0: 1.0}), Margin({1: 1.0}, {0: tied, 1: 1.0})]

    def at_limit(self, eta: Eta, divergence: Eta) -> list[PerRow]:
        moved = super().at_limit(eta, divergence)
        if not self.base.has_log_series_limit or self.link.name != "log":
            return moved
        if np.any(vanishing := (divergence[1] < 0) & (divergence[0] < 0)):
            # Both vanish, so their ratio is what must be kept, or sent to its own limit.
            is_tied = np.isclose(divergence[0], divergence[1], rtol=EQUAL_RATES, atol=0)
            gap = np.where(is_tied, 0.0, divergence[0] - divergence[1])
            log_ratio = np.where(gap == 0, eta[0] - eta[1], np.sign(gap) * FAR / 4)
            moved[0] = np.where(vanishing, log_ratio - FAR, moved[0])[()]
        return moved

    def _plain_jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        correction = _correction(self.base.zero_jet(obs, eta, order), order)
        return jets.added(self.base.derivatives(obs, eta, order), correction)

    def _floored(self, eta: Eta) -> Eta:
        """Return the predictors with log(mu) no lower than the base family can take, or `eta` itself if it is so."""
        least = self.base.least_log_mean
        if self.link.name != "log" or np.min(eta[0], initial=0.0) > least:
            return eta
        return [np.maximum(eta[0], least), *eta[1:]]

    def _below_floor(self, obs: Outcome, eta: Eta, floored: Eta) -> PerRow:
        """Return what the floor left out of the log-likelihood. Near a mean of zero, P(y) goes as a power of mu.

        The power is the slope at the floor: y - 1 for the Poisson, and 0 for NB1.
        """
        power = np.round(self._plain_jet(obs, floored, 1)[(0,)], POWER_DIGITS)
        return np.where(eta[0] < floored[0], power * (eta[0] - floored[0]), 0.0)

    def _positive(self, obs: Outcome, eta: Eta) -> PerRow:
        return -np.expm1(self.base.zero_jet(obs, eta, 0)[()])


def _correction(log_zero: Jet, order: int) -> Jet:
    """Return the jet of -log P(Y > 0), from that of log P(Y = 0)."""
    positive = -np.expm1(log_zero[()])
    odds = np.exp(log_zero[()]) / positive
    return jets.composed([-np.log(positive), odds, odds / positive], log_zero, order)
