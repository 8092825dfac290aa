"""The baseline-category logit. `y` is the number of the level, and level 0 is the baseline."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from countfit.families.base import Eta, Family, Margin, Part
from countfit.families.links import FAR
from countfit.families.outcome import Outcome
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# Levels whose rates of divergence differ by less than this share are tied, and differ only by rounding.
EQUAL_RATES = 1e-9


class Multinomial(Family):
    """The multinomial logit. Its means, variances and `observed` have a row per level."""

    name = "multinomial"
    links = ("logit",)
    mean_range = (0.0, 1.0)
    support = "nominal"
    analytic_order = 2
    concave = True

    def __init__(self, link: str | None = None, categories: Sequence[object] = ()) -> None:
        super().__init__(link)
        self.categories = tuple(categories)

    def with_categories(self, categories: Sequence[object]) -> Family:
        return type(self)(self.link.name, categories)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return tuple(
            Part("mean", self.link, f"{level}:", f"{level} against {self.categories[0]}", "odds ratio")
            for level in self.categories[1:]
        )

    def loglik(self, obs: Outcome, eta: Eta) -> Array:
        return self.jet(obs, eta, 0)[()]

    def jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        log_p = self._log_probabilities(obs, eta)
        chosen = self.observed(obs)
        jet: Jet = {(): np.einsum("jm,jm->m", log_p, chosen)}
        if order >= 1:
            p = np.exp(log_p[1:])
            # 1 - p by expm1, since it decides separation when p is nearly one.
            rest = -np.expm1(log_p[1:])
            jet |= {(k,): score for k, score in enumerate(np.where(chosen[1:], rest, -p))}
            if order >= 2:
                jet |= jets.outer(dict(enumerate(p)), 1.0) | {(k, k): v for k, v in enumerate(-p * rest)}
        return jet

    def expected(self, obs: Outcome, eta: Eta) -> Jet:
        return {key: value for key, value in self.jet(obs, eta, 2).items() if len(key) == 2}

    def deviance(self, obs: Outcome, eta: Eta) -> Array:
        return -2 * self.loglik(obs, eta)

    def mean(self, obs: Outcome, eta: Eta) -> Jet:
        p = np.exp(self._log_probabilities(obs, eta))
        level = np.arange(len(p))[:, None]
        return {(): p} | {(k,): p * ((level == k + 1) - p[k + 1]) for k in range(len(eta))}

    def observed(self, obs: Outcome) -> Array:
        return 1.0 * (np.arange(len(self.categories))[:, None] == obs.y)

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        """Return the Poisson variance of each cell, under which squared Pearson residuals add to X2."""
        return np.exp(self._log_probabilities(obs, eta))

    def probabilities(self, obs: Outcome, eta: Eta) -> Iterator[Array]:
        return iter(np.exp(self._log_probabilities(obs, eta)))

    def tail(self, obs: Outcome, eta: Eta, upper: bool = False, scale: float = 1.0) -> Array:
        inside = (np.arange(len(self.categories))[:, None] > obs.y) == upper
        return (np.exp(self._log_probabilities(obs, eta)) * inside).sum(axis=0)

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        below = np.exp(self._log_probabilities(obs, eta))[:-1].cumsum(axis=0)
        return (below < rng.random(obs.y.shape)).sum(axis=0).astype(float)

    def start(self, obs: Outcome) -> list[float]:
        shares = np.bincount(obs.y.astype(np.intp), obs.multiplier, len(self.categories))
        shares = np.log(shares + shares.sum() / len(obs.y) / 2)
        return list(shares[1:] - shares[0])

    def margins(self, obs: Outcome, eta: Eta | None = None) -> list[Margin]:
        """Return the log odds of each other level against the row's own."""
        levels = range(len(self.parts))
        own = {k: 1.0 * (obs.y == k + 1) for k in levels}
        margins = []
        for k in levels:
            # In rows whose own level is k + 1, the baseline takes that level's place.
            contrast = {j: -own[j] + (j == k) * (1 - own[k]) for j in levels}
            margins.append(Margin(contrast, {j: -own[k] + (j == k) * (1 - own[k]) for j in levels}))
        return margins

    def at_limit(self, eta: Eta, divergence: Eta) -> list[PerRow]:
        """Return the logits once the fastest levels have left all the others without probability."""
        stacked = np.array(np.broadcast_arrays(0.0, *eta, 0.0, *divergence))
        logits, rates = np.split(stacked, 2)
        leading = rates.max(axis=0) - rates <= EQUAL_RATES * np.abs(rates).max(axis=0)
        logits = np.where(leading, logits, np.where(leading, logits, -np.inf).max(axis=0) - FAR)
        return list(logits[1:] - logits[0])

    def _log_probabilities(self, obs: Outcome, eta: Eta) -> Array:
        """Return an array (levels, rows), exact also where one level has nearly all the probability."""
        logits = np.zeros((len(self.categories), len(obs.y)))
        for row, value in zip(logits[1:], eta, strict=True):
            row[:] = value
        logits -= logits.max(axis=0)
        below = logits < 0
        others = (np.exp(logits) * below).sum(axis=0) + (len(logits) - 1 - below.sum(axis=0))
        return logits - np.log1p(others)
