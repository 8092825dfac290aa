"""The reference for the totals in bins of clustered rows, which gives the parts of whole clusters random signs."""

import numpy as np

from countfit.arguments import generator
from countfit.checking.added_columns import WorkingRegression
from countfit.checking.bins import Bins
from countfit.checking.clusters import Clustering, clusterings
from countfit.checking.reference import DRAWS, Reference
from countfit.data.columns import is_nested
from countfit.design.rows import Block
from countfit.errors import OptionError
from countfit.families import Eta
from countfit.families.outcome import product
from countfit.families.totals import as_totals
from countfit.model.fitted import FittedModel
from countfit.numerics.types import Array

# The most clusters times bins, each of which takes one number.
MOST_CELLS = 20_000_000
# The estimates are taken to leave at least this share of the clusters' parts.
LEAST_SHARE_LEFT = 0.5


def flipped_gaps(estimate: FittedModel, bins: Bins, slopes: Array, reference: Reference) -> Array:
    """(draws, bins): how far the observed totals might lie from the fitted (Lin, Wei and Ying 2002).

    `slopes` are those of the fitted totals in the coefficients. Several clusterings add their draws. That counts the
    rows' own variance in each, and so errs towards no verdict.
    """
    parts = np.vstack([_parts(estimate, bins, slopes, clustering) for clustering in clusterings(estimate)])
    rng = generator(reference.seed)
    return np.array([(2.0 * rng.integers(2, size=len(parts)) - 1) @ parts for _ in range(reference.draws or DRAWS)])


def _parts(estimate: FittedModel, bins: Bins, slopes: Array, clustering: Clustering) -> Array:
    """(clusters, bins): a cluster's own gaps, less what its score moves the fitted totals."""
    count = len(bins.labels)
    if clustering.size * len(slopes) > MOST_CELLS:
        raise OptionError(f"{count:,} bins are too many to test among {clustering.size:,} clusters. Use fewer bins.")
    if estimate.design.spec.absorbed:
        parts = _beside_effects(estimate, bins, clustering)
    else:
        parts = _own_gaps(estimate, bins, clustering) - clustering.scores(estimate) @ estimate.bread @ slopes.T
    # The estimates shrink the parts, by more than their share where clusters are few.
    return parts / max(1 - len(estimate.free) / clustering.size, LEAST_SHARE_LEFT)


def _own_gaps(estimate: FittedModel, bins: Bins, clustering: Clustering) -> Array:
    """(clusters, bins): the observed totals less the fitted. A multinomial has the bins of each level in turn."""
    family = estimate.family
    bin_codes = bins.codes
    count = len(bins.labels)

    def of_block(block: Block, eta: Eta) -> Array:
        obs = as_totals(family, block.outcome)
        gaps = product(family.observed(obs) - family.mean(obs, eta)[()], obs.multiplier)
        return np.vstack([clustering.codes(block) * count + bin_codes(block, eta), gaps])

    cells, *by_level = estimate.collect(of_block, bins.rows)
    totals = (np.bincount(cells.astype(np.intp), gaps, clustering.size * count) for gaps in by_level)
    return np.hstack([each.reshape(clustering.size, count) for each in totals])


def _beside_effects(estimate: FittedModel, bins: Bins, clustering: Clustering) -> Array:
    """The `_parts` of a fit whose absorbed effects move the fitted totals too.

    A bin's gap is a weighted sum of Pearson residuals, and only those weights count that the model doesn't span.
    """
    family = estimate.family
    rows = estimate.rows.in_memory("A check")
    regression = WorkingRegression.of(estimate, rows)

    def deviations_of(block: Block, eta: Eta) -> Array:
        obs = as_totals(family, block.outcome)
        return np.broadcast_to(np.sqrt(product(family.variance(obs, eta), obs.multiplier)), len(block))

    deviations = estimate.collect(deviations_of)
    bin_codes = estimate.collect(bins.codes, bins.rows)
    clusters = rows.collect(clustering.codes)
    parts = np.zeros((clustering.size, len(bins.labels)))
    for code in np.unique(bin_codes):
        weights = regression.beside_model(np.where(bin_codes == code, deviations, 0.0)[None])[0]
        parts[:, code] = np.bincount(clusters, weights * regression.residuals, clustering.size)
    # A level that spans clusters takes a degree of freedom from their parts. One within a cluster takes none.
    levels = (rows.group_codes()[node.key] for node in estimate.design.spec.absorbed)
    spanning = sum(int(codes.max()) + 1 for codes in levels if not is_nested(codes, clusters))
    return np.asarray(parts / np.sqrt(max(1 - spanning / estimate.nobs, LEAST_SHARE_LEFT)))
