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

MOST_REBASES = 8
# A fruitless look for a limit is repeated once the gain has fallen to this share.
LOOK_AGAIN = 1e-3


class Visit(NamedTuple):
    """One iteration of a fit: its free coefficients in `subspace`, the objective there, and the step taken from it."""

    subspace: Subspace
    free: Array
    value: float
    method: str = "newton"


class Phase(ABC):
    """One run of Newton's method, in one subspace and at one limit. By default it never restarts."""

    @abstractmethod
    def iterates(self) -> Iterator[Iterate]: ...

    @abstractmethod
    def visit(self, now: Iterate) -> Visit:
        """The record of this iterate, for the fit's trace."""

    @abstractmethod
    def failure(self, last: Iterate | None) -> Exception:
        """The error to raise when there is no maximum. `last` is None if the phase couldn't start."""

    def suffices(self, now: Iterate) -> bool:
        """Whether to stop at this iterate, without looking for a limit or a saddle."""
        return False

    def closeness(self, now: Iterate, ill_conditioned: bool) -> float:
        """How near its limit a row must be to count as heading there; 0 if the estimates aren't diverging."""
        return 0.0

    def next_look(self, now: Iterate) -> float:
        """The decrement below which to look for a limit again."""
        return now.decrement * LOOK_AGAIN

    def to_limit(self, now: Iterate, closeness: float) -> Self | None:
        """The next phase, at the limit that the estimates diverge to; None if none is found."""
        return None

    def rebased(self, now: Iterate) -> Self | None:
        """The next phase, in coordinates that are better conditioned; None if there are none."""
        return None

    def off_stationary(self, now: Iterate, is_suspect: bool) -> Self | None:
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

    def visit(self, now: Iterate) -> Visit:
        return Visit(self.subspace, now.free, now.sums.value)

    def suffices(self, now: Iterate) -> bool:
        return now.converged

    def failure(self, last: Iterate | None) -> Exception:
        return ConvergenceError("The fit didn't converge. Try a simpler model.")


SomePhase = TypeVar("SomePhase", bound=Phase)


def maximize(phase: SomePhase, most_iterations: int | None = None) -> tuple[SomePhase, Iterate, tuple[Visit, ...]]:
    """Run to the maximum. Returns the last phase, its last iterate, and the iterations of all phases."""
    visits: list[Visit] = []
    rebases = 0
    most = most_iterations or newton.MOST_ITERATIONS
    while True:
        now = None
        next_look = np.inf
        for now in phase.iterates():
            visits.append(phase.visit(now))
            if len(visits) > most:
                raise phase.failure(now)
            if phase.suffices(now):
                return phase, now, tuple(visits)
            if not (now.converged or now.steps_not_shrinking >= 2 or now.factor is None):
                continue
            ill_conditioned = _is_ill_conditioned(now)
            closeness = phase.closeness(now, ill_conditioned)
            if closeness and (now.converged or now.decrement < next_look):
                next_look = phase.next_look(now)
                if restart := phase.to_limit(now, closeness):
                    break
            if ill_conditioned and rebases < MOST_REBASES and (restart := phase.rebased(now)):
                rebases += 1
                break
            if now.converged:
                if restart := phase.off_stationary(now, ill_conditioned or closeness > 0):
                    break
                return phase, now, tuple(visits)
        else:
            raise phase.failure(now)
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


def stalled(now: Iterate, scaling: StepScaling, concave: bool, ill_conditioned: bool) -> float:
    """`Phase.closeness`, where the information is one dense matrix.

    In a concave likelihood any limit that the rows allow is the supremum, so it can be taken early. In
    another, a plateau may also be left inwards, which shows as a curvature of the wrong sign.
    """
    gain = now.decrement / scaling.loglik_scale
    if now.converged:
        # A long step can land so far out that the derivatives underflow, and the next is nothing.
        vanished = np.count_nonzero(
            now.sums.information.diagonal() < 1e-12 * scaling.loglik_scale * scaling.cap_units**2
        )
        return 1e-6 if ill_conditioned or vanished or now.size > 1e-3 else 0.0
    if now.steps_not_shrinking < 2 and not ill_conditioned:
        return 0.0
    if concave:
        return 0.5 if gain < 0.05 else 0.0
    return 1e-4 if gain < (1e-16 if now.factor is None else 1e-6) else 0.0


def _is_ill_conditioned(now: Iterate) -> bool:
    return (
        now.factor is None
        or linear.condition_estimate(now.factor, now.sums.information.diagonal()) > 10 * linear.ILL_CONDITIONED
    )
