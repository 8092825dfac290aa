"""Starts for the fit to all the rows: the rough maxima of simpler models, and of ever larger samples."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from countfit.design.rows import MemoryRows, Rows
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver import newton
from countfit.solver.accumulate import Sums
from countfit.solver.feasible_steps import FeasibleSteps
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import run_until
from countfit.solver.newton import Objective, StepScaling
from countfit.solver.newton_run import Scales
from countfit.solver.starts import inside_domain
from countfit.solver.stopping import OnePassLeft, SmallGain
from countfit.solver.tolerances import SAMPLE_SLACK

# A weak ridge towards the start keeps a sample's estimates finite where it lacks a level or its events.
SAMPLE_RIDGE = 0.1
# A sample's relative error in the third derivatives is about this many times that in the information.
THIRD_DERIVATIVE_ERROR = 2.0
# The most steps on a sample, and on all the rows with a sample's information.
MOST_SAMPLE_STEPS = 30
MOST_BORROWED_STEPS = 3
# The decrements, in rows' log-likelihoods, that end the fit of a simpler model, and that of a maximum with rivals.
SIMPLER_MODEL_GAIN = 1.0
COMPARED_GAIN = 0.1


class _RoughMaximum(NamedTuple):
    """A rough maximum, with its value and the information near it."""

    free: Array
    value: float
    information: Array


def candidates(subsamples: list[Rows], likelihood: Likelihood, constant: Array, scales: Scales) -> list[Array]:
    """The starts for the fit to all rows, which end `subsamples`: one for each maximum that might be the highest."""
    starting_models = likelihood.family.starting_models()
    if len(subsamples) == 1 and not starting_models:
        return [_with_mean_fitted(subsamples[0], likelihood, constant) if likelihood.family.extra else constant]
    scaling = scales.scaling(likelihood)
    points = [
        _on_sample(subsamples[0], simpler, constant, constant, scaling, SIMPLER_MODEL_GAIN).free
        for simpler in (replace(likelihood, family=family) for family in starting_models)
    ]
    points = [*(inside_domain(subsamples[0], likelihood, free, scales, constant) for free in points), constant]
    for rows, larger in pairwise(subsamples):
        # One more step would gain less than the sample's own error, unless maxima are to be compared.
        enough = 0.5 * np.sqrt(len(constant) * rows.count) if len(points) == 1 else COMPARED_GAIN
        # Maxima are compared under one ridge; a single one is better held to where the last sample left it.
        centre = points[0] if len(points) == 1 else constant
        found = [_on_sample(rows, likelihood, free, centre, scaling, enough) for free in points]
        found = _distinct_maxima(found, rows.count, scaling.loglik_scale)
        if larger is subsamples[-1] and not likelihood.bounds:
            found = [_on_gradients(larger, likelihood, each, rows.count, scaling) for each in found]
            if len(found) == 1 and isinstance(larger, MemoryRows):
                free = _with_information_held(larger, subsamples[:-2], likelihood, found[0].free, scaling)
                found = [found[0]._replace(free=free)]
        points = [inside_domain(larger, likelihood, each.free, scales, constant) for each in found]
    return points


def _with_mean_fitted(rows: Rows, likelihood: Likelihood, constant: Array) -> Array:
    """The start after one step in the mean alone. From constants, a joint step with the dispersion overshoots."""
    subspace = likelihood.subspace
    if not (subspace.plain and subspace.design.layouts[-1].constant) or likelihood.bounds:
        return constant
    mean = subspace.design.spans[0]
    _, gradient, information = likelihood.evaluate(rows, constant)
    if (factor := linear.cholesky(information[mean, mean])) is None:
        return constant
    free = constant.copy()
    free[mean] += (step := linear.solve(factor, gradient[mean]))
    # Beyond a change of about one in a typical row, the step is no guide.
    if not step.dot(gradient[mean]) < information[0, 0]:
        return constant
    # The information across the two fades along the step, so half of it counts.
    change = (gradient[-1] - information[-1, mean].dot(step) / 2) / information[-1, -1]
    free[-1] += change if information[-1, -1] > 0 and abs(change) < 1 else 0.0
    return free


def _distinct_maxima(found: list[_RoughMaximum], rows: int, loglik_scale: float) -> list[_RoughMaximum]:
    """The distinct maxima that aren't lower than the highest by more than sampling could explain."""
    best, *others = sorted(found, key=lambda each: -each.value)
    kept = [best]
    for each in others:
        distinct = all(
            (each.free - other.free) @ each.information @ (each.free - other.free) > loglik_scale for other in kept
        )
        if distinct and each.value > best.value - 2 * np.sqrt(rows) * loglik_scale:
            kept.append(each)
    return kept


