"""The strength of a penalty, by cross-validation over a path of strengths."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from countfit.design.folds import learns_from_rows, relearned, rows_in_folds
from countfit.design.rows import Block, MemoryRows
from countfit.errors import CountfitError, DataError
from countfit.families.outcome import product
from countfit.numerics.types import Array
from countfit.solver.penalties.elastic_net import tolerances
from countfit.solver.penalties.elastic_net.dense_ridge import DenseRidge
from countfit.solver.penalties.elastic_net.descent import Descent, Steps, likelihood_of, run_together
from countfit.solver.penalties.elastic_net.information import form_for
from countfit.solver.penalties.elastic_net.passes import NO_FOLD, FoldedRows
from countfit.solver.penalties.elastic_net.results import STRENGTHS, StrengthPath, is_scored_by_deviance
from countfit.solver.penalties.elastic_net.standardization import standardizations
from countfit.solver.penalties.elastic_net.ties import with_levels_centred
from countfit.solver.problem import Problem

LEAST_FOLDS = 3
# As in glmnet, a lasso's path ends at this share of its first strength; at the second if columns outnumber rows.
LASSO_RANGE = 1e-4
WIDE_LASSO_RANGE = 1e-2
# With many rows it goes on, until the threshold is this share of the noise in one row's score.
LEAST_THRESHOLD = 0.1
# A ridge's path runs from this many times the information of all the rows, to this share of one row's, or of
# one direction's if columns outnumber rows.
STRONGEST_RIDGE = 1e3
WEAKEST_RIDGE = 1e-2
# Below this share of lasso, the strength that zeroes every coefficient is far beyond those that matter.
LEAST_L1_RATIO = 1e-3
# The free coefficients are fitted first, and closely, since their slopes set the first strength.
NULL_VIOLATION = 1e-10


class _Walk(NamedTuple):
    """One fit's results at each strength: the mean held-out deviance, and the penalized coefficients that aren't 0.

    It has a maximum at the first `reached` strengths.
    """

    scores: Array
    nonzero: Array
    reached: int


def cross_validated(problem: Problem, l1_ratio: float) -> StrengthPath:
    """The path of held-out scores. A fold's fit learns its standardization, start and knots from its own rows."""
    rows, labels = rows_in_folds(problem.rows.in_memory("Choosing the strength by cross-validation"))
    folds = np.unique(labels).tolist()
    if len(folds) < LEAST_FOLDS:
        units = "clusters" if rows.design.spec.clusters else "rows"
        raise DataError(
            f"There are too few {units} to choose the strength by cross-validation. Give a number as strength=."
        )
    apart = _relearned_folds(rows, labels, folds, problem) if learns_from_rows(rows.design) else {}
    shared = [fold for fold in folds if fold not in apart]
    whole, *descents = _null_fits(FoldedRows(rows, labels), [NO_FOLD, *shared], problem, l1_ratio)
    strengths = _strengths(whole)
    # A ridge has no zeros, so only a lasso's path needs the fits to all the rows.
    walking = [whole, *descents] if l1_ratio else descents
    walks = dict(zip([each.fold for each in walking], _walked(walking, strengths), strict=True))
    for fold, own in apart.items():
        (walks[fold],) = _walked(_null_fits(FoldedRows(own, labels), [fold], problem, l1_ratio), strengths)
    all_columns = np.full(STRENGTHS, np.count_nonzero(whole.is_penalized & whole.can_move))
    scores = np.array([walks[fold].scores for fold in folds])
    shares = np.bincount(labels, rows.outcome().multiplier)[folds] / whole.columns.weight
    mean = shares @ scores
    errors = np.sqrt(shares @ (scores - mean) ** 2 / (len(folds) - 1))
    path = StrengthPath(strengths, walks[NO_FOLD].nonzero if l1_ratio else all_columns, mean, errors)
    # A strength at which most folds have no maximum can't be chosen.
    return path.above(strengths[int(np.median([walks[fold].reached for fold in folds])) - 1])


def _relearned_folds(rows: MemoryRows, labels: Array, folds: list[int], problem: Problem) -> dict[int, MemoryRows]:
    """The rows under each fold's own design. A fold whose rows can't support one, as of a high degree, has none."""
    found = {}
    for fold in folds:
        with suppress(CountfitError):
            found[fold] = relearned(rows, problem.family, np.flatnonzero(labels != fold))
    return found


