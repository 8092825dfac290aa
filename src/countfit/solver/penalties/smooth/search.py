"""The minimization of the REML criterion: a trust-region method whose model is the working criterion."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver import newton
from countfit.solver.accumulate import Sums
from countfit.solver.newton import StepScaling
from countfit.solver.penalties.smooth.passes import Passes
from countfit.solver.penalties.smooth.setup import CriterionSetup, WorkingPoint
from countfit.solver.penalties.smooth.working import WorkingCriterion

MOST_ROUNDS = 150
MOST_INNER_STEPS = 25
# After this many rounds, a step that gains this much more than was promised is doubled, up to this length.
QUICK_ROUNDS = 3
UNDERSTATED_GAIN = 1.3
CAUTIOUS_STEP = 2.0
# After this many rounds the criterion is evidently flat, and a larger gain than usual is left.
PATIENT_ROUNDS = 40
LATE_GAIN = 1e-5
# A curve separates the responses if its strength is this far below the middle, and it moves a predictor this much.
COLLAPSED_FALL = 20.0
COLLAPSED_SIZE = 50.0
# The search ends when the working criterion promises less than this.
LEAST_GAIN = 1e-8
# A step that moves no predictor by more than this leaves the working criterion as it is, and needs no further pass.
SETTLED_STEP = 5e-4
# The log-determinant's slopes take a pass. They are kept while no predictor, and no parameter, moves by more than this.
SMALL_PREDICTOR_MOVE = 0.01
SMALL_PARAMETER_MOVE = 0.05
# A sample's slopes serve all the rows if they move no parameter by this share of its standard error.
NEGLIGIBLE_SLOPES = 0.003
# A trial's coefficients are fitted until what is left to gain is this share of what the trial should gain,
# and their step is this short. A longer one that gains nothing is heading for a limit.
INNER_SHARE = 0.05
INNER_STEP = 0.3
# The first limit of a step in a log strength, and in a dispersion, whose likelihood is quadratic only nearby.
FIRST_RADIUS = 60.0
DISPERSION_RADIUS = 1.5
LEAST_RADIUS = 1e-5
# After a step that loses, the radius is this share of the step, or of the second number if that is less.
SHRUNK_RADIUS = 1 / 3
LONG_STEP = 8.0
# The radius is halved if a step gains less than the first share of its promise, and doubled if one that nearly
# reaches the radius gains more than the second.
POOR_GAIN = 0.25
GOOD_GAIN = 0.75
NEARLY_RADIUS = 0.9
# A search that only starts another ends when less than this is left to gain.
ROUGH_GAIN = 1.0
# A search that ends within this radius, and on this slope, has met the edge of the link's range and no minimum.
BLOCKED_RADIUS = 0.05
BLOCKED_SLOPE = 0.5
# A dispersion isn't followed beyond this logarithm, where it is as good as at its limit.
FARTHEST_DISPERSION = 25.0
# Past the first logarithm, a dispersion that is nearing a true limit costs less log-likelihood a unit than the second.
RUNAWAY_DISPERSION = 20.0
RUNAWAY_SLOPE = 0.5


class SearchStart(NamedTuple):
    """The log `strengths` to start from, and the longest first step.

    Those in the `middle` leave about half of each smooth's df. A search that `is_floored` doesn't go below them.
    """

    strengths: Array
    middle: Array
    radius: float = FIRST_RADIUS
    is_floored: bool = False


class Selection(NamedTuple):
    """The `best` point of the last `criterion`, with the coordinates and the penalized log-likelihood of each round."""

    criterion: WorkingCriterion
    best: WorkingPoint
    path: list[tuple[Array, float]]
    start: SearchStart

    @property
    def next_start(self) -> SearchStart:
        """The start of a search that goes on from this one."""
        return self.start._replace(strengths=self.best.parameters[: len(self.start.middle)])

    @property
    def is_held(self) -> Array:
        """Which strengths are held up by the floor."""
        strengths, middle, _, is_floored = self.next_start
        return np.asarray((strengths < middle + SMALL_PARAMETER_MOVE) & is_floored)


@dataclass(frozen=True, eq=False)
class Search:
    """The choice of smoothness on some rows. `scaling` judges steps in all the coordinates."""

    passes: Passes
    setup: CriterionSetup
    scaling: StepScaling
    start: SearchStart

    def run(self, x: Array, log_det_slopes: Array | None = None, is_rough: bool = False) -> Selection | None:
        """The minimum, from these coordinates; None if it is never reached.

        With `log_det_slopes`, x is the minimum of a sample, and the first step is taken at once. A search that
        `is_rough` only has to start another.
        """
        if (first := self._first(x, log_det_slopes)) is None:
            return None
        criterion, here = first
        is_guess = log_det_slopes is not None
        slopes_taken_at = None
        radius = self.start.radius
        path = []
        for count in range(1, MOST_ROUNDS + 1):
            if self._has_collapsed(here) or self._has_run_away(criterion, here):
                return None
            is_stale = not is_guess and (
                slopes_taken_at is None or not self._is_near(here, slopes_taken_at, SMALL_PREDICTOR_MOVE)
            )
            if is_stale and not (log_det_slopes is not None and criterion.log_det_effect(here) < NEGLIGIBLE_SLOPES):
                criterion, here = self._with_own_slopes(criterion, here)
                slopes_taken_at = here
            path.append((here.x, self.setup.scale.constant - here.half_deviance))
            best = criterion.minimum(here, *self._bounds(criterion, here.parameters, radius))
            gain = here.value - best.value
            rounding = float(newton.rounding(criterion.sums.value)) / self.setup.scale_at(here.parameters) / 100
            is_settled = self._is_near(best, here._replace(x=criterion.x), SETTLED_STEP)
            is_still = self._size(best.x, criterion.x, self.setup.coefficients) < SETTLED_STEP
            is_flat = (gain < LEAST_GAIN + rounding and is_still) or (count > PATIENT_ROUNDS and gain < LATE_GAIN)
            if (not is_guess and (is_settled or is_flat)) or (is_rough and gain < ROUGH_GAIN) or radius < LEAST_RADIUS:
                is_blocked = radius < BLOCKED_RADIUS and gain > BLOCKED_SLOPE * radius
                return None if is_blocked else Selection(criterion, best, path, self.start)
            trial = self._around(best, criterion.log_det_slopes, INNER_SHARE * max(gain, LEAST_GAIN))
            length = np.abs(best.parameters - here.parameters).max()
            if trial is None or not (is_guess or trial[1].value < here.value + LEAST_GAIN + rounding):
                radius = min(radius, length, LONG_STEP) * SHRUNK_RADIUS
                is_guess = False
                continue
            share = (here.value - trial[1].value + rounding) / max(gain, LEAST_GAIN)
            if share < POOR_GAIN and not is_guess and gain > LEAST_GAIN + rounding:
                radius = length / 2
            elif share > GOOD_GAIN and length > NEARLY_RADIUS * radius:
                radius *= 2
            elif share > UNDERSTATED_GAIN and count > QUICK_ROUNDS:
                trial = self._further(*trial, best.parameters - here.parameters, gain)
            criterion, here = trial
            is_guess = False
        return None

    def _first(self, x: Array, log_det_slopes: Array | None) -> tuple[WorkingCriterion, WorkingPoint] | None:
        """The working criterion at the fit with the starting strengths, and its value there."""
        setup = self.setup
        parameters = np.concatenate([self.start.strengths, x[setup.dispersions]])
        if (fitted := self._fitted(x, parameters, np.inf if log_det_slopes is not None else 1.0)) is None:
            return None
        x, sums = fitted
        penalty = setup.precisions(parameters) @ x[setup.coefficients] ** 2 / 2
        parameters = np.append(parameters, setup.scale.start(setup.scale.constant - sums.value + penalty))
        criterion = WorkingCriterion(setup, x, sums, np.zeros(len(x)) if log_det_slopes is None else log_det_slopes)
        here = criterion.at(parameters)
        return None if here is None else (criterion, here)

    def _further(
        self, criterion: WorkingCriterion, here: WorkingPoint, step: Array, gain: float
    ) -> tuple[WorkingCriterion, WorkingPoint]:
        """The lowest point on from here as this step is doubled. The working criterion can be far too curved."""
        while np.abs(step).max() < CAUTIOUS_STEP:
            step = 2 * step
            point = criterion.at(np.clip(here.parameters + step, *self._bounds(criterion, here.parameters, np.inf)))
            trial = (
                None
                if point is None
                else self._around(point, criterion.log_det_slopes, INNER_SHARE * max(gain, LEAST_GAIN))
            )
            if trial is None or not trial[1].value < here.value - LEAST_GAIN:
                break
            criterion, here = trial
        return criterion, here

    def _has_collapsed(self, point: WorkingPoint) -> bool:
        """Whether a penalty has as good as vanished, and its curve is on its way to separating the responses."""
        fall = self.start.middle - point.parameters[: len(self.start.middle)]
        if self.passes.likelihood.family.is_continuous or fall.max() < COLLAPSED_FALL:
            return False
        return self._size(point.x, 0 * point.x, self.setup.coefficients[self.setup.is_penalized]) > COLLAPSED_SIZE

    def _has_run_away(self, criterion: WorkingCriterion, point: WorkingPoint) -> bool:
        """Whether a dispersion is far out where the likelihood still falls, as with fewer events than coefficients.

        The information vanishes there, so Laplace's approximation has no minimum.
        """
        is_far = np.abs(point.parameters[self.setup.of_dispersions]) > RUNAWAY_DISPERSION
        outward = criterion.sums.gradient[self.setup.dispersions] * np.sign(point.parameters[self.setup.of_dispersions])
        return bool((is_far & (outward < -RUNAWAY_SLOPE)).any())

    def _around(
        self, point: WorkingPoint, log_det_slopes: Array, enough: float
    ) -> tuple[WorkingCriterion, WorkingPoint] | None:
        """The working criterion at the fit with this point's parameters, and its value there."""
        scale = self.setup.scale_at(point.parameters)
        if (fitted := self._fitted(point.x, point.parameters, enough * scale)) is None:
            return None
        criterion = WorkingCriterion(self.setup, *fitted, log_det_slopes)
        here = criterion.at(point.parameters)
        return None if here is None else (criterion, here)

    def _with_own_slopes(
        self, criterion: WorkingCriterion, here: WorkingPoint
    ) -> tuple[WorkingCriterion, WorkingPoint]:
        """The criterion and the point with the log-determinant's slopes at that point."""
        own = self.setup.coefficients
        inverse = np.zeros((len(here.x), len(here.x)))
        inverse[own[:, None], own] = linear.inverse(here.factor)
        log_det_slopes = self.passes.log_det_slopes(criterion.x, inverse)
        value = here.value + (log_det_slopes - criterion.log_det_slopes) @ (here.x - criterion.x) / 2
        return WorkingCriterion(self.setup, criterion.x, criterion.sums, log_det_slopes), here._replace(value=value)

    def _fitted(self, x: Array, parameters: Array, enough: float) -> tuple[Array, Sums] | None:
        """The coordinates near the penalized maximum at these parameters, and the unpenalized sums there."""
        own = self.setup.coefficients
        precisions = self.setup.precisions(parameters)
        latest: list[tuple[Array, Sums]] = []

        def objective(coefficients: Array) -> Sums:
            moved = x.copy()
            moved[own] = coefficients
            sums = self.passes.sums(moved)
            latest[:] = [(moved, sums)]
            pull = precisions * coefficients
            information = sums.information[own][:, own] + np.diag(precisions)
            return Sums(sums.value - pull @ coefficients / 2, sums.gradient[own] - pull, information)

        scaling = self.scaling
        scaling = StepScaling(scaling.sensitivity[own], scaling.cap_units[own], scaling.loglik_scale)
        for count, current in enumerate(newton.iterates(objective, x[own], scaling)):
            is_near = current.decrement < enough and (np.abs(current.step) * scaling.cap_units).max() < INNER_STEP
            if current.factor is not None and (is_near or current.size < scaling.tolerance):
                return latest[0][0], self.passes.completed(*latest[0])
            if current.converged or count == MOST_INNER_STEPS:
                break
        return None

    def _bounds(self, criterion: WorkingCriterion, parameters: Array, radius: float) -> tuple[Array, Array]:
        """The trust region around these parameters, within the range of each."""
        setup = self.setup
        count = len(setup.penalties)
        radii = np.full(len(parameters), radius)
        radii[setup.of_dispersions] = min(radius, DISPERSION_RADIUS)
        limits = np.outer([-1.0, 1.0], np.full(len(parameters), FARTHEST_DISPERSION))
        limits[:, :count] = criterion.limits
        if setup.scale.count:
            limits[:, -1] = np.log(setup.scale.value), np.inf
            radii[-1] = np.inf
        # The limits move a little from one fit to the next, and the parameters needn't follow.
        low = np.where(limits[0] < parameters - 1, limits[0], parameters)
        high = np.where(limits[1] > parameters + 1, limits[1], parameters)
        if self.start.is_floored:
            low[:count] = np.minimum(self.start.middle, parameters[:count])
        return np.maximum(parameters - radii, low), np.minimum(parameters + radii, high)

    def _size(self, x: Array, other: Array, chosen: Array | slice = slice(None)) -> float:
        """The most that one of the `chosen` coordinates moves a predictor between two points."""
        return float((np.abs(x - other) * self.scaling.cap_units)[chosen].max())

    def _is_near(self, point: WorkingPoint, other: WorkingPoint, in_predictors: float) -> bool:
        apart = np.abs(point.parameters - other.parameters).max()
        return bool(apart < SMALL_PARAMETER_MOVE) and self._size(point.x, other.x) < in_predictors
