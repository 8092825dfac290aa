"""The distribution of successes out of trials, found by summing a log-likelihood over every number of successes.

As everywhere, `y` is the share of successes, and a variance or an information is per trial.
"""

from collections.abc import Callable, Iterator
from itertools import count, islice

import numpy as np

from countfit.families.outcome import Outcome
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array

# A share times its trials can fall short of the whole number of successes by rounding.
SUCCESS_ROUNDING = 1e-9

# Each row's log-probability of its `y`, at fixed predictors.
Loglik = Callable[[Outcome], Array]


def probabilities(loglik: Loglik, obs: Outcome) -> Iterator[Array]:
    """Yield each row's probability of 0, 1, 2 and so on successes, without end."""
    for successes in count():
        possible = successes <= obs.size + SUCCESS_ROUNDING
        yield possible * np.exp(loglik(_with_successes(obs, successes)))


def expectations(loglik: Loglik, obs: Outcome, function: Callable[[Outcome], Jet]) -> Jet:
    """Return, in each row, the mean over its outcomes of each value that `function` gives."""
    totals: Jet = {}
    for at, probability in _outcomes(loglik, obs):
        for key, value in function(at).items():
            totals[key] = totals.get(key, 0.0) + np.where(probability == 0, 0.0, value) * probability
    return totals


def tail(loglik: Loglik, obs: Outcome, upper: bool) -> Array:
    """Return P(Y <= y), or P(Y > y) if `upper`."""
    observed = np.floor(obs.y * obs.size + SUCCESS_ROUNDING)
    total = np.zeros(obs.y.shape)
    for successes, (_, probability) in enumerate(_outcomes(loglik, obs)):
        total += probability * ((successes > observed) == upper)
    return np.minimum(total, 1.0)


def sample(loglik: Loglik, obs: Outcome, rng: np.random.Generator) -> Array:
    """Return a random share of successes for each row, by inverting the distribution function."""
    left = rng.random(obs.y.shape)
    y = np.zeros(obs.y.shape)
    for at, probability in _outcomes(loglik, obs):
        y = np.where((left > 0) & (probability > 0), at.y, y)
        left -= probability
    return y


def _outcomes(loglik: Loglik, obs: Outcome) -> Iterator[tuple[Outcome, Array]]:
    """Yield each number of successes that some row can have, with every row's probability of it."""
    most = int(obs.size.max(initial=1.0) + SUCCESS_ROUNDING)
    for successes, probability in enumerate(islice(probabilities(loglik, obs), most + 1)):
        yield _with_successes(obs, successes), probability


def _with_successes(obs: Outcome, successes: int) -> Outcome:
    return obs.with_y(np.minimum(successes / obs.size, 1.0))
