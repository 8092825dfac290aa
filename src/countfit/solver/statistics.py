"""Sums over the rows that describe a fit as a whole. They take any point of any likelihood, for refits too."""

from dataclasses import replace
from functools import partial

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.errors import ConvergenceError, DataError, OptionError
from countfit.families import Family
from countfit.families.outcome import product
from countfit.families.residuals import flushed, pearson_residuals
from countfit.numerics.types import Array
from countfit.solver.likelihood import Likelihood
from countfit.solver.problem import Problem
from countfit.solver.recession import RecessionCone
from countfit.solver.subspace import Subspace
from countfit.solver.tolerances import CONSTANT_COLUMN

# The search for a scale ends after so many steps in its logarithm, or at one so small that its square is nothing.
SCALE_STEPS = 50
LAST_SCALE_STEP = 1e-5
# A dispersion at its limit is held where its predictor is this large, which is as good as infinite.
AT_LIMIT = 60.0


def pearson_chi2(rows: Rows, likelihood: Likelihood, free: Array) -> float | None:
    """The sum of the squared Pearson residuals; None if the family has no variance."""

    def of_block(block: Block) -> float:
        residuals = pearson_residuals(likelihood.family, block.outcome, likelihood.predictors(block, free))
        return float(product(residuals * residuals, block.outcome.freq).sum())

    try:
        return rows.fold(of_block)
    except OptionError:  # a user's family need not define a variance
        return None


def deviance(rows: Rows, likelihood: Likelihood, free: Array) -> float:
    """The weighted sum of the rows' deviances."""

    def of_block(block: Block) -> float:
        each = likelihood.family.deviance(block.outcome, likelihood.predictors(block, free))
        return float(product(each, block.outcome.multiplier).sum())

    total = rows.fold(of_block)
    return float(flushed(total)) if likelihood.limit else total


def mean_deviance(rows: Rows, likelihood: Likelihood, free: Array) -> float:
    return deviance(rows, likelihood, free) / rows.fold(_sizes)[0]


def likelihood_scale(rows: Rows, family: Family, total_deviance: float | None) -> float:
    """The scale at which the log-likelihood is reported: one, unless the family estimates it from the deviance."""
    if total_deviance is None:
        return 1.0
    scale = family.likelihood_scale(total_deviance, *rows.fold(_sizes))
    return _best_scale(rows, family, total_deviance, scale) if family.defines("perfect_fit") and scale > 0 else scale


def _best_scale(rows: Rows, family: Family, total_deviance: float, scale: float) -> float:
    """The scale that maximizes the likelihood, by Newton's method in its logarithm."""

    def of_block(log_scale: float, block: Block) -> Array:
        obs = block.outcome
        return np.array([product(each, obs.freq).sum() for each in family.perfect_fit(obs, log_scale, 2)[1:]])

    for _ in range(SCALE_STEPS):
        half_deviance = total_deviance / (2 * scale)
        slope, curvature = rows.fold(partial(of_block, np.log(scale)))
        # Near a power of one the likelihood isn't concave throughout.
        step = np.clip((half_deviance + slope) / max(half_deviance - curvature, half_deviance / 2), -1.0, 1.0)
        scale *= float(np.exp(step))
        if not abs(step) > LAST_SCALE_STEP:
            break
    return scale


def loglik(rows: Rows, likelihood: Likelihood, free: Array, total_deviance: float | None = None) -> float:
    """The log-likelihood with all its constants. A family with a free scale takes that from `total_deviance`."""
    if total_deviance == 0:
        return np.inf
    family = likelihood.family
    scale = likelihood_scale(rows, likelihood.family, total_deviance)

    def of_block(block: Block) -> float:
        each = family.row_loglik(block.outcome, likelihood.predictors(block, free), scale)
        return float(product(each, block.outcome.freq).sum())

    return float(flushed(rows.fold(of_block)))


def null_deviance(problem: Problem, likelihood: Likelihood, free: Array) -> float:
    """The deviance of the model with only the intercepts, offsets and exposure, at the fit's own dispersion."""
    design = likelihood.subspace.design
    subspace = null_subspace(likelihood, free)
    if not len(subspace) and len(design.layouts[0].pieces):
        subspace = replace(subspace, columns=_constant_column(problem.rows))
    null = replace(likelihood, subspace=subspace, limit=RecessionCone.none(design.size), active_tolerance=0.0)
    try:
        optimum = problem.unpenalized.solve(subspace) if len(subspace) else None
    except (ConvergenceError, DataError):  # the link leaves the null model without a valid mean
        return np.nan
    if optimum is None:
        # Without an intercept, the mean may be on the link's edge, where some responses can't occur.
        if null.bounds and null.evaluate(problem.rows, np.zeros(0), order=0).value == -np.inf:
            return np.inf
        return deviance(problem.rows, null, np.zeros(0))
    return deviance(problem.rows, optimum.likelihood, optimum.free)


def null_subspace(likelihood: Likelihood, free: Array) -> Subspace:
    """The subspace of the intercepts, whose origin has only the fit's dispersion."""
    design = likelihood.subspace.design
    held = design.coefficient_roles == "dispersion"
    origin = likelihood.subspace.point(free) * held
    if len(likelihood.limit.directions) and (rates := likelihood.limit.directions[0] * held).any():
        origin += rates * (AT_LIMIT / np.abs(rates * likelihood.limit.sizes).max())
    intercepts = [j for j in design.intercepts if j is not None and not held[j]]
    return Subspace(design, origin, np.array(intercepts, dtype=np.intp), np.zeros((0, design.size)))


def _constant_column(rows: Rows) -> Array:
    """The position of a column that serves as the intercept, as in a user's own matrix; empty if none does."""

    def of_block(block: Block) -> tuple[Array, Array]:
        matrix = block.matrices[0]
        return matrix.transposed_times(np.ones(len(block))), matrix.largest_values()

    totals, largest = rows.fold(of_block, lambda a, b: (a[0] + b[0], np.maximum(a[1], b[1])))
    is_constant = (largest > 0) & (np.abs(totals) >= (1 - CONSTANT_COLUMN) * rows.count * largest)
    return np.flatnonzero(is_constant[rows.design.layouts[0].slots])[:1]


def _sizes(block: Block) -> tuple[float, float]:
    """The number of observations, and their total weight."""
    copies = block.outcome.copies
    return float(copies.sum()), float(product(copies, block.outcome.precision).sum())
