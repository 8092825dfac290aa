"""Where Newton's method sets out: constant predictors, improved on ever larger samples of the rows."""

from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from countfit.design.memory import MemoryRows, spread_positions
from countfit.design.rows import SAMPLE_GROWTH, Block, Rows
from countfit.engine import newton
from countfit.engine.accumulate import Sums, accumulate, reach
from countfit.engine.boundary import slack, valid_start
from countfit.engine.climb import Scales
from countfit.engine.feasible import FeasibleSteps
from countfit.engine.limits import drift_of, normalized
from countfit.engine.newton import Gauge, Objective
from countfit.engine.problem import Likelihood
from countfit.engine.separation import column_sizes
from countfit.families import Family, Outcome
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

SMALLEST_SAMPLE = 2_500
SAMPLE_PER_COEFFICIENT = 30
# A weak pull towards the start keeps a sample's estimates finite where it lacks a level or its events.
SAMPLE_RIDGE = 0.1


def samples(rows: Rows) -> list[Rows]:
    """Ever larger samples, the last being all the rows."""
    chain = [rows]
    least = max(SMALLEST_SAMPLE, SAMPLE_PER_COEFFICIENT * rows.design.size)
    while chain[0].count >= 4 * least:
        chain.insert(0, chain[0].starting_sample(max(chain[0].count // SAMPLE_GROWTH, least)))
    return chain


def with_rare_rows(chain: list[Rows], rows: MemoryRows, unseen: Array) -> list[Rows]:
    """The samples, joined by the rows that move along directions (n, P) in which the smallest has none.

    Otherwise a rare level would get its first estimate on all the rows, at the price of several passes.
    """
    if not len(unseen):
        return chain
    mixture = np.random.default_rng(0).uniform(1, 2, len(unseen))
    direction = rows.design.to_slots(mixture @ normalized(unseen, column_sizes(chain[0], rows.design)))

    def moving(block: Block) -> Array:
        return np.any([np.broadcast_to(np.abs(rate) > 1e-8, len(block)) for rate in drift_of(block, direction)], axis=0)

    rare = np.flatnonzero(rows.collect(moving))
    sizes = [each.count for each in chain[:-1]]
    return [*(rows.take(np.union1d(spread_positions(rows.count, n), rare[:: len(rare) // n + 1])) for n in sizes), rows]


def pooled_outcome(rows: Rows) -> tuple[Outcome, list[Array | None]]:
    """The outcome and the offsets of a sample, in one piece."""

    def joined(parts: tuple[PerRow, ...]) -> Array | None:
        return None if parts[0] is None else np.concatenate(parts)

    blocks = rows.fold(lambda block: [(block.outcome, list(block.offsets))], list.__add__)
    if len(blocks) == 1:
        return blocks[0]
    fields = zip(*((o.y, o.exposure, o.trials, o.weight, o.freq, *offsets) for o, offsets in blocks), strict=True)
    y, *rest = map(joined, fields)
    assert y is not None
    return Outcome(y, *rest[:4]), rest[4:]


def constants(family: Family, obs: Outcome, offsets: list[Array | None]) -> list[float]:
    """The family's starting constants, less what the offsets already give."""
    start = family.start(obs)
    for k, (part, offset) in enumerate(zip(family.parts, offsets, strict=True)):
        if offset is not None and part.link.multiplies:
            start[k] -= offset.max() + np.log(obs.average(np.exp(offset - offset.max())))
        elif offset is not None:
            start[k] -= obs.average(offset)
    return start


def typical_size(family: Family, obs: Outcome) -> float:
    """Of the first predictor, under a link that gives it units; otherwise one."""
    return abs(family.start(obs.with_y(np.abs(obs.y)))[0]) if family.link.has_units else 1.0


def flat_start(rows: Rows, likelihood: Likelihood, levels: list[float]) -> Array:
    """The point whose predictors, without their offsets, are nearest to these constants."""
    basis = likelihood.basis
    design = likelihood.basis.design
    if basis.plain and all(layout.has_intercept for layout in design.layouts):
        z = np.zeros(len(basis))
        for span, level in zip(design.spans, levels, strict=True):
            z[span.start] = level
        return z

    def distance(block: Block, eta: list[PerRow]) -> Jet:
        jet: Jet = {}
        for k, (level, offset) in enumerate(zip(levels, block.offsets, strict=True)):
            jet[(k,)] = level - eta[k] + (0.0 if offset is None else offset)
            jet[k, k] = -1.0
        return jet

    sums = accumulate(rows, basis, np.zeros(len(basis)), distance, weighted=False)
    factor = linear.cholesky(sums.information + 1e-10 * np.diag(np.maximum(sums.information.diagonal(), 1e-100)))
    return (
        linear.ridge_solve(sums.information, sums.gradient) if factor is None else linear.solve(factor, sums.gradient)
    )


def inside_domain(rows: Rows, likelihood: Likelihood, z: Array, scales: Scales, safe: Array | None = None) -> Array:
    """z, or a valid point near it; towards `safe`, if that is known to be valid."""
    if not likelihood.edges:
        return z
    for _ in range(1 if safe is None else 8):
        on_edge, least = slack(rows, likelihood, z)
        if not on_edge and least > 1e-8 * likelihood.unit:
            return z
        z = z if safe is None else (z + safe) / 2
    if safe is not None:
        return safe
    return valid_start(rows, likelihood, z, reach(scales.glance, likelihood.basis).max(axis=0))


class _Approach(NamedTuple):
    z: Array
    value: float
    information: Array


def candidates(chain: list[Rows], likelihood: Likelihood, flat: Array, scales: Scales) -> list[Array]:
    """Starts for the fit to all rows, which end `chain`: one for each maximum that might be the highest."""
    pilots = likelihood.family.pilots()
    if len(chain) == 1 and not pilots:
        return [_with_mean_fitted(chain[0], likelihood, flat) if likelihood.family.extra else flat]
    gauge = scales.gauge(likelihood)
    points = [_on_sample(chain[0], replace(likelihood, family=pilot), flat, flat, gauge, 1.0).z for pilot in pilots]
    points = [*(inside_domain(chain[0], likelihood, z, scales, flat) for z in points), flat]
    for rows, larger in pairwise(chain):
        # One more step would gain less than the sample's own error, unless maxima are to be compared.
        enough = 0.5 * np.sqrt(len(flat) * rows.count) if len(points) == 1 else 0.1
        # Maxima are compared under one ridge; a single one is better held to where the last sample left it.
        centre = points[0] if len(points) == 1 else flat
        found = [_on_sample(rows, likelihood, z, centre, gauge, enough) for z in points]
        found = _contenders(found, rows.count, gauge.tick)
        if larger is chain[-1] and not likelihood.edges:
            found = [_on_gradients(larger, likelihood, each, rows.count, gauge) for each in found]
            if len(found) == 1 and isinstance(larger, MemoryRows):
                found = [found[0]._replace(z=_polished(larger, likelihood, found[0].z, gauge))]
        points = [inside_domain(larger, likelihood, each.z, scales, flat) for each in found]
    return points


def _with_mean_fitted(rows: Rows, likelihood: Likelihood, flat: Array) -> Array:
    """One step in the mean alone. From constants, a joint step with the dispersion overshoots by far."""
    basis = likelihood.basis
    if not (basis.plain and basis.design.layouts[-1].constant) or likelihood.edges:
        return flat
    mean = basis.design.spans[0]
    _, gradient, information = likelihood.evaluate(rows, flat)
    if (factor := linear.cholesky(information[mean, mean])) is None:
        return flat
    z = flat.copy()
    z[mean] += (step := linear.solve(factor, gradient[mean]))
    # Beyond a change of about one in a typical row, the step is no guide.
    if not step.dot(gradient[mean]) < information[0, 0]:
        return flat
    # The information across the two fades along the step, so half of it counts.
    change = (gradient[-1] - information[-1, mean].dot(step) / 2) / information[-1, -1]
    z[-1] += change if information[-1, -1] > 0 and abs(change) < 1 else 0.0
    return z


def _contenders(found: list[_Approach], rows: int, tick: float) -> list[_Approach]:
    """The distinct maxima that aren't lower than the highest by more than sampling could explain."""
    best, *others = sorted(found, key=lambda each: -each.value)
    kept = [best]
    for each in others:
        distinct = all((each.z - other.z) @ each.information @ (each.z - other.z) > tick for other in kept)
        if distinct and each.value > best.value - 2 * np.sqrt(rows) * tick:
            kept.append(each)
    return kept


def _on_gradients(rows: Rows, likelihood: Likelihood, start: _Approach, sampled: int, gauge: Gauge) -> _Approach:
    """The first steps on all rows can borrow the sample's information, which is most of a pass's cost."""
    information = start.information * (rows.count / sampled)

    def objective(z: Array) -> Sums:
        return likelihood.evaluate(rows, z, order=1)._replace(information=information)

    return _approach(objective, start.z, gauge, sampled / max(len(start.z), 1), most=3)


def _polished(rows: Rows, likelihood: Likelihood, z: Array, gauge: Gauge) -> Array:
    """Steps under one information of all the rows, until the next pass should be the last."""
    information: list[Array] = []

    def objective(point: Array) -> Sums:
        sums = likelihood.evaluate(rows, point, order=1 if information else 2)
        information[:] = information or [sums.information]
        return sums._replace(information=information[0])

    rate = None
    for now in islice(newton.iterates(objective, z, gauge), 6):
        if now.factor is None:
            break
        z = now.z + now.step if now.size < 1 else now.z
        # Each step leaves about the share of itself by which the first one changed the rows' weights.
        rate = rate or now.size
        if rate > 0.3 or now.size * rate < 0.6 * gauge.tolerance:
            break
    return z


def _on_sample(
    rows: Rows, likelihood: Likelihood, start: Array, centre: Array, gauge: Gauge, enough: float
) -> _Approach:
    ridge = SAMPLE_RIDGE * gauge.tick * gauge.limited**2

    def objective(z: Array) -> Sums:
        value, gradient, information = likelihood.evaluate(rows, z)
        pull = ridge * (z - centre)
        return Sums(value - pull @ (z - centre) / 2, gradient - pull, information + np.diag(ridge))

    stepper = FeasibleSteps(rows, likelihood, nearest=1e-3) if likelihood.edges else None
    return _approach(objective, start, gauge, enough, stepper=stepper)


def _approach(
    objective: Objective, z: Array, gauge: Gauge, enough: float, most: int = 30, stepper: FeasibleSteps | None = None
) -> _Approach:
    """Climb until the decrement is `enough`, and then take one more step unseen, if it is a modest one."""
    best = _Approach(z, -np.inf, np.eye(len(z)))
    for now in islice(newton.iterates(objective, z, gauge, stepper=stepper), most):
        modest = now.factor is not None and np.abs(now.step * gauge.limited).max(initial=0) < 1
        if modest and now.decrement < enough * gauge.tick:
            return _Approach(now.z + now.step, now.sums.value + now.decrement / 2, now.sums.information)
        best = _Approach(now.z, now.sums.value, now.sums.information)
        if now.converged or now.blocked >= 3:
            break
    return best
