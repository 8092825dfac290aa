"""The screening of candidates on a sample, where there are many rows.

A model that the data don't need is the slowest to fit, since its extra parameters drift towards a boundary.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from countfit.analysis.candidates import Candidate
from countfit.analysis.choice import OUTCLASSED, TIED
from countfit.analysis.fitting import fit_candidates
from countfit.checking.dispersion import for_likelihood
from countfit.design.rows import MemoryRows
from countfit.errors import CountfitError
from countfit.families import make_family
from countfit.model.fitted import FittedModel
from countfit.model.fitting import fit_model
from countfit.model.options import DEFAULT_FAMILY, Options
from countfit.model.specify import by_column

SAMPLED_ROWS = 8_000
# A random effect is told from overdispersion only by several rows of a group.
ROWS_PER_GROUP = 5
# What a zero part beside smooths must add to the sample's log-likelihood: about the 1% point of its test.
LEAST_ZERO_GAIN = 3.0


def screened(
    candidates: Sequence[Candidate], baseline: FittedModel, options: Options
) -> tuple[list[Candidate], dict[str, str]]:
    """The candidates to fit to all the rows, and why each other isn't."""
    size = max(SAMPLED_ROWS, 50 * baseline.design.size)
    if baseline.rows.count < 3 * size or options.absorbed or baseline.family.support != "counts":
        return list(candidates), {}
    rows = _sample(baseline, size)
    table = rows.used_table()
    options = by_column(options)
    plain = Candidate("", baseline.options.family or DEFAULT_FAMILY, "").options(options)
    try:
        plainest = fit_model(baseline.formula, table, for_likelihood(plain))
    except CountfitError:
        return list(candidates), {}
    with_likelihood = [each for each in candidates if not make_family(each.family).quasi]
    fits = fit_candidates(with_likelihood, plainest, table, options, is_sample=True)
    kept = _worth_fitting({"": plainest} | fits.estimates, {each.name: each.handicap for each in candidates})
    dropped = [name for name in (*fits.estimates, *fits.skipped) if name not in kept]
    reason = f"on a sample of {rows.count:,} rows, no gain over a simpler or better model"
    # Beside smooths, a fit that fails on the sample takes minutes to fail again on all the rows.
    failed = list(fits.failures) if baseline.design.smooths else []
    candidates = [each for each in candidates if each.name not in failed]
    left = [replace(each, is_optional=False, is_screened=True) for each in candidates if each.name not in dropped]
    return left, dict.fromkeys(dropped, reason) | dict.fromkeys(failed, f"no fit to a sample of {rows.count:,} rows")


def _worth_fitting(fits: dict[str, FittedModel], handicaps: dict[str, float]) -> set[str]:
    """The names of the models that are worth fitting to all the rows, given their fits to the sample.

    Those are any that could win and, to compare effects, each family's best that improves on the plainest.
    """
    scores = {name: (estimate.bic or 0.0) + handicaps.get(name, 0.0) for name, estimate in fits.items()}
    ranked = sorted(scores, key=scores.__getitem__)
    best = fits[ranked[0]]
    of_one_part = max(each.loglik or 0.0 for each in fits.values() if not each.family.has_zero_part)
    kept = set()
    families = set()
    for name in ranked:
        estimate = fits[name]
        extra = max(estimate.parameter_count - best.parameter_count, 1)
        # Beyond chance, its gain will grow with the rows faster than BIC's penalty does.
        is_gaining = 2 * ((estimate.loglik or 0.0) - (best.loglik or 0.0)) > extra + 3 * np.sqrt(2 * extra)
        # A zero part can nearly always cut off a few zeros exactly, which gains much and means nothing.
        is_gaining &= not (estimate.has_note("separation") and not fits[""].has_note("separation"))
        is_reduced = estimate.has_note("boundary")
        is_typical = estimate.family.name not in families and scores[name] < scores[""] and not is_reduced
        is_close = scores[name] <= scores[ranked[0]] + OUTCLASSED
        if estimate.design.smooths:
            # A part that isn't needed takes minutes to vanish beside a smooth, so only those that may win go on.
            is_typical = False
            is_close = scores[name] <= scores[ranked[0]] + TIED
            if estimate.family.has_zero_part and (estimate.loglik or 0.0) < of_one_part + LEAST_ZERO_GAIN:
                continue
            is_gaining &= not is_reduced and (estimate.aic or 0.0) < (best.aic or 0.0) - OUTCLASSED
        if is_gaining or is_typical or is_close:
            kept.add(name)
        families.add(estimate.family.name)
    return kept


def _sample(baseline: FittedModel, size: int) -> MemoryRows:
    """About `size` of the rows: whole groups, where a simple sample would leave too few rows in each."""
    rows = baseline.rows
    groups = baseline.design.spec.random_groups
    if groups:
        assert isinstance(rows, MemoryRows)
        finest = max((rows.frame.groups[node.key] for node in groups), key=lambda factor: len(factor.levels))
        if ROWS_PER_GROUP * len(finest.levels) > size:
            codes = finest.codes if rows.positions is None else finest.codes[rows.positions]
            chosen = np.random.default_rng(0).random(len(finest.levels)) < size / rows.count
            return rows.take(np.flatnonzero(chosen[codes]))
    return rows.sample(size)
