"""Named rules for ending a short run of Newton's method, which `maximize.run_until` applies.

A short run serves as a start or a short cut. It never restarts: it gives up where `maximize` would look for a limit.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar

import numpy as np

from countfit.solver.newton import Iterate, StepScaling


class Decision(Enum):
    """What a stopping rule makes of an iterate."""

    CONTINUE = auto()
    ACCEPT = auto()
    GIVE_UP = auto()


class StoppingRule(ABC):
    """A rule that decides at each iterate whether a run ends. No run has more than `most_steps` iterates."""

    most_steps: int = 12

    @abstractmethod
    def decide(self, current: Iterate) -> Decision: ...


@dataclass
class SmallGain(StoppingRule):
    """A rule that accepts a modest step whose decrement is below `enough`, in units of one row's log-likelihood."""

    scaling: StepScaling
    enough: float
    most_steps: int

    def decide(self, current: Iterate) -> Decision:
        is_modest = current.factor is not None and np.abs(current.step * self.scaling.cap_units).max(initial=0) < 1
        if is_modest and current.decrement < self.enough * self.scaling.loglik_scale:
            return Decision.ACCEPT
        if current.converged or current.steps_leaving_domain >= 3:
            return Decision.GIVE_UP
        return Decision.CONTINUE


@dataclass
class SmallStep(StoppingRule):
    """A rule that accepts a step that moves no predictor by as much as `size`, unless there are signs of a limit."""

    size: float

    def decide(self, current: Iterate) -> Decision:
        if current.steps_leaving_domain or current.factor is None or current.steps_not_shrinking >= 2:
            return Decision.GIVE_UP
        return Decision.ACCEPT if current.size < self.size else Decision.CONTINUE


@dataclass
class SmallCoefficientStep(StoppingRule):
    """A rule that accepts a step below `size` in the leading coordinates, those of `scaling`, whatever the rest do."""

    scaling: StepScaling
    size: float
    most_steps: int

    def decide(self, current: Iterate) -> Decision:
        units = self.scaling.cap_units
        if current.factor is not None and np.abs(current.step[: len(units)] * units).max(initial=0.0) < self.size:
            return Decision.ACCEPT
        return Decision.CONTINUE


@dataclass
class OnePassLeft(StoppingRule):
    """A rule for a held information, which accepts the step after which one more pass should meet `tolerance`.

    Each step leaves about the share of itself by which the first one changed the rows' weights. The rule
    remembers that `rate`, so it serves one run.
    """

    SLOWEST_RATE: ClassVar[float] = 0.3
    # The share of the tolerance that is aimed at, as the rate is only an estimate.
    MARGIN: ClassVar[float] = 0.6

    tolerance: float
    rate: float = 0.0
    most_steps: int = 6

    def decide(self, current: Iterate) -> Decision:
        self.rate = self.rate or current.size
        if current.factor is None or self.rate > self.SLOWEST_RATE:
            return Decision.GIVE_UP
        return Decision.ACCEPT if self.is_near(current.size * self.rate) else Decision.CONTINUE

    def is_near(self, expected_step: float) -> bool:
        """Whether a step that is expected to have this size is likely to meet the tolerance."""
        return expected_step < self.MARGIN * self.tolerance


class OrdinaryMaximum(StoppingRule):
    """A rule that accepts convergence, unless the run has shown signs of a limit or a boundary."""

    def decide(self, current: Iterate) -> Decision:
        if current.steps_leaving_domain or current.steps_not_shrinking >= 3 or current.factor is None:
            return Decision.GIVE_UP
        return Decision.ACCEPT if current.converged else Decision.CONTINUE


class ScoringDone(StoppingRule):
    """A rule that ends Fisher scoring at convergence, or where it leaves the domain or stops making progress."""

    most_steps = 25

    def decide(self, current: Iterate) -> Decision:
        if current.steps_leaving_domain or current.steps_not_shrinking >= 3:
            return Decision.GIVE_UP
        return Decision.ACCEPT if current.converged else Decision.CONTINUE


@dataclass
class AccurateRatio(StoppingRule):
    """A rule that accepts once the likelihood-ratio statistic against the value `unrestricted` is accurate enough.

    The error must be below `absolute`, or the share `relative` of the statistic. That happens sooner than the
    estimates converge.
    """

    # Over a longer step, the quadratic is no guide.
    LONGEST_STEP: ClassVar[float] = 0.1

    unrestricted: float
    absolute: float
    relative: float

    def statistic(self, current: Iterate) -> float:
        """The statistic, with the gain that the next step predicts."""
        return 2 * (self.unrestricted - current.sums.value) - current.decrement

    def decide(self, current: Iterate) -> Decision:
        if current.steps_leaving_domain or current.steps_not_shrinking >= 2:
            return Decision.GIVE_UP
        # The quadratic's forecast of the gain is off by about the step's size in eta.
        error = current.decrement * current.size
        allowed = max(self.absolute, self.relative * self.statistic(current))
        if current.factor is not None and current.size < self.LONGEST_STEP and error < allowed:
            return Decision.ACCEPT
        return Decision.CONTINUE
