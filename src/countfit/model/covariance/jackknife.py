"""The cluster jackknife (CR3), and Satterthwaite's degrees of freedom for it (Bell and McCaffrey 2002).

Deleting cluster g moves the estimates by about (A - A_g)^-1 s_g, where s_g is its score. CR3 sums the outer products
of those moves. Under the fit's own variances it is a weighted sum of chi-squares, whose first two moments give the
degrees of freedom.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from countfit.latent.state import FitState
from countfit.model.covariance.cluster_information import Leverages
from countfit.model.covariance.sandwich import Clustered
from countfit.numerics.types import Array

# A leverage within this of one is one, but for the error of the absorbed effects' iterative solution.
EXACT_FIT = 1e-7
# A contrast rests on one cluster if this share of its variance lies in directions that only one cluster informs.
UNSUPPORTED_SHARE = 0.01
# The dependence between clusters' residuals is counted among this many, those with most weight for a contrast.
# Among lighter ones it changes the degrees of freedom by less than one in fifty.
MOST_DEPENDENT = 50


class SandwichMoments(NamedTuple):
    """For each contrast, the means of CR0 and CR3 over its true variance, and CR3's degrees of freedom.

    The last is NaN for a contrast that rests on one cluster.
    """

    plain: Array
    jackknife: Array
    df: Array


def moments(leverages: Leverages, contrasts: Array) -> SandwichMoments:
    """The moments for contrasts (q, F) in the free coefficients."""
    clusters, values, vectors, copies, diffuse, root, _ = leverages
    whitened = contrasts @ root
    whitened /= np.linalg.norm(whitened, axis=1, keepdims=True)
    loadings = whitened @ vectors.T
    shares = loadings**2 * values
    rest = np.maximum(1 - shares @ copies, 0.0)
    gains = _gains(values)
    starts = np.flatnonzero(np.diff(clusters, prepend=-1))
    if not len(starts):
        return SandwichMoments(rest, rest, np.full(len(contrasts), diffuse))
    own = np.add.reduceat(loadings**2 * gains, starts, axis=1)
    mean = own @ copies[starts] + rest
    second = own**2 @ copies[starts] + rest**2 / diffuse
    second += [_between_clusters(leverages, starts, each * gains) for each in loadings]
    is_unsupported = shares @ (values > 1 - EXACT_FIT) > UNSUPPORTED_SHARE
    plain = shares @ (copies * (1 - values)) + rest
    return SandwichMoments(plain, mean, np.where(is_unsupported, np.nan, mean**2 / second))


@dataclass(frozen=True)
class Jackknife(Clustered):
    """CR3, from the `leverages` of each clustering. Two clusterings subtract the plain term of their intersection."""

    leverages: Mapping[str, Leverages]

    def meat_of(self, fit: FitState, keys: tuple[str, ...]) -> Array:
        if len(keys) > 1:
            return super().meat_of(fit, keys)
        clusters, values, vectors, _, _, root, coroot = self.leverages[keys[0]]
        wanted, starts, owners = np.unique(clusters, return_index=True, return_inverse=True)
        products, _, totals = fit.scores.cluster_products(keys, wanted)
        if not len(wanted):
            return products
        # Any variance parameters follow the coefficients, and keep their scores.
        size = len(root)
        along = np.einsum("rf,rf->r", vectors, (totals[:, :size] @ root)[owners])
        adjusted = totals.copy()
        adjusted[:, :size] += np.add.reduceat(vectors * (along * _gains(values))[:, None], starts) @ coroot.T
        return np.asarray(products + adjusted.T @ adjusted - totals.T @ totals)

    def in_words(self) -> str:
        return f"{super().in_words()} (CR3)"


def _gains(values: Array) -> Array:
    """h / (1 - h) for each leverage h. A direction that one cluster fits exactly has no score, and gains nothing."""
    return np.where(values > 1 - EXACT_FIT, 0.0, values / np.maximum(1 - values, EXACT_FIT))


def _between_clusters(leverages: Leverages, starts: Array, weights: Array) -> float:
    """The sum over pairs of distinct clusters of their squared covariance in CR3, for one contrast."""
    copies = leverages.copies[starts]
    norms = np.add.reduceat(weights**2, starts)
    heaviest = np.argsort(-norms * copies)[:MOST_DEPENDENT]
    stops = np.append(starts[1:], len(weights))
    moves = np.array([weights[starts[g] : stops[g]] @ leverages.vectors[starts[g] : stops[g]] for g in heaviest])
    counts = copies[heaviest]
    return float(counts @ (moves @ moves.T) ** 2 @ counts - counts @ norms[heaviest] ** 2)
