"""The average prediction at each level of a factor that only shifts the predictors."""

import numpy as np
from numpy.polynomial import chebyshev

from countfit.data.columns import Column
from countfit.effects.averages import Averages, Scenario, averaged
from countfit.effects.ratio import linear_change, plan_of_levels
from countfit.effects.uncertainty import gradient_of_linear
from countfit.effects.variables import Raw, Variables

# Each number of nodes is tried in turn, if the levels are over twice as many.
NODES = (24, 72)
# The last terms of a series that has converged, as a share of its least value.
NEGLIGIBLE = 1e-13


def level_shifts(variables: Variables, raw: Raw) -> Averages | None:
    """(levels - 1, K): what each later level adds to the first one's predictors; None unless it is so in every row."""
    estimate = variables.estimate
    is_ordinary = estimate.is_interior and not (estimate.aliases or estimate.likelihood.edges)
    if raw.kind == "numbers" or raw.axis is None or not is_ordinary or variables.partners(raw.name):
        return None
    change = linear_change(variables, plan_of_levels(raw, raw.axis))
    return Averages(change.estimated(estimate)[0], gradient_of_linear(estimate, change.weights))


def shifted(name: str, first: Column, shifts: Averages) -> Scenario:
    return lambda rows: rows.shifted(name, first, shifts)


def interpolated_means(variables: Variables, raw: Raw) -> Averages | None:
    """(levels, L), at a cost that doesn't grow with the levels; None where that can't be exact, or saves nothing.

    If the levels shift one predictor, the average is a smooth function of the shift, which a Chebyshev series gives.
    """
    if raw.axis is None or len(raw.axis.values) <= 2 * NODES[0] or (shifts := level_shifts(variables, raw)) is None:
        return None
    moves = shifts.gradient.any(axis=(0, 2))
    if moves.sum() != 1:
        return None
    k = int(moves.argmax())
    shift, slope = np.append(0.0, shifts.values[:, k]), np.pad(shifts.gradient[:, k], ((1, 0), (0, 0)))
    middle, half = (shift.max() + shift.min()) / 2, max(np.ptp(shift) / 2, 0.1)
    for count in (count for count in NODES if 2 * count < len(shift)):
        nodes = chebyshev.chebpts1(count)
        held = [Averages(moves * (middle + half * node), np.zeros_like(shifts.gradient[0])) for node in nodes]
        found = averaged(variables, [shifted(raw.name, raw.axis.values[:1], each) for each in held])
        to_series = np.linalg.inv(chebyshev.chebvander(nodes, count - 1))
        series = to_series @ found.values
        if (np.abs(series[-3:]) < NEGLIGIBLE * np.abs(found.values).min(axis=0)).all():
            terms = chebyshev.chebvander((shift - middle) / half, count - 1)
            rates = terms[:, :-1] @ chebyshev.chebder(series) / half
            gradient = np.tensordot(terms @ to_series, found.gradient, 1) + rates[:, :, None] * slope[:, None]
            return Averages(terms @ series, gradient)
    return None
