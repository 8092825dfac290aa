"""The distribution of successes out of trials, found by summing a log-likelihood over every number of successes.

As everywhere, `y` is the share of successes, and a variance or an information is per trial. `chances` are a family's
`probabilities`.
"""

from collections.abc import Callable, Iterator
from itertools import count, islice

import numpy as np

from countfit.families.outcome import Outcome
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# A share times its trials can fall short of the whole number of successes by rounding.
SUCCESS_ROUNDING = 1e-9


def is_possible(successes: PerRow, obs: Outcome) -> Array:
    """Return a mask of the rows that have trials enough for these successes."""
    return np.asarray(successes <= obs.size + SUCCESS_ROUNDING)


def whole_successes(obs: Outcome) -> Array:
    """Return the largest whole number of successes whose share is at most `y`."""
    return np.asarray(np.floor(obs.y * obs.size + SUCCESS_ROUNDING))


def probabilities(loglik: Callable[[Outcome], Array], obs: Outcome) -> Iterator[Array]:
    """Yield each row's probability of 0, 1, 2 and so on successes, without end."""
    for successes in count():
        yield is_possible(successes, obs) * np.exp(loglik(_with_successes(obs, successes)))


def expectations(chances: Iterator[Array], obs: Outcome, function: Callable[[Outcome], Jet]) -> Jet:
    """Return, in each row, the mean over its outcomes of each value that `function` gives."""
    totals: Jet = {}
    for successes, probability in possible_successes(chances, obs):
        for key, value in function(_with_successes(obs, successes)).items():
            totals[key] = totals.get(key, 0.0) + np.where(probability == 0, 0.0, value) * probability
    return totals


def tail(chances: Iterator[Array], obs: Outcome, upper: bool) -> Array:
    """Return P(Y <= y), or P(Y > y) if `upper`."""
    observed = whole_successes(obs)
    total = np.zeros(obs.y.shape)
    for successes, probability in possible_successes(chances, obs):
        total += probability * ((successes > observed) == upper)
    return np.minimum(total, 1.0)


def sample(chances: Iterator[Array], obs: Outcome, rng: np.random.Generator) -> Array:
    """Return a random share of successes for each row, by inverting the distribution function."""
    left = rng.random(obs.y.shape)
    y = np.zeros(obs.y.shape)
    for successes, probability in possible_successes(chances, obs):
        y = np.where((left > 0) & (probability > 0), _with_successes(obs, successes).y, y)
        left -= probability
    return y


def possible_successes(chances: Iterator[Array], obs: Outcome) -> Iterator[tuple[int, Array]]:
    """Return each number of successes that some row can have, with every row's probability of it."""
    most = int(obs.size.max(initial=1.0) + SUCCESS_ROUNDING)
    return enumerate(islice(chances, most + 1))


def _with_successes(obs: Outcome, successes: int) -> Outcome:
    return obs.with_y(np.minimum(successes / obs.size, 1.0))
