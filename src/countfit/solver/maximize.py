"""An ascent in legs: climb; where Newton's method stalls or drifts, look for a way on; take it and climb again.

Ordinary, mixed and absorbed fits all ascend so. Each has its own kind of `Phase`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self, TypeVar

import numpy as np

from countfit.numerics import linear
from countfit.solver import newton
from countfit.solver.newton import Iterate, StepScaling

MOST_REBASES = 8
# A fruitless look for a limit is repeated once the gain has fallen to this share.
LOOK_AGAIN = 1e-3


class Phase(ABC):
    """One run of Newton's method, in one basis and at one limit. A way on is the leg that follows."""

    @abstractmethod
    def iterates(self) -> Iterator[Iterate]: ...

    def suffices(self, now: Iterate) -> bool:
        """Whether to stop here, with no further look around."""
        return False

    @abstractmethod
    def closeness(self, now: Iterate, ill_conditioned: bool) -> float:
        """How near its limit a row must be to count as heading there; 0 if Newton isn't drifting."""

    def next_look(self, now: Iterate) -> float:
        """The decrement below which to look for a limit again."""
        return now.decrement * LOOK_AGAIN

    @abstractmethod
    def to_limit(self, now: Iterate, closeness: float) -> Self | None: ...

    def rebased(self, now: Iterate) -> Self | None:
        """In a basis that is better conditioned."""
        return None

    @abstractmethod
    def off_stationary(self, now: Iterate, is_suspect: bool) -> Self | None:
        """None where this stationary point is the maximum. It raises the `failure` if there is no way on."""

    @abstractmethod
    def failure(self, last: Iterate | None) -> Exception:
        """`last` is None if the leg couldn't start."""


SomePhase = TypeVar("SomePhase", bound=Phase)


def ascend(phase: SomePhase, most_iterations: int | None = None) -> tuple[SomePhase, Iterate, int]:
    """The last leg, its last iterate, and the iterations of all legs."""
    iterations = 0
    rebases = 0
    most = most_iterations or newton.MOST_ITERATIONS
    while True:
        now = None
        next_look = np.inf
        for now in phase.iterates():
            if (iterations := iterations + 1) > most:
                raise phase.failure(now)
            if phase.suffices(now):
                return phase, now, iterations
            if not (now.converged or now.persisted >= 2 or now.factor is None):
                continue
            ill_conditioned = _is_ill_conditioned(now)
            closeness = phase.closeness(now, ill_conditioned)
            if closeness and (now.converged or now.decrement < next_look):
                next_look = phase.next_look(now)
                if following := phase.to_limit(now, closeness):
                    break
            if ill_conditioned and rebases < MOST_REBASES and (following := phase.rebased(now)):
                rebases += 1
                break
            if now.converged:
                if following := phase.off_stationary(now, ill_conditioned or closeness > 0):
                    break
                return phase, now, iterations
        else:
            raise phase.failure(now)
        phase = following


def stalled(now: Iterate, scaling: StepScaling, concave: bool, ill_conditioned: bool) -> float:
    """`Phase.closeness`, where the information is one dense matrix.

    In a concave likelihood any limit that the rows allow is the supremum, so it can be taken early. In
    another, a plateau may also be left inwards, which shows as a curvature of the wrong sign.
    """
    gain = now.decrement / scaling.loglik_scale
    if now.converged:
        # A long step can land so far out that the derivatives underflow, and the next is nothing.
        vanished = np.count_nonzero(now.sums.information.diagonal() < 1e-12 * scaling.loglik_scale * scaling.limited**2)
        return 1e-6 if ill_conditioned or vanished or now.size > 1e-3 else 0.0
    if now.persisted < 2 and not ill_conditioned:
        return 0.0
    if concave:
        return 0.5 if gain < 0.05 else 0.0
    return 1e-4 if gain < (1e-16 if now.factor is None else 1e-6) else 0.0


def _is_ill_conditioned(now: Iterate) -> bool:
    return (
        now.factor is None
        or linear.condition_estimate(now.factor, now.sums.information.diagonal()) > 10 * linear.ILL_CONDITIONED
    )
