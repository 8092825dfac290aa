"""The cluster jackknife (CR3) and CR2, and Satterthwaite's degrees of freedom for them (Bell and McCaffrey 2002).

Deleting cluster g moves the estimates by about (A - A_g)^-1 s_g, where s_g is its score. CR3 sums the outer products
of those moves. Under the fit's own variances it is a weighted sum of chi-squares, whose first two moments give the
degrees of freedom. CR2 takes the square root of each adjustment, which leaves it unbiased under those variances.
"""

from typing import NamedTuple

import numpy as np

from countfit.latent.state import FitState
from countfit.model.covariance.cluster_information import ClusterInformation, Leverages
from countfit.numerics.types import Array

# A leverage within this of one is one, but for the error of the absorbed effects' iterative solution.
EXACT_FIT = 1e-7
# A contrast rests on one cluster if this share of its variance lies in directions that only one cluster informs.
UNSUPPORTED_SHARE = 0.01
# The dependence between clusters' residuals is counted among this many, those with most weight for a contrast.
# Among lighter ones it changes the degrees of freedom by less than one in fifty.
MOST_DEPENDENT = 50
# Above this leverage, it matters that deleting a cluster also moves the absorbed effects that it shares with others.
DOMINANT = 0.5
MOST_DOMINANT = 10
# The power of 1 - leverage that divides a cluster's score.
POWERS = {"CR2": 0.5, "CR3": 1.0}


class SandwichMoments(NamedTuple):
    """For each contrast, the means of CR0 and CR3 over its true variance, and CR3's degrees of freedom.

    The last is NaN for a contrast that rests on one cluster.
    """

    plain: Array
    jackknife: Array
    df: Array


def moments(leverages: Leverages, contrasts: Array, kind: str = "CR3") -> SandwichMoments:
    """The moments for contrasts (q, F) in the free coefficients, with CR2's in place of CR3's if `kind` says so."""
    clusters, values, vectors, copies, diffuse, root, _ = leverages
    whitened = contrasts @ root
    whitened /= np.linalg.norm(whitened, axis=1, keepdims=True)
    loadings = whitened @ vectors.T
    shares = loadings**2 * values
    rest = np.maximum(1 - shares @ copies, 0.0)
    factors = _factors(values, kind)
    starts = np.flatnonzero(np.diff(clusters, prepend=-1))
    if not len(starts):
        return SandwichMoments(rest, rest, np.full(len(contrasts), diffuse))
    own = np.add.reduceat(shares * (1 - values) * factors**2, starts, axis=1)
    mean = own @ copies[starts] + rest
    second = own**2 @ copies[starts] + rest**2 / diffuse
    second += [_between_clusters(leverages, starts, each * values * factors) for each in loadings]
    is_unsupported = shares @ (values > 1 - EXACT_FIT) > UNSUPPORTED_SHARE
    plain = shares @ (copies * (1 - values)) + rest
    return SandwichMoments(plain, mean, np.where(is_unsupported, np.nan, mean**2 / second))


def adjusted_totals(leverages: Leverages, totals: Array, kind: str) -> Array:
    """The total scores of the clusters that have leverages, in order, as CR3 or CR2 enlarges them."""
    clusters, values, vectors, _, _, root, coroot = leverages
    _, starts, owners = np.unique(clusters, return_index=True, return_inverse=True)
    # Any variance parameters follow the coefficients, and keep their scores.
    size = len(root)
    along = np.einsum("rf,rf->r", vectors, (totals[:, :size] @ root)[owners])
    gains = np.where(values > 1 - EXACT_FIT, 0.0, _factors(values, kind) - 1)
    adjusted = totals.copy()
    adjusted[:, :size] += np.add.reduceat(vectors * (along * gains)[:, None], starts) @ coroot.T
    return adjusted


def cluster_information(fit: FitState, key: str | None) -> ClusterInformation:
    """The fit's information by the grouping `key`, or by row."""
    likelihood, profiled = fit.latent.information_columns(fit)
    precisions = fit.penalty.precisions(likelihood.subspace) / fit.rows.count
    return ClusterInformation(likelihood, fit.free, profiled, key, precisions)


def leverages_of(fit: FitState, key: str | None, of_all: bool = False) -> Leverages:
    """The leverages of the fit's clusters or rows, as `ClusterInformation.leverages` chooses them."""
    leverages = cluster_information(fit, key).leverages(fit.rows, of_all)
    if key is None:
        return leverages
    by_size = np.argsort(-leverages.values)
    dominant = dict.fromkeys(leverages.clusters[by_size[leverages.values[by_size] > DOMINANT]].tolist())
    for cluster in list(dominant)[:MOST_DOMINANT]:
        if (left := fit.latent.information_without(key, cluster)) is not None:
            leverages = leverages.with_information(cluster, leverages.coroot @ leverages.coroot.T - left)
    return leverages


def _factors(values: Array, kind: str) -> Array:
    """What multiplies a score along a direction of each leverage. One that a cluster fits exactly has no score."""
    return np.where(values > 1 - EXACT_FIT, 0.0, np.maximum(1 - values, EXACT_FIT) ** -POWERS[kind])


def _between_clusters(leverages: Leverages, starts: Array, weights: Array) -> float:
    """The sum over pairs of distinct clusters of their squared covariance in CR3, for one contrast."""
    copies = leverages.copies[starts]
    norms = np.add.reduceat(weights**2, starts)
    heaviest = np.argsort(-norms * copies)[:MOST_DEPENDENT]
    stops = np.append(starts[1:], len(weights))
    moves = np.array([weights[starts[g] : stops[g]] @ leverages.vectors[starts[g] : stops[g]] for g in heaviest])
    counts = copies[heaviest]
    return float(counts @ (moves @ moves.T) ** 2 @ counts - counts @ norms[heaviest] ** 2)
