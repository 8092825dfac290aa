"""An ascent in legs: climb; where Newton's method stalls or drifts, look for a way on; take it and climb again.

Ordinary, mixed and absorbed fits all ascend so. Each has its own kind of `Leg`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self, TypeVar

import numpy as np

from countfit.engine import newton
from countfit.engine.newton import Gauge, Iterate
from countfit.numerics import linear

MOST_REBASES = 8
# A fruitless look for a limit is repeated once the gain has fallen to this share.
LOOK_AGAIN = 1e-3


class Leg(ABC):
    """One run of Newton's method, in one basis and at one limit. A way on is the leg that follows."""

    @abstractmethod
    def iterates(self) -> Iterator[Iterate]: ...

    def suffices(self, now: Iterate) -> bool:
        """Whether to stop here, with no further look around."""
        return False

    @abstractmethod
    def closeness(self, now: Iterate, delicate: bool) -> float:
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


SomeLeg = TypeVar("SomeLeg", bound=Leg)


def ascend(leg: SomeLeg, most_iterations: int | None = None) -> tuple[SomeLeg, Iterate, int]:
    """The last leg, its last iterate, and the iterations of all legs."""
    iterations = 0
    rebases = 0
    most = most_iterations or newton.MOST_ITERATIONS
    while True:
        now = None
        next_look = np.inf
        for now in leg.iterates():
            if (iterations := iterations + 1) > most:
                raise leg.failure(now)
            if leg.suffices(now):
                return leg, now, iterations
            if not (now.converged or now.persisted >= 2 or now.factor is None):
                continue
            delicate = _is_delicate(now)
            closeness = leg.closeness(now, delicate)
            if closeness and (now.converged or now.decrement < next_look):
                next_look = leg.next_look(now)
                if following := leg.to_limit(now, closeness):
                    break
            if delicate and rebases < MOST_REBASES and (following := leg.rebased(now)):
                rebases += 1
                break
            if now.converged:
                if following := leg.off_stationary(now, delicate or closeness > 0):
                    break
                return leg, now, iterations
        else:
            raise leg.failure(now)
        leg = following


def stalled(now: Iterate, gauge: Gauge, concave: bool, delicate: bool) -> float:
    """`Leg.closeness`, where the information is one dense matrix.

    In a concave likelihood any limit that the rows allow is the supremum, so it can be taken early. In
    another, a plateau may also be left inwards, which shows as a curvature of the wrong sign.
    """
    gain = now.decrement / gauge.tick
    if now.converged:
        # A long step can land so far out that the derivatives underflow, and the next is nothing.
        vanished = np.count_nonzero(now.sums.information.diagonal() < 1e-12 * gauge.tick * gauge.limited**2)
        return 1e-6 if delicate or vanished or now.size > 1e-3 else 0.0
    if now.persisted < 2 and not delicate:
        return 0.0
    if concave:
        return 0.5 if gain < 0.05 else 0.0
    return 1e-4 if gain < (1e-16 if now.factor is None else 1e-6) else 0.0


def _is_delicate(now: Iterate) -> bool:
    return (
        now.factor is None or linear.amplification(now.factor, now.sums.information.diagonal()) > 10 * linear.DELICATE
    )
