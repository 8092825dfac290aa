"""Goodness of fit of the observed and fitted totals in bins of rows. It tests the mean, and not the variance."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from countfit.checking import simulation
from countfit.checking.bin_totals import (
    BinTotals,
    bin_totals,
    can_vary,
    chi_square_weights,
    deviance_and_pearson,
    slopes_and_overlaps,
    total_variances,
    totals_table,
)
from countfit.checking.bins import Bins
from countfit.checking.clustered_totals import flipped_gaps
from countfit.checking.clusters import Clustering, clusterings, effective_number
from countfit.checking.gof import gof_check, least_p
from countfit.checking.reference import DRAWS, MODEST, Reference, few_draws, is_centred
from countfit.checking.tolerances import AT_LIMIT
from countfit.checking.verdict import ALPHA, Check, label_phrase
from countfit.errors import OptionError
from countfit.families import Family
from countfit.inference.calibration import single_rows
from countfit.model.fitted import FittedModel
from countfit.numerics.tails import NO_TEST, Tails, chi_square
from countfit.numerics.types import Array

NAMES = ("deviance", "pearson")
# If X2 has a mean below this, the model fits the totals exactly whatever the data, and there is no test.
LEAST_MEAN = 1e-6
# Refits with latent effects are slow. Beyond this many rows, totals that aren't sparse take only a few.
MOST_RANKED_ROWS = 1_000
# Without latent effects, sparse totals are simulated up to this many rows.
MOST_SIMULATED_ROWS = 100_000
# Fewer clusters have too few patterns of signs for a p-value below 5%.
LEAST_CLUSTERS = 6


def collapsed_fit(estimate: FittedModel, bins: Bins, reference: Reference) -> Check:
    """The test of the observed against the fitted totals in these bins, with their table and a verdict."""
    family = estimate.family
    cells = bin_totals(estimate, bins)
    used = cells.rows[0] > 0
    statistics = dict(zip(NAMES, deviance_and_pearson(family, cells).tolist(), strict=True))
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
    table = totals_table(estimate, bins.labels, cells)
    verdict = collapsed_verdict(tails, table)
    if reference.method != "chi2" and least_p(tails)[0] > ALPHA and _has_few_clusters(estimate):
        verdict += " Among so few clusters, or so few large ones, it can't show a fault, so look at the table."
    return gof_check(statistics, shown_df, tails, verdict, table)


def clustered_tails(estimate: FittedModel, bins: Bins, reference: Reference) -> dict[str, Tails]:
    """The tail probabilities of the totals in these bins, for a fit that has `clusterings`."""
    return _by_cluster(estimate, bins, bin_totals(estimate, bins), reference)[0]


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


def _calibrated(
    estimate: FittedModel, bins: Bins, cells: BinTotals, statistics: dict[str, float], df: int, reference: Reference
) -> tuple[dict[str, Tails], float]:
    """The tail probabilities of the statistics by the reference that suits them, and the df to show.

    Chi-square on `df` is right only if the bins hold all that the coefficients were estimated from.
    """
    has_distribution = not estimate.has_scale
    if clusterings(estimate) and not simulation.is_biased(estimate):
        return _by_cluster(estimate, bins, cells, reference)
    if estimate.has_latent_effects:
        if not has_distribution:
            raise OptionError("Beside absorbed effects and a scale, the totals have no known reference.")
        is_ranked = estimate.nobs <= (MODEST if _is_sparse(estimate.family, cells) else MOST_RANKED_ROWS)
        is_ranked = is_ranked or reference.method == "simulation" or reference.draws is not None
        return _simulated(estimate, bins, statistics, reference, is_ranked)
    weights = chi_square_weights(estimate, bins, cells)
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
    slopes = slopes_and_overlaps(estimate, bins)[0]
    variances = total_variances(estimate.family, cells).ravel()
    live = can_vary(estimate.family, variances)
    drawn = flipped_gaps(estimate, bins, slopes, reference)[:, live] ** 2 @ (1 / variances[live])
    mean = float(drawn.mean() / estimate.scale)
    pearson = float(deviance_and_pearson(estimate.family, cells)[1])
    tails = simulation.by_rank(pearson, drawn) if mean >= LEAST_MEAN else NO_TEST
    return {"deviance": NO_TEST, "pearson": tails}, mean


def _has_few_clusters(estimate: FittedModel) -> bool:
    """Whether the clusters are worth too few to give the test any power. The largest ones decide the signs' sum."""

    def sizes(clustering: Clustering) -> Array:
        return estimate.rows.fold(
            lambda block: np.bincount(clustering.codes(block), block.outcome.copies, clustering.size)
        )

    return 0 < round(sum(effective_number(sizes(each)) for each in clusterings(estimate))) < LEAST_CLUSTERS


def _is_sparse(family: Family, cells: BinTotals) -> bool:
    """Whether the bins are too sparse for chi-square, by Cochran's rule on the events that each total is worth."""
    live = cells.variance > AT_LIMIT
    worth = cells.variance[live] if family.is_mean_only else cells.fitted[live] ** 2 / cells.variance[live]
    return not family.is_continuous and bool((worth < 1).any() or (worth < 5).mean() > 0.2)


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
        return deviance_and_pearson(estimate.family, bin_totals(refit, replace(bins, rows=refit.rows)))

    if (comparable := simulation.as_refitted(estimate)) is not estimate:
        statistics = dict(zip(NAMES, deviance_and_pearson(estimate.family, bin_totals(comparable, bins)), strict=True))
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
