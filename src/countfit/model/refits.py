"""Refits of a model, which reuse its design and start from its estimates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from countfit.design.rows import Rows, blas_held
from countfit.families import Family
from countfit.latent.fitter import Fitter
from countfit.model.fitted import FittedModel
from countfit.numerics.types import Array
from countfit.solver.constrained import start_under


def restricted(
    estimate: FittedModel, contrast_matrix: Array, targets: Array, near: FittedModel | None = None, explore: bool = True
) -> FittedModel:
    """The fit on which independent functions (q, P) of the user's coefficients equal `targets`.

    It starts from `near`, another such fit, or from `estimate`. `explore` is as in `Problem.solve`.
    """
    estimate.require_errors("A likelihood-ratio test or a profile")
    _, fitter, optimum = (near or estimate).trained
    problem = fitter.problem
    inner = estimate.design.from_user(contrast_matrix)
    with np.errstate(all="ignore"), blas_held(problem.rows):
        subspace = problem.subspace.restricted(inner, targets, problem.sensitivity)
        start = start_under(optimum, inner, targets)
        solution = fitter.solve(subspace, None if start is None else subspace.coordinates(start), explore=explore)
    return estimate.moved_to(solution)


def continued(
    estimate: FittedModel, contrast: Array, target: float, first: FittedModel, second: FittedModel
) -> FittedModel:
    """The `restricted` fit for one function (1, P), on the ridge that passes through two fits at other values of it.

    It starts on the line through those, which is the secant predictor of numerical continuation.
    """
    fitter = first.trained.fitter
    problem = fitter.problem
    inner = estimate.design.from_user(contrast)
    point = first.optimum.point
    along = second.optimum.point - point
    with np.errstate(all="ignore"), blas_held(problem.rows):
        subspace = problem.subspace.restricted(inner, np.array([target]), problem.sensitivity)
        start = point + along * (target - inner @ point) / (inner @ along)
        return estimate.moved_to(fitter.solve(subspace, subspace.coordinates(start), explore=False))


def refitted(estimate: FittedModel, rows: Rows, family: Family | None = None, explore: bool = True) -> FittedModel:
    """The same model on other rows of the same design, such as a resample."""
    with blas_held(rows):
        fitter = estimate.trained.fitter.on(rows, family or estimate.family)
    return _fitted_by(fitter, estimate, explore)


def with_deviation(estimate: FittedModel, column: int, value: float) -> FittedModel:
    """The fit on which one random column's standard deviation is held."""
    return _fitted_by(estimate.trained.fitter.holding_deviation(column, value), estimate, explore=False)


def comparable_with(estimate: FittedModel, others: Sequence[FittedModel]) -> FittedModel:
    """The fit under an approximation of the likelihood that all of these can share."""
    return with_points(estimate, estimate.latent.shared_points([other.latent for other in others]))


def with_points(estimate: FittedModel, points: int) -> FittedModel:
    """The fit with this many quadrature points for any random effects. One is Laplace's approximation."""
    if points == estimate.latent.points:
        return estimate
    refit = _fitted_by(estimate.trained.fitter.with_points(points), estimate, explore=False)
    return replace(refit, notes=estimate.notes, adjustments=estimate.adjustments, correct=estimate.correct)


def _fitted_by(fitter: Fitter, estimate: FittedModel, explore: bool) -> FittedModel:
    """The fit by another fitter of the same design, starting from `estimate` where that is a guide."""
    problem = fitter.problem
    with blas_held(problem.rows):
        start = None
        if estimate.is_interior and np.array_equal(problem.aliased, estimate.aliased):
            start = problem.subspace.coordinates(estimate.likelihood.subspace.point(estimate.free))
        return estimate.moved_to(fitter.solve(start=start, explore=explore))
