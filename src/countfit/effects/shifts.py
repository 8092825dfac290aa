"""Average predictions and slopes for variables that only shift the predictors, alike in every row."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from numpy.polynomial import chebyshev

from countfit.data.columns import Column
from countfit.effects import forms
from countfit.effects.averages import Averages, Scenario, averaged, changed
from countfit.effects.axes import Axis, RawVariable
from countfit.effects.grid import Linear, columns_at, linear_grid
from countfit.effects.plans import Rise, linear_change, plan_of_levels, plan_of_rise
from countfit.effects.uncertainty import gradient_of_linear
from countfit.effects.variables import Variables
from countfit.model.fitted import FittedModel

# Each number of nodes is tried in turn, if the levels are over twice as many.
NODES = (24, 72)
# The last terms of a series that has converged, as a share of its least value.
NEGLIGIBLE = 1e-13
# The step in a predictor, for central differences.
SHIFT = 2e-5


def uniform_shifts(variables: Variables, raw: RawVariable) -> Averages | None:
    """What a variable adds to the predictors, if that is the same in every row; otherwise None.

    The shape is (levels - 1, K), for each later level against the first, or (1, K) for a unit of a number.
    """
    estimate = variables.estimate
    if not _is_ordinary(estimate) or variables.partners(raw.name):
        return None
    if raw.axis is None:
        terms = (term.variables for _, term in variables.terms_with(raw.name))
        is_linear = all(len(nodes) == 1 and forms.is_linear(nodes[0], raw.name) for nodes in terms)
        # `SHIFT` is small only beside a predictor without units.
        if not is_linear or estimate.family.link.has_units:
            return None
    return shifts_of(variables, raw)


def shifts_of(variables: Variables, raw: RawVariable) -> Averages:
    """The `uniform_shifts` of a variable that is known to have them."""
    estimate = variables.estimate
    size = (max(raw.seen.spread, abs(raw.seen.mean)) or 1.0) if raw.axis is None else 1.0
    plan = plan_of_rise(raw, Rise(by=size)) if raw.axis is None else plan_of_levels(raw, raw.axis)
    change = linear_change(variables, plan)
    return Averages(change.estimated(estimate)[0], gradient_of_linear(estimate, change.weights)) * (1 / size)


def shifted(first: Mapping[str, Column], shifts: Averages | None) -> Scenario:
    return lambda rows: rows.shifted(first, shifts)


def means_with_values(variables: Variables, axes: Sequence[Axis]) -> Averages:
    """The average means (cells, L) with each combination of the axes' values set in every row.

    Where the values only shift the predictors, the rows are built once, and a log link needs only one average.
    """
    estimate = variables.estimate
    names = {axis.name for axis in axes}
    terms = list(dict.fromkeys(each for axis in axes for each in variables.terms_with(axis.name)))
    if not (terms and _is_ordinary(estimate) and all(names.issuperset(variables.names_in(term)) for _, term in terms)):
        cells = np.ndindex(*map(len, axes))
        return averaged(variables, [changed(partial(columns_at, axes, cell)) for cell in cells])
    grid = linear_grid(variables, terms, axes, [], {name: raw.example for name, raw in variables.all.items()})
    offsets = grid.offsets.reshape(-1, grid.offsets.shape[-1])
    flat = Linear(grid.weights.reshape(*offsets.shape, -1), offsets)
    change = flat - flat[:1]
    shifts = Averages(change.estimated(estimate)[0], gradient_of_linear(estimate, change.weights))
    first = {axis.name: axis.values[:1] for axis in axes}
    if variables.is_proportional and offsets.shape[1] == 1:
        base = averaged(variables, [shifted(first, None)])
        ratios = np.exp(shifts.values)
        gradient = ratios[..., None] * (base.gradient + base.values[..., None] * shifts.gradient)
        return Averages(ratios * base.values, gradient)
    if (means := interpolated_means(variables, first, shifts[1:])) is not None:
        return means
    return averaged(variables, [shifted(first, shifts[j]) for j in range(len(offsets))])


def _is_ordinary(estimate: FittedModel) -> bool:
    """Whether every predictor is finite and estimable, and so can be shifted."""
    return estimate.is_interior and not (estimate.aliases or estimate.likelihood.bounds)


def slopes_from_shifts(variables: Variables, each: Sequence[Averages]) -> Averages:
    """The average slopes (numbers, L) of the mean, from the shifts (K,) of each number.

    By the chain rule, all share the slope in each predictor.
    """
    # A number's shifts end at the last predictor that it is in.
    places = np.eye(max(len(own.values) for own in each))
    padded = [(own, places[:, : len(own.values)]) for own in each]
    shifts = Averages.stacked([Averages(place @ own.values, place @ own.gradient) for own, place in padded])
    moved = np.flatnonzero(shifts.values.any(axis=0) | shifts.gradient.any(axis=(0, 2)))
    steps = SHIFT * np.eye(shifts.values.shape[1])[moved]
    still = np.zeros_like(shifts.gradient[0])
    ends = averaged(variables, [shifted({}, Averages(step, still)) for step in (*steps, *-steps)])
    rates = (ends[: len(moved)] - ends[len(moved) :]) * (0.5 / SHIFT)
    values = shifts.values[:, moved]
    gradient = shifts.gradient[:, moved]
    gradient = np.tensordot(values, rates.gradient, 1) + np.einsum("kl,nkp->nlp", rates.values, gradient)
    return Averages(values @ rates.values, gradient)


def interpolated_means(variables: Variables, first: Mapping[str, Column], shifts: Averages) -> Averages | None:
    """The average means (levels, L), at the `first` and after each shift, at a cost that doesn't grow with the levels.

    It is None where that can't be exact, or saves nothing.

    If the levels shift one predictor, the average is a smooth function of the shift, which a Chebyshev series gives.
    """
    if len(shifts.values) < 2 * NODES[0]:
        return None
    moves = shifts.gradient.any(axis=(0, 2))
    if moves.sum() != 1 or shifts.values[:, ~moves].any():
        return None
    k = int(moves.argmax())
    shift = np.append(0.0, shifts.values[:, k])
    slope = np.pad(shifts.gradient[:, k], ((1, 0), (0, 0)))
    middle = (shift.max() + shift.min()) / 2
    half = max(np.ptp(shift) / 2, 0.1)
    for count in (count for count in NODES if 2 * count < len(shift)):
        nodes = chebyshev.chebpts1(count)
        held = [Averages(moves * (middle + half * node), np.zeros_like(shifts.gradient[0])) for node in nodes]
        found = averaged(variables, [shifted(first, each) for each in held])
        to_series = np.linalg.inv(chebyshev.chebvander(nodes, count - 1))
        series = to_series @ found.values
        if (np.abs(series[-3:]) < NEGLIGIBLE * np.abs(found.values).min(axis=0)).all():
            terms = chebyshev.chebvander((shift - middle) / half, count - 1)
            rates = terms[:, :-1] @ chebyshev.chebder(series) / half
            gradient = np.tensordot(terms @ to_series, found.gradient, 1) + rates[:, :, None] * slope[:, None]
            return Averages(terms @ series, gradient)
    return None
