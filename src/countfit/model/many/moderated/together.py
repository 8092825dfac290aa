"""The `moderated` correction in the families whose responses are fitted in batches."""

from dataclasses import replace

import numpy as np

from countfit.families import Family
from countfit.families.negbin import NegativeBinomial
from countfit.model.many.batch import can_batch
from countfit.model.many.moderated.absorbed import unabsorbed
from countfit.model.many.moderated.batch_fits import InfiniteEstimates, RawScales, SuccessiveFits
from countfit.model.many.moderated.dispersions import FEWEST_RESPONSES, Moderation, moderated_note
from countfit.model.many.moderated.empirical_bayes import shrink
from countfit.model.many.responses import Responses
from countfit.model.many.results import Result
from countfit.model.options import Options
from countfit.numerics.threads import ordered_map
from countfit.numerics.types import Array
from countfit.progress import tracked


@np.errstate(all="ignore")
def moderate(models: Responses) -> tuple[Moderation, dict[int, Result]] | None:
    """The shrunken dispersions, with the results that the batches settle; None if the correction doesn't apply."""
    options = models.options
    family = options.checked_family()
    of_counts = _estimates_alpha(options, family)
    has_scale = isinstance(options.scale_rule(family), str) and len(family.parts) == 1
    if not (options.correct and (of_counts or has_scale) and can_batch(replace(options, absorb=None), family)):
        return None
    count = len(models.keys)
    if count < FEWEST_RESPONSES:
        return None
    working = models
    if of_counts and options.family is not None:
        # The first fit is the Poisson's, in a form that refuses what the negative binomial refuses.
        working = replace(models, options=replace(options, family="negbin", link=family.link.name, theta=np.inf))
    if (plain := unabsorbed(working)) is None:
        return None
    stacked, shown = plain
    runs = [SuccessiveFits(batch) for batch in stacked.batches(working.options.checked_family(), any_size=True)]
    rule = "deviance" if options.scale == "deviance" else "pearson"
    raw = _raw_scales(runs, count, None, rule)
    if np.count_nonzero(raw.df > 0) < FEWEST_RESPONSES:
        return None
    scale, trend, prior_df = shrink(raw.scale, raw.df, raw.covariate)
    alpha = None
    # Amounts and weighted rows have no unit in which a Poisson's variance is the least, so they keep a scale.
    of_counts = of_counts and options.weights is None and not (raw.is_fractional > 0).any()
    if of_counts:
        trend_alpha = np.maximum(raw.alpha_at(trend), 0.0)
        raw = _raw_scales(runs, count, trend_alpha, rule)
        scale, _, prior_df = shrink(raw.scale, raw.df, raw.covariate)
        alpha = np.maximum(trend_alpha + (scale - 1) / raw.sensitivity, 0.0)
        scale = np.where(np.isnan(alpha), np.nan, 1.0)
    note = moderated_note("negative binomial dispersion" if of_counts else "scale", prior_df[raw.df > 0])
    moderation = Moderation(working, stacked, shown, alpha, scale, raw.df + prior_df, note)
    results: dict[int, Result] = {}
    limits = InfiniteEstimates(stacked)
    for found in tracked(ordered_map(lambda run: run.results(moderation, limits), runs), len(runs), "Fitting together"):
        results |= found
    return moderation, results


def _estimates_alpha(options: Options, family: Family) -> bool:
    """Whether the responses are counts whose overdispersion is left to the data."""
    if options.scale is not None or options.dispersion is not None:
        return False
    # In a negative binomial that was asked for, weights call for a sandwich instead.
    is_negbin = type(family) is NegativeBinomial and family.theta is None and options.weights is None
    return options.family is None or is_negbin


def _raw_scales(runs: list[SuccessiveFits], count: int, alpha: Array | None, rule: str) -> RawScales:
    """The raw scales of all `count` responses, fitted at these alphas. One that can't be fitted has NaN, on no df."""
    columns = np.full((len(RawScales._fields), count), np.nan)
    measured = ordered_map(lambda run: run.raw_scales(alpha, rule), runs)
    for numbers, raw in tracked(measured, len(runs), "Estimating dispersions"):
        columns[:, numbers] = raw
    whole = RawScales(*columns)
    return whole._replace(df=np.where(np.isfinite(whole.scale), whole.df, 0.0))
