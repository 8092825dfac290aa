"""From a start to the supremum of a likelihood, through ill-conditioning and out to any limit."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.engine import newton
from countfit.engine.accumulate import gram, reach
from countfit.engine.aliasing import rebased
from countfit.engine.newton import Gauge, Iterate
from countfit.engine.problem import Likelihood
from countfit.engine.separation import column_sizes, take_limit
from countfit.errors import ConvergenceError
from countfit.families import Family, Outcome
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# Where eta has units, steps are judged relative to its typical size, and more strictly.
RELATIVE_STRICTNESS = 1e4
MOST_REBASES = 8


class Blocked(Exception):
    """Newton's steps keep leaving the link's domain."""


@dataclass(frozen=True, eq=False)
class Optimum:
    """The maximum at z, with the observed information there. `value` omits the likelihood's constants."""

    likelihood: Likelihood
    z: Array
    value: float
    information: Array
    iterations: int
    penalty: float = 0.0

    @property
    def point(self) -> Array:
        """The finite part of the engine's coefficients."""
        return self.likelihood.basis.point(self.z)


@dataclass(frozen=True)
class Scales:
    """What is typical of the rows. `glance` are rows enough to show how large each column gets."""

    glance: Rows
    row_tick: float
    weight: float
    tolerance: float = newton.STEP_TOLERANCE

    @classmethod
    def of(cls, glance: Rows, family: Family, obs: Outcome) -> "Scales":
        """`obs` is the outcome of a sample."""
        weight = 1.0 if obs.multiplier is None else float(np.median(obs.multiplier))
        return cls(glance, family.typical_information(obs), weight)

    @property
    def tick(self) -> float:
        return self.row_tick * self.weight

    def gauge(self, likelihood: Likelihood) -> Gauge:
        extent = reach(self.glance, likelihood.basis)
        if not likelihood.family.link.has_units:
            total = np.maximum.reduce(extent)
            return Gauge(total, total, self.tick, self.tolerance)
        relative, others = extent[0] / likelihood.unit, extent[1:].max(axis=0, initial=0.0)
        return Gauge(np.maximum(relative * RELATIVE_STRICTNESS, others), np.maximum(relative / 10, others), self.tick)


def climb(rows: Rows, likelihood: Likelihood, z: Array, scales: Scales, cautious: bool = False) -> Optimum:
    """A `cautious` climb gives up, with `Blocked`, as soon as the edge of the link's domain is in its way."""
    free, family = likelihood.basis, likelihood.family
    iterations = rebases = 0
    while True:
        gauge = scales.gauge(likelihood)
        moved: tuple[Likelihood, Array] | None = None
        last, next_look = None, np.inf
        for now in newton.iterates(partial(likelihood.evaluate, rows), z, gauge):
            last, iterations = now, iterations + 1
            if iterations > newton.MOST_ITERATIONS or (cautious and now.blocked >= 3):
                break
            if not (now.converged or now.persisted >= 2 or now.factor is None):
                continue
            delicate = is_delicate(now)
            closeness = stalled(now, gauge, family.concave, delicate)
            if closeness and (now.converged or now.decrement < next_look):
                next_look = now.decrement * 1e-3
                if limit := take_limit(rows, likelihood, now.z, free, closeness, scales.row_tick):
                    moved = limit, np.zeros(len(limit.basis))
                    break
            if delicate and rebases < MOST_REBASES and (moved := rebase(rows, likelihood, now.z)):
                rebases += 1
                break
            if now.converged:
                if (delicate or closeness or likelihood.edges) and (
                    moved := _leave_flats(rows, likelihood, now, gauge)
                ):
                    break
                if now.factor is None:
                    break
                value = now.sums.value + now.decrement / 2
                z = now.z + now.step * (now.size < 1e-2)
                return Optimum(likelihood, z, value, now.sums.information, iterations)
        if moved is None:
            raise Blocked if cautious else _failure(likelihood, last, gauge)
        likelihood, z = moved


def is_delicate(now: Iterate) -> bool:
    return (
        now.factor is None or linear.amplification(now.factor, now.sums.information.diagonal()) > 10 * linear.DELICATE
    )


