"""Goodness of fit of the model refitted to collapsed data: a row for each bin, at the bin's means.

Under a curved link, the mean at a bin's average isn't the average of its rows' means. So the collapsed model is wrong
even where the model of the rows is right, and its statistics grow with the counts. The default p-values are those of
a second collapsed fit, whose offset takes that error out.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from countfit.checking.bins import Bins
from countfit.checking.clusters import clusterings
from countfit.checking.collapsed import clustered_tails, collapsed_verdict
from countfit.checking.collapsed_data import CollapsedData
from countfit.checking.gof import gof_check, gof_statistics, gof_tails
from countfit.checking.reference import Reference
from countfit.checking.tolerances import AT_LIMIT
from countfit.checking.verdict import Check
from countfit.design.rows import Block
from countfit.errors import OptionError
from countfit.families import Eta
from countfit.families.outcome import product
from countfit.families.residuals import pearson_residuals
from countfit.families.totals import as_totals
from countfit.model.fitted import FittedModel
from countfit.model.predict import mean_of
from countfit.notes import Note
from countfit.numerals import size_phrase
from countfit.numerics.tails import NO_TEST, Tails, chi_square
from countfit.numerics.types import Array

# A verdict mentions the error of collapsing where it moves X2 by this share of its standard deviation.
NOTICEABLE_SHIFT = 0.5


def refitted_gof(estimate: FittedModel, bins: Bins, reference: Reference) -> tuple[Check, FittedModel]:
    """The goodness-of-fit test on the collapsed data, and the model fitted to them."""
    if not estimate.family.is_mean_only or estimate.has_latent_effects:
        raise OptionError(
            "refit=True needs totals that stay in the family: a Poisson or binomial fit without random "
            "or absorbed effects or correlation=. Leave it out, to sum the fit's own values."
        )
    collapsed = CollapsedData.of(estimate, bins)
    refit = collapsed.fit()
    adjusted, factor = _without_collapsing_error(collapsed)
    statistics = gof_statistics(refit)
    adjusted_statistics = {name: factor * (value or 0.0) for name, value in gof_statistics(adjusted).items()}
    table = _table(collapsed, refit)
    is_textbook = reference.method == "chi2"
    if is_textbook:
        tails = gof_tails(refit, reference)
        verdict = collapsed_verdict(tails, table)
    elif clusterings(estimate):
        tails = clustered_tails(estimate, collapsed.bins, reference)
        verdict = collapsed_verdict(tails, _table(collapsed, adjusted))
    else:
        tails = gof_tails(adjusted, reference, factor)
        if estimate.scale_is_estimated:
            by_f = _lack_of_fit_f(estimate, adjusted_statistics, adjusted.df_resid)
            tails = {name: by_f[name] if each.method == "chi2" else each for name, each in tails.items()}
        verdict = collapsed_verdict(tails, _table(collapsed, adjusted))
    shift = ((refit.pearson_chi2 or 0.0) - adjusted_statistics["pearson"]) / refit.scale
    if not np.isnan(tails["pearson"].upper) and abs(shift) > NOTICEABLE_SHIFT * np.sqrt(2 * refit.df_resid):
        cause = (
            f"Collapsing the rows by itself moves X2 from {size_phrase(adjusted_statistics['pearson'])} to "
            f"{size_phrase(refit.pearson_chi2 or 0.0)}."
        )
        remedy = "Leave out method= for p-values that allow" if is_textbook else "The p-values allow"
        verdict = f"{verdict} {cause} {remedy} for that."
        note = Note("collapsed", f"{cause} So judge the fit and the dispersion by the model of the rows.")
        refit = replace(refit, notes=(*refit.notes, note))
    check = gof_check(statistics, refit.df_resid, tails, verdict, table)
    if not is_textbook:
        check["adjusted"] = list(adjusted_statistics.values())
    return check, refit


@np.errstate(all="ignore")
def _without_collapsing_error(collapsed: CollapsedData) -> tuple[FittedModel, float]:
    """The collapsed fit with the rows' own fitted totals as its offset, and the factor that its statistics need.

    Trials whose probabilities differ vary less than binomial ones, which the factor makes up for.
    """
    estimate = collapsed.estimate
    family = collapsed.estimate.family

    def mean_and_variance(block: Block, eta: Eta) -> Array:
        obs = as_totals(family, block.outcome)
        size = product(np.ones(len(block)), obs.trials)
        return np.array([size * family.mean(obs, eta)[()], size * family.variance(obs, eta)])

    fitted, variance = map(collapsed.total, estimate.collect(mean_and_variance, collapsed.rows))
    rates = fitted / collapsed.sizes
    # A cell whose rows are all at a limit gets the link's stand-in for infinity.
    lowest, highest = family.link.far
    adjusted = collapsed.fit_with_offset(np.nan_to_num(family.link(rates), neginf=lowest, posinf=highest))
    varies = variance > AT_LIMIT
    if family.support != "trials" or not varies.any():
        return adjusted, 1.0
    return adjusted, float(1 / np.mean(variance[varies] / (fitted * (1 - rates))[varies]))


def _lack_of_fit_f(estimate: FittedModel, statistics: dict[str, float], df: float) -> dict[str, Tails]:
    """The lack-of-fit F tests, against the scale within the cells. The fit's own scale includes what is tested."""
    within = (estimate.pearson_chi2 or 0.0) - statistics["pearson"]
    within_df = estimate.df_resid - df
    if within <= 0 or within_df <= 0:
        return dict.fromkeys(statistics, NO_TEST)
    return {name: chi_square(value * within_df / within, df, within_df) for name, value in statistics.items()}


def _table(collapsed: CollapsedData, refit: FittedModel) -> pd.DataFrame:
    """The table of the cells, with their means, their observed and fitted totals, and Pearson residuals."""
    fitted = refit.collect(lambda block, eta: product(mean_of(refit, block.outcome, eta), block.outcome.trials))
    residuals = refit.collect(lambda block, eta: pearson_residuals(refit.family, block.outcome, eta))
    table = pd.DataFrame({"rows": collapsed.total(None).astype(np.int64)}, collapsed.means.index)
    for name in collapsed.averaged:
        table[f"mean {name}"] = collapsed.means[name].to_numpy()
    return table.assign(observed=collapsed.events, fitted=fitted, residual=residuals / np.sqrt(refit.scale))