def _null_fits(folded: FoldedRows, folds: list[int], problem: Problem, l1_ratio: float) -> list[Descent]:
    """These folds' fits, with their free coefficients at the maximum and the others at zero."""
    form = form_for(folded.rows)(folded)
    likelihood = likelihood_of(folded, problem)
    dense_ridge = None if l1_ratio else DenseRidge.of(form)
    descents = [
        Descent(form, likelihood, fold, columns, l1_ratio, tolerances.FOLD_ANCHOR, dense_ridge)
        for fold, columns in zip(folds, standardizations(folded, folds), strict=True)
    ]

    def to_null(descent: Descent) -> Steps[None]:
        yield from descent.begin(problem)
        descent.set_strength(np.inf)
        yield from descent.converge(NULL_VIOLATION, 0.0, tolerances.MOST_FOLD_STEPS)

    run_together(descents, [to_null(descent) for descent in descents])
    return descents


def _strengths(null: Descent) -> Array:
    """Strengths in equal ratios, from one that leaves next to nothing of the coefficients to one that hardly acts."""
    columns = null.columns
    curvature = null.information().totals[0] / columns.weight
    # Where columns outnumber rows, their information is shared among fewer directions than they are.
    own = null.is_penalized & null.can_move
    width = float(np.sum(columns.spreads[own] / columns.factors[own] ** 2)) / columns.nobs
    weakest_ridge = WEAKEST_RIDGE * curvature * (1 / columns.nobs if width < 1 else width)
    if not null.l1_ratio or not (threshold := null.largest_threshold()):
        return np.geomspace(STRONGEST_RIDGE * curvature * max(width, 1), weakest_ridge, STRENGTHS)
    if np.count_nonzero(null.can_move) >= columns.nobs:
        weakest = WIDE_LASSO_RANGE * threshold
    else:
        noise = np.sqrt(curvature * null.unit / (columns.weight * columns.nobs))
        weakest = min(LASSO_RANGE * threshold, LEAST_THRESHOLD * noise / np.sqrt(columns.nobs))
        if null.l1_ratio < 1:
            weakest = min(weakest, weakest_ridge / (1 - null.l1_ratio))
    return np.geomspace(threshold / max(null.l1_ratio, LEAST_L1_RATIO), weakest, STRENGTHS)


def _walked(descents: list[Descent], strengths: Array) -> list[_Walk]:
    return run_together(descents, [_walk(descent, strengths) for descent in descents]) if descents else []


def _walk(descent: Descent, strengths: Array) -> Steps[_Walk]:
    """One fit's results along the path, each strength starting from the last.

    Under a weak penalty the means may fit so well that the dispersion collapses, and there is no maximum. The walk
    then ends, and the fit that it has stands for those at the weaker strengths.
    """
    weight, constant = _held_out_sums(descent)
    tolerance = tolerances.FOLD_VIOLATION * (tolerances.LEAST_SCALE if descent.likelihood.family.free_scale else 1)
    failures = 0
    walk = _Walk(np.zeros(len(strengths)), np.zeros(len(strengths), dtype=int), len(strengths))
    for j, strength in enumerate(strengths.tolist()):
        descent.set_strength(strength)
        yield from descent.converge(tolerance, tolerances.FOLD_SHARE, tolerances.MOST_FOLD_STEPS)
        failures = failures + 1 if descent.likelihood.family.extra and descent.has_failed else 0
        if failures >= tolerances.FAILED_STRENGTHS:
            last = max(j - failures, 0)
            walk.nonzero[last:] = walk.nonzero[last]
            walk.scores[last:] = walk.scores[last]
            return walk._replace(reached=last + 1)
        if descent.fold == NO_FOLD:
            point = with_levels_centred(descent.form.folded.design, descent.point, descent.l1_ratio)
            walk.nonzero[j] = np.count_nonzero(point[descent.is_penalized])
        else:
            score = (constant - 2 * descent.here.held_out) / weight
            # Under a bounded link, a held-out row may have no valid mean.
            walk.scores[j] = np.inf if np.isnan(score) else score
    return walk


def _held_out_sums(descent: Descent) -> tuple[float, float]:
    """The weight of the held-out rows, and the constant by which their deviance exceeds minus twice the solver's value.

    Where a dispersion or a zero part is estimated too, minus twice the log-likelihood stands for the deviance.
    """
    folded = descent.form.folded
    family = descent.likelihood.family
    positions = folded.held_out(descent.fold)
    # The constant is the same at any predictors. These are valid in every row.
    levels = family.start(folded.sample_outcome(descent.fold)[0])

    def of_block(block: Block) -> tuple[float, float]:
        obs = block.outcome.take(positions(block))
        if not len(obs.y):
            return 0.0, 0.0
        eta = [np.full(len(obs.y), level) for level in levels]
        if is_scored_by_deviance(family):
            loss = product(family.deviance(obs, eta), obs.multiplier)
        else:
            loss = -2 * product(family.row_loglik(obs, eta, 1.0), obs.freq)
        values = product(family.derivatives(obs, eta, 1)[()], obs.multiplier)
        return float(product(obs.copies, obs.precision).sum()), float(np.sum(loss + 2 * values))

    return folded.fold(of_block)
