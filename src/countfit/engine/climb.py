"""From a start to the supremum of a likelihood, through ill-conditioning and out to any limit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.engine import newton
from countfit.engine.accumulate import gram, reach
from countfit.engine.aliasing import rebased
from countfit.engine.basis import Basis
from countfit.engine.legs import Leg, ascend, stalled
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
        relative = extent[0] / likelihood.unit
        others = extent[1:].max(axis=0, initial=0.0)
        return Gauge(np.maximum(relative * RELATIVE_STRICTNESS, others), np.maximum(relative / 10, others), self.tick)


@dataclass(eq=False)
class Climb(Leg):
    """It starts at z. `free` is the basis before any limit was taken."""

    rows: Rows
    likelihood: Likelihood
    z: Array
    scales: Scales
    free: Basis

    def __post_init__(self) -> None:
        self.gauge = self.scales.gauge(self.likelihood)

    def to_top(self) -> Optimum:
        leg, now, iterations = ascend(self)
        return Optimum(
            leg.likelihood, landing(now), now.sums.value + now.decrement / 2, now.sums.information, iterations
        )

    def iterates(self) -> Iterator[Iterate]:
        return newton.iterates(partial(self.likelihood.evaluate, self.rows), self.z, self.gauge)

    def closeness(self, now: Iterate, delicate: bool) -> float:
        return stalled(now, self.gauge, self.likelihood.family.concave, delicate)

    def to_limit(self, now: Iterate, closeness: float) -> Self | None:
        limit = take_limit(self.rows, self.likelihood, now.z, self.free, closeness, self.scales.row_tick)
        return None if limit is None else replace(self, likelihood=limit, z=np.zeros(len(limit.basis)))

    def rebased(self, now: Iterate) -> Self | None:
        better = rebase(self.rows, self.likelihood, now.z)
        return None if better is None else replace(self, likelihood=better[0], z=better[1])

    def off_stationary(self, now: Iterate, is_suspect: bool) -> Self | None:
        if (is_suspect or self.likelihood.edges) and (off := _leave_flats(self.rows, self.likelihood, now, self.gauge)):
            return replace(self, likelihood=off[0], z=off[1])
        if now.factor is None:
            raise self.failure(now)
        return None

    def failure(self, last: Iterate | None) -> Exception:
        if last is None:
            return not_finite(self.likelihood.family)
        return still_moving(self.likelihood.family, coordinate_name(self.likelihood, self.gauge.furthest(last.step)))


def landing(now: Iterate) -> Array:
    """After the last step, unless that is a long one for no gain."""
    return now.z + now.step * (now.size < 1e-2)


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
        return likelihood, now.z + gauge.stretched(vectors[0], 0.1)
    flat = vectors[values <= 1e-11]
    kept = np.ones(len(basis), dtype=bool)
    kept[linear.pivot_columns(flat * gauge.reach)] = False
    limit = likelihood.limit.extended(flat=basis.direction(flat), sizes=column_sizes(rows, basis.design))
    reduced = basis.select(kept).moved_to(basis.point(now.z))
    return replace(likelihood, basis=reduced, limit=limit), np.zeros(len(reduced))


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
