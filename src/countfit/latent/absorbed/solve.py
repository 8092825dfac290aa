"""The maximum of a likelihood with absorbed effects, from the best start at hand."""

import numpy as np

from countfit.design.memory import MemoryRows
from countfit.latent.absorbed.grouped_rows import GroupedRows
from countfit.latent.absorbed.levels import Factors, Levels
from countfit.latent.absorbed.optimum import AbsorbedOptimum
from countfit.latent.absorbed.problem import AbsorbedProblem
from countfit.latent.absorbed.search import search
from countfit.latent.absorbed.separation import Separation, separate
from countfit.latent.absorbed.starts import piloted, starting_effects
from countfit.latent.absorbed.within import Identified, identify_within
from countfit.numerics.types import Array
from countfit.solver import starts
from countfit.solver.problem import Problem
from countfit.solver.subspace import Subspace


@np.errstate(all="ignore")
def solve_absorbed(
    absorbed: AbsorbedProblem,
    subspace: Subspace | None = None,
    start: Array | None = None,
    near: AbsorbedOptimum | None = None,
) -> AbsorbedOptimum:
    """The supremum over the effects and a `subspace` of the coefficients. `near` is a maximum to take effects from."""
    whole = absorbed.coefficients.subspace
    subspace = whole if subspace is None else subspace
    rest = absorbed.kept
    if subspace is not whole:
        rest = identify_within(rest.grouped, subspace) if len(rest.null) else Identified.whole(rest.grouped, subspace)
    separation = Separation(np.zeros(len(absorbed.sides), dtype=bool), rest)
    if absorbed.bridging.any():
        nowhere = np.zeros((0, subspace.design.size)), np.zeros((0, len(absorbed.separated)))
        found = separate(rest.grouped, subspace, absorbed.sides, separation, absorbed.bridging, nowhere)
        separation = found or separation
    return search(absorbed, subspace, separation, *_start(absorbed, separation.rest.grouped, subspace, start, near))


def common_effect(problem: Problem, subspace: Subspace) -> float:
    """The best effect for all rows alike, at the origin of this subspace without directions."""
    rows = problem.rows
    assert isinstance(rows, MemoryRows)
    levels = Levels(Factors(("",), (1,)), (np.zeros(rows.count, dtype=np.uint32),))
    effects = solve_absorbed(AbsorbedProblem.prepare(GroupedRows(rows, levels), problem.family, subspace)).effects
    if effects.any_separated:
        return float(problem.family.link.far[int(effects.separated[0] > 0)] or 0.0)
    return float(effects.values[0])


def _start(
    absorbed: AbsorbedProblem,
    grouped: GroupedRows,
    subspace: Subspace,
    free: Array | None,
    near: AbsorbedOptimum | None,
) -> tuple[Array, Array]:
    """The starting coefficients, and the effects that go with the columns as they are."""
    problem = absorbed.coefficients
    likelihood = problem.likelihood_on(subspace)
    level, *other_levels = problem.levels
    warm = None
    if not grouped.rows.count:
        return subspace.origin, np.zeros(len(absorbed.separated))
    if near is not None and near.finite.rows.count and not near.effects.directions.any():
        free = subspace.coordinates(near.point) if free is None else free
        moved = near.likelihood.subspace.coordinates(subspace.point(free)) - near.free
        warm = near.effects.values - moved @ near.projection.slopes + grouped.shift(subspace.point(free))
    elif free is None:
        free = np.zeros(len(subspace))
        if problem.family.extra:
            free = starts.flat_start(problem.scales.scaling_sample, likelihood, [0.0, *other_levels])
        if absorbed.pilot is not None and len(free):
            free = piloted(absorbed.pilot, likelihood, free, level, problem.scales)
    point = subspace.point(free)
    return point, starting_effects(grouped, likelihood, free, level, warm) - grouped.shift(point)
