"""The first start for Newton's method, with constant predictors, and the samples of rows on which it is improved."""

import numpy as np

from countfit.design.rows import SAMPLE_GROWTH, Block, MemoryRows, Rows, spread_positions
from countfit.families import Family, Outcome
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver.accumulate import accumulate, largest_column_values
from countfit.solver.boundary import slack, valid_start
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Scales
from countfit.solver.recession import divergence_rates, normalized
from countfit.solver.separation import column_sizes
from countfit.solver.tolerances import CONSTANT_START_RIDGE, LEAST_DIAGONAL, RARE_ROW_RATE, START_SLACK

# The first sample has at least this many rows, in all and for each coefficient.
SMALLEST_SAMPLE = 2_500
SAMPLE_PER_COEFFICIENT = 30
# Rows are sampled if they are this many times as many.
WORTH_SAMPLING = 4
# An invalid start is moved halfway to a valid one so many times, and then replaced by it.
MOST_HALVINGS = 8


def samples(rows: Rows) -> list[Rows]:
    """Ever larger samples, the last being all the rows."""
    subsamples = [rows]
    least = max(SMALLEST_SAMPLE, SAMPLE_PER_COEFFICIENT * rows.design.size)
    while subsamples[0].count >= WORTH_SAMPLING * least:
        subsamples.insert(0, subsamples[0].starting_sample(max(subsamples[0].count // SAMPLE_GROWTH, least)))
    return subsamples


def with_rare_rows(subsamples: list[Rows], rows: MemoryRows, unseen: Array) -> list[Rows]:
    """The samples, joined by the rows that move along directions (n, P) in which the smallest has none.

    Otherwise a rare level would get its first estimate on all the rows, at the price of several passes.
    """
    if not len(unseen):
        return subsamples
    mixture = np.random.default_rng(0).uniform(1, 2, len(unseen))
    direction = rows.design.to_slots(mixture @ normalized(unseen, column_sizes(subsamples[0], rows.design)))

    def moving(block: Block) -> Array:
        return np.any(
            [np.broadcast_to(np.abs(rate) > RARE_ROW_RATE, len(block)) for rate in divergence_rates(block, direction)],
            axis=0,
        )

    rare = np.flatnonzero(rows.collect(moving))
    sizes = [each.count for each in subsamples[:-1]]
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
    """The typical size of the first predictor, under a link that gives it units; otherwise one."""
    return abs(family.start(obs.with_y(np.abs(obs.y)))[0]) if family.link.has_units else 1.0


def constant_start(rows: Rows, likelihood: Likelihood, levels: list[float]) -> Array:
    """The point whose predictors, without their offsets, are nearest to these constants."""
    subspace = likelihood.subspace
    design = likelihood.subspace.design
    if subspace.plain and all(layout.has_intercept for layout in design.layouts):
        free = np.zeros(len(subspace))
        for span, level in zip(design.spans, levels, strict=True):
            free[span.start] = level
        return free

    def distance(block: Block, eta: list[PerRow]) -> Jet:
        jet: Jet = {}
        for k, (level, offset) in enumerate(zip(levels, block.offsets, strict=True)):
            jet[(k,)] = level - eta[k] + (0.0 if offset is None else offset)
            jet[k, k] = -1.0
        return jet

    sums = accumulate(rows, subspace, np.zeros(len(subspace)), distance, weighted=False)
    factor = linear.cholesky(
        sums.information + CONSTANT_START_RIDGE * np.diag(np.maximum(sums.information.diagonal(), LEAST_DIAGONAL))
    )
    return (
        linear.ridge_solve(sums.information, sums.gradient) if factor is None else linear.solve(factor, sums.gradient)
    )


def inside_domain(rows: Rows, likelihood: Likelihood, free: Array, scales: Scales, safe: Array | None = None) -> Array:
    """The point `free`, or a valid one near it; towards `safe`, if that is known to be valid."""
    if not likelihood.bounds:
        return free
    for _ in range(1 if safe is None else MOST_HALVINGS):
        on_bound, least = slack(rows, likelihood, free)
        if not on_bound and least > START_SLACK * likelihood.unit:
            return free
        free = free if safe is None else (free + safe) / 2
    if safe is not None:
        return safe
    return valid_start(
        rows, likelihood, free, largest_column_values(scales.scaling_sample, likelihood.subspace).max(axis=0)
    )
