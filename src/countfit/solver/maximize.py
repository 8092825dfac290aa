"""The one driver of Newton's method: when to stop, and when to restart.

A maximization is a sequence of phases. Each is a run of Newton's method in one subspace, and ends in a restart
where the run diverges, is ill-conditioned, or stops at a saddle. Ordinary, mixed and absorbed fits each have their
own kind of `Phase`. Starts and short cuts need no restarts, and use `run_until` with a rule from `stopping`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self, TypeVar

import numpy as np

from countfit.errors import ConvergenceError
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver import newton
from countfit.solver.newton import Iterate, Objective, StepScaling
from countfit.solver.stopping import Decision, StoppingRule
from countfit.solver.subspace import Subspace
from countfit.solver.tolerances import (
    CONCAVE_GAIN,
    INDEFINITE_PLATEAU_GAIN,
    NEAR_LIMIT_CONCAVE,
    NEAR_LIMIT_CONVERGED,
    NEAR_LIMIT_PLATEAU,
    PLATEAU_GAIN,
    SEARCH_AGAIN,
    STALLED_STEP,
    VANISHED_CURVATURE,
)

# The most changes of coordinates in one fit, so that ill-conditioning that none cures can't restart it for ever.
MOST_REBASES = 8


class Visit(NamedTuple):
    """One iteration of a fit: its free coefficients in `subspace`, the objective there, and the step taken from it."""

    subspace: Subspace
    free: Array
    value: float
    method: str = "newton"


class Phase(ABC):
    """One run of Newton's method, in one subspace and at one limit. By default it never restarts."""

    @abstractmethod
    def iterates(self) -> Iterator[Iterate]:
        """Newton's iterates from this phase's start."""

    @abstractmethod
    def visit(self, current: Iterate) -> Visit:
        """The record of this iterate, for the fit's trace."""

    @abstractmethod
    def failure(self, last: Iterate | None) -> Exception:
        """The error to raise when there is no maximum. `last` is None if the phase couldn't start."""

    def suffices(self, current: Iterate) -> bool:
        """Whether to stop at this iterate, without looking for a limit or a saddle."""
        return False

    def limit_tolerance(self, current: Iterate, ill_conditioned: bool) -> float:
        """How near its limit a row must be to count as heading there; 0 if the estimates aren't diverging."""
        return 0.0

    def next_search(self, current: Iterate) -> float:
        """The decrement below which to search for a limit again."""
        return current.decrement * SEARCH_AGAIN

    def to_limit(self, current: Iterate, limit_tolerance: float) -> Self | None:
        """The next phase, at the limit that the estimates diverge to; None if none is found."""
        return None

    def rebased(self, current: Iterate) -> Self | None:
        """The next phase, in coordinates that are better conditioned; None if there are none."""
        return None

    def off_stationary(self, current: Iterate, is_suspect: bool) -> Self | None:
        """The next phase, away from this stationary point; None if that is the maximum."""
        return None


@dataclass(frozen=True, eq=False)
class FiniteMaximum(Phase):
    """The one phase of an objective whose maximum is known to be finite, such as a posterior density."""

    objective: Objective
    subspace: Subspace
    start: Array
    scaling: StepScaling

    def iterates(self) -> Iterator[Iterate]:
        return newton.iterates(self.objective, self.start, self.scaling)

    def visit(self, current: Iterate) -> Visit:
        return Visit(self.subspace, current.free, current.sums.value)

    def suffices(self, current: Iterate) -> bool:
        return current.converged

    def failure(self, last: Iterate | None) -> Exception:
        return ConvergenceError("The fit didn't converge. Try a simpler model.")


SomePhase = TypeVar("SomePhase", bound=Phase)


def maximize(phase: SomePhase, most_iterations: int | None = None) -> tuple[SomePhase, Iterate, tuple[Visit, ...]]:
    """Run to the maximum. Returns the last phase, its last iterate, and the iterations of all phases."""
    visits: list[Visit] = []
    rebases = 0
    most = most_iterations or newton.MOST_ITERATIONS
    while True:
        current = None
        next_search = np.inf
        for current in phase.iterates():
            visits.append(phase.visit(current))
            if len(visits) > most:
                raise phase.failure(current)
            if phase.suffices(current):
                return phase, current, tuple(visits)
            # While the steps shrink and the information is positive definite, there is no reason to restart.
            if not (current.converged or current.steps_not_shrinking >= 2 or current.factor is None):
                continue
            ill_conditioned = _is_ill_conditioned(current)
            limit_tolerance = phase.limit_tolerance(current, ill_conditioned)
            if limit_tolerance and (current.converged or current.decrement < next_search):
                next_search = phase.next_search(current)
                if restart := phase.to_limit(current, limit_tolerance):
                    break
            if ill_conditioned and rebases < MOST_REBASES and (restart := phase.rebased(current)):
                rebases += 1
                break
            if current.converged:
                if restart := phase.off_stationary(current, ill_conditioned or limit_tolerance > 0):
                    break
                return phase, current, tuple(visits)
        else:
            raise phase.failure(current)
        phase = restart


class ShortRun(NamedTuple):
    """The outcome of `run_until`.

    `last` is the last iterate, or None if the objective wasn't finite at the start. `path` has the free
    coefficients and the value at each iterate that the rule let pass.
    """

    last: Iterate | None
    is_accepted: bool
    path: list[tuple[Array, float]]

    @property
    def accepted(self) -> Iterate | None:
        """The last iterate, if the rule accepted it."""
        return self.last if self.is_accepted else None


def run_until(rule: StoppingRule, iterates: Iterator[Iterate]) -> ShortRun:
    """Follow Newton's iterates, without restarts, until the rule accepts one or gives up, or no step gains."""
    current = None
    path: list[tuple[Array, float]] = []
    for current in islice(iterates, rule.most_steps):
        decision = rule.decide(current)
        if decision is not Decision.CONTINUE:
            return ShortRun(current, decision is Decision.ACCEPT, path)
        path.append((current.free, current.sums.value))
    return ShortRun(current, False, path)


def dense_limit_tolerance(current: Iterate, scaling: StepScaling, concave: bool, ill_conditioned: bool) -> float:
    """The value of `Phase.limit_tolerance` where the information is one dense matrix.

    In a concave likelihood any limit that the rows allow is the supremum, so it can be taken early. In another, a
    plateau may also be left inwards, which shows as a curvature of the wrong sign.
    """
    gain = current.decrement / scaling.loglik_scale
    if current.converged:
        # A long step can land so far out that the derivatives underflow, and the next is nothing.
        vanished = np.count_nonzero(
            current.sums.information.diagonal() < VANISHED_CURVATURE * scaling.loglik_scale * scaling.cap_units**2
        )
        return NEAR_LIMIT_CONVERGED if ill_conditioned or vanished or current.size > STALLED_STEP else 0.0
    if current.steps_not_shrinking < 2 and not ill_conditioned:
        return 0.0
    if concave:
        return NEAR_LIMIT_CONCAVE if gain < CONCAVE_GAIN else 0.0
    return NEAR_LIMIT_PLATEAU if gain < (INDEFINITE_PLATEAU_GAIN if current.factor is None else PLATEAU_GAIN) else 0.0


def _is_ill_conditioned(current: Iterate) -> bool:
    return (
        current.factor is None
        or linear.condition_estimate(current.factor, current.sums.information.diagonal()) > 10 * linear.ILL_CONDITIONED
    )
