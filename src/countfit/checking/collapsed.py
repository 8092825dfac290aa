"""Goodness of fit of the observed and fitted totals in bins of rows. It tests the mean, and not the variance."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit.checking import simulation
from countfit.checking.bins import Bins
from countfit.checking.clustered_totals import flipped_gaps
from countfit.checking.clusters import clusterings
from countfit.checking.gof import gof_check, least_p
from countfit.checking.reference import DRAWS, MODEST, Reference, few_draws, is_centred
from countfit.checking.tolerances import AT_LIMIT, TINY
from countfit.checking.verdict import ALPHA, Check, label_phrase
from countfit.design.rows import Block
from countfit.errors import OptionError
from countfit.families import Eta, Family
from countfit.families.outcome import product
from countfit.families.totals import as_totals
from countfit.inference.calibration import single_rows
from countfit.model import Likelihood
from countfit.model.fitted import FittedModel
from countfit.numerics import jets
from countfit.numerics.special import half_deviance
from countfit.numerics.tails import NO_TEST, Tails, chi_square
from countfit.numerics.types import Array

NAMES = ("deviance", "pearson")
# If X2 has a mean below this, the model fits the totals exactly whatever the data, and there is no test.
LEAST_MEAN = 1e-6
# A total with a standard deviation below this is at a limit, and has a residual of zero.
LEAST_DEVIATION = 1e-8
# Refits with latent effects are slow. Beyond this many rows, totals that aren't sparse take only a few.
MOST_RANKED_ROWS = 1_000
# Without latent effects, sparse totals are simulated up to this many rows.
MOST_SIMULATED_ROWS = 100_000


class BinTotals(NamedTuple):
    """The sums by bin, each of shape (levels, bins).

    Only a multinomial has several levels. `size` is the trials, or the weights.
    """

    rows: Array
    size: Array
    observed: Array
    fitted: Array
    variance: Array


def collapsed_fit(estimate: FittedModel, bins: Bins, reference: Reference) -> Check:
    """The test of the observed against the fitted totals in these bins, with their table and a verdict."""
    family = estimate.family
    cells = _bin_totals(estimate, bins)
    used = cells.rows[0] > 0
    statistics = dict(zip(NAMES, _statistics(family, cells).tolist(), strict=True))
    coefficients = round(estimate.nobs - estimate.df_resid)
    df = int(used.sum()) * max(len(family.categories) - 1, 1) - coefficients
    if reference.method == "chi2":
        if df < 1:
            raise OptionError(
                f"Chi-square needs more bins ({used.sum()}) than coefficients ({coefficients}). "
                "Use more bins, or leave out method=."
            )
        tails = {
            name: chi_square(value / estimate.scale, df, estimate.requested.df(estimate))
            for name, value in statistics.items()
        }
        shown_df: float = df
    else:
        tails, shown_df = _calibrated(estimate, bins, cells, statistics, df, reference)
    table = _table(estimate, bins.labels, cells)
    return gof_check(statistics, shown_df, tails, collapsed_verdict(tails, table), table)


def clustered_tails(estimate: FittedModel, bins: Bins, reference: Reference) -> dict[str, Tails]:
    """The tail probabilities of the totals in these bins, for a fit that has `clusterings`."""
    return _by_cluster(estimate, bins, _bin_totals(estimate, bins), reference)[0]


def collapsed_verdict(tails: dict[str, Tails], table: pd.DataFrame) -> str:
    """The verdict on a table of totals in words, which names the worst bin if the test rejects."""
    p, words = least_p(tails)
    by = "fitted mean" if table.index.names[0] == "fitted" else label_phrase(table.index.names[0])
    if np.isnan(p):
        return f"No test: the model fits the totals by {by} exactly, or the bins are single rows. Use other bins."
    if p <= ALPHA:
        worst = table.iloc[int(np.argmax(np.abs(table["residual"].to_numpy())))]
        return (
            f"The model's totals by {by} miss the observed ones ({words}), most in {label_phrase(worst.name)}: "
            "the mean has the wrong form, or the rows are overdispersed."
        )
    return f"The model's totals by {by} agree with the observed ones ({words}). This doesn't test the variance."


def _bin_totals(estimate: FittedModel, bins: Bins) -> BinTotals:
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


def _variances(family: Family, cells: BinTotals) -> Array:
    """The variance of each total. A binomial's bin is taken to have one probability, as in the Hosmer-Lemeshow test."""
    if family.support != "trials":
        return cells.variance
    return cells.fitted * (1 - cells.fitted / np.maximum(cells.size, TINY))


