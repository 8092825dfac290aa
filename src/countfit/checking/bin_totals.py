"""The observed and fitted totals in bins of rows, their statistics, and how the estimates move them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit.checking.bins import Bins
from countfit.checking.tolerances import AT_LIMIT, TINY
from countfit.design.rows import Block
from countfit.families import Eta, Family
from countfit.families.outcome import product
from countfit.families.totals import as_totals
from countfit.model import Likelihood
from countfit.model.fitted import FittedModel
from countfit.numerics import jets
from countfit.numerics.special import half_deviance
from countfit.numerics.types import Array

# A total with a standard deviation below this is at a limit, and has a residual of zero.
LEAST_DEVIATION = 1e-8


class BinTotals(NamedTuple):
    """The sums by bin, each of shape (levels, bins).

    Only a multinomial has several levels. `size` is the trials, or the weights.
    """

    rows: Array
    size: Array
    observed: Array
    fitted: Array
    variance: Array


def bin_totals(estimate: FittedModel, bins: Bins) -> BinTotals:
    """The sums in each bin, from one pass over the rows."""
    family = estimate.family
    codes = bins.codes
    count = len(bins.labels)

    def of_block(block: Block, eta: Eta) -> Array:
        obs = as_totals(family, block.outcome)
        own = codes(block, eta)
        ones = np.ones((max(len(family.categories), 1), len(block)))
        size = product(ones, obs.multiplier)
        # A weight that only multiplies a count's term enters its variance twice.
        variance = product(size * family.variance(obs, eta), None if family.is_continuous else obs.weight)
        each = [product(ones, obs.freq), size, size * family.observed(obs), size * family.mean(obs, eta)[()], variance]
        return np.array([[np.bincount(own, level, count) for level in values] for values in each])

    return BinTotals(*estimate.fold(of_block, rows=bins.rows))


def total_variances(family: Family, cells: BinTotals) -> Array:
    """The variance of each total. A binomial's bin is taken to have one probability, as in the Hosmer-Lemeshow test."""
    if family.support != "trials":
        return cells.variance
    return cells.fitted * (1 - cells.fitted / np.maximum(cells.size, TINY))


def can_vary(family: Family, variances: Array) -> Array:
    """Which totals aren't at a limit. Under a free scale a variance has units, and may be of any size."""
    return variances > (0.0 if family.free_scale else AT_LIMIT)


def deviance_and_pearson(family: Family, cells: BinTotals) -> Array:
    """The deviance and X2 of the totals."""
    variances = total_variances(family, cells)
    live = can_vary(family, variances)
    observed, fitted, size, variances = (each[live] for each in (cells.observed, cells.fitted, cells.size, variances))
    gap = observed - fitted
    pearson = deviance = gap * gap / variances
    with np.errstate(all="ignore"):
        if family.support == "trials":
            failures = np.maximum(size - observed, 0.0)
            deviance = 2 * (half_deviance(observed, fitted, gap) + half_deviance(failures, size - fitted, -gap))
        elif not family.is_continuous:
            # The Poisson deviance of the totals, over the factor by which their variance is larger.
            deviance = 2 * half_deviance(observed, fitted, gap) * (fitted / variances)
    return np.array([deviance.sum(), pearson.sum()])


def chi_square_weights(estimate: FittedModel, bins: Bins, cells: BinTotals) -> Array:
    """The eigenvalues of the covariance of the standardized gaps between the observed and the fitted totals.

    X2 is a sum of chi-squares on 1 df with these weights.
    """
    family = estimate.family
    count = len(bins.labels)
    slopes, overlaps = slopes_and_overlaps(estimate, bins)
    inverse = estimate.bread if len(family.parts) > 1 else estimate.leverage.inverse
    covariance = np.diag(cells.variance.ravel()) - slopes @ inverse @ slopes.T
    if family.categories:
        for j in range(count):
            covariance[j::count, j::count] -= overlaps[j]
    variances = total_variances(family, cells).ravel()
    live = can_vary(family, variances)
    deviations = np.sqrt(variances[live])
    return np.maximum(np.linalg.eigvalsh(covariance[live][:, live] / deviations / deviations[:, None]), 0.0)


def slopes_and_overlaps(estimate: FittedModel, bins: Bins) -> tuple[Array, Array]:
    """The `_sensitivities` of all the rows, with the slopes in the free coefficients."""
    of_block = partial(_sensitivities, estimate.likelihood, bins.codes, len(bins.labels))
    slopes, overlaps = estimate.fold(of_block, rows=bins.rows)
    return np.array([estimate.likelihood.subspace.gather(slope) for slope in slopes]), overlaps


def _sensitivities(
    likelihood: Likelihood, binned: Callable[[Block, Eta], Array], count: int, block: Block, eta: Eta
) -> tuple[Array, Array]:
    """The derivatives of each fitted total in the coefficients; and, by bin, what two levels' totals share."""
    family = likelihood.family
    subspace = likelihood.subspace
    obs = as_totals(family, block.outcome)
    codes = binned(block, eta)
    matrices = subspace.extend(block)
    jet = family.mean(obs, eta)
    size = product(np.ones((max(len(family.categories), 1), len(block))), obs.multiplier)
    slopes = np.zeros((len(size), count, subspace.slot_spans[-1].stop))
    overlaps = np.zeros((count, len(size), len(size)))
    weighted = {k: size * slope for k, slope in jets.slopes(jet).items()}
    for code in np.unique(codes):
        rows = np.flatnonzero(codes == code)
        for k, values in weighted.items():
            own = matrices[k].take(rows)
            slopes[:, code, subspace.slot_spans[k]] = [own.transposed_times(level[rows]) for level in values]
        if family.categories:
            overlaps[code] = (size[:, rows] * jet[()][:, rows]) @ jet[()][:, rows].T
    return slopes.reshape(len(size) * count, -1), overlaps


def totals_table(estimate: FittedModel, labels: pd.Index, cells: BinTotals) -> pd.DataFrame:
    """The table of the bins that have rows, with their observed and fitted totals and Pearson residuals."""
    family = estimate.family
    deviations = np.sqrt(estimate.scale * total_variances(family, cells))
    gap = cells.observed - cells.fitted
    varies = deviations > (0.0 if family.free_scale else LEAST_DEVIATION)
    residual = np.divide(gap, deviations, out=np.zeros_like(gap), where=varies)
    index = pd.MultiIndex.from_product([labels, family.categories], names=[labels.name, "level"])
    columns = {"rows": cells.rows, "observed": cells.observed, "fitted": cells.fitted, "residual": residual}
    table = pd.DataFrame(
        {name: each.T.ravel() for name, each in columns.items()}, index if family.categories else labels
    )
    return table[table["rows"] > 0].astype({"rows": np.int64})
