"""The check of a mixed model's approximation at its maximum, and the refits with finer ones."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from countfit.errors import ConvergenceError
from countfit.latent.base import PROPAGATION
from countfit.latent.random.laplace_error import conditional_spread, relative_biases, rough_errors
from countfit.latent.random.newton_run import MixedOptimum
from countfit.latent.random.problem import MixedProblem
from countfit.latent.random.quadrature import MOST_POINTS
from countfit.latent.random.quadrature_rules import is_affordable, next_rule
from countfit.numerics import linear

# A move of this many standard errors lowers the coverage of a 95% interval by less than one point.
NOTICEABLE_MOVE = 0.25
# Below this `rough_errors`, Laplace's approximation is taken on trust. In simulations the move was under twice that.
HARMLESS_ERROR = 0.05
# Above this, an approximation that can't be checked gets a caution.
DOUBTFUL_ERROR = 1.5
# It is refused if, besides, it probably misses a variance by this share.
GROSS_BIAS = 0.1
# Below this share, only very many levels make the error matter. Laplace's standard errors are then within 1% of those
# of any finer approximation, and a rule of a few points needs no check.
SLIGHT_BIAS = 0.02
FEW_POINTS = 4
# Above this, a grouping that crosses the integrated one is too sparse to be left to Laplace's approximation.
CROSSING_ERROR = 0.5
# Quadrature is taken on trust while no level's conditional variance, on the link scale, is above this for each point.
HARMLESS_VARIANCE = 0.04
# A maximum that is this many errors from the next one is a worse start than the fit without random effects.
DISTANT_MOVE = 4.0
# Of nodes times parameters, in a refit that nobody asked for. Its Hessian may take a gradient for each parameter.
MOST_REFIT_NODES = 6_000
# With fewer rows for each parameter, several variances tend to grow without bound from one rule to the next.
LEAST_ROWS = 10


class Refined(NamedTuple):
    """The last problem and its maximum, with the labels of any groupings whose integral may still be too rough."""

    problem: MixedProblem
    optimum: MixedOptimum
    doubtful: list[str]


@np.errstate(all="ignore")
def refined(problem: MixedProblem, optimum: MixedOptimum) -> Refined:
    """The maximum under the first approximation that a finer one would move by less than a quarter of an error.

    Quadrature is exact for one grouping. Expectation propagation is nearly so for all at once, so it serves for a
    series, for crossed groupings that are both sparse, and where quadrature would take too long.
    """
    errors = rough_errors(optimum)
    if errors.max() < HARMLESS_ERROR or optimum.points == PROPAGATION:
        return Refined(problem, optimum, [])
    own = int(errors.argmax())
    if optimum.points == 1 and relative_biases(optimum).max() < SLIGHT_BIAS:
        problem = replace(problem, grouped=replace(problem.grouped, nearly_normal=True))
    is_beyond = _is_beyond_quadrature(problem, optimum, own)
    if is_beyond and (found := _by_propagation(problem, optimum)):
        return found
    result = _by_quadrature(problem, optimum, own)
    is_unrefined = result.optimum is optimum and bool(result.doubtful) and optimum.points == 1
    if not is_beyond and (is_unrefined or _is_beyond_quadrature(problem, result.optimum, own)):
        result = _by_propagation(result.problem, result.optimum) or result
    if is_beyond and result.optimum is optimum:
        refuse_biased(optimum, "no finer one has a maximum. Use fewer random effects, or cluster= in their place")
    return result


def _by_quadrature(problem: MixedProblem, optimum: MixedOptimum, own: int) -> Refined:
    """The maximum under the first rule for the grouping `own` that the next confirms, or the finest affordable."""
    first = optimum
    grouped = replace(problem.grouped, integrated=own)
    while not (is_settled := _is_trusted(optimum, own) or (grouped.nearly_normal and optimum is not first)):
        points = FEW_POINTS if grouped.nearly_normal else next_rule(optimum.points, grouped.integrated_columns)
        if not is_affordable(grouped, points):
            is_settled = optimum is first and rough_errors(optimum)[own] < DOUBTFUL_ERROR
            break
        finer = replace(problem, grouped=grouped, points=points, may_switch=False, is_refined=True)
        move = _predicted_move(finer, optimum)
        if is_settled := move < NOTICEABLE_MOVE:
            break
        if not _is_worth_refitting(finer, optimum) or (found := _maximum(finer, optimum, move)) is None:
            break
        problem = finer
        optimum = found
    is_doubtful = rough_errors(optimum) > DOUBTFUL_ERROR
    is_doubtful[own] = not is_settled
    groupings = grouped.structure.groupings
    return Refined(problem, optimum, [each.label for each, flag in zip(groupings, is_doubtful, strict=True) if flag])


def _by_propagation(problem: MixedProblem, optimum: MixedOptimum) -> Refined | None:
    """This maximum if expectation propagation confirms it, and otherwise its own; None if it has none."""
    finer = replace(problem, points=PROPAGATION, may_switch=False, is_refined=True)
    if not problem.takes_propagation or _is_sparse(finer, optimum):
        return None
    if (move := _predicted_move(finer, optimum)) < NOTICEABLE_MOVE:
        return Refined(problem, optimum, [])
    found = _maximum(finer, optimum, move)
    return None if found is None else Refined(finer, found, [])


def _is_beyond_quadrature(problem: MixedProblem, optimum: MixedOptimum, own: int) -> bool:
    """Whether the model has a series, or a sparse grouping that crosses the one that quadrature would take."""
    structure = problem.grouped.structure
    errors = rough_errors(optimum)
    return bool(structure.series) or any(
        errors[pair.first + pair.second - own] > CROSSING_ERROR
        for pair in problem.grouped.z_matrix.pairs[len(errors) :]
        # Where one is nested in the other, they meet in as many cells as the finer has levels.
        if own in (pair.first, pair.second)
        and len(pair.left) > max(structure.groupings[f].count for f in (pair.first, pair.second))
    )


def refuse_biased(optimum: MixedOptimum, remedy: str) -> None:
    """Raise if Laplace's approximation, which nothing could refine, is probably wrong by much."""
    groupings = optimum.effects.structure.groupings
    for grouping, error, bias in zip(groupings, rough_errors(optimum), relative_biases(optimum), strict=True):
        if error > DOUBTFUL_ERROR and bias > GROSS_BIAS:
            raise ConvergenceError(
                f"The rows say too little about each effect of {grouping.column_labels[0]!r}: Laplace's approximation "
                f"is biased here, and {remedy}. quadrature=1 accepts Laplace's estimates."
            )