def _on_gradients(
    rows: Rows, likelihood: Likelihood, start: _RoughMaximum, sampled: int, scaling: StepScaling
) -> _RoughMaximum:
    """The start after a few steps on all rows with the sample's information, which saves most of a pass's cost."""
    information = start.information * (rows.count / sampled)

    def objective(free: Array) -> Sums:
        return likelihood.evaluate(rows, free, order=1)._replace(information=information)

    return _rough_maximum(objective, start.free, scaling, sampled / max(len(start.free), 1), MOST_BORROWED_STEPS)


def _with_information_held(
    rows: Rows, small_samples: list[Rows], likelihood: Likelihood, free: Array, scaling: StepScaling
) -> Array:
    """The start after steps under one information of all the rows, until the next pass should be the last."""
    sums = likelihood.evaluate(rows, free)
    information = sums.information
    rule = OnePassLeft(scaling.tolerance)
    known: Sums | None = sums
    # A model with no coefficient, such as an offset alone, has no step to correct.
    if not len(free):
        return free
    if small_samples and (better := _corrected_step(rows.count, small_samples[-1], likelihood, free, sums, scaling)):
        free = better.free
        if rule.is_near(better.error):
            return free
        information = better.information
        rule.rate = better.rate
        known = None

    def objective(point: Array) -> Sums:
        return likelihood.evaluate(rows, point, order=1)._replace(information=information)

    last = run_until(rule, newton.iterates(objective, free, scaling, known)).last
    if last is None or last.factor is None:
        return free
    return last.free + last.step if last.size < 1 else last.free


class _CorrectedStep(NamedTuple):
    """A step's end and the information there. A step of size `error` is left, and it leaves the share `rate`."""

    free: Array
    information: Array
    error: float
    rate: float


def _corrected_step(
    count: int, sample: Rows, likelihood: Likelihood, free: Array, sums: Sums, scaling: StepScaling
) -> _CorrectedStep | None:
    """Newton's step from the `sums` of all `count` rows, and then the step that it leaves, as a sample estimates it.

    The sample gives only the departure from a quadratic, so its error is a share of something small: this is a
    difference estimator. It usually saves a pass. None if the step is long, or the sample is no guide to the rows.
    """
    first = newton.newton_step(free, sums, scaling)
    if first.factor is None or not first.size < OnePassLeft.SLOWEST_RATE:
        return None
    weight = count / sample.count
    before = likelihood.evaluate(sample, free)
    linear_change = before.information @ first.step
    missed = np.abs((linear.solve(first.factor, weight * linear_change) - first.step) * scaling.sensitivity).max()
    if not THIRD_DERIVATIVE_ERROR * missed < first.size:
        return None
    after = likelihood.evaluate(sample, free + first.step)
    gradient = weight * (after.gradient - before.gradient + linear_change)
    information = sums.information + weight * (after.information - before.information)
    second = newton.newton_step(free + first.step, Sums(sums.value, gradient, information), scaling)
    if second.factor is None or not second.size < first.size:
        return None
    rate = THIRD_DERIVATIVE_ERROR * missed
    return _CorrectedStep(second.free + second.step, information, second.size * rate / first.size, rate)


def _on_sample(
    rows: Rows, likelihood: Likelihood, start: Array, centre: Array, scaling: StepScaling, enough: float
) -> _RoughMaximum:
    """The rough maximum on a sample, under a weak ridge towards `centre`."""
    ridge = SAMPLE_RIDGE * scaling.loglik_scale * scaling.cap_units**2

    def objective(free: Array) -> Sums:
        value, gradient, information = likelihood.evaluate(rows, free)
        shrinkage = ridge * (free - centre)
        return Sums(value - shrinkage @ (free - centre) / 2, gradient - shrinkage, information + np.diag(ridge))

    stepper = FeasibleSteps(rows, likelihood, nearest=SAMPLE_SLACK) if likelihood.bounds else None
    return _rough_maximum(objective, start, scaling, enough, stepper=stepper)


def _rough_maximum(
    objective: Objective,
    free: Array,
    scaling: StepScaling,
    enough: float,
    most: int = MOST_SAMPLE_STEPS,
    stepper: FeasibleSteps | None = None,
) -> _RoughMaximum:
    """Iterate until the decrement is below `enough`, and then take one more step unchecked, if it is a modest one."""
    run = run_until(SmallGain(scaling, enough, most), newton.iterates(objective, free, scaling, stepper=stepper))
    last = run.last
    if last is None:
        return _RoughMaximum(free, -np.inf, np.eye(len(free)))
    if run.is_accepted:
        return _RoughMaximum(last.free + last.step, last.sums.value + last.decrement / 2, last.sums.information)
    return _RoughMaximum(last.free, last.sums.value, last.sums.information)
