"""Markov chains for a density that is roughly standard normal. Draws have the shape (chains, length, F)."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.special import softmax

from countfit.numerics.types import Array
from countfit.progress import tracked

# The log-density at many points, and the log-density with its gradient at one.
Densities: TypeAlias = Callable[[Array], Array]
DensityWithGradient: TypeAlias = Callable[[Array], tuple[float, Array]]

CHAINS = 4
PILOT_DRAWS = 500
# The proposal's tails must be heavier than the posterior's, which may be exponential.
PROPOSAL_DF = 8
LEAST_EFFICIENCY = 0.25
WARM_UP = 300
MOST_LEAPFROG_STEPS = 64
# The warm-up tunes the step until this share of the moves is accepted.
TARGET_ACCEPTANCE = 0.85


def independence_chains(densities: Densities, size: int, length: int, rng: np.random.Generator) -> Array | None:
    """Chains by Metropolis-Hastings with multivariate t proposals; None if a pilot sample shows those to fit badly.

    No proposal depends on the chain, so that many can share one pass over the rows.
    """

    def proposals(count: int, centre: Array, root: Array) -> tuple[Array, Array]:
        """The points, and the logarithms of their importance weights."""
        standard = rng.standard_normal((count, size)) / np.sqrt(rng.chisquare(PROPOSAL_DF, (count, 1)) / PROPOSAL_DF)
        points = centre + standard @ root.T
        return points, densities(points) + (PROPOSAL_DF + size) / 2 * np.log1p((standard**2).sum(axis=1) / PROPOSAL_DF)

    points, log_weights = proposals(PILOT_DRAWS, np.zeros(size), np.eye(size))
    weights = softmax(log_weights)
    effective = 1 / (weights @ weights)
    if not effective > LEAST_EFFICIENCY * PILOT_DRAWS:
        return None
    starts = rng.choice(PILOT_DRAWS, CHAINS, p=weights)
    centre, root = _moments(points, weights, effective)
    gaps = np.linalg.solve(root, (points[starts] - centre).T)
    current = densities(points[starts]) + (PROPOSAL_DF + size) / 2 * np.log1p((gaps**2).sum(axis=0) / PROPOSAL_DF)
    state = points[starts]
    draws = np.empty((CHAINS, length, size))
    points, log_weights = proposals(CHAINS * length, centre, root)
    for step, offered in enumerate(np.arange(CHAINS * length).reshape(length, CHAINS)):
        accepted = log_weights[offered] + rng.standard_exponential(CHAINS) > current
        state[accepted] = points[offered[accepted]]
        current[accepted] = log_weights[offered[accepted]]
        draws[:, step] = state
    return draws


def hamiltonian_chains(with_gradient: DensityWithGradient, size: int, length: int, rng: np.random.Generator) -> Array:
    """Chains by Hamiltonian Monte Carlo. The warm-up tunes the step, and twice takes a new metric from its draws."""
    states = [(np.zeros(size), *with_gradient(np.zeros(size)))] * CHAINS
    root = np.eye(size)
    log_step = np.log(0.5 / size**0.25)
    tuned = 0
    draws = np.empty((CHAINS, WARM_UP + length, size))
    for sweep in tracked(range(WARM_UP + length), WARM_UP + length, "Sampling"):
        if sweep in (WARM_UP // 3, 2 * WARM_UP // 3):
            seen = draws[:, sweep // 3 : sweep].reshape(-1, size)
            root = _moments(seen, np.full(len(seen), 1 / len(seen)), len(seen) / 2)[1]
            tuned = 0
        for chain in range(CHAINS):
            states[chain], chance = _trajectory(with_gradient, states[chain], root, np.exp(log_step), rng)
            draws[chain, sweep] = states[chain][0]
            if sweep < WARM_UP:
                tuned += 1
                log_step = max(log_step + (chance - TARGET_ACCEPTANCE) / np.sqrt(4 + tuned), np.log(0.02 / size**0.25))
    return draws[:, WARM_UP:]


def _trajectory(
    with_gradient: DensityWithGradient,
    state: tuple[Array, float, Array],
    root: Array,
    step: float,
    rng: np.random.Generator,
) -> tuple[tuple[Array, float, Array], float]:
    """The next state, and the chance with which the move was accepted."""
    point, value, gradient = state
    momentum = rng.standard_normal(len(point))
    before = value - momentum @ momentum / 2
    step *= rng.uniform(0.5, 1.2)
    for _ in range(min(int(rng.uniform(0.8, 2.4) / step) + 1, MOST_LEAPFROG_STEPS)):
        momentum = momentum + step / 2 * (gradient @ root)
        point = point + step * (root @ momentum)
        value, gradient = with_gradient(point)
        if not np.isfinite(value + gradient.sum()):
            return state, 0.0
        momentum = momentum + step / 2 * (gradient @ root)
    chance = float(np.exp(np.minimum(value - momentum @ momentum / 2 - before, 0.0)))
    return ((point, value, gradient) if rng.random() < chance else state), chance


def _moments(points: Array, weights: Array, effective: float) -> tuple[Array, Array]:
    """The mean and a root of the covariance, shrunk towards the standard normal's as the sample is small."""
    size = points.shape[1]
    centre = weights @ points
    trust = effective / (effective + 5 * size)
    covariance = ((points - centre).T * weights) @ (points - centre)
    return trust * centre, np.linalg.cholesky(trust * covariance + (1 - trust) * np.eye(size))