def stalled(now: Iterate, gauge: Gauge, concave: bool, delicate: bool) -> float:
    """How near its limit a row must be to count as heading there; 0 if Newton isn't drifting.

    In a concave likelihood any limit that the rows allow is the supremum, so it can be taken early. In
    another, a plateau may also be left inwards, which shows as a curvature of the wrong sign.
    """
    gain = now.decrement / gauge.tick
    if now.converged:
        # A long step can land so far out that the derivatives underflow, and the next is nothing.
        vanished = (now.sums.information.diagonal() < 1e-12 * gauge.tick * gauge.limited**2).any()
        return 1e-6 if delicate or vanished or now.size > 1e-3 else 0.0
    if now.persisted < 2 and not delicate:
        return 0.0
    if concave:
        return 0.5 if gain < 0.05 else 0.0
    return 1e-4 if gain < (1e-16 if now.factor is None else 1e-6) else 0.0


def _curvature_gram(rows: Rows, likelihood: Likelihood, z: Array) -> Array:
    """The information with each row's curvature made positive, and no terms across predictors."""

    def weights(block: Block, eta: list[PerRow]) -> Jet:
        jet = likelihood.terms(block, eta)
        sizes = [np.abs(jet[k, k]) for k in range(len(eta))]
        if likelihood.edges:
            # Under a bounded link a row can be linear in eta, and then only its slope shows that it counts.
            sizes[0] = sizes[0] + np.abs(jet[(0,)]) / likelihood.unit
        return {(k, k): size for k, size in enumerate(sizes)}

    return gram(rows, likelihood.basis, weights, z, weighted=True)


def rebase(rows: Rows, likelihood: Likelihood, z: Array) -> tuple[Likelihood, Array] | None:
    """Sound columns can still give an ill-conditioned information, when the rows' weights differ widely."""
    better = rebased(likelihood.basis, z, _curvature_gram(rows, likelihood, z))
    return None if better is None else (replace(likelihood, basis=better[0]), better[1])


def _leave_flats(rows: Rows, likelihood: Likelihood, now: Iterate, gauge: Gauge) -> tuple[Likelihood, Array] | None:
    """At a stationary point, step off a saddle, or set aside the directions without curvature."""
    basis = likelihood.basis
    reference = _curvature_gram(rows, likelihood, now.z).diagonal()
    reference = np.maximum(reference, 1e15 * newton.SPENT * gauge.tick * gauge.reach**2)
    values, vectors = linear.scaled_spectrum(now.sums.information, reference)
    if not len(values) or values[0] > 1e-11:
        return None
    if values[0] < -1e-7:
        return likelihood, now.z + 0.1 * vectors[0] / np.abs(vectors[0] * gauge.reach).max()
    flat = vectors[values <= 1e-11]
    kept = np.ones(len(basis), dtype=bool)
    kept[linear.pivot_columns(flat * gauge.reach)] = False
    limit = likelihood.limit.extended(flat=basis.direction(flat), sizes=column_sizes(rows, basis.design))
    reduced = basis.select(kept).moved_to(basis.point(now.z))
    return replace(likelihood, basis=reduced, limit=limit), np.zeros(len(reduced))


def _failure(likelihood: Likelihood, last: Iterate | None, gauge: Gauge) -> ConvergenceError:
    family = likelihood.family
    if last is None:
        return not_finite(family)
    return still_moving(family, coordinate_name(likelihood, int(np.argmax(np.abs(last.step) * gauge.reach))))


def coordinate_name(likelihood: Likelihood, f: int) -> str:
    """The last coefficient that coordinate f moves, in quotes."""
    basis = likelihood.basis
    moved = np.flatnonzero(basis.direction(1.0 * (np.arange(len(basis)) == f)))
    return repr(basis.design.names(likelihood.family)[moved[-1]])


def not_finite(family: Family, kind: str = "") -> ConvergenceError:
    return ConvergenceError(
        f"The {kind}{family.name} likelihood isn't finite at the starting values. Look for extreme values in "
        "the response, the offset and the weights; an offset under the log link must be a logarithm."
    )


def still_moving(family: Family, culprit: str, kind: str = "") -> ConvergenceError:
    return ConvergenceError(
        f"The {kind}{family.name} fit didn't converge: {culprit} was still moving. The data may say too little "
        f"about it; take out that term or use a simpler family.{family.advice}"
    )
