"""Any count family, given that the count is positive."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from countfit.families.base import Eta, Margin, Part, Refusal, at_rows
from countfit.families.counts import CountFamily, LogMeanFamily
from countfit.families.links import FAR
from countfit.families.outcome import Outcome
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# Below this log(theta), the mean and theta act only through their ratio: the logarithmic series.
LOG_SERIES = -8.0
# The closed forms of the expected information cancel where log(theta) is beyond this, or a positive count rarer.
ORDINARY_LOG_THETA = 5.0
ORDINARY_POSITIVE = 1e-3


class Wrapper(CountFamily):
    """A family made from a base family, whose predictors come first."""

    analytic_order = 2
    is_smooth = True

    def __init__(self, name: str, base: LogMeanFamily) -> None:
        self.name = name
        self.base = base
        self.link = base.link
        self.extra = base.extra
        self.variance_formula = base.variance_formula
        self.label = self.label.format(base.label)

    def boundary(self, k: int, side: int) -> str | None:
        return self.base.boundary(k, side)

    def parameters(self, constants: Sequence[float]) -> dict[str, tuple[float, float]]:
        return self.base.parameters(constants)

    def expected(self, obs: Outcome, eta: Eta) -> Jet:
        return self._expected(obs, eta, self.base.fisher)

    def expected_held(self, obs: Outcome, eta: Eta) -> Jet:
        return self.without_dispersion(self._expected(obs, eta, self.base.expected_held))

    def expected_from(self, obs: Outcome, eta: Eta, whole: Jet, log_zero: Jet) -> Jet:
        """`expected` in closed form, from the base family's and from its jet of log P(Y = 0)."""
        raise NotImplementedError

    def _expected(self, obs: Outcome, eta: Eta, of_base: Callable[[Outcome, Eta], Jet]) -> Jet:
        own = eta[: len(self.base.parts)]
        log_zero = self.base.zero_jet(obs, own, 1)
        jet = self.expected_from(obs, eta, of_base(obs, own), log_zero)
        ordinary = (log_zero[()] < -ORDINARY_POSITIVE) & np.isfinite(sum(jet.values()))
        for log_theta in own[1:]:
            ordinary = ordinary & (np.abs(log_theta) < ORDINARY_LOG_THETA)
        if len(rows := np.flatnonzero(~np.broadcast_to(ordinary, obs.y.shape))):
            summed = super().expected(*at_rows(obs, eta, rows))
            jet = {key: np.full(obs.y.shape, value) for key, value in jet.items()}
            for key, value in jet.items():
                value[rows] = summed[key]
        return jet


class Truncated(Wrapper):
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
        tamed = self._tamed(eta)
        value = self.base.loglik(obs, tamed) - np.log(self._positive(obs, tamed)) + _beyond(obs, eta, tamed)
        return np.where(obs.y > 0, value, -np.inf)

    def jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        tamed = self._tamed(eta)
        jet = jets.added(self.base.jet(obs, tamed, order), _correction(self.base.zero_jet(obs, tamed, order), order))
        return jet if tamed is eta else jet | {(): jet[()] + _beyond(obs, eta, tamed)}

    def expected_from(self, obs: Outcome, eta: Eta, whole: Jet, log_zero: Jet) -> Jet:
        positive = -np.expm1(log_zero[()])
        lost = jets.outer(jets.slopes(log_zero), np.exp(log_zero[()]) / positive)
        return jets.scaled(jets.added(whole, lost), 1 / positive)

    def mean(self, obs: Outcome, eta: Eta) -> Jet:
        eta = self._tamed(eta)
        before = self.base.mean(obs, eta)
        log_zero = self.base.zero_jet(obs, eta, 1)
        factor = -1 / np.expm1(log_zero[()])
        correction = _correction(log_zero, 1)
        mean = np.maximum(before[()] * factor, 1.0)
        return jets.added(jets.scaled(before, factor), jets.scaled(correction, mean)) | {(): mean}

    def probabilities(self, obs: Outcome, eta: Eta) -> Iterator[Array]:
        eta = self._tamed(eta)
        positive = self._positive(obs, eta)
        yield np.zeros(obs.y.shape)
        yield from (probability / positive for probability in islice(self.base.probabilities(obs, eta), 1, None))

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        eta = self._tamed(eta)
        mu = self.base.mu(obs, eta)
        positive = self._positive(obs, eta)
        return np.maximum((self.base.variance(obs, eta) + mu * mu) / positive - (mu / positive) ** 2, 0.0)

    def tail(self, obs: Outcome, eta: Eta, upper: bool = False, scale: float = 1.0) -> Array:
        eta = self._tamed(eta)
        above = np.where(obs.y < 1, 1.0, self.base.tail(obs, eta, upper=True) / self._positive(obs, eta))
        if upper:
            return above
        zero = np.exp(self.base.zero_jet(obs, eta, 0)[()])
        below = np.maximum(self.base.tail(obs, eta) - zero, 0.0) / (1 - np.minimum(zero, 0.5))
        return np.where(obs.y < 1, 0.0, np.where(zero < 0.5, below, 1 - above))

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        y = self.base.sample(obs, eta, rng)
        zeros = np.flatnonzero(y == 0)
        y[zeros] = self.quantile(*at_rows(obs, eta, zeros), rng.random(len(zeros)), upper=True)
        return y

    def start(self, obs: Outcome) -> list[float]:
        return self.base.start(obs.with_y(obs.y - 0.5))

    def margins(self, obs: Outcome, eta: Eta | None = None) -> list[Margin]:
        if eta is None or not self.extra or self.link.name != "log":
            return super().margins(obs)
        tied = 1.0 * (eta[1] < LOG_SERIES)
        return [Margin({0: 1.0, 1: -tied}, {0: 1.0}), Margin({1: 1.0}, {0: tied, 1: 1.0})]

    def at_limit(self, eta: Eta, drift: Eta) -> list[PerRow]:
        moved = super().at_limit(eta, drift)
        if self.extra and self.link.name == "log" and np.any(vanishing := (drift[1] < 0) & (drift[0] < 0)):
            # Both vanish, so their ratio is what must be kept, or sent to its own limit.
            gap = np.where(np.isclose(drift[0], drift[1], rtol=1e-6, atol=0), 0.0, drift[0] - drift[1])
            log_ratio = np.where(gap == 0, eta[0] - eta[1], np.sign(gap) * FAR / 4)
            moved[0] = np.where(vanishing, log_ratio - FAR, moved[0])[()]
        return moved

    def _tamed(self, eta: Eta) -> Eta:
        """With the mean kept where its square doesn't underflow. A one is likely far below that."""
        if self.link.name != "log" or np.min(eta[0], initial=0.0) > -1.4 * FAR:
            return eta
        return [np.maximum(eta[0], -1.4 * FAR), *eta[1:]]

    def _positive(self, obs: Outcome, eta: Eta) -> PerRow:
        return -np.expm1(self.base.zero_jet(obs, eta, 0)[()])


def _correction(log_zero: Jet, order: int) -> Jet:
    """The jet of -log P(Y > 0), from that of log P(Y = 0)."""
    positive = -np.expm1(log_zero[()])
    odds = np.exp(log_zero[()]) / positive
    return jets.composed([-np.log(positive), odds, odds / positive], log_zero, order)


def _beyond(obs: Outcome, eta: Eta, tamed: Eta) -> PerRow:
    """What taming left out of the log-likelihood: near a mean of zero, P(y) goes as mu^(y - 1)."""
    return (obs.y - 1) * (eta[0] - tamed[0])
