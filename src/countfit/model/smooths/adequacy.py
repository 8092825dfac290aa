"""Whether each smooth's basis was large enough: a test for a pattern in the residuals along its variables."""

from math import prod
from typing import NamedTuple

import numpy as np
from scipy import special

from countfit.design.rows import Block, MemoryRows
from countfit.design.smooths.terms import SmoothTerm, smooth_terms
from countfit.families import Eta
from countfit.families.outcome import product
from countfit.formula.smooths import by_of
from countfit.model.fitted import FittedModel
from countfit.model.smooths.freedom import freedom_of
from countfit.numerics.types import Array

# The rows are cut into this many bins for each of a smooth's k.
BINS_PER_FUNCTION = 3
# A bin needs this many observations, and in a discrete family about this many events.
LEAST_IN_A_BIN = 4
# The pattern counts below this p-value; below the second if the smooth uses this share of its degrees of freedom.
SIGNIFICANT = 0.001
SUGGESTIVE = 0.05
NEARLY_FULL = 0.85
# In large data any pattern is significant. It counts if its size is this share of the smooth's own.
MATERIAL = 0.05
# Large data are judged by the largest of the solver's samples that has at most this many rows.
MOST_ROWS = 200_000
# The edges of the bins come from about this many rows.
EDGE_ROWS = 5_000
KNOWN_ADEQUACIES = "smooth_adequacies"


class Adequacy(NamedTuple):
    """The p-value of the pattern that a smooth leaves, which is NaN if the rows could show none, and the verdict.

    The smooth bears on this many `observations`. They have this `information` about their predictor, at a scale of 1:
    in a Poisson model, their number of events.
    """

    p_value: float
    is_enough: bool
    observations: float
    information: float


def known_adequacies(estimate: FittedModel) -> list[Adequacy]:
    """The verdicts that were reached in fitting, or else new ones."""
    return list(estimate.known.get(KNOWN_ADEQUACIES) or adequacies(estimate))


@np.errstate(all="ignore")
def adequacies(estimate: FittedModel) -> list[Adequacy]:
    """The verdict on each smooth's basis, in the order of `smooth_terms`."""
    rows = _sample(estimate)
    family = estimate.family

    def of_block(block: Block, eta: Eta) -> Array:
        obs = block.outcome
        jet = family.derivatives(obs, eta, 2)
        each = [[jet.get((k,), 0.0), np.abs(jet.get((k, k), 0.0))] for k in range(len(eta))]
        return np.array([[product(np.broadcast_to(v, len(block)), obs.precision) for v in pair] for pair in each])

    slopes = np.nan_to_num(estimate.collect(of_block, rows), posinf=0.0, neginf=0.0)
    copies = rows.outcome().copies
    share = rows.count / estimate.rows.count
    found = []
    for term in smooth_terms(estimate.design, family):
        covariates = rows.variable(term.node)
        scores, weights = slopes[term.predictor]
        own = copies
        unit = 1.0
        if (by := by_of(term.node)) is not None:
            multiplier = rows.variable(by)
            if term.level is None:
                scores = scores * multiplier
                weights = weights * np.square(multiplier, dtype=float)
                unit = np.average(np.square(multiplier, dtype=float), weights=copies)
            else:
                chosen = np.flatnonzero(multiplier == term.level)
                covariates, scores, weights, own = (each[..., chosen] for each in (covariates, scores, weights, own))
        p_value, is_enough = _pattern_test(estimate, term, covariates, scores, weights * own, own, share)
        found.append(Adequacy(p_value, is_enough, own.sum() / share, weights @ own / (unit * share)))
    return found


def _sample(estimate: FittedModel) -> MemoryRows:
    held = [rows for rows in estimate.problem.subsamples if isinstance(rows, MemoryRows) and rows.count <= MOST_ROWS]
    return held[-1] if held else estimate.rows.sample(MOST_ROWS)


def _pattern_test(
    estimate: FittedModel,
    term: SmoothTerm,
    covariates: Array,
    scores: Array,
    weights: Array,
    copies: Array,
    share: float,
) -> tuple[float, bool]:
    """The p-value and the verdict from the totals of the scores in bins, in rows that are this `share` of all."""
    size = prod(term.basis.sizes)
    ratio = copies @ scores**2 / weights.sum()
    available = copies.sum() if estimate.family.is_continuous else min(copies.sum(), weights.sum())
    wanted = min(BINS_PER_FUNCTION * size, available / LEAST_IN_A_BIN)
    if not (wanted > size and ratio > 0):
        return np.nan, True
    bins = _bins(covariates, weights, round(wanted ** (1 / len(covariates))))
    # The larger of two variances, so that neither an outlier nor a run of zeros makes a pattern.
    variances = np.maximum(ratio * np.bincount(bins, weights), np.bincount(bins, copies * scores**2))
    is_filled = variances > 0
    freedom = freedom_of(estimate, term.positions)
    df = np.count_nonzero(is_filled) - (freedom.edf + 1) * share
    if np.count_nonzero(is_filled) <= size or df < 1:
        return np.nan, True
    statistic = float((np.bincount(bins, copies * scores)[is_filled] ** 2 / variances[is_filled]).sum())
    p_value = float(special.chdtrc(df, statistic))
    level = SUGGESTIVE if freedom.edf > NEARLY_FULL * term.basis.size else SIGNIFICANT
    own = share * freedom.coefficients @ freedom.information @ freedom.coefficients
    return p_value, not (p_value < level and (statistic - df) * ratio > MATERIAL**2 * own)


def _bins(covariates: Array, weights: Array, count: int) -> Array:
    """Each row's cell, when every variable is cut into `count` parts of about equal weight. Ties stay together."""
    cells = np.zeros(len(weights), np.intp)
    step = 1 + len(weights) // EDGE_ROWS
    for x in covariates:
        order = np.argsort(x[::step])
        totals = np.cumsum(weights[::step][order])
        edges = x[::step][order[np.searchsorted(totals, totals[-1] * np.arange(1, count) / count)]]
        cells = cells * count + np.searchsorted(edges, x)
    return cells
