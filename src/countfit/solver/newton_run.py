"""The maximization of an ordinary likelihood from one start, through ill-conditioning and out to any limit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Self

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.errors import ConvergenceError
from countfit.families import Family, Outcome
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver import newton
from countfit.solver.accumulate import gram, largest_column_values
from countfit.solver.aliasing import rebased
from countfit.solver.likelihood import Likelihood
from countfit.solver.maximize import Phase, Visit, dense_limit_tolerance, maximize
from countfit.solver.newton import Iterate, StepScaling
from countfit.solver.objective import PenaltyTerms, PoissonObjective, objective_of
from countfit.solver.separation import column_sizes, limit_apart_from, take_limit
from countfit.solver.subspace import Subspace
from countfit.solver.tolerances import (
    LEAST_REFERENCE_CURVATURE,
    LONGEST_FINAL_STEP,
    NULL_EIGENVALUE,
    SADDLE_EIGENVALUE,
    STEP_TOLERANCE,
)

# Where eta has units, steps are judged relative to its typical size, and more strictly.
RELATIVE_STRICTNESS = 1e4
# A restart from a saddle moves a predictor by this much.
OFF_SADDLE = 0.1


@dataclass(frozen=True, eq=False)
class Optimum:
    """A maximum: its free coefficients, and the observed information there. `value` omits the likelihood's constants.

    `penalty` is what a penalty adds to the log-likelihood there, and `value` includes it. `pearson` is Pearson's X2
    before the last step, if the solver's last pass gave it.
    """

    likelihood: Likelihood
    free: Array
    value: float
    information: Array
    visits: tuple[Visit, ...]
    penalty: float = 0.0
    pearson: float = np.nan

    @property
    def point(self) -> Array:
        """The finite part of the solver's coefficients."""
        return self.likelihood.subspace.point(self.free)


@dataclass(frozen=True)
class Scales:
    """The typical sizes of the rows' log-likelihood and weights, by which tolerances are scaled.

    `scaling_sample` has rows enough to show how large each column gets.
    """

    scaling_sample: Rows
    row_loglik_scale: float
    weight: float
    tolerance: float = STEP_TOLERANCE

    @classmethod
    def of(cls, scaling_sample: Rows, family: Family, obs: Outcome) -> "Scales":
        """The scales of this family, from the outcome `obs` of a sample."""
        weight = 1.0 if obs.multiplier is None else float(np.median(obs.multiplier))
        return cls(scaling_sample, family.typical_information(obs), weight)

    @property
    def loglik_scale(self) -> float:
        return self.row_loglik_scale * self.weight

    def scaling(self, likelihood: Likelihood) -> StepScaling:
        """The step scaling for this likelihood's free coefficients."""
        extent = largest_column_values(self.scaling_sample, likelihood.subspace)
        if not likelihood.family.link.has_units:
            total = reduce(np.maximum, extent)
            return StepScaling(total, total, self.loglik_scale, self.tolerance)
        relative = extent[0] / likelihood.unit
        others = extent[1:].max(axis=0, initial=0.0)
        return StepScaling(
            np.maximum(relative * RELATIVE_STRICTNESS, others), np.maximum(relative / 10, others), self.loglik_scale
        )


@dataclass(eq=False)
class NewtonRun(Phase):
    """The `Phase` of an ordinary likelihood, which starts at `free`.

    `unrestricted` is the subspace before any limit was taken.
    """

    rows: Rows
    likelihood: Likelihood
    free: Array
    scales: Scales
    unrestricted: Subspace
    penalty: PenaltyTerms | None = None

    def __post_init__(self) -> None:
        self.scaling = self.scales.scaling(self.likelihood)
        is_plain_poisson = self.penalty is None and PoissonObjective.suits(self.likelihood)
        self.poisson = PoissonObjective(self.rows, self.likelihood) if is_plain_poisson else None

    def optimum(self) -> Optimum:
        """The maximum that this phase and its restarts lead to."""
        phase, current, visits = maximize(self)
        free = final_point(current)
        penalty = 0.0 if self.penalty is None else self.penalty.at(phase.likelihood.subspace.point(free)).value
        return Optimum(
            phase.likelihood,
            free,
            current.sums.value + current.decrement / 2,
            current.sums.information,
            visits,
            penalty,
            np.nan if phase.poisson is None else phase.poisson.pearson_at(current.free),
        )

    def iterates(self) -> Iterator[Iterate]:
        objective = self.poisson or objective_of(self.rows, self.likelihood, self.penalty)
        return newton.iterates(objective, self.free, self.scaling)

    def visit(self, current: Iterate) -> Visit:
        return Visit(self.likelihood.subspace, current.free, current.sums.value)

    def limit_tolerance(self, current: Iterate, ill_conditioned: bool) -> float:
        return dense_limit_tolerance(current, self.scaling, self.likelihood.family.concave, ill_conditioned)

    def to_limit(self, current: Iterate, limit_tolerance: float) -> Self | None:
        """The next phase, at the limit of the coefficients that no penalty keeps finite; None if there is none."""
        search = partial(
            take_limit, self.rows, limit_tolerance=limit_tolerance, loglik_scale=self.scales.row_loglik_scale
        )
        if self.penalty is None:
            limit = search(self.likelihood, current.free, self.unrestricted)
        else:
            limit = limit_apart_from(self.penalty.penalized, search, self.likelihood, current.free, self.unrestricted)
        return None if limit is None else replace(self, likelihood=limit, free=np.zeros(len(limit.subspace)))

    def rebased(self, current: Iterate) -> Self | None:
        better = rebase(self.rows, self.likelihood, current.free)
        return None if better is None else replace(self, likelihood=better[0], free=better[1])

    def off_stationary(self, current: Iterate, is_suspect: bool) -> Self | None:
        """The next phase, off a saddle or without null directions; None if this point is a strict maximum."""
        if (is_suspect or self.likelihood.bounds) and (
            restart := _leave_stationary_point(self.rows, self.likelihood, current, self.scaling)
        ):
            return replace(self, likelihood=restart[0], free=restart[1])
        if current.factor is None:
            raise self.failure(current)
        return None

    def failure(self, last: Iterate | None) -> Exception:
        if last is None:
            return not_finite(self.likelihood.family)
        return still_moving(self.likelihood.family, coordinate_name(self.likelihood, self.scaling.furthest(last.step)))


