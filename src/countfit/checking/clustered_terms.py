"""How much more the sums that the checks test vary where the rows of a cluster are correlated."""

from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.checking.clusters import Clustering, clusterings, effective_number
from countfit.checking.moments import score_regression
from countfit.checking.terms import row_terms
from countfit.checking.tolerances import TINY
from countfit.design.rows import Block
from countfit.families import Eta
from countfit.families.outcome import product
from countfit.families.totals import as_totals
from countfit.model import Likelihood
from countfit.model.fitted import FittedModel
from countfit.model.remembered import remembered
from countfit.numerics import jets, linear
from countfit.numerics.types import Array

# The cap on z, which is infinite for a statistic without variance.
LARGEST_Z = 1e6


class DesignEffect(NamedTuple):
    """The variance that correlation within clusters adds to a statistic, as a multiple, `excess`, of its own.

    `clusters` is their effective number (Kish), which is smaller where their sizes differ.
    """

    excess: float = 0.0
    clusters: float = np.inf

    def at(self, z: float) -> float:
        """The factor on the variance, in a test of a statistic that independent rows would put z deviations off.

        A cluster's shared part enters the statistic as a square, so the clusters add a multiple of a chi-square on
        their number. Where that is small by chance, so is the spread that they show. For a statistic below its mean,
        the multiple is therefore raised by as much as would make up the shortfall.
        """
        shortfall = min(-z, LARGEST_Z) if z < 0 else 0.0
        return float(1 + (np.sqrt(self.excess) + np.sqrt(2 / self.clusters) * shortfall) ** 2)


@remembered
def design_effects(estimate: FittedModel, seed: int | None) -> list[DesignEffect]:
    """For the deviance, X2 and the zeros, how far the variance among the clusters exceeds that among the rows.

    A row's term counts less its regression on its score, which the estimates take up, and on functions of its mean.
    Several clusterings add their excesses.
    """
    excesses = np.zeros(3)
    fewest = np.inf
    for clustering in clusterings(estimate):
        slopes = score_regression(estimate, seed)[1]
        of_rows, totals = estimate.fold(partial(_sums, estimate.likelihood, slopes, clustering))
        left = np.hstack([np.eye(3), -of_rows[:3, 3:] @ linear.generalized_inverse(of_rows[3:, 3:])])
        among_rows = np.maximum(np.einsum("sa,ab,sb->s", left, of_rows, left), TINY)
        among_clusters = ((left @ totals) ** 2).sum(axis=1) * clustering.size / max(clustering.size - 1, 1)
        excesses += np.maximum(np.nan_to_num(among_clusters / among_rows) - 1, 0.0)
        fewest = min(fewest, effective_number(totals[-1]))
    return [DesignEffect(float(excess), fewest) for excess in excesses]


def _sums(likelihood: Likelihood, slopes: Array, clustering: Clustering, block: Block, eta: Eta) -> tuple[Array, Array]:
    """The products and the clusters' totals of the three terms, then of their regressors, the last a constant."""
    family = likelihood.family
    subspace = likelihood.subspace
    obs = as_totals(family, block.outcome)
    terms = row_terms(family, obs, eta)
    scores = {k: product(score, obs.trials) for k, score in jets.slopes(family.derivatives(obs, eta, 1)).items()}
    placed = zip(subspace.extend(block), subspace.to_slots(slopes, from_origin=False), strict=True)
    for k, (matrix, coefficients) in enumerate(placed):
        if k in scores:
            terms[:3] -= matrix.times(coefficients) * scores[k]
    zero_chance = terms[3]
    regressors = [zero_chance**2]
    if subspace.design.spec.absorbed:
        # These stand for the scores of the effects, which the slopes leave out.
        regressors += [scores[0], scores[0] * zero_chance, scores[0] * terms[4]]
    columns = product(np.nan_to_num(np.vstack([terms, *regressors, np.ones(len(block))])), obs.weight)
    counted = product(columns, obs.freq)
    codes = clustering.codes(block)
    return counted @ columns.T, np.array([np.bincount(codes, each, clustering.size) for each in counted])
