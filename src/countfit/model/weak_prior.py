"""The weakly penalized fit that gives intervals where an estimate is infinite, or a zero part is nearly a step."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from countfit.design.rows import Block, blas_held
from countfit.errors import ConvergenceError
from countfit.model.column_moments import ROUNDING, column_centres, column_moments
from countfit.model.covariance.base import Computed
from countfit.model.fitted import ESTIMATE_COLUMNS, FittedModel, known_errors
from countfit.model.limits import PenalizedSolution
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver.penalties.normal import NormalPrior

# The prior's standard deviation, for the change in a predictor over one typical step of a column.
PRIOR_SD = 2.5


def with_limit_intervals(estimate: FittedModel, compute: Callable[[FittedModel], Array]) -> Array:
    """`compute(estimate)`, with the intervals of the weakly penalized fit where the `limit` correction calls for them.

    Along its first axis the result has the estimates, their standard errors, any tests, and the intervals' two ends.
    The estimates stay those of maximum likelihood, and the intervals are stretched to hold them and any of Wald's.
    """
    own = compute(estimate)
    if (limit := estimate.limit_correction) is None:
        return own
    # A step could lie anywhere between two rows, which leaves some estimates open, though within narrow bounds.
    is_wanted = limit.covers_all | (~np.isnan(own[0]) & ~(own[-2] < own[-1]))
    if not is_wanted.any():
        return own
    if (penalized := weakly_penalized(estimate)) is None:
        return _without_empty_intervals(own)
    other = np.array(compute(penalized))
    other[0] = own[0]
    other[1] = np.where(own[1] > 0, other[1], np.nan)
    is_wanted &= other[-2] < other[-1]
    # The prior pulls against a zero part that is truly steep, so Wald's interval is kept too, where there is one.
    other[-2] = np.fmin(other[-2], np.fmin(own[0], own[-2]))
    other[-1] = np.fmax(other[-1], np.fmax(own[0], own[-1]))
    if len(own) > len(ESTIMATE_COLUMNS):
        # The test then follows the wider interval.
        other[2:4] = np.where(own[3] > other[3], own[2:4], other[2:4])
    return np.where(is_wanted, other, own)


def _without_empty_intervals(columns: Array) -> Array:
    """The columns with NaN for an interval of no width, or with one end only, and for that estimate's error."""
    blanked = np.array(columns)
    blanked[1:] = np.where(columns[-2] < columns[-1], columns[1:], np.nan)
    return blanked


def weakly_penalized(estimate: FittedModel) -> FittedModel | None:
    """The fit at the `penalized_solution`, for predictions and effects; None if there is none."""
    if (solution := penalized_solution(estimate)) is None:
        return None
    # The scale stands in for any sandwich, which gives absorbed effects no errors.
    errors = Computed(solution.covariance, "penalized", estimate.df.usual, False, estimate.df.own)
    scale = solution.scale if solution.latent else estimate.scale
    fit = replace(
        estimate,
        likelihood=solution.likelihood,
        free=solution.free,
        latent=solution.latent,
        known=known_errors(errors, scale),
        find_limit=None,
    )
    if estimate.latent.group == "known":
        return fit
    latent, likelihood = fit.latent.for_group(fit, estimate.latent.group, estimate.estimator.new_group_root)
    return replace(fit, latent=latent, likelihood=likelihood)


def penalized_solution(estimate: FittedModel) -> PenalizedSolution | None:
    """The maximum under the weak prior, which is found once. It is None if the fit needs none, or can have none."""
    if (limit := estimate.limit_correction) is None:
        return None
    if not limit.is_solved:
        limit.penalized = _solved(estimate, limit.positions)
        limit.is_solved = True
    return limit.penalized


def _shares_off_limit(estimate: FittedModel) -> Array:
    """(P,): the sum of each of the user's columns over the rows whose predictor is finite, per row of the data."""
    likelihood = estimate.likelihood
    design = estimate.design

    def of_block(block: Block) -> Array:
        sums = np.zeros(design.size)
        for k, rate in enumerate(likelihood.divergence_rate(block)):
            span = design.spans[k]
            finite = 1.0 * (np.broadcast_to(rate, len(block)) == 0)
            sums[span] = (
                block.matrices[k].transposed_times(finite)[design.layouts[k].slots] + centres[span] * finite.sum()
            )
        return sums

    centres = column_centres(estimate)
    return np.asarray(estimate.rows.fold(of_block) / estimate.rows.count)


@np.errstate(all="ignore")
def _solved(estimate: FittedModel, positions: Array) -> PenalizedSolution | None:
    """The penalized maximum. Its covariance is the inverse of the penalized information, times the fit's scale."""
    problem = estimate.problem
    scale = _effective_scale(estimate)
    if not 0 < scale < np.inf:
        return None
    with blas_held(problem.rows):
        try:
            _, optimum, latent = estimate.trained.fitter.kept_finite(
                estimate.optimum, lambda: _prior(estimate, positions, scale).terms(estimate.design), scale
            )
        except ConvergenceError:
            return None
        if (factor := linear.cholesky(latent.information(optimum))) is None:
            return None
        return PenalizedSolution(optimum.likelihood, optimum.free, scale * linear.inverse(factor), latent, scale)


def _effective_scale(estimate: FittedModel) -> float:
    """The fit's scale, or under a sandwich the mean ratio of its variances to the model's.

    A sandwich of its own would fail the penalized fit, since rows at a limit have no residuals.
    """
    size = len(estimate.free)
    if not (estimate.is_robust and size):
        return estimate.scale
    ratio = float(np.trace(np.linalg.solve(estimate.bread[:size, :size], estimate.covariance))) / size
    # Without weights, whose unit is arbitrary, a ratio below one is no evidence about rows without events.
    return ratio if estimate.options.weights is not None else max(ratio, 1.0)


def _prior(estimate: FittedModel, positions: Array, scale: float) -> NormalPrior:
    """The prior on the coefficients that aren't finite, and on all of a zero part that has one at `positions`.

    An intercept's is on the average predictor. So is that of a level whose rows are all at a limit, over those rows:
    on its difference from the reference level, the priors of many such levels would together drag that one along.
    A zero part's prior is centred at zero, and the mean's at a constant fit.
    """
    design = estimate.design
    problem = estimate.problem
    moments = column_moments(estimate)
    means = moments.means
    centres = column_centres(estimate)
    is_whole_level = moments.is_indicator & (_shares_off_limit(estimate) < ROUNDING)
    centre = problem.subspace.point(problem.constant_start(problem.likelihood_on(problem.subspace)))
    functions = np.diag(moments.steps)
    penalized = ~np.isfinite(estimate.coefficients)
    for role, span, intercept in zip(design.roles, design.spans, design.intercepts, strict=True):
        for j in span.start + np.flatnonzero(is_whole_level[span]):
            functions[j, span] = (moments.products[j, span] + centres[j] * means[span]) / (means[j] + centres[j])
        if intercept is not None:
            functions[intercept, span] = means[span]
        if role == "dispersion":
            penalized[span] = False
        elif role == "zero":
            centre[span] = 0.0
            penalized[span] |= ((span.start <= positions) & (positions < span.stop)).any()
    penalized[estimate.aliased] = False
    # The solver's likelihood is at a scale of one, so the prior is multiplied by the scale instead.
    return NormalPrior(functions[penalized] * np.sqrt(scale) / PRIOR_SD, centre, penalized)