def _can_vary(family: Family, variances: Array) -> Array:
    """Which totals aren't at a limit. Under a free scale a variance has units, and may be of any size."""
    return variances > (0.0 if family.free_scale else AT_LIMIT)


def _statistics(family: Family, cells: BinTotals) -> Array:
    """The deviance and X2 of the totals."""
    variances = _variances(family, cells)
    live = _can_vary(family, variances)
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


def _calibrated(
    estimate: FittedModel, bins: Bins, cells: BinTotals, statistics: dict[str, float], df: int, reference: Reference
) -> tuple[dict[str, Tails], float]:
    """The tail probabilities of the statistics by the reference that suits them, and the df to show.

    Chi-square on `df` is right only if the bins hold all that the coefficients were estimated from.
    """
    has_distribution = not estimate.has_scale
    if clusterings(estimate) and not (estimate.family.categories or simulation.is_biased(estimate)):
        return _by_cluster(estimate, bins, cells, reference)
    if estimate.has_latent_effects:
        if not has_distribution:
            raise OptionError("Beside absorbed effects and a scale, the totals have no known reference.")
        is_ranked = estimate.nobs <= (MODEST if _is_sparse(estimate.family, cells) else MOST_RANKED_ROWS)
        is_ranked = is_ranked or reference.method == "simulation" or reference.draws is not None
        return _simulated(estimate, bins, statistics, reference, is_ranked)
    weights = _eigenvalues(estimate, bins, cells)
    if weights.sum() < LEAST_MEAN:
        return dict.fromkeys(NAMES, NO_TEST), 0.0
    is_sparse = (
        reference.method == "auto" and _is_sparse(estimate.family, cells) and estimate.nobs <= MOST_SIMULATED_ROWS
    )
    if reference.method == "simulation" and not has_distribution:
        raise OptionError("A fit with a scale has no distribution to simulate. Leave out method=.")
    if reference.method == "simulation" or (is_sparse and has_distribution and simulation.can_simulate(estimate)):
        return _simulated(estimate, bins, statistics, reference)
    scaled = {name: value / estimate.scale for name, value in statistics.items()}
    if reference.method == "auto" and df > 0 and is_centred(weights.sum() - df, df):
        return {name: chi_square(value, df, estimate.requested.df(estimate)) for name, value in scaled.items()}, df
    # Satterthwaite's multiple of a chi-square, with the mean and variance of the weighted sum.
    unit = float(weights @ weights / weights.sum())
    tails = {
        name: chi_square(value / unit, weights.sum() / unit, estimate.requested.df(estimate))
        for name, value in scaled.items()
    }
    return {name: each._replace(method="moments") for name, each in tails.items()}, float(weights.sum())


def _by_cluster(
    estimate: FittedModel, bins: Bins, cells: BinTotals, reference: Reference
) -> tuple[dict[str, Tails], float]:
    """The tail probability of X2 among clusters, and the mean of its draws over the scale, which stands for the df."""
    slopes = _slopes_and_overlaps(estimate, bins)[0]
    variances = _variances(estimate.family, cells)[0]
    live = _can_vary(estimate.family, variances)
    drawn = flipped_gaps(estimate, bins, slopes, reference)[:, live] ** 2 @ (1 / variances[live])
    mean = float(drawn.mean() / estimate.scale)
    pearson = float(_statistics(estimate.family, cells)[1])
    tails = simulation.by_rank(pearson, drawn) if mean >= LEAST_MEAN else NO_TEST
    return {"deviance": NO_TEST, "pearson": tails}, mean