def final_point(current: Iterate) -> Array:
    """The free coefficients after the last step, unless that is a long one for no gain."""
    return current.free + current.step if current.size < LONGEST_FINAL_STEP else current.free.copy()


def _curvature_gram(rows: Rows, likelihood: Likelihood, free: Array) -> Array:
    """The information with each row's curvature made positive, and no terms across predictors."""

    def weights(block: Block, eta: list[PerRow]) -> Jet:
        jet = likelihood.terms(block, eta)
        sizes = [np.abs(jet[k, k]) for k in range(len(eta))]
        if likelihood.bounds:
            # Under a bounded link a row can be linear in eta, and then only its slope shows that it counts.
            sizes[0] = sizes[0] + np.abs(jet[(0,)]) / likelihood.unit
        return {(k, k): size for k, size in enumerate(sizes)}

    return gram(rows, likelihood.subspace, weights, free, weighted=True)


def rebase(rows: Rows, likelihood: Likelihood, free: Array) -> tuple[Likelihood, Array] | None:
    """The likelihood and the point in better conditioned coordinates; None if there are none.

    Well-conditioned columns can still give an ill-conditioned information, when the rows' weights differ widely.
    """
    better = rebased(likelihood.subspace, free, _curvature_gram(rows, likelihood, free))
    return None if better is None else (replace(likelihood, subspace=better[0]), better[1])


def _leave_stationary_point(
    rows: Rows, likelihood: Likelihood, current: Iterate, scaling: StepScaling
) -> tuple[Likelihood, Array] | None:
    """The restart from a stationary point: off a saddle, or without its null directions. None at a strict maximum."""
    subspace = likelihood.subspace
    reference = _curvature_gram(rows, likelihood, current.free).diagonal()
    reference = np.maximum(reference, LEAST_REFERENCE_CURVATURE * scaling.loglik_scale * scaling.sensitivity**2)
    values, vectors = linear.scaled_spectrum(current.sums.information, reference)
    if not len(values) or values[0] > NULL_EIGENVALUE:
        return None
    if values[0] < -SADDLE_EIGENVALUE:
        return likelihood, current.free + scaling.stretched(vectors[0], OFF_SADDLE)
    null_directions = vectors[values <= NULL_EIGENVALUE]
    kept = np.ones(len(subspace), dtype=bool)
    kept[linear.pivot_columns(null_directions * scaling.sensitivity)] = False
    limit = likelihood.limit.extended(
        null_directions=subspace.direction(null_directions), sizes=column_sizes(rows, subspace.design)
    )
    reduced = subspace.select(kept).moved_to(subspace.point(current.free))
    return replace(likelihood, subspace=reduced, limit=limit), np.zeros(len(reduced))


def coordinate_name(likelihood: Likelihood, f: int) -> str:
    """The last coefficient that coordinate f moves, in quotes."""
    subspace = likelihood.subspace
    moved = np.flatnonzero(subspace.direction(1.0 * (np.arange(len(subspace)) == f)))
    return repr(subspace.design.names(likelihood.family)[moved[-1]])


def not_finite(family: Family, kind: str = "") -> ConvergenceError:
    """The error for a likelihood that can't be evaluated at the start."""
    return ConvergenceError(
        f"The {kind}{family.name} likelihood isn't finite at the starting values. Look for extreme values in "
        "the response, the offset and the weights; an offset under the log link must be a logarithm."
    )


def still_moving(family: Family, culprit: str, kind: str = "") -> ConvergenceError:
    """The error for a fit that didn't converge, which names the estimate that moved most."""
    return ConvergenceError(
        f"The {kind}{family.name} fit didn't converge: {culprit} was still moving. The data may say too little "
        f"about it; take out that term or use a simpler family.{family.advice}"
    )