def _is_trusted(optimum: MixedOptimum, f: int) -> bool:
    """Whether the rule has so many points for the levels' spread that it needs no check."""
    return optimum.points > 1 and conditional_spread(optimum, f)[0].max() < HARMLESS_VARIANCE * optimum.points


def _predicted_move(finer: MixedProblem, optimum: MixedOptimum) -> float:
    """The length in standard errors of Newton's step under a finer rule, which bounds the move of every estimate."""
    factor = linear.cholesky(optimum.joint)
    integral = finer.integral_or_none(optimum)
    if factor is None or integral is None:
        return np.inf
    return float(np.nan_to_num(np.sqrt(integral.gradient @ linear.solve(factor, integral.gradient)), nan=np.inf))


def _is_worth_refitting(finer: MixedProblem, coarse: MixedOptimum) -> bool:
    """Whether there is a finer rule to fit with, and the refit would be quick enough."""
    columns = finer.grouped.integrated_columns
    parameters = len(coarse.joint)
    if columns == 1:
        return coarse.points < MOST_POINTS
    return finer.points**columns * parameters <= MOST_REFIT_NODES and not _is_sparse(finer, coarse)


def _is_sparse(finer: MixedProblem, coarse: MixedOptimum) -> bool:
    """Whether the rows are too few to refit. Each trial counts as one, so that adding rows up changes nothing."""
    obs = finer.grouped.block.outcome
    return bool(obs.copies @ obs.size < LEAST_ROWS * len(coarse.joint))


def _maximum(finer: MixedProblem, coarse: MixedOptimum, move: float) -> MixedOptimum | None:
    """The maximum under the finer rule; None if it has none."""
    start = None
    if not coarse.likelihood.has_limit and (move < DISTANT_MOVE or coarse.points > 1):
        start = finer.fixed.subspace.coordinates(coarse.point)
    with suppress(ConvergenceError):
        return finer.solve(None, start, False, coarse.effects)
    return None