def _is_sparse(family: Family, cells: BinTotals) -> bool:
    """Whether the bins are too sparse for chi-square, by Cochran's rule on the events that each total is worth."""
    live = cells.variance > AT_LIMIT
    worth = cells.variance[live] if family.is_mean_only else cells.fitted[live] ** 2 / cells.variance[live]
    return not family.is_continuous and bool((worth < 1).any() or (worth < 5).mean() > 0.2)


def _eigenvalues(estimate: FittedModel, bins: Bins, cells: BinTotals) -> Array:
    """The eigenvalues of the covariance of the standardized gaps between the observed and the fitted totals.

    X2 is a sum of chi-squares on 1 df with these weights.
    """
    family = estimate.family
    count = len(bins.labels)
    slopes, overlaps = _slopes_and_overlaps(estimate, bins)
    inverse = estimate.bread if len(family.parts) > 1 else estimate.leverage.inverse
    covariance = np.diag(cells.variance.ravel()) - slopes @ inverse @ slopes.T
    if family.categories:
        for j in range(count):
            covariance[j::count, j::count] -= overlaps[j]
    variances = _variances(family, cells).ravel()
    live = _can_vary(family, variances)
    deviations = np.sqrt(variances[live])
    return np.maximum(np.linalg.eigvalsh(covariance[live][:, live] / deviations / deviations[:, None]), 0.0)


def _slopes_and_overlaps(estimate: FittedModel, bins: Bins) -> tuple[Array, Array]:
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


def _simulated(
    estimate: FittedModel, bins: Bins, statistics: dict[str, float], reference: Reference, is_ranked: bool = True
) -> tuple[dict[str, Tails], float]:
    """The tail probabilities by the parametric bootstrap, and the mean of the simulated X2, which stands for the df.

    Unless a statistic `is_ranked` among many draws, a few give the mean and spread of its fourth root, which is nearly
    normal (Hawkins and Wixley 1986).
    """
    # Latent effects follow the responses, so bins by fitted means must be made again from each draw's.
    if not estimate.has_latent_effects:
        codes = estimate.collect(bins.codes, single_rows(estimate))
        bins = replace(bins, codes=lambda block, _: codes[block.start : block.start + len(block)])

    def of_refit(refit: FittedModel) -> Array:
        return _statistics(estimate.family, _bin_totals(refit, replace(bins, rows=refit.rows)))

    if (comparable := simulation.as_refitted(estimate)) is not estimate:
        statistics = dict(zip(NAMES, _statistics(estimate.family, _bin_totals(comparable, bins)), strict=True))
    is_settled = partial(reference.is_settled, np.array([statistics[name] for name in NAMES]))
    if is_ranked:
        simulated = simulation.replicates(estimate, of_refit, reference.draws or DRAWS, reference.seed, is_settled)
    else:
        simulated = simulation.replicates(estimate, of_refit, few_draws(estimate), reference.seed)
    if (mean := float(simulated[:, 1].mean())) < LEAST_MEAN:
        return dict.fromkeys(NAMES, NO_TEST), 0.0
    pairs = zip(NAMES, simulated.T, strict=True)
    if is_ranked:
        return {name: simulation.by_rank(statistics[name], drawn) for name, drawn in pairs}, mean
    return {name: simulation.by_spread(statistics[name] ** 0.25, drawn**0.25) for name, drawn in pairs}, mean


def _table(estimate: FittedModel, labels: pd.Index, cells: BinTotals) -> pd.DataFrame:
    """The table of the bins that have rows, with their observed and fitted totals and Pearson residuals."""
    family = estimate.family
    deviations = np.sqrt(estimate.scale * _variances(family, cells))
    gap = cells.observed - cells.fitted
    varies = deviations > (0.0 if family.free_scale else LEAST_DEVIATION)
    residual = np.divide(gap, deviations, out=np.zeros_like(gap), where=varies)
    index = pd.MultiIndex.from_product([labels, family.categories], names=[labels.name, "level"])
    columns = {"rows": cells.rows, "observed": cells.observed, "fitted": cells.fitted, "residual": residual}
    table = pd.DataFrame(
        {name: each.T.ravel() for name, each in columns.items()}, index if family.categories else labels
    )
    return table[table["rows"] > 0].astype({"rows": np.int64})
