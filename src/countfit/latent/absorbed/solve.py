"""The supremum of a likelihood with absorbed effects, from the best start at hand and out to any limit."""

from dataclasses import replace

import numpy as np

from countfit.design.rows import MemoryRows
from countfit.latent.absorbed.grouped_rows import GroupedRows
from countfit.latent.absorbed.levels import Factors, Levels
from countfit.latent.absorbed.modification import Modification
from countfit.latent.absorbed.optimum import AbsorbedOptimum, Projection
from countfit.latent.absorbed.phase import NO_ROWS, AbsorbedPhase
from countfit.latent.absorbed.problem import AbsorbedProblem
from countfit.latent.absorbed.separation import Separation, separate
from countfit.latent.absorbed.starts import start_from_sample, starting_effects
from countfit.latent.absorbed.system import System
from countfit.latent.absorbed.tolerances import (
    SEPARATION_GAIN,
)
from countfit.latent.absorbed.within import Identified, identify_within
from countfit.numerics.types import Array
from countfit.solver import starts
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import Visit, maximize
from countfit.solver.problem import Problem
from countfit.solver.subspace import Subspace


@np.errstate(all="ignore")
def solve_absorbed(
    absorbed: AbsorbedProblem,
    subspace: Subspace | None = None,
    start: Array | None = None,
    near: AbsorbedOptimum | None = None,
    modification: Modification | None = None,
) -> AbsorbedOptimum:
    """The supremum over the effects and a `subspace` of the coefficients. `near` is a maximum to take effects from.

    With a `modification`, it is that of the modified profile likelihood.
    """
    return _supremum_from(_first_phase(absorbed, subspace, start, near), modification)


@np.errstate(all="ignore")
def with_coefficients_of(optimum: AbsorbedOptimum, absorbed: AbsorbedProblem) -> AbsorbedOptimum:
    """The maximum over the effects alone, with another maximum's coefficients, information and dispersion."""
    subspace = optimum.ordinary.subspace
    held = subspace.moved_to(optimum.point).select(np.zeros(len(subspace), dtype=bool))
    phase = _first_phase(absorbed, held, np.zeros(0), None)
    found = _supremum_from(replace(phase, likelihood=replace(phase.likelihood, limit=optimum.ordinary.limit)), None)
    found = replace(
        found,
        likelihood=replace(found.likelihood, subspace=subspace),
        ordinary=replace(found.ordinary, subspace=subspace),
        free=optimum.free,
        information=optimum.information,
    )
    return replace(found, projection=found.projected(Likelihood.terms))


def common_effect(problem: Problem, subspace: Subspace) -> float:
    """The best effect for all rows alike, at the origin of this subspace without directions."""
    rows = problem.rows
    assert isinstance(rows, MemoryRows)
    levels = Levels(Factors(("",), (1,)), (np.zeros(rows.count, dtype=np.uint32),))
    effects = solve_absorbed(AbsorbedProblem.prepare(GroupedRows(rows, levels), problem.family, subspace)).effects
    if effects.any_separated:
        return float(problem.family.link.far[int(effects.separated[0] > 0)] or 0.0)
    return float(effects.values[0])


def _first_phase(
    absorbed: AbsorbedProblem, subspace: Subspace | None, start: Array | None, near: AbsorbedOptimum | None
) -> AbsorbedPhase:
    """The phase at the start, without the rows that are known to be separated."""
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
    point, effects = _start(absorbed, separation.rest.grouped, subspace, start, near)
    return AbsorbedPhase.on(absorbed, subspace, separation, point, effects)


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
        warm = near.effects_at(subspace.point(free)) + grouped.shift(subspace.point(free))
    elif free is None:
        free = np.zeros(len(subspace))
        if problem.family.extra:
            free = starts.constant_start(problem.scales.scaling_sample, likelihood, [0.0, *other_levels])
        if absorbed.starting_sample is not None and len(free):
            free = start_from_sample(absorbed.starting_sample, likelihood, free, level, problem.scales)
    point = subspace.point(free)
    return point, starting_effects(grouped, likelihood, free, level, warm) - grouped.shift(point)


def _supremum_from(first: AbsorbedPhase, modification: Modification | None) -> AbsorbedOptimum:
    """The supremum that Newton's method reaches from the start of this phase, out to any limit."""
    phase, current, visits = maximize(first)
    grouped = phase.separation.rest.grouped
    if current is NO_ROWS:
        nothing = Projection(System.unweighted(grouped.levels), np.zeros((0, len(first.effects))))
        return phase.optimum(0.0, np.zeros((0, 0)), nothing, visits[:-1])
    if modification is not None:
        return _modified_from(phase.reached(current), modification, visits)
    complement = phase.run.refined()
    projection = Projection.of(grouped, phase.likelihood.subspace, complement)
    return phase.reached(current).optimum(
        current.sums.value + current.decrement / 2, complement.sums.information, projection, visits
    )


def _modified_from(phase: AbsorbedPhase, modification: Modification, visits: tuple[Visit, ...]) -> AbsorbedOptimum:
    """The maximum of the modified profile likelihood, from a phase that starts at that of the likelihood.

    Rows at a limit of the mean stay there. The effects can hide all the overdispersion, so theta is freed again.
    """
    if phase.likelihood.limit:
        phase = phase.off_dispersion_limit()
    found, diverges = phase.modified_maximum(modification)
    while diverges and (further := phase.moved_to(found.free, found.effects).at_dispersion_limit(SEPARATION_GAIN)):
        phase = further
        found, diverges = phase.modified_maximum(modification)
    subspace = phase.likelihood.subspace
    projection = Projection.of(phase.separation.rest.grouped, subspace, found.complement)
    visits = (*visits, Visit(subspace, found.free, found.sums.value - found.penalty))
    optimum = phase.moved_to(found.free, found.effects).optimum(
        found.sums.value, found.sums.information, projection, visits
    )
    return replace(optimum, penalty=found.penalty)
