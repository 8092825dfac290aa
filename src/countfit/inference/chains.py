"""Convergence diagnostics for Markov chains: rank-normalized split R-hat and effective sample size."""

import numpy as np
import pandas as pd
from scipy import special

from countfit.numerics.types import Array


def r_hat(chains: Array) -> float:
    """The R-hat of draws (chains, length): the worse of the values for their location and for their spread."""
    ratios = []
    for values in (chains, np.abs(chains - np.median(chains))):
        within, pooled = _variances(_normal_scores(values))
        ratios.append(pooled / within if within else np.inf)
    return float(np.sqrt(max(ratios)))


def effective_size(chains: Array) -> float:
    """The effective sample size for the bulk of the distribution, by Geyer's initial monotone sequence."""
    halves = _normal_scores(chains)
    length = halves.shape[1]
    within, pooled = _variances(halves)
    if not within:
        return 1.0
    spectrum = np.abs(np.fft.rfft(halves - halves.mean(axis=1, keepdims=True), 2 * length)) ** 2
    correlations = 1 - (within - np.fft.irfft(spectrum)[:, :length].mean(axis=0) / length) / pooled
    correlations[0] = 1.0
    pairs = np.minimum.accumulate(correlations[: length - length % 2].reshape(-1, 2).sum(axis=1))
    return float(halves.size / max(2 * pairs[pairs > 0].sum() - 1, 1 / np.log10(halves.size)))


def _normal_scores(chains: Array) -> Array:
    """The normal scores of the draws' ranks. Each half of a chain becomes a chain, so a trend shows as disagreement."""
    half = chains.shape[1] // 2
    halves = np.vstack([chains[:, :half], chains[:, -half:]])
    ranks = pd.Series(halves.ravel()).rank().to_numpy()
    return np.asarray(special.ndtri((ranks - 3 / 8) / (halves.size + 1 / 4)).reshape(halves.shape))


def _variances(chains: Array) -> tuple[float, float]:
    """The variance within the chains, and the pooled estimate of the posterior's variance."""
    within = chains.var(axis=1, ddof=1).mean()
    return within, within * (1 - 1 / chains.shape[1]) + chains.mean(axis=1).var(ddof=1)
